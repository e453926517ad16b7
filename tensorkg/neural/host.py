"""torch on the CPU engine's threads.

torch's own threads gain little on arrays of a batch's size, change the rounding with their
number, and hang after a fork. So each of our threads runs a serial torch on a share of the work.
"""

import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from tensorkg.engines.base import Engine
from tensorkg.engines.cpu.engine import CpuEngine
from tensorkg.engines.pytorch.device import Device

_LARGE_PRODUCT = 2**20  # multiplications


class HostEngine(CpuEngine):
    """Each thread has its own count, but new threads take the last that any has set."""

    _lock, _users, _usual = threading.Lock(), 0, 1

    def __enter__(self) -> Self:
        with HostEngine._lock:
            if not HostEngine._users:
                HostEngine._usual = torch.get_num_threads()
            HostEngine._users += 1
            _use_threads(1)
        return super().__enter__()

    def __exit__(self, *error: object) -> None:
        with HostEngine._lock:
            HostEngine._users = max(HostEngine._users - 1, 0)
            torch.set_num_threads(HostEngine._usual)
        super().__exit__(*error)

    def map(self, job: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        def serially(item: Any) -> Any:
            _use_threads(1)
            with torch.autocast("cpu", enabled=False):
                return job(item)

        return super().map(serially, items)


def _forget_other_threads() -> None:
    """They do not exist in a forked child, and will never leave."""
    HostEngine._lock, HostEngine._users = threading.Lock(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_other_threads)


def _use_threads(count: int) -> None:
    if torch.get_num_threads() != count:
        torch.set_num_threads(count)


class _Host(Device):
    def product(self, a: Tensor, b: Tensor) -> Tensor:
        """By NumPy's BLAS, which on some processors is twice as fast as torch's."""
        if a.numel() * b.shape[-1] < _LARGE_PRODUCT:
            return a @ b
        if b.ndim == 2:
            return _Product.apply(a.flatten(0, -2), b).unflatten(0, a.shape[:-1])
        return _Product.apply(a, b)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, a: Tensor, b: Tensor) -> Tensor:
        context.save_for_backward(a, b)
        return _times(a, b)

    @staticmethod
    def backward(context: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        a, b = context.saved_tensors
        # A gradient that is not laid out as its tensor is makes every later pass slow.
        of_b = _times(a.mT, slopes) if b.stride(-1) == 1 else _times(slopes.mT, a).mT
        return _times(slopes, b.mT), of_b


def _times(a: Tensor, b: Tensor) -> Tensor:
    return torch.from_numpy(a.detach().numpy() @ b.detach().numpy())


def device_of(engine: Engine) -> Device:
    return getattr(engine, "device", None) or _Host(torch.device("cpu"), engine.dtype)


@torch.inference_mode(False)
def as_tensor(array: Any) -> Tensor:
    """An engine's array in a form that autograd takes."""
    if not isinstance(array, Tensor):
        return torch.from_numpy(np.require(array, requirements="W"))
    return array.clone() if array.is_inference() else array
