"""Arrow tables and streams, and what pandas notes in their metadata."""

import importlib.util
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from fastlin.kernels.tuning import SMALL_CELLS
from fastlin.sources.columns.column import Column, pieces
from fastlin.sources.libraries import is_dataset, is_table
from fastlin.sources.place import Place
from fastlin.sources.tables.table import Table, reading, stored_index


def open_table(table: Any, place: Place) -> Table:
    """Describe an Arrow table, record batch, dataset or stream."""
    import pyarrow as pa

    if is_table(table):
        return arrow_table(table.schema, lambda _: [table], place)
    if is_dataset(table):
        scanning = {"batch_readahead": 4, "fragment_readahead": 2}  # which bound its memory
        return arrow_table(
            table.schema, lambda names: gathered(table.to_batches(columns=names, **scanning)), place
        )
    stream = pa.RecordBatchReader.from_stream(table)
    return arrow_table(stream.schema, lambda _: gathered(stream), place, can_peek=False)


def arrow_table(
    schema: Any,
    batches: Callable[[list[str]], Iterable[Any]],
    place: Place,
    enums: Collection[str] = (),
    from_parquet: bool = False,
    can_peek: bool = True,
) -> Table:
    """Describe Arrow data. `batches` yields tables that hold at least the columns asked for.

    The dictionaries of the `enums` list their levels in order, whatever their type says.
    """
    import pyarrow as pa

    names = schema.names
    types = dict(zip(names, schema.types, strict=True))
    dictionaries = {name for name, kind in types.items() if isinstance(kind, pa.DictionaryType)}
    of_pandas = schema.pandas_metadata or {}
    index = {name for name in of_pandas.get("index_columns", ()) if isinstance(name, str)}
    read = reading(batches, column_reader(schema, enums), place)
    lengths = {
        name: getattr(kind, "list_size", None)
        for name, kind in types.items()
        if _holds_numbers(kind)
    }
    return Table(
        names=names,
        read=read,
        place=place,
        # Parquet keeps the dictionaries of strings alone, so only the metadata knows of the others.
        categorical=dictionaries | _were_categorical(schema) if from_parquet else dictionaries,
        index_columns=stored_index(names) | index,
        lists={name: length for name, length in lengths.items() if length or can_peek},
        peek=read,
    )


def column_reader(schema: Any, enums: Collection[str] = ()) -> Callable[[Any, str], Column]:
    """Return what takes a column from a table of this schema, with the order of its levels."""
    import pyarrow as pa

    kinds = enumerate(schema.types)
    dictionaries = [schema[k] for k, kind in kinds if isinstance(kind, pa.DictionaryType)]
    with_order = _were_categorical(schema).union(enums) if dictionaries else set()
    ordered = {
        field.name for field in dictionaries if field.name in with_order or is_polars_enum(field)
    }

    def column(batch: Any, name: str) -> Column:
        return as_ordered(batch.column(name)) if name in ordered else batch.column(name)

    return column


def register_pandas_types(schema: Any) -> bool:
    """Teach Arrow the periods and intervals of pandas. Tell whether the schema needed that."""
    described = (schema.metadata or {}).get(b"pandas", b"")
    needs_pandas = b'"period[' in described or b'"interval[' in described
    if not needs_pandas or not importlib.util.find_spec("pandas"):
        return False
    import pandas as pd
    import pyarrow as pa

    pa.array(pd.PeriodIndex([], freq="D"))  # pandas registers its types on their first use
    return True


def _were_categorical(schema: Any) -> set[str]:
    return {
        column.get("field_name", column["name"])
        for column in (schema.pandas_metadata or {}).get("columns", ())
        if column["pandas_type"] == "categorical"
    }


def _holds_numbers(kind: Any) -> bool:
    """Tell whether a type is that of lists of numbers."""
    import pyarrow as pa

    if not isinstance(kind, pa.FixedSizeListType | pa.ListType | pa.LargeListType):
        return False
    return pa.types.is_floating(kind.value_type) or pa.types.is_integer(kind.value_type)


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
