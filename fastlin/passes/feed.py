"""The one way from a chunk to a kernel."""

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.loads import DTYPES
from fastlin.kernels.pack import Feed
from fastlin.kernels.tiles import COMBINE_STEP, ROW_STEP, STRIP
from fastlin.passes.terms import Terms
from fastlin.runtime.memory import aligned_zeros
from fastlin.sources.chunk import Array, Chunk, width

LEAD = 32
_KINDS = {dtype: kind for kind, dtype in enumerate(DTYPES)} | {
    np.dtype(bool): DTYPES.index(np.dtype("u1"))
}
_IN_TURN, _NO_CODES = np.empty(0, np.int64), np.empty((0, 0), np.int64)


class Feeder:
    """Describes a chunk to the kernels, and gives each thread its own panel.

    The kernels see only addresses, so this object keeps the chunk's memory alive.
    """

    def __init__(self, chunk: Chunk, terms: Terms, shift: Floats, block: int | None = None) -> None:
        self.chunk, self.terms = chunk, terms
        if isinstance(chunk.rows, range):
            self.order, self.rows = _IN_TURN, chunk.rows
        else:
            self.order, self.rows = np.ascontiguousarray(chunk.rows), range(len(chunk.rows))
        self.n_packed = terms.n_dense + (terms.n_targets if chunk.y else 0)
        # By default, a panel stays in the first cache if it can, at the least height that a tile takes.
        block = block or max(1, min(4, 2048 // (COMBINE_STEP * self.n_packed))) * COMBINE_STEP
        self.block = min(block, round_up(max(1, len(self.rows)), ROW_STEP))
        self.pitch = (
            round_up(self.block, COMBINE_STEP) + ROW_STEP
        )  # so that terms do not share cache sets
        self.height = round_up(self.n_packed, STRIP) + 1
        self.shift = np.zeros(self.height)
        self.shift[1 : 1 + terms.n_numeric] = shift[: terms.n_numeric]
        if chunk.y:
            self.shift[terms.n_dense : self.n_packed] = shift[terms.n_numeric :]
        self.weights = 0 if chunk.weight is None else self.height - 1
        weights = [] if chunk.weight is None else _locate([chunk.weight], self.weights)
        self.arrays = np.array(
            [*_locate(chunk.X, 1), *_locate(chunk.y, terms.n_dense), *weights], np.int64
        ).reshape(-1, 6)
        self.codes = _encode(chunk, terms) if chunk.categories else _NO_CODES

    def feed(self, lead: int = LEAD) -> Feed:
        """Return the description, with new room for one thread."""
        index, addresses = np.empty((2, self.pitch + lead), np.int64)
        return Feed(
            self.arrays,
            self.order,
            self.codes,
            self.shift,
            self.terms.expansion.products,
            self.terms.n_dense,
            self.n_packed,
            self.weights,
            self.block,
            lead,
            aligned_zeros(self.height, self.pitch),
            index,
            addresses,
        )

    def values(self, n_outputs: int) -> Floats:
        """Return room for combinations of one panel's terms."""
        return aligned_zeros(n_outputs, self.pitch)


def round_up(n: int, multiple: int) -> int:
    """Return the least multiple that is at least `n`."""
    return -(-n // multiple) * multiple


def _locate(arrays: list[Array], place: int) -> list[list[int]]:
    """Return the rows of `Feed.arrays`. A frame's columns are joined again where they interleave."""
    table: list[list[int]] = []
    for array in arrays:
        address, kind, size = array.ctypes.data, _KINDS[array.dtype], array.itemsize
        stride, across = array.strides[0], array.strides[1] if array.ndim == 2 else size
        last = table[-1] if table else None
        if (
            last
            and array.ndim == 1
            and last[1:3] == [stride, size]
            and last[4] == kind
            and address == last[0] + last[3] * size
        ):
            last[3] += 1
        else:
            table.append([address, stride, across, width(array), kind, place])
        place += width(array)
    return table


def _encode(chunk: Chunk, terms: Terms) -> Ints:
    """Return the term that each row's level sets to 1, for each categorical column."""
    codes, rows = np.empty((len(chunk.categories), chunk.length), np.int64), chunk.rows
    for column, (name, slots), coded in zip(
        codes, terms.slots.items(), chunk.categories, strict=True
    ):
        found = np.array([slots.get(label, 0) for label in coded.labels], np.int64)[
            chunk.in_use(coded.indices)
        ]
        if not found.all() and (unseen := (found == 0) & (chunk.weights() != 0)).any():
            row = rows[unseen.argmax()]
            label = coded.labels[coded.indices[row]]
            raise DataError(
                f"{chunk.place.cell(row, name)}: the level {label!r} is unseen: it was not in the fitted data"
            )
        column[slice(rows.start, rows.stop) if isinstance(rows, range) else rows] = found
    return codes
