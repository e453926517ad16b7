"""The first half of a gradient step: a chunk of triples enters its gradients in the ledgers.

Every loss is a function of each triple's two queries, the one for its tail and the one for its
head. So one pass forms those, the loss finds their slopes, and one pass carries these back. A
chunk of c triples has 2c rows: first those that start from the heads, then from the tails.
"""

from typing import NamedTuple

import numpy as np

from tensorkg.compiling import kernel
from tensorkg.engines.cpu.adagrad import Ledger
from tensorkg.engines.cpu.contracting import Algebra, add_pairs, add_queries
from tensorkg.engines.cpu.gather import take_rows
from tensorkg.graph.coords import HEAD, RELATION, TAIL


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
def forward(
    data: Data, triples: np.ndarray, ends: np.ndarray, queries: np.ndarray, owed: np.ndarray
) -> None:
    size = len(triples)
    for axis in range(2):
        take_rows(data.entities, triples[:, axis].copy(), ends[axis * size :])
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
def backward(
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
    size, (owed, places, amounts) = len(triples), page_of(ledgers[0], page)
    for q in range(2 * size):
        i, axis = q % size, q // size
        places[q, 0], places[q, 1], amounts[q, 0], amounts[q, 1] = (
            triples[i, axis],
            q,
            1,
            uses[i, axis],
        )
    start, (vectors, places, amounts) = 0, page_of(ledgers[1], page)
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
def page_of(ledger: Ledger, page: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return ledger.vectors[page], ledger.places[page], ledger.amounts[page]


@kernel
def chosen(data: Data, batch: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    triples, weights = np.empty((len(batch), 3), np.int32), np.empty((len(batch), 3))
    for i, triple in enumerate(batch):
        for axis in range(3):
            triples[i, axis], weights[i, axis] = (
                data.triples[triple, axis],
                data.weights[triple, axis],
            )
    return triples, weights


@kernel
def _end_of_run(triples: np.ndarray, start: int) -> int:
    stop = start + 1
    while stop < len(triples) and triples[stop, RELATION] == triples[start, RELATION]:
        stop += 1
    return stop


@kernel
def is_unknown(data: Data, triple: np.ndarray, axis: int, rival: int) -> bool:
    """Whether the triple is an unknown cell once the rival stands on this axis."""
    if not len(data.unknown_keys):
        return False
    head = rival if axis == HEAD else triple[HEAD]
    tail = rival if axis == TAIL else triple[TAIL]
    key = np.int64(rival if axis == RELATION else triple[RELATION]) << 32 | tail
    keys = data.unknown_keys[data.unknown_pointers[head] : data.unknown_pointers[head + 1]]
    place = np.searchsorted(keys, key)
    return bool(place < len(keys) and keys[place] == key)
