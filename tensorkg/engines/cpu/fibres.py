"""Slices kept as fibres, and their projections Aᵀ X_k A.

Slices are hypersparse. Each keeps only its non-empty rows or, if it is *flipped*, its non-empty
columns. A fibre is one of these: its *anchor* is the entity that its cells share, and its
*members* are the others. Its *sum* is y = Σ value · A[member].
"""

import numpy as np

from tensorkg.compiling import kernel
from tensorkg.engines.cells import Cells
from tensorkg.engines.cpu.gather import take_rows
from tensorkg.engines.cpu.layout import (
    SparseRows,
    balanced_blocks,
    empty,
    follow,
    runs,
    taken,
)
from tensorkg.engines.cpu.solving import accumulate, gather_rows, tile_rows
from tensorkg.engines.cpu.threads import Threads
from tensorkg.graph.coords import RELATION, pack, stable_order


class Fibres:
    """Sorted by slice, and then by anchor.

    Attributes:
        rows: Each fibre's members and values.
        starts: Where each slice's fibres start, and at last their count.
        unknown: Where the unknown cells stand among the values.
        blocks: The pieces for each task of a thread.
    """

    def __init__(self, cells: Cells, flipped: np.ndarray, rank: int, dtype: np.dtype) -> None:
        m = cells.shape[RELATION]
        unknown = len(cells.values) + np.arange(cells.unknown.shape[1])
        cells = cells.storing_unknown()
        relations = cells.coords[RELATION]
        turned, ends = flipped[relations], cells.coords[:RELATION]
        anchors, members = np.where(turned, ends[::-1], ends)
        order = stable_order(pack([relations, anchors, members]))
        anchors, members, relations = (taken(x, order) for x in (anchors, members, relations))
        pointers = runs(relations, anchors)
        self.rows = SparseRows(pointers, (members,), taken(cells.values.astype(dtype), order))
        self.anchors, self.flipped = anchors[pointers[:-1]], flipped
        self.starts = np.searchsorted(relations[pointers[:-1]], np.arange(m + 1, dtype=np.int32))
        self.unknown = follow(order, unknown)
        self._cut_into_pieces(rank)

    def _cut_into_pieces(self, rank: int) -> None:
        """A piece is the part of a slice in one block: its slice, target, and range of fibres.

        A slice's first piece is projected in place. Any other goes to a spare matrix.
        """
        starts, m = self.starts[:-1], len(self.flipped)
        work = (np.diff(self.rows.pointers) + 4 + rank / 4) * max(rank, 32)
        work[starts[starts < len(work)]] += rank**2
        blocks = balanced_blocks(work, rank)
        cuts = np.setdiff1d(np.array([start for start, _ in blocks], int), starts)
        self._spilled = np.searchsorted(starts, cuts) - 1
        starts = np.append(starts, cuts)
        order = np.argsort(starts, kind="stable")
        starts, owners = starts[order], np.append(np.arange(m), self._spilled)[order]
        pieces = np.column_stack([owners, order, starts, np.append(starts[1:], len(work))])
        reach = np.minimum(starts, len(work) - 1)  # empty slices at the end join the last block
        self.blocks = [pieces[slice(*np.searchsorted(reach, x))] for x in blocks] or [pieces]

    def project(
        self,
        anchored: np.ndarray,
        entities: np.ndarray,
        out: np.ndarray,
        sums: np.ndarray,
        threads: Threads,
    ) -> np.ndarray:
        """The anchors point into `anchored`. Unless it is empty, `sums` gets a row per fibre."""
        rank = entities.shape[1]
        spares, tile = empty((len(self._spilled), rank, rank), out.dtype), tile_rows(rank)
        threads.map(
            lambda pieces: _project(
                pieces, self.flipped, self.anchors, *self.rows,
                anchored, entities, tile, sums, out, spares,
            ),
            self.blocks,
        )  # fmt: skip
        for spare, owner in zip(spares, self._spilled):
            out[owner] += spare
        return out


@kernel
def _project(
    pieces: np.ndarray,
    flipped: np.ndarray,
    anchors: np.ndarray,
    pointers: np.ndarray,
    members: tuple[np.ndarray],
    values: np.ndarray,
    anchored: np.ndarray,
    entities: np.ndarray,
    tile: int,
    sums: np.ndarray,
    out: np.ndarray,
    spares: np.ndarray,
) -> None:
    rank = entities.shape[1]
    work, part = np.empty((2, tile, rank), entities.dtype), np.empty((rank, rank), entities.dtype)
    for i in range(len(pieces)):
        k, target, start, stop = pieces[i]
        total = out[k] if target == k else spares[target - len(out)]
        if start == stop:
            total.fill(0)
        for first in range(start, stop, tile):
            count = min(tile, stop - first)
            a, y = work[0][:count], sums[first : first + count] if len(sums) else work[1][:count]
            gather_rows(pointers, members, values, (entities,), first, y)
            take_rows(anchored, anchors[first : first + count], a)
            left, right = (y, a) if flipped[k] else (a, y)
            np.dot(left.T, right, total if first == start else part)
            if first > start:
                accumulate(total, part)
