"""Epochs of gradient descent: when to stop, and when to refuse."""

import functools
from typing import NamedTuple

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import ConvergenceWarning, DataError
from fastlin.kernels.jit import Floats
from fastlin.model.objective import FittedModel, Objective, SumsOfSquares, as_residuals
from fastlin.runtime import progress
from fastlin.runtime.notices import warn
from fastlin.solvers.descent import batches as epoch
from fastlin.solvers.descent.batches import Batching, DataSummary
from fastlin.solvers.descent.sgd import SGD, AveragedSGD, Stepper
from fastlin.solvers.descent.state import Descent
from fastlin.solvers.descent.subspace import SubspaceDescent
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source, require_rows

PATIENCE = 3  # epochs that together must change the objective by less than the tolerance
ROUNDING = 1e-26  # of the first objective: a change this small is noise, even in a perfect fit


class Plan(NamedTuple):
    """Everything that the user says of a descent."""

    objective: Objective
    degree: int
    interaction_only: bool
    rate: float | None
    batching: Batching
    max_epochs: int
    tol: float

    def stepper(
        self, state: Descent | None, chunk: Chunk, survey: DataSummary | None = None
    ) -> Stepper:
        """Return a pass of steps from a state, or else from zero on the chunk's columns."""
        if not state:
            survey = survey or DataSummary.empty(
                Terms(chunk.schema, self.degree, self.interaction_only)
            )
            state = Descent.start(survey, self.batching.seed)
        start = state, self.objective, self.batching._replace(seed=state.seed)
        return SGD(*start, self.rate) if self.rate else AveragedSGD(*start)


def descend(source: Source, plan: Plan, n_rows: int | None) -> tuple[Descent, SumsOfSquares | None]:
    """Run epochs from zero until the objective settles. `n_rows` saves a pass, if it is known."""
    if source.once and plan.max_epochs == 1:
        state, training = require_rows(resume(source, plan, None)), None
    else:
        source.require_passes("Gradient descent with max_epochs above 1")
        if plan.rate is None:
            state, rss, tss = _automatic(source, plan)
        else:
            state, rss, tss = _textbook(source, plan, n_rows)
        training = SumsOfSquares(rss, tss, tss - rss)
    if plan.tol and not state.converged:
        warn(
            f"the objective was still changing after {plan.max_epochs} epochs. "
            "Raise max_epochs or tol",
            ConvergenceWarning,
        )
    return state, training


def resume(source: Source, plan: Plan, state: Descent | None) -> Descent | None:
    """Make one pass over new rows. Its loss is that of each chunk, just after its own steps."""

    def work(part: Source, carried: tuple[Stepper | None, Floats]) -> tuple[Stepper | None, Floats]:
        stepper, rss = carried
        for chunk in part:
            stepper = stepper or plan.stepper(state, chunk)
            before = stepper.state.survey
            survey = before.including(chunk)
            if survey.n_rows == before.n_rows:
                stepper.state.survey = survey
                continue
            survey.spread.require_range(survey.terms.input_names)
            stepper.adopt(survey)
            stepper.step(chunk, survey.n_rows)
            # A batch can wait for the next chunk only if the scales hold still.
            if plan.rate is None or plan.objective.standardize or part.n_rows == chunk.length:
                stepper.finish()
            rss = rss + _checked_errors(stepper, chunk)
        return stepper, rss

    if state:
        state.terms.require_degree(plan.degree, plan.interaction_only)
    nothing: tuple[Stepper | None, Floats] = None, np.zeros(1)
    stepper, rss = source.fold(work, nothing)
    if not stepper or not stepper.walk:
        return stepper.state if stepper else state
    stepper.finish()
    end = stepper.state
    end.losses, end.converged = (*end.losses, end.penalised(plan.objective, rss, end.coef)), False
    return end


def solution_of(state: Descent, objective: Objective) -> FittedModel:
    """Return the model, with each reference level's coefficient moved into the intercept."""
    coef = state.coef.copy()
    for slots in state.terms.slots.values() if objective.drops_reference else ():
        levels = list(slots.values())
        coef[:, 0] += coef[:, levels[0]]
        coef[:, levels] -= coef[:, levels[:1]]
    return FittedModel.of(objective, state.terms, state.shift, as_residuals(state.terms, coef))


def _automatic(source: Source, plan: Plan) -> tuple[Descent, Floats, Floats]:
    survey = require_rows(epoch.survey(source, plan.degree, plan.interaction_only))
    descent = SubspaceDescent(source, survey, plan.objective, plan.batching)
    losses, converged, deadline = [descent.initial], False, 0
    for number in range(1, plan.max_epochs + 1):
        losses[-1:] = descent.epoch(number)
        converged = _settled(losses, plan.tol)
        # Once the objective has settled, the gradient gets as long again to vanish.
        deadline = (deadline or 2 * number) if converged else 0
        if converged and (number == deadline or descent.is_flat(losses[-1], plan.tol)):
            break
    state = Descent.start(survey, plan.batching.seed, descent.shift, descent.coef)
    state.losses, state.converged = tuple(float(loss.sum()) for loss in losses[1:]), converged
    state.steps = 2.0 * survey.n_rows / plan.batching.size  # so that online steps weigh it fairly
    rss = np.maximum(losses[-1] - descent.penalties(), 0.0)
    return state, rss, survey.spread.scatter[survey.terms.n_numeric :]


def _textbook(source: Source, plan: Plan, n_rows: int | None) -> tuple[Descent, Floats, Floats]:
    """Each epoch also measures the model that it began with, so the data is read once."""
    survey = None
    if plan.objective.standardize or (plan.objective.alpha[0] and n_rows is None):
        survey = require_rows(epoch.survey(source, plan.degree, plan.interaction_only))

    def work(
        number: int, state: Descent | None, part: Source, stepper: Stepper | None
    ) -> Stepper | None:
        for c, chunk in enumerate(part):
            stepper = stepper or plan.stepper(state, chunk, survey)
            if not state and not survey:  # levels and counts are learnt on the way
                stepper.adopt(stepper.state.survey.counting(chunk), n_rows)
            elif not stepper.walk:
                stepper.adopt(stepper.state.survey)
            stepper.step(chunk, number, part.index, c)
        return stepper

    state, losses, converged = None, [], False
    for number in range(plan.max_epochs):
        stepper = source.fold(functools.partial(work, number, state), None)
        require_rows(stepper and stepper.state)
        assert stepper and stepper.walk
        stepper.finish()
        state = stepper.state
        rss = stepper.walk.squares[state.terms.n_targets :]
        losses.append(state.penalised(plan.objective, rss, stepper.start))
        _require_progress(losses, stepper)
        if converged := _settled(losses, plan.tol):
            break
    assert state and stepper
    errors = state.linear.total_errors(source, stepper.divergence)
    losses.append(state.penalised(plan.objective, errors.rss, state.coef))
    _require_progress(losses, stepper)
    state.losses, state.converged = tuple(losses[1:]), converged
    return state, errors.rss, errors.targets.scatter


def _settled(losses: list[Floats] | list[float], tol: float) -> bool:
    progress.annotate(f"epoch {len(losses) - 1}, loss {np.sum(losses[-1]):.7g}")
    if not tol or len(losses) <= PATIENCE:
        return False
    recent = np.array(losses[-PATIENCE - 1 :])
    change = np.abs(recent[1:] - recent[:-1]).sum(axis=0)
    return bool((change <= tol * losses[-1] + ROUNDING * losses[0]).all())


def _require_progress(losses: list[float], stepper: Stepper) -> None:
    """Refuse a model that is far worse than the zeros it began as."""
    if not losses[-1] <= 2 * losses[0]:
        raise DataError(stepper.divergence)


def _checked_errors(stepper: Stepper, chunk: Chunk) -> Floats:
    """Return the squared errors on a chunk, unless they show that the rate is too large."""
    state = stepper.state
    errors, n = state.linear.errors(chunk, stepper.divergence), state.terms.n_numeric
    seen, here = state.survey.spread, errors.targets
    zero_model = np.maximum((seen.variance + seen.mean**2)[n:], here.variance + here.mean**2)
    if isinstance(stepper, SGD) and (errors.rss > 10 * zero_model * here.weight).any():
        raise DataError(stepper.divergence)
    return errors.rss
