"""A column as numbers, in a dtype that the kernels read."""

from typing import Any

import numpy as np

from fastlin.errors import DataError, DataTypeError
from fastlin.sources.chunk import Array, epsilon_of
from fastlin.sources.columns.column import (
    READABLE,
    Column,
    bits,
    is_arrow,
    nulls,
    one_piece,
    pieces,
    plain,
)
from fastlin.sources.columns.missing import MissingValues
from fastlin.sources.place import Place

EXACT_INTEGERS = 2**53  # float64 holds every integer up to this
_DTYPES = {
    "double": "float64",
    "float": "float32",
    "halffloat": "float16",
}  # others are as in NumPy


def decoded(column: Column) -> Column:
    """Return an Arrow column as its plain values. Any other column is returned as it is."""
    if not is_arrow(column):
        return column
    import pyarrow as pa

    column = plain(column)
    if pa.types.is_dictionary(column.type) and pieces(column):
        parts = [plain(part.dictionary).take(part.indices) for part in pieces(column)]
        return pa.chunked_array([piece for part in parts for piece in pieces(part)])
    return column


def is_numeric(column: Column) -> bool:
    """Tell whether a decoded column can go to `as_numbers`, rather than being read as text."""
    if not is_arrow(column):
        return True
    import pyarrow as pa

    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    return any(test(column.type) for test in tests) or column.null_count == len(column)


def as_numbers(
    column: Column, names: tuple[str, ...], missing: MissingValues, place: Place
) -> tuple[Array, float]:
    """Return a column, or a block of the columns `names`, and the rounding of its own dtype.

    A gap is NaN, or else masked.
    """
    values = from_arrow(column) if is_arrow(column) else np.asanyarray(column)
    mask = np.ma.getmask(values)
    values = np.asarray(values)
    if values.dtype.kind not in "fiub":
        values = _from_objects(values, names, place)
    for number in missing.numbers:
        with np.errstate(over="ignore"):
            mask = mask | (values == number)  # in the column's own precision
    epsilon = epsilon_of(values.dtype)
    if values.dtype not in READABLE:
        native = values.dtype.newbyteorder("=")
        values = values.astype(native if native in READABLE else np.float64)
    has_mask = mask is not np.ma.nomask and mask.any()
    return np.ma.MaskedArray(values, mask) if has_mask else values, epsilon


def from_arrow(column: Column) -> Array:
    """Return Arrow's numbers with their nulls masked, and in place if they are in one piece."""
    import pyarrow as pa

    if column.null_count == len(column):
        return np.full(len(column), np.nan)
    if pa.types.is_decimal(column.type):
        return _from_decimals(column)
    column = one_piece(column)
    if pa.types.is_boolean(column.type):
        values = bits(column, 1)
    else:
        dtype = np.dtype(_DTYPES.get(str(column.type), str(column.type)))
        values = np.frombuffer(
            column.buffers()[1], dtype, len(column), column.offset * dtype.itemsize
        )
    return np.ma.MaskedArray(values, nulls(column)) if column.null_count else values


def _from_decimals(column: Column) -> Array:
    """Return the nearest float64 to each value, which Arrow's own cast can miss."""
    import pyarrow as pa

    scale = column.type.scale
    values = np.ma.filled(from_arrow(column.cast(pa.float64())), np.nan)
    largest = np.nanmax(np.abs(values))
    if scale == 0 and largest < 2.0**63:
        return from_arrow(column.cast(pa.int64()))
    if 0 < scale <= 22 and largest * 10.0**scale < EXACT_INTEGERS / 8:
        return values.round(scale)
    return from_arrow(column.cast(pa.string()).cast(pa.float64()))


def _from_objects(values: Array, names: tuple[str, ...], place: Place) -> Array:
    def cell(index: Any) -> str:
        return place.cell(index[0], names[index[1] if values.ndim == 2 else 0])

    if values.dtype.kind == "c":
        index = np.unravel_index(np.argmax(values.imag != 0), values.shape)
        raise DataTypeError(f"Complex data not supported: {cell(index)} is complex")
    if values.dtype.kind != "O":
        raise DataTypeError(f"column {names[0]!r} has dtype {values.dtype}, which is not numeric")
    try:
        numbers = values.astype(np.float64)
    except (TypeError, ValueError) as error:
        index = next(i for i, value in np.ndenumerate(values) if not _converts(value))
        raise DataTypeError(f"{cell(index)}: {values[index]!r} is not a number ({error})") from None
    for index in map(tuple, np.argwhere(np.abs(numbers) >= EXACT_INTEGERS)):
        if isinstance(values[index], int | np.integer) and int(values[index]) != int(
            numbers[index]
        ):
            raise DataError(
                f"{cell(index)}: {values[index]} would be rounded in an array of objects. "
                "Pass a data frame, or an array of int64 or float64"
            )
    return numbers


def _converts(value: Any) -> bool:
    try:
        np.float64(value)
    except TypeError, ValueError:
        return False
    return np.ndim(value) == 0
