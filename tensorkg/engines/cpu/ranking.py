"""Ranks and best answers, from one matrix product per block of queries.

BLAS rounds a score differently depending on where it stands in the product. So ranks let
scores within a tolerance tie, and top-k uses the product only to find its contenders.
"""

import math
from collections.abc import Sequence

import numpy as np

from tensorkg.checks import require_finite_model
from tensorkg.engines.base import Groups, Queries
from tensorkg.engines.cpu.compiling import kernel
from tensorkg.engines.cpu.layout import Span, even_blocks
from tensorkg.engines.cpu.scores import dot
from tensorkg.engines.cpu.threads import Threads

_BLOCK_SCORES = 2**23
_FEW_QUERIES = 32


def ranks(
    queries: Queries,
    candidates: Sequence[np.ndarray],
    answers: Groups,
    known: Groups,
    threads: Threads,
) -> np.ndarray:
    (matrix,) = _side_by_side(candidates)
    longest = _longest_row((matrix,))
    tolerance = 2 * math.sqrt(matrix.shape[1]) * float(np.finfo(matrix.dtype).eps)
    result = np.empty((2, len(answers.members)))

    def rank_block(span: Span) -> None:
        vectors, _, scores = _scores(queries, span, (matrix,), longest)
        _rank_answers(scores, vectors, matrix, tolerance, span[0], *answers, *known, result)

    threads.map(rank_block, _blocks(len(answers.pointers) - 1, (matrix,)))
    return result


def top_k(
    queries: Queries, candidates: Sequence[np.ndarray], excluded: Groups, k: int, threads: Threads
) -> tuple[np.ndarray, np.ndarray]:
    count = len(excluded.pointers) - 1
    parts = tuple(candidates) if count < _FEW_QUERIES else _side_by_side(candidates)
    longest = _longest_row(parts)
    best = np.full((count, k), -1, np.int64)
    best_scores = np.full((count, k), -np.inf, parts[0].dtype)

    def search_block(span: Span) -> None:
        vectors, bounds, scores = _scores(queries, span, parts, longest)
        margins = bounds * (vectors.shape[1] * np.finfo(vectors.dtype).eps)
        ids, values = best[slice(*span)], best_scores[slice(*span)]
        width = candidates[0].shape[1]
        _keep_best(scores, vectors, parts, width, margins, span[0], *excluded, ids, values)
        order = np.lexsort((ids, -values))
        ids[:], values[:] = (np.take_along_axis(x, order, 1) for x in (ids, values))

    threads.map(search_block, _blocks(count, parts))
    return best, best_scores


def _side_by_side(parts: Sequence[np.ndarray]) -> tuple[np.ndarray]:
    return (parts[0] if len(parts) == 1 else np.hstack(parts),)


def _blocks(count: int, parts: tuple[np.ndarray, ...]) -> list[Span]:
    """Blocks of queries: many per pass over the candidates, but with few scores held at once."""
    widest = max(len(parts[0]), sum(part.shape[1] for part in parts))
    return even_blocks(0, count, int(np.clip(_BLOCK_SCORES // widest, _FEW_QUERIES, 384)))


def _longest_row(parts: tuple[np.ndarray, ...]) -> float:
    return math.sqrt(sum(map(_largest_square, parts)))


def _scores(
    queries: Queries, span: Span, parts: tuple[np.ndarray, ...], longest: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A block's query vectors, a bound on the size of each one's scores, and the scores."""
    vectors = queries(slice(*span))
    bounds = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)) * longest
    require_finite_model(bounds.astype(vectors.dtype))
    products = (piece @ part.T for piece, part in zip(np.hsplit(vectors, len(parts)), parts))
    scores = next(products)
    for product in products:
        scores += product
    return vectors, bounds, scores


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
def _rank_answers(
    scores: np.ndarray,
    vectors: np.ndarray,
    candidates: np.ndarray,
    tolerance: float,
    first: int,
    answer_pointers: np.ndarray,
    answers: np.ndarray,
    known_pointers: np.ndarray,
    known: np.ndarray,
    out: np.ndarray,
) -> None:
    for i in range(len(scores)):
        row, query = scores[i], first + i
        for j in range(answer_pointers[query], answer_pointers[query + 1]):
            answer, size = answers[j], 0.0
            for c in range(vectors.shape[1]):
                size += abs(vectors[i, c] * candidates[answer, c])
            low = row.dtype.type(row[answer] - tolerance * size)
            high = row.dtype.type(row[answer] + tolerance * size)
            # A better rival counts twice and a tied one once. The answer ties with itself.
            halves = np.uint32(0)
            for c in range(len(row)):
                halves = np.uint32(halves + np.uint32(row[c] > high) + np.uint32(row[c] >= low))
            true_halves = 0
            for c in range(known_pointers[query], known_pointers[query + 1]):
                true_halves += int(row[known[c]] > high) + int(row[known[c]] >= low)
            out[0, j] = 1 + (halves - true_halves) / 2
            out[1, j] = 1 + (halves - 1) / 2


@kernel
def _keep_best(
    scores: np.ndarray,
    vectors: np.ndarray,
    parts: tuple[np.ndarray, ...],
    width: int,
    margins: np.ndarray,
    first: int,
    excluded_pointers: np.ndarray,
    excluded: np.ndarray,
    ids: np.ndarray,
    values: np.ndarray,
) -> None:
    """Fill each query's heap. A contender is scored again, the same way in any batch."""
    for i in range(len(scores)):
        row = scores[i]
        for j in range(excluded_pointers[first + i], excluded_pointers[first + i + 1]):
            row[excluded[j]] = -np.inf
        bar = row.dtype.type(-np.inf)
        for start in range(0, len(row), 128):
            stretch, contenders = row[start : start + 128], np.int32(0)
            for c in range(len(stretch)):
                contenders = np.int32(contenders + (stretch[c] > bar))
            for c in range(len(stretch) if contenders else 0):
                if stretch[c] > bar:
                    score = _score_again(vectors[i], parts, width, start + c)
                    if score > values[i, 0]:
                        _replace_worst(ids[i], values[i], start + c, score)
                        bar = row.dtype.type(values[i, 0] - margins[i])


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


@kernel
def _replace_worst(ids: np.ndarray, values: np.ndarray, new_id: int, new_value: float) -> None:
    """The heap's root is its worst entry: the lowest score and, among equals, the last id."""
    at = 0
    while 2 * at + 1 < len(ids):
        child = 2 * at + 1
        other = min(child + 1, len(ids) - 1)
        if (values[other], -ids[other]) < (values[child], -ids[child]):
            child = other
        if (new_value, -new_id) < (values[child], -ids[child]):
            break
        ids[at], values[at], at = ids[child], values[child], child
    ids[at], values[at] = new_id, new_value
