"""The one door through which any input of a public method becomes a source."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fastlin.errors import DataError
from fastlin.runtime import threads
from fastlin.sources.arrays import MOST_GROUPINGS, as_array
from fastlin.sources.chunk import Chunk
from fastlin.sources.columns.sparse import is_matrix
from fastlin.sources.libraries import is_dataset, is_table, library
from fastlin.sources.place import Place
from fastlin.sources.reader import Reader
from fastlin.sources.roles import Request, Roles
from fastlin.sources.scan import Scan
from fastlin.sources.source import Source
from fastlin.sources.tables.records import are_records, to_table

_NO_ROLES = Roles()


def open_source(X: Any, y: Any, weight: Any, request: Request, groups: Any = None) -> Source:
    """Return arrays, a table, a scan or Dask collections as a source.

    `groups` holds labels for each row, or names the columns that do.
    """
    if groups is not None and _are_names(groups, X):
        request = request._replace(groups=(groups,) if isinstance(groups, str) else tuple(groups))
        groups = None
    if isinstance(X, Scan):
        if y is not None or weight is not None or groups is not None:
            raise DataError(
                "a scan brings its own target, weights and labels: give them as column names"
            )
        return X.open(request)
    on_disk = False
    if not isinstance(X, np.ndarray) and not is_table(X):
        if library(X)[0] == "dask":
            from fastlin.sources.dask.source import open_arrays

            return open_arrays(X, y, weight, groups, request)
        if is_dataset(X):
            raise DataError("a dataset is read in chunks, so pass fastlin.scan(dataset, target)")
        X = to_table(X) if are_records(X) else as_array(X, "X")
        on_disk = not (isinstance(X, np.ndarray) or is_table(X) or is_matrix(X))

    whole: list[Chunk] = []  # data that is one chunk is checked once, however many passes follow

    def read() -> Iterator[Chunk]:
        chunks = whole or Reader(_NO_ROLES, request).arrays(X, y, weight, groups, Place())
        for chunk in threads.read_ahead(iter(chunks)) if on_disk else chunks:
            whole[:] = [chunk] if chunk.length == X.shape[0] else []
            yield chunk

    return Source(read, tuple(X.shape))


def _are_names(groups: Any, X: Any) -> bool:
    """Tell a few names from a list with a label for each row."""
    if not isinstance(groups, list | tuple):
        return isinstance(groups, str)
    if not groups or not all(isinstance(name, str) for name in groups):
        return False
    is_not_for_each_row = isinstance(X, Scan) or (is_table(X) and len(groups) != len(X))
    return is_not_for_each_row or len(groups) <= MOST_GROUPINGS
