"""Partialling factors out of the moments: the Frisch-Waugh-Lovell theorem, on sums.

Let `M` be the moments of the kept terms and the targets, `B` their products with the levels, and
`A` an approximate solution of `G A = B` with residuals `R`. Then `M - B'A - A'R` errs only by the
square of the error in `A`. It is found in double-double, as the levels may explain nearly all of a
column.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.linalg import schur
from fastlin.linalg.cholesky import Cholesky
from fastlin.linalg.double_double import DD
from fastlin.linalg.tables import as_matrix, new_table, padded
from fastlin.model.elimination import Elimination
from fastlin.runtime import threads
from fastlin.runtime.memory import private_zeros
from fastlin.solvers.levels.refine import refine
from fastlin.solvers.levels.system import LevelSystem
from fastlin.solvers.levels.weak_links import least_rounds
from fastlin.stats.gram import Gram
from fastlin.stats.level_sums import LevelSums
from fastlin.stats.sums import Sums

USUAL_GOAL = 1e-11  # for the effects, relative to their largest
FINEST_GOAL = 1e-15  # where the rank or an exact fit hangs on them
COEFFICIENT_GOAL = 1e-9  # for the levels' coefficients, relative to what is left of the target
LEAST_SHARE = 1e-9  # of a combination of columns that must be left, for the usual goal to do
NEGLIGIBLE_ALPHA = 1e-11  # of a level's weight. Iterations cannot feel a smaller one
BYTES_PER_CELL = 48  # of the levels' products with the kept terms: sums, effects and residuals


def eliminate(gram: Gram, factors: Sequence[int], alpha: float, references: Ints) -> Elimination:
    """Partial out some factors, the largest first, with a ridge penalty on their effects."""
    terms = gram.terms
    assert gram.levels
    kept_factors = [f for f in range(len(terms.factors)) if f not in factors]
    kept = np.concatenate([np.arange(terms.n_dense), terms.terms_of(kept_factors)])
    n_columns = len(kept) + terms.n_targets
    terms.require_room(BYTES_PER_CELL * (terms.n_coef - len(kept)) * padded(n_columns))
    whole = gram.expanded(kept_factors)
    columns = np.r_[: terms.n_dense, terms.n_packed : n_columns, terms.n_dense : terms.n_packed]
    norms = np.sqrt(whole.squares())
    sizes = np.empty(n_columns)
    sizes[columns] = norms / np.sqrt(gram.weight)

    system = LevelSystem(gram.levels, factors, alpha, references)
    dependence = _dependence(system, references)
    right_sides = [_right_sides(gram.levels, f, kept_factors, n_columns) for f in factors]
    effects = private_zeros(len(system.terms), right_sides[0].shape[2])

    def solved(goal: float, from_zero: bool) -> Sums:
        project = dependence.project
        residuals = refine(system, right_sides, effects, sizes, goal, project, from_zero)
        return _subtract(whole, right_sides, effects, residuals, columns)

    sums = solved(USUAL_GOAL, from_zero=True)
    if len(factors) > 1:
        is_reported = not set(factors) <= set(terms.absorbed)
        goal = _goal(sums, norms, bool(terms.absorbed), is_reported)
        sums = solved(goal, from_zero=False) if goal < USUAL_GOAL else sums
    return Elimination(
        factors=tuple(factors),
        terms=system.terms,
        kept=kept,
        sums=sums,
        norms=norms[: len(kept)],
        effects=effects,
        columns=columns,
        inverse=system.inverse if len(factors) == 1 else None,
        rank=dependence.rank,
        unidentified=dependence.unidentified,
        n_dependent=dependence.n_dependent,
    )


class _Dependence(NamedTuple):
    """What the data leaves open among the eliminated levels that are reported."""

    rank: int
    n_dependent: int
    unidentified: Ints
    project: Callable[[Floats], None] | None  # which picks the effects of least norm


def _dependence(system: LevelSystem, references: Ints) -> _Dependence:
    """Find it, and tell the system how carefully it has to be solved."""
    levels = system.levels
    is_reported = ~system.is_reference
    for f in set(levels.terms.absorbed).intersection(system.factors):
        is_reported[system.spans[f]] = False
    is_unidentified = is_reported & ~system.is_free
    n_dependent = int(np.count_nonzero(is_unidentified))
    project = None
    if len(system.factors) > 1 and system.alpha <= NEGLIGIBLE_ALPHA * system.diagonal.hi.max():
        unpenalised = (
            LevelSystem(levels, system.factors, 0.0, references) if system.alpha else system
        )
        system.least_rounds = unpenalised.least_rounds = least_rounds(unpenalised)
        if is_reported.any():
            from fastlin.solvers.levels.null_space import NullSpace

            null = NullSpace(unpenalised)
            project = null.project_out
            if not system.alpha:
                is_unidentified |= null.takes_part()
                n_dependent += len(null)
    rank = int(np.count_nonzero(is_reported)) - n_dependent
    return _Dependence(rank, n_dependent, system.terms[is_unidentified], project)


def _right_sides(levels: LevelSums, factor: int, kept: list[int], n_columns: int) -> Floats:
    """Return a factor's table of products with the packed terms, and then the kept levels."""
    own = levels.table(factor)
    if not kept:
        return own
    table = new_table(len(own), n_columns)
    start = levels.terms.n_packed
    table[:, :, :start] = own[:, :, :start]
    for other in kept:
        rows, columns, high, low = levels.between(factor, other).entries()
        table[rows, 0, start + columns] = high
        if len(low):
            table[rows, 1, start + columns] = low
        start += len(levels.terms.spans[other])
    return table


def _subtract(
    whole: Sums, right_sides: list[Floats], effects: Floats, residuals: Floats, columns: Ints
) -> Sums:
    """Return `M - B'A - A'R`."""
    terms, targets = np.split(columns, [len(whole.xtx)])
    width = effects.shape[1]
    of_terms = DD.zeros(len(terms), width)
    of_targets = DD.zeros(1, len(targets))

    def task(table: Floats, top: int, slices: threads.Slices) -> tuple[Floats, Floats]:
        operands = table, effects[top:], residuals[top:], terms, targets
        out = private_zeros(len(terms), 2, width), private_zeros(2, len(targets))
        for first, last in slices:
            schur.explained_products(*operands, *out, first, last)
        return out

    top = 0
    for table in right_sides:
        of_table = functools.partial(task, table, top)
        for products, squares in threads.share(of_table, range(len(table)), len(terms) * width):
            of_terms += as_matrix(products)
            of_targets += DD(squares[:, None])
        top += len(table)
    xtx = whole.xtx - (of_terms[:, terms] + of_terms[:, terms].T) * 0.5
    return Sums(xtx, whole.xty - of_terms[:, targets].T, whole.yty - of_targets.T)


def _goal(sums: Sums, norms: Floats, has_absorbed: bool, is_reported: bool) -> float:
    """Return how accurate the effects must be, given how little they leave of the columns."""
    of_terms, of_targets = np.split(norms, [len(sums.xtx)])
    unknowns = np.arange(1 if has_absorbed else 0, len(of_terms))
    factor = Cholesky(sums.xtx, unknowns)
    shares = sums.xtx.hi.diagonal()[unknowns] / (of_terms[unknowns] ** 2 + 1e-300)
    if not factor.least * shares.min(initial=1.0) > LEAST_SHARE:
        return FINEST_GOAL
    coef = factor.solve(sums.xty, refine=False).hi
    squares_left = sums.yty.hi[:, 0]
    rss = squares_left - (coef * sums.xty.hi).sum(axis=1)
    if not (rss > LEAST_SHARE * of_targets**2).all():
        return FINEST_GOAL
    if not is_reported:
        return USUAL_GOAL
    # A level's coefficient is its effect on the target less those on the terms, which may cancel.
    before_cancelling = of_targets + np.abs(coef) @ of_terms
    return COEFFICIENT_GOAL * float((np.sqrt(squares_left) / before_cancelling).min())
