"""The choice of a solver. Each gives the same optimum, or leaves the data to the next."""

import contextlib
import dataclasses
import math
from typing import NamedTuple

import numpy as np

from fastlin.design.polynomial import TermSpec
from fastlin.design.terms import Terms
from fastlin.errors import DataError, IterationError, TooManyTermsError, option
from fastlin.kernels import tuning
from fastlin.model.fitted import FittedModel
from fastlin.model.objective import Objective
from fastlin.model.penalty import Penalty
from fastlin.solvers import normal
from fastlin.solvers.cg import diagonal, rough
from fastlin.solvers.dual import factored, iterative
from fastlin.solvers.dual.problem import pose
from fastlin.solvers.lasso import fit as lasso
from fastlin.solvers.lasso.data import OfMoments, OfRows
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source, require_rows
from fastlin.stats.conditioning import SharedFactor
from fastlin.stats.gram import Gram


class _Moments(NamedTuple):
    """Moments that leave sparse rows of many terms to conjugate gradients, which are quicker."""

    gram: Gram
    most_sparse_terms: float
    shared: SharedFactor | None

    def update(self, chunk: Chunk) -> _Moments:
        if chunk.sparse and self.gram.terms.n_dense > self.most_sparse_terms:
            raise TooManyTermsError("sparse rows do not repay the moments of so many terms")
        # A factor serves the solve only if no more rows follow, which is likeliest after the first.
        shared = SharedFactor(self.shared.alpha) if self.shared and not self.gram.n_rows else None
        return self._replace(gram=self.gram.update(chunk, shared=shared), shared=shared)

    def merge(self, other: _Moments) -> _Moments:
        return self._replace(gram=self.gram.merge(other.gram), shared=None)


def from_moments(gram: Gram, objective: Objective) -> FittedModel:
    """Return the optimum of any objective."""
    if objective.is_ridge:
        return normal.solve(gram, objective)
    penalty = objective.penalty
    l1, l2 = penalty.strengths(np.array(penalty.alpha), gram.weight)
    if objective.positive or l1.any():
        return lasso.solve(OfMoments(gram, objective))
    ridge = objective._replace(penalty=Penalty(tuple(l2.tolist()), penalty.standardize))
    no_gap = np.zeros(gram.terms.n_targets)
    return dataclasses.replace(normal.solve(gram, ridge), objective=objective, dual_gap=no_gap)


def is_wide(source: Source) -> bool:
    """Tell whether the data is at hand, and has more columns than rows and than are cheap."""
    return len(source.shape) == 2 and source.shape[1] > max(
        source.shape[0], tuning.LEAST_DUAL_COLUMNS
    )


def fit_lasso(source: Source, spec: TermSpec, objective: Objective, solver: str) -> FittedModel:
    """Fit what is not ridge. "cholesky" keeps the moments, and only "auto" may choose to."""
    may_reread = solver != "cholesky" and not source.once and not spec.absorb
    n_columns = source.shape[1] if len(source.shape) == 2 else 0
    has_many_columns = n_columns > tuning.MOST_LASSO_COLUMNS and objective.penalty.l1_ratio
    if not (may_reread and (solver != "auto" or is_wide(source) or has_many_columns)):
        try:
            return from_moments(_moments(source, spec, may_reread).gram, objective)
        except TooManyTermsError:
            if not may_reread:
                raise
    return lasso.solve(OfRows(source, spec, objective))


def fit_exactly(source: Source, spec: TermSpec, objective: Objective, solver: str) -> FittedModel:
    """Solve the dual if there are more columns than rows, and else as `solver` says."""
    if not objective.is_ridge:
        return fit_lasso(source, spec, objective, solver)
    if solver == "cg":
        source.require_passes(option("solver", "cg"))
    may_iterate = solver != "cholesky" and not source.once and not spec.absorb
    iterates_if_sparse = may_iterate and objective.penalty.is_positive
    if model := _by_dual(source, spec, objective, iterates_if_sparse):
        return model
    try:
        if solver == "cg":
            with contextlib.suppress(IterationError):
                return rough.solve(source, spec, objective)
        shared = SharedFactor(objective.penalty.alpha[0]) if objective.is_plain else None
        gram, _, shared = _moments(source, spec, iterates_if_sparse, shared)
        return normal.solve(gram, objective, shared.factor if shared else None)
    except TooManyTermsError:
        if not may_iterate:
            raise
    return _by_diagonal(source, spec, objective)


def _moments(
    source: Source, spec: TermSpec, iterates_if_sparse: bool, shared: SharedFactor | None = None
) -> _Moments:
    most_sparse = tuning.MOST_SPARSE_TERMS if iterates_if_sparse else math.inf
    moments = source.accumulate(
        lambda schema: _Moments(Gram.empty(Terms(schema, spec)), most_sparse, shared)
    )
    require_rows(moments.gram if moments else None)
    assert moments
    return moments


def _by_dual(
    source: Source, spec: TermSpec, objective: Objective, iterates_if_sparse: bool
) -> FittedModel | None:
    if spec.degree > 1 or spec.interactions or not source.n_rows or not is_wide(source):
        return None
    chunks = list(source)
    if chunks[0].categories or not (problem := pose(chunks, objective)):
        return None
    if iterates_if_sparse and chunks[0].sparse and source.n_rows > tuning.FEW_SPARSE_ROWS:
        return iterative.solve(problem)
    try:
        return factored.solve(problem)
    except TooManyTermsError:
        return None


def _by_diagonal(source: Source, spec: TermSpec, objective: Objective) -> FittedModel:
    try:
        return diagonal.solve(source, spec, objective)
    except IterationError as error:
        shortfall = error
    try:
        return fit_exactly(source, spec, objective, "cholesky")
    except TooManyTermsError as error:
        raise DataError(
            f"{error}. So do conjugate gradients, but {shortfall}. "
            f"Ridge with a larger {option('alpha')} may let them"
        ) from None
