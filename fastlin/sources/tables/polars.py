"""Polars data frames, lazy frames and series."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from fastlin.kernels.tuning import QUERY_ROWS, SMALL_CELLS
from fastlin.runtime.fork import polars_is_safe
from fastlin.sources.chunk import Array
from fastlin.sources.columns.column import Column
from fastlin.sources.columns.labels import to_arrow
from fastlin.sources.place import Place
from fastlin.sources.tables.arrow import as_ordered
from fastlin.sources.tables.table import Table, reading, stored_index


def open_frame(frame: Any, place: Place) -> Table:
    """Describe a data frame or a lazy frame."""
    import polars as pl

    is_lazy = isinstance(frame, pl.LazyFrame)
    if is_lazy:
        schema = frame.collect_schema()
        columns, dtypes = schema.names(), schema.dtypes()
    else:
        columns, dtypes = frame.columns, frame.dtypes
    kinds = set(map(type, dtypes))  # far quicker to compare than each column's type

    def pieces(names: list[str]) -> Iterable[Any]:
        if not is_lazy:
            return [frame]
        position = {name: k for k, name in enumerate(columns)}  # a name could look like a pattern
        selected = frame.select(pl.nth([position[name] for name in names]))
        return selected.collect_batches(chunk_size=QUERY_ROWS)

    def matrix() -> Array | None:
        is_small = frame.height * frame.width <= SMALL_CELLS
        is_uniform = kinds in ({pl.Float64}, {pl.Float32})
        if not (is_small and is_uniform and polars_is_safe()):
            return None
        if frame.height == 1:  # `to_numpy` takes five times as long for each column
            return np.array([frame.row(0)], "f8" if pl.Float64 in kinds else "f4")
        return frame.to_numpy()

    read = reading(pieces, lambda piece, name: column(piece.get_column(name)), place)

    def of_kinds(*wanted: type) -> dict[str, Any]:
        pairs = () if kinds.isdisjoint(wanted) else zip(columns, dtypes, strict=True)
        return {name: dtype for name, dtype in pairs if isinstance(dtype, wanted)}

    lists = of_kinds(pl.Array, pl.List)
    return Table(
        names=columns,
        read=read,
        place=place,
        categorical=of_kinds(pl.Categorical, pl.Enum).keys(),
        index_columns=stored_index(columns),
        matrix=matrix,
        lists={
            name: getattr(dtype, "size", None)
            for name, dtype in lists.items()
            if dtype.inner.is_numeric()
        },
        peek=read,
    )


def column(series: Any) -> Column:
    """Return a series as an Arrow array."""
    import polars as pl
    import pyarrow as pa

    if series.dtype == pl.Object:  # Arrow would be given the objects' addresses
        return to_arrow(series.to_numpy())
    if series.dtype in (pl.Int128, pl.UInt128):  # which Arrow has no type for
        return series.cast(pl.String).to_arrow()
    values = pa.chunked_array([part.to_arrow() for part in series.get_chunks() or [series]])
    return as_ordered(values) if series.dtype == pl.Enum else values
