"""A chunk: rows in memory, as arrays that a kernel can read in place."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from fastlin.errors import DataError, scan_option
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.tuning import COPIED_ROWS, MOST_CELLS, TEMPORARY_CELLS
from fastlin.sources.labels import NO_LABELS, Labels
from fastlin.sources.place import Place
from fastlin.sources.schema import Label, Schema
from fastlin.sources.sparse import SparseFeatures

Array = NDArray[Any]


class Encoded(NamedTuple):
    """A column of labels: `labels[indices]`, where an index of -1 is a missing value."""

    labels: Labels  # which may repeat
    indices: Array | None = None  # int32, or None if there is a label for each row
    order: Labels = NO_LABELS  # of the levels, if the column's type gives one

    def all_indices(self) -> Array:
        """Return the indices, even if they only count the rows."""
        return np.arange(len(self.labels), dtype=np.int32) if self.indices is None else self.indices

    def gaps(self) -> Array | None:
        """Mark the rows that have no label. Return None if there are none."""
        if self.indices is None or self.indices.min(initial=0) >= 0:
            return None
        return self.indices < 0

    def label_at(self, row: int) -> Label:
        """Return one row's label."""
        return self.labels[row if self.indices is None else self.indices[row]]

    def present_labels(self) -> Labels:
        """Return the label of each row that has one."""
        if self.indices is None:
            return self.labels
        return Labels.of(dict.fromkeys(self.labels.tolist(self.indices[self.indices >= 0])))

    def take(self, rows: Array) -> Encoded:
        """Return some rows, where -1 stands for a missing value."""
        indices = rows if self.indices is None else np.append(self.indices, np.int32(-1))[rows]
        return Encoded(self.labels, indices, self.order)

    def without(self, is_missing: Array | None) -> Encoded:
        """Return the column with some rows' labels missing."""
        if is_missing is None or not is_missing.any():
            return self
        return Encoded(self.labels, np.where(is_missing, -1, self.all_indices()), self.order)


class Position(NamedTuple):
    """Where a chunk lies in its source. Random folds and shuffles depend on it."""

    partition: int = 0
    chunk: int = 0  # within the partition
    partition_start: int = 0  # the rows in use in earlier partitions, if they have been counted


@dataclass(kw_only=True)
class Chunk:
    """Some rows. `X` holds the numeric features, as arrays of one or more columns.

    With `sparse`, it holds only those that are dense.
    """

    schema: Schema
    X: list[Array]
    sparse: SparseFeatures | None = None
    y: Sequence[Array] = ()
    weight: Array | None = None
    categories: Mapping[str, Encoded] = field(default_factory=dict)
    auxiliary: Mapping[str, Array] = field(default_factory=dict)  # numbers that are not features
    groups: Mapping[str, Encoded] = field(default_factory=dict)  # folds or clusters
    kept: Mapping[str, Any] = field(default_factory=dict)  # columns to pass along as they are
    length: int
    rows: range | Ints  # those in use, in the order to visit them
    mask: Array | None = None  # marks them, from the first to the last, while they are in order
    place: Place = Place()
    position: Position = Position()
    given_epsilons: Sequence[
        Floats | float
    ] = ()  # of the arrays in `X`, if they had to be converted
    weight_name: str = "sample_weight"
    cache: dict[str, Any] = field(default_factory=dict)  # shared by chunks of the same arrays

    def take(self, positions: slice | Ints) -> Chunk:
        """Return the same arrays with only some of the rows in use."""
        rows = self.rows
        if isinstance(positions, slice):
            rows = rows[positions]
        elif isinstance(rows, range):
            rows = positions + rows.start if rows.start else positions
        else:
            rows = rows[positions]
        mask = self.mask if isinstance(positions, slice) else None
        return Chunk(**{**vars(self), "rows": rows, "mask": mask})

    def of_features(self, schema: Schema, positions: Ints) -> Chunk:
        """Return the chunk with only some numeric features, in order. Long ones are not copied."""
        dense = positions
        if self.sparse:
            dense = np.flatnonzero(np.isin(self.sparse.dense_positions, positions))
        starts = np.cumsum([0, *map(width, self.X)])
        arrays = np.searchsorted(starts, dense, side="right") - 1
        X = []
        for k in np.unique(arrays).tolist():
            array = self.X[k].reshape(self.length, -1)
            columns = dense[arrays == k] - starts[k]
            if self.length <= COPIED_ROWS:
                X.append(array[:, columns])
            else:
                X += [array[:, column] for column in columns.tolist()]
        epsilons = np.broadcast_to(self.epsilon, len(self.schema.numeric))[positions]
        sparse = self.sparse and self.sparse.of_columns(positions)
        return replace(self, schema=schema, X=X, sparse=sparse, given_epsilons=[epsilons], cache={})

    def with_weight(self) -> Chunk:
        """Return the chunk without its rows of zero weight."""
        if self.weight is None:
            return self
        weights = self.in_use(self.weight)
        return self if weights.all() else self.take(np.flatnonzero(weights))

    def reweighted(self, weights: Floats) -> Chunk:
        """Return the chunk with other weights for the rows in use, and with no targets."""
        full = np.empty(self.length)  # pages outside those rows are never touched
        full[self.index] = weights
        return Chunk(**{**vars(self), "y": (), "weight": full})

    def segments(self, size: int) -> Iterator[Chunk]:
        """Yield the rows in use, at most `size` at a time."""
        for start in range(0, len(self.rows), size):
            yield self.take(slice(start, start + size))

    def masked_span(self) -> range | None:
        """Return the rows from the first in use to the last, if sums can take `mask` as weights.

        Reading them all is quicker than gathering those in use, unless many are dropped.
        """
        if self.mask is None or self.weight is not None or not len(self.rows):
            return None
        span = range(self.rows[0], self.rows[-1] + 1)
        return span if len(span) <= 2 * len(self.rows) else None

    def rows_where(self, flags: Array) -> Ints:
        """Return the rows in use at which an array of booleans is true."""
        rows = self.rows
        if isinstance(rows, range):
            return rows.start + np.flatnonzero(self.in_use(flags))
        if self.mask is None or not len(rows):
            return rows[flags[rows]]
        span = slice(rows[0], rows[-1] + 1)
        return span.start + np.flatnonzero(flags[span] & self.mask[span])

    def in_use(self, values: Array) -> Array:
        """Return the entries of one of the chunk's arrays at the rows in use."""
        return values[self.index]

    @property
    def index(self) -> slice | Ints:
        """The rows in use, as an index into the chunk's arrays."""
        return slice(self.rows.start, self.rows.stop) if isinstance(self.rows, range) else self.rows

    @property
    def n_dropped(self) -> int:
        """The number of rows that are not in use."""
        return self.length - len(self.rows)

    @property
    def by_column(self) -> bool:
        """Whether a feature's values lie together, rather than a row's."""
        return bool(self.X) and not self.sparse and abs(self.X[0].strides[0]) <= 8

    @property
    def epsilon(self) -> Floats | float:
        """The relative rounding error of the numeric features, as they were given."""
        each = self.given_epsilons or [epsilon_of(part.dtype) for part in self.X]
        if len(each) == 1:
            return each[0]
        return np.array(each).repeat([width(part) for part in self.X])

    def targets(self, shift: Floats | float = 0.0) -> Floats:
        """Return the targets in use minus a shift, one column each."""
        parts = [self.in_use(part).reshape(-1, width(part)) for part in self.y]
        values = (parts[0] if len(parts) == 1 else np.hstack(parts)).astype(np.float64)
        values -= shift
        column = 0
        for part in parts:
            if part.dtype.kind in "iu" and part.itemsize == 8:
                values[:, column : column + width(part)] += rounding_error(part)
            column += width(part)
        return values

    def column(self, name: str) -> Array:
        """Return a numeric column, on all the rows."""
        if name in self.auxiliary:
            return self.auxiliary[name]
        wanted = self.schema.numeric.index(name)
        for position, values in self.dense_columns():
            if position == wanted:
                return values
        assert self.sparse
        return self.sparse.column(wanted)

    def dense_columns(self) -> Iterator[tuple[int, Array]]:
        """Yield each column of `X`, with its position among the numeric features."""
        columns = (each for part in self.X for each in (part.T if part.ndim == 2 else [part]))
        if self.sparse:
            return zip(self.sparse.dense_positions.tolist(), columns, strict=True)
        return enumerate(columns)

    @property
    def dense_names(self) -> tuple[str, ...]:
        """The names of the columns of `X`."""
        names = self.schema.numeric
        return tuple(names[k] for k in self.sparse.dense_positions) if self.sparse else names

    def weights(self) -> Floats:
        """Return the weights of the rows in use."""
        if self.weight is None:
            return np.ones(len(self.rows))
        return self.in_use(self.weight).astype(np.float64)

    def refuse(self, otherwise: str) -> NoReturn:
        """Find and report the bad value that spoilt a result. If there is none, say `otherwise`."""
        arrays = [*self.X, *self.auxiliary.values(), *self.y]
        names = [*self.dense_names, *self.auxiliary, *(self.schema.targets if self.y else ())]
        if self.weight is not None:
            arrays.append(self.weight)
            names.append(self.weight_name)
        if self.sparse:
            rows, columns, values = self.sparse.non_finite()
            for k in np.flatnonzero(np.isin(rows, self.rows))[:1]:
                raise _bad_value(
                    self.place.cell(rows[k], self.schema.numeric[columns[k]]), values[k]
                )
        for segment in self.segments(1 + TEMPORARY_CELLS // len(names)) if names else ():
            values = np.column_stack([segment.in_use(array) for array in arrays])
            bad = ~np.isfinite(values)
            if self.weight is not None:
                bad[:, -1] |= values[:, -1] < 0
            if bad.any():
                row, column = np.argwhere(bad)[0]
                cell = self.place.cell(segment.rows[row], names[column])
                raise _bad_value(cell, values[row, column])
        raise self.place.error(otherwise)


def missing_value(cell: str, cause: str) -> DataError:
    """Return the error for a gap in a column that is used."""
    return DataError(
        f"{cell}: {cause}. To leave such rows out, pass {scan_option('missing', 'drop')}"
    )


def epsilon_of(dtype: np.dtype) -> float:
    """Return the relative error with which a dtype holds a value. Integers are exact."""
    if dtype.kind in "iub":
        return 0.0
    if dtype.kind == "f" and dtype.itemsize < 8:
        return 2.0**-23 if dtype.itemsize == 4 else 2.0**-10
    return 2.0**-52


def batch_rows(n_columns: int, usual_cells: int) -> int:
    """Return how many rows to read at once.

    Each chunk costs a fit the square of its columns, so wide ones get more cells, within a bound.
    """
    return max(usual_cells // n_columns, min(2 * n_columns, MOST_CELLS // n_columns))


def width(array: Array) -> int:
    """Return the number of columns in a one- or two-dimensional array."""
    return array.shape[1] if array.ndim == 2 else 1


def _bad_value(cell: str, value: float) -> DataError:
    if np.isnan(value):
        return missing_value(cell, "the value is missing (NaN)")
    if np.isinf(value):
        return DataError(f"{cell}: the value is infinite ({value})")
    return DataError(f"{cell}: a weight cannot be negative ({value})")


def rounding_error(integers: Array) -> Floats:
    """Return what 64-bit integers lose in becoming float64."""
    low = integers % 2048  # the rest has at most 53 bits
    return ((integers - low).astype(np.float64) - integers.astype(np.float64)) + low
