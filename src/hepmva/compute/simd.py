"""Short vectors for kernels, where the compiler would not vectorise by itself.

A vector is a plain LLVM vector, so it compiles for any CPU and splits into as many registers as
it needs. Operators work lane by lane. Loads and stores address a C-ordered array as if it were
flat, and check nothing.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe import numbers
from numba.extending import models, overload, register_model

from hepmva.compute.jit import intrinsic

_INT32 = ir.IntType(32)

trailing_zeros: Callable[[Any], Any] = numbers.trailing_zeros


class Vector(types.Type):
    """The numba type of ``width`` numbers held in registers."""

    def __init__(self, dtype: Any, width: int) -> None:
        self.dtype, self.width = dtype, width
        super().__init__(f"Vector({dtype}, {width})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, vector.width))


def address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Emit the address of ``array.flat[index]``, these being an intrinsic's first arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    index = context.cast(builder, arguments[1], signature.args[1], types.intp)
    return builder.gep(array.data, [index], inbounds=True)


def _broadcast(context: Any, builder: Any, value: Any, given: Any, vector: Vector) -> Any:
    if isinstance(given, Vector):
        return value
    empty = ir.Constant(context.get_value_type(vector), ir.Undefined)
    lane = context.cast(builder, value, given, vector.dtype)
    first = builder.insert_element(empty, lane, _INT32(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(_INT32, vector.width)(None))


@intrinsic(prefer_literal=True)
def load(_: Any, array: Any, index: Any, width: Any) -> Any:
    """Return the ``width`` numbers from ``index`` on. The width must be a constant."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    vector = Vector(array.dtype, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = address(context, builder, signature, arguments)
        pointer = builder.bitcast(start, context.get_value_type(vector).as_pointer())
        return builder.load(pointer, align=1)

    return vector(array, index, width), emit


@intrinsic
def store(_: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector from ``index`` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = address(context, builder, signature, arguments)
        builder.store(arguments[2], builder.bitcast(start, arguments[2].type.as_pointer()), align=1)

    return types.void(array, index, vector), emit


@intrinsic(prefer_literal=True)
def full(_: Any, width: Any, value: Any) -> Any:
    """Return a vector with ``value`` in every lane."""
    if not isinstance(width, types.IntegerLiteral):
        return None
    vector = Vector(value, width.literal_value)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _broadcast(context, builder, arguments[1], value, vector)

    return vector(width, value), emit


@intrinsic
def where(_: Any, mask: Any, chosen: Any, other: Any) -> Any:
    """Pick lane by lane. ``chosen`` may be a number."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = _broadcast(context, builder, arguments[1], chosen, other)
        return builder.select(arguments[0], value, arguments[2])

    return other(mask, chosen, other), emit


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    """Return ``left * right + addend`` for vectors of floats, rounded once."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type, [arguments[0].type] * 3)
        name = f"llvm.fma.v{left.width}f{left.dtype.bitwidth}"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return left(left, right, addend), emit


@intrinsic
def to_float32(_: Any, integers: Any) -> Any:
    """Convert each lane of a vector of signed integers."""
    vector = Vector(types.float32, integers.width)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.sitofp(arguments[0], context.get_value_type(vector))

    return vector(integers), emit


@intrinsic
def add_lanes(_: Any, floats: Any) -> Any:
    """Return the sum of the lanes, added in halves so that every CPU rounds alike."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, width = arguments[0], floats.width
        while width := width // 2:
            lanes = ir.VectorType(_INT32, width)
            low = builder.shuffle_vector(value, value, lanes(list(range(width))))
            high = builder.shuffle_vector(value, value, lanes(list(range(width, 2 * width))))
            value = builder.fadd(low, high)
        return builder.extract_element(value, _INT32(0))

    return floats.dtype(floats), emit


@intrinsic
def mask_bits(_: Any, mask: Any) -> Any:
    """Return an integer whose bit k is lane k of a comparison, for up to 64 lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(arguments[0], ir.IntType(mask.width)), ir.IntType(64))

    return types.uint64(mask), emit


@intrinsic
def count_ones(_: Any, bits: Any) -> Any:
    """Return the number of set bits in a 64-bit integer."""
    return types.int64(bits), lambda context, builder, _, arguments: builder.ctpop(arguments[0])


@intrinsic
def float_from_bits(_: Any, bits: Any) -> Any:
    """Read a 32-bit integer as a float32."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], ir.FloatType())

    return types.float32(types.int32), emit


@intrinsic
def load_word(_: Any, array: Any, index: Any) -> Any:
    """Return the eight bytes from ``array.flat[index]`` on as one integer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = address(context, builder, signature, arguments)
        return builder.load(builder.bitcast(start, ir.IntType(64).as_pointer()), align=1)

    return types.uint64(array, index), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start to bring ``array.flat[index]`` into the cache."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        start = builder.bitcast(address(context, builder, signature, arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INT32, _INT32, _INT32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [start, _INT32(0), _INT32(3), _INT32(1)])  # Read, keep, data.

    return types.void(array, index), emit


def _define(operation: Callable[..., Any], for_integers: str, for_floats: str = "") -> None:
    """Overload an operator for a vector and a vector or number, with an LLVM instruction."""
    compares = not for_integers.isidentifier()

    @intrinsic
    def lane_by_lane(_: Any, left: Any, right: Any) -> Any:
        floating = isinstance(left.dtype, types.Float)

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            operands = arguments[0], _broadcast(context, builder, arguments[1], right, left)
            if not compares:
                return getattr(builder, for_floats if floating else for_integers)(*operands)
            if floating:
                return builder.fcmp_ordered(for_integers, *operands)
            compare = builder.icmp_signed if left.dtype.signed else builder.icmp_unsigned
            return compare(for_integers, *operands)

        return (Vector(types.boolean, left.width) if compares else left)(left, right), emit

    def apply(left: Any, right: Any) -> Any:
        return lane_by_lane(left, right)

    apply.__qualname__ = f"vector_{operation.__name__}"  # Cached code is linked by name.

    @overload(operation, jit_options={"forceinline": True})
    def _(left: Any, right: Any) -> Any:
        return apply if isinstance(left, Vector) else None


_define(operator.add, "add", "fadd")
_define(operator.sub, "sub", "fsub")
_define(operator.mul, "mul", "fmul")
_define(operator.truediv, "sdiv", "fdiv")
_define(operator.and_, "and_")
_define(operator.eq, "==")
_define(operator.gt, ">")
_define(operator.lt, "<")
