"""Arrow tables and streams, and what pandas notes in their metadata."""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from fastlin.kernels.tuning import SMALL_CELLS
from fastlin.sources.columns.column import Column, pieces
from fastlin.sources.libraries import is_table
from fastlin.sources.place import Place
from fastlin.sources.tables.table import Table, reading, stored_index


def open_table(table: Any, place: Place) -> Table:
    """Describe an Arrow table, record batch or stream."""
    import pyarrow as pa

    if is_table(table):
        return arrow_table(table.schema, lambda _: [table], place)
    stream = pa.RecordBatchReader.from_stream(table)
    return arrow_table(stream.schema, lambda _: gathered(stream), place)


def arrow_table(
    schema: Any,
    batches: Callable[[list[str]], Iterable[Any]],
    place: Place,
    enums: Collection[str] = (),
    from_parquet: bool = False,
) -> Table:
    """Describe Arrow data. `batches` yields tables that hold at least the columns asked for.

    The dictionaries of the `enums` list their levels in order, whatever their type says.
    """
    import pyarrow as pa

    names = schema.names
    types = zip(names, schema.types, strict=True)
    dictionaries = {name for name, kind in types if isinstance(kind, pa.DictionaryType)}
    of_pandas = schema.pandas_metadata or {}
    were_categorical = {
        column.get("field_name", column["name"])
        for column in of_pandas.get("columns", ())
        if column["pandas_type"] == "categorical"
    }
    index = {name for name in of_pandas.get("index_columns", ()) if isinstance(name, str)}
    polars_enums = (
        {field.name for field in schema if is_polars_enum(field)} if dictionaries else set()
    )
    ordered = dictionaries & were_categorical.union(enums, polars_enums)

    def column(batch: Any, name: str) -> Column:
        return as_ordered(batch.column(name)) if name in ordered else batch.column(name)

    return Table(
        names=names,
        read=reading(batches, column, place),
        place=place,
        # Parquet keeps the dictionaries of strings alone, so only the metadata knows of the others.
        categorical=dictionaries | were_categorical if from_parquet else dictionaries,
        index_columns=stored_index(names) | index,
    )


def is_polars_enum(field: Any) -> bool:
    """Return whether a field was a Polars Enum, which not every version marks as ordered."""
    return any(key.startswith(b"_PL_ENUM_VALUES") for key in field.metadata or ())


def as_ordered(column: Column) -> Column:
    """Return a dictionary column, marked as listing its levels in order."""
    import pyarrow as pa

    parts = [
        pa.DictionaryArray.from_arrays(part.indices, part.dictionary, ordered=True, safe=False)
        for part in pieces(column)
    ]
    return pa.chunked_array(parts) if parts else column


def gathered(batches: Iterable[Any]) -> Iterator[Any]:
    """Join small record batches, each of which would cost as much as a large one."""
    import pyarrow as pa

    pending = []
    cells = 0
    for batch in batches:
        pending.append(batch)
        cells += batch.num_rows * batch.num_columns
        if cells >= SMALL_CELLS:
            yield pa.Table.from_batches(pending)
            pending = []
            cells = 0
    if pending:
        yield pa.Table.from_batches(pending)
