"""Dask arrays and data frames: each partition is read where it lives, and only results travel."""

from __future__ import annotations

import copy
import dataclasses
import functools
import itertools
import typing
import uuid
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import dask
import numpy as np

from fastlin.errors import DataError
from fastlin.kernels.jit import Floats
from fastlin.runtime.settings import Settings
from fastlin.sources.chunk import Chunk
from fastlin.sources.libraries import library
from fastlin.sources.place import Place
from fastlin.sources.reader import Reader
from fastlin.sources.roles import Request, Roles
from fastlin.sources.source import Source
from fastlin.sources.tables import open_table

T = TypeVar("T")
FAN_IN = 8


@dataclasses.dataclass(frozen=True)
class Opener:
    """How a worker turns its partition into a source."""

    roles: Roles | None  # None if the features, targets, weights and groups come apart
    request: Request

    def chunks(self, blocks: list[Any], index: int | None) -> Iterator[Chunk]:
        """Yield a partition's chunks."""
        place = Place("" if index is None else f"partition {index}")
        reader = Reader(self.roles or Roles(), self.request)
        X, y, weight, groups = blocks
        if self.roles:
            return reader.table(open_table(X, place))
        return reader.arrays(X, y, weight, groups, place)

    def apply(
        self, work: Callable[..., T], index: int, start: int, blocks: list[Any], *state: Any
    ) -> T:
        """Run a pass over one partition, on one thread: the scheduler already fills the cores."""
        source = Source(lambda: self.chunks(blocks, index))
        source.index, source.start = index, start
        with Settings(1):
            # A task may be rerun, so its inputs must not change.
            return work(source, *copy.deepcopy(state))


class DaskSource(Source):
    """A source whose passes are graphs of tasks, run by the user's own scheduler."""

    def __init__(self, collections: list[Any], opener: Opener) -> None:
        super().__init__(self._refuse)
        self.collections, self.opener = collections, opener
        first = collections[0]
        columns = [None if part is None else _partitions(part) for part in collections]
        if any(column is not None and len(column) != first.npartitions for column in columns):
            raise DataError(
                "X, y and the weights must have the same partitions. "
                "Call compute_chunk_sizes() on each"
            )
        self.blocks = [
            [column and column[k] for column in columns] for k in range(first.npartitions)
        ]
        self.starts = [0] * len(self.blocks)

    def reduce(self, work: Callable[[Source], T], merge: Callable[[T, T], T]) -> T:
        """Apply `work` to each partition, and merge the results in a tree whose shape is fixed."""
        level = [self._task(work, k) for k in range(len(self.blocks))]
        while len(level) > 1:
            level = [
                dask.delayed(_merge)(_Opaque(merge), *level[k : k + FAN_IN])
                for k in range(0, len(level), FAN_IN)
            ]
        return level[0].compute()

    def extend(
        self,
        work: Callable[[Source, T | None], T | None],
        merge: Callable[[T, T], T],
        state: T | None,
    ) -> T | None:
        """Build a state for each partition, and merge them all into the given one."""
        added: T | None = self.reduce(lambda part: work(part, None), typing.cast(Any, merge))
        return _merge(merge, state, added)

    def fold(self, work: Callable[[Source, T], T], state: T) -> T:
        """Pass the state from each partition's worker to the next."""
        carried = dask.delayed(_Opaque(lambda: state))()
        for k in range(len(self.blocks)):
            carried = self._task(work, k, carried)
        return carried.compute()

    def numbered(self) -> Source:
        """Find each partition's first position, by counting rows unless the sizes are known."""
        first, _, weight, _ = self.collections
        sizes = first.chunks[0] if _has_known_rows(first) and weight is None else None
        if sizes is None:
            sizes = self.reduce(
                lambda part: [sum(len(chunk.with_weight().rows) for chunk in part)], list.__add__
            )
        self.starts = [0, *itertools.accumulate(sizes)]
        return self

    def predict(
        self, function: Callable[[Source], Floats], targets: tuple[str, ...], flat: bool
    ) -> Any:
        """Return lazy predictions: an array for an array, and a series or frame for a frame."""
        first, apply = self.collections[0], self.opener.apply

        def on_block(block: Any) -> Any:
            values = apply(function, None, 0, [block, None, None, None])  # type: ignore[arg-type]
            if isinstance(block, np.ndarray):
                return values[:, 0] if flat else values
            import pandas as pd

            frame = pd.DataFrame(values, block.index, list(targets))
            return frame[targets[0]] if flat else frame

        if not _is_array(first):
            return first.map_partitions(
                on_block, meta=(targets[0], "f8") if flat else dict.fromkeys(targets, "f8")
            )
        shape = {"drop_axis": 1} if flat else {"chunks": (first.chunks[0], (len(targets),))}
        return first.map_blocks(on_block, meta=np.empty((0,) if flat else (0, 0)), **shape)

    def _task(self, work: Callable[..., Any], k: int, *state: Any) -> Any:
        call = _Opaque(functools.partial(self.opener.apply, work, k, self.starts[k]))
        return dask.delayed(call, name="fastlin")(
            self.blocks[k], *state, dask_key_name=f"fastlin-{call.token}"
        )

    def _refuse(self) -> Iterator[Chunk]:
        raise DataError(
            "the rows of a Dask collection stay on its workers. Use predict, "
            "which returns a lazy collection"
        )


def open_frame(frame: Any, roles: Roles, request: Request) -> DaskSource:
    """Return a scanned Dask data frame as a source that reads only the used columns."""
    if _is_array(frame):
        raise DataError("a Dask array needs no scan: pass it straight to fit")
    wanted = Reader(roles, request).known_names
    if roles.features or (request.schema and request.schema.named and not request.fitting):
        used = list(dict.fromkeys(filter(None, [*wanted, roles.weight, request.groups])))
        frame = frame[used] if set(used) <= set(frame.columns) else frame
    return DaskSource([frame, None, None, None], Opener(roles, request))


def open_arrays(X: Any, y: Any, weight: Any, groups: Any, request: Request) -> DaskSource:
    """Return Dask features and the values for their rows, with whole rows in each partition."""
    if _is_array(X):
        if X.ndim != 2:
            raise DataError(f"X must have two dimensions, but its shape is {X.shape}")
        X = X.rechunk({1: -1})
    return DaskSource(
        [X, *(_aligned(values, X) for values in (y, weight, groups))], Opener(None, request)
    )


class _Opaque:
    """A callable that Dask neither hashes nor looks inside."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.token, self.__name__ = function, uuid.uuid4().hex, "fastlin"

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


def _merge(merge: Callable[[T, T], T], *results: T | None) -> T | None:
    present = [result for result in results if result is not None]
    return functools.reduce(merge, present) if present else None


def _aligned(values: Any, X: Any) -> Any:
    import dask.array as da

    if values is None or (library(values)[0] == "dask" and not _is_array(values)):
        return values
    if not _is_array(values):
        if not _has_known_rows(X):
            raise DataError(
                "the sizes of X's partitions are unknown, "
                "so y and the weights must be Dask collections too"
            )
        values = np.asarray(values)
        values = da.from_array(values, chunks=-1) if values.ndim else da.full(X.shape[0], values)
    if _has_known_rows(X) and _has_known_rows(values):
        if len(values) != len(X):
            raise DataError(
                f"X has {len(X)} rows, but y, the weights or the labels have {len(values)}"
            )
        values = values.rechunk({0: X.chunks[0]})
    return values.rechunk({1: -1}) if values.ndim == 2 else values


def _partitions(collection: Any) -> list[Any]:
    delayed = collection.to_delayed()
    return list(delayed.ravel() if _is_array(collection) else delayed)


def _is_array(collection: Any) -> bool:
    return library(collection) == ("dask", "Array")


def _has_known_rows(collection: Any) -> bool:
    return _is_array(collection) and not np.isnan(collection.shape[0])
