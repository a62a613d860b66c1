"""Matching columns to their roles, by name or by position."""

import difflib
from collections.abc import Iterator, Sequence
from typing import Any

from fastlin.errors import DataError, listing
from fastlin.sources.arrays import as_array, as_block, as_vector
from fastlin.sources.chunk import Chunk, Place, Schema, default_names
from fastlin.sources.columns import Column, length
from fastlin.sources.cutting import Columns, cut
from fastlin.sources.roles import Request, Roles
from fastlin.sources.tables import Table, as_matrix, is_table, open_table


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
        taken = {*roles.target, *targets, *others, roles.weight}
        schema, names = self._features(table, targets, roles.flat, taken)
        if request.target:
            targets = tuple(targets[k] for k in schema.target_order(targets, request.fitting))
        used, groups = list(dict.fromkeys([*names, *targets, *others])), request.groups or ""
        table.refuse_duplicates(used)
        labels = {*schema.categorical, groups}.difference(schema.numeric, targets)
        for found, place in table.read(used, labels):
            features, y = ([found[name] for name in wanted] for wanted in (names, targets))
            columns = Columns(features, y, found.get(weight or ""), found.get(groups), groups)
            yield from cut(columns, schema, roles, place)

    def arrays(self, X: Any, y: Any, weight: Any, groups: Any, place: Place) -> Iterator[Chunk]:
        """Read features, targets, weights and groups that are given apart."""
        request = self.request
        if y is None and request.target:
            raise DataError(f"{request.owner} requires y to be passed, but the target y is None")
        if self.roles.weight:
            raise DataError("weight= names a column, but these chunks are (X, y, weight) tuples")
        blocks, targets, flat = as_block(y) if request.target else ([], (), True)
        if is_table(X):
            schema, features, named_groups = self._frame(X, place, targets, flat)
            groups = groups if named_groups is None else named_groups
        else:
            features = [as_array(X, "X")]
            schema = self._matrix(features[0], targets, flat)
        if blocks and targets != schema.targets:
            order = schema.target_order(targets, request.fitting)
            blocks = [blocks[k] for k in order] if len(blocks) > 1 else blocks
        n_rows, name = length(features[0]), request.groups or "labels"
        weight = as_vector(weight, "sample_weight", n_rows) if request.target else None
        columns = Columns(features, blocks, weight, as_vector(groups, name, n_rows), name)
        return cut(columns, schema, self.roles, place)

    def _frame(
        self, X: Any, place: Place, targets: tuple[str, ...], flat: bool
    ) -> tuple[Schema, list[Column], Column | None]:
        """Return the schema, a table's features, and its column of groups if one is named."""
        table, groups = open_table(X, place), self.request.groups
        schema, names = self._features(table, targets, flat, {groups})
        used = [*names, groups] if groups else list(names)
        _require(table, used)
        table.refuse_duplicates(used)
        if (
            used == list(table.names)
            and not (groups or schema.categorical)
            and (matrix := as_matrix(X, table)) is not None
        ):
            return schema, [matrix], None
        found, _ = next(table.read(used, set()))
        return schema, [found[name] for name in names], found.get(groups or "")

    def _target_names(self) -> tuple[str, ...]:
        if not self.request.target:
            return ()
        return self.roles.target or (self.request.schema.targets if self.request.schema else ())

    def _matrix(self, X: Column, targets: tuple[str, ...], flat: bool) -> Schema:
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
        self._check_count(self.schema, X.shape[1])
        return self.schema

    def _features(
        self, table: Table, targets: tuple[str, ...], flat: bool, taken: set[Any]
    ) -> tuple[Schema, Sequence[str]]:
        """Return the schema, made here if need be, and the table's name for each feature."""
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
            self._check_count(self.schema, len(offered))
            _require(table, offered)
            return self.schema, offered
        _require(table, self.schema.features)
        if self.request.fitting and (extra := sorted(set(offered) - set(self.schema.features))):
            raise table.place.error(
                f"the earlier data had no column {listing(extra)}. Choose with features=[...]"
            )
        return self.schema, self.schema.features

    def _check_count(self, schema: Schema, n_features: int) -> None:
        if n_features != (expected := len(schema.features)):
            raise DataError(
                f"X has {n_features} features, "
                f"but {self.request.owner} is expecting {expected} features as input"
            )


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
