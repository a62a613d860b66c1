"""Splitting Dask collections into partitions whose rows belong together."""

from typing import Any, NamedTuple

import dask
import numpy as np

from fastlin.errors import DataError
from fastlin.sources.arrays import as_array
from fastlin.sources.libraries import library

_SHUFFLED_APART = (
    "X, y and the weights were shuffled separately, by a merge, sort or set_index, so their rows "
    "may not pair up. Pass the whole frame to fastlin.scan, or persist it before taking columns"
)


class Inputs(NamedTuple):
    """The arguments of a method: whole collections, or one partition of each."""

    X: Any
    y: Any = None
    weight: Any = None
    groups: Any = None


def aligned(inputs: Inputs) -> Inputs:
    """Return the inputs as collections of whole rows, cut alike where the sizes are known."""
    X = inputs.X
    if is_array(X):
        if X.ndim != 2:
            raise DataError(f"X must have two dimensions, but its shape is {X.shape}")
        X = X.rechunk({1: -1})
    return Inputs(X, *(_cut_like(X, values) for values in inputs[1:]))


def partitions(inputs: Inputs) -> list[Any]:
    """Return, for each partition, what Dask computes to a dict of the fields of `Inputs`."""
    given = {name: part for name, part in inputs._asdict().items() if part is not None}
    if len(given) > 1 and not any(map(is_array, given.values())):
        return _joint_partitions(given)
    columns = [_delayed(part) for part in given.values()]
    if len({len(column) for column in columns}) > 1:
        raise _unequal_partitions()
    _require_same_shuffles(columns)
    return [dict(zip(given, blocks, strict=True)) for blocks in zip(*columns, strict=True)]


def computed(inputs: Inputs) -> Inputs:
    """Return the inputs in memory, with the rows of any Dask collections still paired."""
    lazy = {name: part for name, part in inputs._asdict().items() if library(part)[0] == "dask"}
    are_frames = not any(map(is_array, lazy.values()))
    if are_frames and len({part.npartitions for part in lazy.values()}) == 1:
        import pandas as pd

        blocks = dask.compute(*_joint_partitions(lazy))
        return inputs._replace(
            **{name: pd.concat([each[name] for each in blocks]) for name in lazy}
        )
    _require_same_shuffles(list(map(_delayed, lazy.values())))
    return inputs._replace(**dask.compute(lazy)[0])


def is_array(collection: Any) -> bool:
    """Tell whether this is a Dask array."""
    return library(collection) == ("dask", "Array")


def has_known_rows(collection: Any) -> bool:
    """Tell whether the length of each partition is known."""
    return is_array(collection) and not np.isnan(collection.shape[0])


def _joint_partitions(frames: dict[str, Any]) -> list[Any]:
    """Optimise frames and series as one expression.

    Apart, each would get a shuffle of its own columns, and a shuffle keeps no order of rows.
    """
    import dask.dataframe as dd

    if len({frame.npartitions for frame in frames.values()}) > 1:
        raise _unequal_partitions()
    joint = dd.map_partitions(
        _bundle,
        *frames.values(),
        names=tuple(frames),
        meta=(None, object),
        align_dataframes=False,
        enforce_metadata=False,
    )
    delayed = _delayed(joint)
    n_shuffles = len(_shuffles(delayed))
    if n_shuffles and not any(len(_shuffles(_delayed(f))) >= n_shuffles for f in frames.values()):
        raise DataError(_SHUFFLED_APART)
    return delayed


def _bundle(*blocks: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return dict(zip(names, blocks, strict=True))


def _delayed(collection: Any) -> list[Any]:
    """Return the partitions. There may be fewer than `npartitions`, as Dask joins small reads."""
    delayed = collection.to_delayed()
    return list(delayed.ravel() if is_array(collection) else delayed)


def _require_same_shuffles(columns: list[list[Any]]) -> None:
    if len(set(map(_shuffles, columns))) > 1:
        raise DataError(_SHUFFLED_APART)


def _shuffles(delayed: list[Any]) -> frozenset[str]:
    """Return the keys of the tasks at which a graph's shuffles wait for all their rows."""
    names = (str(key[0] if isinstance(key, tuple) else key) for key in delayed[0].dask)
    return frozenset(name for name in names if name.startswith(("barrier-", "shuffle-barrier-")))


def _cut_like(X: Any, values: Any) -> Any:
    import dask.array as da

    if values is None or (library(values)[0] == "dask" and not is_array(values)):
        return values
    if not is_array(values):
        if not has_known_rows(X):
            raise DataError(
                "the sizes of X's partitions are unknown, "
                "so y and the weights must be Dask collections too"
            )
        values = np.asanyarray(as_array(values, "y"))
        values = da.from_array(values, chunks=-1) if values.ndim else da.full(X.shape[0], values)
    if has_known_rows(X) and has_known_rows(values):
        if len(values) != len(X):
            raise DataError(
                f"X has {len(X)} rows, but y, the weights or the labels have {len(values)}"
            )
        values = values.rechunk({0: X.chunks[0]})
    return values.rechunk({1: -1}) if values.ndim == 2 else values


def _unequal_partitions() -> DataError:
    return DataError(
        "X, y and the weights must have the same partitions. Take them from one frame, "
        "or call compute_chunk_sizes() on each array"
    )
