"""Leave unknown cells out of a closed-world fit.

Each sweep fits them to the last sweep's scores. That objective lies above the one over the
known cells and touches it there, so a step that lowers one lowers the other.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tensorkg.engines.base import Layout
from tensorkg.solvers.sweeps import Agreement, record


@record
class Measured(NamedTuple):
    known: Agreement
    guesses: np.ndarray
    """The scores of the unknown cells."""


class Imputer:
    def __init__(self, layout: Layout, unknown: np.ndarray) -> None:
        self._layout, self._unknown = layout, unknown
        self.values = np.zeros(unknown.shape[1])

    def measure(
        self, inner: float, model: float, score: Callable[[np.ndarray], np.ndarray]
    ) -> Measured:
        """Take the unknown cells' share out of ⟨X, model⟩ and ‖model‖², for X as now imputed."""
        guesses = score(self._unknown).astype(np.float64) if self._unknown.size else self.values
        inner, model = inner - float(self.values @ guesses), model - float(guesses @ guesses)
        return Measured(Agreement(self._layout.squared_norm, inner, model), guesses)

    def impute(self, guesses: np.ndarray) -> None:
        if guesses.size:
            self.values = guesses
            self._layout.impute(guesses)
