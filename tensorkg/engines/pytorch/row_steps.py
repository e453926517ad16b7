"""Adagrad on the rows of a table. The host knows which rows move, and so never waits."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from tensorkg.engines.base import FIRST_SQUARE
from tensorkg.engines.pytorch.device import Device

Entries = Sequence[tuple[np.ndarray, Tensor]]
"""Rows, which may repeat, each with an amount."""


class TorchRowSteps:
    """See `engines.base.RowSteps`, and `Form` for `paired`. `tied` corrects some rows' gradient."""

    def __init__(
        self,
        table: Tensor,
        reg: float,
        power: int,
        frozen: int,
        device: Device,
        paired: bool = False,
        tied: Callable[[Tensor, Tensor], Tensor] | None = None,
    ) -> None:
        self._table, self._reg, self._power, self._frozen = table, reg, power, frozen
        self._device, self._paired, self._tied = device, paired, tied
        self.squares = torch.full_like(table, FIRST_SQUARE)

    def move(
        self, rows: np.ndarray, gradients: Sequence[Tensor], uses: np.ndarray, rate: float
    ) -> Tensor:
        weights = self._device.floats(uses)
        return self.add_up([(rows, torch.cat([*gradients]))], [(rows, weights)], rate)

    def add_up(self, gradients: Entries, uses: Entries, rate: float) -> Tensor:
        """`move`, where the gradients and the uses each name their own rows."""
        device, table, entries = self._device, self._table, [*gradients, *uses]
        rows, numbers = np.unique(np.concatenate([x for x, _ in entries]), return_inverse=True)
        gradient, weight = device.zeros(len(rows), table.shape[1]), device.zeros(len(rows))
        own_numbers = device.positions(numbers).split([len(x) for x, _ in entries])
        for own, (_, amounts) in zip(own_numbers, entries):
            (gradient if amounts.ndim > 1 else weight).index_add_(0, own, amounts)
        frozen = int(rows.searchsorted(self._frozen))
        moving, gradient = device.positions(rows[frozen:]), gradient[frozen:]
        x, weight = table.index_select(0, moving), self._reg * weight[frozen:, None]
        slope = x if self._power == 2 else self._sizes(x).mul_(x)
        cost = ((slope * x).sum(1, keepdim=True) * weight).sum()
        gradient.addcmul_(slope, weight, value=self._power)
        if self._tied:
            gradient = self._tied(gradient, moving)
        squares = self.squares.index_select(0, moving).addcmul_(gradient, gradient)
        self.squares.index_copy_(0, moving, squares)
        table.index_copy_(0, moving, x.addcdiv_(gradient, squares.sqrt_(), value=-rate))
        return cost + 0 * (x.sum() + squares.sum())  # NaN, once a row is no longer finite

    def _sizes(self, x: Tensor) -> Tensor:
        if not self._paired:
            return x.abs()
        real, imaginary = x.chunk(2, 1)
        return (real * real).addcmul_(imaginary, imaginary).sqrt_().repeat(1, 2)
