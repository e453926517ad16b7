"""Which facts a graph lacks."""

from typing import Any

import numpy as np
import pandas as pd

from tensorkg.checks import flag, one_of, require_finite_model
from tensorkg.graph import splitting
from tensorkg.graph.coords import HEAD, RELATION, TAIL, group
from tensorkg.models.base import Model
from tensorkg.models.progress import progress_bar
from tensorkg.models.questions import answer_count
from tensorkg.scoring.discovery import Promise, Regions, best_triples
from tensorkg.scoring.evidence import evidence_on
from tensorkg.tasks.arguments import chosen, require_model


def discover(
    model: Model,
    relations: Any = None,
    heads: Any = None,
    tails: Any = None,
    k: int = 100,
    *,
    exhaustive: bool = False,
    by: str = "promise",
    known: Any = (),
) -> pd.DataFrame:
    """The k best new facts, as the columns head, relation, tail, score and promise.

    A calibrated model adds `probability`. The search holds no more than a tile of scores.

    Args:
        relations: Search only these. By default all.
        heads, tails: The entities to try. By default those that each relation has at that end.
        exhaustive: Try all entities instead. Types still rule out those that a relation never has.
        by: "promise", which weighs a score against those of its rivals and against how many
            answers its queries are likely to lack, or the plain "score". After `ALS`, or
            `WeightedALS(unobserved=0)`, the score compares across queries and is the promise.
        known: More facts to leave out: graphs, or rows of triples.

    >>> import tensorkg as tk
    >>> model = tk.SimplE(rank=12, random_state=0).fit(tk.datasets.demo())
    >>> discover(model, "lived in", heads="Marie Curie", k=1)["tail"].item()
    'Paris'
    """
    facts, solver = require_model("discover", model).training_index(known), model.solver_
    everyone, types = np.arange(facts.n, dtype=np.int32), model.entity_types()
    given = chosen(model, HEAD, heads), chosen(model, TAIL, tails)
    searched = np.flatnonzero(facts.sizes())
    if relations is not None:
        searched = np.intersect1d(searched, chosen(model, RELATION, relations))  # type: ignore[arg-type]
    exhaustive, by = flag("exhaustive", exhaustive), one_of("by", by, ("promise", "score"))

    def candidates(end: int, relation: int) -> np.ndarray:
        if given[end] is None and not exhaustive:
            return facts.slots(end).of_relation(relation).entities
        entities: Any = everyone if given[end] is None else given[end]
        if types is None:
            return entities
        return entities[~facts.misfits(end, relation, types)[entities]]

    regions = Regions(searched.tolist(), candidates)
    k = answer_count(k, facts.n**2 * len(searched))
    bar = progress_bar(searched, "Discovering", "relation", model.verbose)
    with bar, model.scoring() as family:
        require_finite_model(*model.factors_)
        promise = None
        if by == "promise" and not (solver.closed_world or solver.stated_only):
            promise = Promise(family, facts, model.logit)
        left_out = model.fact_index(known)
        wanted = k * (2 if model.symmetric_[searched].any() else 1)
        coords, values = best_triples(
            family, regions, wanted, left_out, model.reflexive_, promise, bar.update
        )
        # The two directions of a symmetric relation are one fact.
        units = splitting.units(coords, model.symmetric_[coords[RELATION]], "triple")
        first = group([units])[1][:k]
        coords, values = coords[:, first], values[first]
        columns = {"score": family.score(coords)}
        require_finite_model(columns["score"])
        if by == "promise":
            columns["promise"] = values if promise else columns["score"]
        if model.calibration_:
            columns["probability"] = model.calibration_.probabilities(
                evidence_on(family, facts, coords)
            )
    columns |= model.predictions(coords)
    # The search rounds its scores differently.
    order = np.argsort(-columns[by], kind="stable")
    return model.table(coords[:, order], **{name: x[order] for name, x in columns.items()})
