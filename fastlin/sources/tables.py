"""pandas, Polars and Arrow tables, as named columns that share their memory."""

import collections
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from fastlin.errors import DataTypeError, listing
from fastlin.sources.chunk import Array, Place, default_names
from fastlin.sources.columns import READABLE, Column

LIBRARIES = "pandas", "polars", "pyarrow"
BATCH_ROWS = 1 << 16
SMALL_CELLS = 1 << 18


class Table(NamedTuple):
    """What a table or file holds, and how to read some of its columns, batch by batch."""

    names: Sequence[str]
    dictionaries: Sequence[str]  # the columns whose own type is categorical
    # Takes the columns to read, and those of them that are labels.
    read: Callable[[list[str], set[str]], Iterator[tuple[dict[str, Column], Place]]]
    place: Place = Place()
    named: bool = True
    dtypes: Sequence[Any] = ()  # of a data frame

    def refuse_duplicates(self, used: Sequence[str]) -> None:
        """Raise if a used name could mean two columns."""
        counts = collections.Counter(self.names)
        if twins := sorted({name for name in used if counts[name] > 1}):
            raise self.place.error(
                f"duplicate column names: {listing(twins)}. Rename them, "
                "or for CSV give names=[...]"
            )


def library(value: Any) -> tuple[str, str]:
    """Return the package and name of a value's class, or of the data frame class it extends."""
    return _origin(type(value))  # type: ignore[arg-type]


@functools.cache
def _origin(kind: type) -> tuple[str, str]:
    bases = [
        (base.__module__.partition(".")[0].lstrip("_"), base.__name__) for base in kind.__mro__
    ]
    return next((base for base in bases if base[0] in (*LIBRARIES, "dask")), bases[0])


def is_table(value: Any) -> bool:
    """Tell whether this is a table in memory."""
    package, name = library(value)
    return package in LIBRARIES and name in ("DataFrame", "Table", "RecordBatch")


def open_table(table: Any, place: Place) -> Table:
    """Describe a table in memory, a lazy query or an Arrow stream."""
    package, kind = library(table)
    if package == "pandas":
        return _pandas(table, place)
    if package == "polars":
        import polars as pl

        def frames(names: list[str]) -> Iterator[Any]:
            selected = table.select(pl.nth([position[name] for name in names]))
            lazy = kind == "LazyFrame"
            batches = selected.collect_batches(chunk_size=BATCH_ROWS) if lazy else [selected]
            return (batch.to_arrow() for batch in batches)

        types = table.collect_schema()
        position = {name: k for k, name in enumerate(types)}  # a name could be taken for a pattern
        dictionaries = [name for name, dtype in types.items() if dtype in (pl.Categorical, pl.Enum)]
        return Table(
            types.names(), dictionaries, _reader(frames, place), place, True, types.dtypes()
        )
    if is_table(table):
        return arrow_table(table.schema, lambda _: iter([table]), place)
    if package == "duckdb":
        quoted = {name: '"{}"'.format(name.replace('"', '""')) for name in table.columns}

        def batches(names: list[str]) -> Iterator[Any]:
            query = table.project(", ".join(quoted[name] for name in names))
            return query.to_arrow_reader(BATCH_ROWS)

        return arrow_table(table.limit(0).to_arrow_table().schema, batches, place)
    import pyarrow as pa

    stream = pa.RecordBatchReader.from_stream(table)
    return arrow_table(stream.schema, lambda _: gathered(stream), place)


def arrow_table(schema: Any, batches: Callable[[list[str]], Iterator[Any]], place: Place) -> Table:
    """Describe Arrow data. `batches` yields tables that hold at least the columns asked for."""
    import pyarrow as pa

    # pandas stores its index as a column, which is no feature.
    fields = [field for field in schema if not field.name.startswith("__index_level_")]
    dictionaries = [field.name for field in fields if pa.types.is_dictionary(field.type)]
    return Table([field.name for field in fields], dictionaries, _reader(batches, place), place)


def gathered(batches: Iterator[Any]) -> Iterator[Any]:
    """Join small record batches, each of which would cost as much as a large one."""
    import pyarrow as pa

    pending, cells = [], 0
    for batch in batches:
        pending.append(batch)
        cells += batch.num_rows * batch.num_columns
        if cells >= 1 << 18:
            yield pa.Table.from_batches(pending)
            pending, cells = [], 0
    if pending:
        yield pa.Table.from_batches(pending)


def as_matrix(frame: Any, table: Table) -> Array | None:
    """Return a frame of one dtype as one array, if that is a view or a small copy."""
    package, small = library(frame)[0], frame.shape[0] * frame.shape[1] <= SMALL_CELLS
    if len(dtypes := set(table.dtypes)) != 1:
        return None
    if package == "polars":
        return frame.to_numpy() if small and dtypes.pop().is_float() else None
    if dtypes.pop() not in READABLE:
        return None
    if small or np.may_share_memory(frame.iloc[:1].to_numpy(), frame.iloc[:, 0].to_numpy()):
        return frame.to_numpy()
    return None


def series_column(series: Any) -> Column:
    """Return a pandas or Polars series as a NumPy or Arrow array."""
    if isinstance(series.dtype, np.dtype) and (
        series.dtype in READABLE or series.dtype.kind in "cf"
    ):
        return series.to_numpy()
    if library(series)[0] == "polars":
        return series.to_frame().to_arrow().column(0)
    import pyarrow as pa

    if series.dtype.name == "category" and series.cat.categories.dtype.kind == "O":
        series = series.cat.rename_categories(str)  # intervals, or mixed types
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, TypeError) as error:
        raise DataTypeError(f"column {series.name!r} is sparse or mixes types: {error}") from None


def _reader(batches: Callable[[list[str]], Iterator[Any]], place: Place) -> Any:
    def read(names: list[str], _: set[str]) -> Iterator[tuple[dict[str, Column], Place]]:
        rows = 0
        for batch in batches(names):
            yield {name: batch.column(name) for name in names}, place.skip(rows)
            rows += batch.num_rows

    return read


def _pandas(frame: Any, place: Place) -> Table:
    labels = frame.columns.tolist()
    named = any(isinstance(label, str) for label in labels)
    names = [str(label) for label in labels] if named else default_names("x", len(labels))

    def read(used: list[str], _: set[str]) -> Iterator[tuple[dict[str, Column], Place]]:
        series = {name: column for name, (_, column) in zip(names, frame.items(), strict=True)}
        yield {name: series_column(series[name]) for name in used}, place

    dtypes = frame.dtypes.tolist()
    dictionaries = [
        name
        for name, dtype in zip(names, dtypes, strict=True)
        if dtype.kind == "O" and dtype.name.startswith(("category", "dictionary"))
    ]
    return Table(names, dictionaries, read, place, named, dtypes)
