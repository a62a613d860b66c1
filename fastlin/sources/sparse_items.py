"""Joining the short items of a stream of wide, sparse rows.

A chunk costs a fit as much as it has columns, which may be far more than it has entries.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fastlin.kernels import tuning
from fastlin.sources.columns.sparse import compressed, is_matrix
from fastlin.sources.libraries import library


def with_long_items(items: Iterable[Any]) -> Iterator[Any]:
    """Yield the same rows in the same order, with runs of such items as one."""
    run: list[Sequence[Any]] = []
    run_kind = None
    n_entries = 0
    for item in items:
        kind = _kind(item)
        if run and (kind != run_kind or n_entries >= _enough(run[0][0])):
            yield _joined(run)
            run = []
            n_entries = 0
        if kind is None:
            yield item
            continue
        run.append(copy.deepcopy([compressed(item[0]), *item[1:]]))  # its buffers may be refilled
        run_kind = kind
        n_entries += item[0].nnz
    if run:
        yield _joined(run)


def _enough(matrix: Any) -> int:
    return min(tuning.ENTRIES_PER_COLUMN * matrix.shape[1], tuning.MOST_CELLS)


def _kind(item: Any) -> tuple[Any, ...] | None:
    """Return what must agree for items to be joined, or None if this one is to stay as it is."""
    if not (isinstance(item, tuple | list) and item and is_matrix(item[0]) and item[0].ndim == 2):
        return None
    X, *others = item
    if X.shape[1] <= tuning.MOST_SPARSE_TERMS or X.nnz >= _enough(X):
        return None
    are_known = all(
        type(part) is np.ndarray or library(part) == ("pandas", "Series") for part in others
    )
    if not are_known or any(part.shape[:1] != X.shape[:1] for part in others):
        return None
    parts = ((type(part), part.dtype, part.shape[1:], getattr(part, "name", "")) for part in others)
    return X.shape[1], X.dtype, *parts


def _joined(run: list[Sequence[Any]]) -> tuple[Any, ...]:
    import scipy.sparse as sp

    def concatenated(parts: Sequence[Any]) -> Any:
        if isinstance(parts[0], np.ndarray):
            return np.concatenate(parts)
        import pandas as pd

        return pd.concat(parts)

    matrices, *others = zip(*run, strict=True)
    return sp.vstack(matrices, "csr"), *map(concatenated, others)
