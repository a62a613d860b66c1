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
) -> Table:
    """Describe Arrow data. `batches` yields tables that hold at least the columns asked for.

    The dictionaries of the `enums` list their levels in order, whatever their type says.
    """
    import pyarrow as pa

    dictionaries = {field.name for field in schema if pa.types.is_dictionary(field.type)}
    ordered = dictionaries & {*enums, *pandas_categoricals(schema)}
    index = (schema.pandas_metadata or {}).get("index_columns", ())

    def column(batch: Any, name: str) -> Column:
        return as_ordered(batch.column(name)) if name in ordered else batch.column(name)

    return Table(
        names=schema.names,
        read=reading(batches, column, place),
        place=place,
        categorical=dictionaries,
        index_columns=stored_index(schema.names)
        | {name for name in index if isinstance(name, str)},
    )


def pandas_categoricals(schema: Any) -> set[str]:
    """Return the columns that were categorical in the pandas frame that a schema came from."""
    columns = (schema.pandas_metadata or {}).get("columns", ())
    return {
        column.get("field_name", column["name"])
        for column in columns
        if column["pandas_type"] == "categorical"
    }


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

    pending, cells = [], 0
    for batch in batches:
        pending.append(batch)
        cells += batch.num_rows * batch.num_columns
        if cells >= SMALL_CELLS:
            yield pa.Table.from_batches(pending)
            pending, cells = [], 0
    if pending:
        yield pa.Table.from_batches(pending)
