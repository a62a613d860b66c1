"""Gradient descent that needs no tuning.

The mini-batches only propose a direction. The same read also measures the objective, its gradient,
and the curvature along the gradient and the last proposal. Each epoch then ends with the exact
minimum over those two directions and the last few steps, so no step size has to be right.
"""

import functools
from typing import NamedTuple

import numpy as np

from fastlin.kernels import descent as kernels
from fastlin.kernels.jit import Floats
from fastlin.linalg.double_double import DD
from fastlin.model.objective import Objective, Penalty
from fastlin.runtime import threads
from fastlin.solvers.descent import batches as epoch
from fastlin.solvers.descent.batches import Batching, DataSummary
from fastlin.sources.source import Source
from fastlin.stats.mean_variance import TOO_LARGE, MeanVariance, describe

MEMORY = 10  # past steps to minimise over
NOISE = 1e-13  # in a gradient, as a share of the terms that make a prediction


class _Read(NamedTuple):
    """What one read of the data gives."""

    gradients: Floats  # of each vector
    squares: Floats  # the models' squared errors
    proposals: Floats

    def merged(self, other: "_Read") -> "_Read":
        return _Read(*map(np.add, self, other))


class SubspaceDescent:
    """The state between epochs. Arrays have a row for each target, over the shifted terms."""

    def __init__(
        self, source: Source, survey: DataSummary, objective: Objective, batching: Batching
    ) -> None:
        terms, spread = survey.terms, survey.spread
        spread.require_range(terms.input_names)
        self.source, self.survey, self.batching, self.terms = source, survey, batching, terms
        self.alpha, self.shift, self.weight = objective.alpha[0], spread.mean, spread.weight
        standardized = spread.moved(-self.shift) if objective.standardize else None
        self.penalty = Penalty(terms, self.shift, standardized)
        k, n = terms.n_targets, terms.n_coef

        self.coef, self.proposal = np.zeros((2, k, n))
        self.constraint = None
        if not objective.fit_intercept:  # the fit's value at the origin stays zero
            self.coef[:, 0] = -self.shift[terms.n_numeric :]
            origin = self.penalty.origin - self.shift
            self.constraint = terms.powers(origin[: terms.n_numeric])[:n]
            self.constraint[terms.n_dense :] = 0.0
        self.means, self.inverse, self.diagonal = np.zeros((3, n))
        first = self._read(kernels.SUMS, np.vstack([self.coef, np.eye(1, n)]), 0)
        self.gradient, self.initial = first.gradients[:k], first.squares
        self._choose_scales(first.gradients[k] / self.weight)
        # The two new directions and the past steps, and then the Hessian times each.
        self.span = np.zeros((2, k, 2 + MEMORY, n))
        self.last_good = self.coef, self.gradient, self.initial

    def epoch(self, number: int) -> tuple[Floats, Floats]:
        """Run an epoch. Return each target's objective as it began, and as it ended."""
        downhill = self._feasible(self._precondition(self.gradient / self.weight))
        vectors = np.concatenate([self.coef, downhill, self.proposal])
        read = self._read(kernels.PROPOSE, np.concatenate([vectors, 0 * self.coef]), number)
        products = read.gradients[: len(vectors)] + self._penalty_gradient(vectors)
        gradient, *measured = products.reshape(3, *self.coef.shape)
        gradient, loss = self._unless_worse(gradient, read.squares + self.penalties())

        directions, bends = self.span
        directions[:, 0], directions[:, 1] = downhill, self.proposal
        bends[:, 0], bends[:, 1] = measured
        step, bend = latest = (_minimise(directions, bends, gradient) @ self.span)[:, :, 0]
        self.span[:, :, 3:], self.span[:, :, 2] = self.span[:, :, 2:-1], latest
        self.coef, self.gradient = self.coef + step, gradient + bend
        self.proposal = self._feasible(np.where(np.isfinite(read.proposals), read.proposals, 0.0))
        return loss, np.maximum(loss + ((2 * gradient + bend) * step).sum(axis=1), 0.0)

    def is_flat(self, loss: Floats, tol: float) -> bool:
        """Tell whether the gradient leaves no room for a long, shallow valley.

        Between nearly equal columns, the objective can fall far although no epoch moves it. Such a
        valley shows only once the gradient along everything else is smaller than its own.
        """
        gradient = self.gradient / self.weight
        steepness = (self._feasible(self._precondition(gradient)) * gradient).sum(axis=1)
        least_curvature = max((self.diagonal * self.inverse)[1:].min(initial=1.0), 100 * tol)
        rounding = NOISE**2 * (self.coef**2 / self.inverse).sum(axis=1)
        return bool((steepness <= tol * least_curvature * loss / self.weight + rounding).all())

    def penalties(self) -> Floats:
        """Return the penalty's part of each target's objective."""
        return (self._penalty_gradient(self.coef) * self.coef).sum(axis=1)

    def _unless_worse(self, gradient: Floats, loss: Floats) -> tuple[Floats, Floats]:
        """Go back if the objective rose: rounding has spoilt the past steps' curvature."""
        old_coef, old_gradient, old_loss = self.last_good
        if (rose := ~(loss <= old_loss * (1 + 1e-13))).any():
            self.coef[rose] = old_coef[rose]
            gradient[rose] = old_gradient[rose]
            loss[rose] = old_loss[rose]
            self.span[:, rose] = 0.0
        self.last_good = self.coef, gradient, loss
        return gradient, loss

    def _read(self, rule: int, vectors: Floats, number: int) -> _Read:
        terms, shift, batching = self.terms, self.shift, self.batching
        if rule == kernels.SUMS:
            batching = Batching(epoch.LONGEST_BLOCK, False, 0)
        scales = self.inverse, self.diagonal, self.means
        settings = batching.size, self.survey.n_rows / self.weight, vectors, *scales

        cost = epoch.row_cost(terms, len(vectors)) * self.survey.n_rows

        def work(part: Source) -> _Read:
            walks = [
                epoch.new_walk(rule, terms, *settings) for _ in range(threads.worthwhile(cost))
            ]
            for c, chunk in enumerate(part):
                for window in batching.windows(chunk, number, part.index, c):
                    epoch.run(walks, window, terms, shift)
                if not all(np.isfinite(walk.squares).all() for walk in walks):
                    chunk.refuse(TOO_LARGE)
            n = terms.n_coef
            reads = (_Read(w.gradients[:, :n], w.squares, w.average[:, :n]) for w in walks)
            return functools.reduce(_Read.merged, reads)

        return self.source.reduce(work, _Read.merged)

    def _choose_scales(self, means: Floats) -> None:
        terms, variance = self.terms, means * (1 - means)  # which is right for the indicators
        variance[1 : terms.n_dense] = self._monomials().variance[: terms.n_dense - 1]
        # A constant column matters only if it has to stand in for the intercept. Make that cheap.
        size = terms.powers(self.shift[: terms.n_numeric])[: terms.n_coef] ** 2
        variance = np.where(variance > 1e-30 * size, variance, np.where(size > 0, 1e-6 * size, 1.0))
        to_shifted = terms.shifting(self.penalty.origin, self.shift).absolute()
        penalty = to_shifted.of_terms(DD.of(self.penalty.scale)).hi[0, : terms.n_coef] ** 2
        relative = variance[1:] / penalty[1:]
        if self.survey.n_rows < terms.n_coef and relative.max() < 1e4 * np.median(relative):
            # One common scale keeps the steps in the row space.
            variance[1:] = relative.mean() * penalty[1:]
        self.diagonal = self.alpha / self.weight * penalty
        self.means, self.inverse = means, 1 / (variance + self.diagonal)
        self.means[0], self.inverse[0] = 0.0, 1.0

    def _monomials(self) -> MeanVariance:
        terms, shift = self.terms, self.shift
        if terms.degree == 1:
            return self.survey.spread

        def work(part: Source, spread: MeanVariance | None) -> MeanVariance | None:
            for chunk in part:
                found = describe(chunk, terms, shift)
                spread = spread.pooled(found) if spread else found
            return spread

        spread = self.source.extend(work, MeanVariance.pooled, None)
        assert spread
        return spread

    def _precondition(self, gradients: Floats) -> Floats:
        steps = (gradients - gradients[:, :1] * self.means) * self.inverse
        steps[:, 0] -= (steps * self.means).sum(axis=1)
        return steps

    def _feasible(self, directions: Floats) -> Floats:
        if self.constraint is None:
            return directions
        normal = self._precondition(self.constraint[None])
        normal /= (normal * self.constraint).sum()
        for _ in range(2):  # the second round removes the first one's rounding
            directions = directions - (directions * self.constraint).sum(1, keepdims=True) * normal
        return directions

    def _penalty_gradient(self, vectors: Floats) -> Floats:
        if not self.alpha or self.terms.degree == 1:
            return self.alpha * self.penalty.scale[: self.terms.n_coef] ** 2 * vectors
        padded = np.pad(vectors, ((0, 0), (0, self.terms.n_targets)))
        return self.alpha * self.penalty.gradient(DD.of(padded)).hi[:, : self.terms.n_coef]


def _minimise(directions: Floats, bends: Floats, gradient: Floats) -> Floats:
    """Return how far to go along each direction, for the minimum of a quadratic over their span."""
    curvature = directions @ bends.mT
    diagonal = curvature.diagonal(axis1=1, axis2=2)[:, None]
    scale = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    values, vectors = np.linalg.eigh(curvature * scale * scale.mT)
    slopes = (gradient[:, None] @ directions.mT * scale) @ vectors
    return -slopes / np.where(values > 1e-11, values, np.inf)[:, None] @ vectors.mT * scale
