"""From each fit's sums to its coefficients and their errors, by Cholesky and the inverse factor."""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import OutMatrix, OutVector, inline
from fastlin.kernels.linalg.ldl import NOISE_FLOOR
from fastlin.kernels.many import sums
from fastlin.kernels.many.arithmetic import FITS, Arithmetic, Cells, in_both_precisions
from fastlin.kernels.many.sums import Current, Layout
from fastlin.kernels.number import Sum
from fastlin.kernels.simd import Array, Value

BLOCK = 3  # rows that share each load of a pivot's row. Arrays have that many to spare
GOAL = 5e-10  # for the error of the standardised coefficients
RSS_GOAL = 1e-7
LEAST_EFFECT = 1e-5  # of the target's norm, for the coefficients to stand clear of its rounding
# The cells of `Room.measures`. The caller sets the first two.
N_ROWS, N_EFFECTIVE, TSS, LEAST_DIAGONAL, RSS, INFLATION, NOISE = range(7)
TARGET_SQUARES, COEF_SQUARES, CANCELLATION = range(7, 10)
VERDICT, VARIANCE, R_SQUARED, PREDICTION, N_MEASURES = range(10, 15)
TRUSTED, DOUBTFUL, NO_FIT = range(3)
# The last columns of a result. Before them come the coefficients, and then their standard errors.
R2, N_SAMPLES, FORECAST = range(-3, 0)


class Model(NamedTuple):
    """What to fit."""

    alpha: float
    fit_intercept: bool
    epsilon: OutVector  # the rounding error of each feature, as it was given
    rounding: float  # that of the sums, if they are in float64


class Room(NamedTuple):
    """One thread's room to solve in."""

    factor: OutMatrix  # the sums on entry
    penalty: OutMatrix
    inverse: OutMatrix  # a row for each term: that of the factor's inverse, and its coefficient
    # The rest are plain cells.
    zeros: OutMatrix  # for the inputs
    diagonal: OutMatrix
    noise: OutMatrix  # the square of each term's relative error
    shifted: OutMatrix  # the coefficients of the shifted terms, for the target itself
    raw: OutMatrix
    stderr: OutMatrix
    measures: OutMatrix


@inline
def solve(layout: Layout, model: Model, current: Current, room: Room) -> None:
    """Solve the sums in `room.factor`, which are about the current shift."""
    size = len(current.terms)
    n_dense = size - 1
    _total_squares(room.factor, n_dense, room.measures)
    if model.alpha:
        sums.clear(room.penalty)
        for j in range(1, n_dense):
            for fit in range(FITS):
                room.penalty[j * (j + 3) // 2, fit] = 1.0
        if len(layout.products):
            sums.set_offsets(current, room.zeros, current.shift)
            sums.change_basis(room.penalty, layout.shift_steps, current)
        sums.combine(room.factor, room.factor[: len(room.penalty)], model.alpha, room.penalty)
    if not model.fit_intercept:
        before = room.penalty  # which has been used
        sums.combine(before, room.factor[: len(before)], 0.0, before)
        sums.set_offsets(current, current.shift, room.zeros)
        sums.change_basis(room.factor, layout.origin_steps, current)
        _measure_cancellation(room.factor, before, size, room.measures)
    _bound_noise(room.factor, model.epsilon, current.shift, layout.products, room.noise)
    if not model.fit_intercept:
        _drop_ones(room.factor, size)
    _factorise(room.factor, size, room.diagonal, room.measures)
    _invert(room.inverse, room.factor, size, room.diagonal, room.noise, room.measures)
    if model.fit_intercept:
        _unshift_target(room.inverse, size, current.shift)
    else:
        _change_back(room.inverse, size, layout.origin_steps, current.offsets)
    _read_coefficients(room.inverse, size, room.shifted)
    sums.set_offsets(current, room.zeros, current.shift)
    _change_back(room.inverse, size, layout.shift_steps, current.offsets)
    _read_coefficients(room.inverse, size, room.raw)
    _judge(model, room)
    _read_errors(room.inverse, size, room.measures, room.stderr)
    if not model.fit_intercept:
        for fit in range(FITS):
            room.raw[0, fit] = 0.0
            room.stderr[0, fit] = np.nan


@inline
def _judge(model: Model, room: Room) -> None:
    """Decide which fits are identified, and whether float64 was enough."""
    measures = room.measures
    n_unknowns = len(room.raw) if model.fit_intercept else len(room.raw) - 1
    is_precise = room.factor.shape[1] > FITS
    is_free = model.alpha == 0
    for j in range(len(room.raw) if is_free else 1, len(room.raw)):
        for fit in range(FITS):
            measures[RSS, fit] -= model.alpha * room.raw[j, fit] ** 2
    for fit in range(FITS):
        is_exact = is_free & (measures[N_ROWS, fit] == n_unknowns)
        is_empty = is_free & (measures[N_ROWS, fit] < n_unknowns)
        is_known = is_precise | model.fit_intercept  # as a zero may otherwise be cancellation
        is_empty |= is_known & ~(measures[LEAST_DIAGONAL, fit] > 0)
        rounding = model.rounding * (1.0 if model.fit_intercept else measures[CANCELLATION, fit])
        of_target, of_coef = measures[TARGET_SQUARES, fit], measures[COEF_SQUARES, fit]
        is_enough = rounding * measures[INFLATION, fit] <= GOAL
        is_enough &= of_coef >= LEAST_EFFECT**2 * of_target
        is_enough &= is_exact | (rounding * (of_target + of_coef) <= RSS_GOAL * measures[RSS, fit])
        is_trusted = (measures[NOISE, fit] < 1) & (is_enough | is_precise)
        verdict = TRUSTED if is_trusted else NO_FIT if is_precise else DOUBTFUL
        measures[VERDICT, fit] = NO_FIT if is_empty else verdict
        rss = 0.0 if is_exact else max(measures[RSS, fit], 0.0)
        df = measures[N_EFFECTIVE, fit] - n_unknowns
        variance = rss / df
        measures[VARIANCE, fit] = variance if is_free & (df > 0) else np.nan
        unexplained = rss / measures[TSS, fit]
        of_constant = 0.0 if rss else 1.0
        measures[R_SQUARED, fit] = 1 - unexplained if measures[TSS, fit] > 0 else of_constant


@inline
def report(room: Room, fit: int, verdict: float, out: OutVector) -> None:
    """Write one fit's result, which is NaN unless it is trusted."""
    n_dense = np.uint64(len(room.raw))
    if verdict == TRUSTED:
        for j in range(n_dense):
            out[j] = room.raw[j, fit]
            out[n_dense + j] = room.stderr[j, fit]
        out[R2] = room.measures[R_SQUARED, fit]
    else:
        for j in range(len(out) + N_SAMPLES):
            out[j] = np.nan
    out[N_SAMPLES] = room.measures[N_ROWS, fit]


@inline
def predict(coef: OutMatrix, current: Current, measures: OutMatrix) -> None:
    """Apply coefficients of the shifted terms to the current rows."""
    _predict(current.terms, coef, measures)


@in_both_precisions
def _predict(a: Arithmetic, terms: Array, coef: Array, measures: Array) -> None:
    total = Sum(a.number(0.0))
    with a.code.loop(coef.shape[0]) as j:
        total.add_product(a.cells(terms)[j], a.plain(coef)[j])
    a.plain(measures)[PREDICTION] = total.value.normalised()


@in_both_precisions
def _total_squares(a: Arithmetic, matrix: Array, n_dense: Value, measures: Array) -> None:
    target = a.cells(matrix).row(n_dense)
    scaled = target[0] * a.inverse_root(a.cells(matrix)[0])
    a.plain(measures)[TSS] = target[n_dense] + -(scaled * scaled)


@in_both_precisions
def _bound_noise(
    a: Arithmetic, matrix: Array, epsilon: Array, shift: Array, products: Array, noise: Array
) -> None:
    cells = a.cells(matrix)
    out = a.plain(noise)
    out[0] = a.number(0.0)
    with a.code.loop(epsilon.shape[0]) as j:
        offset = a.plain(shift)[j].high
        relative = offset * offset * cells[0].high / cells.row(j + 1)[j + 1].high + 1.0
        out[j + 1] = a.number(relative * (epsilon.load(j) * epsilon.load(j)).splat(FITS))
    with a.code.loop(products.shape[0]) as k:
        term, left, right = (products.load(k, each) for each in range(3))
        out[term] = out[left] + out[right]


@in_both_precisions
def _measure_cancellation(
    a: Arithmetic, after: Array, before: Array, size: Value, measures: Array
) -> None:
    """Find by how much a change of basis has shrunk a sum of squares, but not its error."""
    worst = a.plain(measures).at(CANCELLATION)
    worst[0] = a.number(1.0)
    with a.code.loop(size) as i:
        ratio = a.cells(before).row(i)[i].high / a.cells(after).row(i)[i].high
        worst[0] = a.number(a.code.call("maxnum", worst[0].high, a.code.call("fabs", ratio)))


@in_both_precisions
def _drop_ones(a: Arithmetic, matrix: Array, size: Value) -> None:
    with a.code.loop(size) as i:
        a.cells(matrix).row(i)[0] = a.number(0.0)
    a.cells(matrix)[0] = a.number(1.0)


@in_both_precisions
def _factorise(a: Arithmetic, matrix: Array, size: Value, diagonal: Array, measures: Array) -> None:
    """Leave the factor below the diagonal, and the inverse of its own diagonal on it."""
    cells = a.cells(matrix)
    n_dense = size - 1
    a.plain(measures)[LEAST_DIAGONAL] = cells[0]
    a.plain(measures)[TARGET_SQUARES] = cells.row(n_dense)[n_dense]
    with a.code.loop(n_dense) as j:
        a.plain(diagonal)[j] = squares = cells.row(j)[j]
        least = a.code.call("minnum", a.plain(measures)[LEAST_DIAGONAL].high, squares.high)
        a.plain(measures)[LEAST_DIAGONAL] = a.number(least)
    with a.code.loop(n_dense) as j:
        pivots = cells.row(j)
        pivots[j] = a.inverse_root(pivots[j].normalised())
        with a.between(j + 1, size, _block(a)) as top:
            rows = [cells.row(top + k) for k in range(_block(a))]
            _eliminate(a, rows, pivots, j * 0, j)
            for k, row in enumerate(rows):
                row[top + k] = row[top + k].plus_product(-row[j], row[j])
    a.plain(measures)[RSS] = cells.row(n_dense)[n_dense].normalised()
    cells.row(n_dense)[n_dense] = a.number(-1.0)  # so that `_invert` ends on the coefficients


@in_both_precisions
def _invert(
    a: Arithmetic,
    inverse: Array,
    factor: Array,
    size: Value,
    diagonal: Array,
    noise: Array,
    measures: Array,
) -> None:
    """Fill `inverse`, and measure how much the solution magnifies errors in the sums."""
    n_dense = size - 1
    with a.code.loop(n_dense, _block(a)) as top:
        rows = [a.cells(inverse).at((top + k) * size) for k in range(_block(a))]
        with a.between(top, size) as j:
            for row in rows:
                row[j] = a.number(0.0)
        for k, row in enumerate(rows):
            row[top + k] = a.number(1.0)
        with a.between(top, size) as j:
            _eliminate(a, rows, a.cells(factor).row(j), top, j)
    plain = Arithmetic(a.code, is_precise=False)
    found = {name: Sum(plain.number(0.0)) for name in (INFLATION, NOISE, COEF_SQUARES)}
    with a.code.loop(n_dense) as i:
        row = a.cells(inverse).at(i * size)
        squares = a.plain(diagonal)[i]
        inflation = squares * plain.number(_squared_norm(a, row, i, n_dense))
        coef = plain.number(row[n_dense].high)
        found[INFLATION].add_product(inflation, plain.number(1.0))
        found[NOISE].add_product(inflation, a.plain(noise)[i] + plain.number(NOISE_FLOOR**2))
        with a.code.when(i):
            found[COEF_SQUARES].add_product(squares * coef, coef)
    for name, total in found.items():
        a.plain(measures)[name] = total.value


@in_both_precisions
def _unshift_target(a: Arithmetic, inverse: Array, size: Value, shift: Array) -> None:
    a.cells(inverse)[size - 1] += a.plain(shift)[shift.shape[0] - 1]


@in_both_precisions
def _change_back(a: Arithmetic, inverse: Array, size: Value, steps: Array, offsets: Array) -> None:
    """Do to each column as `BasisChange.back` does, but for the step of the target."""
    n_steps = steps.shape[0] - 1
    with a.code.loop(n_steps) as s:
        to, source, which = (steps.load(n_steps - 1 - s, each) for each in range(3))
        offset = a.cells(offsets)[which]
        old, new = a.cells(inverse).at(to * size), a.cells(inverse).at(source * size)
        with a.between(to, size) as k:
            new[k] = new[k].plus_product(offset, old[k]).normalised()


@in_both_precisions
def _read_coefficients(a: Arithmetic, inverse: Array, size: Value, coef: Array) -> None:
    with a.code.loop(size - 1) as i:
        a.plain(coef)[i] = a.cells(inverse)[i * size + size - 1]


@in_both_precisions
def _read_errors(
    a: Arithmetic, inverse: Array, size: Value, measures: Array, stderr: Array
) -> None:
    with a.code.loop(size - 1) as i:
        squares = _squared_norm(a, a.cells(inverse).at(i * size), i, size - 1)
        variance = squares * a.plain(measures)[VARIANCE].high
        a.plain(stderr)[i] = a.number(a.code.call("sqrt", variance))


def _block(a: Arithmetic) -> int:
    return 1 if a.is_precise else BLOCK


def _eliminate(a: Arithmetic, rows: list[Cells], pivots: Cells, start: Value, j: Value) -> None:
    """Solve for column `j` of some rows, whose columns before `start` are zero."""
    totals = [Sum(-row[j]) for row in rows]
    with a.between(start, j) as k:
        pivot = pivots[k]
        for total, row in zip(totals, rows, strict=True):
            total.add_product(row[k], pivot)
    for total, row in zip(totals, rows, strict=True):
        row[j] = (total.value.normalised() * -pivots[j]).normalised()


def _squared_norm(a: Arithmetic, row: Cells, start: Value, stop: Value) -> Value:
    plain = Arithmetic(a.code, is_precise=False)
    total = Sum(plain.number(0.0))
    with a.between(start, stop) as k:
        total.add_product(row[k], row[k])
    return total.value.high
