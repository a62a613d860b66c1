"""A fit with an L1 penalty or with positive coefficients, and the paths that choose its alpha."""

from collections.abc import Iterator

import numpy as np

from fastlin.errors import DataError, option
from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.double_double import DD
from fastlin.model.fitted import FittedModel, SumsOfSquares, raw_coefficients
from fastlin.solvers.lasso.data import Data, OfMoments
from fastlin.solvers.lasso.working_set import WorkingSet

SMALLEST_ALPHA = 1e-15  # of a default grid, as in scikit-learn


def solve(data: Data) -> FittedModel:
    """Return the exact minimum. Where there are several, it is one with independent terms."""
    terms = data.terms
    objective = data.objective
    objective.penalty.require_count(terms.n_targets)
    working_set = WorkingSet(data)
    rows, rss, dual_gaps = [], [], []
    n_iter = 0
    for target in range(terms.n_targets):
        alpha = objective.penalty.alpha_of(target)
        solution = working_set.optimum(target, alpha)
        assert working_set.quadratic
        rows.append(solution.coef)
        rss.append(working_set.quadratic.rss(target, solution.coef))
        dual_gaps.append(working_set.quadratic.dual_gap(target, alpha, solution.coef))
        n_iter = max(n_iter, solution.n_iter)
    assert working_set.quadratic
    coef = DD.join(rows, axis=0)
    return FittedModel(
        objective=objective,
        terms=terms,
        shift=data.shift,
        coef=data.shifted(coef, np.arange(terms.n_targets)),
        raw=raw_coefficients(objective, terms, data.norm.origin, coef),
        references=data.references,
        n_rows=data.seen.n_rows,
        n_dropped=data.seen.n_dropped,
        gram=data.gram if isinstance(data, OfMoments) else None,
        measured=SumsOfSquares.of_sums(DD.join(rss, axis=0), working_set.quadratic.tss),
        n_iter=n_iter,
        dual_gap=np.array(dual_gaps),
    )


def path(data: Data, alphas: Floats) -> Iterator[tuple[DD, Ints]]:
    """Yield shifted coefficients, of every target for each alpha, with the alphas' positions."""
    n_targets = data.terms.n_targets
    working_set = WorkingSet(data)
    for blocks in zip(*(working_set.path(k, alphas) for k in range(n_targets)), strict=True):
        chosen = blocks[0][1]
        coef = np.stack([each.parts for each, _ in blocks], axis=2).reshape(
            2, -1, data.terms.n_coef
        )
        yield data.shifted(DD(coef), np.tile(np.arange(n_targets), len(chosen))), chosen


def default_alphas(data: Data, count: int, eps: float) -> Floats:
    """Return alphas that fall from the least at which every coefficient is zero to `eps` of it."""
    l1_ratio = data.objective.penalty.l1_ratio
    if not l1_ratio:
        raise DataError(
            f"with {option('l1_ratio', 0)}, no alpha makes every coefficient zero, so there is no "
            "default grid. Give the alphas, or use RidgeCV"
        )
    pulls = [data.correlations(data.intercept_only(k), k) for k in range(data.terms.n_targets)]
    largest = np.max(pulls, initial=0.0) / (data.inputs.weight * l1_ratio)
    if not largest:
        return np.full(count, SMALLEST_ALPHA)
    return np.geomspace(largest, largest * eps, count)
