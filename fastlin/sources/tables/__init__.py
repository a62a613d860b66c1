"""The tables of each library, as named columns that share their memory."""

from typing import Any

from fastlin.sources.columns.column import Column
from fastlin.sources.libraries import library
from fastlin.sources.place import Place
from fastlin.sources.tables import arrow, duckdb, pandas, polars
from fastlin.sources.tables.table import Table

_OPENERS = {"pandas": pandas.open_frame, "polars": polars.open_frame, "duckdb": duckdb.open_query}


def open_table(table: Any, place: Place) -> Table:
    """Describe a table in memory, a lazy query or an Arrow stream."""
    return _OPENERS.get(library(table)[0], arrow.open_table)(table, place)


def series_column(series: Any) -> Column:
    """Return a pandas or Polars series as a NumPy or Arrow array."""
    return polars.column(series) if library(series)[0] == "polars" else pandas.column(series)
