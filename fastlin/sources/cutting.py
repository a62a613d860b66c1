"""Cutting columns into chunks, converting only what a kernel cannot read in place."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlin.errors import DataError
from fastlin.sources.chunk import DROP_HINT, Array, Chunk, Coded, Place, Schema, batch_rows
from fastlin.sources.columns import Column, as_labels, as_numbers, is_readable, length, unwrapped
from fastlin.sources.roles import Roles

CHUNK_CELLS = 1 << 22  # values in a chunk that may have to be converted or loaded
_EPSILONS = {"float16": 2.0**-10, "halffloat": 2.0**-10, ">f4": 2.0**-23}  # of what is widened


class Columns(NamedTuple):
    """Columns in the schema's order. The features, or the targets, may be one 2-D array."""

    features: list[Column]
    y: list[Column]
    weight: Column | None
    groups: Column | None
    groups_name: str


def cut(columns: Columns, schema: Schema, roles: Roles, place: Place) -> Iterator[Chunk]:
    """Yield the rows as one chunk if kernels can read them as they are, and else in windows."""
    X, labelled, n_rows = columns.features, [], length(columns.features[0])
    if columns.y and (n_targets := length(columns.y[0])) != n_rows:
        raise DataError(f"X has {n_rows} rows but y has {n_targets}: their samples must agree")
    if schema.categorical:
        by_name = dict(zip(schema.features, X, strict=True))
        X, labelled = (
            [by_name[name] for name in names] for names in (schema.numeric, schema.categorical)
        )
    X = list(map(unwrapped, X))
    y = list(map(unwrapped, columns.y))
    weight = unwrapped(columns.weight)
    weight_name = roles.weight or "sample_weight"
    plain = not (labelled or roles.drop or roles.na_values) and columns.groups is None
    if plain and all(map(is_readable, X + y)) and (weight is None or is_readable(weight)):
        yield Chunk(schema, X, y, weight, [], None, n_rows, range(n_rows), place, 0.0, weight_name)
        return

    kinds = {str(getattr(part, "dtype", None) or part.type) for part in X}
    coarsest = max((_EPSILONS.get(kind, 0.0) for kind in kinds), default=0.0)
    for rows in _windows(columns.features[0], len(schema.features) + len(schema.targets)):
        at, size = place.skip(rows.start), rows.stop - rows.start
        chunk = Chunk(
            schema,
            _numbers(X, schema.numeric, rows, roles, at),
            _numbers(y, schema.targets, rows, roles, at),
            None if weight is None else _numbers([weight], (weight_name,), rows, roles, at)[0],
            [as_labels(column[rows], roles.na_values) for column in labelled],
            None if columns.groups is None else as_labels(columns.groups[rows], roles.na_values),
            size,
            range(size),
            at,
            coarsest,
            weight_name,
        )
        if roles.drop and (missing := _incomplete(chunk)).any():
            chunk.rows = np.flatnonzero(~missing)
        for name, coded in zip(schema.categorical, chunk.categories, strict=True):
            _require_labels(chunk, coded, name, f". {DROP_HINT}")
        if chunk.groups:
            _require_labels(chunk, chunk.groups, columns.groups_name, "")
        yield chunk


def _numbers(
    blocks: list[Column], names: tuple[str, ...], rows: slice, roles: Roles, place: Place
) -> list[Array]:
    arrays = []
    for k, block in enumerate(blocks):
        values = as_numbers(block[rows], names[k : k + 1] if len(blocks) > 1 else names, place)
        for code in roles.na_values:
            if not isinstance(code, str) and (hits := values == code).any():
                values = np.where(hits, np.nan, values)
        arrays.append(values)
    return arrays


def _incomplete(chunk: Chunk) -> Array:
    missing = np.zeros(chunk.length, bool)
    for array in (*chunk.X, *chunk.y, chunk.weight):
        if array is not None and array.dtype.kind == "f":
            missing |= np.isnan(array) if array.ndim == 1 else np.isnan(array).any(axis=1)
    for coded in chunk.categories:
        missing |= coded.indices < 0
    return missing


def _require_labels(chunk: Chunk, coded: Coded, name: str, hint: str) -> None:
    if (absent := chunk.in_use(coded.indices) < 0).any():
        cell = chunk.place.cell(chunk.rows[absent.argmax()], name)
        raise DataError(f"{cell}: the label is missing{hint}")


def _windows(column: Column, n_columns: int) -> Iterator[slice]:
    """Cut rows where the storage does, so that slices need no copy and blocks are read once."""
    n_rows, size = length(column), max(256, batch_rows(n_columns, CHUNK_CELLS))
    edges, stored = [0], getattr(column, "chunks", None)
    if isinstance(stored, tuple):  # HDF5 or Zarr
        size = size if stored[0] > 8 * size else max(1, size // stored[0]) * stored[0]
    elif stored:
        for edge in itertools.accumulate(map(len, stored)):
            if edge - edges[-1] >= size // 16:
                edges.append(edge)
    for start, stop in itertools.pairwise([*edges, n_rows]):
        for top in range(start, stop, size):
            yield slice(top, min(top + size, stop))
