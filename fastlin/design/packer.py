"""The one way from a chunk to a kernel."""

from collections.abc import Sequence

import numpy as np

from fastlin.design import unseen
from fastlin.design.factors import Indicators
from fastlin.design.terms import Terms
from fastlin.design.unseen import UnseenHandler
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.packing.loads import Form, loader
from fastlin.kernels.packing.pack import SPARE, PackArgs, Placed, Strided
from fastlin.kernels.packing.sparse import Unpacked, sparse_rows
from fastlin.kernels.tiles import COMBINE_STEP, ROW_STEP, STRIP
from fastlin.runtime.memory import private_zeros
from fastlin.sources.chunk import Array, Chunk
from fastlin.sources.columns.numbers import EXACT_INTEGERS

_IN_TURN = np.empty(0, np.int64)
_EMPTY_TABLE = np.empty((0, 0), np.int64)
_NO_CODES = np.empty((0, 0), np.int32)
_NO_SHIFT = np.zeros(1)
_NOT_SPARSE = Unpacked(
    rows=sparse_rows([], [], []),
    shifted=_IN_TURN,
    shifts=np.empty(0),
    dense=_EMPTY_TABLE,
)


class Packer:
    """Describes a chunk to the kernels, and gives each thread its own panel.

    The kernels see only addresses, so this object keeps the chunk's memory alive. If `collapsed`,
    the panel has room for one feature, which a collapsing load fills. Without `factors`,
    it has only the dense terms. With `may_mask`, dropped rows may be packed too, at no weight.
    Sparse features of degree 1 stay out of the panel, unless `packs_sparse`.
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
        on_unseen: UnseenHandler = unseen.refuse,
        factors: bool = True,
        may_mask: bool = False,
        packs_sparse: bool = False,
    ) -> None:
        self.chunk = chunk
        self.products = terms.tables.products
        span = chunk.masked_span() if may_mask and chunk.mask is not None else None
        self.is_masked = span is not None
        weight = chunk.mask if self.is_masked else chunk.weight
        rows = span or chunk.rows
        if isinstance(rows, range):
            self.order = _IN_TURN
            self.rows = rows
        else:
            self.order = np.ascontiguousarray(chunk.rows)
            self.rows = range(len(chunk.rows))
        has_targets = targets and len(chunk.y) > 0
        is_unpacked = bool(chunk.sparse) and terms.is_linear and not packs_sparse
        self.n_dense = 1 if is_unpacked else 2 if collapsed else terms.n_dense
        self.n_packed = self.n_dense + terms.n_targets if has_targets else self.n_dense
        self.height = round_up(self.n_packed, STRIP) + 1  # the last row is for the weights
        self.arrays: list[Strided] = []
        self.codes = _NO_CODES
        self.factors = _EMPTY_TABLE
        if factors and terms.factors and chunk.length:
            self._place(terms, on_unseen)

        self.unpacked = _NOT_SPARSE
        self.n_sparse = 0
        self.width: float = terms.n_dense  # the values that are read for each row
        if is_unpacked:
            self._leave_unpacked(shift)
        else:
            self.shift = np.zeros(self.height)
            if not collapsed:
                self._pack_features(shift[: terms.n_numeric])
        if has_targets:
            self.shift[self.n_dense : self.n_packed] = shift[terms.n_numeric :]
            self.arrays += _locate(chunk.y, self.n_dense, shift)
        self.weights = 0
        if targets and weight is not None:
            self.weights = self.height - 1
            self.arrays += _locate([weight], self.weights, shift)
        self.table = as_table(self.arrays)

        self.block = min(block or self._usual_block(), round_up(len(self.rows) or 1, ROW_STEP))
        self.pitch = panel_pitch(self.block)

    def args(self) -> PackArgs:
        """Return the description, with new room for one thread."""
        scratch = np.empty((2, self.pitch + SPARE), np.int64)
        return PackArgs(
            arrays=self.table,
            order=self.order,
            codes=self.codes,
            factors=self.factors,
            unpacked=self.unpacked,
            n_sparse=self.n_sparse,
            shift=self.shift,
            products=self.products,
            n_dense=self.n_dense,
            n_packed=self.n_packed,
            weights=self.weights,
            is_masked=self.is_masked,
            block=self.block,
            panel=self.room(self.height),
            visited=scratch[0],
            offsets=scratch[1],
        )

    def room(self, n_terms: int) -> Floats:
        """Return room for the values of some terms on one block of rows."""
        return self.zeros(n_terms, self.pitch)

    def zeros(self, *shape: int) -> Floats:
        """Return zeros for one thread to write to. They are placed with care if the job is long."""
        is_long = len(self.rows) * self.height > tuning.PRIVATE_CELLS
        return private_zeros(*shape) if is_long else np.zeros(shape)

    def _pack_features(self, shift: Floats) -> None:
        self.shift[1 : 1 + len(shift)] = shift
        if not (sparse := self.chunk.sparse):
            self.arrays += _locate(self.chunk.X, 1, shift)
            return
        self.unpacked = _NOT_SPARSE._replace(rows=sparse.rows)
        self.n_sparse = len(shift)
        for position, values in self.chunk.dense_columns():
            self.arrays += _locate([values], 1 + position, shift)

    def _leave_unpacked(self, shift: Floats) -> None:
        """Give only the dense ones among sparse features a row of the panel."""
        sparse = self.chunk.sparse
        assert sparse
        positions = sparse.dense_positions
        rows = self.height - 1 + np.arange(len(positions))
        self.arrays += _locate(self.chunk.X, self.height - 1, shift)
        self.height += len(rows)
        self.shift = np.zeros(self.height)
        self.shift[rows] = shift[positions]
        shifted = np.setdiff1d(np.flatnonzero(shift[: sparse.n_columns] != 0), positions)
        dense = np.column_stack([1 + positions, rows])
        self.unpacked = Unpacked(sparse.rows, 1 + shifted, shift[shifted], dense)
        self.width = 1 + len(rows) + tuning.ENTRY_CELLS * sparse.mean_entries

    def _place(self, terms: Terms, on_unseen: UnseenHandler) -> None:
        """Take on the factors' codes, and give each interaction's values a row of the panel."""
        self.indicators = terms.indicators(self.chunk)
        self.indicators.require_finite(self.chunk)
        _report_unseen(self.chunk, self.indicators, on_unseen)
        places = []
        for span, values in zip(terms.spans, self.indicators.values, strict=True):
            row = 0 if values is None else self.height - 1
            places.append(Placed(first_term=span.start, values=row))
            if values is not None:
                self.arrays += _locate([values], row, _NO_SHIFT)
                self.height += 1
        self.codes = self.indicators.codes
        self.factors = np.array(places, np.int64)

    def _usual_block(self) -> int:
        if self.chunk.by_column:
            cells = tuning.COLUMN_ORDER_CELLS
            least, most = tuning.COLUMN_ORDER_BLOCKS
        else:
            cells = tuning.ROW_ORDER_CELLS
            least, most = tuning.ROW_ORDER_BLOCKS
        return max(least, min(most, cells // self.n_packed // COMBINE_STEP * COMBINE_STEP))


def panel_pitch(block: int) -> int:
    """Return the length of a panel's rows. The extra step keeps them in different cache sets."""
    return round_up(block, COMBINE_STEP) + ROW_STEP


def as_table(arrays: list[Strided]) -> Ints:
    """Return arrays as the kernels take them."""
    return np.array(arrays, np.int64) if arrays else _EMPTY_TABLE


def located_features(chunk: Chunk, shift: Floats, form: Form) -> Ints:
    """Return the features of a dense chunk, for a load that does not store them."""
    return as_table(_locate(chunk.X, 1, shift, form))


def round_up(n: int, multiple: int) -> int:
    """Return the least multiple that is at least `n`."""
    return -(-n // multiple) * multiple


def _locate(
    arrays: Sequence[Array], term: int, shift: Floats, form: Form = Form.STORE
) -> list[Strided]:
    """Describe arrays for the panel's rows from `term` on. Columns that interleave are rejoined."""
    located: list[Strided] = []
    has_long_shift = None
    next_address = None  # of a column that would extend the last array
    for array in arrays:
        size = array.itemsize
        is_long = size == 8 and array.dtype.kind != "f"
        if is_long and has_long_shift is None:
            has_long_shift = bool(np.abs(shift).max() >= EXACT_INTEGERS / 2)
        load = loader(array.dtype, form, is_long and has_long_shift)
        n_columns, across = (array.shape[1], array.strides[1]) if array.ndim == 2 else (1, size)
        this = Strided(array.ctypes.data, array.strides[0], across, n_columns, size, term, load)
        if this.address == next_address and this == _next_column(located[-1]):
            located[-1] = _resized(located[-1], located[-1].n_columns + 1)
        else:
            located.append(this)
        next_address = this.address + n_columns * size
        term += n_columns
    # Adjacent columns are read in pairs, so an odd one goes by itself.
    for k, this in enumerate(located):
        is_odd = this.n_columns > 1 and this.n_columns % 2
        if is_odd and this.column_stride == this.item_size < this.row_stride:
            located[k] = _resized(this, this.n_columns - 1)
            located.append(_next_column(located[k]))
    return located


def _resized(array: Strided, n_columns: int) -> Strided:
    address, row_stride, column_stride, _, item_size, term, load = array
    return Strided(address, row_stride, column_stride, n_columns, item_size, term, load)


def _next_column(array: Strided) -> Strided:
    """Describe the column that would follow an array's last, if they were adjacent."""
    address, row_stride, column_stride, n_columns, item_size, term, load = array
    address += n_columns * item_size
    return Strided(address, row_stride, column_stride, 1, item_size, term + n_columns, load)


def _report_unseen(chunk: Chunk, indicators: Indicators, on_unseen: UnseenHandler) -> None:
    """Describe each factor's first row of any weight whose level the terms lack."""
    for factor, rows in indicators.absent_rows(chunk).items():
        row = rows[0]
        labels = tuple(chunk.categories[name].label_at(row) for name in factor.categorical)
        on_unseen(
            f"{chunk.place.cell(row, ':'.join(factor.categorical))}: "
            f"the level {labels if len(labels) > 1 else labels[0]!r} is unseen: "
            "it was not in the fitted data"
        )
