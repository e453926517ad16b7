"""Models in which a relation moves the head to somewhere near the tail."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from tensorkg.graph.coords import HEAD, TAIL
from tensorkg.neural.base import NeuralModel
from tensorkg.neural.defaults import Habits
from tensorkg.neural.metrics import Distance, Euclidean, Manhattan, Planar
from tensorkg.neural.parameters import PER_ENTITY, PER_RELATION, RUN, Parameter, View, embedding

# Scores grow at another pace with each kind of distance.
_L1, _L2, _SQUARED = (
    Habits(0.05, 0.05),
    Habits(0.4, 0.002, 512, steps=1300, slower=0.3),
    Habits(0.12, 0.007),
)
_SPREAD = 0.03


class Translation(NeuralModel):
    """Scores minus the distance from the head, moved by its relation's vector, to the tail."""

    habits = _SQUARED
    level: ClassVar = 2.0

    def parameters(self, rank: int) -> dict[str, Parameter]:
        return {
            "entities": embedding(PER_ENTITY, rank, _SPREAD),
            "relations": embedding(PER_RELATION, rank, _SPREAD),
        }

    def query(self, p: View, given: Tensor, end: int) -> Tensor:
        moved = self.answer(p, given, HEAD + TAIL - end)
        return moved + p.relations if end == TAIL else moved - p.relations

    def metric(self, p: View) -> Distance:
        return Euclidean(p.device, squared=True)


@dataclass(repr=False, eq=False)
class _WithNorm(Translation):
    norm: int = field(default=2, kw_only=True)

    options: ClassVar = ("norm",)

    @property
    def habits(self) -> Habits:  # type: ignore[override]
        return _L1 if self.norm == 1 else _L2

    def checked_options(self) -> dict[str, Any]:
        if isinstance(self.norm, bool) or self.norm not in (1, 2):
            raise ValueError(f"norm must be 1 or 2, not {self.norm!r}.")
        return {"norm": int(self.norm)}

    def metric(self, p: View) -> Distance:
        return Manhattan(p.device) if self.norm == 1 else Euclidean(p.device, squared=False)


@dataclass(repr=False, eq=False)
class TransE(_WithNorm):
    """Scores −‖h + r − t‖, in the L1 or L2 `norm` (Bordes and others, 2013).

    See `Model` for the other arguments.

    >>> model = TransE(8, random_state=0).fit([(i, "precedes", i + 1) for i in range(9)])
    >>> model.complete(head=3, relation="precedes", k=1, include_known=True)["tail"].item()
    4
    """


@dataclass(repr=False, eq=False)
class TransH(Translation):
    """Scores −‖Ph + r − Pt‖², where P projects on a plane (Wang and others, 2014).

    The plane is across the relation's row of `normals`, whose length does not matter.
    """

    def parameters(self, rank: int) -> dict[str, Parameter]:
        return super().parameters(rank) | {"normals": Parameter(PER_RELATION, (rank,), 0.3)}

    def query(self, p: View, given: Tensor, end: int) -> Tensor:
        return super().query(p, self.metric(p).projected(given), end)

    def metric(self, p: View) -> Planar:
        return Planar(p.device, True, torch.nn.functional.normalize(p.normals, dim=-1))


@dataclass(repr=False, eq=False)
class TransR(Translation):
    """Scores −‖hM + r − tM‖², with the relation's `projections` M (Lin and others, 2015)."""

    run: ClassVar = RUN

    def parameters(self, rank: int) -> dict[str, Parameter]:
        return super().parameters(rank) | {"projections": _projection(rank, 0.7)}

    def answer(self, p: View, rows: Tensor, end: int) -> Tensor:
        return p.product(rows, p.projections)


@dataclass(repr=False, eq=False)
class STransE(_WithNorm):
    """Scores −‖hM + r − tN‖ in the L1 or L2 `norm` (Nguyen and others, 2016).

    M and N are the relation's `head_projections` and `tail_projections`.
    """

    run: ClassVar = RUN

    @property
    def habits(self) -> Habits:  # type: ignore[override]
        """Each run projects all the rivals, so they are few."""
        return super().habits._replace(negatives=256, steps=800)

    def parameters(self, rank: int) -> dict[str, Parameter]:
        names = "head_projections", "tail_projections"
        rate = 1.0 if self.norm == 1 else 0.2
        return super().parameters(rank) | dict.fromkeys(names, _projection(rank, rate))

    def answer(self, p: View, rows: Tensor, end: int) -> Tensor:
        return p.product(rows, p.head_projections if end == HEAD else p.tail_projections)


def _projection(rank: int, rate: float) -> Parameter:
    """It starts as the identity, and so the model as TransE."""
    return Parameter(
        PER_RELATION, (rank, rank), rate=rate * rank**-0.5, centre=lambda: np.eye(rank)
    )
