"""A filter on the rows, given as a SQL expression that Polars evaluates."""

import contextlib
import itertools
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from fastlin.errors import DataError, option
from fastlin.kernels.jit import Ints
from fastlin.runtime.fork import polars_is_safe
from fastlin.sources.columns.canonical import TRUTH
from fastlin.sources.columns.column import Column, as_arrow, is_arrow, is_text, length, plain
from fastlin.sources.columns.numbers import decoded
from fastlin.sources.place import Place
from fastlin.sources.tables.table import Batch

_QUOTED = re.compile(r"'[^']*'|\"[^\"]*\"|`[^`]*`")
# Rows come a chunk at a time, so these would give each chunk an answer of its own.
_OF_MANY_ROWS = re.compile(
    r"\b(over|select)\b|\b(avg|count|sum|total|min|max|median|first|last|corr|covar\w*|stde?v\w*|"
    r"stddev\w*|var|var_\w+|variance|quantile\w*|\w+_agg|listagg|group_concat|lag|lead|rank|"
    r"dense_rank|row_number|\w+_value)\s*\(",
    re.IGNORECASE,
)
# Takes text and its column's name and place, and returns numbers, or raises `DataError`.
ToNumbers = Callable[[str, Column, Place], Any]


def columns_of(where: str) -> tuple[str, ...]:
    """Check a filter, and return the columns that it reads."""
    if not isinstance(where, str):
        raise ValueError(f"where must be SQL text, such as 'month < 12', not {where!r}")
    if found := _OF_MANY_ROWS.search(_QUOTED.sub("", where)):
        raise ValueError(
            f"{option('where', where)} must judge each row by itself, and {found[0]!r} looks at "
            "others. Work that value out first, and write it in"
        )
    names = tuple(dict.fromkeys(_expression(where).meta.root_names()))
    if not names:
        raise ValueError(f"{option('where', where)} names no column. Single quotes are for text")
    return names


class RowFilter:
    """Filters the batches of one pass.

    Where a file has no types, a column is taken as the first of numbers, truth values, text and
    times that suits both its first values and the expression.
    """

    def __init__(self, where: str, names: tuple[str, ...]) -> None:
        self.where = where
        self.names = names
        self.expression = _expression(where)
        self.readings: dict[str, str] = {}  # that have been settled

    def rows(self, batch: Batch, to_numbers: ToNumbers | None = None) -> Ints:
        """Return the rows that pass. Only a file with no types needs `to_numbers`."""
        import polars as pl

        failure = None
        choices = [self._readings(batch, name, to_numbers) for name in self.names]
        for chosen in itertools.product(*choices):
            frame = pl.DataFrame(
                {name: series for name, (_, series) in zip(self.names, chosen, strict=True)}
            )
            try:
                kept = frame.select(self.expression).to_series()
            except pl.exceptions.PolarsError as error:
                failure = failure or str(error).splitlines()[0]
                continue
            if kept.dtype not in (pl.Boolean, pl.Null) or len(kept) != len(frame):
                failure = failure or "it is not true or false for each row"
                continue
            for name, (reading, series) in zip(self.names, chosen, strict=True):
                if reading and series.null_count() < len(series):
                    self.readings[name] = reading
            return np.flatnonzero(kept.cast(pl.Boolean).fill_null(False).to_numpy())
        raise batch.place.error(f"{option('where', self.where)} cannot be evaluated: {failure}")

    def _readings(
        self, batch: Batch, name: str, to_numbers: ToNumbers | None
    ) -> list[tuple[str, Any]]:
        """Return each way to read a column, with the series that it gives."""
        column = decoded(batch.columns[name])
        if not to_numbers or not is_arrow(column) or not is_text(column):
            return [("", _series(column))]

        def read(reading: str) -> tuple[str, Any]:
            if reading == "numbers":
                return reading, _series(to_numbers(name, column, batch.place))
            return reading, _parsed(_series(column), reading, name, batch.place)

        if name in self.readings:
            return [read(self.readings[name])]
        readings = []
        for reading in ("numbers", "truth values", "text", "times"):
            with contextlib.suppress(DataError):
                readings.append(read(reading))
        return readings


def _parsed(text: Any, reading: str, name: str, place: Place) -> Any:
    import polars as pl

    try:
        if reading == "truth values":
            return text.replace_strict(TRUTH, return_dtype=pl.Boolean)
        if reading == "times":  # in ISO's order, as a guess could swap days and months
            return (
                text.str.replace(r"^(.{10})$", "$1 00:00:00")
                .str.replace("T", " ")
                .str.to_datetime("%Y-%m-%d %H:%M:%S%.f")
            )
    except pl.exceptions.PolarsError:
        raise place.error(
            f"column {name!r} must hold only {reading} for {option('where')}"
        ) from None
    return text


def taken(batch: Batch, rows: Ints) -> Batch:
    """Return some rows of a batch."""
    if len(rows) == length(next(iter(batch.columns.values()))):
        return batch
    columns = {
        name: plain(column).take(rows) if is_arrow(column) else column[rows]
        for name, column in batch.columns.items()
    }
    empty_rows = None if batch.empty_rows is None else batch.empty_rows[rows]
    return Batch(columns, batch.place.take(rows), empty_rows)


def _expression(where: str) -> Any:
    if not polars_is_safe():
        raise DataError(
            f"{option('where')} needs Polars, which hangs in a forked process. "
            "Start processes with the 'spawn' method"
        )
    import polars as pl

    try:
        # The parser stops quietly at the end of an expression, which the brackets make an error.
        return pl.sql_expr(f"({where}\n)")
    except pl.exceptions.PolarsError as error:
        raise ValueError(f"{option('where', where)} is not a SQL expression: {error}") from None


def _series(column: Column) -> Any:
    """Return a column for Polars, to which NaN would otherwise be the largest number."""
    import polars as pl

    series = pl.Series(pl.from_arrow(as_arrow(column)))
    return series.fill_nan(None) if series.dtype.is_float() else series
