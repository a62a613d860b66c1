"""Matching columns to their roles, and cutting them into chunks."""

import difflib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastlin.errors import DataError, listing
from fastlin.sources.arrays import as_array, as_block, as_vector
from fastlin.sources.chunk import DROP_HINT, Chunk, Label, Place, Schema, default_names
from fastlin.sources.columns import Column, as_labels, as_numbers, is_arrow, is_readable, unwrapped
from fastlin.sources.tables import Table, as_matrix, is_table, open_table

CHUNK_CELLS = 1 << 22  # values in a chunk that may have to be converted or loaded


@dataclass(frozen=True)
class Roles:
    """What the user says of the columns."""

    target: tuple[str, ...] = ()
    flat: bool = True
    features: tuple[str, ...] | None = None
    weight: str | None = None
    categorical: dict[str, tuple[Label, ...] | None] = field(default_factory=dict)
    drop: bool = False
    na_values: frozenset[Label] = frozenset()


class Request(NamedTuple):
    """What a pass needs of the data."""

    schema: Schema | None = None  # the columns seen before, which these must match
    fitting: bool = True  # if not, columns that the schema lacks are ignored
    target: bool = True
    groups: str | None = None  # the column of folds or clusters
    owner: str = "the model"


class Reader:
    """One pass over arrays and tables. The first fixes the schema, and the rest must match it."""

    def __init__(self, roles: Roles, request: Request) -> None:
        self.roles, self.request, self.schema = roles, request, request.schema

    @property
    def known_names(self) -> list[str]:
        """Names that a file's header must hold."""
        features = (
            self.schema.features if self.schema and self.schema.named else self.roles.features
        )
        return [*self._target_names(), *(features or ())]

    def table(self, table: Table) -> Iterator[Chunk]:
        """Read a table that holds the target and weights too."""
        roles, request, targets = self.roles, self.request, self._target_names()
        if request.target and not targets:
            raise DataError("the scan has no target. Give one: fastlin.scan(source, target='y')")
        weight = roles.weight if request.target else None
        others = [name for name in (weight, request.groups) if name]
        _require(table, [*targets, *others])
        names = self._features(
            table, targets, roles.flat, {*roles.target, *targets, *others, roles.weight}
        )
        assert self.schema
        if request.target:
            targets = tuple(targets[k] for k in self.schema.target_order(targets, request.fitting))
        used = list(dict.fromkeys([*names, *targets, *others]))
        table.refuse_duplicates(used)
        labels = {*self.schema.categorical, *filter(None, [request.groups])} - {
            *self.schema.numeric,
            *targets,
        }
        for columns, place in table.read(used, labels):
            y = [columns[name] for name in targets]
            yield from self._cut(
                [columns[name] for name in names],
                y,
                columns.get(weight or ""),
                columns.get(request.groups or ""),
                place,
            )

    def arrays(self, X: Any, y: Any, weight: Any, groups: Any, place: Place) -> Iterator[Chunk]:
        """Read features, targets, weights and groups that are given apart."""
        if y is None and self.request.target:
            raise DataError(
                f"{self.request.owner} requires y to be passed, but the target y is None"
            )
        blocks, targets, flat = as_block(y) if self.request.target else ([], (), True)
        if is_table(X):
            table = open_table(X, place)
            names = self._features(table, targets, flat, {self.request.groups})
            used = [*names, *filter(None, [self.request.groups])]
            _require(table, used)
            table.refuse_duplicates(used)
            assert self.schema
            whole = (
                tuple(used) == tuple(table.names) == tuple(names) and not self.schema.categorical
            )
            if whole and (matrix := as_matrix(X)) is not None:
                features = [matrix]
            else:
                columns, _ = next(table.read(used, set()))
                features = [columns[name] for name in names]
                groups = columns[self.request.groups] if self.request.groups else groups
        else:
            features = [self._matrix(as_array(X, "X"), targets, flat)]
        assert self.schema
        if blocks and targets != self.schema.targets:
            order = self.schema.target_order(targets, self.request.fitting)
            blocks = [blocks[k] for k in order] if len(blocks) > 1 else blocks
        n_rows = _length(features[0])
        weight = as_vector(weight, "sample_weight", n_rows) if self.request.target else None
        yield from self._cut(
            features, blocks, weight, as_vector(groups, "the labels", n_rows), place
        )

    def _target_names(self) -> tuple[str, ...]:
        if not self.request.target:
            return ()
        return self.roles.target or (self.request.schema.targets if self.request.schema else ())

    def _matrix(self, X: Column, targets: tuple[str, ...], flat: bool) -> Column:
        if len(X.shape) != 2:
            raise DataError(
                f"X must have two dimensions, but its shape is {X.shape}. Reshape your data: "
                "X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row"
            )
        if not X.shape[1]:
            raise DataError(
                f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
            )
        if self.roles.features or self.roles.categorical or self.request.groups:
            raise DataError("columns can be given by name only if X is a table, but it is an array")
        self.schema = self.schema or Schema(default_names("x", X.shape[1]), targets, False, flat)
        if self.schema.categorical:
            raise DataError(
                "X must be a table, "
                f"to hold the categories {listing(list(self.schema.categorical))}"
            )
        self._check_count(X.shape[1])
        return X

    def _features(
        self, table: Table, targets: tuple[str, ...], flat: bool, taken: set[Any]
    ) -> Sequence[str]:
        """Return the table's name for each feature of the schema, which is made here if need be."""
        roles = self.roles
        offered = roles.features or tuple(name for name in table.names if name not in taken)
        if self.schema is None:
            _require(table, [*offered, *roles.categorical])
            if not offered:
                raise table.place.error("there is no column to use as a feature")
            if unused := [name for name in roles.categorical if name not in offered]:
                raise DataError(
                    f"{listing(unused)} is declared categorical, but is not among the features"
                )
            categorical = {*roles.categorical, *table.dictionaries}
            levels = {name: roles.categorical.get(name) for name in offered if name in categorical}
            self.schema = Schema(offered, targets, table.named, flat, levels)
        if not (self.schema.named and table.named):
            self._check_count(len(offered))
            _require(table, offered)
            return offered
        _require(table, self.schema.features)
        if self.request.fitting and (extra := sorted(set(offered) - set(self.schema.features))):
            raise table.place.error(
                f"the earlier data had no column {listing(extra)}. Choose with features=[...]"
            )
        return self.schema.features

    def _check_count(self, n_features: int) -> None:
        assert self.schema
        if n_features != (expected := len(self.schema.features)):
            raise DataError(
                f"X has {n_features} features, "
                f"but {self.request.owner} is expecting {expected} features as input"
            )

    def _cut(
        self, features: list[Column], y: list[Column], weight: Column, groups: Column, place: Place
    ) -> Iterator[Chunk]:
        schema, roles = self.schema, self.roles
        assert schema
        n_rows = _length(features[0])
        if y and _length(y[0]) != n_rows:
            raise DataError(
                f"X has {n_rows} rows but y has {_length(y[0])}: "
                "their numbers of samples must agree"
            )
        X, labelled = features, []
        if schema.categorical:
            by_name = dict(zip(schema.features, features, strict=True))
            X = [by_name[name] for name in schema.numeric]
            labelled = [by_name[name] for name in schema.categorical]
        X, y, weight = list(map(unwrapped, X)), list(map(unwrapped, y)), unwrapped(weight)
        weight_name = roles.weight or "sample_weight"
        plain = not labelled and groups is None and not roles.drop and not roles.na_values
        if plain and all(map(is_readable, [*X, *y] if weight is None else [*X, *y, weight])):
            yield Chunk(
                schema, X, y, weight, [], None, n_rows, range(n_rows), place, 0.0, weight_name
            )
            return

        halves = [str(getattr(part, "dtype", None) or part.type) for part in X]
        coarsest = (
            2.0**-10
            if {"float16", "halffloat"} & set(halves)
            else 2.0**-23
            if ">f4" in halves
            else 0.0
        )
        for rows in _windows(features[0], len(schema.features) + len(schema.targets)):
            at = place.skip(rows.start)
            weights = [] if weight is None else self._numbers([weight], (weight_name,), rows, at)
            chunk = Chunk(
                schema,
                self._numbers(X, schema.numeric, rows, at),
                self._numbers(y, schema.targets, rows, at),
                weights[0] if weights else None,
                [as_labels(column[rows], roles.na_values) for column in labelled],
                None if groups is None else as_labels(groups[rows], roles.na_values),
                rows.stop - rows.start,
                range(rows.stop - rows.start),
                at,
                coarsest,
                weight_name,
            )
            yield self._without_missing(chunk)

    def _numbers(
        self, blocks: list[Column], names: tuple[str, ...], rows: slice, place: Place
    ) -> list[Any]:
        arrays = [
            as_numbers(block[rows], names[k : k + 1] if len(blocks) > 1 else names, place)
            for k, block in enumerate(blocks)
        ]
        for code in self.roles.na_values:
            if not isinstance(code, str):
                arrays = [
                    np.where(hits, np.nan, a) if (hits := a == code).any() else a for a in arrays
                ]
        return arrays

    def _without_missing(self, chunk: Chunk) -> Chunk:
        if self.roles.drop:
            missing = np.zeros(chunk.length, bool)
            for array in (*chunk.X, *chunk.y, chunk.weight):
                if array is not None and array.dtype.kind == "f":
                    missing |= np.isnan(array) if array.ndim == 1 else np.isnan(array).any(axis=1)
            for coded in chunk.categories:
                missing |= coded.indices < 0
            if missing.any():
                chunk.rows = np.flatnonzero(~missing)
        labelled = [
            *zip(chunk.schema.categorical, chunk.categories, strict=True),
            (self.request.groups or "labels", chunk.groups),
        ]
        for name, labels in labelled:
            if labels and (absent := chunk.in_use(labels.indices) < 0).any():
                hint = "" if labels is chunk.groups else f". {DROP_HINT}"
                raise DataError(
                    f"{chunk.place.cell(chunk.rows[absent.argmax()], name)}: "
                    f"the label is missing{hint}"
                )
        return chunk


def _length(column: Column) -> int:
    return len(column) if is_arrow(column) else column.shape[0]


def _windows(column: Column, n_columns: int) -> Iterator[slice]:
    """Cut rows where the storage does, so that slices need no copy and blocks are read once."""
    n_rows, size = _length(column), max(256, CHUNK_CELLS // n_columns)
    edges, stored = [0], getattr(column, "chunks", None)
    if isinstance(stored, tuple):  # HDF5 or Zarr
        size = max(1, size // stored[0]) * stored[0]
    elif stored:
        for edge in itertools.accumulate(map(len, stored)):
            if edge - edges[-1] >= size // 16:
                edges.append(edge)
    for start, stop in itertools.pairwise([*edges, n_rows]):
        for top in range(start, stop, size):
            yield slice(top, min(top + size, stop))


def _require(table: Table, names: Sequence[str]) -> None:
    present = set(table.names)
    for name in names:
        if name not in present:
            lowered = {other.lower(): other for other in table.names}
            near = difflib.get_close_matches(name.lower(), list(lowered), 1)
            hint = (
                f"Did you mean {lowered[near[0]]!r}?"
                if near
                else f"The columns are {listing(list(table.names))}"
            )
            raise table.place.error(f"there is no column {name!r}. {hint}")
