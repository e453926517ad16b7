"""Where tensors live. Every one is made here, so none depends on torch's default device."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor

_CACHE_BYTES, _MOST_SUMMED = 2**22, 2**15
_MOST_BYTES, _BLOCKS_IN_MEMORY = 2**29, 64


def chosen(device: Any) -> torch.device:
    """With None, a GPU if there is one."""
    if device is None:
        usual = torch.get_default_device()
        device = usual if usual.type == "cuda" else "cuda" if torch.cuda.is_available() else "cpu"
    try:
        place = torch.device("cpu" if str(device) == "torch" else device)
    except RuntimeError:
        raise ValueError(f"There is no device={device!r}.") from None
    if place.type == "cpu":
        return torch.device("cpu")
    if not torch.cuda.is_available():
        cause = "finds none" if torch.version.cuda else "was built without CUDA"
        raise ValueError(
            f'device="{place}" needs a GPU, and torch {torch.__version__} {cause}. '
            'Give device="cpu" to work without one.'
        )
    if (place.index or 0) >= (count := torch.cuda.device_count()):
        raise ValueError(f'There is no device="{place}": the last GPU is "cuda:{count - 1}".')
    return torch.device("cuda", torch.cuda.current_device() if place.index is None else place.index)


class Device:
    """A place and a working precision.

    Attributes:
        numbers: How many a temporary array may hold. Several such must fit the CPU's cache, or
            a small part of what is free on a GPU.
    """

    def __init__(self, place: torch.device, dtype: np.dtype) -> None:
        self.place, self.dtype = place, getattr(torch, dtype.name)
        self.is_host, self.limits = place.type == "cpu", torch.finfo(self.dtype)
        room = 0 if self.is_host else min(self.free_bytes() // _BLOCKS_IN_MEMORY, _MOST_BYTES)
        self.numbers = 2 ** (max(room, _CACHE_BYTES).bit_length() - 1) // dtype.itemsize
        self._scratch: dict[str, Tensor] = {}

    def free_bytes(self) -> int:
        """Of a GPU. What torch has reserved and does not use is free to us."""
        spare = torch.cuda.memory_reserved(self.place) - torch.cuda.memory_allocated(self.place)
        return torch.cuda.mem_get_info(self.place)[0] + spare

    def put(self, values: np.ndarray, dtype: Any = None) -> Tensor:
        """On the host it may share the array's memory. A small copy waits for no GPU."""
        # torch takes no read-only array without a warning, and no negative stride.
        host = torch.from_numpy(np.require(values, requirements=["C", "W"]))
        if self.place.type == "cuda" and 0 < host.nbytes < _CACHE_BYTES:
            host = host.pin_memory()
        return host.to(self.place, dtype, non_blocking=True)

    def get(self, tensor: Tensor) -> np.ndarray:
        return tensor.cpu().numpy()

    def floats(self, values: np.ndarray) -> Tensor:
        return self.put(values, self.dtype)

    def positions(self, values: np.ndarray) -> Tensor:
        return self.put(values).long()

    def empty(self, *shape: int, dtype: Any = None) -> Tensor:
        return torch.empty(shape, dtype=dtype or self.dtype, device=self.place)

    def zeros(self, *shape: int, dtype: Any = None) -> Tensor:
        return self.empty(*shape, dtype=dtype).zero_()

    def scratch(self, name: str, *shape: int) -> Tensor:
        """The next call with this name reuses it. On the CPU, fresh pages are slow."""
        size = math.prod(shape)
        if name not in self._scratch or len(self._scratch[name]) < size:
            self._scratch.pop(name, None)
            self._scratch[name] = self.empty(size)
        return self._scratch[name][:size].view(shape)

    def product(self, a: Tensor, b: Tensor) -> Tensor:
        return a @ b

    def arange(self, *bounds: int) -> Tensor:
        return torch.arange(*bounds, device=self.place)

    def spans(self, count: int, numbers_each: float, summed: bool = False) -> Iterator[slice]:
        """Blocks of rows that each take this many numbers of a temporary array.

        If a product is to add up a block's rows, they are `summed`, and few enough for float32.
        """
        step = max(int(self.numbers / max(numbers_each, 1)), 1)
        step = min(step, _MOST_SUMMED) if summed else step
        return (slice(start, min(start + step, count)) for start in range(0, count, step))


def csr(pointers: Tensor, columns: Tensor, values: Tensor, width: int) -> Tensor:
    """A sparse matrix that shares `values`. The positions are ours, so torch need not check."""
    shape = len(pointers) - 1, width
    return torch.sparse_csr_tensor(
        pointers.int(), columns.int(), values, shape, device=values.device, check_invariants=False
    )


def product(sparse: Tensor, dense: Tensor, out: Tensor) -> Tensor:
    if out.is_cpu and not torch.backends.mkl.is_available():
        out.zero_()  # torch's own kernel may multiply what is there by 0, and keep a NaN
    return torch.addmm(out, sparse, dense, beta=0, out=out)


with warnings.catch_warnings(action="ignore"):  # the first one tells that they are in beta
    _zero = torch.zeros(1, device="cpu")
    csr(_zero, _zero[:0], _zero[:0], 0)
