"""Each fit's sums of products, as a packed lower triangle: the ones, the monomials, the target."""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import (
    Index,
    OutCodes,
    OutIndexTable,
    OutIndices,
    OutMatrix,
    inline,
    noinline,
)
from fastlin.kernels.many.arithmetic import FITS, Arithmetic, in_both_precisions
from fastlin.kernels.number import Number, Sum
from fastlin.kernels.packing.pack import LINE
from fastlin.kernels.rows import prefetch_row
from fastlin.kernels.simd import F64, Array, Value, address_of

# The rows of a table of spans, which has a column of positions for each fit.
ZERO, START, STOP = range(3)
AHEAD = 4  # rows of each fit that are on their way from memory


class Rows(NamedTuple):
    """The data, with a row for each sample: the features, the target, and any weight."""

    values: OutMatrix
    low: OutMatrix  # what float64 lost of long integers, or empty
    order: OutCodes  # the row at each position, or empty if they are the same


class Layout(NamedTuple):
    """The tables of `polynomial.Tables`. Each list of steps ends with that of the target."""

    products: OutIndexTable
    shift_steps: OutIndexTable
    origin_steps: OutIndexTable


class Current(NamedTuple):
    """One row of each fit."""

    shift: OutMatrix  # plain cells, for the inputs
    terms: OutMatrix  # the shifted terms and target
    weights: OutMatrix  # one plain cell
    offsets: OutMatrix  # of a change of basis, for the inputs
    addresses: OutIndices


@inline
def row_at(rows: Rows, position: int) -> Index:
    """Return the row at a position."""
    return np.int64(rows.order[np.uint64(position)]) if len(rows.order) else position


@inline
def load(
    rows: Rows, layout: Layout, current: Current, spans: OutIndexTable, step: int, ahead: int
) -> None:
    """Make current the row that is `step` after each fit's `ZERO`, at no weight if out of range.

    The row that is `ahead` of it is prefetched.
    """
    n_inputs = len(current.shift)
    row_bytes = rows.values.strides[0]
    last = len(rows.values) - 1
    for fit in range(FITS):
        position = spans[ZERO, fit] + step
        current.addresses[fit] = min(max(position, 0), last)
        is_in_range = (spans[START, fit] <= position) & (position < spans[STOP, fit])
        current.weights[0, fit] = 1.0 if is_in_range else 0.0
    if len(rows.order):
        for fit in range(FITS):
            position = current.addresses[fit]
            current.addresses[fit] = rows.order[np.uint64(position)]
            later = rows.order[np.uint64(min(max(position + ahead, 0), last))]
            prefetch_row(address_of(rows.values) + later * row_bytes, row_bytes + LINE - 8)
    if rows.values.shape[1] > n_inputs:
        for fit in range(FITS):
            row = np.uint64(current.addresses[fit])
            current.weights[0, fit] *= rows.values[row, np.uint64(n_inputs)]
    for fit in range(FITS):
        current.addresses[fit] = address_of(rows.values) + current.addresses[fit] * row_bytes
    if not len(rows.order) and row_bytes > LINE:  # the CPU does not follow so many streams
        for fit in range(FITS):
            prefetch_row(current.addresses[fit] + ahead * row_bytes, row_bytes)
    to_low = address_of(rows.low) - address_of(rows.values) if len(rows.low) else 0
    _load(current.terms, current.addresses, to_low, current.shift, layout.products)


@in_both_precisions
def _load(
    a: Arithmetic, terms: Array, addresses: Array, to_low: Value, shift: Array, products: Array
) -> None:
    z = a.cells(terms)
    n_inputs = shift.shape[0]
    rows = [addresses.load(fit) for fit in range(FITS)]

    def column(j: Value, distance: Value | int) -> Number:
        return a.number(Value.of_lanes([(row + j * 8 + distance).load(F64) for row in rows]))

    z[0] = a.number(1.0)
    with a.code.loop(n_inputs) as j:
        z[j + 1] = column(j, 0) + -a.plain(shift)[j]
        with a.code.when(to_low):
            z[j + 1] += column(j, to_low)
    z[terms.shape[0] - 1] = z[n_inputs]  # the target comes after the products
    with a.code.loop(products.shape[0]) as k:
        term, left, right = (products.load(k, each) for each in range(3))
        z[term] = (z[left] * z[right]).normalised()


@inline
def add_current(out: OutMatrix, sums: OutMatrix, current: Current) -> None:
    """Set `out` to `sums` with the current rows added."""
    _add_outer(out, sums, current.terms, current.weights)


@in_both_precisions
def _add_outer(a: Arithmetic, out: Array, sums: Array, terms: Array, weights: Array) -> None:
    z = a.cells(terms)
    with a.code.loop(terms.shape[0]) as i:
        weighted = z[i] * a.plain(weights)[0]
        new, old = a.cells(out).row(i), a.cells(sums).row(i)
        with a.code.loop(i + 1) as j:
            new[j] = old[j].plus_product(weighted, z[j])


@inline
def advance(
    sums: OutMatrix, decay: float, others: OutMatrix, out: OutMatrix, current: Current
) -> None:
    """Let `sums` decay and add the current rows to them. Then set `out` to `sums + others`."""
    _advance(sums, decay, others, out, current.terms, current.weights)


@in_both_precisions
def _advance(
    a: Arithmetic,
    sums: Array,
    decay: Value,
    others: Array,
    out: Array,
    terms: Array,
    weights: Array,
) -> None:
    z = a.cells(terms)
    factor = Number(a.code, decay.splat(FITS))
    with a.code.loop(terms.shape[0]) as i:
        weighted = z[i] * a.plain(weights)[0]
        own, other, total = (a.cells(each).row(i) for each in (sums, others, out))
        with a.code.loop(i + 1) as j:
            own[j] = updated = (own[j] * factor).plus_product(weighted, z[j])
            total[j] = updated + other[j]


@noinline
def combine(out: OutMatrix, sums: OutMatrix, factor: float, others: OutMatrix) -> None:
    """Set `out` to `sums + factor * others`."""
    _combine(out, sums, factor, others)


@in_both_precisions
def _combine(a: Arithmetic, out: Array, sums: Array, factor: Value, others: Array) -> None:
    with a.code.loop(sums.shape[0]) as k:
        total = a.cells(sums)[k].plus_product(a.number(factor), a.cells(others)[k])
        a.cells(out)[k] = total.normalised()


@noinline
def set_offsets(current: Current, old: OutMatrix, new: OutMatrix) -> None:
    """Make `old - new` the offsets of the next change of basis."""
    _subtract(current.offsets, old, new)


@in_both_precisions
def _subtract(a: Arithmetic, out: Array, old: Array, new: Array) -> None:
    with a.code.loop(out.shape[0]) as j:
        a.cells(out)[j] = a.number(a.plain(old)[j].high) + -a.plain(new)[j]


@noinline
def change_basis(sums: OutMatrix, steps: OutIndexTable, current: Current) -> None:
    """Do as `BasisChange.of_moments` does."""
    _shear(sums, steps, current.offsets, len(current.terms))


@in_both_precisions
def _shear(a: Arithmetic, sums: Array, steps: Array, offsets: Array, size: Value) -> None:
    matrix = a.cells(sums)

    def entry(i: Value, j: Value) -> Value:
        row = a.code.call("smax", i, j)
        return row * (row + 1) // 2 + (i + j - row)

    with a.code.loop(steps.shape[0]) as s:
        to, source, which = (steps.load(s, each) for each in range(3))
        offset = a.cells(offsets)[which]
        # The diagonal gains once from the old entry at (source, to), and once from the new.
        diagonal = Sum(matrix[entry(to, to)])
        diagonal.add_product(offset, matrix[entry(to, source)])
        with a.code.loop(size) as k:
            total = matrix[entry(to, k)].plus_product(offset, matrix[entry(source, k)])
            matrix[entry(to, k)] = total.normalised()
        diagonal.add_product(offset, matrix[entry(to, source)])
        matrix[entry(to, to)] = diagonal.value.normalised()


@noinline
def recentre(sums: OutMatrix, layout: Layout, current: Current, means: OutMatrix) -> None:
    """Move each fit's shift to its mean, and its sums with it. `means` is room for a shift."""
    n_inputs = len(means)
    for j in range(n_inputs):
        i = j + 1 if j < n_inputs - 1 else len(current.terms) - 1
        for fit in range(FITS):
            distance = sums[i * (i + 1) // 2, fit] / sums[0, fit] if sums[0, fit] else 0.0
            means[j, fit] = current.shift[j, fit] + distance
    set_offsets(current, current.shift, means)
    change_basis(sums, layout.shift_steps, current)
    for j in range(n_inputs):
        for fit in range(FITS):
            current.shift[j, fit] = means[j, fit]


@noinline
def clear(cells: OutMatrix) -> None:
    """Set cells to zero."""
    _clear(cells)


@in_both_precisions
def _clear(a: Arithmetic, cells: Array) -> None:
    with a.code.loop(cells.shape[0]) as k:
        a.cells(cells)[k] = a.number(0.0)
