"""`Model.complete`: from a question in labels to a table of the best answers."""

from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tensorkg.graph.coords import HEAD, OTHER_AXES, RELATION, TAIL, no_coords
from tensorkg.models.questions import answer_count, positions_of
from tensorkg.scoring.facts import FactIndex
from tensorkg.scoring.ranking import best_answers, self_loops

if TYPE_CHECKING:
    from tensorkg.models.base import Model


class Question(NamedTuple):
    """The open axis, the triples to finish, any candidates (sorted), and how many answers."""

    axis: int
    triples: np.ndarray
    among: np.ndarray | None
    k: int


def read_question(
    model: "Model", head: Any, relation: Any, tail: Any, candidates: Any, k: int
) -> Question:
    """The arguments of `complete`, checked."""
    given = {a: x for a, x in ((HEAD, head), (TAIL, tail), (RELATION, relation)) if x is not None}
    if len(given) != 2:
        raise ValueError("Give exactly two of head, relation and tail.")
    open_axis = HEAD + TAIL + RELATION - sum(given)
    found = {axis: positions_of(model, axis, labels) for axis, labels in given.items()}
    lengths = sorted({len(ids) for ids in found.values() if not isinstance(ids, int)})
    if len(lengths) > 1:
        raise ValueError(f"The lists must be equally long, not {lengths[0]} and {lengths[1]}.")
    triples = np.zeros((3, lengths[0] if lengths else 1), np.int32)
    for axis, ids in found.items():
        triples[axis] = ids
    only = None if candidates is None else np.unique(positions_of(model, open_axis, candidates))
    labels, _ = model.vocabulary(open_axis)
    k = answer_count(k, len(labels if only is None else only), triples.shape[1])
    return Question(open_axis, triples, only, k)


def complete(model: "Model", question: Question, include_known: bool, known: Any) -> pd.DataFrame:
    axis, triples, among, k = question
    facts = model.fact_index(known, required=not include_known)
    types = model.entity_types() if among is None and axis != RELATION else None
    if triples.shape[1] == 1 and among is None:
        best, scores = _answer_one(model, question, facts, include_known, types)
    else:
        left_out = no_coords() if include_known else facts.coords
        best = np.full((triples.shape[1], k), -1)
        with model.scoring() as family:
            scores = np.zeros(best.shape, family.engine.dtype)
            for rows, only in _by_candidates(question, facts, types):
                best[rows], scores[rows] = best_answers(
                    family, axis, triples[:, rows], k, left_out, model.reflexive_, only
                )
    found = best >= 0
    completed = triples.repeat(found.sum(axis=1), axis=1)
    completed[axis] = best[found]
    return model.table(completed, score=scores[found], **model.predictions(completed))


def _answer_one(
    model: "Model",
    question: Question,
    facts: FactIndex,
    include_known: bool,
    types: np.ndarray | None,
) -> tuple[np.ndarray, np.ndarray]:
    """The same answers as in a batch. Setting a batch up would take longer than the product."""
    axis, triple, _, k = question
    labels = triple[:, 0].tolist()
    if types is None:
        barred = np.zeros(facts.m if axis == RELATION else facts.n, bool)
    else:
        barred = facts.misfits(axis, labels[RELATION], types)
    if not include_known:
        first, second = OTHER_AXES[axis]
        barred[facts.answers(axis, labels[first], labels[second])] = True
    barred[self_loops(axis, triple, model.reflexive_)[1]] = True
    return model.family().top_k_of_one(axis, triple, barred, k)


def _by_candidates(
    question: Question, facts: FactIndex, types: np.ndarray | None
) -> Iterator[tuple[Any, np.ndarray | None]]:
    """The queries in groups, each with the candidates whose type suits its relations."""
    if types is None:
        yield slice(None), question.among
        return
    relations, alike = question.triples[RELATION], defaultdict(list)
    for relation in np.unique(relations):
        alike[facts.types_at(question.axis, relation, types).tobytes()].append(relation)
    for members in alike.values():
        misfits = facts.misfits(question.axis, members[0], types)
        yield np.isin(relations, members), np.flatnonzero(~misfits)
