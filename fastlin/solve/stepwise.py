"""Gradient descent whose every step moves the model: the textbook rule, and the online one."""

from __future__ import annotations

import copy
from dataclasses import dataclass

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels import descent as kernels
from fastlin.kernels.descent import Walk
from fastlin.kernels.jit import Floats
from fastlin.passes import epoch
from fastlin.passes.epoch import Batching, Survey
from fastlin.passes.linear import Linear
from fastlin.passes.spread import describe
from fastlin.passes.terms import Terms
from fastlin.solve.objective import Objective, Penalty, as_residuals
from fastlin.sources.chunk import Chunk, Place

TRACE_ROWS = 256


@dataclass(eq=False)
class Descent:
    """Where gradient descent stands. Coefficients are of shifted terms, a row a target."""

    survey: Survey
    shift: Floats
    coef: Floats  # the model
    iterate: Floats  # the online rule's latest step, which `coef` averages
    probe: Floats
    seed: int
    steps: float = 0.0
    curvature: float = 0.0
    losses: tuple[float, ...] = ()
    converged: bool = False

    @staticmethod
    def start(
        survey: Survey, seed: int, shift: Floats | None = None, coef: Floats | None = None
    ) -> Descent:
        """Return the state at given coefficients, or at zero."""
        terms = survey.terms
        coef = np.zeros((terms.n_targets, terms.n_coef)) if coef is None else coef
        shift = np.zeros_like(survey.spread.mean) if shift is None else shift
        return Descent(survey, shift, coef, coef, np.zeros((1, terms.n_coef)), seed)

    @property
    def terms(self) -> Terms:
        """The layout of the coefficients."""
        return self.survey.terms

    @property
    def n_rows(self) -> int:
        """The rows of positive weight."""
        return self.survey.n_rows

    @property
    def n_dropped(self) -> int:
        """The rows left out for a missing value."""
        return self.survey.n_dropped

    @property
    def linear(self) -> Linear:
        """The model as a function."""
        return Linear(self.terms, self.shift, np.ascontiguousarray(self.coef))

    def penalty(self, objective: Objective) -> Penalty:
        """Return the objective's norm on these coefficients."""
        return Penalty(
            self.terms,
            self.shift,
            self.survey.spread.moved(-self.shift) if objective.standardize else None,
        )

    def penalised(self, objective: Objective, rss: Floats, coef: Floats) -> float:
        """Return the objective, summed over the targets."""
        if not objective.alpha[0]:
            return float(rss.sum())
        root = self.penalty(objective).root(as_residuals(self.terms, coef)).hi
        return float(rss.sum() + objective.alpha[0] * (root**2).sum())

    def moved(self, survey: Survey, shift: Floats) -> Descent:
        """Return the same functions, over terms with more levels or another shift."""
        result = copy.copy(self)
        result.survey, result.shift = survey, shift
        if survey.terms is not self.terms:
            result.coef, result.iterate, result.probe = (
                relaid(rows, self.terms, survey.terms)
                for rows in (self.coef, self.iterate, self.probe)
            )
        if (shift != self.shift).any():
            change, n = survey.terms.shifting(shift, self.shift), survey.terms.n_coef
            result.coef, result.iterate = (
                change.back(as_residuals(survey.terms, rows)).hi[:, :n]
                for rows in (result.coef, result.iterate)
            )
        return result


class Stepper:
    """One pass of steps over chunks, with a learning rate or, if that is None, the online rule."""

    def __init__(
        self, state: Descent, objective: Objective, rate: float | None, batching: Batching
    ) -> None:
        self.state = copy.copy(state)
        self.objective = objective
        self.rate = rate
        self.batching = batching
        self.start = state.coef
        self.walk: Walk | None = None
        self.trace = 0.0  # of the curvature on the latest rows, to suggest a rate from

    def adopt(self, survey: Survey, n_rows: int | None = None) -> None:
        """Take on newer counts, levels and scales, and keep any unfinished batch."""
        old, before, objective, terms = self.walk, self.state.terms, self.objective, survey.terms
        n, spread, online = terms.n_numeric, survey.spread, self.rate is None
        # Steps need a diagonal penalty, which shifted powers do not have.
        centred = (
            online and objective.fit_intercept and (terms.degree == 1 or not objective.alpha[0])
        )
        shift = spread.mean * np.repeat(
            [centred or objective.standardize, online and objective.fit_intercept],
            [n, terms.n_targets],
        )
        fresh = not self.state.steps and not self.state.coef.any()
        state = (
            Descent.start(survey, self.state.seed, shift)
            if fresh and not old
            else self.state.moved(survey, shift)
        )
        state.losses, self.state = self.state.losses, state
        self.start = relaid(self.start, before, terms)
        scale = state.penalty(objective).scale[: terms.n_coef]
        if online:
            size = (spread.variance + (spread.mean - shift) ** 2)[:n]
            variance = terms.powers(np.where(size > 1e-30 * spread.mean[:n] ** 2, size, np.inf))[
                : terms.n_coef
            ]
            variance[terms.n_dense :] = np.repeat(
                [1 / len(labels) for labels in terms.levels.values()],
                list(map(len, terms.levels.values())),
            )
            penalty = objective.alpha[0] / spread.weight * scale**2
            inverse = 1 / (variance + penalty)
        else:
            penalty = objective.alpha[0] / max(1, n_rows or survey.n_rows) * scale**2
            inverse = np.where(scale > 0, scale, 1.0) ** -2.0
        inverse[0] = objective.fit_intercept
        if online:
            probe = np.where(state.probe != 0, state.probe, np.sqrt(inverse / terms.n_coef))
            vectors = np.vstack([state.iterate, probe])
            rule = kernels.ONLINE
            rate = survey.n_rows / spread.weight
        else:
            vectors = np.vstack([state.coef, self.start])
            rule = kernels.TEXTBOOK
            rate = self.rate or 0.0
        walk = self.walk = epoch.new_walk(
            rule, terms, self.batching.size, rate, vectors, inverse, penalty
        )
        walk.average[:, : terms.n_coef] = state.coef
        walk.curvature[0] = state.curvature
        walk.counts[kernels.STEPS] = state.steps
        if not objective.fit_intercept:
            walk.vectors[:, 0] = walk.average[:, 0] = 0.0
        if old:
            walk.gradients[:, : terms.n_coef] = relaid(old.gradients, before, terms)
            walk.squares[:], walk.counts[:] = old.squares, old.counts

    def step(self, chunk: Chunk, *key: int) -> None:
        """Step through a chunk. The rows of a last, short batch wait for the next."""
        walk, terms, n = self.walk, self.state.terms, self.state.terms.n_dense
        assert walk
        if self.rate and len(chunk.rows):
            sample = chunk.take(np.arange(0, len(chunk.rows), 1 + len(chunk.rows) // TRACE_ROWS))
            spread = describe(sample, terms, self.state.shift)
            squares = (
                ((spread.variance + spread.mean**2)[: n - 1] * walk.inverse[1:n]).sum()
                + 1
                + len(terms.levels)
            )
            self.trace = (
                squares * spread.weight / len(sample.rows) + (walk.penalty * walk.inverse).max()
            )
        for window in self.batching.windows(chunk, *key):
            epoch.run([walk], window, terms, self.state.shift)
        if not np.isfinite(walk.squares).all():
            chunk.refuse(self.divergence)
        self._record(walk)

    def finish(self) -> None:
        """Step with the unfinished batch, however short it is."""
        assert self.walk
        nothing = Chunk(self.state.terms.schema, [], [], None, [], None, 0, range(0), Place())
        epoch.run([self.walk], nothing, self.state.terms, self.state.shift, finish=True)
        self._record(self.walk)

    @property
    def divergence(self) -> str:
        """The message for a rate that is too large, with one that the data bears."""
        if not self.rate:
            return "the values are too large for gradient descent in float64. Rescale them"
        safe = 0.5 / max(self.trace, 1 / self.rate)
        return (
            f"gradient descent diverged with learning_rate={self.rate:g}. "
            f"Try learning_rate={safe:.2g}, or 'auto'"
        )

    def _record(self, walk: Walk) -> None:
        state, k, n = self.state, self.state.terms.n_targets, self.state.terms.n_coef
        if not np.isfinite(walk.vectors).all():
            raise DataError(self.divergence)
        state.coef = state.iterate = walk.vectors[:k, :n].copy()
        state.steps = float(walk.counts[kernels.STEPS])
        if self.rate is None:
            state.coef, state.probe = walk.average[:, :n].copy(), walk.vectors[k:, :n].copy()
            state.curvature = float(walk.curvature[0])


def relaid(rows: Floats, old: Terms, new: Terms) -> Floats:
    """Return rows of coefficients in a layout with more levels, which start at zero."""
    if new is old:
        return rows[:, : new.n_coef]
    positions = new.positions_in(old)[: new.n_coef]
    return np.where(positions >= 0, rows[:, positions], 0.0)
