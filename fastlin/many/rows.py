"""A chunk's rows as the lanes read them, and their order by group."""

from collections.abc import Iterator, Sequence

import numpy as np

from fastlin.design.packer import Packer
from fastlin.design.terms import Terms
from fastlin.errors import TOO_LARGE
from fastlin.kernels import pairs, tuning
from fastlin.kernels.jit import Codes, Floats, Ints
from fastlin.kernels.many.sums import Rows
from fastlin.kernels.many.table import copy_rows
from fastlin.runtime import threads
from fastlin.sources.chunk import Array, Chunk, rounding_error
from fastlin.sources.columns.numbers import EXACT_INTEGERS

IN_TURN = np.empty(0, np.int32)
NO_LOW_PARTS = np.empty((0, 0))
LARGEST = 1e90  # of a term or a weight, so that no sum of their products overflows


class RowBuffer:
    """A copy of some chunks' rows in use, as a stream may reuse its own arrays."""

    def __init__(self, terms: Terms, n_expected: int = 0) -> None:
        self.terms = terms
        self.n_expected = n_expected
        self.n_rows = 0
        self._values = np.empty((0, terms.n_inputs))
        self._low = NO_LOW_PARTS

    @property
    def rows(self) -> Rows:
        """The rows so far."""
        return Rows(self._values[: self.n_rows], self._low[: self.n_rows], IN_TURN)

    def append(self, chunk: Chunk) -> RowBuffer:
        """Add a chunk's rows."""
        added = self._reserve(len(chunk.rows), has_weights=chunk.weight is not None)
        _copy(chunk, self.terms, self._values[added])
        self._low[added] = 0.0
        for j, column in _long_integers(chunk, self.terms):
            self._low_parts()[added, j] = rounding_error(column)
        return self

    def extend(self, rows: Rows) -> None:
        """Add another buffer's rows."""
        width = rows.values.shape[1]
        added = self._reserve(len(rows.values), has_weights=width > self.terms.n_inputs)
        self._values[added, :width] = rows.values
        self._values[added, width:] = 1.0
        if len(rows.low):
            self._low_parts()[added, :width] = rows.low

    def _reserve(self, n_added: int, has_weights: bool) -> slice:
        added = slice(self.n_rows, self.n_rows + n_added)
        capacity, width = self._values.shape
        if added.stop > capacity or self.terms.n_inputs + has_weights > width:
            earlier = self.rows
            capacity = max(added.stop, self.n_expected, 2 * self.n_rows)
            self._values = np.empty((capacity, max(width, self.terms.n_inputs + has_weights)))
            self._low = NO_LOW_PARTS
            self.n_rows = 0
            self.extend(earlier)
        self.n_rows = added.stop
        return added

    def _low_parts(self) -> Floats:
        self._low = self._low if len(self._low) else np.zeros(self._values.shape)
        return self._low


def _copy(chunk: Chunk, terms: Terms, out: Floats) -> None:
    packer = Packer(chunk, terms.at_degree(1), np.zeros(terms.n_inputs), packs_sparse=True)
    largest = LARGEST ** (1 / terms.spec.degree)

    def task(slices: threads.Slices) -> bool:
        args = packer.args()
        parts = ((first, last, out[first - packer.rows.start :]) for first, last in slices)
        return all([copy_rows(args, *part, largest) for part in parts])

    if not all(threads.share(task, packer.rows, tuning.sum_row_cost(out.shape[1]))):
        chunk.refuse(f"a value is over {largest:.0e}: {TOO_LARGE}")


def _long_integers(chunk: Chunk, terms: Terms) -> Iterator[tuple[int, Array]]:
    """Yield the inputs that float64 cannot hold, with their positions."""
    targets = ((terms.n_numeric, y.reshape(-1)) for y in chunk.y)
    for j, column in (*chunk.dense_columns(), *targets):
        if column.dtype.kind in "iu" and column.itemsize == 8:
            values = chunk.in_use(column)
            if max(-int(values.min(initial=0)), int(values.max(initial=0))) > EXACT_INTEGERS:
                yield j, values


def joined(arrays: Sequence[Array]) -> Array:
    """Concatenate arrays, with no copy of a single one."""
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def sorted_by(codes: Codes, n_groups: int) -> tuple[Codes, Ints]:
    """Return the rows in order of their group, or none if they are, and where each group starts."""
    starts = np.zeros(n_groups + 1, np.int64)
    pairs.count_rows(codes, starts[1:])
    np.cumsum(starts, out=starts)
    if all((np.diff(part) >= 0).all() for part in (codes[:1000], codes)):
        return IN_TURN, starts
    order = np.empty(len(codes), np.int32)
    rows = np.arange(len(codes), dtype=np.int32)
    nothing = np.empty(0)
    pairs.place(codes, rows, nothing, nothing, starts[:-1].copy(), order, nothing, nothing)
    return order, starts


def cut(starts: Ints, longest: int) -> tuple[Ints, Ints, Ints]:
    """Cut each group's positions into runs. Return their starts, their stops and their groups."""
    counts = -(-np.diff(starts) // longest)
    groups = np.arange(len(counts)).repeat(counts)
    first = starts[groups] + longest * (np.arange(len(groups)) - (counts.cumsum() - counts)[groups])
    return first, np.minimum(first + longest, starts[1:][groups]), groups
