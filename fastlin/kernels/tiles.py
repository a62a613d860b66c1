"""Register tiles: the micro-kernels, generated for any vector width.

A panel holds each term as one contiguous run of samples. So a tile is a grid of dot products,
vectorised along the samples: a few terms against a strip of four. That wastes no lanes on narrow
data or on the diagonal. The lanes are summed once, at the end.
"""

import enum
import functools
import operator
from typing import Any

import numpy as np

from fastlin.kernels.simd import (
    F32,
    F64,
    I16,
    I32,
    I64,
    NEON,
    TARGET,
    Array,
    Code,
    Target,
    Value,
    Variable,
    intrinsic,
)

STRIP = 4
ROW_STEP = 8  # samples are padded with zeros to a multiple of this: whole vectors on every target
COMBINE_STEP = 32  # `combine` and the rough tile take samples up to a multiple of this
DIAGONAL = 0  # the height that stands for the triangle on the diagonal
DOT_HEIGHT = 3
COUNTS = 1, 2, 4, 6  # of combinations in one tile
ROUGH_NORM = 32_000.0  # of a term in a rough panel. No product of two can then overflow 32 bits


class Precision(enum.Enum):
    """The arithmetic of a Gram tile."""

    ROUGH = enum.auto()  # about four digits, for a preconditioner
    FAST = enum.auto()  # float64
    PRECISE = enum.auto()  # double-double


def rough_dtype(target: Target) -> np.dtype:
    """Return the type that multiplies fastest. NEON gains nothing from 16-bit integers."""
    return np.dtype("f4" if target == NEON else "i2")


def tile_height(target: Target, precision: Precision) -> int:
    """Return how many terms a tile can hold against a strip without spilling a register."""
    n_spare = 2 if precision is Precision.ROUGH else 1  # integers may multiply apart from adding
    height = (target.registers - n_spare) // (STRIP + 1)
    return height // 2 if precision is Precision.PRECISE else height


def tile_step(target: Target, precision: Precision) -> int:
    """Return the samples in one vector."""
    return 8 * target.lanes // (rough_dtype(target).itemsize if precision is Precision.ROUGH else 8)


def make_gram_tile(target: Target, precision: Precision) -> Any:
    """Generate `sums[j // STRIP, i:i+height] += panel[i:i+height] @ panel[j:j+STRIP].T`.

    A row of `sums` is a strip of high parts, then a strip of low parts. Unless it is precise, the
    tile also takes the height `DIAGONAL`. Each step prefetches `ahead`, which then advances by
    `pace` bytes.
    """
    step = tile_step(target, precision)
    lowest = 1 if precision is Precision.PRECISE else DIAGONAL
    new_sum = {
        Precision.ROUGH: _RoughSum,
        Precision.FAST: _Sum,
        Precision.PRECISE: _PreciseSum,
    }[precision]

    def gram_tile(
        code: Code,
        panel: Array,
        norms: Array,
        sums: Array,
        i: Value,
        j: Value,
        heights: Value,
        rows: Value,
        ahead: Value,
        pace: Value,
    ) -> None:
        for height in code.cases(heights, range(lowest, tile_height(target, precision) + 1)):
            grid = [
                [new_sum(code, target, norms, i + a, j + b) for b in range(STRIP)]
                for a in range(height or STRIP)
            ]
            for a in range(len(grid)):  # the next strip's sums, which may lie beyond L2
                code.prefetch(sums.address(j // STRIP + 1, i + a, 0))
            address = Variable(ahead)
            with code.loop(rows, step) as r:
                code.prefetch(address.value)
                address.value += pace
                for b in range(STRIP):
                    for a in range(0 if height else b, len(grid)):  # LLVM merges repeated loads
                        down = panel.load(i + a, r, lanes=step)
                        across = panel.load((j if height else i) + b, r, lanes=step)
                        grid[a][b].add(down, across)
            for a, strip in enumerate(grid):
                # Strips of targets meet only themselves, so they all share the last of `sums`.
                at = sums.address(code.call("smin", j // STRIP, sums.shape[0] - 1), i + a, 0)
                new_sum.flush(strip, at)

    return intrinsic(gram_tile)


class _Sum:
    """The products of the terms `i` and `j`, in one register."""

    def __init__(self, code: Code, target: Target, norms: Array, i: Value, j: Value) -> None:
        self.code = code
        self.norms = norms
        self.i = i
        self.j = j
        self._start(target)

    def add(self, down: Value, across: Value) -> None:
        self.high.value = self.code.call("fmuladd", down, across, self.high.value)

    @staticmethod
    def flush(strip: list[Any], address: Value) -> None:
        """Add a strip of sums to their totals."""
        _add_two_sum(address, sum_lanes([cell.high.value for cell in strip]))

    def _start(self, target: Target) -> None:
        self.high = Variable(self.code.zeros(target.lanes))


class _PreciseSum(_Sum):
    """A sum that starts at an anchor of four times its bound, `norms[i] * norms[j]`.

    Successive sums then lie within a factor of two, so their difference is exact, and a second FMA
    recovers what the first one rounded away.
    """

    def add(self, down: Value, across: Value) -> None:
        old = self.high.value
        self.high.value = self.code.call("fma", down, across, old)
        self.low.value += self.code.call("fma", down, across, old - self.high.value)

    @staticmethod
    def flush(strip: list[Any], address: Value) -> None:
        high = sum_lanes([cell.high.value - cell.anchor for cell in strip])
        _add_two_sum(address, high, sum_lanes([cell.low.value for cell in strip]))

    def _start(self, target: Target) -> None:
        bound = self.norms.load(self.i) * self.norms.load(self.j)
        self.anchor = (bound * 4.0).splat(target.lanes)
        self.high = Variable(self.anchor)
        self.low = Variable(self.code.zeros(target.lanes))


class _RoughSum(_Sum):
    """A sum of 32 bits, for terms that have been scaled from their `norms` to `ROUGH_NORM`."""

    def add(self, down: Value, across: Value) -> None:
        if not down.is_integer:
            super().add(down, across)
            return
        # This is one instruction with VNNI, and two without.
        products = down.cast("sext", I32) * across.cast("sext", I32)
        even, odd = (products.shuffle(products, range(k, down.lanes, 2)) for k in (0, 1))
        self.high.value += even + odd

    @staticmethod
    def flush(strip: list[Any], address: Value) -> None:
        total = sum_lanes([cell.high.value for cell in strip])
        first = strip[0]
        own = (first.norms.load(first.i) * ROUGH_NORM**-2).splat(STRIP)
        scales = own * first.norms.load(first.j, lanes=STRIP)
        total = total.cast("sitofp" if total.is_integer else "fpext", F64)
        address.store(first.code.call("fmuladd", total, scales, address.load(F64, STRIP)))

    def _start(self, target: Target) -> None:
        element = I32 if rough_dtype(target).kind == "i" else F32
        self.high = Variable(self.code.zeros(2 * target.lanes, element))


def make_rounding(target: Target) -> Any:
    """Generate `rough[j, :rows] = factor * panel[j, :rows]`, rounded to the rough dtype."""
    step = tile_step(target, Precision.ROUGH)

    def round_term(
        code: Code, panel: Array, rough: Array, j: Value, factor: Value, rows: Value
    ) -> None:
        with code.loop(rows, step) as r:
            values = panel.load(j, r, lanes=step)
            if rough_dtype(target).kind == "f":
                rounded = (values * factor.splat(step)).cast("fptrunc", F32)
            else:  # adding this leaves the nearest integer in the lowest bits
                offset = code.constant(1.5 * 2**52).splat(step)
                total = code.call("fmuladd", values, factor.splat(step), offset)
                rounded = total.cast("bitcast", I64).cast("trunc", I16)
            rough.store(j, r, value=rounded)

    return intrinsic(round_term)


def make_dot_tile(target: Target) -> Any:
    """Generate `out[i:i+height, j:j+STRIP] += left[i:i+height] @ panel[j:j+STRIP, top:].T`."""
    lanes = target.lanes

    def dot_tile(
        code: Code,
        left: Array,
        panel: Array,
        out: Array,
        i: Value,
        j: Value,
        heights: Value,
        top: Value,
        rows: Value,
    ) -> None:
        for height in code.cases(heights, range(1, DOT_HEIGHT + 1)):
            sums = [[Variable(code.zeros(lanes)) for _ in range(STRIP)] for _ in range(height)]
            with code.loop(rows, lanes) as r:
                down = [left.load(i + a, r, lanes=lanes) for a in range(height)]
                for b in range(STRIP):
                    across = panel.load(j + b, top + r, lanes=lanes)
                    for a in range(height):
                        sums[a][b].value = code.call("fmuladd", down[a], across, sums[a][b].value)
            for a in range(height):
                part = sum_lanes([cell.value for cell in sums[a]])
                out.store(i + a, j, value=out.load(i + a, j, lanes=STRIP) + part)

    return intrinsic(dot_tile)


def make_combine_tile(target: Target) -> Any:
    """Generate `out[k:k+count, :rows] = coef[k:k+count, first:last] @ panel[first:last, top:]`.

    Unless `first` is 0, it carries on from `out`. Terms are added in order on every CPU, so that a
    saved model predicts the same bits. The count is one of `COUNTS`.
    """
    lanes = target.lanes

    def combine_tile(
        code: Code,
        coef: Array,
        panel: Array,
        out: Array,
        k: Value,
        counts: Value,
        first: Value,
        last: Value,
        top: Value,
        rows: Value,
    ) -> None:
        for count in code.cases(counts, COUNTS):
            span = min(COMBINE_STEP, lanes * target.registers // 2 // min(count, 4))
            starts = range(0, span, lanes)
            with code.loop(rows, span) as r:
                sums = {(a, s): Variable(code.zeros(lanes)) for a in range(count) for s in starts}
                with code.when(first):
                    for (a, s), cell in sums.items():
                        cell.value = out.load(k + a, r + s, lanes=lanes)
                with code.loop(last - first) as j:
                    values = {s: panel.load(first + j, top + r + s, lanes=lanes) for s in starts}
                    for (a, s), cell in sums.items():
                        factor = coef.load(k + a, first + j).splat(lanes)
                        cell.value = code.call("fmuladd", factor, values[s], cell.value)
                for (a, s), cell in sums.items():
                    out.store(k + a, r + s, value=cell.value)

    return intrinsic(combine_tile)


def _add_two_sum(address: Value, part: Value, error: Value | None = None) -> None:
    """Add a strip of partial sums to the double-double totals at an address, by Knuth's two-sum."""
    of_low = address + 8 * STRIP
    old = address.load(F64, STRIP)
    new = old + part
    seen = new - old
    low = of_low.load(F64, STRIP) + ((old - (new - seen)) + (part - seen))
    address.store(new)
    of_low.store(low + error if error else low)


def sum_lanes(vectors: list[Value]) -> Value:
    """Reduce four vectors to one vector of their four totals."""
    lanes = vectors[0].lanes
    evens = [lane + half for lane in range(0, lanes, 2) for half in (0, lanes)]
    odds = [lane + 1 for lane in evens]
    left, right = (a.shuffle(b, evens) + a.shuffle(b, odds) for a, b in (vectors[:2], vectors[2:]))
    parts = [left.shuffle(right, [k, k + 1, lanes + k, lanes + k + 1]) for k in range(0, lanes, 2)]
    return functools.reduce(operator.add, parts)


dot_tile = make_dot_tile(TARGET)
combine_tile = make_combine_tile(TARGET)
round_term = make_rounding(TARGET)
