"""Cutting columns into chunks, converting only what a kernel cannot read in place."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.sources.chunk import Array, Chunk, Encoded, batch_rows, missing_value
from fastlin.sources.columns.column import Column, is_readable, length, unwrapped
from fastlin.sources.columns.labels import LabelReader
from fastlin.sources.columns.not_numbers import NotNumbersError
from fastlin.sources.columns.numbers import as_numbers, decoded, is_numeric
from fastlin.sources.columns.sparse import SparsePart, is_sparse
from fastlin.sources.place import Place
from fastlin.sources.roles import Request, Roles
from fastlin.sources.schema import Schema

if TYPE_CHECKING:
    from fastlin.sources.columns.number_format import NumberFormat


class Columns(NamedTuple):
    """Columns in the schema's order. A run of features, or the targets, may be one 2-D array."""

    features: list[Column]
    y: list[Column]
    weight: Column | None
    groups: dict[str, Column]
    auxiliary: dict[str, Column]
    kept: dict[str, Column]
    empty_rows: Array | None = None  # marks rows of a file that hold nothing at all

    @property
    def first(self) -> Column:
        """A column that is sure to be there."""
        return self.features[0] if self.features else next(iter(self.auxiliary.values()))

    def with_others_at(self, rows: slice) -> Columns:
        """Return the columns with only some rows of those that were given apart from the table."""
        return self._replace(
            y=[column[rows] for column in self.y],
            weight=None if self.weight is None else self.weight[rows],
            groups={name: column[rows] for name, column in self.groups.items()},
        )


class Cutter:
    """Makes the chunks of one pass."""

    def __init__(self, roles: Roles, request: Request) -> None:
        self.roles = roles
        self.is_fitting = request.fitting
        self.survey = request.survey
        self.weight_name = roles.weight or "sample_weight"
        self.label_readers: dict[tuple[str, bool], LabelReader] = {}
        # A second pass must keep the rows of the first, whether or not they have a cluster.
        is_second_pass = request.target and not request.fitting
        self.drops_groups = roles.drop and (not is_second_pass or bool(roles.groups))

    def cut(self, columns: Columns, schema: Schema, place: Place) -> Iterator[Chunk]:
        """Yield the rows as one chunk if kernels can read them as they are, and else in windows."""
        first = columns.first
        n_rows = length(first)
        X = list(map(unwrapped, columns.features))
        y = list(map(unwrapped, columns.y))
        weight = unwrapped(columns.weight)
        numeric = X + y if weight is None else [*X, *y, weight]
        has_labels = schema.categorical or columns.groups or columns.auxiliary or columns.kept
        has_codes = bool(self.roles.na_values.labels)
        may_skip_rows = self.roles.drop or has_codes or columns.empty_rows is not None
        if not has_labels and not may_skip_rows and all(map(is_readable, numeric)):
            yield Chunk(
                schema=schema,
                X=_joined_if_short(X),
                y=y,
                weight=weight,
                length=n_rows,
                rows=range(n_rows),
                place=place,
                weight_name=self.weight_name,
            )
            return
        columns = columns._replace(features=X, y=y, weight=weight)
        n_columns = len(schema.columns) + len(schema.targets)
        is_whole = any(map(is_sparse, X))  # as conversion leaves it sparse
        for rows in [slice(0, n_rows)] if is_whole else _windows(unwrapped(first), n_columns):
            yield self._convert(columns, rows, schema, place.skip(rows.start))

    def _convert(self, columns: Columns, rows: slice, schema: Schema, place: Place) -> Chunk:
        X = columns.features
        labelled = {}
        if schema.categorical:
            firsts = (names[0] for names in _names_of(X, schema.features))
            by_name = dict(zip(firsts, X, strict=True))
            X = [block for name, block in by_name.items() if name not in schema.categorical]
            by_name |= columns.auxiliary
            labelled = {name: by_name[name] for name in schema.categorical}
        X_names = _names_of(X, schema.numeric)
        part = None
        if any(map(is_sparse, X)):
            part, X, X_names = SparsePart.taken_from(X, X_names, self.roles.na_values)
        auxiliary = {
            name: unwrapped(column)
            for name, column in columns.auxiliary.items()
            if name not in labelled
        }
        weight = [] if columns.weight is None else [columns.weight]
        names = [
            *X_names,
            *_names_of(columns.y, schema.targets),
            *((name,) for name in auxiliary),
            *_names_of(weight, (self.weight_name,)),
        ]
        blocks = [block[rows] for block in (*X, *columns.y, *auxiliary.values(), *weight)]
        numbers, epsilons = self._numbers(blocks, names, place)
        arrays = [np.asarray(values) for values in numbers]
        size = rows.stop - rows.start
        chunk = Chunk(
            schema=schema,
            X=arrays[: len(X)],
            y=arrays[len(X) : len(X) + len(columns.y)],
            weight=arrays[-1] if weight else None,
            categories=self._labels(labelled, rows, keep_order=self.is_fitting),
            auxiliary=dict(zip(auxiliary, arrays[len(X) + len(columns.y) :], strict=False)),
            groups=self._labels(columns.groups, rows, keep_order=False),
            kept={name: column[rows] for name, column in columns.kept.items()},
            length=size,
            rows=range(size),
            place=place,
            given_epsilons=epsilons[: len(X)],
            weight_name=self.weight_name,
        )
        skipped = None if columns.empty_rows is None else columns.empty_rows[rows]
        if self.roles.drop:
            skipped = self._incomplete(chunk, numbers)
            if part:
                skipped |= part.rows_with_gaps()
        if skipped is not None and skipped.any():
            chunk.mask = ~skipped
            chunk.rows = np.flatnonzero(chunk.mask)
        if not self.roles.drop and any(map(np.ma.isMaskedArray, numbers)):
            _refuse_gaps(chunk, numbers, names)
        self._require_labels(chunk)
        return part.added_to(chunk, self.survey) if part else chunk

    def as_numbers(self, name: str, text: Column, place: Place) -> Array:
        """Return a column of text as numbers, in the file's own notation."""
        try:
            return self._numbers([text], [(name,)], place)[0][0]
        except NotNumbersError as error:
            raise error.explained(set(), is_scan=True) from None

    def _labels(
        self, columns: dict[str, Column], rows: slice, keep_order: bool
    ) -> dict[str, Encoded]:
        encoded = {}
        for name, column in columns.items():
            reader = LabelReader(self.roles.na_values, keep_order=keep_order)
            reader = self.label_readers.setdefault((name, keep_order), reader)
            encoded[name] = reader.read(column[rows])
        return encoded

    def _numbers(
        self, blocks: list[Column], names: list[tuple[str, ...]], place: Place
    ) -> tuple[list[Array], list[float]]:
        """Return the blocks as numbers, and the rounding error of each."""
        blocks = list(map(decoded, blocks))
        texts = {k: block for k, block in enumerate(blocks) if not is_numeric(block)}
        if texts:
            parsed = self._format.convert({names[k][0]: text for k, text in texts.items()}, place)
            for k in texts:
                blocks[k] = parsed[names[k][0]]
        converted = [
            as_numbers(block, block_names, self.roles.na_values, place)
            for block, block_names in zip(blocks, names, strict=True)
        ]
        return [values for values, _ in converted], [epsilon for _, epsilon in converted]

    @functools.cached_property
    def _format(self) -> NumberFormat:
        from fastlin.sources.columns.number_format import NumberFormat

        return NumberFormat(self.roles)

    def _incomplete(self, chunk: Chunk, numbers: list[Array]) -> Array:
        missing = np.zeros(chunk.length, bool)
        for values in numbers:
            if (gaps := _gaps(values)) is not None:
                missing |= gaps if gaps.ndim == 1 else gaps.any(axis=1)
        groups = chunk.groups if self.drops_groups else {}
        for column in (*chunk.categories.values(), *groups.values()):
            if (gaps := column.gaps()) is not None:
                missing |= gaps
        return missing

    def _require_labels(self, chunk: Chunk) -> None:
        if not self.roles.drop and (cell := _first_gap(chunk, chunk.categories)):
            raise missing_value(cell, "the label is missing")
        if cell := _first_gap(chunk, chunk.groups):
            raise DataError(f"{cell}: the label is missing. Fill it in, or fit without such rows")


def _joined_if_short(columns: list[Array]) -> list[Array]:
    """Copy many short columns of one dtype into an array, which is quicker than describing each."""
    if len(columns) < tuning.MANY_COLUMNS:
        return columns
    n_rows = len(columns[0])
    is_short = n_rows <= min(tuning.COPIED_ROWS, tuning.CHUNK_CELLS // len(columns))
    if is_short and {(each.dtype, each.ndim) for each in columns} == {(columns[0].dtype, 1)}:
        return [np.array(columns).T]
    return columns


def _first_gap(chunk: Chunk, columns: Mapping[str, Encoded]) -> str | None:
    """Describe a cell in use that has no label, if there is one."""
    for name, column in columns.items():
        if (gaps := column.gaps()) is not None and len(rows := chunk.rows_where(gaps)):
            return chunk.place.cell(rows[0], name)
    return None


def _names_of(blocks: list[Column], names: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Return the names in each block."""
    if len(blocks) == 1:
        return [names]
    widths = (block.shape[1] if getattr(block, "ndim", 1) == 2 else 1 for block in blocks)
    return [
        names[start:stop] for start, stop in itertools.pairwise([0, *itertools.accumulate(widths)])
    ]


def _gaps(values: Array) -> Array | None:
    """Mark the missing values. Return None if there can be none."""
    is_nan = np.isnan(np.asarray(values)) if values.dtype.kind == "f" else None
    if not np.ma.isMaskedArray(values):
        return is_nan
    mask = np.ma.getmaskarray(values)
    return mask if is_nan is None else mask | is_nan


def _refuse_gaps(chunk: Chunk, numbers: list[Array], names: list[tuple[str, ...]]) -> None:
    """Report the first gap in the rows in use. A kernel would not notice one that is masked."""
    cells = []
    for values, block_names in zip(numbers, names, strict=True):
        if (gaps := _gaps(values)) is not None:
            first = np.argwhere(chunk.in_use(gaps.reshape(chunk.length, -1)))[:1]
            cells += [(chunk.rows[row], block_names[column]) for row, column in first]
    if cells:
        row, name = min(cells, key=lambda cell: cell[0])
        raise missing_value(chunk.place.cell(row, name), "the value is missing or masked")


def _windows(column: Column, n_columns: int) -> Iterator[slice]:
    """Cut rows where the storage does, so that slices need no copy and blocks are read once."""
    size = max(256, batch_rows(n_columns, tuning.CHUNK_CELLS))
    edges = [0]
    stored = getattr(column, "chunks", None)
    if isinstance(stored, tuple):  # HDF5 and Zarr give one length, and xarray those of all chunks
        stored_rows = max(1, int(np.max(stored[0])))
        if stored_rows <= 8 * size:
            size = max(1, size // stored_rows) * stored_rows
    elif stored:
        for edge in itertools.accumulate(map(len, stored)):
            if edge - edges[-1] >= size // 16:
                edges.append(edge)
    for start, stop in itertools.pairwise([*edges, length(column)]):
        for top in range(start, stop, size):
            yield slice(top, min(top + size, stop))
