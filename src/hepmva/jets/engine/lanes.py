"""Operations on short vectors that only the neighbour search needs."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from hepmva.compute.jit import intrinsic


def _smaller(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


@intrinsic
def smaller(_: Any, left: Any, right: Any) -> Any:
    """Return the minimum lane by lane, and ``right`` where either is NaN."""
    return left(left, right), lambda context, builder, _, vectors: _smaller(builder, *vectors)


@intrinsic
def magnitude(_: Any, doubles: Any) -> Any:
    """Return the absolute value of each lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(arguments[0].type, [arguments[0].type])
        name = f"llvm.fabs.v{doubles.width}f64"
        return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)

    return doubles(doubles), emit


@intrinsic
def smallest_lane(_: Any, floats: Any) -> Any:
    """Return the minimum of the lanes, none of which may be NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value, width = arguments[0], floats.width
        while width := width // 2:
            lanes = ir.VectorType(ir.IntType(32), width)
            low = builder.shuffle_vector(value, value, lanes(list(range(width))))
            high = builder.shuffle_vector(value, value, lanes(list(range(width, 2 * width))))
            value = _smaller(builder, low, high)
        return builder.extract_element(value, ir.IntType(32)(0))

    return floats.dtype(floats), emit


@intrinsic
def tagged(_: Any, doubles: Any, tag_mask: Any, tags: Any) -> Any:
    """Replace the bits of ``tag_mask`` in each lane by that lane's tag. NaN stays NaN."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, mask, tags = arguments
        kept = builder.and_(builder.bitcast(values, mask.type), builder.not_(mask))
        return builder.bitcast(builder.or_(kept, tags), values.type)

    return doubles(doubles, tag_mask, tags), emit
