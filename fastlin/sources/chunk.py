"""A chunk of rows, and the names and roles of its columns."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from fastlin.errors import DataError, listing
from fastlin.kernels.jit import Floats, Ints

Label = int | float | str
Array = NDArray[Any]
MOST_CELLS = 1 << 24
DROP_HINT = "To leave such rows out, read the data with fastlin.scan(..., missing='drop')"


@dataclass(frozen=True)
class Schema:
    """The columns that a fit uses."""

    features: tuple[str, ...]
    targets: tuple[str, ...]
    named: bool  # whether the features' names are the user's, rather than x0, x1, ...
    flat: bool  # whether y is one-dimensional
    categorical: dict[str, tuple[Label, ...] | None] = field(default_factory=dict)  # fixed levels

    @property
    def numeric(self) -> tuple[str, ...]:
        """The features that are not categorical."""
        if not self.categorical:
            return self.features
        return tuple(name for name in self.features if name not in self.categorical)

    def target_order(self, names: tuple[str, ...], strict: bool) -> list[int]:
        """Return where each target is among `names`: by name if they agree, else by position."""
        if len(names) != len(self.targets):
            raise DataError(f"y has {len(names)} targets, but {len(self.targets)} were fitted")
        if set(names) == set(self.targets):
            return [names.index(name) for name in self.targets]
        unnamed = default_names("y", len(names)) in (names, self.targets)
        if (strict or len(names) > 1) and not unnamed:
            raise DataError(f"the target is {listing(names)} here, but was {listing(self.targets)}")
        return list(range(len(names)))


@functools.lru_cache(16)
def default_names(prefix: str, count: int) -> tuple[str, ...]:
    """Return the names of columns that have none."""
    return ("y",) if (prefix, count) == ("y", 1) else tuple(f"{prefix}{j}" for j in range(count))


class Coded(NamedTuple):
    """A categorical column: `labels[indices]`, where an index of -1 is a missing value."""

    indices: Array
    labels: list[Label]


class Place(NamedTuple):
    """Where rows came from, for messages."""

    file: str = ""
    first_row: int = 0
    lines: Ints | None = None  # in a text file, the line of each row

    def skip(self, rows: int) -> Place:
        """Return the place that many rows on."""
        return Place(
            self.file, self.first_row + rows, None if self.lines is None else self.lines[rows:]
        )

    def cell(self, row: int, column: str) -> str:
        """Describe one cell."""
        where = f"row {self.first_row + row}" if self.lines is None else f"line {self.lines[row]}"
        return f"{self.file}{', ' * bool(self.file)}{where}, column {column!r}"

    def error(self, message: str) -> DataError:
        """Return an error about the whole file or table."""
        return DataError(f"{self.file}: {message}" if self.file else message)


@dataclass
class Chunk:
    """Rows in memory, as arrays that a kernel can read in place.

    `X` holds the numeric features and `y` the targets, each as arrays of one or more columns.
    """

    schema: Schema
    X: list[Array]
    y: list[Array]
    weight: Array | None
    categories: list[Coded]
    groups: Coded | None  # folds or clusters
    length: int
    rows: range | Ints  # those in use, in the order to visit them
    place: Place
    coarsest: float = 0.0  # the epsilon of features that had to be widened to be read
    weight_name: str = "sample_weight"

    def take(self, positions: slice | Ints) -> Chunk:
        """Return the same arrays with only some of the rows in use."""
        rows = self.rows
        if isinstance(positions, slice):
            rows = rows[positions]
        elif isinstance(rows, range):
            rows = positions + rows.start if rows.start else positions
        else:
            rows = rows[positions]
        return Chunk(**{**vars(self), "rows": rows})

    def with_weight(self) -> Chunk:
        """Return the chunk without its rows of zero weight."""
        if self.weight is None or (weights := self.in_use(self.weight)).all():
            return self
        return self.take(np.flatnonzero(weights))

    def segments(self, size: int) -> Iterator[Chunk]:
        """Yield the rows in use, at most `size` at a time."""
        for start in range(0, len(self.rows), size):
            yield self.take(slice(start, start + size))

    def in_use(self, values: Array) -> Array:
        """Return the entries of one of the chunk's arrays at the rows in use."""
        return values[self.index]

    @property
    def index(self) -> slice | Ints:
        """The rows in use, as an index into the chunk's arrays."""
        return slice(self.rows.start, self.rows.stop) if isinstance(self.rows, range) else self.rows

    @property
    def by_column(self) -> bool:
        """Whether a feature's values lie together, rather than a row's."""
        return bool(self.X) and abs(self.X[0].strides[0]) <= 8

    @property
    def epsilon(self) -> Floats | float:
        """The relative rounding error of the numeric features, as they were given."""
        each = [
            max(self.coarsest, 2.0**-23 if part.dtype.char == "f" else 2.0**-52) for part in self.X
        ]
        if len(each) == 1:
            return each[0]
        return np.array(each).repeat([width(part) for part in self.X])

    def targets(self) -> Floats:
        """Return the targets in use, one column each."""
        parts = [self.in_use(part).reshape(-1, width(part)) for part in self.y]
        return (parts[0] if len(parts) == 1 else np.hstack(parts)).astype(np.float64, copy=False)

    def weights(self) -> Floats:
        """Return the weights of the rows in use."""
        if self.weight is None:
            return np.ones(len(self.rows))
        return self.in_use(self.weight).astype(np.float64)

    def refuse(self, otherwise: str) -> NoReturn:
        """Find and report the bad value that spoilt a result. If there is none, say `otherwise`."""
        weights = [] if self.weight is None else [self.weight]
        names = [
            *self.schema.numeric,
            *self.schema.targets[: sum(map(width, self.y))],
            self.weight_name,
        ]
        for segment in self.segments(1 + (1 << 20) // len(names)):
            values = np.column_stack(
                [segment.in_use(part) for part in (*self.X, *self.y, *weights)]
            )
            bad = ~np.isfinite(values)
            if weights:
                bad[:, -1] |= values[:, -1] < 0
            for row, column in np.argwhere(bad)[:1]:
                value, cell = values[row, column], self.place.cell(segment.rows[row], names[column])
                if np.isnan(value):
                    raise DataError(f"{cell}: the value is missing (NaN). {DROP_HINT}")
                cause = (
                    "the value is infinite" if np.isinf(value) else "a weight cannot be negative"
                )
                raise DataError(f"{cell}: {cause} ({value})")
        raise self.place.error(otherwise)


def batch_rows(n_columns: int, usual_cells: int) -> int:
    """Return how many rows to read at once.

    Each chunk costs a fit the square of its columns, so wide ones get more cells, within a bound.
    """
    return max(usual_cells // n_columns, min(2 * n_columns, MOST_CELLS // n_columns))


def width(array: Array) -> int:
    """Return the number of columns in a one- or two-dimensional array."""
    return array.shape[1] if array.ndim == 2 else 1
