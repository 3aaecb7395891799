"""Vectors of doubles looked up by bytes: one by one, or with AVX-512 in two registers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target

from hepmva.compute.jit import intrinsic
from hepmva.compute.simd import Vector, address

TABLE_SIZE = 16

# Test this around `look_up`. Cached kernels are keyed on the same list of the CPU's features.
HAS_LOOKUP = "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")

_DOUBLES, _INDICES = (ir.VectorType(lane, 8) for lane in (ir.DoubleType(), ir.IntType(64)))


@intrinsic
def eight_of(_: Any, values: Any, places: Any, index: Any) -> Any:
    """Return ``values[places[index : index + 8]]``, with the places taken as unsigned bytes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, given = (
            context.make_array(signature.args[k])(context, builder, arguments[k]).data
            for k in (0, 1)
        )
        given, found = builder.gep(given, [arguments[2]]), ir.Constant(_DOUBLES, ir.Undefined)
        for lane in range(8):
            place = builder.zext(builder.load(cgutils.gep(builder, given, lane)), ir.IntType(64))
            value = builder.load(builder.gep(table, [place]))
            found = builder.insert_element(found, value, ir.IntType(32)(lane))
        return found

    return Vector(types.float64, 8)(values, places, types.intp), emit


@intrinsic
def look_up(_: Any, array: Any, index: Any, places: Any) -> Any:
    """Return ``array.flat[index + places % 16]``, for a vector of 8, 16, 32... bytes."""
    vector = Vector(types.float64, places.width)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        found = ir.Constant(context.get_value_type(vector), ir.Undefined)
        if not HAS_LOOKUP:
            return found
        halves = builder.bitcast(
            address(context, builder, signature, arguments), _DOUBLES.as_pointer()
        )
        low, high = (builder.load(cgutils.gep(builder, halves, k), align=1) for k in (0, 1))
        kind = ir.FunctionType(_DOUBLES, [_DOUBLES, _INDICES, _DOUBLES])
        name = "llvm.x86.avx512.vpermi2var.pd.512"
        permute = cgutils.get_or_insert_function(builder.module, kind, name)

        def shuffled(left: Any, right: Any, lanes: range) -> Any:
            order = ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
            return builder.shuffle_vector(left, right, order)

        given = arguments[2]
        eights = (shuffled(given, given, range(k, k + 8)) for k in range(0, places.width, 8))
        pieces = [builder.call(permute, [low, builder.zext(e, _INDICES), high]) for e in eights]
        while len(pieces) > 1:
            both = range(2 * pieces[0].type.count)
            pieces = [shuffled(a, b, both) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
        return pieces[0]

    return vector(array, index, places), emit
