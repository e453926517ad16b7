"""Questions put to a model in labels, as positions: labels, and triples to rank or to score."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from operator import itemgetter
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tensorkg.checks import whole_number
from tensorkg.graph.coords import HEAD, RELATION, TAIL, among
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.graph.labels import find, is_one, locate, several
from tensorkg.graph.rules import Ties
from tensorkg.memory import require_memory
from tensorkg.models import inputs
from tensorkg.parts import Parts, each, total
from tensorkg.scoring.families import Family
from tensorkg.scoring.ranking import rank_answers
from tensorkg.solvers.settings import Solver

if TYPE_CHECKING:
    from tensorkg.models.base import Model

_BYTES_PER_ANSWER = 100


def positions_of(model: "Model", axis: int, labels: Any) -> Any:
    """The position of one label, or an array of those of several."""
    known, kind = model.vocabulary(axis)
    if type(labels) in (str, int):  # many times faster than a search for a list of one
        with suppress(KeyError, OverflowError):
            return int(known.get_loc(labels))
    if is_one(labels, known):
        return int(locate(known, [labels], kind)[0])
    return locate(known, labels, kind)


def answer_count(k: int, choices: int, queries: int = 1) -> int:
    """k, checked, and no more than there are choices."""
    k = max(min(whole_number("k", k), choices), 1)
    if (answers := k * queries) > 1_000_000:
        require_memory(answers * _BYTES_PER_ANSWER, f"Listing {answers:,} answers", "Lower k.")
    return k


class HeldOut:
    """Facts to rank, matched to a vocabulary.

    Attributes:
        graph, given: The triples as they came, and the coords in it of the facts to rank.
        coords: The same facts in the vocabulary, with -1 for a label that it lacks.
        inside, triples: Which of them have no such label, and their coords.
    """

    def __init__(
        self, data: Any, entities: pd.Index, relations: pd.Index, name: str, optional: bool = False
    ) -> None:
        self.graph = graph = held_graph(data, name)
        self.given = graph.facts
        if not self.given.size and not optional:
            raise ValueError(f"{name} has no triple with a positive value to rank.")
        self.coords, self.inside = _match(graph, self.given, entities, relations, name)
        self.triples = self.coords.compress(self.inside, axis=1)
        self.blind_rank = (len(entities) + 1) / 2

    def ranks(self, family: Family, facts: np.ndarray, axes: Sequence[int]) -> np.ndarray:
        """Ranks by [filtered or raw, axis, fact]. One with an unknown label is a blind guess."""
        ranks = np.full((2, len(axes), self.inside.size), self.blind_rank)
        for i, axis in enumerate(axes if self.inside.size else ()):
            ranks[:, i, self.inside] = rank_answers(family, axis, self.triples, facts)
        return ranks

    def mrr(self, family: Family, facts: np.ndarray) -> float:
        return float(np.mean(1 / self.ranks(family, facts, (HEAD, TAIL))[0]))


class HeldValues:
    """Triples whose values are to be predicted, matched to a vocabulary as in `HeldOut`."""

    def __init__(self, data: Any, entities: pd.Index, relations: pd.Index, name: str) -> None:
        self.graph = graph = held_graph(data, name)
        if not len(graph):
            raise ValueError(f"{name} has no triple to predict.")
        coords, self.inside = _match(graph, graph.coords, entities, relations, name)
        self.triples = coords.compress(self.inside, axis=1)

    def guesses(self, family: Family, blind: float, scale: float = 1.0) -> np.ndarray:
        """Each triple's prediction times `scale`, or the blind guess if it has an unknown label."""
        guesses = np.full(len(self.graph), blind)
        guesses[self.inside] = family.values(self.triples).astype(np.float64) * scale
        return guesses


def validation(
    data: Any, graph: KnowledgeGraph, triples: KnowledgeGraph | Parts, solver: Solver
) -> HeldOut | HeldValues:
    """What a fit to this graph watches: the held-out values if it can predict them, else ranks."""
    held = HeldValues(data, graph.entities, graph.relations, "valid")
    asked = held.triples
    if total(triples, lambda part: among(asked, part.coords)).all():
        warnings.warn("valid is not held out: all of it is in the training data.", stacklevel=4)
    if solver.predicts(inputs.value_range(triples), bool(among(asked, graph.unknown).all())):
        return held
    return HeldOut(held.graph, graph.entities, graph.relations, "valid")


def facts_beside(
    triples: KnowledgeGraph | Parts, asked: np.ndarray, ties: Ties | None = None
) -> np.ndarray:
    """The facts, as any ties restate them, that differ from an asked triple in one end at most."""

    def beside(part: KnowledgeGraph) -> np.ndarray:
        facts = ties.restate(part.facts) if ties and ties.binding else part.facts
        heads, tails = (among(facts, asked, itemgetter(end, RELATION)) for end in (HEAD, TAIL))
        return facts.compress(heads | tails, axis=1)

    return np.hstack([*each(triples, beside)])


def held_graph(data: Any, name: str) -> KnowledgeGraph:
    try:
        return inputs.as_graph(data)
    except ValueError as error:
        raise ValueError(f"{name} must hold triples. {error}") from None


def of_relations(graph: KnowledgeGraph, wanted: Any, relations: pd.Index) -> KnowledgeGraph:
    """The triples of the wanted relations, each of which the graph or `relations` must know."""
    labels = several(wanted)
    locate(relations.append(graph.relations.difference(relations, sort=False)), labels, "relation")
    graph = graph.subset(np.isin(graph.coords[RELATION], find(graph.relations, labels)))
    if not len(graph):
        raise ValueError("test has no triple of those relations.")
    return graph


def _match(
    graph: KnowledgeGraph, given: np.ndarray, entities: pd.Index, relations: pd.Index, name: str
) -> tuple[np.ndarray, np.ndarray]:
    coords = inputs.matched(graph, given, entities, relations)
    inside = coords.min(axis=0) >= 0
    if inside.size and not inside.any():
        problem = inputs.first_stranger(graph, given, entities, relations)
        raise ValueError(f"Every triple in {name} has a label unknown to the model. {problem}")
    return coords, inside
