"""The only code that touches the user's memory: any dtype and layout in, shifted float64 out.

Each load reads the rows that it is given, and no byte beyond them. It comes in two forms. One
stores column `to` in `panel[to]`. The other collapses the columns as it goes, by adding
`slopes[to]` times each to `panel[1]`, which is all that one target's prediction needs.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir

from fastlin.kernels.simd import F64, TARGET, Array, Code, Value, Variable, emitted
from fastlin.kernels.tiles import ROW_STEP

DTYPES = tuple(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1")))
LANES = TARGET.lanes
_STARTS = range(0, ROW_STEP, LANES)


def make_loads(collapse: bool) -> tuple[Any, Any, Any]:
    """Generate the loads for runs, for scattered values and for adjacent columns."""

    def put(code: Code, panel: Array, to: Value, r: Value, slope: Value, values: Value) -> None:
        if collapse:
            values = code.call("fmuladd", slope, values, panel.load(1, r, lanes=LANES))
        panel.store(1 if collapse else to, r, value=values)

    def load_run(
        code: Code,
        panel: Array,
        shift: Array,
        slopes: Array,
        to: Value,
        kind: Value,
        address: Value,
        rows: Value,
        ahead: Value,
    ) -> None:
        """Load one column whose rows are adjacent in memory, prefetching `ahead` bytes on."""
        centre, slope = shift.load(to).splat(LANES), slopes.load(to).splat(LANES)
        for dtype in code.cases(kind, DTYPES):
            with code.loop(rows, ROW_STEP) as r:
                code.prefetch(address + r * dtype.itemsize + ahead)
                for s in _STARTS:
                    values = (address + (r + s) * dtype.itemsize).load(_element(dtype), LANES)
                    put(code, panel, to, r + s, slope, _widen(values, dtype) - centre)

    def load_scattered(
        code: Code,
        panel: Array,
        shift: Array,
        slopes: Array,
        to: Value,
        kind: Value,
        addresses: Array,
        rows: Value,
        offset: Value,
        ahead: Value,
    ) -> None:
        """Load one column a value at a time, prefetching `ahead` bytes on."""
        centre, slope = shift.load(to).splat(LANES), slopes.load(to).splat(LANES)
        for dtype in code.cases(kind, DTYPES):
            with code.loop(rows, LANES) as r:
                cells = [addresses.load(r + s) + offset for s in range(LANES)]
                code.prefetch(cells[0] + ahead)
                values = _join([cell.load(_element(dtype), 1) for cell in cells])
                put(code, panel, to, r, slope, _widen(values, dtype) - centre)

    def load_pairs(
        code: Code,
        panel: Array,
        shift: Array,
        slopes: Array,
        to: Value,
        kind: Value,
        addresses: Array,
        rows: Value,
        width: Value,
        lead: Value,
        apart: Value,
    ) -> None:
        """Transpose two or more columns that are adjacent in memory, prefetching `lead` rows on.

        Those rows are fetched side by side if `apart` is 1, and as one run of memory if it is 0.
        """
        for dtype in code.cases(kind, DTYPES):
            size, together = dtype.itemsize, apart * -1 + 1
            with code.loop(rows, ROW_STEP) as r:
                starts = [addresses.load(r + s) for s in range(ROW_STEP)]
                sums = {s: Variable(panel.load(1, r + s, lanes=LANES)) for s in _STARTS if collapse}
                with code.loop(width, 2) as step:
                    for s in (0, 1):
                        row = addresses.load(r + lead + (step % ROW_STEP + s) * apart)
                        code.prefetch(
                            row + step * (together * (ROW_STEP - 1) + 1) * size + together * 64 * s
                        )
                    j = code.call("smin", step, width - 2)  # an odd last column overlaps
                    pairs = [(start + j * size).load(_element(dtype), 2) for start in starts]
                    for c in (0, 1):
                        centre = shift.load(to + j + c).splat(LANES)
                        lanes = [k + c + half for k in range(0, LANES, 2) for half in (0, LANES)]
                        # slopes[0] is zero, and stands in for the column that was seen already.
                        slope = slopes.load((to + j + c) * (j - step + 1 if c == 0 else 1))
                        for s in _STARTS:
                            even, odd = (
                                _widen(_join(pairs[s + k : s + LANES : 2]), dtype) for k in (0, 1)
                            )
                            values = even.shuffle(odd, lanes) - centre
                            if collapse:
                                sums[s].value = code.call(
                                    "fmuladd", slope.splat(LANES), values, sums[s].value
                                )
                            else:
                                panel.store(to + j + c, r + s, value=values)
                for s, total in sums.items():
                    panel.store(1, r + s, value=total.value)

    return emitted(load_run), emitted(load_scattered), emitted(load_pairs)


def _element(dtype: np.dtype) -> ir.Type:
    if dtype.kind == "f":
        return F64 if dtype.itemsize == 8 else ir.FloatType()
    return ir.IntType(8 * dtype.itemsize)


def _widen(values: Value, dtype: np.dtype) -> Value:
    convert = getattr(values.builder, {"f": "fpext", "i": "sitofp", "u": "uitofp"}[dtype.kind])
    return Value(values.builder, convert(values.ir, ir.VectorType(F64, LANES)))


def _join(vectors: Sequence[Value]) -> Value:
    if len(vectors) == 1:
        return vectors[0]
    left, right = _join(vectors[: len(vectors) // 2]), _join(vectors[len(vectors) // 2 :])
    return left.shuffle(right, range(2 * left.ir.type.count))
