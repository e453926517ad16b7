"""WeExt: a translation model that also predicts the weights of its triples."""

from collections.abc import Mapping
from copy import copy
from dataclasses import fields
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from tensorkg.checks import Seed, non_negative, one_of, require_finite_model
from tensorkg.engines.base import Array
from tensorkg.graph.coords import TAIL
from tensorkg.models import inputs
from tensorkg.models.training import Problem
from tensorkg.neural.base import NeuralModel
from tensorkg.neural.defaults import Habits
from tensorkg.neural.metrics import Distance
from tensorkg.neural.parameters import SHARED, Parameter, View, biases, layer
from tensorkg.neural.translations import STransE, TransE, TransH, Translation, TransR
from tensorkg.solvers.settings import Solver

_BASES = {cls.__name__: cls for cls in (TransE, TransH, TransR, STransE)}
_HIDDEN = 300, 100, 50
_LEAST_DEVIATION = 1e-4  # of the mean, in case all the weights are alike
_INHERITED = {each.name: each.default for each in fields(NeuralModel)}


class WeExt(NeuralModel):
    """Adds a weight predictor to TransE, TransH, TransR or STransE.

    A small network reads the vector whose length the base scores, and learns each fact's value.
    Links are ranked as by the base.

    Args:
        base: By default `TransH()`. It supplies any of `Model`'s arguments that are not given here.
        error: What the predictor lowers: the "squared" error, or the paper's "relative" one.
        emphasis: The share of that error's gradient that reaches the base.

    >>> rows = [("Ada", "met", "Bo", 0.9), ("Bo", "met", "Cy", 0.2), ("Cy", "met", "Di", 0.5)]
    >>> WeExt(TransH(8), random_state=0).fit(rows).predict_weights(rows).argsort()
    array([1, 2, 0])
    """

    options: ClassVar = ("base", "error", "emphasis")

    def __init__(
        self,
        base: Translation | None = None,
        *,
        error: str = "squared",
        emphasis: float = 0.02,
        rank: int | None = None,
        solver: Solver | None = None,
        rules: Any = None,
        dtype: Any = None,
        device: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: bool | None = None,
    ) -> None:
        self.base, self.error, self.emphasis = base, error, emphasis
        self.rank, self.solver, self.rules, self.dtype = rank, solver, rules, dtype  # type: ignore[assignment]
        self.device, self.n_jobs = device, n_jobs
        self.random_state, self.verbose = random_state, verbose

    def __getattribute__(self, name: str) -> Any:
        """An argument of every model is the base's, for as long as it is None here."""
        own = super().__getattribute__(name)
        if own is None and name in _INHERITED:
            return getattr(self.base, name, _INHERITED[name])
        return own

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return super().get_params(deep) | {name: vars(self)[name] for name in _INHERITED}

    def set_params(self, **params: Any) -> Self:
        if any(name.startswith("base__") for name in params):  # on a copy, as for the solver
            params["base"] = copy(params.get("base", self.base) or TransH())
        return super().set_params(**params)

    def predict_weights(self, rows: Any) -> np.ndarray:
        """The weight of each row, or of each triple of a graph, if it were a fact."""
        self._require_fitted()
        return self.predictions(inputs.positions(rows, self.entities_, self.relations_))["weight"]

    def predictions(self, coords: np.ndarray) -> dict[str, np.ndarray]:
        with self.scoring() as family:
            weights = family.values(coords)
        require_finite_model(weights)
        return {"weight": weights}

    def checked_options(self) -> dict[str, Any]:
        if non_negative("emphasis", self.emphasis) > 1:
            raise ValueError(f"emphasis must be from 0 to 1, not {self.emphasis!r}.")
        return {
            "base": {"model": type(self._base).__name__, **self._base.checked_options()},
            "error": one_of("error", self.error, ("squared", "relative")),
            "emphasis": float(self.emphasis),
        }

    def set_options(self, options: Mapping[str, Any]) -> Self:
        base = _BASES[options["base"]["model"]](**{x: getattr(self, x) for x in _INHERITED})
        base.set_options(options["base"])
        return super().set_options({**options, "base": base})

    @property
    def _base(self) -> Translation:
        if self.base is not None and type(self.base) not in _BASES.values():
            raise ValueError(
                f"base must be a {', '.join(_BASES)}, such as TransH(), not {self.base!r}."
            )
        return self.base or TransH()

    @property
    def habits(self) -> Habits:
        return self._base.habits

    @property
    def run(self) -> int:  # type: ignore[override]
        return self._base.run

    @property
    def title(self) -> str:
        fitted = getattr(self, "options_", None)
        return f"{fitted['base']['model'] if fitted else self._base.title}Ext"

    predicts_values: ClassVar = True
    level: ClassVar = Translation.level

    def parameters(self, rank: int) -> dict[str, Parameter]:
        own = self._base.parameters(rank)
        for i, sizes in enumerate(pairwise((rank, *_HIDDEN, 1)), 1):
            own[f"layer_{i}"] = layer(*sizes)
            own[f"biases_{i}"] = biases(sizes[1])
        return own | dict.fromkeys(
            ("weight_scale", "weight_range"), Parameter(SHARED, (2,), rate=0)
        )

    def query(self, p: View, given: Tensor, end: int) -> Tensor:
        return self._base.query(p, given, end)

    def answer(self, p: View, rows: Tensor, end: int) -> Tensor:
        return self._base.answer(p, rows, end)

    def metric(self, p: View) -> Distance:
        return self._base.metric(p)

    def value(self, p: View, queries: Tensor, answers: Tensor) -> Tensor:
        mean, deviation = p.weight_scale
        weights = mean + deviation * _predicted(p, self.metric(p).gaps(queries, answers))
        return weights.clamp(*p.weight_range)

    def more_loss(
        self, p: View, queries: Tensor, answers: Tensor, end: int, values: Array, trust: Array
    ) -> Tensor:
        gaps = self.metric(p).gaps(queries, answers[:, :, :1])
        gaps = torch.lerp(gaps.detach(), gaps, self.emphasis)  # which scales only their gradient
        (mean, deviation), stated = p.weight_scale.detach(), p.device.floats(values)
        errors = _predicted(p, gaps if end == TAIL else -gaps)[..., 0] - (stated - mean) / deviation
        errors = errors.square() if self.error == "squared" else errors.abs() * (deviation / stated)
        return (p.device.floats(trust) * errors).sum()

    def start(self, problem: Problem) -> tuple[dict[str, np.ndarray], bool]:
        start, fresh = super().start(problem)
        cells: Any = problem.cells
        values = problem.scale * cells.values
        if values.min() < 0:
            raise ValueError(
                f"{self.title} learns positive weights, and one here is {values.min():g}. Shift "
                "them above 0, or predict them by tk.SimplE(solver=tk.WeightedALS(unobserved=0))."
            )
        values = values[values > 0]
        deviation = max(values.std(), _LEAST_DEVIATION * values.mean())
        start["weight_scale"] = np.array([values.mean(), deviation])
        return start | {"weight_range": np.array([values.min(), values.max()])}, fresh


def _predicted(p: View, x: Tensor) -> Tensor:
    """The weights, in standard deviations from their mean."""
    for i in range(1, len(_HIDDEN) + 2):
        x = p.product(x.relu() if i > 1 else x, getattr(p, f"layer_{i}")) + getattr(
            p, f"biases_{i}"
        )
    return x[..., 0]
