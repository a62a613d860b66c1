"""The columns that `key=value` folders stand for."""

from collections.abc import Iterator

import pyarrow as pa

from fastlin.sources.columns.canonical import canonical
from fastlin.sources.columns.column import length
from fastlin.sources.schema import Label
from fastlin.sources.tables.table import Batch, Table

HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def with_partitions(table: Table, partitions: dict[str, str]) -> Table:
    """Add a constant column for each folder."""
    added = {key: value for key, value in partitions.items() if key not in table.names}
    if not added:
        return table

    def read(names: list[str], labels: set[str]) -> Iterator[Batch]:
        stored = [name for name in names if name not in added]
        if not stored:  # a column is still needed for its length, and any can be read as labels
            stored = [table.names[0]]
            labels = {table.names[0]}
        for batch in table.read(stored, labels):
            n_rows = length(batch.columns[stored[0]])
            for name in added.keys() & names:
                batch.columns[name] = constant(added[name], n_rows)
            yield batch

    return table._replace(names=[*table.names, *added], read=read)


def value_of(text: str) -> Label | None:
    """Return what a folder's value stands for."""
    if text == HIVE_NULL:
        return None
    label = canonical(text)
    is_too_long = isinstance(label, int) and abs(label) >= 2**63
    return text if is_too_long else label


def constant(text: str, n_rows: int) -> pa.Array:
    """Return a column of a folder's value."""
    value = value_of(text)
    return pa.nulls(n_rows, pa.string()) if value is None else pa.repeat(value, n_rows)
