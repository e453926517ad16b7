"""The first half of a gradient step: a chunk of triples enters its gradients in the ledgers.

Every loss is a function of each triple's two queries, the one for its tail and the one for its
head. So one pass forms those, the loss finds their slopes, and one pass carries these back. A
chunk of c triples has 2c rows: first those that start from the heads, then from the tails.
"""

from typing import NamedTuple

import numpy as np

from tensorkg.engines.base import Corrupted, Shared
from tensorkg.engines.cpu.adagrad import Ledger
from tensorkg.engines.cpu.compiling import kernel
from tensorkg.engines.cpu.contracting import Algebra, add_pairs, add_queries, add_scaled
from tensorkg.engines.cpu.gather import prefetch
from tensorkg.engines.cpu.scores import dot
from tensorkg.graph.coords import HEAD, RELATION, TAIL

_AHEAD = 4
_WIDEST_GAP = 32.0  # between two scores in a softmax; beyond it, the lower one counts for nothing


class Data(NamedTuple):
    """The tables, a row of coords and of weights per triple, and the unknown cells by head."""

    entities: np.ndarray
    relations: np.ndarray
    algebra: Algebra
    triples: np.ndarray
    weights: np.ndarray
    unknown_pointers: np.ndarray
    unknown_keys: np.ndarray


@kernel
def corrupted_chunks(
    data: Data,
    batch: np.ndarray,
    rivals: Corrupted,
    margin: bool,
    bounds: np.ndarray,
    pages: tuple[int, int],
    ledgers: tuple[Ledger, Ledger],
    scratch: np.ndarray,
    losses: np.ndarray,
) -> None:
    entities, count = data.entities, rivals.entities.shape[1]
    for page in range(*pages):
        start, stop = bounds[page], bounds[page + 1]
        size, (triples, weights) = stop - start, _chosen(data, batch[start:stop])
        vectors, places, amounts = _page(ledgers[0], page)
        ends, slopes = scratch[0, : 2 * size], scratch[1, : 2 * size]
        owed, queries = vectors[: 2 * size], vectors[2 * size : 4 * size]
        _forward(data, triples, ends, queries, owed)
        slopes.fill(0)
        stand_ins, axes = rivals.entities[start:stop].ravel(), rivals.axes[start:stop].ravel()
        loss, uses = 0.0, np.empty((size, 3))
        for i in range(size):
            weight, true = weights[i, HEAD] + weights[i, TAIL], dot(queries[i], ends[size + i])
            uses[i], pull = weight, 0.0
            if not margin:
                cost, slope = _softplus(-true)
                loss, pull = loss + weight * cost, -weight * slope
            for j in range(i * count, (i + 1) * count):
                prefetch(entities[stand_ins[min(j + _AHEAD, len(stand_ins) - 1)]])
                rival, axis, entry = stand_ins[j], axes[j], 2 * size + j
                query, share = i + size * (axis == HEAD), weight
                if len(data.unknown_keys) and _is_unknown(data, triples[i], axis, rival):
                    share = 0.0
                score = dot(queries[query], entities[rival])
                if margin:
                    cost, slope = max(1.0 + score - true, 0.0), 1.0 * (1.0 + score > true)
                    pull -= share * slope
                else:
                    cost, slope = _softplus(score)
                loss += share * cost
                add_scaled(slopes[query], share * slope, entities[rival])
                places[entry, 0], places[entry, 1] = rival, 2 * size + query
                amounts[entry, 0], amounts[entry, 1] = share * slope, share
                uses[i, 1 - axis] += share
                uses[i, RELATION] += share
            add_scaled(slopes[i], pull, ends[size + i])
            add_scaled(owed[size + i], pull, queries[i])
        places[(2 + count) * size, 0] = -1
        _backward(data, triples, uses, ends, slopes, ledgers, page, 0)
        losses[page] = loss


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
    rows, offsets = rivals[0]
    candidates = _gathered(data.entities, rows, scratch[3])
    for page in range(*pages):
        triples, weights = _chosen(data, batch[bounds[page] : bounds[page + 1]])
        size, (vectors, places, amounts) = len(triples), _page(ledgers[0], page)
        ends, slopes, queries = scratch[0, : 2 * size], scratch[1, : 2 * size], scratch[2, : 2 * size]
        owed, loss = vectors[: 2 * size], 0.0
        _forward(data, triples, ends, queries, owed)
        scores, pulls = queries @ candidates.T, np.empty((2 * size, 2))
        for q in range(2 * size):
            i, axis = (q, TAIL) if q < size else (q - size, HEAD)
            answer, given = triples[i, axis], triples[i, 1 - axis]
            # The given entity is always a rival: it is the likeliest wrong answer, and seldom drawn.
            true, loop = dot(queries[q], ends[(q + size) % (2 * size)]), dot(queries[q], ends[q])
            if given == answer or _is_unknown(data, triples[i], axis, given):
                loop = -np.inf
            for j in range(len(rows)):
                spared = (rows[j] == answer) | (rows[j] == given)
                scores[q, j] = scores.dtype.type(-np.inf) if spared else scores[q, j] + offsets[j]
            for j in range(len(rows) if len(data.unknown_keys) else 0):
                if _is_unknown(data, triples[i], axis, rows[j]):
                    scores[q, j] = -np.inf
            cost, pulls[q, 0], pulls[q, 1] = _softmax(scores[q], true, loop, weights[i, axis])
            loss += cost
        np.dot(scores, candidates, slopes)
        np.dot(scores.T, queries, vectors[2 * size : 2 * size + len(rows)])
        _enter_shared(places, amounts, 2 * size, rows)
        for q in range(2 * size):
            for pull, end in ((pulls[q, 0], (q + size) % (2 * size)), (pulls[q, 1], q)):
                add_scaled(slopes[q], pull, ends[end])
                add_scaled(owed[end], pull, queries[q])
        uses = np.empty((size, 3))
        for i in range(size):
            uses[i] = weights[i, HEAD] + weights[i, TAIL]
        _backward(data, triples, uses, ends, slopes, ledgers, page, len(rivals[1].rows))
        if len(rivals[1].rows):
            loss += _predict_relations(data, triples, weights, rivals[1], ends, owed, ledgers[1], page)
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
    vectors, places, amounts = _page(ledger, page)
    candidates = _gathered(relations, rows, np.empty((len(rows), relations.shape[1]), ends.dtype))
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
                if _is_unknown(data, triple, RELATION, rows[j]):
                    scores[q, j] = -np.inf
            triple[HEAD], triple[TAIL] = triple[TAIL], triple[HEAD]
        both, true = scores[2 * i : 2 * i + 2].ravel(), dot(queries[2 * i], relations[relation])
        cost, pulls[i], _ = _softmax(both, true, -np.inf, weights[i, RELATION])
        loss += cost
    np.dot(scores.T, queries, vectors[: len(rows)])
    for j in range(len(rows)):
        places[j, 0], places[j, 1], amounts[j, 0], amounts[j, 1] = rows[j], j, 1, 0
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
def _forward(
    data: Data, triples: np.ndarray, ends: np.ndarray, queries: np.ndarray, owed: np.ndarray
) -> None:
    size = len(triples)
    for axis in range(2):
        _gathered(data.entities, triples[:, axis].copy(), ends[axis * size :])
    queries.fill(0)
    owed.fill(0)
    start = 0
    while start < size:
        stop, relation = _end_of_run(triples, start), data.relations[triples[start, RELATION]]
        for given in range(2):
            rows = slice(given * size + start, given * size + stop)
            add_queries(data.algebra, ends[rows], relation, given, queries[rows])
        start = stop


@kernel
def _backward(
    data: Data,
    triples: np.ndarray,
    uses: np.ndarray,
    ends: np.ndarray,
    slopes: np.ndarray,
    ledgers: tuple[Ledger, Ledger],
    page: int,
    entry: int,
) -> None:
    """Enter the ends as the entities' first entries, and the relations from `entry` on."""
    size, (owed, places, amounts) = len(triples), _page(ledgers[0], page)
    for q in range(2 * size):
        i, axis = q % size, q // size
        places[q, 0], places[q, 1], amounts[q, 0], amounts[q, 1] = triples[i, axis], q, 1, uses[i, axis]
    start, (vectors, places, amounts) = 0, _page(ledgers[1], page)
    while start < size:
        stop, relation = _end_of_run(triples, start), triples[start, RELATION]
        heads, tails = slice(start, stop), slice(size + start, size + stop)
        for given, rows in enumerate((heads, tails)):
            add_queries(data.algebra, slopes[rows], data.relations[relation], 1 - given, owed[rows])
        vectors[entry].fill(0)
        add_pairs(data.algebra, ends[heads], slopes[heads], vectors[entry])
        add_pairs(data.algebra, slopes[tails], ends[tails], vectors[entry])
        places[entry, 0], places[entry, 1] = relation, entry
        amounts[entry, 0], amounts[entry, 1] = 1, uses[heads, RELATION].sum()
        start, entry = stop, entry + 1
    places[entry, 0] = -1


@kernel
def _enter_shared(places: np.ndarray, amounts: np.ndarray, first: int, rows: np.ndarray) -> None:
    for j, row in enumerate(rows, first):
        places[j, 0], places[j, 1], amounts[j, 0], amounts[j, 1] = row, j, 1, 0
    places[first + len(rows), 0] = -1


@kernel
def _page(ledger: Ledger, page: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return ledger.vectors[page], ledger.places[page], ledger.amounts[page]


@kernel
def _chosen(data: Data, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    triples, weights = np.empty((len(batch), 3), np.int32), np.empty((len(batch), 3))
    for i, triple in enumerate(batch):
        for axis in range(3):
            triples[i, axis], weights[i, axis] = data.triples[triple, axis], data.weights[triple, axis]
    return triples, weights


@kernel
def _gathered(table: np.ndarray, rows: np.ndarray, out: np.ndarray) -> np.ndarray:
    for i, row in enumerate(rows):
        prefetch(table[rows[min(i + _AHEAD, len(rows) - 1)], :1024])
        for c in range(table.shape[1]):
            out[i, c] = table[row, c]
    return out[: len(rows)]


@kernel
def _end_of_run(triples: np.ndarray, start: int) -> int:
    stop = start + 1
    while stop < len(triples) and triples[stop, RELATION] == triples[start, RELATION]:
        stop += 1
    return stop


@kernel
def _is_unknown(data: Data, triple: np.ndarray, axis: int, rival: int) -> bool:
    """Whether the triple is an unknown cell once the rival stands on this axis."""
    if not len(data.unknown_keys):
        return False
    head = rival if axis == HEAD else triple[HEAD]
    tail = rival if axis == TAIL else triple[TAIL]
    key = np.int64(rival if axis == RELATION else triple[RELATION]) << 32 | tail
    keys = data.unknown_keys[data.unknown_pointers[head] : data.unknown_pointers[head + 1]]
    place = np.searchsorted(keys, key)
    return place < len(keys) and keys[place] == key


@kernel
def _softplus(x: float) -> tuple[float, float]:
    """log(1 + eˣ), and its slope."""
    small = np.exp(-min(abs(x), _WIDEST_GAP))
    return max(x, 0.0) + np.log1p(small), (1.0 if x > 0 else small) / (1.0 + small)


@kernel
def _softmax(
    scores: np.ndarray, true: float, other: float, weight: float
) -> tuple[float, float, float]:
    """The loss of the true score against the others, and its slopes in `true` and `other`.

    Its slopes in the scores replace them.
    """
    number = scores.dtype.type
    level, rest = number(true), number(0)
    for j in range(len(scores)):
        scores[j] = _exp(scores[j] - level, number)
        rest += scores[j]
    extra = _exp(number(other) - level, number)
    share = number(weight / (1.0 + rest + extra))
    for j in range(len(scores)):
        scores[j] *= share
    return weight * np.log1p(rest + extra), -share * (rest + extra), share * extra


@kernel
def _exp(x: float, number: type) -> float:
    """eˣ as (e^(x/64))⁶⁴, by its series. Unlike the C library's, this runs in SIMD lanes."""
    widest, power = number(_WIDEST_GAP), number(1)
    small = max(min(x, widest), -widest) * number(1 / 64)
    for term in range(8, 0, -1):
        power = number(1) + power * (small * (number(1) / number(term)))
    for _ in range(6):
        power *= power
    return power
