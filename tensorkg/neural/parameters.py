"""A model's parameters: how it declares them, and how its score sees them."""

from collections import namedtuple
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tensorkg.engines.pytorch.device import Device
from tensorkg.solvers.sgd import run_numbers

PER_ENTITY, PER_RELATION, SHARED = "n", "m", "-"
RUN = 32
"""How many triples share the work of a relation's matrices."""


class Parameter(NamedTuple):
    """An array of this shape for each entity, for each relation, or shared by all.

    Attributes:
        spread, centre: The standard deviation and the mean of its start. A function stands for
            a mean that is large, and so is made only once it is known to fit the memory.
        rate: Its learning rate, over the solver's.
        penalized: Whether the solver's `reg` applies to it.
    """

    owner: str
    shape: tuple[int, ...]
    spread: float = 0.0
    rate: float = 1.0
    centre: Any = 0.0
    penalized: bool = False


def embedding(owner: str, rank: int, spread: float) -> Parameter:
    return Parameter(owner, (rank,), spread, penalized=True)


def layer(inputs: int, *outputs: int, rate: float = 1.0) -> Parameter:
    """Shared weights, whose start and steps keep the outputs on the inputs' scale."""
    return Parameter(SHARED, (inputs, *outputs), inputs**-0.5, rate * inputs**-0.5)


def biases(count: int) -> Parameter:
    return Parameter(SHARED, (count,), rate=0.1)


def with_one(rows: Tensor) -> Tensor:
    """With a last column of ones, by which a product adds a bias."""
    return torch.nn.functional.pad(rows, (0, 1), value=1.0)


@cache
def layout(names: tuple[str, ...]) -> Any:
    """The named tuple with these fields."""

    class Factors(namedtuple("Factors", names)):  # type: ignore[misc]
        def __reduce__(self) -> Any:
            return _factors, (names, tuple(self))

    return Factors


def _factors(names: tuple[str, ...], arrays: tuple[np.ndarray, ...]) -> Any:
    return layout(names)(*arrays)


class Runs(NamedTuple):
    """Triples in a grid, each row of which has one relation. Short rows repeat their first."""

    members: np.ndarray
    real: np.ndarray

    @classmethod
    def of(cls, relations: np.ndarray, longest: int) -> "Runs":
        """The relations are sorted."""
        if longest == 1:
            return cls(np.arange(len(relations))[:, None], np.ones((len(relations), 1), bool))
        distinct = int(np.count_nonzero(np.diff(relations))) + 1
        runs, places = run_numbers(relations, min(longest, -(-len(relations) // distinct)))
        members = np.flatnonzero(places == 0)[:, None].repeat(places.max() + 1, axis=1)
        real = np.zeros(members.shape, bool)
        members[runs, places], real[runs, places] = np.arange(len(runs)), True
        return cls(members, real)


class View:
    """The shared parameters, and those of each run's relation, as attributes.

    A relation's vector has the shape (runs, 1, length), and its matrix (runs, rows, columns), so
    that both broadcast over entities' vectors of the shape (runs, triples, rank).
    """

    def __init__(
        self,
        tensors: Mapping[str, Tensor],
        declared: Mapping[str, Parameter],
        device: Device,
        noise: np.random.Generator | None = None,
    ) -> None:
        self.device, self.training, self._noise = device, noise is not None, noise
        self.product = device.product
        for name, tensor in tensors.items():
            is_vector = declared[name].owner == PER_RELATION and tensor.ndim == 2
            setattr(self, name, tensor[:, None] if is_vector else tensor)

    def __getattr__(self, name: str) -> Tensor:
        raise AttributeError(f"The model has no parameter {name!r}.")

    def kept(self, rate: float, *shape: int) -> Tensor | None:
        """While training, a mask that is False at this rate. NumPy draws many times faster."""
        if self._noise is None or not rate:
            return None
        count = int(np.prod(shape))
        draws = self._noise.integers(2**64, size=count // 4 + 1, dtype=np.uint64).view(np.uint16)
        return self.device.put(draws[:count].reshape(shape) >= np.uint16(rate * 2**16))

    def dropout(self, x: Tensor, rate: float, *shape: int) -> Tensor:
        """With a `shape`, one mask of that shape broadcasts over x."""
        kept = self.kept(rate, *(shape or x.shape))
        return x if kept is None else x * kept.view(torch.uint8).to(x.dtype).div_(1 - rate)
