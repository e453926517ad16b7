"""The inner loop of all sparse work: add up products of rows that lie anywhere in memory.

Numba keeps a running row in memory, and cannot prefetch. Stating this one loop in LLVM's
portable vector operations keeps the row in registers and fetches later rows meanwhile. The
Python functions define what it computes, and run when compilation is off.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload

from tensorkg.compiling import LINE_BITS, emit_prefetch, kernel, prefetch

LOOKAHEAD = 20
"""How many cells ahead to fetch rows: about one trip to memory."""

LONG_ROW = 512
"""More cells than this lose digits if they are summed one by one in float32."""

_ROWS_AHEAD = 8
_STRIP = 4  # vectors summed at a time; four fit the registers of AVX2 and NEON too
_I32, _I64 = ir.IntType(32), ir.IntType(64)


def gather_add(
    out: np.ndarray,
    weights: np.ndarray,
    start: int,
    stop: int,
    matrices: tuple[np.ndarray, ...],
    indices: tuple[np.ndarray, ...],
) -> None:
    """out += Σ weights[c] · Π_j matrices[j][indices[j][c]], over c from start to stop."""
    rows = [matrix[index[start:stop]] for matrix, index in zip(matrices, indices)]
    out += weights[start:stop] @ np.prod(rows, axis=0)


@kernel
def carry(row: np.ndarray, total: np.ndarray, done: int, count: int) -> None:
    """Keep a long row's sum exact, by moving it into a float64 `total` now and then.

    Call it with `done` of the `count` cells added. At the end the sum is back in `row`.
    """
    if done % LONG_ROW == 0 or done == count:
        for c in range(len(row)):
            whole = total[c] + row[c]
            row[c], total[c] = (whole, 0.0) if done == count else (0.0, whole)


@kernel
def take_rows(matrix: np.ndarray, index: np.ndarray, out: np.ndarray) -> np.ndarray:
    """`matrix[index]`, in the first rows of `out`."""
    for i in range(len(index)):
        prefetch(matrix[index[min(i + _ROWS_AHEAD, len(index) - 1)], :1024])
        source, target = matrix[index[i]], out[i]
        for c in range(len(target)):
            target[c] = source[c]
    return out[: len(index)]


# Not inline="always": Numba then deletes the caller's last store to an array that a call returned.
@overload(gather_add, jit_options={"forceinline": True}, strict=False)
def _compile_gather_add(*_: Any) -> Any:
    return lambda out, weights, start, stop, matrices, indices: _gather_add(
        out, weights, start, stop, matrices, indices
    )


class _Vectors:
    """Emits operations on cache lines of floats."""

    def __init__(self, context: Any, builder: ir.IRBuilder, dtype: Any) -> None:
        self.context, self.builder = context, builder
        self.lanes = LINE_BITS // dtype.bitwidth
        self.type = ir.VectorType(context.get_value_type(dtype), self.lanes)
        self.suffix = f"v{self.lanes}f{dtype.bitwidth}.p0"

    def array(self, array_type: Any, value: Any) -> Any:
        return self.context.make_array(array_type)(self.context, self.builder, value)

    def arrays(self, tuple_type: Any, value: Any) -> list[Any]:
        return list(map(self.array, tuple_type, cgutils.unpack_tuple(self.builder, value)))

    def item(self, array: Any, index: Any) -> Any:
        return self.builder.load(self.builder.gep(array.data, [index]))

    def splat(self, scalar: Any) -> Any:
        zeros = ir.Constant(ir.VectorType(scalar.type, self.lanes), None)
        first = self.builder.insert_element(zeros, scalar, _I32(0))
        lane_zero = ir.Constant(ir.VectorType(_I32, self.lanes), None)
        return self.builder.shuffle_vector(first, zeros, lane_zero)

    def first_lanes(self, count: Any) -> Any:
        lanes = ir.Constant(ir.VectorType(_I32, self.lanes), list(range(self.lanes)))
        return self.builder.icmp_signed("<", lanes, self.splat(self.builder.trunc(count, _I32)))

    def load(self, start: Any, offset: Any, mask: Any) -> Any:
        address = self._address(start, offset)
        if mask is None:
            return self.builder.load(address, align=1)
        arguments = [address, _I32(1), mask, ir.Constant(self.type, None)]
        return self._call(f"llvm.masked.load.{self.suffix}", self.type, arguments)

    def store(self, value: Any, start: Any, offset: Any, mask: Any) -> None:
        address = self._address(start, offset)
        if mask is None:
            self.builder.store(value, address, align=1)
        else:
            arguments = [value, address, _I32(1), mask]
            self._call(f"llvm.masked.store.{self.suffix}", ir.VoidType(), arguments)

    def _address(self, start: Any, offset: Any) -> Any:
        return self.builder.bitcast(self.builder.gep(start, [offset]), self.type.as_pointer())

    def _call(self, name: str, result: Any, arguments: list[Any]) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, name)
        return self.builder.call(function, arguments)


@intrinsic
def _gather_add(
    _: Any, out: Any, weights: Any, start: Any, stop: Any, matrices: Any, indices: Any
) -> Any:
    floats = [out, weights, *matrices]
    if any(a.layout != "C" for a in [*floats, *indices]) or len({a.dtype for a in floats}) > 1:
        return None  # a typing error, in place of a misread

    def emit(context: Any, builder: ir.IRBuilder, _: Any, arguments: Any) -> None:
        vectors = _Vectors(context, builder, out.dtype)
        total, scales = vectors.array(out, arguments[0]), vectors.array(weights, arguments[1])
        sources = list(
            zip(vectors.arrays(matrices, arguments[4]), vectors.arrays(indices, arguments[5]))
        )
        rank, lanes = total.nitems, vectors.lanes
        last_cell = builder.sub(sources[0][1].nitems, _I64(1))

        def rows_of(cell: Any) -> list[Any]:
            ids = [builder.zext(vectors.item(index, cell), _I64) for _, index in sources]
            return [builder.gep(m.data, [builder.mul(i, rank)]) for (m, _), i in zip(sources, ids)]

        def strip(column: Any, width: int, ragged: bool) -> None:
            """All the cells, for `width` vectors of columns. The last may be partly filled."""
            offsets = [builder.add(column, _I64(i * lanes)) for i in range(width)]
            tail = vectors.first_lanes(builder.sub(rank, offsets[-1])) if ragged else None
            parts = list(zip(offsets, [None] * (width - 1) + [tail]))
            sums = [cgutils.alloca_once_value(builder, vectors.load(total.data, *p)) for p in parts]
            with cgutils.for_range_slice(builder, *arguments[2:4], _I64(1)) as (cell, _):
                ahead = builder.add(cell, _I64(LOOKAHEAD))
                ahead = builder.select(builder.icmp_signed("<", ahead, last_cell), ahead, last_cell)
                scale = vectors.splat(vectors.item(scales, cell))
                rows, later_rows = rows_of(cell), rows_of(ahead)
                for later in later_rows if ragged else ():  # a row may end in one more line
                    emit_prefetch(builder, later, builder.sub(rank, _I64(1)))
                for running, (offset, mask) in zip(sums, parts):
                    term = scale
                    for row, later in zip(rows, later_rows):
                        emit_prefetch(builder, later, offset)
                        term = builder.fmul(
                            term, vectors.load(row, offset, mask), flags=["contract"]
                        )
                    builder.store(
                        builder.fadd(builder.load(running), term, flags=["contract"]), running
                    )
            for running, part in zip(sums, parts):
                vectors.store(builder.load(running), total.data, *part)

        whole = builder.and_(rank, _I64(-_STRIP * lanes))
        with cgutils.for_range_slice(builder, _I64(0), whole, _I64(_STRIP * lanes)) as (column, _):
            strip(column, _STRIP, ragged=False)
        left = builder.udiv(builder.add(builder.sub(rank, whole), _I64(lanes - 1)), _I64(lanes))
        for width in range(1, _STRIP + 1):
            with builder.if_then(builder.icmp_signed("==", left, _I64(width))):
                strip(whole, width, ragged=True)

    return types.void(out, weights, types.int64, types.int64, matrices, indices), emit
