"""How far a model's scores are from the values of held-out triples."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from tensorkg.graph.coords import RELATION, among
from tensorkg.graph.knowledge_graph import KnowledgeGraph
from tensorkg.models.base import Model
from tensorkg.models.questions import HeldValues
from tensorkg.scoring.families import Family

FIGURES = ("mse", "mae", "constant_mse", "constant_mae", "unrepeated_mse")


@dataclass(frozen=True, eq=False)
class Residuals:
    held: HeldValues
    guesses: np.ndarray
    constant: float
    training: np.ndarray
    stated_only: bool

    @classmethod
    def of(cls, model: Model, family: Family, test: KnowledgeGraph, training: np.ndarray) -> Self:
        held, mean = HeldValues(test, model.entities_, model.relations_, "test"), model.mean_value_
        return cls(held, held.guesses(family, mean), mean, training, model.solver_.stated_only)

    @cached_property
    def figures(self) -> dict[str, float | None]:
        held, new = self.held, ~self.held.inside
        new[held.inside] = ~among(held.triples, self.training)
        errors, blind = self.guesses - held.graph.values, self.constant - held.graph.values
        losses = errors**2, abs(errors), blind**2, abs(blind), errors[new] ** 2
        return {name: float(x.mean()) if x.size else None for name, x in zip(FIGURES, losses)}

    def by_relation(self, relations: np.ndarray) -> dict[str, np.ndarray]:
        """The MSE and MAE of each of these relations, given by position in the test graph."""
        errors, ids = self.guesses - self.held.graph.values, self.held.graph.coords[RELATION]
        counts = np.bincount(ids)[relations]
        losses = {"mse": errors**2, "mae": abs(errors)}
        return {name: np.bincount(ids, x)[relations] / counts for name, x in losses.items()}

    def summary(self) -> dict[str, str]:
        mse, mae, constant_mse, constant_mae, unrepeated = self.figures.values()
        rows = {
            "MSE": f"{mse:.4g} (a constant guess: {constant_mse:.4g})",
            "MAE": f"{mae:.4g} (a constant guess: {constant_mae:.4g})",
        }
        if unrepeated not in (mse, None):
            rows["Held-out MSE"] = f"{unrepeated:.4g} (without the triples that are in training)"
        if self.stated_only:
            rows["Ranks"] = "mean little here: with unobserved=0 the model predicts only values"
        return rows
