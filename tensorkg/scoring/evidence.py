"""What a calibration sees of a triple: its score, and what the facts themselves say of it.

Saved calibrations depend on these features as they are. docs/model-file.md defines them.
"""

from typing import NamedTuple

import numpy as np

from tensorkg.checks import require_finite_model
from tensorkg.engines.base import Engine, Groups
from tensorkg.graph.coords import HEAD, RELATION, TAIL, among, loop_counts, pair_keys, places_in
from tensorkg.scoring.facts import FactIndex
from tensorkg.scoring.families import Family
from tensorkg.scoring.links import link_keys
from tensorkg.scoring.queries import grouped, groups_of

FEATURES = (
    "constant", "score", "root_score", "head_count", "tail_count", "new_head", "new_tail",
    "head_degree", "tail_degree", "linked", "neighbours", "head_rule", "tail_rule", "best_rule",
)  # fmt: skip
_MOST_LINKS = 256  # of an entity, since a hub would cost the square of its degree
_DOUBT = 5.0  # counter-examples that every rule is taken to have


class Evidence(NamedTuple):
    """Per triple: its `FEATURES`, its relation, and a key for the relation with its answer.

    The answer is the head or the tail, whichever the relation has more often: the tail if neither.
    A ceiling bounds the log-odds of a self-loop in a relation that has none. Models score those
    high, since an entity is like itself.
    """

    rows: np.ndarray
    relations: np.ndarray
    answers: np.ndarray
    ceilings: np.ndarray


class _Tables(NamedTuple):
    """Each entity's neighbours, as counted keys and as groups, its links, and their holders."""

    pairs: np.ndarray
    pair_counts: np.ndarray
    neighbours: Groups
    keys: np.ndarray
    links: Groups
    holders: Groups


def evidence_on(family: Family, facts: FactIndex, coords: np.ndarray) -> Evidence:
    scores = family.score(coords).astype(np.float64)
    require_finite_model(scores)
    tables, degrees = facts.keep("evidence", lambda: _tables(facts)), facts.degrees()
    counts = [facts.slots(end).uses(coords[RELATION], coords[end]) for end in (HEAD, TAIL)]
    shared = family.engine.shared_weights(
        tables.neighbours, 1 / np.log(2 + degrees), coords[:RELATION]
    )
    rules = [_best_rule(family.engine, tables, end, coords) for end in (HEAD, TAIL)]
    rows = np.column_stack(
        [
            np.ones(len(scores)),
            scores,
            np.sign(scores) * np.sqrt(abs(scores)),
            *(np.log(count + 0.5) for count in counts),
            *(count == 0 for count in counts),
            *np.log1p(degrees[coords[:RELATION]]),
            _others_link(tables, facts, coords),
            np.log(shared + 0.1),
            *np.sqrt(rules),
            np.maximum(*rules),
        ]
    )
    answers = np.where(
        counts[HEAD] > counts[TAIL], link_keys(TAIL, coords), link_keys(HEAD, coords)
    )
    relations, sizes = coords[RELATION], facts.sizes()
    odd = (coords[HEAD] == coords[TAIL]) & (loop_counts(facts.coords, facts.m)[relations] == 0)
    return Evidence(rows, relations, answers, np.where(odd, -np.log1p(sizes[relations]), np.inf))


def _others_link(tables: _Tables, facts: FactIndex, coords: np.ndarray) -> np.ndarray:
    """Whether a fact other than the triple itself links its two entities."""
    places = places_in(tables.pairs, pair_keys(*coords[:RELATION]))
    counts = np.where(places >= 0, tables.pair_counts[places], 0)
    return counts > among(coords, facts.coords) * (1 + (coords[HEAD] == coords[TAIL]))


def _best_rule(engine: Engine, tables: _Tables, end: int, coords: np.ndarray) -> np.ndarray:
    """The highest confidence of "whoever has that link has this one", over the entity's links."""
    wanted, best = places_in(tables.keys, link_keys(end, coords)), np.zeros(coords.shape[1])
    held = wanted >= 0
    best[held] = engine.best_confidences(
        tables.links, tables.holders, _DOUBT, coords[end][held], wanted[held]
    )
    return best


def _tables(facts: FactIndex) -> _Tables:
    owners, others = facts.coords[[HEAD, TAIL]].ravel(), facts.coords[[TAIL, HEAD]].ravel()
    keys = np.concatenate([link_keys(end, facts.coords) for end in (HEAD, TAIL)])
    keys, links, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    # With the links numbered from the commonest, an entity's first are those to keep.
    commonest = np.argsort(-sizes, kind="stable")
    pointers, ranks = grouped(owners, np.argsort(commonest)[links], facts.n)
    holders = np.repeat(np.arange(facts.n), np.diff(pointers))
    kept = np.arange(len(ranks)) - pointers[holders] < _MOST_LINKS
    holders, links = holders[kept], commonest[ranks[kept]]
    pairs, pair_counts = np.unique(pair_keys(owners, others), return_counts=True)
    return _Tables(
        pairs,
        pair_counts,
        groups_of(pairs, facts.n),
        keys,
        grouped(holders, links, facts.n),
        grouped(links, holders, len(keys)),
    )
