"""Ranks and best answers from rows of scores that are no matrix product. See `Engine`'s."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from tensorkg.engines.base import Engine, Groups, Pairs, Weighing
from tensorkg.engines.cpu.heaps import Leaders
from tensorkg.engines.cpu.pairs import keep_leaders
from tensorkg.engines.cpu.ranking import count_rivals, cursors_of, from_halves, strike_out
from tensorkg.engines.spans import Span

Entries = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""A number for each of some rows and columns."""


@dataclass(frozen=True)
class ScoreTable:
    """A row per query, which `block` computes for one of the `spans` at a time.

    Its numbers are finite and rise with the scores. `slack` says how far rounding may move one.
    """

    engine: Engine
    spans: Sequence[Span]
    block: Callable[[Span], np.ndarray]
    slack: Entries

    def ranks(self, answers: Groups, known: Groups) -> np.ndarray:
        owners = np.repeat(np.arange(len(answers.pointers) - 1), np.diff(answers.pointers))
        bands = np.outer(self.slack(owners, answers.members), (-1, 1)).astype(self.engine.dtype)
        halves = np.zeros((2, len(owners)), np.int64)

        def rank_block(span: Span) -> None:
            scores, pointers = self.block(span), answers.pointers[span[0] : span[1] + 1]
            own = slice(pointers[0], pointers[-1])
            bands[own] += scores[owners[own] - span[0], answers.members[own], None]
            count_rivals(scores, 0, pointers, bands, cursors_of(known, span), known.members, halves)

        self.engine.map(rank_block, self.spans)
        return from_halves(halves)

    def top_k(self, excluded: Groups, k: int, exact: Entries) -> tuple[np.ndarray, np.ndarray]:
        """The contenders are scored again by `exact`, so that equal answers stay in order."""
        best = np.full((len(excluded.pointers) - 1, k), -1)
        values = np.full(best.shape, -np.inf, self.engine.dtype)

        def search_block(span: Span) -> None:
            scores, queries = self.block(span), np.arange(*span)
            strike_out(scores, 0, cursors_of(excluded, span), excluded.members)
            last = np.partition(scores, -min(k, scores.shape[1]))[:, -min(k, scores.shape[1])]
            bars = last - 2 * self.slack(queries, (scores == last[:, None]).argmax(axis=1))
            found = np.flatnonzero(scores >= bars.clip(np.finfo(scores.dtype).min)[:, None])
            rows, columns = np.divmod(found, scores.shape[1])
            again = exact(queries[rows], columns)
            places = np.arange(len(rows)) - rows.searchsorted(rows)
            kept = np.lexsort((-again, rows))[places < k]
            slots = queries[rows[kept]], places[places < k]
            best[slots], values[slots] = columns[kept], again[kept]

        self.engine.map(search_block, self.spans)
        return best, values

    def top_pairs(
        self, weighings: tuple[Weighing, Weighing], excluded: Groups, k: int, floor: float
    ) -> Pairs:
        """Here the numbers must be the scores themselves."""
        rows, columns = (np.array(weighing, self.engine.dtype) for weighing in weighings)
        leaders = Leaders(k, floor, self.engine.dtype)

        def search_block(span: Span) -> None:
            scores = self.block(span)
            heap = leaders.heap(scores.size)
            strike_out(scores, 0, cursors_of(excluded, span), excluded.members)
            keep_leaders(scores, span[0], 0, rows, columns, *heap)
            leaders.add(*heap)

        self.engine.map(search_block, self.spans)
        return leaders.pairs(columns.shape[1])
