"""numba types for several floats that move in step, as the processor's vector registers do.

LLVM splits a vector into whatever registers the machine has. numba vectorises only simple loops by
itself, and neither a recursion down a trie nor a tile of a matrix product is one.
"""

# numba's extension interface has no types.
# mypy: disable-error-code="import-untyped, misc, untyped-decorator"

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config

LANES = 8
"""float64 values in a vector."""
WIDTH = 16
"""float32 values in a vector."""
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
FITS_A_REGISTER = "+avx512f" in _FEATURES
"""Whether one register holds a whole vector, as with AVX-512. It affects speed, and no result."""

_LOG_2 = math.log(2)
_INDEX = ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, dtype: Any, element: Any, count: int) -> None:
        super().__init__(f"Vector({dtype} x {count})")
        self.dtype, self.count = dtype, count
        self.floats = ir.VectorType(element, count)
        self.bits = ir.VectorType(ir.IntType(dtype.bitwidth), count)
        self.mantissa_bits = int(np.finfo(dtype.name).nmant)

    def bits_of(self, number: float) -> Any:
        whole = np.array(number, self.dtype.name).view(f"int{self.dtype.bitwidth}")
        return self.bits([int(whole)] * self.count)


_VECTORS = {
    types.float64: _Vector(types.float64, ir.DoubleType(), LANES),
    types.float32: _Vector(types.float32, ir.FloatType(), WIDTH),
}


@extending.register_model(_Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: _Vector) -> None:
        super().__init__(manager, vector, vector.floats)


def _widen(context: Any, builder: Any, value: Any, numba_type: Any, vector: _Vector) -> Any:
    """Emit code that repeats a number across a SIMD vector. A vector is returned as it is."""
    if numba_type == vector:
        return value
    number = context.cast(builder, value, numba_type, vector.dtype)
    first = builder.insert_element(vector.floats(None), number, _INDEX(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, vector.count)(None))


def _define(operation: Any, build: Any) -> None:
    """Register a binary operation with numba, for two SIMD vectors or a vector and a number."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sides = zip(values, signature.args, strict=True)
        return build(builder, *(_widen(context, builder, *s, signature.return_type) for s in sides))

    def result(a: Any, b: Any) -> Any:
        return next((side for side in (a, b) if isinstance(side, _Vector)), None)

    extending.type_callable(operation)(lambda _: result)
    for sides in ((_Vector, _Vector), (_Vector, types.Number), (types.Number, _Vector)):
        extending.lower_builtin(operation, *sides)(lower)


def _arithmetic(instruction: str) -> Any:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _choice(comparison: str) -> Any:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def _power(builder: Any, a: Any, b: Any) -> Any:
    name = f"llvm.pow.v{a.type.count}{a.type.element.intrinsic_name}"
    kind = ir.FunctionType(a.type, [a.type] * 2)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [a, b])


def larger(a: Any, b: Any) -> Any:
    """Return the element-wise maximum of two values, which in a kernel may be SIMD vectors."""
    return np.maximum(a, b)


def smaller(a: Any, b: Any) -> Any:
    """Return the element-wise minimum of two values, which in a kernel may be SIMD vectors."""
    return np.minimum(a, b)


_define(operator.add, _arithmetic("fadd"))
_define(operator.iadd, _arithmetic("fadd"))
_define(operator.sub, _arithmetic("fsub"))
_define(operator.mul, _arithmetic("fmul"))
_define(operator.truediv, _arithmetic("fdiv"))
_define(operator.pow, _power)
_define(larger, _choice(">"))
_define(smaller, _choice("<"))


def _row_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array = signature.args[0]
    data = context.make_array(array)(context, builder, values[0]).data
    if array.ndim == 2:
        data = builder.bitcast(data, _VECTORS[array.dtype].floats.as_pointer())
    return builder.gep(data, [values[1]])


def _row_type(array: Any) -> Any:
    return _VECTORS[array.dtype] if array.ndim == 2 else array.dtype


@extending.intrinsic
def load(_: Any, array: Any, row: Any) -> Any:
    """In a kernel, load one row of an array as a SIMD vector, or one float if the array is flat."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row_address(context, builder, signature, values), align=4)

    return _row_type(array)(array, types.intp), lower


@extending.intrinsic
def store(_: Any, array: Any, row: Any, value: Any) -> Any:
    """In a kernel, store a SIMD vector as one row of an array, or one float in a flat array."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _row_address(context, builder, signature, values), align=4)

    return types.void(array, types.intp, _row_type(array)), lower


def _cell_address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    # Loops along a row are a few vectors long. Unrolling them would only slow the compiler.
    builder.function.attributes.add("optsize")
    matrix = signature.args[0]
    parts = context.make_array(matrix)(context, builder, values[0])
    cell = cgutils.get_item_pointer(context, builder, matrix, parts, values[1:3])
    return builder.bitcast(cell, _VECTORS[matrix.dtype].floats.as_pointer())


@extending.intrinsic
def load_at(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """In a kernel, load a SIMD vector from consecutive cells of a matrix row."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_cell_address(context, builder, signature, values), align=4)

    return _VECTORS[matrix.dtype](matrix, types.intp, types.intp), lower


@extending.intrinsic
def store_at(_: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """In a kernel, store a SIMD vector, or one number repeated, along a matrix row."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> None:
        vector = _widen(context, builder, values[3], value, _VECTORS[matrix.dtype])
        builder.store(vector, _cell_address(context, builder, signature, values), align=4)

    return types.void(matrix, types.intp, types.intp, value), lower


@extending.intrinsic
def total(_: Any, vector: Any) -> Any:
    """In a kernel, return the sum of the values in a SIMD vector."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value, half = values[0], vector.count
        while half := half // 2:
            picks = ir.VectorType(_INDEX, half)
            low, high = (picks(list(range(first, first + half))) for first in (0, half))
            value = builder.fadd(*(builder.shuffle_vector(value, value, p) for p in (low, high)))
        return builder.extract_element(value, _INDEX(0))

    return vector.dtype(vector), lower


@extending.intrinsic
def _split(_: Any, vector: Any) -> Any:
    """Split each positive x in a SIMD vector into a mantissa m and an exponent e: x = m * 2**e.

    The mantissa is within a factor of the square root of 2 of 1.
    """

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(values[0], vector.bits)
        shift = vector.bits([vector.mantissa_bits] * vector.count)
        exponent = builder.ashr(builder.sub(bits, vector.bits_of(math.sqrt(0.5))), shift)
        mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, shift)), vector.floats)
        narrow = builder.trunc(exponent, ir.VectorType(_INDEX, vector.count))
        parts = [mantissa, builder.sitofp(narrow, vector.floats)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(vector, 2)(vector), lower


@extending.intrinsic
def _whole_power_of_two(_: Any, vector: Any) -> Any:
    """For each x in a SIMD vector, return 2**n and x - n, where n is the nearest integer to x."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        # Adding this leaves no room for a fraction, so the sum's last bits are n.
        rounder = vector.floats([1.5 * 2.0**vector.mantissa_bits] * vector.count)
        rounded = builder.fadd(values[0], rounder)
        shift = vector.bits([vector.mantissa_bits] * vector.count)
        exponent = builder.shl(builder.bitcast(rounded, vector.bits), shift)
        power = builder.bitcast(builder.add(exponent, vector.bits_of(1)), vector.floats)
        rest = builder.fsub(values[0], builder.fsub(rounded, rounder))
        return context.make_tuple(builder, signature.return_type, [power, rest])

    return types.UniTuple(vector, 2)(vector), lower


def _log(value: Any) -> Any:
    """Return a vector's logarithm to within 1e-12, from the series for atanh."""
    mantissa, exponent = _split(value)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    y = z * z
    series = 2.0 + y * (
        2 / 3 + y * (2 / 5 + y * (2 / 7 + y * (2 / 9 + y * (2 / 11 + y * (2 / 13)))))
    )
    return z * series + exponent * _LOG_2


def _exp(value: Any) -> Any:
    """Return a vector's exponential to float32's precision. It levels off beyond about ±27."""
    power, rest = _whole_power_of_two(smaller(larger(value * (1 / _LOG_2), -40.0), 40.0))
    x = rest * _LOG_2
    tail = 1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720)))
    return power * (1 + x * (1 + x * (1 / 2 + x * tail)))


def log(value: Any) -> Any:
    """Return the natural logarithm of a float or, in a kernel, of a vector."""
    return np.log(value)


def exp(value: Any) -> Any:
    """Return the exponential of a float or, in a kernel, of a vector."""
    return np.exp(value)


_INLINED = {"forceinline": True, "error_model": "numpy"}


@extending.overload(log, jit_options=_INLINED)
def _choose_log(value: Any) -> Any:
    return _log if isinstance(value, _Vector) else log


@extending.overload(exp, jit_options=_INLINED)
def _choose_exp(value: Any) -> Any:
    return _exp if isinstance(value, _Vector) else exp
