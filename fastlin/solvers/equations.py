"""The normal equations, `(X'WX + alpha * D) w = X'Wy`, where `w'Dw` is the penalty's norm.

They are solved by Cholesky with iterative refinement or, if that cannot be trusted, by pivoted LDL
in double-double. Where they are singular, the solution is the one of least norm.
"""

import contextlib
from collections.abc import Iterable, Iterator

import numpy as np

from fastlin.errors import TOO_LARGE, TOO_SMALL, DataError, IterationError, option
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.linalg.ldl import NOISE_FLOOR
from fastlin.linalg.cholesky import Cholesky
from fastlin.linalg.double_double import DD
from fastlin.linalg.ldl import Factorisation, PivotedLDL, factorise
from fastlin.linalg.projection import project_out
from fastlin.model.elimination import Elimination
from fastlin.model.fitted import FittedModel
from fastlin.model.objective import Objective
from fastlin.solvers.levels import plan
from fastlin.solvers.levels.eliminate import USUAL_GOAL, eliminate
from fastlin.sources.source import require_rows
from fastlin.stats.gram import LARGEST_SUM, Gram
from fastlin.stats.mean_variance import SMALLEST_SUM


class NormalEquations:
    """The moments, in the basis in which an objective is solved.

    That is the shifted terms or, with no intercept, terms that vanish at the origin. With an
    `elimination` it has only the kept terms, and serves only the alpha that the elimination had.
    """

    def __init__(
        self,
        gram: Gram,
        objective: Objective,
        references: Ints | None = None,
        elimination: Elimination | None = None,
    ) -> None:
        if not elimination:
            require_range(gram)
        terms = gram.terms
        self.gram = gram
        self.terms = terms
        self.objective = objective
        self.elimination = elimination
        self.kept = elimination.kept if elimination else np.arange(terms.n_coef)
        self.sums = elimination.sums if elimination else gram.expanded()
        if references is None:
            references = objective.references(terms, self._explains if terms.absorbed else None)
        self.references = references
        self.norm = objective.penalty.norm(terms, gram.shift, gram.inputs)
        self.target_shift = gram.shift[terms.n_numeric :]
        self.unknowns = np.arange(len(self.kept))
        if terms.factors:  # in order, so that pivots do not depend on which level came first
            factors = set(range(len(terms.factors))).difference(
                elimination.factors if elimination else ()
            )
            in_order = np.concatenate(
                [np.arange(terms.n_dense), *map(terms.in_order, sorted(factors))]
            )
            self.unknowns = np.searchsorted(self.kept, terms.without(in_order, references))
        self.solves_intercept = objective.fit_intercept and not terms.spec.absorb
        if not self.solves_intercept:
            self.unknowns = self.unknowns[1:]
        self.change = None
        if not objective.fit_intercept and not terms.spec.absorb:
            self.change = terms.vanishing_at(self.norm.origin, gram.shift)
            self.sums = self.sums.changed(self.change, DD.of(self.target_shift))

    @staticmethod
    def at(
        gram: Gram,
        objective: Objective,
        alpha: float,
        references: Ints | None = None,
        factors: tuple[int, ...] | None = None,
    ) -> NormalEquations:
        """Return the equations for one alpha, without some factors, or those that are large."""
        if factors is None:
            factors = plan.for_solving(gram.terms, alpha > 0)
            if len(factors) > 1 and len(fewer := plan.for_inference(gram.terms)) < len(factors):
                with contextlib.suppress(IterationError):  # a whole matrix needs no iterations
                    return NormalEquations.at(gram, objective, alpha, references, factors)
                factors = fewer
        if not factors:
            return NormalEquations(gram, objective, references)
        require_range(gram)
        held = objective.references(gram.terms) if references is None else references
        elimination = eliminate(gram, factors, alpha, held)
        may_add_references = references is None and gram.terms.spec.absorb
        return NormalEquations(gram, objective, None if may_add_references else held, elimination)

    @staticmethod
    def at_each(
        gram: Gram, objective: Objective, alphas: Iterable[float]
    ) -> Iterator[NormalEquations]:
        """Yield the equations for each alpha. They differ only if factors are eliminated."""
        equations = None
        for alpha in alphas:
            if not equations or gram.terms.has_many_levels:
                equations = NormalEquations.at(gram, objective, alpha)
            yield equations

    @staticmethod
    def unpenalised(model: FittedModel) -> NormalEquations:
        """Return the equations of an exact fit's data at an alpha of zero, for its errors."""
        assert model.gram
        factors = plan.for_inference(model.terms)
        if model.elimination and model.elimination.factors == factors:
            return NormalEquations(model.gram, model.objective, model.references, model.elimination)
        return NormalEquations.at(model.gram, model.objective, 0.0, model.references, factors)

    def factor(self, alpha: float, known: Cholesky | None = None) -> Factorisation:
        """Factor the penalised moments. With a penalty, the inputs' rounding leaves no doubt."""
        xtx = self.sums.xtx
        noise = self._noise(is_penalised=alpha > 0)
        if not alpha:
            return factorise(xtx, self.unknowns, noise=noise, known=known)
        norm = (
            self.norm._replace(scale=self.norm.scale[self.kept]) if self.elimination else self.norm
        )
        if self.terms.is_linear:
            ridge = alpha * norm.scale[self.unknowns] ** 2
            return factorise(xtx, self.unknowns, ridge=ridge, noise=noise, known=known)
        penalty = norm.matrix()
        penalty = (self.change.of_moments(penalty) if self.change else penalty) * alpha
        factor = factorise(xtx + penalty, self.unknowns, noise=noise)
        for term in factor.dependent:
            if term and not penalty.hi[term, term] < xtx.hi[term, term]:
                raise DataError(
                    f"the penalty on {self.terms.name(self.kept[term])!r} cannot be resolved, "
                    "as its columns lie so far from zero. "
                    f"Centre them, lower the degree, or set {option('standardize', True)}"
                )
        return factor

    def solve(self, factor: Factorisation, targets: Ints) -> DD:
        """Return the coefficients of the shifted terms, for some targets."""
        xty = self.sums.xty
        right_sides = xty if len(targets) == len(xty) else xty[targets]
        return self.finish(factor, factor.solve(right_sides), targets)

    def finish(self, factor: Factorisation, solutions: DD, targets: Ints) -> DD:
        """Turn solutions on the factor's columns into shifted coefficients of least norm."""
        coef = self.shifted(solutions)
        if self.change:
            coef = coef.plus_first_column(-self.target_shift[targets])
        if self.elimination:
            coef = self.elimination.lift(coef, targets)
        if factor.rank == len(self.unknowns):
            return coef
        null, _ = self.null_space(factor)
        coef, null = (DD.join([self.norm.root(rows), rows], axis=1) for rows in (coef, null))
        return project_out(coef, null, self.terms.n_coef)[:, self.terms.n_coef :]

    def shifted(self, directions: DD) -> DD:
        """Return combinations of this basis as combinations of the shifted terms that are kept."""
        return self.change.back(directions) if self.change else directions

    def lifted(self, directions: DD) -> DD:
        """Return them as combinations of all the shifted terms."""
        directions = self.shifted(directions)
        return self.elimination.lift(directions) if self.elimination else directions

    def leverage_basis(self, whitener: DD) -> Floats:
        """Return combinations of the shifted terms whose squares add up to a row's leverage.

        If several factors were eliminated, their share is left out.
        """
        elimination = self.elimination
        basis = self.lifted(whitener).hi
        if not elimination or elimination.inverse is None:
            return basis
        own = np.zeros(elimination.n_coef)
        own[elimination.terms] = np.sqrt(elimination.inverse)
        return np.vstack([basis, own])

    def null_space(self, factor: Factorisation) -> tuple[DD, Floats]:
        """Return the factor's null vectors over all the shifted terms, and each entry's error."""
        assert isinstance(factor, PivotedLDL)
        null, errors = factor.null_space()
        errors = self.change.bound(errors) if self.change else errors
        if not self.elimination:
            return self.shifted(null), errors
        errors = self.elimination.lift_errors(self.shifted(null).hi, errors, 100 * USUAL_GOAL)
        null = self.lifted(null)
        is_significant = np.abs(null.hi) > errors
        is_significant[:, self.kept] = True
        return DD(null.parts * is_significant), errors * is_significant

    def unidentified(self, factor: Factorisation) -> Ints:
        """Return the user's terms, the intercept among them, that take part in a dependence."""
        among_levels = self.elimination.unidentified if self.elimination else factor.dependent[:0]
        if not len(factor.dependent):
            return among_levels
        null, errors = self.null_space(factor)
        to_raw = self.terms.shifting(0.0, self.gram.shift)
        takes_part = np.abs(to_raw.back(null).hi) > to_raw.bound(errors)
        # A constant column gets a coefficient of zero, which leaves the intercept as it would be.
        is_of_constants = ~takes_part[:, ~self._is_constant()].any(axis=1)
        takes_part[is_of_constants, 0] = False
        takes_part[:, 0] &= self.solves_intercept
        takes_part[:, self.references] = False
        takes_part[:, self.terms.terms_of(self.terms.absorbed)] = False
        return np.union1d(among_levels, takes_part.nonzero()[1])

    def rank(self, factor: Factorisation) -> int:
        """Return the rank of an unpenalised factor, without the intercept or fixed effects."""
        rank = factor.rank - 1 if self.solves_intercept else factor.rank
        return rank + self.elimination.rank if self.elimination else rank

    def n_dependent(self, factor: Factorisation) -> int:
        """Return by how much that falls short of the number of coefficients."""
        among_kept = len(self.unknowns) - factor.rank
        return among_kept + self.elimination.n_dependent if self.elimination else among_kept

    def _noise(self, is_penalised: bool) -> Floats | None:
        """Bound the error in the norm of each column."""
        elimination = self.elimination
        if is_penalised and not elimination:
            return None
        noise = np.zeros(len(self.kept))
        if not is_penalised:
            noise[: self.terms.n_dense] = input_noise(self.gram, self.gram.epsilon)
        if elimination:  # the sums' own error is a share of what they were
            noise = np.maximum(noise, NOISE_FLOOR * elimination.norms)
        return self.change.absolute().of_terms(DD.of(noise)).hi[0] if self.change else noise

    def _explains(self, terms: Ints, groups: Ints) -> bool:
        """Tell whether the eliminated factors explain the sum of each group of some terms."""
        assert self.elimination
        if not len(terms) or not np.isin(terms, self.kept).all():
            return False
        sums = DD.zeros(int(groups.max()) + 1, len(self.kept))
        sums.hi[groups, np.searchsorted(self.kept, terms)] = 1.0
        left = (sums @ self.elimination.sums.xtx).dots(sums).hi[:, 0]
        return bool((left <= (NOISE_FLOOR * sums.hi @ self.elimination.norms) ** 2).all())

    def _is_constant(self) -> np.ndarray:
        """Mark the ones, and the terms that are made of constant features."""
        features = self.gram.inputs().m2[: self.terms.n_numeric] <= 0
        is_constant = self.terms.powers(features.astype(np.float64)) > 0
        is_constant[self.terms.n_dense :] = False
        return is_constant


def input_noise(gram: Gram, epsilon: Floats) -> Floats:
    """Bound the norm of what rounding the features by so much can add to each dense term."""
    norms = np.sqrt(np.abs(gram.sums.xtx.hi.diagonal()))
    term, without_feature, feature = gram.terms.tables.shift_steps.T
    each = epsilon[feature] * (np.abs(gram.shift[feature]) * norms[without_feature] + norms[term])
    return np.bincount(term, each, gram.terms.n_dense).astype(np.float64, copy=False)


def require_range(gram: Gram) -> None:
    """Refuse a column that is not zero, although its squares have all but vanished, or overflow."""
    terms = require_rows(gram).terms
    squares = gram.sums.squares()
    for k in (squares < SMALLEST_SUM).nonzero()[0]:
        products = gram.sums.xtx.hi[k] if k < terms.n_dense else gram.sums.xty.hi[k - terms.n_dense]
        if squares[k] or products.any():
            names = ["sample_weight", *terms.dense_names[1:], *terms.schema.targets]
            raise DataError(f"column {names[k]!r}: {TOO_SMALL}")
    for f, factor in enumerate(terms.factors):
        if gram.levels and factor.numeric:
            squares = gram.levels.squares(f).hi
            if not (squares < LARGEST_SUM).all():
                raise DataError(f"the interaction {factor.name!r}: {TOO_LARGE}")
            if gram.levels.table(f)[squares[0] < SMALLEST_SUM].any():
                raise DataError(f"the interaction {factor.name!r}: {TOO_SMALL}")
