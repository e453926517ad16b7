"""How far a model's scores are from the values of held-out triples."""

from dataclasses import dataclass

import numpy as np

from tensorkg.graph.coords import RELATION, among
from tensorkg.models.questions import HeldValues

FIGURES = ("mse", "mae", "constant_mse", "constant_mae", "unrepeated_mse")


@dataclass(frozen=True, eq=False)
class Residuals:
    held: HeldValues
    guesses: np.ndarray
    constant: float
    training: np.ndarray

    def figures(self) -> dict[str, float | None]:
        held, new = self.held, ~self.held.inside
        new[held.inside] = ~among(held.triples, self.training)
        errors, blind = self.guesses - held.graph.values, self.constant - held.graph.values
        losses = errors**2, abs(errors), blind**2, abs(blind), errors[new] ** 2
        return {name: float(x.mean()) if x.size else None for name, x in zip(FIGURES, losses)}

    def by_relation(self, relations: list[int]) -> dict[str, np.ndarray]:
        """The MSE and MAE of each of these relations, given by position in the test graph."""
        errors, ids = self.guesses - self.held.graph.values, self.held.graph.coords[RELATION]
        counts = np.bincount(ids)[relations]
        losses = {"mse": errors**2, "mae": abs(errors)}
        return {name: np.bincount(ids, x)[relations] / counts for name, x in losses.items()}
