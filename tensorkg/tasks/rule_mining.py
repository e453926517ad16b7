"""The rules that a graph's facts support."""

from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from tensorkg.checks import non_negative, one_of, whole_number
from tensorkg.graph.coords import HEAD, RELATION, TAIL, among, by_pair, loop_counts, reverse
from tensorkg.graph.labels import several
from tensorkg.graph.rules import KINDS, Antisymmetric, Equivalent, Inverse, Symmetric, Ties
from tensorkg.models.inputs import as_graph

_COLUMNS = ["rule", "kind", "relation", "other", "support", "confidence"]


def suggest_rules(
    graph: Any, min_confidence: float = 0.8, min_support: int = 10, kinds: Any = None
) -> pd.DataFrame:
    """A row per rule that the facts bear out, the most confident first. Give it as `rules=`.

    `support` counts the facts that agree with the rule, and `confidence` is their share of those
    that it speaks of. For two relations, those are the larger one's. A rule that contradicts
    the rows above it is left out. `kinds` lists only those, such as `["inverse", "symmetric"]`.

    Any sparse relation lacks most reverse links. So for `Antisymmetric`, only the facts count
    whose reverse is plausible: the relation also has their tail as a head, and their head as a
    tail. Absence is still weak evidence, so the share of exceptions allowed is squared: with a
    `min_confidence` of 0.8, it needs 0.96.

    >>> rows = [(i, "above", i + 1) for i in range(12)] + [(i + 1, "below", i) for i in range(12)]
    >>> suggest_rules(rows, min_support=12)[["rule", "support", "confidence"]]
                            rule  support  confidence
    0  Inverse('above', 'below')       12         1.0
    """
    if non_negative("min_confidence", min_confidence) > 1:
        raise ValueError(f"min_confidence must be a share, at most 1, not {min_confidence!r}.")
    min_support, graph = whole_number("min_support", min_support), as_graph(graph)
    wanted = [KINDS[one_of("kinds", x, KINDS)] for x in several(KINDS if kinds is None else kinds)]
    facts, m, labels = graph.facts, graph.shape[2], graph.relations.tolist()
    same, opposite = _shared_pairs(facts, m)
    sizes = same.diagonal()
    tallies = (
        _overlaps(Inverse, sparse.triu(opposite), sizes),
        _overlaps(Equivalent, sparse.triu(same, 1), sizes),
        _one_way(facts, opposite.diagonal() + loop_counts(facts, m)),
    )
    *subjects, supports, totals = map(np.concatenate, zip(*tallies))
    found = *subjects, supports, supports / totals
    order = np.lexsort((-supports, -found[-1]))

    ties, rows = Ties.none(m), []
    for kind, first, last, support, confidence in zip(*(x[order].tolist() for x in found)):
        allowed = (1 - min_confidence) ** (2 if kind is Antisymmetric else 1)
        if kind in wanted and support >= min_support and 1 - confidence <= allowed + 1e-12:
            named = [labels[first]] if first == last else [labels[first], labels[last]]
            if ties.add(rule := kind(*named), first, last):
                rows.append((rule, rule.kind, *[*named, None][:2], support, confidence))
    table = pd.DataFrame(rows, columns=_COLUMNS, dtype=object)
    return table.astype({"support": int, "confidence": float})


class _Tally(NamedTuple):
    """Per rule: its kind, its relations, and how many facts agree, of how many."""

    kinds: np.ndarray
    first: np.ndarray
    last: np.ndarray
    support: np.ndarray
    total: np.ndarray


def _shared_pairs(facts: np.ndarray, m: int) -> tuple[sparse.csr_array, sparse.csr_array]:
    """How many pairs of entities each two relations share, in the same and the opposite order."""
    links = facts.compress(facts[HEAD] != facts[TAIL], axis=1)  # a self-loop is its own reverse
    order, starts = by_pair(links)
    kinds = (links[RELATION] + m * (links[HEAD] > links[TAIL]))[order]
    pointers = np.append(np.flatnonzero(starts), len(starts))
    held = sparse.csr_array((np.ones_like(kinds), kinds, pointers), (len(pointers) - 1, 2 * m))
    rows, columns, counts = sparse.find(held.T @ held)
    turned = (rows < m) != (columns < m)
    same, opposite = (
        sparse.csr_array((counts[x], (rows[x] % m, columns[x] % m)), (m, m))
        for x in (~turned, turned)
    )
    return same, opposite


def _overlaps(kind: Any, shared: sparse.coo_array, sizes: np.ndarray) -> _Tally:
    first, last = shared.coords
    kinds = np.array([kind, Symmetric]).take(first == last)
    return _Tally(kinds, first, last, shared.data, np.maximum(sizes[first], sizes[last]))


def _one_way(facts: np.ndarray, mutual: np.ndarray) -> _Tally:
    """For each relation, its plausible reverse links, less the `mutual` ones, which are present."""
    plausible, each = np.ones(facts.shape[1], bool), np.arange(len(mutual))
    for axis in (HEAD, TAIL):
        plausible &= among(reverse(facts), facts, itemgetter(axis, RELATION))
    total = np.bincount(facts[RELATION][plausible], minlength=len(each))
    return _Tally(np.full(len(each), Antisymmetric), each, each, total - mutual, total.clip(min=1))
