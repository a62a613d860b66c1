"""Arrays of every kind, checked and left where they are."""

import os
from typing import Any

import numpy as np

from fastlin.errors import DataError, DataTypeError
from fastlin.sources.chunk import Place, default_names
from fastlin.sources.columns import Column, is_arrow
from fastlin.sources.tables import is_table, library, open_table, series_column


def as_array(value: Any, name: str) -> Column:
    """Return something with a shape and row slicing. Only lists and the like are copied."""
    if isinstance(value, np.ndarray):
        return np.asarray(value) if isinstance(value, np.matrix) else value
    if isinstance(value, str | os.PathLike):
        if not os.fspath(value).endswith(".npy"):
            raise DataError(
                f"{name} is text. For a file or a column's name, use fastlin.scan(source, target)"
            )
        try:
            return np.load(value, mmap_mode="r")
        except (ValueError, EOFError) as error:
            raise DataError(f"{value}: not a whole .npy file of numbers ({error})") from None
    if hasattr(value, "nnz"):
        raise DataTypeError(
            f"{name} is sparse, and fastlin needs dense data. Use {name}.toarray(), "
            "or categorical columns"
        )
    if (
        hasattr(value, "shape")
        and hasattr(value, "__getitem__")
        and library(value)[0] not in ("pandas", "polars")
    ):
        return value
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise DataError(f"{name} is not rectangular: {error}") from None
    if array.dtype == object and not array.ndim:
        raise DataTypeError(
            f"{name} is a {type(value).__name__}, not an array. For a stream, "
            f"pass fastlin.scan({name})"
        )
    return array


def as_block(y: Any) -> tuple[list[Column], tuple[str, ...], bool]:
    """Return the targets' columns, their names, and whether `y` is one-dimensional."""
    if not isinstance(y, np.ndarray):
        if is_table(y):
            table = open_table(y, Place())
            table.refuse_duplicates(table.names)
            columns, _ = next(table.read(list(table.names), set()))
            names = tuple(table.names) if table.named else default_names("y", len(columns))
            return list(columns.values()), names, False
        if library(y)[1] == "Series":
            name = y.name if isinstance(y.name, str) and y.name else "y"
            return [series_column(y)], (name,), True
        if is_arrow(y):
            return [y], ("y",), True
    y = as_array(y, "y")
    if len(y.shape) not in (1, 2) or 0 in y.shape[1:]:
        raise DataError(
            f"y must be a vector, or have a column for each target, but its shape is {y.shape}"
        )
    return [y], default_names("y", y.shape[1] if len(y.shape) == 2 else 1), len(y.shape) == 1


def as_vector(values: Any, name: str, n_rows: int) -> Column:
    """Return one value for each row, or None for None. A number stands for all the rows."""
    if values is None:
        return None
    if library(values)[1] == "Series":
        values = series_column(values)
    elif not is_arrow(values):
        values = as_array(values, name)
    shape = (len(values),) if is_arrow(values) else tuple(values.shape)
    if shape not in ((), (n_rows,)):
        raise DataError(
            f"{name} must have shape ({n_rows},), one for each row, but has shape {shape}"
        )
    return values if shape else np.broadcast_to(values, n_rows)
