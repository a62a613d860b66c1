"""The only code that reads the user's dense arrays: any dtype and layout in, shifted float64 out.

A load reads the rows that it is given, and no byte beyond them. `Form` lists what it can do with
the values.

Kernels call loads by address, so a dtype is compiled only if it is met, and once for them all.
"""

import enum
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from fastlin.kernels.jit import routine
from fastlin.kernels.simd import F64, I32, I64, TARGET, Code, Value, Variable, intrinsic
from fastlin.kernels.tiles import ROW_STEP, STRIP, sum_lanes

DTYPES = tuple(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?")))
LANES = TARGET.lanes
LEAD = 32  # listed rows are prefetched up to this many ahead
STREAMS = 8  # runs that are read side by side
_STARTS = range(0, ROW_STEP, LANES)

# A way to load is a sum of these. With none, it goes down evenly spaced rows, a column at a time.
LISTED = 1  # the rows are at listed offsets
PAIRS = 2  # the columns are adjacent, and are transposed two at a time
ALONG = 4  # it takes a few rows at a time, and goes along them
RUN = 8  # the rows are adjacent
_WAYS = (*range(RUN), RUN, RUN + ALONG)


class Form(enum.Enum):
    """What a load does with the values."""

    STORE = enum.auto()  # each column in its own row of the panel
    COLLAPSE = enum.auto()  # add a slope times each column to `panel[1]`, in the columns' order
    DOT = enum.auto()  # the same in any order, which is quicker but varies in the last bits
    TRANSPOSED = enum.auto()  # add each column's dot product with `panel[1]` to its slope


class Job(NamedTuple):
    """What to load. All but the counts are addresses, or distances in bytes."""

    way: Any
    rows: Any
    columns: Any
    start: Any
    row_stride: Any
    column_stride: Any
    offsets: Any  # of listed rows, from `start`
    ahead: Any  # how far on to prefetch, in the data or, going along listed rows, in `offsets`
    pace: Any  # how far the prefetch of unlisted rows moves for each row,
    sweep: Any  # and for each column
    out: Any  # the first column's row of the panel
    pitch: Any
    shift: Any
    slopes: Any


@functools.cache
def loader(dtype: np.dtype, form: Form, in_halves: bool) -> int:
    """Return the address of a function that does a `Job`.

    With `in_halves`, 64-bit integers are shifted before they are rounded, which takes longer.
    """

    def load(code: Code, address: Value) -> None:
        job = Job(*((address + 8 * k).load(I64) for k in range(len(Job._fields))))
        for way in code.cases(job.way, _WAYS):
            kind = {Form.DOT: _DotLoad, Form.TRANSPOSED: _TransposedLoad}.get(form, _Load)
            kind(code, job, way, dtype, form is not Form.STORE, in_halves).emit()

    name = f"{form.name.lower()}_{dtype.name}{'_in_halves' if in_halves else ''}"
    return routine(intrinsic(load), name)


class _Load:
    """Emits one way to load. A step takes `ROW_STEP` rows of one column or of a pair."""

    def __init__(
        self, code: Code, job: Job, way: int, dtype: np.dtype, collapse: bool, in_halves: bool
    ) -> None:
        self.in_halves = in_halves
        self.code = code
        self.job = job
        self.way = way
        self.dtype = dtype
        self.collapse = collapse
        self.count = 2 if way & PAIRS else 1
        self.row_stride = dtype.itemsize if way & RUN else job.row_stride
        self.column_stride = dtype.itemsize if way & PAIRS else job.column_stride

    def emit(self) -> None:
        code = self.code
        job = self.job
        if self.way == RUN + ALONG:
            with code.loop(job.columns, STREAMS) as first:
                self._go_along(first, code.call("smin", job.columns - first, STREAMS))
        elif self.way & ALONG:
            self._go_along(0, job.columns)
        else:
            with code.loop(job.columns, self.count) as j:
                constants = self._constants(j)
                with code.loop(job.rows, ROW_STEP) as r:
                    totals = self._totals(r)
                    self._step(r, j, self._rows(r), constants, totals)
                    self._keep(r, totals)

    def _go_along(self, first: Value | int, columns: Value) -> None:
        with self.code.loop(self.job.rows, ROW_STEP) as r:
            rows = self._rows(r)
            totals = self._totals(r)
            with self.code.loop(columns, self.count) as j:
                self._step(r, j + first, rows, self._constants(j + first), totals)
            self._keep(r, totals)

    def _step(
        self,
        r: Value,
        j: Value,
        rows: list[Value],
        constants: list[tuple[Value, Value]],
        totals: dict[int, Variable],
    ) -> None:
        cells = [row + j * self.column_stride for row in rows]
        for address in self._upcoming(r, j, cells):
            self.code.prefetch(address)
        for s in _STARTS:
            for c, values in enumerate(self._read(cells[s : s + LANES])):
                shift, slope = constants[c]
                shifted = self._shifted(values, shift)
                if self.collapse:
                    totals[s].value = self.code.call("fmuladd", slope, shifted, totals[s].value)
                else:
                    (self.job.out + (j + c) * self.job.pitch + (r + s) * 8).store(shifted)

    def _along_row(self, row: Value, j: Value, lanes: int) -> Value:
        """Return a vector of adjacent columns of one row, shifted."""
        values = (row + j * self.column_stride).load(_element(self.dtype), lanes)
        return self._shifted(self._converted(values), (self.job.shift + j * 8).load(F64, lanes))

    def _converted(self, values: Value) -> Value:
        return values if self.in_halves else _widen(values, self.dtype)

    def _shifted(self, converted: Value, shift: Value) -> Value:
        if self.in_halves:
            return _subtract_in_halves(converted, self.dtype, shift)
        return converted - shift

    def _upcoming(self, r: Value, j: Value, cells: list[Value]) -> list[Value]:
        """Return what a step prefetches, so that the steps together cover what comes next."""
        job = self.job
        if self.way & LISTED and self.way & ALONG:  # later rows, side by side
            slots = job.offsets + job.ahead + (r + j % ROW_STEP) * 8
            return [
                job.start + (slots + 8 * c).load(I64) + j * self.column_stride
                for c in range(self.count)
            ]
        if self.way & LISTED:
            return [cell + job.ahead for cell in cells]
        first = job.start + job.ahead + r * job.pace + j * job.sweep
        if self.way & RUN:
            return [first]
        # Lines still go missing when rows are read side by side, unless they are asked for twice.
        return [first + skip for skip in ((0, 64, -1024, -960) if self.way & ALONG else (0, 64))]

    def _prefetch_listed(self, r: Value, j: Value, which: range) -> None:
        """Fetch column `j` of some rows of a later step."""
        job = self.job
        for s in which:
            row = job.start + (job.offsets + (r + LEAD + s) * 8).load(I64)
            self.code.prefetch(row + j * self.column_stride)

    def _rows(self, r: Value) -> list[Value]:
        job = self.job
        if self.way & LISTED:
            return [job.start + (job.offsets + (r + s) * 8).load(I64) for s in range(ROW_STEP)]
        return [job.start + (r + s) * self.row_stride for s in range(ROW_STEP)]

    def _constants(self, j: Value) -> list[tuple[Value, Value]]:
        def at(vector: Value, c: int) -> Value:
            return (vector + (j + c) * 8).load(F64).splat(LANES)

        return [(at(self.job.shift, c), at(self.job.slopes, c)) for c in range(self.count)]

    def _totals(self, r: Value) -> dict[int, Variable]:
        starts = _STARTS if self.collapse else ()
        return {s: Variable((self.job.out + (r + s) * 8).load(F64, LANES)) for s in starts}

    def _keep(self, r: Value, totals: dict[int, Variable]) -> None:
        for s, total in totals.items():
            (self.job.out + (r + s) * 8).store(total.value)

    def _read(self, cells: Sequence[Value]) -> list[Value]:
        """Return a vector of the values at these addresses and, for pairs, one of the next ones."""
        converted = self._converted
        element = _element(self.dtype)
        if self.way & RUN:
            return [converted(cells[0].load(element, LANES))]
        if not self.way & PAIRS:
            return [converted(_join([cell.load(element, 1) for cell in cells]))]
        pairs = [cell.load(element, 2) for cell in cells]
        even, odd = (converted(_join(pairs[k::2])) for k in (0, 1))
        firsts = [k + half for k in range(0, LANES, 2) for half in (0, LANES)]
        return [even.shuffle(odd, [lane + c for lane in firsts]) for c in (0, 1)]


class _DotLoad(_Load):
    """Emits a load that takes a long row's adjacent columns as the lanes, with no transposing."""

    def emit(self) -> None:
        if not (self.way & PAIRS and self.way & ALONG):
            super().emit()
            return
        code = self.code
        job = self.job
        n_whole = job.columns - job.columns % LANES
        with code.loop(job.rows, ROW_STEP) as r:
            rows = self._rows(r)
            dots = [Variable(code.zeros(LANES)) for _ in rows]
            with code.loop(n_whole, LANES) as j:
                if self.way & LISTED:
                    self._prefetch_listed(r, j, range(ROW_STEP // 2))  # `TRANSPOSED` does the rest
                else:
                    for pair in range(0, LANES, 2):
                        for address in self._upcoming(r, j + pair, []):
                            code.prefetch(address)
                slopes = (job.slopes + j * 8).load(F64, LANES)
                for row, dot in zip(rows, dots, strict=True):
                    shifted = self._along_row(row, j, LANES)
                    dot.value = code.call("fmuladd", slopes, shifted, dot.value)
            for s in range(0, ROW_STEP, STRIP):
                out = job.out + (r + s) * 8
                strip = sum_lanes([dot.value for dot in dots[s : s + STRIP]])
                out.store(out.load(F64, STRIP) + strip)
        self._go_along(n_whole, job.columns - n_whole)


class _TransposedLoad(_Load):
    """Emits a load of rows that were just collapsed, and so are in cache."""

    def emit(self) -> None:
        if self.way & PAIRS:
            self._go_across()
            return
        code = self.code
        job = self.job
        with code.loop(job.columns) as j:
            ((shift, _),) = self._constants(j)
            totals = {s: Variable(code.zeros(LANES)) for s in _STARTS}
            with code.loop(job.rows, ROW_STEP) as r:
                cells = [row + j * self.column_stride for row in self._rows(r)]
                for s, total in totals.items():
                    (values,) = self._read(cells[s : s + LANES])
                    factors = (job.out + (r + s) * 8).load(F64, LANES)
                    shifted = self._shifted(values, shift)
                    total.value = code.call("fmuladd", factors, shifted, total.value)
            lanes = [v.value.shuffle(v.value, [k]) for v in totals.values() for k in range(LANES)]
            slope = job.slopes + j * 8
            slope.store(slope.load(F64, 1) + _total(lanes))

    def _go_across(self) -> None:
        """Take adjacent columns as the lanes, and prefetch the next block meanwhile."""
        code = self.code
        job = self.job
        n_left = job.columns % LANES
        with code.loop(job.rows, ROW_STEP) as r:
            rows = self._rows(r)
            factors = [(job.out + (r + s) * 8).load(F64) for s in range(ROW_STEP)]
            with code.loop(job.columns - n_left, LANES) as j:
                if self.way & LISTED:
                    self._prefetch_listed(r, j, range(ROW_STEP // 2, ROW_STEP))
                else:
                    ahead = (
                        rows[0] + job.rows * job.row_stride + j * (ROW_STEP * self.column_stride)
                    )
                    for line in range(0, ROW_STEP * LANES * self.column_stride, 64):
                        code.prefetch(ahead + line)
                self._add_across(rows, factors, j, LANES)
            with code.loop(n_left, 2) as j:
                self._add_across(rows, factors, job.columns - n_left + j, 2)

    def _add_across(self, rows: list[Value], factors: list[Value], j: Value, lanes: int) -> None:
        total = self.code.zeros(lanes)
        for row, factor in zip(rows, factors, strict=True):
            shifted = self._along_row(row, j, lanes)
            total = self.code.call("fmuladd", factor.splat(lanes), shifted, total)
        slopes = self.job.slopes + j * 8
        slopes.store(slopes.load(F64, lanes) + total)


def _total(values: Sequence[Value]) -> Value:
    half = len(values) // 2
    return _total(values[:half]) + _total(values[half:]) if half else values[0]


def _element(dtype: np.dtype) -> ir.Type:
    if dtype.kind == "f":
        return F64 if dtype.itemsize == 8 else ir.FloatType()
    return ir.IntType(8 * dtype.itemsize)


def _widen(values: Value, dtype: np.dtype) -> Value:
    builder = values.builder
    raw = values.ir
    if dtype.kind == "b":  # to NumPy, any byte but zero is true
        raw = builder.icmp_unsigned("!=", raw, raw.type(None))
    convert = {"f": builder.fpext, "i": builder.sitofp}.get(dtype.kind, builder.uitofp)
    return Value(builder, convert(raw, ir.VectorType(F64, values.lanes)))


def _subtract_in_halves(values: Value, dtype: np.dtype, shift: Value) -> Value:
    """Return `values - shift` for 64-bit integers, with no digit lost before the subtraction."""
    builder = values.builder
    lanes = values.lanes
    halves = ir.VectorType(I32, lanes)

    def bits_from(position: int) -> Any:
        return builder.trunc(builder.lshr(values.ir, values.ir.type([position] * lanes)), halves)

    # The low half is signed, so that the high half of a small integer is zero.
    low = _widen(Value(builder, bits_from(0)), np.dtype("i4"))
    borrow = _widen(
        Value(builder, builder.and_(bits_from(31), halves([1] * lanes))), np.dtype("i4")
    )
    high = _widen(Value(builder, bits_from(32)), np.dtype(f"{dtype.kind}4")) + borrow
    return (high * Value(builder, F64(2.0**32)).splat(lanes) - shift) + low


def _join(vectors: Sequence[Value]) -> Value:
    if len(vectors) == 1:
        return vectors[0]
    left = _join(vectors[: len(vectors) // 2])
    right = _join(vectors[len(vectors) // 2 :])
    return left.shuffle(right, range(2 * left.lanes))
