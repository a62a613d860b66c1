"""The conditioning margin: by what factor the moments are better than the fast tile requires."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlin.design.terms import Terms
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.linalg.cholesky import OVERESTIMATE, Cholesky
from fastlin.stats.sums import Sums

LEAST_EIGENVALUE = 1e-5  # of the scaled moments: keeps the coefficients within 1e-9
LEAST_RESIDUAL = 1e-8  # as a share of the target's sum of squares: keeps 7 digits of the RSS
LEAST_ROWS_PER_TERM = 1.02  # which leave random rows an eigenvalue of 1e-4
INDICATOR_RIDGE = 1e-10  # as a column's indicators add up to the ones


@dataclass(eq=False)
class SharedFactor:
    """The factor of a ridge fit. A check that can make do with it saves the solve another."""

    alpha: float
    factor: Cholesky | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFactor, (self.alpha,)  # it is quicker to make again than to send


def margin(sums: Sums, terms: Terms, shared: SharedFactor | None = None) -> float:
    """Measure the margin, from the smallest eigenvalue and from the residuals."""
    columns = np.arange(terms.n_coef)
    if shared and terms.is_linear and not terms.factors:
        shared.factor = Cholesky(sums.xtx, columns, shared.alpha * np.sign(columns))
        bound = _margin(sums, terms, shared.factor)
        if bound >= 1 or not shared.alpha:
            return bound
    ridge = INDICATOR_RIDGE * sums.xtx.hi.diagonal()
    ridge[: terms.n_dense] = 0.0
    return _margin(sums, terms, Cholesky(sums.xtx, columns, ridge))


def _margin(sums: Sums, terms: Terms, factor: Cholesky) -> float:
    """Take off the most that any ridge on the dense terms can have added to the margin."""
    diagonal = sums.xtx.hi.diagonal()
    is_rounded = np.sign(diagonal)  # constants are exact zeros, and indicators are always precise
    is_rounded[0] = is_rounded[terms.n_dense :] = 0.0
    ridge = factor.ridge * is_rounded
    least = factor.smallest_eigenvalue(is_rounded) - OVERESTIMATE * (ridge * factor.scale**2).max()
    if not least > LEAST_EIGENVALUE:
        return 0.0
    yty = sums.yty.hi[:, 0]
    coef = factor.solve(sums.xty, refine=False).hi
    squares = coef * coef
    of_ridge = ridge + (ridge * factor.scale) ** 2 * (OVERESTIMATE / least)
    rss = yty - (coef * sums.xty.hi + squares * of_ridge).sum(axis=1)
    cancelling = yty + (squares * (diagonal * is_rounded)).sum(axis=1)
    share = np.divide(rss, cancelling, out=np.ones_like(rss), where=yty > 0).min(initial=1.0)
    return float(min(least / LEAST_EIGENVALUE, share / LEAST_RESIDUAL)) if share > 0 else 0.0


def is_too_short(n_rows: int, terms: Terms) -> bool:
    """Tell whether there are so few rows for the terms that even random ones would fail a check."""
    return n_rows <= LEAST_ROWS_PER_TERM * terms.n_coef + 1


def is_not_worth_checking(terms: Terms) -> bool:
    """Tell whether levels make a check dearer than the precise tile, on any number of rows."""
    is_narrow = terms.n_packed <= tuning.NARROW_TERMS
    n_levels = terms.n_coef - terms.n_dense
    return bool(terms.factors) and (is_narrow or n_levels > tuning.MOST_CHECKED_LEVELS)


def inherited_margin(earlier: float, earlier_squares: Floats, squares: Floats) -> float | None:
    """Return what is left of a margin. Rows lower no eigenvalue, but raise the diagonal."""
    has_grown = squares > 0
    bound = earlier * (earlier_squares[has_grown] / squares[has_grown]).min()
    return float(bound) if bound >= 1 else None


def segment_rows(n_columns: int, n_added: int, n_left: int, margin: float | None) -> int:
    """Keep a segment short where a wrong choice of tile is likely, and long otherwise."""
    longest = max(tuning.SEGMENT_CELLS // n_columns, 64 * n_columns)
    probe = max(tuning.PROBE_ROWS, 4 * n_columns)
    if margin is not None and margin < 1:  # check again once the rows have grown eightfold
        longest = min(longest, max(probe, 7 * n_added))
    elif not n_added and n_left >= 32 * probe:
        return probe
    return n_left if n_left < longest * 5 // 4 else longest
