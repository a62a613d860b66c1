"""Gradient descent that needs no tuning.

The mini-batches only propose a direction. The same read also measures the objective, its gradient,
and the curvature along the gradient and the last proposal. Each epoch then ends with the exact
minimum over those two directions and the last few steps, so no step size has to be right.
"""

import operator

import numpy as np

from fastlin.kernels import descent as kernels
from fastlin.kernels.jit import Floats
from fastlin.linalg.dd import DD
from fastlin.passes import epoch
from fastlin.passes.epoch import Batching, Survey
from fastlin.passes.spread import TOO_LARGE, Spread, describe
from fastlin.runtime import threads
from fastlin.solve.objective import Objective, Penalty
from fastlin.sources.source import Source

MEMORY = 10  # past steps to minimise over


class SubspaceDescent:
    """The state between epochs. Arrays have a row for each target, over the shifted terms."""

    def __init__(
        self, source: Source, survey: Survey, objective: Objective, batching: Batching
    ) -> None:
        self.source = source
        self.survey = survey
        self.batching = batching
        self.alpha = objective.alpha[0]
        terms, spread = survey.terms, survey.spread
        spread.require_range(terms.input_names)
        self.terms, self.shift, self.weight = terms, spread.mean, spread.weight
        self.penalty = Penalty(
            terms, self.shift, spread.moved(-self.shift) if objective.standardize else None
        )
        k, n = terms.n_targets, terms.n_coef

        self.coef = np.zeros((k, n))
        self.constraint = None
        if not objective.fit_intercept:  # the fit's value at the origin stays zero
            self.coef[:, 0] = -self.shift[terms.n_numeric :]
            self.constraint = terms.powers((self.penalty.origin - self.shift)[: terms.n_numeric])[
                :n
            ]
            self.constraint[terms.n_dense :] = 0.0
        self.means, self.inverse, self.diagonal = np.zeros(n), np.zeros(n), np.zeros(n)
        sums, self.loss, _ = self._read(kernels.SUMS, np.vstack([self.coef, np.eye(1, n)]), 0)
        self.gradient = sums[:k]
        self._choose_scales(sums[k] / self.weight)
        self.initial, self.proposal = self.loss, np.zeros((k, n))
        # Directions, and the Hessian on them.
        self.steps = np.zeros((k, 0, n))
        self.bends = np.zeros((k, 0, n))
        self.last_good = self.coef, self.gradient, self.loss

    def epoch(self, number: int) -> tuple[Floats, Floats]:
        """Run an epoch. Return each target's objective as it began, and as it ended."""
        k = self.terms.n_targets
        downhill = self._feasible(self._precondition(self.gradient / self.weight))
        vectors = np.vstack([self.coef, downhill, self.proposal])
        sums, loss, proposal = self._read(
            kernels.PROPOSE, np.vstack([vectors, np.zeros_like(self.coef)]), number
        )
        sums = sums[: 3 * k] + self._penalty_gradient(vectors)
        gradient, loss = sums[:k], loss + self.penalties()

        # Rounding can spoil the remembered curvature. Then go back, and forget it.
        if (rose := ~(loss <= self.last_good[2] * (1 + 1e-13))).any():
            self.coef, gradient = (
                np.where(rose[:, None], old, new)
                for old, new in zip(self.last_good, (self.coef, gradient), strict=False)
            )
            loss = np.where(rose, self.last_good[2], loss)
            self.steps[rose] = self.bends[rose] = 0.0
        self.last_good = self.coef, gradient, loss

        directions = np.concatenate(
            [np.stack([downhill, self.proposal], axis=1), self.steps], axis=1
        )
        bends = np.concatenate(
            [np.stack([sums[k : 2 * k], sums[2 * k :]], axis=1), self.bends], axis=1
        )
        amounts = _minimise(directions, bends, gradient)
        step = np.einsum("kd,kdn->kn", amounts, directions)
        bend = np.einsum("kd,kdn->kn", amounts, bends)
        self.coef, self.gradient = self.coef + step, gradient + bend
        self.steps = np.concatenate([step[:, None], self.steps[:, : MEMORY - 1]], axis=1)
        self.bends = np.concatenate([bend[:, None], self.bends[:, : MEMORY - 1]], axis=1)
        self.proposal = self._feasible(np.nan_to_num(proposal, posinf=0.0, neginf=0.0))
        return loss, np.maximum(loss + ((2 * gradient + bend) * step).sum(axis=1), 0.0)

    def penalties(self) -> Floats:
        """Return the penalty's part of each target's objective."""
        return (self._penalty_gradient(self.coef) * self.coef).sum(axis=1)

    def _read(self, rule: int, vectors: Floats, number: int) -> tuple[Floats, Floats, Floats]:
        """Return the vectors' gradients, the models' squared errors, and the mean proposal."""
        terms, shift, k = self.terms, self.shift, self.terms.n_targets
        batching = (
            self.batching if rule == kernels.PROPOSE else Batching(epoch.LONGEST_BLOCK, False, 0)
        )
        settings = (
            batching.size,
            self.survey.n_rows / self.weight,
            vectors,
            self.inverse,
            self.diagonal,
            self.means,
        )

        def work(part: Source) -> Floats:
            walks = [epoch.new_walk(rule, terms, *settings) for _ in range(threads.available())]
            for c, chunk in enumerate(part):
                for window in batching.windows(chunk, number, part.index, c):
                    epoch.run(walks, window, terms, shift)
                if not all(np.isfinite(walk.squares).all() for walk in walks):
                    chunk.refuse(TOO_LARGE)
            return sum(
                np.concatenate(
                    [walk.gradients, walk.average, np.outer(walk.squares, np.ones(len(walk.step)))]
                )
                for walk in walks
            )  # type: ignore[return-value]

        sums = self.source.reduce(work, operator.add)[:, : terms.n_coef]
        return sums[: -2 * k], sums[-k:, 0], sums[-2 * k : -k]

    def _choose_scales(self, means: Floats) -> None:
        terms, variance = self.terms, means * (1 - means)  # which is right for the indicators
        variance[1 : terms.n_dense] = self._monomials().variance[: terms.n_dense - 1]
        # A constant column matters only where it stands in for the intercept, which it then does
        # cheaply.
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

    def _monomials(self) -> Spread:
        terms, shift = self.terms, self.shift
        if terms.degree == 1:
            return self.survey.spread

        def work(part: Source, spread: Spread | None) -> Spread | None:
            for chunk in part:
                found = describe(chunk, terms, shift)
                spread = spread.pooled(found) if spread else found
            return spread

        spread = self.source.extend(work, Spread.pooled, None)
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
        for _ in range(2):  # the second round removes the first one's rounding
            directions = (
                directions
                - (directions * self.constraint).sum(axis=1, keepdims=True)
                * normal
                / (normal * self.constraint).sum()
            )
        return directions

    def _penalty_gradient(self, vectors: Floats) -> Floats:
        if not self.alpha or self.terms.degree == 1:
            return self.alpha * self.penalty.scale[: self.terms.n_coef] ** 2 * vectors
        padded = np.pad(vectors, ((0, 0), (0, self.terms.n_targets)))
        return self.alpha * self.penalty.gradient(DD.of(padded)).hi[:, : self.terms.n_coef]


def _minimise(directions: Floats, bends: Floats, gradient: Floats) -> Floats:
    """Return how far to go along each direction, for the minimum of a quadratic over their span."""
    curvature = np.einsum("kan,kbn->kab", directions, bends)
    diagonal = np.einsum("kaa->ka", curvature)
    scale = np.where(diagonal > 0, diagonal, np.inf) ** -0.5
    values, vectors = np.linalg.eigh(curvature * scale[:, :, None] * scale[:, None])
    slopes = np.einsum("kab,ka->kb", vectors, np.einsum("kan,kn->ka", directions, gradient) * scale)
    return (
        -np.einsum("kab,kb->ka", vectors, slopes / np.where(values > 1e-11, values, np.inf)) * scale
    )
