"""pandas data frames and series."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fastlin.kernels.tuning import SMALL_CELLS
from fastlin.sources.chunk import Array
from fastlin.sources.columns.column import READABLE, Column, one_piece
from fastlin.sources.columns.labels import to_arrow
from fastlin.sources.place import Place
from fastlin.sources.tables.table import Batch, Table

FIRST_ROWS = 100  # of a column of objects, that show whether it holds lists


def open_frame(frame: Any, place: Place) -> Table:
    """Describe a data frame."""
    names, named = column_names(frame.columns.tolist())
    # Every public way makes a series of each column, which takes longer than to predict a row.
    arrays = list(frame._iter_column_arrays())
    dtypes = [array.dtype for array in arrays]

    def read(used: list[str], _: set[str]) -> Iterator[Batch]:
        by_name = dict(zip(names, arrays, strict=True))
        yield Batch({name: _of_array(by_name[name]) for name in used}, place)

    def matrix() -> Array | None:
        if len(set(dtypes)) != 1 or dtypes[0] not in READABLE:
            return None
        if frame.shape[0] * frame.shape[1] <= SMALL_CELLS:
            return frame.to_numpy()
        is_one_block = np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy())
        return frame.to_numpy() if is_one_block else None

    categorical = {
        name
        for name, dtype in zip(names, dtypes, strict=True)
        if dtype.kind == "O" and dtype.name.startswith(("category", "dictionary"))
    }
    objects = [
        k for k, dtype in enumerate(dtypes) if dtype.kind == "O" and names[k] not in categorical
    ]
    lists = dict.fromkeys(names[k] for k in objects if _holds_lists(arrays[k]))
    return Table(
        names,
        read,
        place,
        categorical=categorical,
        named=named,
        matrix=matrix,
        lists=lists,
        peek=read,
    )


def _holds_lists(array: Any) -> bool:
    if array.dtype.name != "object":
        return "list<" in array.dtype.name
    return any(isinstance(value, list | np.ndarray) for value in array[:FIRST_ROWS])


def column_names(labels: Sequence[Any]) -> tuple[list[str], bool]:
    """Return the names of columns, and whether they are the user's own.

    pandas numbers the columns of an array from 0. Those labels, in any order, are not names.
    """
    if labels and not isinstance(labels[0], str) and set(labels) == set(range(len(labels))):
        return [f"x{int(label)}" for label in labels], False
    return [str(label) for label in labels], True


def column(series: Any) -> Column:
    """Return a series as a NumPy or Arrow array."""
    is_numpy = isinstance(series.dtype, np.dtype) and series.dtype.kind not in "mM"
    return _of_array(series.to_numpy() if is_numpy else series.array)


def _of_array(array: Any) -> Column:
    import pandas as pd
    import pyarrow as pa

    dtype = array.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiubc":
        return array
    if dtype.name.startswith("Sparse"):
        return array if dtype.subtype.kind in "fiub" else to_arrow(array)
    if hasattr(array, "__arrow_array__"):
        return array.__arrow_array__()
    if dtype.name != "category":
        return to_arrow(pd.Series(array, dtype=dtype, copy=False))
    codes = array.codes
    categories = one_piece(_of_categories(dtype.categories))
    mask = codes < 0 if codes.min(initial=0) < 0 else None
    return pa.DictionaryArray.from_arrays(codes, categories, mask=mask, ordered=True, safe=False)


def _of_categories(index: Any) -> Column:
    return (
        index.array.__arrow_array__()
        if hasattr(index.array, "__arrow_array__")
        else to_arrow(index)
    )
