"""Dicts of columns, and records, as Arrow tables."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels.tuning import QUERY_ROWS
from fastlin.sources.arrays import require_same_order
from fastlin.sources.columns.column import Column, is_arrow
from fastlin.sources.columns.labels import to_arrow
from fastlin.sources.libraries import library
from fastlin.sources.tables import series_column


def are_records(value: Any) -> bool:
    """Tell whether this is a dict of columns, one record, or a list of records."""
    if isinstance(value, list | tuple):
        return bool(value) and _is_record(value[0])
    is_array = hasattr(value, "shape") or library(value)[0] in ("h5py", "xarray", "zarr")
    return isinstance(value, Mapping) and not is_array


def to_table(value: Any) -> Any:
    """Return any of those as a table. A key that a record lacks is a missing value."""
    import pyarrow as pa

    if not isinstance(value, Mapping) or _is_record(value):
        records = [value] if isinstance(value, Mapping) else value
        if not all(isinstance(record, Mapping) for record in records):
            raise DataError("a list of records must hold nothing but dicts")
        keys = dict.fromkeys(itertools.chain.from_iterable(records))
        value = {key: [record.get(key) for record in records] for key in keys}
    require_same_order(**{str(name): values for name, values in value.items()})
    columns = {str(name): _column(values) for name, values in value.items()}
    if len({len(column) for column in columns.values()}) > 1:
        lengths = ", ".join(f"{name!r} has {len(column):,}" for name, column in columns.items())
        raise DataError(f"the columns must have the same length, but {lengths}")
    return pa.table(columns)


def with_tables(items: Iterable[Any]) -> Iterator[Any]:
    """Yield the items of a stream, with records gathered into tables."""
    for is_record, run in itertools.groupby(items, _is_record):
        if is_record:
            for records in itertools.batched(map(dict, run), QUERY_ROWS, strict=False):
                yield to_table(list(records))
        else:
            yield from (to_table(item) if are_records(item) else item for item in run)


def _is_record(value: Any) -> bool:
    """Tell a record, which has a single value somewhere, from a dict of columns."""
    if not isinstance(value, Mapping):
        return False
    return any(
        isinstance(each, str | bytes) or not hasattr(each, "__len__") for each in value.values()
    )


def _column(values: Any) -> Column:
    import pyarrow as pa

    if library(values) == ("pandas", "Categorical"):
        return pa.array(values.as_ordered())
    if library(values)[1] == "Series":
        values = series_column(values)
    if is_arrow(values):
        return values
    if not isinstance(values, np.ndarray):
        return to_arrow(np.fromiter(values, object, len(values)))
    if values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(to_arrow(values.ravel()), values.shape[1])
    return to_arrow(values)
