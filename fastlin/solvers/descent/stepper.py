"""What the rules share whose every step moves the model."""

import abc
import dataclasses

import numpy as np

from fastlin.errors import TOO_LARGE, DataError
from fastlin.kernels.descent.workspace import STEPS, Workspace
from fastlin.kernels.jit import Floats
from fastlin.kernels.packing.pack import PackArgs
from fastlin.solvers.descent import batches
from fastlin.solvers.descent.plan import Plan
from fastlin.solvers.descent.state import Descent, with_more_levels
from fastlin.sources.chunk import Chunk
from fastlin.stats.summary import DataSummary


class Stepper(abc.ABC):
    """One pass of steps over chunks. `adopt` must come before the first."""

    work: Workspace

    def __init__(self, state: Descent, plan: Plan) -> None:
        self.state = state
        self.objective = plan.objective
        self.batching = plan.batching._replace(seed=state.seed)
        self.first_coef = state.coef  # the model as the pass began
        self.has_begun = False

    def adopt(self, summary: DataSummary, n_rows: int | None = None) -> None:
        """Take on newer counts, levels and scales, and keep any unfinished batch."""
        before = self.state
        terms = summary.terms
        is_centred = np.repeat(self._centres(), [terms.n_numeric, terms.n_targets])
        shift = np.where(is_centred, summary.inputs.mean, 0.0)
        if before.steps or self.has_begun:
            self.state = before.moved(summary, shift)
        else:
            self.state = Descent.start(summary, before.seed, shift)
        self.first_coef = with_more_levels(self.first_coef, before.terms, terms)
        work = self._new_workspace(self.state.norm(self.objective).scale, n_rows or summary.n_rows)
        work.counts[STEPS] = before.steps
        work.inverse_variance[0] = 1.0 if self.objective.fit_intercept else 0.0
        if not self.objective.fit_intercept:
            work.product.vectors[:, 0] = 0.0
        if self.has_begun:
            unfinished = self.work.product
            sums = with_more_levels(unfinished.sums, before.terms, terms)
            work.product.sums[:, : terms.n_coef] = sums
            work.product.squares[:] = unfinished.squares
            work.counts[:] = self.work.counts
        self.work = work
        self.has_begun = True

    def step(self, chunk: Chunk, *key: int) -> None:
        """Step through a chunk. The rows of a last, short batch wait for the next."""
        for window in self.batching.windows(chunk, *key):
            if len(window.rows):
                self._run(window)
        if not np.isfinite(self.work.product.squares).all():
            chunk.refuse(self.divergence)
        self._record()

    def finish(self) -> None:
        """Step with the unfinished batch, however short it is."""
        self._run(Chunk(schema=self.state.terms.schema, X=[], length=0, rows=range(0)))
        self._record()

    def errors(self, chunk: Chunk) -> Floats:
        """Return the model's squared errors on a chunk."""
        rss, _ = self.state.predictor.squared_errors(chunk, self.divergence)
        return rss

    @property
    def divergence(self) -> str:
        """The message for steps that overflow."""
        return TOO_LARGE

    def _run(self, rows: Chunk) -> None:
        batches.run([self._steps], rows, self.state.terms, self.state.shift, self.work)

    def _record(self) -> None:
        vectors = self.work.product.vectors
        terms = self.state.terms
        if not np.isfinite(vectors).all():
            raise DataError(self.divergence)
        iterate = vectors[: terms.n_targets, : terms.n_coef].copy()
        steps = float(self.work.counts[STEPS])
        self.state = dataclasses.replace(self.state, coef=iterate, iterate=iterate, steps=steps)

    @abc.abstractmethod
    def _centres(self) -> tuple[bool, bool]:
        """Tell whether the features, and the targets, are shifted by their means."""

    @abc.abstractmethod
    def _new_workspace(self, scale: Floats, n_rows: int) -> Workspace:
        """Return a workspace at the current state, given each term's scale in the penalty."""

    @abc.abstractmethod
    def _steps(self, args: PackArgs, first: int, last: int) -> None:
        """Call the rule's kernel."""
