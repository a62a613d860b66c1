"""One pass of steps over new rows, for `partial_fit`."""

import dataclasses

import numpy as np

from fastlin.design.terms import Terms
from fastlin.solvers.descent.averaged_sgd import AveragedSGD
from fastlin.solvers.descent.plan import Plan
from fastlin.solvers.descent.sgd import SGD
from fastlin.solvers.descent.state import Descent
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Schema
from fastlin.sources.source import Source


class _Pass:
    """The steps so far, and the squared errors on each chunk just after its own."""

    def __init__(self, state: Descent, plan: Plan, n_rows: int | None) -> None:
        self.stepper = SGD(state, plan) if plan.rate else AveragedSGD(state, plan)
        self.rss = np.zeros(state.terms.n_targets)
        self.n_rows = n_rows
        # A batch can wait for the next chunk only if the scales hold still.
        self.ends_batches = plan.rate is None or plan.objective.penalty.standardize

    def update(self, chunk: Chunk) -> _Pass:
        stepper = self.stepper
        before = stepper.state.summary
        summary = before.update(chunk)
        if summary.n_rows == before.n_rows:  # no row counts, so only `n_dropped` can have changed
            summary = dataclasses.replace(before, n_dropped=summary.n_dropped)
            stepper.state = dataclasses.replace(stepper.state, summary=summary)
            return self
        summary.inputs.require_range(summary.terms.input_names)
        stepper.adopt(summary)
        stepper.step(chunk, summary.n_rows)
        if self.ends_batches or chunk.length == self.n_rows:
            stepper.finish()
        self.rss += stepper.errors(chunk)
        return self


def resume(source: Source, plan: Plan, state: Descent | None) -> Descent | None:
    """Return the state after one pass, or None if there has never been a chunk."""
    if state:
        state.terms.spec.require_same(plan.spec)

    def start(schema: Schema) -> _Pass:
        first = state or Descent.empty(Terms(schema, plan.spec), plan.batching.seed)
        return _Pass(first, plan, source.n_rows)

    done = source.sequential(start)
    if done is None:
        return state
    if not done.stepper.has_begun:
        return done.stepper.state
    done.stepper.finish()
    end = done.stepper.state
    loss = end.loss(plan.objective, done.rss, end.coef)
    return dataclasses.replace(end, losses=(*end.losses, loss), converged=False)
