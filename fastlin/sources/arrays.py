"""Arrays of every kind, checked and left where they are."""

import os
from typing import Any, NamedTuple

import numpy as np

from fastlin.errors import DataError, DataTypeError
from fastlin.sources.columns.column import Column, is_arrow
from fastlin.sources.columns.sparse import is_matrix
from fastlin.sources.libraries import is_table, library
from fastlin.sources.place import Place
from fastlin.sources.schema import default_names
from fastlin.sources.tables import open_table, series_column

MOST_GROUPINGS = 2  # a longer list holds a label for each row


class Targets(NamedTuple):
    """The targets, as one column each or as one array of them all."""

    columns: list[Column]
    names: tuple[str, ...]
    flat: bool  # whether y is one-dimensional


def as_array(value: Any, name: str) -> Column:
    """Return something with a shape and row slicing. Only lists and the like are copied."""
    if isinstance(value, np.ndarray):
        return np.asarray(value) if isinstance(value, np.matrix) else value
    if isinstance(value, str | os.PathLike):
        return _mapped(value, name)
    if is_matrix(value):  # a target or a weight takes no more room dense than its residuals do
        return value if name == "X" else value.toarray()
    if hasattr(value, "nnz"):
        raise DataTypeError(
            f"{name} is a sparse {type(value).__name__}. Convert it to one of scipy.sparse"
        )
    is_sliceable = hasattr(value, "shape") and hasattr(value, "__getitem__")
    if is_sliceable and library(value)[0] not in ("pandas", "polars"):
        return value
    has_masks = isinstance(value, list | tuple) and np.ma.MaskedArray in map(type, value)
    try:
        array = np.ma.asarray(value) if has_masks else np.asanyarray(value)
    except ValueError as error:
        raise DataError(f"{name} is not rectangular: {error}") from None
    if array.dtype == object and not array.ndim:
        raise DataTypeError(
            f"{name} is a {type(value).__name__}, not an array. For a stream, "
            f"pass fastlin.scan({name})"
        )
    return array


def as_targets(y: Any) -> Targets:
    """Return a vector, matrix, series or table as targets."""
    if not isinstance(y, np.ndarray):
        if is_table(y):
            table = open_table(y, Place())
            names = [name for name in table.names if name not in table.index_columns]
            table.refuse_duplicates(names)
            columns = list(next(table.read(names, set())).columns.values())
            if not table.named:
                names = ["y"] if len(names) == 1 else [name.replace("x", "y") for name in names]
            return Targets(columns, tuple(names), flat=False)
        if library(y)[1] == "Series":
            own_name = y.name if isinstance(y.name, str) and y.name else "y"
            return Targets([series_column(y)], (own_name,), flat=True)
        if is_arrow(y):
            return Targets([y], ("y",), flat=True)
    y = as_target_array(y, "y")
    is_flat = len(y.shape) == 1
    return Targets([y], default_names("y", 1 if is_flat else y.shape[1]), is_flat)


def as_target_array(values: Any, name: str) -> Column:
    """Return a vector, or an array with a column for each target."""
    array = as_array(values, name)
    if len(array.shape) not in (1, 2) or 0 in array.shape[1:]:
        raise DataError(
            f"{name} must be a vector, or have a column for each target, "
            f"but its shape is {array.shape}"
        )
    return array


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


def as_groupings(groups: Any, n_rows: int) -> dict[str, Column]:
    """Return one or more vectors of labels, by name: from a vector, a list of them, or a table."""
    if groups is None:
        return {}
    if is_table(groups):
        table = open_table(groups, Place())
        columns = next(table.read(list(table.names), set())).columns
        return {name: as_vector(column, name, n_rows) for name, column in columns.items()}
    vectors = [groups]
    if len(getattr(groups, "shape", ())) == 2:
        vectors = [groups[:, k] for k in range(groups.shape[1])]
    elif isinstance(groups, list | tuple) and 0 < len(groups) <= MOST_GROUPINGS < n_rows:
        vectors = list(groups)
    names = [getattr(vector, "name", None) for vector in vectors]
    if not all(name and isinstance(name, str) for name in names) or len(set(names)) < len(names):
        names = ["labels"] if len(names) == 1 else [f"labels {k}" for k in range(len(names))]
    named = zip(map(str, names), vectors, strict=True)
    return {name: as_vector(vector, name, n_rows) for name, vector in named}


def require_same_order(**inputs: Any) -> None:
    """Refuse inputs whose rows have the same labels in different orders.

    Rows are paired by position. Pairing them by label is as likely to be meant, so neither is safe.
    """
    labelled = [name for name, value in inputs.items() if hasattr(value, "loc")]
    if len(labelled) < 2:
        return
    indexes = [(name, index) for name in labelled if (index := _index(inputs[name])) is not None]
    for k, (name, index) in enumerate(indexes):
        for earlier_name, earlier in indexes[:k]:
            if len(index) != len(earlier) or index.equals(earlier):
                continue
            if index.nlevels != earlier.nlevels:
                continue
            if index.isin(earlier).all() and earlier.isin(index).all():
                raise DataError(
                    f"{earlier_name} and {name} have the same row labels in another order. "
                    f"To pair rows by label, pass {name}.loc[{earlier_name}.index]. "
                    f"To pair them by position, pass {name}.to_numpy()"
                )


def _index(value: Any) -> Any:
    package, kind = library(value)
    if package == "pandas" and kind in ("DataFrame", "Series"):
        return value.index
    return value.indexes.get(value.dims[0]) if package == "xarray" and value.dims else None


def _mapped(path: str | os.PathLike[str], name: str) -> Column:
    if not os.fspath(path).endswith(".npy"):
        raise DataError(
            f"{name} is text. For a file or a column's name, use fastlin.scan(source, target)"
        )
    try:
        return np.load(path, mmap_mode="r")
    except (ValueError, EOFError) as error:
        raise DataError(f"{path}: not a whole .npy file of numbers ({error})") from None
