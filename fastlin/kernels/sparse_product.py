"""Products with sparse features that are not in the panel.

A shift would fill the zeros in, so its effect is subtracted apart. That loses nothing, as any
column that lies far from zero has been taken out of the rows and is read as a dense one.
"""

import functools
import operator
from collections.abc import Iterator

import numpy as np

from fastlin.kernels.jit import Index, OutVector, Vector, noinline
from fastlin.kernels.packing.pack import PackArgs
from fastlin.kernels.simd import Array, Code, Value, Variable, intrinsic
from fastlin.kernels.vectors import axpy, dot

UNROLLED = 4  # entries whose cache misses overlap
LEAD = 512  # entries that are on their way from memory


@noinline
def multiply_rows(
    args: PackArgs, top: Index, coef: Vector, values: OutVector, sums: OutVector
) -> None:
    """Add `X @ coef` to `values`, for the features of the packed rows from `top` on.

    Unless `sums` is empty, add `X'W @ values` to it, while each row is still in L1.
    """
    features = args.unpacked
    starts, columns, entries = features.rows
    weights = args.panel[args.weights, top:]
    offset = 0.0
    for k in range(len(features.shifted)):
        offset += coef[np.uint64(features.shifted[k])] * features.shifts[k]
    for k in range(len(features.dense)):
        term, row = features.dense[k, 0], features.dense[k, 1]
        axpy(coef[term], args.panel[row, top:], values, len(values))
    for r in range(len(values)):
        row = args.visited[np.uint64(top + r)]
        start, stop = starts[np.uint64(row)], starts[np.uint64(row + 1)]
        values[r] += _gather(-offset, columns, entries, start, stop, coef)
        if len(sums):
            _scatter(weights[r] * values[r], columns, entries, start, stop, sums)
    if not len(sums):
        return
    total = dot(weights, values, len(values))
    for k in range(len(features.shifted)):
        sums[np.uint64(features.shifted[k])] -= total * features.shifts[k]
    for k in range(len(features.dense)):
        term, row = features.dense[k, 0], features.dense[k, 1]
        for r in range(len(values)):
            sums[term] += weights[r] * values[r] * args.panel[row, top + r]


@intrinsic
def _gather(
    code: Code, first: Value, columns: Array, entries: Array, start: Value, stop: Value, coef: Array
) -> Value:
    """Return `first` plus some entries times the coefficients of their terms."""
    totals = [Variable(code.constant(0.0) if k else first) for k in range(UNROLLED)]
    for positions in _groups(code, start, stop):
        if len(positions) > 1:
            code.prefetch(entries.address(positions[0] + LEAD))
            code.prefetch(columns.address(positions[0] + LEAD))
        for total, k in zip(totals, positions, strict=False):
            slope = coef.load(columns.load(k).widened() + 1)
            total.value = code.call("fmuladd", slope, entries.load(k), total.value)
    return functools.reduce(operator.add, (total.value for total in totals))


@intrinsic
def _scatter(
    code: Code,
    factor: Value,
    columns: Array,
    entries: Array,
    start: Value,
    stop: Value,
    sums: Array,
) -> None:
    """Add a multiple of some entries to the sums of their terms, which are distinct."""
    for positions in _groups(code, start, stop):
        terms = [columns.load(k).widened() + 1 for k in positions]
        totals = [
            code.call("fmuladd", factor, entries.load(k), sums.load(term))
            for k, term in zip(positions, terms, strict=True)
        ]
        for term, total in zip(terms, totals, strict=True):
            sums.store(term, value=total)


def _groups(code: Code, start: Value, stop: Value) -> Iterator[list[Value]]:
    """Emit a body for the positions `start:stop`: a few at a time, and the last ones singly."""
    n_left = (stop - start) % UNROLLED
    with code.loop(stop - start - n_left, UNROLLED) as k:
        yield [start + k + step for step in range(UNROLLED)]
    with code.loop(n_left) as k:
        yield [stop - n_left + k]
