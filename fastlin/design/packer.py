"""The one way from a chunk to a kernel."""

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.packing.loads import loader
from fastlin.kernels.packing.pack import SPARE, PackArgs
from fastlin.kernels.tiles import COMBINE_STEP, ROW_STEP, STRIP
from fastlin.runtime.memory import private_zeros
from fastlin.sources.chunk import Array, Chunk, width

_IN_TURN, _NO_CODES = np.empty(0, np.int64), np.empty((0, 0), np.int64)
SHORT = 30_000  # cells


class Packer:
    """Describes a chunk to the kernels, and gives each thread its own panel.

    The kernels see only addresses, so this object keeps the chunk's memory alive. If `collapsed`,
    the panel has room for one feature, and the caller fills it from `features`.
    """

    def __init__(
        self,
        chunk: Chunk,
        terms: Terms,
        shift: Floats,
        block: int = 0,
        *,
        targets: bool = True,
        collapsed: bool = False,
    ) -> None:
        self.chunk, self.products, n_numeric = chunk, terms.expansion.products, terms.n_numeric
        if isinstance(chunk.rows, range):
            self.order, self.rows = _IN_TURN, chunk.rows
        else:
            self.order, self.rows = np.ascontiguousarray(chunk.rows), range(len(chunk.rows))
        self.n_dense, y = 2 if collapsed else terms.n_dense, chunk.y if targets else []
        self.n_packed = self.n_dense + (terms.n_targets if y else 0)
        self.height = round_up(self.n_packed, STRIP) + 1
        self.shift = np.zeros(self.height)
        self.features = _locate(chunk.X, 1, collapsed)
        table = _locate(y, self.n_dense)
        if y:
            self.shift[self.n_dense : self.n_packed] = shift[n_numeric:]
        if not collapsed:
            self.shift[1 : 1 + n_numeric], table = shift[:n_numeric], self.features + table
        self.weights = 0 if chunk.weight is None or not targets else self.height - 1
        if chunk.weight is not None and targets:
            table += _locate([chunk.weight], self.weights)
        self.arrays = as_table(table)
        self.codes = _encode(chunk, terms) if chunk.categories else _NO_CODES

        self.block = min(block or self._usual_block(), round_up(len(self.rows) or 1, ROW_STEP))
        # Terms must not share cache sets.
        self.pitch = round_up(self.block, COMBINE_STEP) + ROW_STEP

    def args(self) -> PackArgs:
        """Return the description, with new room for one thread."""
        visited = np.empty((2, self.pitch + SPARE), np.int64)
        return PackArgs(
            self.arrays,
            self.order,
            self.codes,
            self.shift,
            self.products,
            self.n_dense,
            self.n_packed,
            self.weights,
            self.block,
            self.room(self.height),
            visited[0],
            visited[1],
        )

    def room(self, n_terms: int) -> Floats:
        """Return room for the values of some terms on one block of rows."""
        return self.zeros(n_terms, self.pitch)

    def zeros(self, *shape: int) -> Floats:
        """Return zeros for one thread to write to. They are placed with care if the job is long."""
        return private_zeros(*shape) if len(self.rows) * self.height > SHORT else np.zeros(shape)

    def _usual_block(self) -> int:
        """Keep a panel in L1, or in L2 where columns have to be read in long runs."""
        cells, least, most = (1 << 15, 256, 2048) if self.chunk.by_column else (1 << 11, 32, 256)
        return max(least, min(most, cells // self.n_packed // COMBINE_STEP * COMBINE_STEP))


def as_table(arrays: list[list[int]]) -> Ints:
    """Return the rows of `PackArgs.arrays` as the kernels take them."""
    return np.array(arrays, np.int64) if arrays else _NO_CODES


def round_up(n: int, multiple: int) -> int:
    """Return the least multiple that is at least `n`."""
    return -(-n // multiple) * multiple


def _locate(arrays: list[Array], place: int, collapse: bool = False) -> list[list[int]]:
    """Return the rows of `PackArgs.arrays`. A frame's columns are rejoined if they interleave."""
    table: list[list[int]] = []
    continues = None  # the address, stride and loader of a column that would extend the last row
    for array in arrays:
        address, load, size = array.ctypes.data, loader(array.dtype, collapse), array.itemsize
        stride, columns = array.strides[0], width(array)
        across = array.strides[1] if array.ndim == 2 else size
        if array.ndim == 1 and (address, stride, load) == continues:
            table[-1][3] += 1
        else:
            table.append([address, stride, across, columns, size, place, load])
        continues = (address + columns * size, stride, load) if across == size else None
        place += columns
    # Adjacent columns are read in pairs, so an odd one goes by itself.
    for row in [row for row in table if row[3] > 1 and row[3] % 2]:
        address, stride, across, columns, size, place, load = row
        if across == size < stride:
            row[3] = even = columns - 1
            table.append([address + even * size, stride, across, 1, size, place + even, load])
    return table


def _encode(chunk: Chunk, terms: Terms) -> Ints:
    """Return the term that each row's level sets to 1, for each categorical column."""
    codes, rows = np.empty((len(chunk.categories), chunk.length), np.int64), chunk.rows
    for c, (name, slots) in enumerate(terms.slots.items()):
        coded = chunk.categories[c]
        by_index = np.array([slots.get(label, 0) for label in coded.labels], np.int64)
        found = by_index[chunk.in_use(coded.indices)]
        if not found.all() and (unseen := (found == 0) & (chunk.weights() != 0)).any():
            row = rows[unseen.argmax()]
            label = coded.labels[coded.indices[row]]
            raise DataError(
                f"{chunk.place.cell(row, name)}: the level {label!r} is unseen: "
                "it was not in the fitted data"
            )
        codes[c, chunk.index] = found
    return codes
