"""The normal equations, `(X'WX + alpha * D) w = X'Wy`, where `w'Dw` is the penalty's norm.

They are solved by Cholesky with iterative refinement or, if that cannot be trusted, by pivoted LDL
in double-double. Where they are singular, the solution is the one of least norm.
"""

import numpy as np

from fastlin.errors import TOO_SMALL, DataError, RankWarning, listing, option
from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.double_double import DD
from fastlin.linalg.ldl import Factor, PivotedLDL, factorise
from fastlin.linalg.projection import project_out
from fastlin.model.fitted import FittedModel, Search, raw_coefficients
from fastlin.model.objective import Objective
from fastlin.runtime.notices import warn
from fastlin.sources.source import require_rows
from fastlin.stats.gram import Gram
from fastlin.stats.mean_variance import SMALLEST_SUM


class NormalEquations:
    """The moments, in the basis in which an objective is solved.

    That is the shifted terms or, with no intercept, terms that vanish at the origin.
    """

    def __init__(
        self, gram: Gram, objective: Objective, references: tuple[str, ...] | None = None
    ) -> None:
        _require_range(require_rows(gram))
        terms = gram.terms
        self.gram = gram
        self.terms = terms
        self.objective = objective
        self.references = objective.references(terms) if references is None else references
        self.norm = objective.penalty.norm(terms, gram.shift, gram.inputs)
        self.target_shift = gram.shift[terms.n_numeric :]
        self.unknowns = np.arange(terms.n_coef)
        if self.references:
            self.unknowns = np.delete(self.unknowns, terms.first_levels(self.references))
        self.change = None
        self.sums = gram.sums
        if not objective.fit_intercept:
            self.unknowns = self.unknowns[1:]
            self.change = terms.vanishing_at(self.norm.origin, gram.shift)
            self.sums = gram.sums.changed(self.change, DD.of(self.target_shift))

    def factor(self, alpha: float) -> Factor:
        """Factor the penalised moments. With a penalty, the inputs' rounding leaves no doubt."""
        xtx = self.sums.xtx
        if not alpha:
            noise = input_noise(self.gram, self.gram.epsilon)
            if self.change:
                noise = self.change.absolute().of_terms(DD.of(noise)).hi[0]
            return factorise(xtx, self.unknowns, noise=noise)
        if self.terms.is_linear:
            return factorise(xtx, self.unknowns, ridge=alpha * self.norm.scale[self.unknowns] ** 2)
        penalty = self.norm.matrix()
        penalty = (self.change.of_moments(penalty) if self.change else penalty) * alpha
        factor = factorise(xtx + penalty, self.unknowns)
        for term in factor.dependent:
            if not penalty.hi[term, term] < xtx.hi[term, term]:
                raise DataError(
                    f"the penalty on {self.terms.names[term]!r} cannot be resolved, "
                    "as its columns lie so far from zero. "
                    f"Centre them, lower the degree, or set {option('standardize', True)}"
                )
        return factor

    def solve(self, factor: Factor, targets: Ints) -> DD:
        """Return the coefficients of the shifted terms, for some targets."""
        xty = self.sums.xty
        right_sides = xty if len(targets) == len(xty) else xty[targets]
        return self.finish(factor, factor.solve(right_sides), targets)

    def finish(self, factor: Factor, solutions: DD, targets: Ints) -> DD:
        """Turn solutions on the factor's columns into shifted coefficients of least norm."""
        coef = self.shifted(solutions)
        if self.change:
            coef = coef.plus_first_column(-self.target_shift[targets])
        if factor.rank == len(self.unknowns):
            return coef
        assert isinstance(factor, PivotedLDL)
        null = self.shifted(factor.null_space()[0])
        coef, null = (DD.join([self.norm.root(rows), rows], axis=1) for rows in (coef, null))
        return project_out(coef, null, self.terms.n_coef)[:, self.terms.n_coef :]

    def shifted(self, directions: DD) -> DD:
        """Return combinations of this basis as combinations of the shifted terms."""
        return self.change.back(directions) if self.change else directions

    def unidentified(self, factor: Factor) -> Ints:
        """Return the user's terms, the intercept among them, that take part in a dependence."""
        if not len(factor.dependent):
            return factor.dependent
        assert isinstance(factor, PivotedLDL)
        null, errors = factor.null_space()
        to_raw = self.terms.shifting(0.0, self.gram.shift)
        errors = to_raw.bound(self.change.bound(errors) if self.change else errors)
        takes_part = np.abs(to_raw.back(self.shifted(null)).hi) > errors
        # A constant column gets a coefficient of zero, which leaves the intercept as it would be.
        is_of_constants = ~takes_part[:, ~self._is_constant()].any(axis=1)
        takes_part[is_of_constants, 0] = False
        return np.intersect1d(self.unknowns, takes_part.nonzero()[1])

    def rank(self, factor: Factor) -> int:
        """Return the rank of an unpenalised factor, without the intercept."""
        return factor.rank - 1 if self.objective.fit_intercept else factor.rank

    def _is_constant(self) -> np.ndarray:
        """Mark the ones, and the terms that are made of constant features."""
        features = self.gram.inputs().m2[: self.terms.n_numeric] <= 0
        is_constant = self.terms.powers(features.astype(np.float64)) > 0
        is_constant[self.terms.n_dense :] = False
        return is_constant


def solve(gram: Gram, objective: Objective, search: Search | None = None) -> FittedModel:
    """Return the exact minimum, or the minimum of least norm with a warning."""
    equations = NormalEquations(gram, objective)
    terms = gram.terms
    groups = objective.penalty.by_alpha(terms.n_targets)
    solutions = []
    rank = None
    for alpha, targets in groups:
        factor = equations.factor(alpha)
        solutions.append(equations.solve(factor, targets))
        if not alpha:
            rank = equations.rank(factor)
            if n_missing := len(equations.unknowns) - factor.rank:
                involved = [terms.names[term] for term in equations.unidentified(factor) if term]
                warn_rank(rank, rank + n_missing, involved)
    coef = solutions[0]
    if len(groups) > 1:
        coef = DD.join(solutions, axis=0)[np.concatenate([each for _, each in groups]).argsort()]
    return FittedModel(
        objective=objective,
        terms=terms,
        shift=gram.shift,
        coef=coef,
        raw=raw_coefficients(objective, terms, gram.shift, coef),
        references=equations.references,
        n_rows=gram.n_rows,
        n_dropped=gram.n_dropped,
        gram=gram,
        rank=rank,
        search=search,
    )


def rank_of(model: FittedModel) -> int:
    """Return the number of independent terms of an exact fit, without the intercept."""
    if model.rank is not None:
        return model.rank
    assert model.gram
    equations = NormalEquations(model.gram, model.objective)
    return equations.rank(equations.factor(0.0))


def input_noise(gram: Gram, epsilon: Floats) -> Floats:
    """Bound the norm of what rounding the features by so much can add to each shifted term."""
    norms = np.sqrt(np.abs(gram.sums.xtx.hi.diagonal()))
    term, without_feature, feature = gram.terms.tables.shift_steps.T
    each = epsilon[feature] * (np.abs(gram.shift[feature]) * norms[without_feature] + norms[term])
    return np.bincount(term, each, gram.terms.n_coef).astype(np.float64, copy=False)


def warn_rank(rank: int, n_terms: int, involved: list[str]) -> None:
    """Tell the user which terms the data cannot tell apart."""
    warn(
        f"the rank is {rank} of {n_terms}: "
        f"the columns {listing(involved)} are constant or linearly dependent. "
        "Their coefficients are those of least norm",
        RankWarning,
    )


def _require_range(gram: Gram) -> None:
    """Refuse a column that is not zero, although its squares have all but vanished."""
    squares = gram.sums.squares()
    terms = gram.terms
    for k in (squares < SMALLEST_SUM).nonzero()[0]:
        products = gram.sums.xtx.hi[k] if k < terms.n_coef else gram.sums.xty.hi[k - terms.n_coef]
        if squares[k] or products.any():
            names = ["sample_weight", *terms.names[1:], *terms.schema.targets]
            raise DataError(f"column {names[k]!r}: {TOO_SMALL}")
