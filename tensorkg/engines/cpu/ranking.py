"""Ranks and best answers, from matrix products taken a cache-sized tile at a time.

BLAS rounds a score differently depending on where it stands in the product. So ranks let
scores within the rounding error tie, and top-k uses the product only to find its contenders.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from tensorkg.checks import require_finite_model
from tensorkg.compiling import kernel
from tensorkg.engines.base import Groups, Queries
from tensorkg.engines.cpu.heaps import replace_worst, sort_heaps
from tensorkg.engines.cpu.scores import dot
from tensorkg.engines.cpu.threads import Threads
from tensorkg.engines.spans import Span, even_blocks

_TILE_SCORES = 2**19
_BLOCK_NUMBERS = 2**22  # in a block's query vectors
_FEW_QUERIES = 32
_LANES = 64  # scores that are compared at a time


class Candidates:
    """The candidates' matrices, and their products with a number of queries."""

    def __init__(self, parts: Sequence[np.ndarray], count: int) -> None:
        # One wide product beats a sum of narrow ones, once it has paid for the copy.
        joined = len(parts) > 1 and count > _FEW_QUERIES
        self.parts = (np.hstack(parts),) if joined else _alike(parts)
        self.width = sum(part.shape[1] for part in parts)
        self.eps = float(np.finfo(parts[0].dtype).eps)
        size = min(max(count // 4, 2 * _FEW_QUERIES), 512, _BLOCK_NUMBERS // self.width + 1)
        self.blocks = even_blocks(0, count, size)

    @cached_property
    def _longest(self) -> float:
        return math.sqrt(sum(map(_largest_square, self.parts)))

    def bounds(self, vectors: np.ndarray) -> np.ndarray:
        """How large each query's scores can be. It is an error if they may not be finite."""
        bounds = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)) * self._longest
        require_finite_model(bounds.astype(vectors.dtype))
        return bounds

    def tiles(self, vectors: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
        """The scores of each range of candidates, in one reused array, and where it starts."""
        first, *others = zip(np.hsplit(vectors, len(self.parts)), self.parts)
        step = min(_TILE_SCORES // len(vectors), len(first[1]))
        buffer = np.empty(len(vectors) * step, vectors.dtype)
        for start, stop in even_blocks(0, len(first[1]), max(step, 1)):
            scores = buffer[: len(vectors) * (stop - start)].reshape(len(vectors), -1)
            np.matmul(first[0], first[1][start:stop].T, out=scores)
            for piece, part in others:
                scores += piece @ part[start:stop].T
            yield scores, start


def _alike(parts: Sequence[np.ndarray]) -> tuple[np.ndarray, ...]:
    """Numba loops over a tuple only if all its arrays are writable, or none."""
    if all(part.flags.writeable for part in parts):
        return tuple(parts)
    return tuple(np.lib.stride_tricks.as_strided(part, writeable=False) for part in parts)


def ranks(
    queries: Queries, parts: Sequence[np.ndarray], answers: Groups, known: Groups, threads: Threads
) -> np.ndarray:
    candidates = Candidates(parts, len(answers.pointers) - 1)
    tolerance = (candidates.width + 2) * candidates.eps / 2  # the most that a dot product errs
    bands = np.empty((len(answers.members), 2), parts[0].dtype)
    halves = np.zeros((2, len(answers.members)), np.int64)

    def rank_block(span: Span) -> None:
        vectors = queries(slice(*span))
        candidates.bounds(vectors)
        pointers, cursors = answers.pointers[span[0] : span[1] + 1], cursors_of(known, span)
        _find_bands(vectors, candidates.parts, tolerance, pointers, answers.members, bands)
        for scores, start in candidates.tiles(vectors):
            count_rivals(scores, start, pointers, bands, cursors, known.members, halves)

    threads.map(rank_block, candidates.blocks)
    return from_halves(halves)


def from_halves(halves: np.ndarray) -> np.ndarray:
    """The filtered and raw ranks, from the sums of `count_rivals`."""
    everyone, true = halves
    return 1 + np.array([everyone - true, everyone - 1]) / 2  # an answer ties with itself


def top_k(
    queries: Queries, parts: Sequence[np.ndarray], excluded: Groups, k: int, threads: Threads
) -> tuple[np.ndarray, np.ndarray]:
    count, part_width = len(excluded.pointers) - 1, parts[0].shape[1]
    candidates = Candidates(parts, count)
    best = np.full((count, k), -1, np.int64)
    best_scores = np.full((count, k), -np.inf, parts[0].dtype)

    def search_block(span: Span) -> None:
        vectors, cursors = queries(slice(*span)), cursors_of(excluded, span)
        margins = candidates.bounds(vectors) * candidates.width * candidates.eps
        ids, values = best[slice(*span)], best_scores[slice(*span)]
        for scores, start in candidates.tiles(vectors):
            strike_out(scores, start, cursors, excluded.members)
            _keep_best(scores, start, vectors, candidates.parts, part_width, margins, ids, values)
        sort_heaps(ids, values)

    threads.map(search_block, candidates.blocks)
    return best, best_scores


def top_k_of_one(
    vector: np.ndarray, parts: tuple[np.ndarray, ...], barred: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    products, parts = np.empty((len(parts), len(barred)), vector.dtype), _alike(parts)
    with np.errstate(all="ignore"):
        for part, piece, out in zip(parts, vector.reshape(len(parts), -1), products):
            part.dot(piece, out)
    ids, values, total = _best_of_one(products, vector, parts, barred, k)
    if not math.isfinite(total):
        require_finite_model(np.array(total))
    return ids, values


@kernel
def _best_of_one(
    products: np.ndarray,
    vector: np.ndarray,
    parts: tuple[np.ndarray, ...],
    barred: np.ndarray,
    k: int,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Also gives the scores' length, which is finite only if they all are."""
    scores, square = products[0], 0.0
    for other in products[1:]:
        for c in range(len(scores)):
            scores[c] += other[c]
    for c in range(len(scores)):
        square += np.float64(scores[c]) * scores[c]
    for c in range(len(scores)):
        scores[c] = -np.inf if barred[c] else scores[c]
    ids, values = np.full((1, k), -1), np.full((1, k), -np.inf, scores.dtype)
    # A bound from the candidates' lengths would cost a second pass. This is far above rounding.
    margin = np.full(1, np.sqrt(square) * len(vector) * np.finfo(scores.dtype).eps)
    width = len(vector) // len(parts)
    _keep_best(products[:1], 0, vector.reshape(1, -1), parts, width, margin, ids, values)
    sort_heaps(ids, values)
    return ids, values, np.sqrt(square)


def cursors_of(groups: Groups, span: Span) -> np.ndarray:
    """For each query, the range of its sorted members that no tile has reached yet."""
    start, stop = span
    return np.column_stack([groups.pointers[start:stop], groups.pointers[start + 1 : stop + 1]])


@kernel
def _advance(cursor: np.ndarray, members: np.ndarray, end: int) -> tuple[int, int]:
    """Move the cursor past the members below `end`, and give their range."""
    start = cursor[0]
    while cursor[0] < cursor[1] and members[cursor[0]] < end:
        cursor[0] += 1
    return start, cursor[0]


@kernel
def _largest_square(matrix: np.ndarray) -> float:
    largest = 0.0
    for i in range(len(matrix)):
        row, square = matrix[i], 0.0
        for c in range(len(row)):
            square += np.float64(row[c]) ** 2
        if np.isnan(square):
            return square
        largest = max(largest, square)
    return largest


@kernel
def _find_bands(
    vectors: np.ndarray,
    parts: tuple[np.ndarray, ...],
    tolerance: float,
    pointers: np.ndarray,
    answers: np.ndarray,
    bands: np.ndarray,
) -> None:
    """The lowest and highest score that tie with each answer's."""
    for i in range(len(vectors)):
        for j in range(pointers[i], pointers[i + 1]):
            score, size, done = 0.0, 0.0, 0
            for part in parts:
                row, piece = part[answers[j]], vectors[i, done:]
                for c in range(len(row)):
                    term = np.float64(piece[c]) * row[c]
                    score += term
                    size += abs(term)
                done += len(row)
            # Products that underflow lose more than their share.
            slack = tolerance * size + done * np.finfo(bands.dtype).tiny
            bands[j, 0], bands[j, 1] = score - slack, score + slack


@kernel
def count_rivals(
    scores: np.ndarray,
    start: int,
    pointers: np.ndarray,
    bands: np.ndarray,
    cursors: np.ndarray,
    known: np.ndarray,
    halves: np.ndarray,
) -> None:
    """Add 2 for a better score and 1 for a tied one: of everyone, and of the true answers."""
    for i in range(len(scores)):
        row = scores[i]
        first, last = _advance(cursors[i], known, start + len(row))
        for j in range(pointers[i], pointers[i + 1]):
            low, high, count = bands[j, 0], bands[j, 1], np.uint32(0)
            for c in range(len(row)):
                count = np.uint32(count + np.uint32(row[c] > high) + np.uint32(row[c] >= low))
            halves[0, j] += count
            for c in range(first, last):
                halves[1, j] += int(row[known[c] - start] > high) + int(
                    row[known[c] - start] >= low
                )


@kernel
def strike_out(scores: np.ndarray, start: int, cursors: np.ndarray, excluded: np.ndarray) -> None:
    for i in range(len(scores)):
        first, last = _advance(cursors[i], excluded, start + scores.shape[1])
        for j in range(first, last):
            scores[i, excluded[j] - start] = -np.inf


@kernel
def _keep_best(
    scores: np.ndarray,
    start: int,
    vectors: np.ndarray,
    parts: tuple[np.ndarray, ...],
    width: int,
    margins: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
) -> None:
    """Update each query's heap. A contender is scored again, the same way in any batch."""
    peaks, number = np.empty(_LANES, scores.dtype), scores.dtype.type
    for i in range(len(scores)):
        floor = -np.inf if start else _floor(scores[i], ids.shape[1], peaks) - 2 * margins[i]
        bar = number(max(values[i, 0] - margins[i], floor))
        for first in range(0, scores.shape[1], _LANES):
            stretch, contenders = scores[i][first : first + _LANES], np.int32(0)
            for c in range(len(stretch)):
                contenders = np.int32(contenders + (stretch[c] > bar))
            for c in range(len(stretch) if contenders else 0):
                if stretch[c] > bar:
                    score = _score_again(vectors[i], parts, width, start + first + c)
                    if score > values[i, 0]:
                        replace_worst(ids[i], values[i], start + first + c, score)
                        bar = number(max(values[i, 0] - margins[i], floor))


@kernel
def _floor(scores: np.ndarray, k: int, peaks: np.ndarray) -> float:
    """A score that at least k others exceed. An empty heap would otherwise take in far more."""
    peaks[:] = floor = -np.inf
    for first in range(0, len(scores) - len(peaks) + 1, len(peaks)):
        stretch = scores[first : first + len(peaks)]
        for c in range(len(peaks)):
            peaks[c] = stretch[c] if stretch[c] > peaks[c] else peaks[c]
    for peak in peaks:
        above = np.int32(0)
        for c in range(len(peaks)):
            above = np.int32(above + (peaks[c] > peak))
        floor = peak if above >= k and peak > floor else floor
    return floor


@kernel
def _score_again(
    vector: np.ndarray, parts: tuple[np.ndarray, ...], width: int, candidate: int
) -> float:
    """The inner product, `width` columns at a time whether or not the parts were joined."""
    score, done = vector.dtype.type(0), 0
    for part in parts:
        row = part[candidate]
        for start in range(0, len(row), width):
            score += dot(vector[done : done + width], row[start : start + width])
            done += width
    return score
