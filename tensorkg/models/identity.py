"""All that decides a fit's result, so that a checkpoint is never resumed for another fit."""

import hashlib
import json
from dataclasses import fields
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tensorkg import __version__
from tensorkg.files import FilePath
from tensorkg.graph.coords import HEAD, RELATION, TAIL, pair_keys
from tensorkg.graph.label_json import labels_to_json
from tensorkg.graph.labels import find
from tensorkg.graph.rules import as_rules
from tensorkg.models.questions import HeldOut
from tensorkg.models.training import Problem
from tensorkg.parts import total

if TYPE_CHECKING:
    from tensorkg.models.base import Model


def identity(model: "Model", problem: Problem) -> dict[str, Any]:
    """A digest of each input, and each setting as JSON."""
    graph, held, table = problem.graph, problem.held, problem.attributes
    solver, seed = model.chosen_solver(), model.random_state
    init = solver.init
    if hasattr(init, "checked_factors"):
        init = [init.entities_, init.relations_, *init.factors_]
    triples, values = total(problem.triples, lambda part: _checksums(part.coords, part.values))
    _, weights = total(problem.cells, lambda part: _checksums(part.coords, part.weights))
    order = [] if solver.squares_errors else [graph.coords]  # which decides the batches
    data = {
        "labels": [graph.entities, graph.relations],
        "triples": [triples, *order, graph.unknown, find(graph.relations, graph.symmetric)],
        "values": [values],
        "rules": [[rule.kind, *map(str, rule.relations)] for rule in as_rules(model.rules)],
        "sample weights": [weights],
        "validation triples": (
            [held.triples] if isinstance(held, HeldOut) else held and [held.graph.to_frame()]
        ),
        "attributes": table and [table.names, *table.cells[1:], table.divisors],
        "starting factors": None if solver.start_method else init,
    }
    settings = {
        "model": type(model).__name__,
        "solver": type(solver).__name__,
        "rank": problem.rank,
        "dtype": problem.engine.dtype.name,
        "random_state": seed if isinstance(seed, Integral) else None,
        **model.checked_options(),
        **{each.name: getattr(solver, each.name) for each in fields(solver)},
        "init": solver.start_method,
    }
    return {
        "data": {name: _digest([] if parts is None else parts) for name, parts in data.items()},
        "settings": json.loads(json.dumps(settings, default=lambda number: number.tolist())),
    }


def refuse_another_fit(path: FilePath, saved: dict[str, Any], now: dict[str, Any]) -> None:
    data, settings = (
        [name for name, x in now[kind].items() if saved["identity"][kind].get(name) != x]
        for kind in ("data", "settings")
    )
    if saved["tensorkg"] != __version__:
        problem = f"was written by tensorkg {saved['tensorkg']}, whose steps may differ"
    elif data:
        problem = f"is of a fit to different data: the {data[0]} differ, or their order does"
    elif settings:
        name = settings[0]
        before = saved["identity"]["settings"].get(name)
        problem = f"is of a fit whose {name} was {before!r}, not {now['settings'][name]!r}"
    else:
        return
    raise ValueError(
        f"{path} {problem}. Give resume=False to start again. To start from its model, "
        "give a copy of it as init."
    )


def _checksums(coords: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """Of triples, and of a number for each. They add up alike in any order, and over any parts."""
    mixed = pd.util.hash_array
    triples = mixed(mixed(pair_keys(coords[HEAD], coords[TAIL])) + coords[RELATION].astype("u8"))
    return np.array([triples.sum(), (triples * (mixed(numbers) | 1)).sum()])


def _digest(parts: Any) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, pd.DataFrame):
            part = pd.util.hash_pandas_object(part).to_numpy()
        if isinstance(part, pd.Index):
            digest.update(json.dumps(labels_to_json(part)).encode())
        else:
            array = np.ascontiguousarray(part)
            digest.update(f"{array.shape}{array.dtype}".encode())
            digest.update(array.data)
    return digest.hexdigest()
