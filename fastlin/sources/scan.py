"""`fastlin.scan`, and the one door through which any input becomes a source."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from fastlin.errors import DataError, listing
from fastlin.runtime import threads
from fastlin.sources.arrays import as_array
from fastlin.sources.chunk import Chunk, Place
from fastlin.sources.columns import canonical
from fastlin.sources.csv_header import CsvOptions
from fastlin.sources.files import File, find_files, read_files
from fastlin.sources.reader import Reader
from fastlin.sources.roles import Request, Roles
from fastlin.sources.source import Source
from fastlin.sources.tables import is_table, library, open_table

SPENT = (
    "the iterator has no rows: it is empty, or has been read already. For several passes, give "
    "fastlin.scan a function that returns a new iterator each time"
)
_NO_ROLES = Roles()


class Scan:
    """A description of data, made by `fastlin.scan`."""

    def __init__(self, source: Any, roles: Roles, csv: CsvOptions) -> None:
        self.source, self.roles, self.csv, self.spent = source, roles, csv, False
        paths = source if isinstance(source, list | tuple) else [source]
        is_paths = bool(paths) and all(isinstance(path, str | os.PathLike) for path in paths)
        self.files: list[File] = find_files(paths) if is_paths else []

    def __repr__(self) -> str:
        what = listing([str(file.path) for file in self.files], 2) or type(self.source).__name__
        return f"scan({what}, target={listing(self.roles.target) or None})"

    def open(self, request: Request) -> Source:
        """Return the rows, as a pass needs them."""
        if library(self.source)[0] == "dask":
            from fastlin.sources.dask import open_frame

            return open_frame(self.source, self.roles, request)

        def expect(n_rows: int) -> None:
            source.expected_rows = n_rows

        def read() -> Iterator[Chunk]:
            reader = Reader(self.roles, request)
            if self.files:
                return threads.read_ahead(read_files(self.files, reader, self.csv, expect))
            if source.once and self.spent:
                raise DataError(SPENT)
            self.spent = True
            return _read_stream(self.source() if callable(self.source) else self.source, reader)

        source = Source(read, once=_is_one_shot(self.source))
        source.expected_rows = len(self.source) if is_table(self.source) else None
        return source


def scan(
    source: Any,
    target: str | Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    *,
    weight: str | None = None,
    categorical: Iterable[str] | Mapping[str, Sequence[Any] | None] = (),
    missing: Literal["raise", "drop"] = "raise",
    na_values: Any = (),
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str = "utf-8",
    names: Sequence[str] | None = None,
) -> Scan:
    """Describe data without loading it, to be read in chunks wherever `X` is accepted.

    Parameters
    ----------
    source : path, table, query or iterable
        A path, glob, folder or list of Parquet, Arrow IPC or CSV files (gzipped too); a pandas,
        Polars or Arrow table; a Polars `LazyFrame`, DuckDB query, Arrow stream or Dask data frame;
        an iterable of tables or of `(X, y)` or `(X, y, weight)`; or a function that returns one.
    target : str or list of str, optional
        The column or columns to predict. Prediction needs none.
    features : list of str, optional
        By default, every column that has no other role.
    weight : str, optional
        The column of sample weights.
    categorical : list of str, or dict
        Columns to encode as indicators. A dict also fixes each one's levels and their order.
    missing : {"raise", "drop"}
        What to do with a row that lacks a value in a used column.
    na_values : number, str or list
        More values that mean "missing". Numbers match by value.
    separator, decimal, thousands, encoding : str, optional
        For CSV files that are ambiguous without them.
    names : list of str, optional
        The columns of CSV files that have no header.

    Returns
    -------
    Scan

    Examples
    --------
    >>> import pandas as pd
    >>> frame = pd.DataFrame({"x": [0, 1, 2, None], "y": [1, 3, 5, 7]})
    >>> model = fastlin.LinearRegression().fit(fastlin.scan(frame, "y", missing="drop"))
    >>> model.coef_, model.n_samples_dropped_
    (array([2.]), 1)
    """
    if missing not in ("raise", "drop"):
        raise ValueError(f"missing must be 'raise' or 'drop', not {missing!r}")
    if isinstance(source, np.ndarray):
        raise DataError("an array needs no scan: pass it straight to fit, or scan [(X, y)]")
    declared = (
        categorical if isinstance(categorical, Mapping) else dict.fromkeys(_names(categorical))
    )
    levels = {
        name: None if given is None else tuple(dict.fromkeys(canonical(given)))
        for name, given in declared.items()
    }
    codes = [na_values] if np.isscalar(na_values) else na_values
    roles = Roles(
        _names(target),
        target is None or isinstance(target, str),
        None if features is None else _names(features),
        weight,
        levels,
        missing == "drop",
        frozenset(canonical(codes)),
    )
    used = [*roles.target, *(roles.features or ())]
    if twice := sorted({name for name in used if used.count(name) > 1}):
        raise DataError(f"{listing(twice)} is listed twice among the target and the features")
    if roles.features == ():
        raise DataError("features is empty. Leave it as None to use every other column")
    return Scan(source, roles, CsvOptions(separator, decimal, thousands, encoding, _names(names)))


def open_source(X: Any, y: Any, weight: Any, request: Request, groups: Any = None) -> Source:
    """Return any input of a public method as a source. `groups` are labels for the rows."""
    if isinstance(X, Scan):
        if y is not None or weight is not None or groups is not None:
            raise DataError(
                "a scan brings its own target, weights and labels: give them as column names"
            )
        return X.open(request)
    if not isinstance(X, np.ndarray):
        if library(X)[0] == "dask":
            from fastlin.sources.dask import open_arrays

            return open_arrays(X, y, weight, groups, request)
        X = X if is_table(X) else as_array(X, "X")
    on_disk = not isinstance(X, np.ndarray) and not is_table(X)

    only: list[Chunk] = []  # data that is one chunk is checked once, however many passes follow

    def read() -> Iterator[Chunk]:
        chunks = only or Reader(_NO_ROLES, request).arrays(X, y, weight, groups, Place())
        for chunk in threads.read_ahead(iter(chunks)) if on_disk else chunks:
            only[:] = [chunk] if chunk.length == X.shape[0] else []
            yield chunk

    return Source(read, tuple(X.shape))


def _read_stream(stream: Any, reader: Reader) -> Iterator[Chunk]:
    if is_table(stream):
        yield from reader.table(open_table(stream, Place()))
    elif _is_query(stream):
        yield from threads.read_ahead(reader.table(open_table(stream, Place())))
    elif not isinstance(stream, Iterable) or isinstance(stream, Mapping | bytes):
        raise DataError(
            f"cannot scan a {type(stream).__name__}: it is not a path, a table or a stream"
        )
    else:
        # No reading ahead: a generator may refill one buffer, or be bound to its thread.
        place, item = Place(), None
        for item in stream:
            if is_table(item):
                chunks = reader.table(open_table(item, place))
            elif isinstance(item, tuple | list) and len(item) in (2, 3):
                chunks = reader.arrays(
                    item[0], item[1], item[2] if len(item) == 3 else None, None, place
                )
            else:
                chunks = reader.arrays(item, None, None, None, place)
            for chunk in chunks:
                place = place.skip(chunk.length)
                yield chunk
        if item is None and isinstance(stream, Iterator):
            raise DataError(SPENT)


def _is_query(source: Any) -> bool:
    return hasattr(source, "__arrow_c_stream__") or library(source) == ("polars", "LazyFrame")


def _is_one_shot(source: Any) -> bool:
    if is_table(source) or library(source)[0] in ("duckdb", "polars"):
        return False
    return isinstance(source, Iterator) or _is_query(source)


def _names(given: str | Iterable[str] | None) -> tuple[str, ...]:
    return () if given is None else (given,) if isinstance(given, str) else tuple(map(str, given))
