"""Gradient descent whose every step moves the model: the textbook rule, and the online one."""

import abc
import copy

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels import descent as kernels
from fastlin.kernels.descent import Walk
from fastlin.kernels.jit import Floats
from fastlin.model.objective import Objective
from fastlin.solvers.descent import batches as epoch
from fastlin.solvers.descent.batches import Batching, DataSummary
from fastlin.solvers.descent.state import Descent, relaid
from fastlin.sources.chunk import Chunk
from fastlin.stats.mean_variance import TOO_LARGE, describe

TRACE_ROWS = 256


class Stepper(abc.ABC):
    """One pass of steps over chunks. It works on its own copy of the state."""

    def __init__(self, state: Descent, objective: Objective, batching: Batching) -> None:
        self.state, self.objective, self.batching = copy.copy(state), objective, batching
        self.start = state.coef  # the model as the pass began
        self.walk: Walk | None = None

    def adopt(self, survey: DataSummary, n_rows: int | None = None) -> None:
        """Take on newer counts, levels and scales, and keep any unfinished batch."""
        old, before, terms = self.walk, self.state, survey.terms
        shift = survey.spread.mean * np.repeat(self._centred(), [terms.n_numeric, terms.n_targets])
        if before.steps or old:
            self.state = before.moved(survey, shift)
        else:
            self.state = Descent.start(survey, before.seed, shift)
        self.start = relaid(self.start, before.terms, terms)
        scale = self.state.penalty(self.objective).scale[: terms.n_coef]
        walk = self.walk = self._new_walk(scale, n_rows or survey.n_rows)
        walk.inverse[0], walk.counts[kernels.STEPS] = self.objective.fit_intercept, before.steps
        if not self.objective.fit_intercept:
            walk.vectors[:, 0] = walk.average[:, 0] = 0.0
        if old:
            walk.gradients[:, : terms.n_coef] = relaid(old.gradients, before.terms, terms)
            walk.squares[:], walk.counts[:] = old.squares, old.counts

    def step(self, chunk: Chunk, *key: int) -> None:
        """Step through a chunk. The rows of a last, short batch wait for the next."""
        assert self.walk
        for window in self.batching.windows(chunk, *key):
            epoch.run([self.walk], window, self.state.terms, self.state.shift)
        if not np.isfinite(self.walk.squares).all():
            chunk.refuse(self.divergence)
        self._record(self.walk)

    def finish(self) -> None:
        """Step with the unfinished batch, however short it is."""
        assert self.walk
        nothing = Chunk(schema=self.state.terms.schema, X=[], length=0, rows=range(0))
        epoch.run([self.walk], nothing, self.state.terms, self.state.shift, finish=True)
        self._record(self.walk)

    @property
    def divergence(self) -> str:
        """The message for steps that overflow."""
        return TOO_LARGE

    def _record(self, walk: Walk) -> None:
        if not np.isfinite(walk.vectors).all():
            raise DataError(self.divergence)
        state, terms = self.state, self.state.terms
        state.coef = state.iterate = walk.vectors[: terms.n_targets, : terms.n_coef].copy()
        state.steps = float(walk.counts[kernels.STEPS])

    @abc.abstractmethod
    def _centred(self) -> tuple[bool, bool]:
        """Tell whether the features, and the targets, are shifted by their means."""

    @abc.abstractmethod
    def _new_walk(self, scale: Floats, n_rows: int) -> Walk:
        """Return a walk from the current state, given each term's scale in the penalty."""


class SGD(Stepper):
    """Steps of the user's own size, on their own columns or on standardised ones."""

    def __init__(
        self, state: Descent, objective: Objective, batching: Batching, rate: float
    ) -> None:
        super().__init__(state, objective, batching)
        self.rate, self.trace = rate, 0.0

    def step(self, chunk: Chunk, *key: int) -> None:
        """Step through a chunk, after sampling its curvature in case a rate must be suggested."""
        assert self.walk
        terms, inverse = self.state.terms, self.walk.inverse
        if n_rows := len(chunk.rows):
            sample = chunk.take(np.arange(0, n_rows, 1 + n_rows // TRACE_ROWS))
            spread = describe(sample, terms, self.state.shift)
            squares = (spread.variance + spread.mean**2)[: terms.n_dense - 1]
            row = 1 + (squares * inverse[1 : terms.n_dense]).sum() + len(terms.levels)
            self.trace = (
                row * spread.weight / len(sample.rows) + (self.walk.penalty * inverse).max()
            )
        super().step(chunk, *key)

    @property
    def divergence(self) -> str:
        """The message for a rate that is too large, with one that the data bears."""
        safe = 0.5 / max(self.trace, 1 / self.rate)
        return (
            f"gradient descent diverged with learning_rate={self.rate:g}. "
            f"Try learning_rate={safe:.2g}, or 'auto'"
        )

    def _centred(self) -> tuple[bool, bool]:
        return self.objective.standardize, False

    def _new_walk(self, scale: Floats, n_rows: int) -> Walk:
        penalty = self.objective.alpha[0] / max(1, n_rows) * scale**2
        inverse = np.where(scale > 0, scale, 1.0) ** -2.0
        vectors = np.vstack([self.state.coef, self.start])
        settings = self.batching.size, self.rate, vectors, inverse, penalty
        return epoch.new_walk(kernels.TEXTBOOK, self.state.terms, *settings)


class AveragedSGD(Stepper):
    """Averaged steps that size themselves, on columns scaled by what has been seen so far."""

    def _centred(self) -> tuple[bool, bool]:
        # Steps need a diagonal penalty, which shifted powers do not have.
        alpha, intercept, standardize = self.objective
        diagonal = self.state.terms.degree == 1 or not any(alpha)
        return standardize or (intercept and diagonal), intercept

    def _new_walk(self, scale: Floats, n_rows: int) -> Walk:
        state, terms, spread = self.state, self.state.terms, self.state.survey.spread
        squares = spread.variance + (spread.mean - state.shift) ** 2
        squares[squares <= 1e-30 * spread.mean**2] = np.inf  # a column that is constant holds still
        variance = terms.powers(squares[: terms.n_numeric])[: terms.n_coef]
        variance[terms.n_dense :] = [
            1 / len(labels) for labels in terms.levels.values() for _ in labels
        ]
        penalty = self.objective.alpha[0] / spread.weight * scale**2
        inverse = 1 / (variance + penalty)
        probe = np.where(state.probe != 0, state.probe, np.sqrt(inverse / terms.n_coef))
        settings = self.batching.size, n_rows / spread.weight, np.vstack([state.iterate, probe])
        walk = epoch.new_walk(kernels.ONLINE, terms, *settings, inverse, penalty)
        walk.average[:, : terms.n_coef], walk.curvature[0] = state.coef, state.curvature
        return walk

    def _record(self, walk: Walk) -> None:
        super()._record(walk)
        state, n = self.state, self.state.terms.n_coef
        state.coef, state.probe = walk.average[:, :n].copy(), walk.vectors[-1:, :n].copy()
        state.curvature = float(walk.curvature[0])
