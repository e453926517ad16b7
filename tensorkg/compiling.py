"""How kernels are compiled. They check no bounds, so their callers validate first."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, overload

LINE_BITS = 512
"""The size of a cache line."""


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    # Sums may be reordered for SIMD. Full `fastmath` would also delete the tests for NaN.
    compiled = numba.njit(
        function,
        nogil=True,
        fastmath={"contract", "reassoc"},
        error_model="numpy",
        no_cfunc_wrapper=True,  # an entry from C, which would only take time to compile
    )
    if not numba.config.DISABLE_JIT:
        with suppress(RuntimeError):  # no folder is writable: compile in every process
            compiled.enable_caching()
    return compiled


def borrowed(arguments: Any) -> Any:
    """At the start of a kernel that Python calls: its arrays, in any tuples, as uncounted views.

    Numba counts the references to an array, with an atomic operation for each slice and each call.
    The caller keeps these alive anyway. None of them may be returned.
    """
    return arguments


@overload(borrowed, jit_options={"forceinline": True}, strict=False)
def _compile_borrowed(*_: Any) -> Any:
    return lambda arguments: _borrowed(arguments)


@intrinsic
def _borrowed(_: Any, arguments: Any) -> Any:
    def uncounted(context: Any, builder: ir.IRBuilder, kind: Any, value: Any) -> Any:
        if isinstance(kind, numba.types.Array):
            array = context.make_array(kind)(context, builder, value)
            array.meminfo = array.meminfo.type(None)
            return array._getvalue()
        if isinstance(kind, numba.types.BaseTuple):
            items = zip(kind, cgutils.unpack_tuple(builder, value))
            return context.make_tuple(
                builder, kind, [uncounted(context, builder, *x) for x in items]
            )
        return value

    def emit(context: Any, builder: ir.IRBuilder, _: Any, values: Any) -> Any:
        return uncounted(context, builder, arguments, values[0])

    return arguments(arguments), emit


def prefetch(row: np.ndarray) -> None:
    """In a kernel, start loading a row into the cache."""


def emit_prefetch(builder: ir.IRBuilder, start: Any, offset: Any) -> None:
    address = builder.bitcast(builder.gep(start, [offset]), cgutils.voidptr_t)
    read, keep, data = map(cgutils.int32_t, (0, 3, 1))
    signature = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
    function = cgutils.get_or_insert_function(builder.module, signature, "llvm.prefetch.p0")
    builder.call(function, [address, read, keep, data])


@overload(prefetch, jit_options={"forceinline": True}, strict=False)
def _compile_prefetch(*_: Any) -> Any:
    return lambda row: _prefetch(row)


@intrinsic
def _prefetch(_: Any, row: Any) -> Any:
    def emit(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> None:
        array = context.make_array(row)(context, builder, arguments[0])
        first, step = map(cgutils.intp_t, (0, LINE_BITS // row.dtype.bitwidth))
        with cgutils.for_range_slice(builder, first, array.nitems, step) as (offset, _):
            emit_prefetch(builder, array.data, offset)
        emit_prefetch(builder, array.data, builder.sub(array.nitems, cgutils.intp_t(1)))

    return numba.types.void(row), emit
