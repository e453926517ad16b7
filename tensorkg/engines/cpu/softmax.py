"""The softmax loss. A batch shares its rivals, so most of the work is three matrix products."""

import numpy as np

from tensorkg.compiling import borrowed, kernel
from tensorkg.engines.base import WIDEST_GAP, Shared
from tensorkg.engines.cpu.adagrad import Ledger
from tensorkg.engines.cpu.contracting import add_pairs, add_queries, add_scaled
from tensorkg.engines.cpu.gather import take_rows
from tensorkg.engines.cpu.gradients import (
    Data,
    backward,
    chosen,
    forward,
    is_unknown,
    page_of,
)
from tensorkg.engines.cpu.scores import dot
from tensorkg.graph.coords import HEAD, RELATION, TAIL


@kernel
def softmax_chunks(
    data: Data,
    batch: np.ndarray,
    rivals: tuple[Shared, Shared],
    bounds: np.ndarray,
    pages: tuple[int, int],
    ledgers: tuple[Ledger, Ledger],
    scratch: np.ndarray,
    losses: np.ndarray,
) -> None:
    data, ledgers, scratch = borrowed((data, ledgers, scratch))
    rows, offsets = rivals[0]
    candidates = take_rows(data.entities, rows, scratch[3])
    for page in range(*pages):
        triples, weights = chosen(data, batch[bounds[page] : bounds[page + 1]])
        size, (vectors, places, amounts) = len(triples), page_of(ledgers[0], page)
        ends, slopes, queries = (
            scratch[0, : 2 * size],
            scratch[1, : 2 * size],
            scratch[2, : 2 * size],
        )
        owed, loss = vectors[: 2 * size], 0.0
        forward(data, triples, ends, queries, owed)
        scores, pulls = queries @ candidates.T, np.empty((2 * size, 2))
        for q in range(2 * size):
            i, axis = (q, TAIL) if q < size else (q - size, HEAD)
            answer, given = triples[i, axis], triples[i, 1 - axis]
            # The given entity is always a rival. It is a likely wrong answer, and seldom drawn.
            true, loop = dot(queries[q], ends[(q + size) % (2 * size)]), dot(queries[q], ends[q])
            if given == answer or is_unknown(data, triples[i], axis, given):
                loop = -np.inf
            for j in range(len(rows)):
                spared = (rows[j] == answer) | (rows[j] == given)
                scores[q, j] = scores.dtype.type(-np.inf) if spared else scores[q, j] + offsets[j]
            for j in range(len(rows) if len(data.unknown_keys) else 0):
                if is_unknown(data, triples[i], axis, rows[j]):
                    scores[q, j] = -np.inf
            cost, pulls[q, 0], pulls[q, 1] = _softmax(scores[q], true, loop, weights[i, axis])
            loss += cost
        np.dot(scores, candidates, slopes)
        np.dot(scores.T, queries, vectors[2 * size : 2 * size + len(rows)])
        _enter_shared(places, amounts, 2 * size, rows)
        places[2 * size + len(rows), 0] = -1
        for q in range(2 * size):
            for pull, end in ((pulls[q, 0], (q + size) % (2 * size)), (pulls[q, 1], q)):
                add_scaled(slopes[q], pull, ends[end])
                add_scaled(owed[end], pull, queries[q])
        uses = np.empty((size, 3))
        for i in range(size):
            uses[i] = weights[i, HEAD] + weights[i, TAIL]
        backward(data, triples, uses, ends, slopes, ledgers, page, len(rivals[1].rows))
        if len(rivals[1].rows):
            loss += _predict_relations(
                data, triples, weights, rivals[1], ends, owed, ledgers[1], page
            )
        losses[page] = loss


@kernel
def _predict_relations(
    data: Data,
    triples: np.ndarray,
    weights: np.ndarray,
    rivals: Shared,
    ends: np.ndarray,
    owed: np.ndarray,
    ledger: Ledger,
    page: int,
) -> float:
    """The softmax of each triple's relation, against the rivals in both directions."""
    (rows, offsets), relations, size = rivals, data.relations, len(triples)
    vectors, places, amounts = page_of(ledger, page)
    candidates = take_rows(relations, rows, np.empty((len(rows), relations.shape[1]), ends.dtype))
    queries = np.zeros((2 * size, relations.shape[1]), ends.dtype)
    for q in range(2 * size):
        head, tail = q // 2 + q % 2 * size, q // 2 + (1 - q % 2) * size
        add_pairs(data.algebra, ends[head : head + 1], ends[tail : tail + 1], queries[q])
    scores, pulls, loss = queries @ candidates.T, np.empty(size), 0.0
    for i in range(size):
        triple, relation = triples[i].copy(), triples[i, RELATION]
        for q in (2 * i, 2 * i + 1):
            for j in range(len(rows)):
                scores[q, j] += offsets[j]
                if rows[j] == relation and triple[HEAD] == triples[i, HEAD]:
                    scores[q, j] = -np.inf
            for j in range(len(rows) if len(data.unknown_keys) else 0):
                if is_unknown(data, triple, RELATION, rows[j]):
                    scores[q, j] = -np.inf
            triple[HEAD], triple[TAIL] = triple[TAIL], triple[HEAD]
        both, true = scores[2 * i : 2 * i + 2].ravel(), dot(queries[2 * i], relations[relation])
        cost, pulls[i], _ = _softmax(both, true, -np.inf, weights[i, RELATION])
        loss += cost
    np.dot(scores.T, queries, vectors[: len(rows)])
    _enter_shared(places, amounts, 0, rows)
    slopes, run = scores @ candidates, len(rows) - 1
    for i in range(size):
        run += i == 0 or triples[i, RELATION] != triples[i - 1, RELATION]
        add_scaled(vectors[run], pulls[i], queries[2 * i])
        add_scaled(slopes[2 * i], pulls[i], relations[triples[i, RELATION]])
        for q, head, tail in ((2 * i, i, size + i), (2 * i + 1, size + i, i)):
            add_queries(data.algebra, ends[head : head + 1], slopes[q], HEAD, owed[tail : tail + 1])
            add_queries(data.algebra, ends[tail : tail + 1], slopes[q], TAIL, owed[head : head + 1])
    return loss


@kernel
def _enter_shared(places: np.ndarray, amounts: np.ndarray, first: int, rows: np.ndarray) -> None:
    for j, row in enumerate(rows, first):
        places[j, 0], places[j, 1], amounts[j, 0], amounts[j, 1] = row, j, 1, 0


@kernel
def _softmax(
    scores: np.ndarray, true: float, other: float, weight: float
) -> tuple[float, float, float]:
    """The loss of the true score against the others, and its slopes in `true` and `other`.

    Its slopes in the scores replace them.
    """
    number = scores.dtype.type
    level, rest, far_ahead = number(true), number(0), 0
    # Finding the largest score does not run in SIMD lanes, and the true one nearly always serves.
    for j in range(len(scores)):
        far_ahead += scores[j] > level + number(WIDEST_GAP)
    if far_ahead or other > level + WIDEST_GAP:
        level = max(scores.max(), number(other))
    for j in range(len(scores)):
        scores[j] = _exp(scores[j] - level, number)
        rest += scores[j]
    own, extra = _exp(number(true) - level, number), _exp(number(other) - level, number)
    share = number(weight / (np.float64(own) + rest + extra))
    for j in range(len(scores)):
        scores[j] *= share
    loss = level - true + np.log1p(own - 1.0 + rest + extra)
    return weight * loss, -share * (rest + extra), share * extra


@kernel
def _exp(x: float, number: type) -> float:
    """eˣ as (e^(x/64))⁶⁴, by its series. Unlike the C library's, this runs in SIMD lanes."""
    widest, power = number(WIDEST_GAP), number(1)
    small = max(x, -widest) * number(1 / 64)
    for term in range(8, 0, -1):
        power = number(1) + power * (small * (number(1) / number(term)))
    for _ in range(6):
        power *= power
    return power
