"""The only code that touches the user's memory: any dtype and layout in, shifted float64 out.

Each load reads the rows that it is given, and no byte beyond them.
"""

from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from fastlin.kernels.simd import F64, TARGET, Array, Code, Value, emitted
from fastlin.kernels.tiles import ROW_STEP

DTYPES = tuple(map(np.dtype, ("f8", "f4", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1")))
LANES = TARGET.lanes
_STARTS = range(0, ROW_STEP, LANES)


@emitted
def load_run(
    code: Code,
    panel: Array,
    shift: Array,
    to: Value,
    kind: Value,
    address: Value,
    rows: Value,
    ahead: Value,
) -> None:
    """Load one column whose rows are adjacent in memory, prefetching `ahead` bytes on."""
    for choice in code.cases(kind, range(len(DTYPES))):
        dtype, centre = DTYPES[choice], shift.load(to).splat(LANES)
        with code.loop(rows, ROW_STEP) as r:
            code.prefetch(address + r * dtype.itemsize + ahead)
            for s in _STARTS:
                values = (address + (r + s) * dtype.itemsize).load(_element(dtype), LANES)
                panel.store(to, r + s, value=_widen(values, dtype) - centre)


@emitted
def load_scattered(
    code: Code,
    panel: Array,
    shift: Array,
    to: Value,
    kind: Value,
    address: Value,
    stride: Value,
    index: Array,
    rows: Value,
) -> None:
    """Load one column, a value at a time."""
    for choice in code.cases(kind, range(len(DTYPES))):
        dtype, centre = DTYPES[choice], shift.load(to).splat(LANES)
        with code.loop(rows, LANES) as r:
            cells = [address + index.load(r + s) * stride for s in range(LANES)]
            values = _join([cell.load(_element(dtype), 1) for cell in cells])
            panel.store(to, r, value=_widen(values, dtype) - centre)


@emitted
def load_pairs(
    code: Code,
    panel: Array,
    shift: Array,
    to: Value,
    kind: Value,
    addresses: Array,
    rows: Value,
    width: Value,
    lead: Value,
) -> None:
    """Transpose two or more columns that are adjacent in memory, prefetching `lead` rows on."""
    for choice in code.cases(kind, range(len(DTYPES))):
        dtype = DTYPES[choice]
        with code.loop(rows, ROW_STEP) as r:
            starts = [addresses.load(r + s) for s in range(ROW_STEP)]
            with code.loop(width, 2) as step:
                for s in (0, 1):  # four steps cover eight columns of all eight rows
                    row = addresses.load(r + lead + step % ROW_STEP + s)
                    code.prefetch(row + step * dtype.itemsize)
                j = code.call("smin", step, width - 2)  # an odd last column overlaps its neighbour
                pairs = [(start + j * dtype.itemsize).load(_element(dtype), 2) for start in starts]
                centres = [shift.load(to + j + c).splat(LANES) for c in (0, 1)]
                for c in (0, 1):
                    lanes = [k + c + half for k in range(0, LANES, 2) for half in (0, LANES)]
                    for s in _STARTS:
                        even, odd = (
                            _widen(_join(pairs[s + k : s + LANES : 2]), dtype) for k in (0, 1)
                        )
                        panel.store(to + j + c, r + s, value=even.shuffle(odd, lanes) - centres[c])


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
