"""Describe arrays of any library, and bring them to the two shapes that a chunk holds."""

from collections.abc import Iterator
from typing import Any

import awkward as ak
import numpy as np

from hepmva.data.source import Column, Kind
from hepmva.errors import HepmvaError

LARGEST_EXACT_FLOAT = 2**53
FieldPath = tuple[str, ...]

_KINDS: dict[str, Kind] = {
    "f": "float",
    "i": "integer",
    "u": "integer",
    "b": "bool",
    "U": "text",
    "S": "text",
    "T": "text",
}


def kind_of(dtype: np.dtype) -> Kind:
    return _KINDS.get(dtype.kind, "other")


def leaves(form: Any, path: FieldPath = (), depth: int = 0) -> Iterator[tuple[FieldPath, Column]]:
    """Yield the field names that lead to each column within an awkward form, and its type."""
    if form.parameter("__array__") in ("string", "bytestring"):
        yield path, Column("text", depth)
    elif form.is_numpy:
        dtype = ak.types.numpytype.primitive_to_dtype(form.primitive)
        yield path, Column(kind_of(dtype), depth + len(form.inner_shape))
    elif form.is_record and form.fields:
        for field, content in zip(form.fields, form.contents, strict=True):
            yield from leaves(content, (*path, field), depth)
    elif form.is_list or form.is_option or form.is_indexed:
        yield from leaves(form.content, path, depth + form.is_list)
    else:
        yield path, Column("float" if form.is_unknown else "other", depth)


def describe(array: Any) -> Column:
    """Return the type of an array that `plain` gave."""
    if isinstance(array, ak.Array):
        found = list(leaves(array.layout.form))
        return found[0][1] if len(found) == 1 else Column("other")
    return Column("text" if array.dtype == object else kind_of(array.dtype))


def plain(array: Any, name: str, path: FieldPath = ()) -> Any:
    """Return one leaf of an array: NumPy if flat, else awkward with lists of variable length.

    Absent numbers become NaN, absent text None, and absent lists empty ones.
    """
    for field in path:
        array = array[field]
    if isinstance(array, np.ndarray) and not np.ma.isMaskedArray(array):
        if array.dtype.kind in "SO":
            texts = [text.decode() if isinstance(text, bytes) else text for text in array.flat]
            array = np.array(texts, object).reshape(array.shape)
        elif array.dtype.kind in "UT":
            array = array.astype(object)
        elif array.dtype.kind == "f" and array.dtype.itemsize not in (4, 8):
            array = array.astype(np.float64)
        elif not array.dtype.isnative:
            array = array.astype(array.dtype.newbyteorder("="))
        if array.ndim == 1:
            return array
        array = array.tolist() if array.dtype == object else array
    array = ak.Array(array)
    column = describe(array)
    if column.kind == "other":
        return array
    for axis in range(column.depth):
        array = ak.from_regular(ak.fill_none(array, [], axis=axis), axis=axis + 1)
    if column.kind == "text":
        if column.depth:
            return ak.fill_none(array, "")
        return plain(np.array(array.to_list(), object), name)
    if ak.any(ak.is_none(array, axis=-1), axis=None):
        if column.kind != "float":
            check_exact_as_float(ak.to_numpy(ak.flatten(array, axis=None)), name)
        array = ak.fill_none(ak.values_astype(array, np.float64), np.nan)
    array = ak.drop_none(array)
    return ak.without_parameters(array) if column.depth else plain(ak.to_numpy(array), name)


def check_exact_as_float(integers: np.ndarray, name: str) -> None:
    """Refuse integers with gaps if the floats that NaN needs would round them."""
    if len(integers) and max(int(integers.max()), -int(integers.min())) > LARGEST_EXACT_FLOAT:
        raise HepmvaError(
            f"Column {name!r} has missing values beside integers above 2^53, which cannot be kept "
            "exact. Fill in or remove those rows."
        )


def from_arrow(array: Any) -> ak.Array:
    """Convert an Arrow array, with categories as their values and decimals as floats."""
    import pyarrow as pa

    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    if pa.types.is_dictionary(array.type):
        array = array.cast(pa.dictionary(array.type.index_type, readable(array.type)))
        array = array.dictionary_decode()
    return ak.from_arrow(array.cast(readable(array.type)))


def readable(arrow_type: Any) -> Any:
    """Return the Arrow type to which `from_arrow` casts."""
    import pyarrow as pa

    if pa.types.is_dictionary(arrow_type):
        return readable(arrow_type.value_type)
    if pa.types.is_decimal(arrow_type):
        return pa.int64() if arrow_type.scale == 0 else pa.float64()
    if pa.types.is_null(arrow_type):
        return pa.float64()
    return pa.large_string() if pa.types.is_string_view(arrow_type) else arrow_type
