"""The conditioning margin: by what factor the moments are better than the fast tile requires."""

import numpy as np

from fastlin.design.terms import Terms
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.linalg.cholesky import Cholesky
from fastlin.stats.sums import Sums

LEAST_EIGENVALUE = 1e-5  # of the scaled moments: keeps the coefficients within 1e-9
LEAST_RESIDUAL = 1e-8  # as a share of the target's sum of squares: keeps 7 digits of the RSS
INDICATOR_RIDGE = 1e-10  # as a column's indicators add up to the ones


def margin(sums: Sums, terms: Terms) -> float:
    """Measure the margin, from the smallest eigenvalue and from the residuals."""
    diagonal = sums.xtx.hi.diagonal()
    is_rounded = np.sign(diagonal)  # constants are exact zeros, and indicators are always precise
    is_rounded[0] = is_rounded[terms.n_dense :] = 0.0
    ridge = INDICATOR_RIDGE * diagonal
    ridge[: terms.n_dense] = 0.0
    factor = Cholesky(sums.xtx, np.arange(terms.n_coef), ridge)
    least = factor.smallest_eigenvalue(is_rounded)
    if not least > LEAST_EIGENVALUE:
        return 0.0
    yty = sums.yty.hi[:, 0]
    coef = factor.solve(sums.xty, refine=False).hi
    rss = yty - (coef * sums.xty.hi).sum(axis=1)
    cancelling = yty + (coef * coef * (diagonal * is_rounded)).sum(axis=1)
    share = np.divide(rss, cancelling, out=np.ones_like(rss), where=yty > 0).min(initial=1.0)
    return float(min(least / LEAST_EIGENVALUE, share / LEAST_RESIDUAL)) if share > 0 else 0.0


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
