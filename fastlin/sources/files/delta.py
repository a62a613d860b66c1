"""Delta Lake tables, whose log says which files and rows count."""

from typing import Any

import pyarrow as pa

from fastlin.sources.libraries import optional, require_version
from fastlin.sources.place import Place
from fastlin.sources.tables.arrow import arrow_table, gathered
from fastlin.sources.tables.table import Table

_IN_ORDER = {"datafusion.execution.target_partitions": 1}  # or rows come as threads finish


def open_table(folder: str, place: Place) -> Table:
    """Describe the latest version of a table."""
    deltalake = optional("deltalake", f"{folder}: a Delta Lake table")
    require_version(deltalake, "1.8", "is too old for fastlin to read its tables in order")
    try:
        table = deltalake.DeltaTable(folder)
    except deltalake.exceptions.DeltaError as error:
        raise place.error(f"cannot be read as a Delta Lake table: {error}") from None

    def batches(names: list[str]) -> Any:
        stream = table.scan(names, session_config=_IN_ORDER)
        return gathered(pa.RecordBatchReader.from_stream(stream))

    return arrow_table(pa.schema(table.schema().to_arrow()), batches, place)
