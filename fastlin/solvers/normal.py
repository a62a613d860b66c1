"""The normal equations.

A solution is a row over all the terms with -1 at its target, so that its product with a row of
data is the residual. Changes of basis and sums of squares then treat targets like any other term.
"""

import functools
from typing import Any

import numpy as np

from fastlin.errors import DataError, RankWarning, listing
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.squares import sums_of_squares
from fastlin.linalg.double_double import DD
from fastlin.linalg.ldl import Factor, PivotedLDL, factorise
from fastlin.linalg.projection import project_out
from fastlin.linalg.quadratic import half_form
from fastlin.model.objective import FittedModel, Objective, Penalty, SumsOfSquares
from fastlin.runtime.notices import warn
from fastlin.sources.source import require_rows
from fastlin.stats.gram import Gram
from fastlin.stats.mean_variance import SMALLEST_SUM, TOO_SMALL


class NormalEquations:
    """The moments, in the basis in which an objective is solved."""

    def __init__(self, gram: Gram, objective: Objective) -> None:
        require_rows(gram)
        _require_range(gram)
        self.gram, self.terms, self.objective = gram, gram.terms, objective
        terms, intercept = gram.terms, objective.fit_intercept
        self.penalty = Penalty(terms, gram.shift, gram.spread() if objective.standardize else None)
        self.anchor = None if intercept else terms.anchoring(gram.shift, self.penalty.origin)
        self.sums = self.anchor.of_moments(gram.sums) if self.anchor else gram.sums
        self.unknowns = terms.with_coefficients(objective.drops_reference)[1 - intercept :]

    def factor(self, alpha: float) -> Factor:
        """Factor the penalised moments. With a penalty, the inputs' rounding leaves no doubt."""
        if not alpha:
            return factorise(self.sums, self.unknowns, noise=self._noise())
        if self.terms.degree == 1:
            ridge = alpha * self.penalty.scale[self.unknowns] ** 2
            return factorise(self.sums, self.unknowns, ridge=ridge)
        penalty = self.penalty.matrix()
        penalty = (self.anchor.of_moments(penalty) if self.anchor else penalty) * alpha
        factor = factorise(self.sums + penalty, self.unknowns)
        if isinstance(factor, PivotedLDL):
            for term in factor.dependent:
                if not penalty.hi[term, term] < self.sums.hi[term, term]:
                    raise DataError(
                        f"the penalty on {self.terms.names[term]!r} cannot be resolved, "
                        "as its columns lie so far from zero. "
                        "Centre them, lower the degree, or set standardize=True"
                    )
        return factor

    def solve(self, factor: Factor, targets: Ints) -> DD:
        """Return the solutions for some targets, in the basis of the moments."""
        rows = self.terms.n_coef + targets
        return self.finish(factor, factor.solve(DD(self.sums.parts.take(rows, 1))), rows)

    def finish(self, factor: Factor, coef: DD, rows: Ints) -> DD:
        """Turn solutions on the factor's columns into those of least norm, with their targets."""
        coef.hi[np.arange(len(rows)), rows] = -1.0
        residual = self.shifted(coef)
        if factor.rank == len(self.unknowns):
            return residual
        assert isinstance(factor, PivotedLDL)
        null = self.shifted(factor.null_space()[0])
        residual, null = (DD.join([self.penalty.root(part), part], 1) for part in (residual, null))
        return project_out(residual, null, self.terms.size)[:, self.terms.size :]

    def shifted(self, coef: DD) -> DD:
        """Return coefficients in the basis of the moments."""
        return self.anchor.back(coef) if self.anchor else coef

    def unidentified(self, factor: Factor) -> Ints:
        """Return the user's terms, the intercept among them, that take part in a dependence."""
        if not isinstance(factor, PivotedLDL) or not len(factor.dependent):
            return np.empty(0, np.int64)
        null, errors = factor.null_space()
        to_raw = self.terms.shifting(0.0, self.gram.shift)
        errors = to_raw.bound(self.anchor.bound(errors) if self.anchor else errors)
        significant = np.abs(to_raw.back(self.shifted(null)).hi) > errors
        return np.intersect1d(self.unknowns, significant.nonzero()[1])

    def rank(self, factor: Factor) -> int:
        """Return the rank of an unpenalised factor, without the intercept."""
        return factor.rank - self.objective.fit_intercept

    def _noise(self) -> Floats:
        """Bound the norm of what rounding the inputs can have added to each term."""
        terms, gram = self.terms, self.gram
        norms = np.sqrt(np.abs(gram.sums.hi.diagonal()))
        steps = terms.expansion.shift_steps
        to, source, j = steps[: len(steps) - terms.n_targets].T
        each = gram.epsilon[j] * (np.abs(gram.shift[j]) * norms[source] + norms[to])
        noise: Any = np.bincount(to, each, terms.size)
        return self.anchor.absolute().of_terms(DD.of(noise)).hi[0] if self.anchor else noise


def solve(gram: Gram, objective: Objective) -> FittedModel:
    """Return the exact minimum, or the minimum of least norm with a warning."""
    equations, terms, rank = NormalEquations(gram, objective), gram.terms, None
    groups, found = objective.by_alpha(terms.n_targets), []
    for alpha, targets in groups:
        factor = equations.factor(alpha)
        found.append(equations.solve(factor, targets))
        if not alpha:
            rank = equations.rank(factor)
            if factor.rank < len(equations.unknowns):
                involved = [terms.names[term] for term in equations.unidentified(factor) if term]
                warn_rank(rank, len(equations.unknowns) - objective.fit_intercept, involved)
    residual = found[0]
    if len(found) > 1:
        residual = DD.join(found, 0)[np.argsort(np.concatenate([group for _, group in groups]))]
    solution = FittedModel.of(objective, terms, gram.shift, residual)
    solution.gram, solution.rank = gram, rank
    solution.measured = functools.partial(training, gram, residual)
    return solution


def training(gram: Gram, residual: DD) -> SumsOfSquares:
    """Return the sums of squares, which cancel in double-double and are rounded last."""
    out = np.empty((3, len(residual)))
    sums_of_squares(gram.sums.parts, residual.parts, half_form(residual, gram.sums).parts, out)
    return SumsOfSquares(out[0], out[1], out[2])


def warn_rank(rank: int, n_terms: int, involved: list[str]) -> None:
    """Tell the user which terms the data cannot tell apart."""
    warn(
        f"the rank is {rank} of {n_terms}: "
        f"the columns {listing(involved)} are constant or linearly dependent. "
        "Their coefficients are those of least norm",
        RankWarning,
    )


def _require_range(gram: Gram) -> None:
    hi = gram.sums.hi
    for term in (hi.diagonal() < SMALLEST_SUM).nonzero()[0]:
        if hi[term, : gram.terms.n_coef].any() or hi[term, term]:
            name = gram.terms.names[term] if term else "sample_weight"
            raise DataError(f"column {name!r}: {TOO_SMALL}")
