"""One column, from any library, as numbers or as labels."""

import numbers
import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np

from fastlin.errors import DataError, DataTypeError
from fastlin.kernels.packing.loads import DTYPES
from fastlin.sources.chunk import Array, Coded, Label, Place

Column = Any  # a NumPy or Arrow array, or anything else with a length and row slicing
_PLAIN = {
    "double",
    "float",
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
}
READABLE = frozenset([*DTYPES, np.dtype(bool)])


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
    return column.to_numpy(zero_copy_only=False) if str(column.type) in _PLAIN else column


def as_numbers(column: Column, names: tuple[str, ...], place: Place) -> Array:
    """Return a column, or a block of the columns `names`, in a dtype that kernels read."""
    if is_arrow(column):
        return _arrow_numbers(column, names[0], place)
    if isinstance(column, np.ma.MaskedArray) and column.mask.any():
        raise DataError(f"{_cell(np.argwhere(column.mask)[0], names, place)}: the value is masked")
    values = np.asarray(column)
    if values.dtype in READABLE:
        return values
    if values.dtype.kind == "c":
        cell = _cell(np.unravel_index(np.argmax(values.imag != 0), values.shape), names, place)
        raise DataTypeError(f"Complex data not supported: {cell} is complex")
    if values.dtype.kind not in "fiuO":
        raise DataTypeError(f"column {names[0]!r} has dtype {values.dtype}, which is not numeric")
    try:
        return values.astype(np.float64)
    except (TypeError, ValueError) as error:
        index = next(i for i, value in np.ndenumerate(values) if not is_number(value))
        raise DataTypeError(
            f"{_cell(index, names, place)}: {values[index]!r} is not a number ({error})"
        ) from None


def as_labels(column: Column, missing: frozenset[Label] = frozenset()) -> Coded:
    """Return a column as indices into its distinct labels."""
    import pyarrow as pa

    if isinstance(column, np.ndarray) and column.dtype.kind in "iu" and len(column) and not missing:
        low, high = int(column.min()), int(column.max())
        if high - low < len(column) // 8:  # small codes are their own indices
            offsets = (column - column.dtype.type(low)).astype(f"u{column.itemsize}")
            return Coded(offsets.astype(np.int64), list(range(low, high + 1)))
    array = column if is_arrow(column) else pa.array(np.asarray(column), from_pandas=True)
    encoded = array.dictionary_encode()
    if isinstance(encoded, pa.ChunkedArray):
        encoded = encoded.unify_dictionaries().combine_chunks()
    indices = encoded.indices.cast(pa.int64()).fill_null(-1).to_numpy()
    labels = encoded.dictionary.to_pylist()
    if not pa.types.is_integer(encoded.dictionary.type):
        labels = canonical(labels)
    absent = [
        k for k, label in enumerate(labels) if label is None or label != label or label in missing
    ]
    return Coded(np.where(np.isin(indices, absent), -1, indices) if absent else indices, labels)


def canonical(labels: Iterable[Any]) -> list[Any]:
    """Return labels in a form that is the same for every file type: `7`, `7.0` and `"7"` are 7."""

    def convert(label: Any) -> Label | None:
        if label is None:
            return None
        text = unicodedata.normalize("NFC", str(label))
        if text.removeprefix("-").isdecimal() and len(text) < 40 and text == str(int(text)):
            return int(text)
        if is_number(text) and (isinstance(label, numbers.Number) or text == repr(float(text))):
            if isinstance(label, str) and not np.isfinite(float(text)):
                return text
            return int(float(text)) if float(text).is_integer() else float(text)
        return {"true": "True", "false": "False"}.get(text, text)

    return [convert(label) for label in labels]


def is_number(value: Any) -> bool:
    """Tell whether a value converts to a float. `None` does, as a missing one."""
    try:
        return value is None or float(value) is not None
    except (TypeError, ValueError):
        return False


def not_a_number(cell: str, name: str, value: Any) -> DataError:
    """Return the error for text or a date where a number should be."""
    return DataTypeError(
        f"{cell}: {str(value)[:60]!r} is not a number. "
        f"In a scan, declare the column with categorical=[{name!r}], "
        "leave it out with features=[...], or list the value in na_values"
    )


def _arrow_numbers(column: Column, name: str, place: Place) -> Array:
    import pyarrow as pa
    import pyarrow.compute as pc

    kind = column.type
    if pa.types.is_dictionary(kind):
        return _arrow_numbers(column.cast(kind.value_type), name, place)
    if pa.types.is_boolean(kind):
        column = column.cast(pa.int8())
    elif not (pa.types.is_integer(kind) or pa.types.is_floating(kind)):
        try:
            if "string" in str(kind):
                column = pc.utf8_trim_whitespace(column.cast(pa.large_string()))
            column = column.cast(pa.float64())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            cells = [
                (row, value) for row, value in enumerate(column.to_pylist()) if value is not None
            ]
            if not cells:
                return np.full(len(column), np.nan)
            row, value = next((cell for cell in cells if not is_number(cell[1])), cells[0])
            raise not_a_number(place.cell(row, name), name, value) from None
    return as_numbers(column.to_numpy(zero_copy_only=False), (name,), place)


def _cell(index: Any, names: tuple[str, ...], place: Place) -> str:
    return place.cell(index[0], names[index[1] if len(index) > 1 else 0])
