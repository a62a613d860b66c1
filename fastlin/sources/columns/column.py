"""Columns as they arrive: NumPy arrays, Arrow arrays, and arrays on disk."""

from typing import Any

import numpy as np

from fastlin.kernels.packing.loads import DTYPES

Column = Any  # a NumPy or Arrow array, or anything else with a shape and row slicing
READABLE = frozenset(DTYPES)
_READABLE_ARROW_TYPES = {"double", "float", *(dtype.name for dtype in DTYPES if dtype.kind in "iu")}


def is_arrow(column: Column) -> bool:
    """Tell whether this is an Arrow array, without importing PyArrow."""
    return hasattr(column, "null_count")


def length(column: Column) -> int:
    """Return the number of rows."""
    return len(column) if is_arrow(column) else column.shape[0]


def is_readable(column: Column) -> bool:
    """Tell whether kernels can read this in place."""
    return type(column) in (np.ndarray, np.memmap) and column.dtype in READABLE


def unwrapped(column: Column) -> Column:
    """Return an Arrow column as the NumPy array that it already is, if it is one."""
    if not is_arrow(column) or column.null_count or getattr(column, "num_chunks", 1) != 1:
        return column
    if str(column.type) in _READABLE_ARROW_TYPES:
        return np.from_dlpack(pieces(column)[0])  # `to_numpy` would import pandas
    return column


def as_arrow(column: Column) -> Column:
    """Return a column as an Arrow array, in which NaN is not null."""
    import pyarrow as pa

    return column if is_arrow(column) else pa.array(np.asanyarray(column))


def pieces(column: Column) -> list[Any]:
    """Return the arrays that an Arrow column is made of."""
    return getattr(column, "chunks", [column])


def plain(column: Column) -> Column:
    """Return an Arrow column in a type that the compute functions take, with the same values."""
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        if kind.extension_name.startswith("pandas."):  # periods and intervals
            return pa.array(column.to_pandas().map(str, "ignore"), pa.string(), from_pandas=True)
        storage = pa.chunked_array([part.storage for part in pieces(column)], kind.storage_type)
        return storage.cast(pa.bool_()) if kind.extension_name == "arrow.bool8" else plain(storage)
    if pa.types.is_run_end_encoded(kind):
        return plain(pc.run_end_decode(column))
    if pa.types.is_string_view(kind):
        return column.cast(pa.large_string())
    if pa.types.is_binary_view(kind):
        return column.cast(pa.large_binary())
    return column


def is_text(column: Column) -> bool:
    """Tell whether a plain Arrow column holds strings."""
    return str(column.type) in ("string", "large_string")


def one_piece(column: Column) -> Column:
    """Return an Arrow column as one array."""
    import pyarrow as pa

    if not isinstance(column, pa.ChunkedArray):
        return column
    if column.num_chunks == 1:
        return column.chunk(0)
    return (column.cast(pa.large_string()) if is_text(column) else column).combine_chunks()


def bits(array: Column, buffer: int) -> Any:
    """Return one of an Arrow array's bitmaps as booleans."""
    packed = np.frombuffer(array.buffers()[buffer], np.uint8)[array.offset // 8 :]
    skipped = array.offset % 8
    return np.unpackbits(packed, count=skipped + len(array), bitorder="little")[skipped:].view(bool)


def nulls(array: Column) -> Any:
    """Mark an Arrow array's nulls. Return None if there are none."""
    return ~bits(array, 0) if array.null_count else None
