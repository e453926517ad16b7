"""The logistic and margin losses, in which each triple has rivals of its own."""

import numpy as np

from tensorkg.compiling import borrowed, kernel, prefetch
from tensorkg.engines.base import WIDEST_GAP, Corrupted
from tensorkg.engines.cpu.adagrad import Ledger
from tensorkg.engines.cpu.contracting import add_scaled
from tensorkg.engines.cpu.gradients import Data, backward, chosen, forward, is_unknown, page_of
from tensorkg.engines.cpu.scores import dot
from tensorkg.graph.coords import HEAD, RELATION, TAIL

_AHEAD = 4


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
    data, ledgers, scratch = borrowed((data, ledgers, scratch))
    entities, count = data.entities, rivals.entities.shape[1]
    for page in range(*pages):
        start, stop = bounds[page], bounds[page + 1]
        size, (triples, weights) = stop - start, chosen(data, batch[start:stop])
        vectors, places, amounts = page_of(ledgers[0], page)
        ends, slopes = scratch[0, : 2 * size], scratch[1, : 2 * size]
        owed, queries = vectors[: 2 * size], vectors[2 * size : 4 * size]
        forward(data, triples, ends, queries, owed)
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
                if len(data.unknown_keys) and is_unknown(data, triples[i], axis, rival):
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
        backward(data, triples, uses, ends, slopes, ledgers, page, 0)
        losses[page] = loss


@kernel
def _softplus(x: float) -> tuple[float, float]:
    """log(1 + eˣ), and its slope."""
    small = np.exp(-min(abs(x), WIDEST_GAP))  # a smaller slope would become subnormal
    return max(x, 0.0) + np.log1p(small), (1.0 if x > 0 else small) / (1.0 + small)
