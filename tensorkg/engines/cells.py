"""A tensor as solvers hand it to an engine."""

from typing import NamedTuple

import numpy as np

from tensorkg.graph.coords import RELATION, no_coords, reverse


class Cells(NamedTuple):
    """The stored cells of a tensor, each with the value to fit and how far to trust it.

    Any other cell is 0, except those whose coords are in `unknown`.
    """

    shape: tuple[int, int, int]
    coords: np.ndarray
    values: np.ndarray
    weights: np.ndarray
    unknown: np.ndarray = no_coords()

    def where(self, kept: np.ndarray) -> "Cells":
        """The cells that a mask keeps, or those at these positions."""
        kept = np.flatnonzero(kept) if kept.dtype == bool else kept
        coords = self.coords.take(kept, axis=1)
        return self._replace(coords=coords, values=self.values[kept], weights=self.weights[kept])

    def with_inverses(self) -> "Cells":
        """Also (t, r + m, h) for every (h, r, t)."""
        n, _, m = self.shape

        def both(coords: np.ndarray) -> np.ndarray:
            inverses = reverse(coords)
            inverses[RELATION] += m
            return np.hstack([coords, inverses])

        values, weights = np.tile(self.values, 2), np.tile(self.weights, 2)
        return Cells((n, n, 2 * m), both(self.coords), values, weights, both(self.unknown))

    def storing_unknown(self, weights: np.ndarray | float = 1.0) -> "Cells":
        """With the unknown cells stored after the others, as zeros."""
        if not self.unknown.size:
            return self
        zeros = np.zeros(self.unknown.shape[1])
        values, weights = np.append(self.values, zeros), np.append(self.weights, zeros + weights)
        return Cells(self.shape, np.hstack([self.coords, self.unknown]), values, weights)
