"""The rules that a graph's facts support."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from tensorkg.checks import non_negative, one_of, whole_number
from tensorkg.graph.coords import HEAD, RELATION, TAIL, among, group, reverse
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
    links = facts.compress(facts[HEAD] != facts[TAIL], axis=1)  # a self-loop is its own reverse
    found = pd.concat([_overlaps(links, m), _one_way(facts, m)], ignore_index=True).sort_values(
        ["confidence", "support"], ascending=False, kind="stable"
    )

    ties, rows = Ties.none(m), []
    for kind, first, last, support, confidence in found.itertuples(index=False):
        allowed = (1 - min_confidence) ** (2 if kind is Antisymmetric else 1)
        if kind in wanted and support >= min_support and 1 - confidence <= allowed + 1e-12:
            named = [labels[first]] if first == last else [labels[first], labels[last]]
            if ties.add(rule := kind(*named), first, last):
                rows.append((rule, rule.kind, *[*named, None][:2], support, confidence))
    table = pd.DataFrame(rows, columns=_COLUMNS, dtype=object)
    return table.astype({"support": int, "confidence": float})


def _overlaps(links: np.ndarray, m: int) -> pd.DataFrame:
    """For the relations that share pairs of entities, in the same or the opposite order."""
    pairs = np.split(group(np.hstack([links, reverse(links)])[[HEAD, TAIL]])[0], 2)
    ones, sizes = np.ones(links.shape[1], np.int64), np.bincount(links[RELATION], minlength=m)
    forward, back = (
        sparse.csr_array((ones, (ids, links[RELATION])), (2 * len(ones), m)) for ids in pairs
    )
    frames = []
    for kind, other, diagonal in ((Inverse, back, 0), (Equivalent, forward, 1)):
        shared = sparse.triu(forward.T @ other, diagonal, "coo")
        kinds = np.where(shared.row == shared.col, Symmetric, kind)  # type: ignore[call-overload]
        larger = np.maximum(sizes[shared.row], sizes[shared.col])
        frames.append(_frame(kinds, shared.row, shared.col, shared.data, larger))
    return pd.concat(frames)


def _one_way(facts: np.ndarray, m: int) -> pd.DataFrame:
    """For each relation, its plausible reverse links that are absent. A self-loop is present."""
    plausible = np.ones(facts.shape[1], bool)
    for axis in (HEAD, TAIL):
        plausible &= among(reverse(facts), facts, lambda c, axis=axis: c[[axis, RELATION]])  # type: ignore[misc]
    absent = plausible & ~among(reverse(facts), facts)
    support, total = (np.bincount(facts[RELATION][x], minlength=m) for x in (absent, plausible))
    return _frame(np.full(m, Antisymmetric), np.arange(m), np.arange(m), support, total.clip(min=1))


def _frame(
    kinds: np.ndarray, first: np.ndarray, last: np.ndarray, support: np.ndarray, total: np.ndarray
) -> pd.DataFrame:
    columns = {"kind": kinds, "first": first, "last": last, "support": support}
    return pd.DataFrame(columns).assign(confidence=support / total)
