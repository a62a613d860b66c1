"""`fastlin.scan`: a description of data that is read later, in chunks."""

import collections
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from fastlin.errors import DataError, listing, option
from fastlin.runtime import threads
from fastlin.runtime.urls import StorageOptions
from fastlin.sources.chunk import Chunk
from fastlin.sources.columns.canonical import canonical
from fastlin.sources.columns.missing import MissingValues
from fastlin.sources.files.file import File, are_short
from fastlin.sources.files.find import find_files
from fastlin.sources.files.options import FileOptions
from fastlin.sources.libraries import is_table, library
from fastlin.sources.reader import Reader
from fastlin.sources.roles import Request, Roles
from fastlin.sources.schema import DeclaredLevels, Label
from fastlin.sources.source import Source
from fastlin.sources.streams import SPENT, is_one_shot, read_stream
from fastlin.sources.where import columns_of


class Scan:
    """A description of data, made by `fastlin.scan`."""

    def __init__(
        self, source: Any, roles: Roles, options: FileOptions, storage_options: StorageOptions
    ) -> None:
        self.roles = roles
        self.options = options
        self.spent = False
        paths = source if isinstance(source, list | tuple) else [source]
        is_paths = bool(paths) and all(isinstance(path, str | os.PathLike) for path in paths)
        self.files: list[File] = find_files(paths, storage_options) if is_paths else []
        self.source: Any = None if is_paths else source
        if options.n_rows is not None and not self.files:
            raise DataError("n_rows is for files. Slice the table, or limit the query, instead")

    def __repr__(self) -> str:
        what = listing([file.name for file in self.files], 2) or type(self.source).__name__
        return f"scan({what}, target={listing(self.roles.target) or None})"

    def open(self, request: Request) -> Source:
        """Return the rows, as a pass needs them."""
        if library(self.source)[0] == "dask":
            from fastlin.sources.dask.source import open_frame

            return open_frame(self.source, self.roles, request)

        def expect(n_rows: int) -> None:
            source.expected_rows = n_rows

        def read() -> Iterator[Chunk]:
            reader = Reader(self.roles, request)
            if self.files:
                from fastlin.sources.files.read import read_files

                chunks = read_files(self.files, reader, self.options, expect)
                return chunks if are_short(self.files) else threads.read_ahead(chunks)
            if source.once and self.spent:
                raise DataError(SPENT)
            self.spent = True
            return read_stream(self.source() if callable(self.source) else self.source, reader)

        source = Source(read, once=is_one_shot(self.source))
        source.expected_rows = len(self.source) if is_table(self.source) else None
        return source


def scan(
    source: Any,
    target: str | Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    *,
    exclude: str | Sequence[str] = (),
    weight: str | None = None,
    categorical: Iterable[str] | Mapping[str, Sequence[Label] | None] = (),
    where: str | None = None,
    missing: Literal["raise", "drop"] = "raise",
    na_values: Label | Iterable[Label] = (),
    keep_default_na: bool = True,
    n_rows: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str = "utf-8",
    names: Sequence[str] | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    storage_options: StorageOptions = None,
) -> Scan:
    """Describe data without loading it, to be read in chunks wherever `X` is accepted.

    Parameters
    ----------
    source : path, table, query or iterable
        A path, URL, glob, folder or list of Parquet, Arrow IPC, CSV, JSON Lines, Excel or Stata
        files, or a Delta Lake folder; a pandas, Polars or Arrow table, a dict of columns or a list
        of records; a Polars `LazyFrame`, DuckDB query, Arrow dataset or stream, or Dask data frame;
        an iterable of tables or of `(X, y)` or `(X, y, weight)`; or a function that returns one.
    target : str or list of str, optional
        The column or columns to predict. Prediction needs none.
    features : list of str, optional
        By default, every column that has no other role and is not a stored index.
    exclude : list of str
        Columns to leave out of the features.
    weight : str, optional
        The column of sample weights.
    categorical : list of str, or dict
        Columns to encode as indicators. A dict also fixes each one's levels and their order.
    where : str, optional
        A SQL expression, such as "month < 12". Only the rows for which it is true are read.
    missing : {"raise", "drop"}
        What to do with a row that lacks a value in a used column.
    na_values : number, str or list
        More values that mean "missing". Numbers match by value.
    keep_default_na : bool
        With False, only an empty cell and `na_values` are missing in a text file's labels.
    n_rows : int, optional
        Read at most this many data rows of each file.
    separator, decimal, thousands, encoding : str, optional
        For text that is ambiguous without them.
    names : list of str, optional
        The columns of CSV files that have no header, or the names to use instead of theirs.
    header : bool, optional
        Whether a CSV file has a header, where a line of numbers leaves that in doubt.
    sheet : str, optional
        The sheet of a workbook in which several have the columns.
    storage_options : dict, optional
        Passed to fsspec, for URLs.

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
    if isinstance(na_values, Mapping):
        raise ValueError("na_values holds for every column, so give a list rather than a dict")
    roles = Roles(
        target=_names(target),
        flat=target is None or np.isscalar(target),
        features=_features(features, _names(target), _names(exclude)),
        exclude=_names(exclude),
        weight=None if weight is None else str(weight),
        categorical=declared_levels(categorical),
        where=where,
        filtered_by=() if where is None else columns_of(where),
        drop=missing == "drop",
        na_values=MissingValues.of(_listed(na_values)),
        decimal=decimal,
        thousands=thousands,
    )
    options = FileOptions(
        n_rows=n_rows,
        keep_default_na=keep_default_na,
        separator=separator,
        encoding=encoding,
        names=_names(names),
        header=header,
        sheet=sheet,
    )
    return Scan(source, roles, options, storage_options)


def _features(
    given: Sequence[str] | None, targets: tuple[str, ...], exclude: tuple[str, ...]
) -> tuple[str, ...] | None:
    counts = collections.Counter(targets + _names(given))
    if twice := sorted(name for name, count in counts.items() if count > 1):
        raise DataError(f"{listing(twice)} is listed twice among the target and the features")
    if given is None:
        return None
    excluded = set(exclude)
    features = tuple(name for name in _names(given) if name not in excluded)
    if not features:
        raise DataError(f"there are no features. Without {option('features')}, all columns are")
    return features


def declared_levels(categorical: Any) -> DeclaredLevels:
    """Return the categorical columns, given as names or as a dict of their levels."""
    if not isinstance(categorical, Mapping):
        return dict.fromkeys(_names(categorical))
    declared: DeclaredLevels = {}
    for name, levels in categorical.items():
        labels = dict.fromkeys(map(canonical, _listed(levels)))
        declared[str(name)] = tuple(label for label in labels if label is not None) or None
    return declared


def _names(given: Any) -> tuple[str, ...]:
    return tuple(map(str, _listed(given)))


def _listed(given: Any) -> Iterable[Any]:
    if given is None:
        return ()
    return given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]
