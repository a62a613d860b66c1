"""Conjugate gradients with a diagonal preconditioner, in memory that grows only with the terms.

A penalty bounds the least curvature, and so the error. Without one, a trial on known coefficients
shows that the data determines them all, and how small the curvature is.
"""

import numpy as np

from fastlin.design.polynomial import TermSpec
from fastlin.errors import IterationError
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.linalg.cg import ConjugateGradients
from fastlin.model.fitted import FittedModel
from fastlin.model.objective import Objective
from fastlin.solvers.cg.budget import most_reads
from fastlin.solvers.cg.problem import Problem, Totals
from fastlin.solvers.cg.refine import Preconditioner, Refinement
from fastlin.solvers.constraint import zero_model
from fastlin.solvers.jacobi import Jacobi
from fastlin.solvers.normal import warn_rank
from fastlin.sources.source import Source
from fastlin.stats.mean_variance import choose_shift
from fastlin.stats.summary import DataSummary, summarise

LEAST_CURVATURE = 1e-11  # of a penalty, relative to a term's own. Rounding would swamp less
FEW_SCALED = 32  # terms, which cover the few numeric columns that stand among words
RECOVERED = 1e-6  # of each coefficient in the trial. No eigenvector is likely to hold so little
VANISHED = 1e-30  # of the trial's energy, after which no more of them can be recovered
UNDETERMINED = "the data does not determine the coefficients"


class _Diagonal(Preconditioner):
    """The Jacobi preconditioner for one alpha."""

    is_close = False

    def __init__(self, problem: Problem, summary: DataSummary, alpha: float, means: Floats) -> None:
        self.jacobi = Jacobi(problem.source, summary, alpha, problem.norm, means)
        self.weight = summary.inputs.weight
        self.norms = np.sqrt(self.weight * self.jacobi.variance)
        self.jacobi.inverse_variance[problem.objective.references(problem.terms)] = 0.0
        self.amplification = np.inf  # until a trial has found it
        penalty = self.weight * self.jacobi.penalty[1:]
        self.has_bound = problem.terms.is_linear and bool(
            (penalty > LEAST_CURVATURE * self.norms[1:] ** 2).all()
        )
        if self.has_bound:
            self.inverse_curvature = 1 / np.append(self.weight, penalty)
            self.leverage = np.sqrt((self.norms**2 * self.inverse_curvature).max())
        if alpha and summary.n_rows < np.count_nonzero(self.norms):
            self._scale_only_the_largest(max(FEW_SCALED, summary.n_rows // 100))

    def apply(self, gradients: Floats) -> Floats:
        return self.jacobi.apply(gradients / self.weight)

    def _scale_only_the_largest(self, n_scaled: int) -> None:
        """Keep the steps near the row space, outside which only the penalty has any curvature."""
        penalty = self.jacobi.penalty[1:]
        relative = self.jacobi.variance[1:] / penalty
        least = np.sort(relative)[-n_scaled:][0]
        self.jacobi.inverse_variance[1:] = 1 / (penalty * (np.maximum(relative, least) + 1))

    def errors(self, cg: ConjugateGradients, targets: np.ndarray) -> Floats:
        if not self.has_bound:
            return self.amplification * np.sqrt(np.abs(cg.energy[targets]))
        gradients = cg.residuals.T[targets]
        gradients -= gradients[:, :1] * self.jacobi.means
        return self.leverage * np.sqrt(
            np.einsum("kj,kj,j->k", gradients, gradients, self.inverse_curvature)
        )


def solve(source: Source, spec: TermSpec, objective: Objective) -> FittedModel:
    """Return the optimum, or raise `IterationError`."""
    summary = summarise(source, spec, tuning.CG_BYTES_PER_TERM)
    terms = summary.terms
    inputs = summary.inputs
    inputs.require_range(terms.input_names)
    if not (terms.is_linear and objective.penalty.is_positive) and summary.n_rows < terms.n_coef:
        raise IterationError(UNDETERMINED)  # as the trial would show, but only slowly
    # Sparse rows cost least with few shifts.
    shift = (
        choose_shift(terms, np.zeros(terms.n_inputs), inputs) if terms.is_linear else inputs.mean
    )
    norm = objective.penalty.norm(terms, shift, lambda: inputs.moved(-shift))
    totals = Totals(summary.n_rows, summary.n_dropped, tss=inputs.m2[terms.n_numeric :])
    budget = most_reads(terms.n_dense, summary.n_values, terms.n_coef, terms.n_targets)
    problem = Problem(source, objective, norm, totals, budget)
    coef = zero_model(objective, norm)
    means = np.append(1.0, (inputs.mean - shift)[: terms.n_numeric])
    if len(means) < terms.n_coef:
        means = problem.read(coef[:0], np.eye(1, terms.n_coef)).sums[0] / inputs.weight
    diagonals = [_Diagonal(problem, summary, alpha, means) for alpha, _ in problem.groups]
    refinement = Refinement(problem, diagonals)
    if not all(each.has_bound for each in diagonals):
        amplification = _trial(problem, refinement)
        for each in diagonals:
            each.amplification = amplification
    model = refinement.solve(coef)
    is_constant = refinement.norms[model.reported] == 0  # the one dependence that the trial allows
    constants = model.reported[is_constant]
    is_unpenalised = objective.fit_intercept and not objective.penalty.is_positive
    if is_unpenalised and len(constants) and not inputs.are_ones(constants, terms):
        warn_rank(len(is_constant) - len(constants), len(is_constant), terms.names(constants))
    return model


def _trial(problem: Problem, refinement: Refinement) -> float:
    """Recover random coefficients from their gradient, and return the least curvature's inverse."""
    norms = refinement.norms
    shape = problem.terms.n_targets, problem.terms.n_coef
    known = refinement.newton_steps(np.random.default_rng(0).normal(size=shape) * norms)
    cg = refinement.conjugate_gradients(refinement.reduced(problem.hessian_products(known)))
    first_energy = cg.energy
    while (is_active := np.abs((cg.solution.T + known) * norms).max(axis=1) > RECOVERED).any():
        if (is_active & (cg.energy <= VANISHED * first_energy)).any():
            raise IterationError(UNDETERMINED)
        cg.step(is_active)
    return float(cg.amplification.max())
