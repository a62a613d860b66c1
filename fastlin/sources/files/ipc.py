"""Arrow IPC files and streams."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from fastlin.sources.files.file import File
from fastlin.sources.place import Place
from fastlin.sources.tables.arrow import arrow_table, gathered, register_pandas_types
from fastlin.sources.tables.table import Table


def open_file(file: File, place: Place) -> Table:
    """Describe an Arrow IPC file, which is also called Feather."""
    schema = pa.ipc.open_file(file.open(ranges=[])).schema
    register_pandas_types(schema)

    def batches(names: list[str]) -> Iterator[Any]:
        options = pa.ipc.IpcReadOptions(included_fields=sorted(map(schema.get_field_index, names)))
        reader = pa.ipc.open_file(file.open(ranges=[]), options=options)
        return gathered(map(reader.get_batch, range(reader.num_record_batches)))

    return _with_estimate(arrow_table(schema, batches, place), file)


def open_stream(file: File, place: Place) -> Table:
    """Describe a file that holds an Arrow IPC stream."""
    schema = pa.ipc.open_stream(file.open(ranges=[])).schema
    table = arrow_table(schema, lambda _: gathered(pa.ipc.open_stream(file.open())), place)
    return _with_estimate(table, file)


def _with_estimate(table: Table, file: File) -> Table:
    return table._replace(estimate_rows=lambda: (file.size or 0) // 8 // len(table.names))
