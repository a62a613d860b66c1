"""Conjugate gradients from a measured gradient, until a bound on the error is small enough.

The recurrences only track the gradient, and their rounding grows with the distance that they have
gone. So they start again from a measured one, until a round has had little to do.
"""

import abc
from collections.abc import Sequence

import numpy as np

from fastlin.kernels.jit import Floats
from fastlin.linalg.cg import ConjugateGradients
from fastlin.linalg.double_double import DD
from fastlin.model.fitted import FittedModel, SumsOfSquares, raw_coefficients
from fastlin.solvers.cg.problem import Problem
from fastlin.solvers.constraint import Constraint

GOAL = 5e-10  # for the error in the standardised coefficients, as a share of the largest
POLYNOMIAL_GOAL = 1e-12  # as the errors of shifted powers add up in the raw ones
ROUNDING = 1e-15  # of a target, below which nothing can be known
SHORT_STEP = 1e-2  # as a share of the coefficients
SMALL_GAIN = 1e-3  # as a share of the squared residuals, which then keep their digits


class Preconditioner(abc.ABC):
    """An approximate inverse for the targets of one alpha, and the bound that goes with it."""

    norms: Floats  # of the centred terms, which standardise the coefficients
    is_close: bool  # whether it is so near the inverse that applying it always lessens the error

    @abc.abstractmethod
    def apply(self, gradients: Floats) -> Floats:
        """Return the preconditioned gradients."""

    @abc.abstractmethod
    def errors(self, cg: ConjugateGradients, targets: np.ndarray) -> Floats:
        """Bound the standardised error of some targets: after one more step, if it is close."""


class Refinement:
    """Minimises a problem, given a preconditioner for each of its alphas."""

    def __init__(self, problem: Problem, preconditioners: Sequence[Preconditioner]) -> None:
        self.problem = problem
        self.norms = preconditioners[0].norms
        self.is_close = preconditioners[0].is_close
        self.groups = [
            (targets, each, Constraint(problem.objective, problem.norm, each.apply))
            for (_, targets), each in zip(problem.groups, preconditioners, strict=True)
        ]

    def solve(self, coef: Floats) -> FittedModel:
        """Return the optimum, from coefficients that respect any constraint."""
        problem = self.problem
        tss = problem.totals.tss
        while True:  # until the problem runs out of reads
            gradients, rss = problem.gradients(coef)
            gradients = self.reduced(gradients)
            step = self._step(coef, gradients)
            gain = -(gradients * step).sum(axis=1)
            rss = rss - gain - (problem.penalty_gradients(2 * coef + step) * step).sum(axis=1)
            coef = coef + step
            noise = ROUNDING * np.sqrt(tss + ((coef * self.norms) ** 2).sum(axis=1))
            is_short = self._sizes(step) <= SHORT_STEP * self._sizes(coef) + noise
            if (is_short & (gain <= SMALL_GAIN * rss + noise**2)).all():
                return self._model(DD.of(coef), SumsOfSquares.of(np.maximum(rss, 0.0), tss))

    def newton_steps(self, gradients: Floats) -> Floats:
        """Return the steps that the preconditioners take to the optimum."""
        return -self._preconditioned(self.reduced(gradients))

    def reduced(self, gradients: Floats) -> Floats:
        """Return gradients without the part that a constraint resists."""
        if self.problem.objective.fit_intercept:
            return gradients
        reduced = np.empty(gradients.shape)
        for targets, _, constraint in self.groups:
            reduced[targets] = constraint.reduced(gradients[targets])
        return reduced

    def conjugate_gradients(self, gradients: Floats) -> ConjugateGradients:
        """Start the recurrences, whose vectors are columns."""

        def times(columns: Floats) -> Floats:
            return _transposed(self.reduced(self.problem.hessian_products(columns.T)))

        def precondition(columns: Floats) -> Floats:
            return _transposed(self._preconditioned(columns.T))

        return ConjugateGradients(times, _transposed(-gradients), precondition)

    def _step(self, coef: Floats, gradients: Floats) -> Floats:
        cg = self.conjugate_gradients(gradients)
        goal = GOAL if self.problem.terms.is_linear else POLYNOMIAL_GOAL
        unknowable = ROUNDING * np.sqrt(self.problem.totals.tss)
        errors = np.empty(len(coef))
        while True:
            step = (cg.solution + cg.preconditioned if self.is_close else cg.solution).T
            for targets, preconditioner, _ in self.groups:
                errors[targets] = preconditioner.errors(cg, targets)
            is_within = errors <= np.maximum(goal * self._sizes(coef + step), unknowable)
            if is_within.all():
                return step
            cg.step(~is_within)

    def _sizes(self, coef: Floats) -> Floats:
        return np.abs(coef * self.norms).max(axis=1)

    def _preconditioned(self, gradients: Floats) -> Floats:
        steps = np.empty(gradients.shape)
        for targets, preconditioner, constraint in self.groups:
            steps[targets] = constraint.feasible(preconditioner.apply(gradients[targets]))
        return steps

    def _model(self, coef: DD, measured: SumsOfSquares) -> FittedModel:
        problem = self.problem
        shift = problem.norm.shift
        return FittedModel(
            objective=problem.objective,
            terms=problem.terms,
            shift=shift,
            coef=coef,
            raw=raw_coefficients(problem.objective, problem.terms, shift, coef),
            references=problem.objective.references(problem.terms),
            n_rows=problem.totals.n_rows,
            n_dropped=problem.totals.n_dropped,
            measured=measured,
            n_iter=problem.n_reads,
        )


def _transposed(rows: Floats) -> Floats:
    return np.ascontiguousarray(rows.T)
