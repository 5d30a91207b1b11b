"""A numba type for eight floats that move in step, as the processor's vector registers do.

LLVM splits the vector into whatever registers the machine has. numba vectorises only simple
loops by itself, and a recursion down a trie is not one.
"""

# numba's extension interface has no types.
# mypy: disable-error-code="import-untyped, misc, untyped-decorator"

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)

LANES = 8
_FLOATS = ir.VectorType(ir.DoubleType(), LANES)
_BITS = ir.VectorType(ir.IntType(64), LANES)
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_LOG_2 = math.log(2)


class _LanesType(types.Type):
    pass


_lanes = _LanesType("Lanes")


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _widen(context: Any, builder: Any, value: Any, numba_type: Any) -> Any:
    if numba_type == _lanes:
        return value
    number = context.cast(builder, value, numba_type, types.float64)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _define(operation: Any, instruction: str) -> None:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = [
            _widen(context, builder, *side) for side in zip(values, signature.args, strict=True)
        ]
        return getattr(builder, instruction)(*sides, flags=["contract"])

    type_callable(operation)(lambda _: lambda a, b: _lanes if _lanes in (a, b) else None)
    for sides in ((_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)):
        lower_builtin(operation, *sides)(lower)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, values[0]).data
    if array.ndim == 2:
        data = builder.bitcast(data, _FLOATS.as_pointer())
    return builder.gep(data, [values[1]])


def _row_type(array: Any) -> Any:
    return _lanes if array.ndim == 2 else types.float64


@intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """A row of a C-contiguous float64 array: lanes, or a float if the array is flat."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=8)

    return _row_type(array)(array, types.intp), lower


@intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, signature, values), align=8)

    return types.void(array, types.intp, _row_type(array)), lower


@intrinsic
def _split(_: Any, value: Any) -> Any:
    """Positive x as (m, e), where x = m * 2**e and m is within a factor of root 2 of 1."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits, shift = builder.bitcast(values[0], _BITS), _BITS([52] * LANES)
        exponent = builder.ashr(builder.sub(bits, _BITS([_ROOT_HALF_BITS] * LANES)), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), _FLOATS)
        narrow = builder.trunc(exponent, ir.VectorType(ir.IntType(32), LANES))
        parts = [mantissa, builder.sitofp(narrow, _FLOATS)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(_lanes, 2)(_lanes), lower


def _log(value: Any) -> Any:
    """The natural logarithm to within 1e-12, from the series for atanh."""
    mantissa, exponent = _split(value)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    y = z * z
    series = 2.0 + y * (
        2 / 3 + y * (2 / 5 + y * (2 / 7 + y * (2 / 9 + y * (2 / 11 + y * (2 / 13)))))
    )
    return z * series + exponent * _LOG_2


def log(value: Any) -> Any:
    return np.log(value)


@overload(log, jit_options={"forceinline": True, "error_model": "numpy"})
def _choose_log(value: Any) -> Any:
    return _log if value == _lanes else log
