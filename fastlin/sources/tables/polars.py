"""Polars data frames, lazy frames and series."""

from collections.abc import Iterable
from typing import Any

from fastlin.kernels.tuning import QUERY_ROWS, SMALL_CELLS
from fastlin.runtime.fork import polars_is_safe
from fastlin.sources.chunk import Array
from fastlin.sources.columns.column import Column
from fastlin.sources.columns.labels import to_arrow
from fastlin.sources.libraries import require_version
from fastlin.sources.place import Place
from fastlin.sources.tables.arrow import as_ordered
from fastlin.sources.tables.table import Table, reading, stored_index


def open_frame(frame: Any, place: Place) -> Table:
    """Describe a data frame or a lazy frame."""
    import polars as pl

    types = frame.collect_schema()
    is_lazy = isinstance(frame, pl.LazyFrame)
    position = {name: k for k, name in enumerate(types)}  # a name could be taken for a pattern

    def pieces(names: list[str]) -> Iterable[Any]:
        if not is_lazy:
            return [frame]
        require_version(pl, "1.37.1", "can end a stream of rows early, with no error")
        selected = frame.select(pl.nth([position[name] for name in names]))
        return selected.collect_batches(chunk_size=QUERY_ROWS)

    def matrix() -> Array | None:
        dtypes = set(types.dtypes())
        is_small = frame.height * frame.width <= SMALL_CELLS
        is_uniform = dtypes in ({pl.Float64}, {pl.Float32})
        return frame.to_numpy() if is_small and is_uniform and polars_is_safe() else None

    read = reading(pieces, lambda piece, name: column(piece.get_column(name)), place)
    lists = {name: dtype for name, dtype in types.items() if isinstance(dtype, pl.Array | pl.List)}
    return Table(
        names=types.names(),
        read=read,
        place=place,
        categorical={name for name, dtype in types.items() if dtype in (pl.Categorical, pl.Enum)},
        index_columns=stored_index(types),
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
