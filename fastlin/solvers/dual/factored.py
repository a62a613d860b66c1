"""The dual, by factoring `Z Z'`."""

import numpy as np

from fastlin.kernels.tiles import Precision
from fastlin.linalg.cholesky import Cholesky
from fastlin.linalg.double_double import DD
from fastlin.linalg.ldl import REFINABLE, Factorisation, PivotedLDL, factorise
from fastlin.linalg.projection import project_out
from fastlin.model.fitted import FittedModel
from fastlin.solvers.dual.problem import Dual
from fastlin.solvers.normal import warn_rank

LEAST_EIGENVALUE = 1e-4  # of the penalised kernel, for the fast tile to be enough
WIDEST_SCALES = 1e6  # beyond this ratio, large columns can hide small ones in Z Z'


def solve(problem: Dual) -> FittedModel | None:
    """Return the solution, or None if only the usual moments can be trusted with this data."""
    objective = problem.objective
    n_rows = problem.n_rows
    rows = np.arange(n_rows)
    sizes = problem.sizes(problem.shift)
    least_alpha = min(objective.penalty.alpha)
    has_wide_scales = bool(sizes.max() > WIDEST_SCALES * sizes[sizes > 0].min())
    # Sparse rows often repeat, and finding their rank would then cost more than the fit.
    needs_rank = not problem.chunk.sparse or not least_alpha or has_wide_scales
    kernel = problem.centring.of_kernel(problem.kernel(Precision.FAST))
    precise = Cholesky(kernel, rows, np.full(n_rows, least_alpha)).least < LEAST_EIGENVALUE
    precise = precise or (needs_rank and Cholesky(kernel, rows).least < REFINABLE)
    if precise:
        kernel = problem.centring.of_kernel(problem.kernel(Precision.PRECISE))
    rank = None
    if needs_rank:
        noise = np.median(problem.chunk.epsilon * problem.sizes(0.0)) * np.sqrt(len(sizes))
        unpenalised = factorise(kernel, rows, noise=noise * problem.centring.roots)
        if has_wide_scales and _is_nearly_singular(unpenalised):
            return None
        rank = unpenalised.rank - 1 if objective.fit_intercept else unpenalised.rank
        if not least_alpha:
            warn_rank(rank, len(sizes), list(problem.terms.schema.features))

    y = problem.y
    dual = DD.zeros(len(y), n_rows)
    for alpha, targets in objective.penalty.by_alpha(len(y)):
        factor = factorise(kernel, rows, ridge=np.full(n_rows, alpha)) if alpha else unpenalised
        dual[targets] = factor.solve(_reachable(y[targets], factor))
    residuals = y - dual @ kernel
    rss = residuals.dots(residuals).hi[:, 0]
    return problem.model(problem.primal(dual, precise), rss, rank=rank)


def _is_nearly_singular(factor: Factorisation) -> bool:
    if not isinstance(factor, PivotedLDL):
        return False
    pivots = factor.pivots.hi[0] / factor.matrix.hi.diagonal()[factor.columns]
    return bool(len(factor.dependent) or pivots.min() < 1e-20)


def _reachable(y: DD, factor: Factorisation) -> DD:
    """Project out what no coefficients can fit: repeated rows may have different targets."""
    if isinstance(factor, PivotedLDL) and len(factor.dependent):
        return project_out(y, factor.null_space()[0], len(factor.matrix))
    return y
