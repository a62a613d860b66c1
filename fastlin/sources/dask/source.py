"""A source whose passes are graphs of tasks, run by the user's own scheduler."""

import copy
import dataclasses
import functools
import itertools
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import dask
import numpy as np

from fastlin.errors import DataError, IterationError, TooManyTermsError
from fastlin.kernels.jit import Floats
from fastlin.runtime.settings import Settings
from fastlin.sources.chunk import Chunk, Position
from fastlin.sources.dask.partitions import Inputs, aligned, has_known_rows, is_array, partitions
from fastlin.sources.libraries import is_table
from fastlin.sources.place import Place
from fastlin.sources.reader import Reader
from fastlin.sources.roles import Request, Roles
from fastlin.sources.schema import Schema
from fastlin.sources.source import Mergeable, Source, State, merged
from fastlin.sources.tables import open_table
from fastlin.sources.where import RowFilter

FAN_IN = 8  # of the tree of merges


@dataclass(frozen=True)
class Opener:
    """How a worker turns its partition into a source."""

    roles: Roles | None  # None if the features, targets, weights and groups come apart
    request: Request

    def source(self, inputs: Inputs, place: Place) -> Source:
        """Return one partition as a source."""
        reader = Reader(self.roles or Roles(), self.request)
        if self.roles:
            return Source(lambda: reader.table(open_table(inputs.X, place)))
        return Source(lambda: reader.arrays(*inputs, place))


@dataclass(frozen=True)
class _Progress:
    """A state, and the rows that have been read into it."""

    state: Any = None
    n_read: int = 0
    # Why another solver must take over. A worker that raised it would log a failure.
    refusal: DataError | None = None

    def merge(self, other: _Progress) -> _Progress:
        if refusal := self.refusal or other.refusal:
            return _Progress(refusal=refusal)
        return _Progress(merged(self.state, other.state), self.n_read + other.n_read)


class _Counts(NamedTuple):
    """The rows of positive weight in each partition."""

    by_partition: dict[int, int]

    def update(self, chunk: Chunk) -> _Counts:
        partition = chunk.position.partition
        n_rows = self.by_partition.get(partition, 0) + len(chunk.with_weight().rows)
        return _Counts(self.by_partition | {partition: n_rows})

    def merge(self, other: _Counts) -> _Counts:
        return _Counts(self.by_partition | other.by_partition)


class DaskSource(Source):
    """Dask collections. No rows come to the client."""

    def __init__(self, inputs: Inputs, opener: Opener) -> None:
        super().__init__(self._refuse)
        self.inputs = inputs
        self.opener = opener
        self.starts: list[int] | None = None

    def accumulate[M: Mergeable](
        self, empty: Callable[[Schema], M], start: M | None = None
    ) -> M | None:
        """Build a state for each partition, and merge them in a tree whose shape is fixed."""
        level = [self._task(empty, k) for k in range(len(self._partitions))]
        merge_all = dask.delayed(_merge_all)
        while len(level) > 1:
            level = [merge_all(*parts) for parts in itertools.batched(level, FAN_IN, strict=False)]
        return _Progress(start).merge(self._compute(level[0])).state

    def sequential[S: State](
        self, empty: Callable[[Schema], S], start: S | None = None
    ) -> S | None:
        """Pass the state from each partition's worker to the next."""
        carried = dask.delayed(_Opaque(lambda: _Progress(start)))()
        for k in range(len(self._partitions)):
            carried = self._task(empty, k, carried)
        return self._compute(carried).state

    def map_rows(self, function: Callable[[Source], Floats], schema: Schema) -> Any:
        """Return lazy values: an array for an array, and a series or frame for a frame."""
        X = self.inputs.X
        opener = self.opener
        targets = list(schema.targets)

        def on_block(block: Any) -> Any:
            with Settings(n_jobs=1):
                values = opener.source(Inputs(block), Place()).map_rows(function, schema)
            if not is_table(block):
                return values
            import pandas as pd

            if schema.flat:
                return pd.Series(values, block.index, name=targets[0])
            return pd.DataFrame(values, block.index, targets)

        if not is_array(X):
            meta = (targets[0], "f8") if schema.flat else dict.fromkeys(targets, "f8")
            return X.map_partitions(on_block, meta=meta)
        if schema.flat:
            return X.map_blocks(on_block, meta=np.empty(0), drop_axis=1)
        return X.map_blocks(on_block, meta=np.empty((0, 0)), chunks=(X.chunks[0], (len(targets),)))

    def numbered(self) -> Source:
        """Find each partition's first position, by counting rows unless the sizes are known."""
        if has_known_rows(self.inputs.X) and self.inputs.weight is None:
            sizes = self.inputs.X.chunks[0]
        else:
            counts = self.accumulate(lambda _: _Counts({})) or _Counts({})
            sizes = [counts.by_partition.get(k, 0) for k in range(len(self._partitions))]
        self.starts = [0, *itertools.accumulate(sizes)]
        return self

    @functools.cached_property
    def _partitions(self) -> list[Any]:
        return partitions(self.inputs)

    def _task(self, empty: Callable[[Schema], Any], k: int, *carried: Any) -> Any:
        position = Position(partition=k, partition_start=self.starts[k] if self.starts else 0)
        call = _Opaque(functools.partial(_read_partition, self.opener, empty, position))
        task = dask.delayed(call, name="fastlin")
        return task(self._partitions[k], *carried, dask_key_name=f"fastlin-{call.token}")

    def _compute(self, task: Any) -> _Progress:
        progress: _Progress = task.compute()
        if progress.refusal:
            raise progress.refusal
        self.require_same_rows(progress.n_read)
        return progress

    def _refuse(self) -> Iterator[Chunk]:
        raise DataError(
            "the rows of a Dask collection stay on its workers. Use predict, "
            "which returns a lazy collection"
        )


def open_frame(frame: Any, roles: Roles, request: Request) -> DaskSource:
    """Return a scanned Dask data frame as a source that reads only the used columns."""
    if is_array(frame):
        raise DataError("a Dask array needs no scan: pass it straight to fit")
    if (
        roles.where is not None
    ):  # here, so that lazy predictions get the index of the rows that pass
        frame = frame.map_partitions(_filtered, roles.where, roles.filtered_by, meta=frame._meta)
        roles = dataclasses.replace(roles, where=None, filtered_by=())
    wanted = Reader(roles, request).known_names
    if roles.features or (request.schema and request.schema.named and not request.fitting):
        used = list(dict.fromkeys(filter(None, [*wanted, roles.weight, *request.groups])))
        frame = frame[used] if set(used) <= set(frame.columns) else frame
    return DaskSource(Inputs(frame), Opener(roles, request))


def open_arrays(X: Any, y: Any, weight: Any, groups: Any, request: Request) -> DaskSource:
    """Return Dask features, and the values for their rows, as a source."""
    return DaskSource(aligned(Inputs(X, y, weight, groups)), Opener(None, request))


class _Opaque:
    """A callable that Dask neither hashes nor looks inside."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.token = uuid.uuid4().hex
        self.__name__ = "fastlin"

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)


def _filtered(partition: Any, where: str, names: tuple[str, ...]) -> Any:
    table = open_table(partition, Place())
    table.require(names)
    batch = next(table.read(list(names), set()))
    return partition.iloc[RowFilter(where, names).rows(batch)]


def _read_partition(
    opener: Opener,
    empty: Callable[[Schema], Any],
    position: Position,
    blocks: dict[str, Any],
    before: _Progress = _Progress(),
) -> _Progress:
    if before.refusal:
        return before
    source = opener.source(Inputs(**blocks), Place(f"partition {position.partition}"))
    source.position = position
    # The scheduler already fills the cores. It may rerun a task, so the inputs must not change.
    try:
        with Settings(n_jobs=1):
            state = source.sequential(empty, copy.deepcopy(before.state))
    except (IterationError, TooManyTermsError) as refusal:
        return _Progress(refusal=refusal.with_traceback(None))
    return _Progress(state, before.n_read + (source.n_read or 0))


def _merge_all(*parts: _Progress) -> _Progress:
    return functools.reduce(_Progress.merge, parts)
