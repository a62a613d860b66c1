"""DuckDB queries."""

from typing import Any

from fastlin.kernels.tuning import QUERY_ROWS
from fastlin.sources.libraries import require_version
from fastlin.sources.place import Place
from fastlin.sources.tables.arrow import arrow_table
from fastlin.sources.tables.table import Table


def open_query(query: Any, place: Place) -> Table:
    """Describe a relation. Only the used columns are computed."""
    import duckdb

    require_version(duckdb, "2.0", "can end a stream of rows early, with no error")

    def batches(names: list[str]) -> Any:
        quoted = ['"{}"'.format(name.replace('"', '""')) for name in names]
        return query.project(", ".join(quoted)).to_arrow_reader(QUERY_ROWS)

    types = zip(query.columns, query.types, strict=True)
    enums = [name for name, kind in types if kind.id == "enum"]
    return arrow_table(query.limit(0).to_arrow_table().schema, batches, place, enums)
