"""From the arguments of `fit` to a problem. All is checked before any long work starts."""

import os
import warnings
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from tensorkg.checks import generator, whole_number
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.rules import Ties
from tensorkg.graph.spread import SpreadGraph
from tensorkg.models import inputs
from tensorkg.models.attributes import ATTRIBUTE_POWER, attribute_table
from tensorkg.models.fitted import precision
from tensorkg.models.memory import require_room
from tensorkg.models.questions import validation
from tensorkg.models.training import Problem
from tensorkg.models.tying import checked_rules, leaders_cells
from tensorkg.parts import Parts, mapped, total
from tensorkg.solvers.profile import Profile
from tensorkg.solvers.settings import Solver
from tensorkg.workers import Workers

if TYPE_CHECKING:
    from tensorkg.models.base import Model


def pose(
    model: "Model", X: Any, valid: Any, sample_weight: Any, attributes: Any, client: Any
) -> Problem:
    settings, dtype = model.chosen_solver(), precision(model.dtype)
    rank, rng = whole_number("rank", model.rank), generator(model.random_state)
    model.checked_options()
    _refuse_unsuited(model, settings, sample_weight, attributes)
    if client is not None or isinstance(X, SpreadGraph):
        require_distributable(model)
    rules = checked_rules(model, settings)
    X, workers = _placed(X, client, sample_weight)
    engine = model.engine(dtype, workers)
    graph = X.outline if isinstance(X, SpreadGraph) else inputs.as_graph(X)
    triples: KnowledgeGraph | Parts = X.parts if isinstance(X, SpreadGraph) else graph
    scale = inputs.value_scale(triples)
    table, powers = None, model.powers
    if attributes is None and graph.attributes is not None:
        if model.takes_attributes and settings.closed_world:
            attributes = graph.attributes
        else:
            warnings.warn(
                "The graph's attributes go unused: only RESCAL by ALS fits them.", stacklevel=3
            )
    if attributes is not None:
        table = attribute_table(attributes, graph.entities, inputs.has_vocabulary(X), scale)
        powers = {**powers, "attributes": ATTRIBUTE_POWER}
    ties = Ties.of(rules, graph.relations)
    if sample_weight is None:
        cells = mapped(triples, partial(inputs.unweighted_cells, scale=scale))
    else:
        cells = inputs.weighted_cells(X, graph, scale, sample_weight)
    cells = leaders_cells(cells, ties)
    implied = total(triples, lambda part: ties.count_implied(part.facts))
    profile = Profile.of(cells, powers, scale, rank, implied)
    if not (settings.squares_errors or profile.facts):
        raise ValueError("SGD learns from the triples of positive value, and there are none.")
    solver, search = model.settled(settings, profile)
    held = None if valid is None else validation(valid, graph, triples, solver)
    if held is not None:  # the fit itself then finds the best sweep
        search = search._replace(counts_sweeps=False)
    problem = Problem(
        engine, graph, triples, cells, profile, solver, search, rank, rng, held, table, ties
    )
    require_room(model, problem)
    return problem


def require_distributable(model: "Model") -> None:
    if not model.chosen_solver().squares_errors:
        way_out = model.other_solvers(lambda other: other.squares_errors)
        raise ValueError(f"SGD does not run on a cluster. {way_out}")
    if model.device not in (None, "cpu"):
        raise ValueError(f"A cluster fits on its workers' CPUs, not on device={model.device!r}.")


def _refuse_unsuited(model: "Model", solver: Solver, sample_weight: Any, attributes: Any) -> None:
    if sample_weight is not None and solver.closed_world:
        raise ValueError("ALS weighs every cell alike. sample_weight needs WeightedALS or SGD.")
    if attributes is not None and not model.takes_attributes:
        raise ValueError(f"{type(model).__name__} takes no attributes=. RESCAL does.")
    if attributes is not None and not solver.closed_world:
        raise ValueError("attributes= needs solver=tk.ALS().")


def _placed(X: Any, client: Any, sample_weight: Any) -> tuple[Any, Workers | None]:
    """The data, read if it names files, and the workers that are to fit it."""
    X = list(X) if isinstance(X, Iterator) else X
    first = X[0] if isinstance(X, list | tuple) and X else X
    is_files = client is not None and isinstance(first, str | os.PathLike)
    if not (is_files or isinstance(X, SpreadGraph)):
        return X, None if client is None else Workers(client)
    if sample_weight is not None:
        raise ValueError("sample_weight follows the rows' order, which a cluster does not keep.")
    if is_files:
        from tensorkg.formats.reading import read

        X = read(X, client=client)
    if client not in (None, X.parts.workers.client):
        raise ValueError("This graph was read by another client. Leave out client=.")
    return X, X.parts.workers
