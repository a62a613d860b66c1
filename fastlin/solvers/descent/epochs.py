"""Epochs of gradient descent: when to stop, and whether that is at the optimum."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import ConvergenceWarning, DataError, option
from fastlin.kernels.jit import Floats
from fastlin.model import scoring
from fastlin.model.fitted import SumsOfSquares
from fastlin.runtime import progress
from fastlin.runtime.notices import warn
from fastlin.solvers.descent import online
from fastlin.solvers.descent.judge import Judge
from fastlin.solvers.descent.optimum import exact_optimum
from fastlin.solvers.descent.plan import Plan
from fastlin.solvers.descent.sgd import SGD
from fastlin.solvers.descent.state import Descent
from fastlin.solvers.descent.subspace import SubspaceDescent
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Schema
from fastlin.sources.source import Source, require_rows
from fastlin.stats.summary import summarise

PATIENCE = 3  # epochs that together must change the objective by less than the tolerance
ROUNDING = 1e-26  # of the first objective: a change this small is noise, even in a perfect fit
NEAR_ENOUGH = 1e-6  # to the optimum, for a fixed rate, whose last changes understate its distance
CHECKING_EPOCHS = 200  # at most, to find the optimum that a fixed rate is judged by


class Outcome(NamedTuple):
    """Where a descent ended."""

    state: Descent
    sums_of_squares: SumsOfSquares | None
    shortfall: str = ""  # why that is not the optimum, if it is not for lack of epochs


def descend(source: Source, plan: Plan, n_rows: int | None) -> Outcome:
    """Run epochs from zero until the objective settles. `n_rows` saves a pass, if it is known."""
    if source.once and plan.max_epochs == 1:
        outcome = Outcome(require_rows(online.resume(source, plan, None)), None)
    else:
        source.require_passes("Gradient descent of more than one epoch")
        outcome = _at_fixed_rate(source, plan, n_rows) if plan.rate else _automatic(source, plan)
    if plan.tol and not outcome.state.converged:
        out_of_epochs = (
            f"the optimum was not reached, or could not be confirmed, in {plan.max_epochs} epochs. "
            f"Raise {option('max_epochs')} or, if columns are nearly equal, use the exact solver"
        )
        warn(outcome.shortfall or out_of_epochs, ConvergenceWarning)
    return outcome


def _automatic(source: Source, plan: Plan) -> Outcome:
    summary = summarise(source, plan.spec)
    terms = summary.terms
    descent = SubspaceDescent(source, summary, plan.objective, plan.batching)
    losses = [descent.point.loss]
    judge = Judge(descent, plan)
    converged = False
    optimum = None
    for number in range(1, plan.max_epochs + 1):
        losses[-1] = descent.epoch(number)
        losses.append(descent.point.loss)
        if _has_settled(losses, plan.tol) and judge.gradient_proves_optimum(number):
            converged = True
            break
        if judge.wants_exact_moments(number):
            optimum = exact_optimum(source, terms, descent.shift, plan.objective)
            converged = optimum is not None
            break
    if optimum:
        coef = optimum.coef
        penalties = optimum.penalties
        losses[-1] = optimum.rss + penalties
    else:
        coef = descent.point.coef
        penalties = descent.penalties()
    state = dataclasses.replace(
        Descent.start(summary, plan.batching.seed, descent.shift, coef),
        losses=tuple(float(loss.sum()) for loss in losses[1:]),
        converged=converged,
        steps=2.0 * summary.n_rows / plan.batching.size,  # so that later steps weigh it fairly
    )
    rss = np.maximum(losses[-1] - penalties, 0.0)
    return Outcome(state, SumsOfSquares.of(rss, tss=summary.inputs.m2[terms.n_numeric :]))


class _Epoch(NamedTuple):
    """One epoch of SGD, which its chunks advance in place."""

    stepper: SGD
    number: int
    learns_levels: bool  # and counts, on the way
    n_rows: int | None

    def update(self, chunk: Chunk) -> _Epoch:
        stepper = self.stepper
        if self.learns_levels:
            stepper.adopt(stepper.state.summary.update_counts(chunk), self.n_rows)
        elif not stepper.has_begun:
            stepper.adopt(stepper.state.summary)
        stepper.step(chunk, self.number, chunk.position.partition, chunk.position.chunk)
        return self


def _at_fixed_rate(source: Source, plan: Plan, n_rows: int | None) -> Outcome:
    objective = plan.objective
    state = None
    if objective.penalty.standardize or (not objective.penalty.is_zero and n_rows is None):
        state = Descent.start(summarise(source, plan.spec), plan.batching.seed)
    losses: list[float] = []
    for number in range(plan.max_epochs):
        # An epoch also measures the model that it began with, so the data is read once.
        stepper = _run_epoch(source, plan, state, number, n_rows)
        state = stepper.state
        losses.append(state.loss(objective, stepper.first_rss, stepper.first_coef))
        _require_progress(losses, stepper)
        if has_settled := _has_settled(losses, plan.tol):
            break
    assert state
    errors = scoring.measure(state.predictor, source, stepper.divergence)
    losses.append(state.loss(objective, errors.rss, state.coef))
    _require_progress(losses, stepper)
    shortfall = _shortfall(source, plan, losses) if has_settled else ""
    state = dataclasses.replace(
        state, losses=tuple(losses[1:]), converged=has_settled and not shortfall
    )
    return Outcome(state, SumsOfSquares.of(errors.rss, errors.targets.m2), shortfall)


def _run_epoch(
    source: Source, plan: Plan, state: Descent | None, number: int, n_rows: int | None
) -> SGD:
    def start(schema: Schema) -> _Epoch:
        first = state or Descent.empty(Terms(schema, plan.spec), plan.batching.seed)
        return _Epoch(SGD(first, plan), number, learns_levels=state is None, n_rows=n_rows)

    epoch = source.sequential(start)
    require_rows(epoch.stepper.state if epoch else None)
    assert epoch
    epoch.stepper.finish()
    return epoch.stepper


def _shortfall(source: Source, plan: Plan, losses: list[float]) -> str:
    """Explain how steps of a fixed size have come to rest away from the optimum, if they have."""
    remedy = "Leave the learning rate automatic, or use the exact solver"
    best = _automatic(source, plan._replace(rate=None, max_epochs=CHECKING_EPOCHS)).state
    least = best.losses[-1]
    if losses[-1] - least > max(plan.tol, NEAR_ENOUGH) * least + 1e4 * ROUNDING * losses[0]:
        return f"the objective has settled at {losses[-1]:.7g}, but can reach {least:.7g}. {remedy}"
    if not best.converged:
        return f"the objective has settled, but its optimum could not be confirmed. {remedy}"
    return ""


def _has_settled(losses: Sequence[Floats | float], tol: float) -> bool:
    progress.annotate(f"epoch {len(losses) - 1}, loss {np.sum(losses[-1]):.7g}")
    if not tol or len(losses) <= PATIENCE:
        return False
    change = np.abs(np.diff(np.array(losses[-PATIENCE - 1 :]), axis=0)).sum(axis=0)
    return bool(np.all(change <= tol * losses[-1] + ROUNDING * losses[0]))


def _require_progress(losses: list[float], stepper: SGD) -> None:
    """Refuse a model that is far worse than the zeros it began as."""
    if not losses[-1] <= 2 * losses[0]:
        raise DataError(stepper.divergence)
