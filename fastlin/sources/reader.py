"""Matching columns to their roles, by name or by position."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fastlin.errors import DataError, listing, option
from fastlin.sources.arrays import (
    Targets,
    as_array,
    as_groupings,
    as_targets,
    as_vector,
    require_same_order,
)
from fastlin.sources.chunk import Chunk
from fastlin.sources.columns.column import Column, length
from fastlin.sources.columns.not_numbers import NotNumbersError
from fastlin.sources.cutting import Columns, Cutter
from fastlin.sources.libraries import is_table
from fastlin.sources.place import Place
from fastlin.sources.roles import Request, Roles
from fastlin.sources.schema import DeclaredLevels, Schema, default_names
from fastlin.sources.tables import open_table
from fastlin.sources.tables.lists import element_names, joined, single, with_elements
from fastlin.sources.tables.table import Batch, Table
from fastlin.sources.where import RowFilter, taken

_NO_TARGETS = Targets([], (), flat=True)


class Reader:
    """One pass over arrays and tables. The first fixes the schema, and the rest must match it."""

    def __init__(self, roles: Roles, request: Request) -> None:
        if request.categorical:
            declared = {name: levels for name, levels in roles.categorical.items() if levels}
            categorical = roles.categorical | request.categorical | declared
            roles = dataclasses.replace(roles, categorical=categorical)
        self.roles = roles
        self.request = request
        self.schema = request.schema
        self.cutter = Cutter(roles, request)
        self.filter = None
        if roles.where is not None:
            self.filter = RowFilter(roles.where, roles.filtered_by)
        self.n_filtered = 0  # the rows that it has left out
        self.elements: dict[str, list[str]] = {}  # the features of each column of lists

    @property
    def known_names(self) -> list[str]:
        """Names that a file's header must hold."""
        if self.schema and self.schema.named:
            return [*self._target_names(), *self.schema.columns]
        named = [*(self.roles.features or ()), *self.request.absorbed, *self.request.interacted]
        return [*self._target_names(), *named]

    def table(self, table: Table) -> Iterator[Chunk]:
        """Read a table that holds the target and weights too."""
        roles = self.roles
        request = self.request
        if self.filter:
            table = self._filtered(table, self.filter)
        table = self._with_elements(table)
        targets = self._target_names()
        if request.target and not targets:
            raise DataError("the scan has no target. Give one: fastlin.scan(source, target='y')")
        weight = roles.weight if request.target else None
        groups = request.groups or roles.groups
        others = [weight, *groups] if weight else groups
        table.require([*targets, *others])
        with_roles = {*roles.target, *targets, roles.weight, *request.groups}
        schema, features = self._features(table, targets, roles.flat, with_roles)
        if request.target:
            targets = tuple(targets[k] for k in schema.target_order(targets, request.fitting))
        used = list(dict.fromkeys([*features, *schema.auxiliary, *targets, *others]))
        labels = {*schema.categorical, *set(groups).difference(schema.columns)} - {*targets, weight}
        kept = self._kept(table, used)
        table.refuse_duplicates(used + kept)
        try:
            for found, place, empty_rows in table.read(used + kept, labels.union(kept)):
                columns = Columns(
                    features=self._blocks([found[name] for name in features]),
                    y=[single(found[name]) for name in targets],
                    weight=found[weight] if weight else None,
                    groups={name: found[name] for name in groups},
                    auxiliary={name: single(found[name]) for name in schema.auxiliary},
                    kept={name: found[name] for name in request.keep},
                    empty_rows=empty_rows,
                )
                yield from self.cutter.cut(columns, schema, place)
        except NotNumbersError as error:
            raise error.explained(self._movable(schema), is_scan=True) from None

    def arrays(self, X: Any, y: Any, weight: Any, groups: Any, place: Place) -> Iterator[Chunk]:
        """Read features, targets, weights and groups that are given apart."""
        request = self.request
        if y is None and request.target:
            raise DataError(f"{request.owner} requires y to be passed, but the target y is None")
        if self.roles.weight or self.filter:
            name = "where" if self.filter else "weight"
            raise DataError(f"{name}= names a column, but these chunks are (X, y, weight) tuples")
        require_same_order(X=X, y=y, sample_weight=weight, labels=groups)
        targets = as_targets(y) if request.target else _NO_TARGETS
        if is_table(X):
            n_rows = len(X)
            schema, batches = self._frame(open_table(X, place), targets)
        else:
            X = as_array(X, "X")
            schema, batches = self._matrix(X, targets), [([X], {})]
            n_rows = length(X)
        y = targets.columns
        if y and targets.names != schema.targets:
            order = schema.target_order(targets.names, request.fitting)
            y = [y[k] for k in order] if len(y) > 1 else y
        if y and (n_targets := length(y[0])) != n_rows:
            raise DataError(f"X has {n_rows} rows but y has {n_targets}: their samples must agree")
        weight = as_vector(weight, "sample_weight", n_rows) if request.target else None
        groupings = as_groupings(groups, n_rows)
        done = 0
        try:
            for features, named in batches:
                columns = Columns(
                    features=features,
                    y=y,
                    weight=weight,
                    groups=groupings,
                    auxiliary={name: single(named[name]) for name in schema.auxiliary},
                    kept={name: named[name] for name in request.keep},
                )
                rows = slice(done, done + length(columns.first))
                if rows.stop - done < n_rows:  # the table came in pieces
                    columns = columns.with_others_at(rows)
                if request.groups:
                    columns = columns._replace(
                        groups={name: named[name] for name in request.groups}
                    )
                yield from self.cutter.cut(columns, schema, place.skip(done))
                done = rows.stop
        except NotNumbersError as error:
            raise error.explained(self._movable(schema), is_scan=False) from None

    def _frame(
        self, table: Table, targets: Targets
    ) -> tuple[Schema, Iterable[tuple[list[Column], dict[str, Column]]]]:
        """Return the schema and, for each piece of a table, its features and its named columns."""
        groups = self.request.groups
        table = self._with_elements(table)
        schema = self.schema
        is_bare = not self.request.fitting and not groups and not self.request.keep
        if (
            is_bare
            and schema
            and schema.named
            and table.named
            and schema.columns == tuple(table.names)
        ):
            features: Sequence[str] = schema.features  # the usual case, which needs no matching
            used = list(table.names)
        else:
            schema, features = self._features(table, targets.names, targets.flat, set(groups))
            used = [*features, *schema.auxiliary, *groups]
            table.require(used)
            used += self._kept(table, used)
            table.refuse_duplicates(used)
        has_others = schema.categorical or schema.auxiliary or groups or self.request.keep
        if used == list(table.names) and not has_others and (matrix := table.matrix()) is not None:
            return schema, [([matrix], {})]
        found = (batch.columns for batch in table.read(used, set()))
        return schema, ((self._blocks([each[name] for name in features]), each) for each in found)

    def _filtered(self, table: Table, rows: RowFilter) -> Table:
        table.require(rows.names)
        table.refuse_duplicates(rows.names)

        def read(names: list[str], labels: set[str]) -> Iterator[Batch]:
            more = [name for name in rows.names if name not in names]
            for batch in table.read(names + more, labels.union(more)):
                chosen = rows.rows(batch, self.cutter.as_numbers if table.is_untyped else None)
                self.n_filtered += length(batch.columns[names[0]]) - len(chosen)
                if len(chosen):
                    yield taken(
                        batch._replace(columns={name: batch.columns[name] for name in names}),
                        chosen,
                    )

        return table._replace(read=read)

    def _with_elements(self, table: Table) -> Table:
        """Replace each column of lists that may be a feature by its elements."""
        if not table.lists:
            return table
        roles = self.roles
        listed = self.schema.columns if self.schema and self.schema.named else roles.features
        wanted = set(table.lists).difference(roles.categorical, roles.exclude, table.categorical)
        if listed:
            wanted &= {*listed, *(name.rpartition("[")[0] for name in listed)}
        if self.schema:
            wanted.difference_update(self.schema.categorical)
        self.elements = element_names(table, wanted)
        return with_elements(table, self.elements) if self.elements else table

    def _blocks(self, features: list[Column]) -> list[Column]:
        return joined(features) if self.elements else features

    def _kept(self, table: Table, used: list[str]) -> list[str]:
        """Return the columns that are read only to be passed along."""
        table.require([name for name in self.request.keep if name not in self.elements])
        return [name for name in self.request.keep if name not in used]

    def _target_names(self) -> tuple[str, ...]:
        if not self.request.target:
            return ()
        return self.roles.target or (self.request.schema.targets if self.request.schema else ())

    def _movable(self, schema: Schema) -> set[str]:
        """Return the columns that the user is still free to leave out or to make categorical."""
        return set() if self.request.schema else set(schema.columns)

    def _matrix(self, X: Column, targets: Targets) -> Schema:
        if len(X.shape) != 2:
            raise DataError(
                f"X must have two dimensions, but its shape is {X.shape}. Reshape your data: "
                "X.reshape(-1, 1) for one feature, or X.reshape(1, -1) for one row"
            )
        if not X.shape[1]:
            raise DataError(
                f"X has 0 feature(s) (shape={X.shape}) while a minimum of 1 is required."
            )
        roles = self.roles
        by_name = roles.features or roles.exclude or roles.categorical or self.request.keep
        if by_name or self.request.groups or self.request.absorbed:
            raise DataError("columns can be given by name only if X is a table, but it is an array")
        if self.schema is None:
            self.schema = Schema(default_names("x", X.shape[1]), targets.names, flat=targets.flat)
            if unknown := sorted(set(self.request.interacted).difference(self.schema.features)):
                raise DataError(
                    f"there is no column {listing(unknown)}. "
                    f"Those of an array are {listing(self.schema.features)}"
                )
        if self.schema.categorical:
            raise DataError(
                f"X must be a table, to hold the categories {listing([*self.schema.categorical])}"
            )
        if self.schema.auxiliary:
            raise DataError(f"X must be a table, to hold {listing(self.schema.auxiliary)}")
        self._require_count(self.schema, X.shape[1])
        return self.schema

    def _features(
        self, table: Table, targets: tuple[str, ...], flat: bool, with_roles: set[str | None]
    ) -> tuple[Schema, Sequence[str]]:
        """Return the schema, made here if need be, and the table's name for each feature."""
        offered = self._offered(table, with_roles)
        if self.schema is None:
            wanted = dict.fromkeys(self.request.absorbed + self.request.interacted)
            auxiliary = tuple(name for name in wanted if name not in offered)
            categorical = self._categorical(table, offered + auxiliary)
            self.schema = Schema(offered, targets, table.named, flat, categorical, auxiliary)
            return self.schema, offered
        features = self.schema.features
        table.require(self.schema.auxiliary)
        if not (self.schema.named and table.named):
            self._require_count(self.schema, len(offered))
            table.require(offered)
            are_numbered = not self.schema.named and not table.named
            return self.schema, features if are_numbered and {*offered} == {*features} else offered
        table.require(features)
        if self.request.fitting and (extra := sorted(set(offered).difference(features))):
            raise table.place.error(
                f"the earlier data had no column {listing(extra)}. "
                f"To leave it out, pass {option('exclude', extra)}"
            )
        return self.schema, features

    def _offered(self, table: Table, with_roles: set[str | None]) -> tuple[str, ...]:
        """Return the features that the user chose or, by default, the columns with no role."""
        roles = self.roles
        auxiliary = self.schema.auxiliary if self.schema else self.request.absorbed
        if roles.features:
            chosen = (name for name in roles.features if name not in auxiliary)
            return tuple(each for name in chosen for each in self.elements.get(name, [name]))
        index = set(table.index_columns).difference(roles.categorical)
        if self.schema:
            index.difference_update(self.schema.features)
        unwanted = with_roles | index | {*roles.exclude, *auxiliary}
        return tuple(name for name in table.names if name not in unwanted)

    def _categorical(self, table: Table, columns: tuple[str, ...]) -> DeclaredLevels:
        """Check the first table against the roles, and return its categorical columns."""
        declared = self.roles.categorical
        table.require([*columns, *declared])
        if not self.roles.features:  # a misspelt name would leave its column in
            table.require(self.roles.exclude)
        if not columns:
            raise table.place.error("there is no column to use as a feature")
        if unused := sorted(set(declared).difference(columns)):
            raise DataError(
                f"{listing(unused)} is declared categorical, but is not among the features"
            )
        categorical = {*declared, *table.categorical, *self.request.absorbed}
        return {name: declared.get(name) for name in columns if name in categorical}

    def _require_count(self, schema: Schema, n_features: int) -> None:
        if n_features != (expected := len(schema.features)):
            raise DataError(
                f"X has {n_features} features, "
                f"but {self.request.owner} is expecting {expected} features as input"
            )
