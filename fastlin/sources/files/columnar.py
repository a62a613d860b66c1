"""Parquet and Arrow IPC files."""

import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from fastlin.kernels.tuning import PARQUET_CELLS
from fastlin.sources.chunk import batch_rows
from fastlin.sources.place import Place
from fastlin.sources.tables.arrow import arrow_table, gathered
from fastlin.sources.tables.table import Table

LEAST_BATCH_ROWS = 1024


def open_parquet(path: Path, place: Place) -> Table:
    """Describe a Parquet file."""
    import pyarrow.parquet as pq

    def open_file() -> Any:
        # Without a buffer size, each column of a row group is read whole, however long it is.
        return pq.ParquetFile(
            path, pre_buffer=False, buffer_size=1 << 16, page_checksum_verification=True
        )

    file = open_file()
    if _register_pandas_types(schema := file.schema_arrow):
        file = open_file()
        schema = file.schema_arrow

    def batches(names: list[str]) -> Iterator[Any]:
        size = max(LEAST_BATCH_ROWS, batch_rows(len(names), PARQUET_CELLS))
        return file.iter_batches(size, columns=names)

    table = arrow_table(schema, batches, place, from_parquet=True)
    return table._replace(estimate_rows=lambda: file.metadata.num_rows)


def open_ipc_file(path: Path, place: Place) -> Table:
    """Describe an Arrow IPC file, which is also called Feather."""
    schema = pa.ipc.open_file(path).schema
    _register_pandas_types(schema)

    def batches(names: list[str]) -> Iterator[Any]:
        options = pa.ipc.IpcReadOptions(included_fields=sorted(map(schema.get_field_index, names)))
        file = pa.ipc.open_file(pa.OSFile(str(path)), options=options)
        return gathered(map(file.get_batch, range(file.num_record_batches)))

    return _with_estimate(arrow_table(schema, batches, place), path)


def open_ipc_stream(path: Path, place: Place) -> Table:
    """Describe a file that holds an Arrow IPC stream."""
    stream = pa.ipc.open_stream(pa.OSFile(str(path)))
    return _with_estimate(arrow_table(stream.schema, lambda _: gathered(stream), place), path)


def _with_estimate(table: Table, path: Path) -> Table:
    n_cells = path.stat().st_size // 8
    return table._replace(estimate_rows=lambda: n_cells // len(table.names))


def _register_pandas_types(schema: Any) -> bool:
    """Teach Arrow the periods and intervals of pandas. Tell whether the schema needed that."""
    described = (schema.metadata or {}).get(b"pandas", b"")
    needs_pandas = b'"period[' in described or b'"interval[' in described
    if not needs_pandas or not importlib.util.find_spec("pandas"):
        return False
    import pandas as pd

    pa.array(pd.PeriodIndex([], freq="D"))  # pandas registers its types on their first use
    return True
