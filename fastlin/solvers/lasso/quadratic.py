"""The squared error as a function of the penalised coefficients, and its penalised minima.

Coefficients here are those of the terms of `features - origin`, with the intercept first, because
an L1 penalty and a sign refer to those. Double-double leaves room for what their offsets cancel.
"""

import copy
from typing import NamedTuple

import numpy as np

from fastlin.errors import DataError, IterationError, option
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.lasso import path as kernels
from fastlin.kernels.lasso.problem import N_ITERATIONS, Iterate, Problem
from fastlin.kernels.linalg.ldl import NOISE_FLOOR
from fastlin.linalg.cholesky import Cholesky
from fastlin.linalg.double_double import DD
from fastlin.linalg.ldl import REFINABLE
from fastlin.model.objective import Objective
from fastlin.model.penalty import Norm
from fastlin.solvers.equations import input_noise, require_range
from fastlin.stats.gram import Gram
from fastlin.stats.sums import Sums

TOLERANCE = 1e-12  # of the sweeps
ROUGH_TOLERANCES = 1e-4, 1e-6, 1e-8  # at which they have often found the signs already
MOST_CANCELLATION = 1e11  # of a power's norm by its offset, which leaves ten digits
MOST_ITERATIONS = 1000  # for each term and alpha. Far fewer suffice, unless rounding makes a cycle


class Solution(NamedTuple):
    """The coefficients for each alpha, and how many sweeps and steps they took."""

    coef: DD
    n_iter: int


class Quadratic:
    """The moments of some terms, with any intercept partialled out. The others are held at zero."""

    def __init__(self, gram: Gram, objective: Objective, norm: Norm, unknowns: Ints) -> None:
        require_range(gram)
        terms = gram.terms
        self.objective = objective
        self.weight = gram.weight
        self.n_coef = terms.n_coef
        self.unknowns = unknowns
        self.scale = norm.scale[unknowns]
        self.tss = gram.sums.tss()
        levels = unknowns[unknowns >= terms.n_dense]
        sums = gram.with_levels(levels)
        own = np.searchsorted(np.append(np.arange(terms.n_dense), levels), unknowns)
        shifted_norms = np.sqrt(np.abs(sums.xtx.hi.diagonal()))
        noise = NOISE_FLOOR * shifted_norms
        if objective.penalty.is_zero:
            noise[: terms.n_dense] += input_noise(gram, gram.epsilon)
        change = terms.shifting(gram.shift, norm.origin)
        target_shift = DD.of(gram.shift[terms.n_numeric :])
        self.means = None
        if objective.fit_intercept:
            means = sums.xtx[:1] / sums.xtx[:1, :1]
            target_means = sums.xty[:, :1] / sums.xtx[:1, :1]
            self.means = change.of_terms(means)[:, own], target_means + target_shift.T
            sums = _centred(sums, means)
            noise[0] = 0.0
            target_shift = target_shift * 0.0
        if not terms.is_linear or not objective.fit_intercept:
            sums = sums.changed(change, target_shift)
            noise = change.absolute().of_terms(DD.of(noise)).hi[0]
        self.sums = sums.select(own, np.arange(terms.n_targets))
        self.norms = np.sqrt(np.abs(self.sums.xtx.hi.diagonal()))
        self.noise = noise[own]
        is_lost = (self.norms > MOST_CANCELLATION * shifted_norms[own]) & (shifted_norms[own] > 0)
        if is_lost.any():
            raise DataError(
                f"the coefficient of {terms.name(unknowns[is_lost.argmax()])!r} cannot be "
                "resolved, as its columns lie so far from zero. "
                f"Centre them, lower the degree, or set {option('standardize', True)}"
            )

    def renumbered(self, unknowns: Ints, n_coef: int) -> Quadratic:
        """Return the same problem, with its terms at other positions among more."""
        other = copy.copy(self)
        other.unknowns = unknowns
        other.n_coef = n_coef
        return other

    def path(self, target: int, alphas: Floats, start: DD | None = None) -> Solution:
        """Return the minima for falling alphas, near enough for their fits to be judged."""
        iterate = self._iterate(target, start)
        coef = self._follow(target, iterate, alphas)
        return Solution(self._with_intercept(coef, target), int(iterate.counts[N_ITERATIONS]))

    def optimum(self, target: int, alpha: float, start: DD | None = None) -> Solution:
        """Return the minimum that meets the optimality conditions in double-double."""
        iterate = self._iterate(target, start)
        alphas = np.array([alpha])
        coef = self._by_sweeps(target, iterate, alphas)
        if coef is None:
            coef = self._follow(target, iterate, alphas, is_exact=True)
        return Solution(self._with_intercept(coef, target), int(iterate.counts[N_ITERATIONS]))

    def rss(self, target: int, coef: DD) -> DD:
        """Return the sum of squared residuals of one row of coefficients."""
        return self.sums.rss(coef[:, self.unknowns], np.array([target]))

    def dual_gap(self, target: int, alpha: float, coef: DD) -> float:
        """Return how far the objective of an `optimum` lies above that of its dual."""
        l1, l2 = self.objective.penalty.strengths(np.array([alpha]), self.weight)
        coef = coef[:, self.unknowns]
        penalised = coef * self.scale
        slopes = (penalised * l2 + np.sign(coef.hi) * l1) * self.scale
        return abs((slopes - self._correlations(target, coef)).dots(coef).hi.item()) / self.weight

    def _iterate(self, target: int, start: DD | None) -> Iterate:
        n = len(self.unknowns)
        coef = DD.zeros(1, n) if start is None else start[:, self.unknowns]
        return Iterate(
            coef=coef.parts,
            correlations=self._correlations(target, coef).parts,
            signs=np.zeros(n),
            is_barred=np.zeros(n, np.int64),
            active=np.empty(n, np.int64),
            order=np.empty(n, np.int64),
            factor=np.empty((2, n, n)),
            work=np.empty((2, 2, n)),
            counts=np.zeros(2, np.int64),
            notes=np.zeros(2),
        )

    def _correlations(self, target: int, coef: DD) -> DD:
        return self.sums.xty[target : target + 1] - coef @ self.sums.xtx

    def _follow(
        self,
        target: int,
        iterate: Iterate,
        alphas: Floats,
        tolerance: float = TOLERANCE,
        is_exact: bool = False,
    ) -> DD:
        problem = Problem(
            gram=self.sums.xtx.parts,
            products=self.sums.xty[target : target + 1].parts,
            squares=max(float(self.sums.yty.hi[target, 0]), 0.0),
            scale=self.scale,
            norms=self.norms,
            noise=self.noise,
            positive=self.objective.positive,
            tolerance=tolerance,
        )
        l1, l2 = self.objective.penalty.strengths(alphas, self.weight)
        out = DD.zeros(len(alphas), len(self.unknowns))
        done, stage = 0, kernels.SWEEPING
        while done < len(alphas):
            done, stage = kernels.follow(problem, iterate, l1, l2, is_exact, out.parts, done, stage)
            if iterate.counts[N_ITERATIONS] > MOST_ITERATIONS * (1 + out.hi.size):
                raise IterationError(
                    "the active terms did not settle, as some are too nearly dependent. "
                    f"Raise {option('alpha')}, or leave such columns out"
                )
        return out

    def _by_sweeps(self, target: int, iterate: Iterate, alphas: Floats) -> DD | None:
        """Return the optimum as soon as sweeps have found its signs, if the terms are many."""
        if len(self.unknowns) <= tuning.MOST_EXACT_TERMS:
            return None
        for tolerance in *ROUGH_TOLERANCES, TOLERANCE:
            near = self._follow(target, iterate, alphas, tolerance)
            if (coef := self._on_support(target, alphas, np.sign(near.hi[0]))) is not None:
                return coef
        return None

    def _on_support(self, target: int, alphas: Floats, signs: Floats) -> DD | None:
        """Return the solution with these signs, if Cholesky can prove it to be the optimum."""
        (l1,), (l2,) = self.objective.penalty.strengths(alphas, self.weight)
        support = np.flatnonzero(signs)
        if not len(support):
            return None
        factor = Cholesky(self.sums.xtx, support, l2 * self.scale[support] ** 2)
        relative_noise = self.noise[support] * factor.scale
        if not factor.least > max(REFINABLE, 8 * float(relative_noise @ relative_noise)):
            return None
        coef = factor.solve(self.sums.xty[target : target + 1] - DD.of(signs * self.scale) * l1)
        correlations = self._correlations(target, coef).hi[0]
        pull = correlations if self.objective.positive else np.abs(correlations)
        is_held = (signs != 0) | (pull < l1 * self.scale) | (self.norms <= self.noise)
        return coef if is_held.all() and (np.sign(coef.hi[0]) == signs).all() else None

    def _with_intercept(self, coef: DD, target: int) -> DD:
        whole = DD.zeros(len(coef), self.n_coef)
        whole[:, self.unknowns] = coef
        if self.means:
            of_terms, of_targets = self.means
            whole[:, :1] = -(coef @ of_terms.T) + of_targets[target : target + 1]
        return whole


def _centred(sums: Sums, means: DD) -> Sums:
    """Return the sums about the terms' means, in which the ones are exactly zero."""
    xtx = sums.xtx - sums.xtx[:1].T @ means
    xty = sums.xty - sums.xty[:, :1] @ means
    xtx.parts[:, 0] = xtx.parts[:, :, 0] = xty.parts[:, :, 0] = 0.0
    return Sums(xtx, xty, sums.tss())
