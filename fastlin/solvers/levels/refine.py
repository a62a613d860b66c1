"""Iterative refinement of the effects, `G A = B`, on residuals in double-double."""

from collections.abc import Callable, Sequence

import numpy as np

from fastlin.kernels.jit import Floats
from fastlin.linalg.tables import column_dots
from fastlin.runtime.memory import private_zeros
from fastlin.solvers.levels.cg import Run
from fastlin.solvers.levels.system import REGULARISATION, LevelSystem

MOST_ROUNDS = 12
FULL_REDUCTION = 1e-7  # of the error in one round, which float64 can reach on the weakest graphs
SECOND_REDUCTION = 1e-5  # which is usually enough with a penalty
LEAST_REDUCTION = 1e-2  # for a round that has little left to do
PROVED = 5e-10  # the relative error that a penalty must show to be the most there can be


def refine(
    system: LevelSystem,
    right_sides: Sequence[Floats],
    solution: Floats,
    sizes: Floats,
    goal: float,
    project: Callable[[Floats], None] | None = None,
    from_zero: bool = False,
) -> Floats:
    """Improve a solution in place, until its error is within `goal`. Return its residuals.

    `right_sides` has a double-double table for each factor. An error is measured against the
    column's largest effect, or its entry of `sizes`. `project` removes null vectors.
    """
    n_columns = len(sizes)
    residuals = private_zeros(*solution.shape)
    own, of_others = np.split(residuals, [system.n_pivot])
    others = solution[system.n_pivot :]
    if from_zero:  # the table's rows begin with their high parts, which is all that is read
        own = right_sides[0].reshape(system.n_pivot, -1)
        for f, table in zip(system.factors[1:], right_sides[1:], strict=True):
            residuals[system.spans[f]] = table[:, 0]
    else:
        system.find_residuals(right_sides, solution, residuals)
    progress = _Progress(goal)
    for number in range(system.least_rounds + MOST_ROUNDS):
        before = others.copy()
        at_once = goal if from_zero and not number and system.least_rounds == 1 else 0.0
        run = system.correct(own, of_others, solution, n_columns, progress.reduction, at_once)
        if project:
            project(solution)
        system.find_residuals(right_sides, solution, residuals)
        if not len(others):
            return residuals
        own = residuals[: system.n_pivot]
        largest = np.maximum(np.abs(others).max(axis=0)[:n_columns], sizes) + 1e-300
        change = (np.abs(others - before).max(axis=0)[:n_columns] / largest).max()
        bound = (
            (_bound(system, run)[:n_columns] / largest).max()
            if system.alpha and not project
            else 0.0
        )
        is_done = progress.is_done(change, bound, run.is_final)
        if number + 1 < system.least_rounds:
            progress.reduction = FULL_REDUCTION
        elif is_done:
            return residuals
    raise system.failure()


class _Progress:
    """Judges the rounds, and says how much the next one should gain."""

    def __init__(self, goal: float) -> None:
        self.goal = goal
        self.reduction = FULL_REDUCTION
        self.earlier: tuple[float, float] | None = None  # the last round's change and reduction

    def is_done(self, change: float, bound: float, is_final: bool) -> bool:
        """Take a round's relative change, and any bound on the error that it left."""
        if self.earlier:
            # This change shows how much the round before gained, and so how much this one did.
            earlier_change, earlier_reduction = self.earlier
            gain = min(1.0, change / (earlier_change or 1.0) * self.reduction / earlier_reduction)
            shortfall = change * gain / self.goal
            needed = self.reduction / (gain * shortfall) if gain * shortfall else 1.0
        else:
            shortfall = 0.0 if is_final else np.inf
            needed = 1.0 if is_final else SECOND_REDUCTION if bound else 0.0
        if bound:
            needed = min(needed, PROVED / bound)
        self.earlier = change, self.reduction
        self.reduction = min(max(0.2 * needed, FULL_REDUCTION), LEAST_REDUCTION)
        return shortfall <= 1 and bound <= PROVED


def _bound(system: LevelSystem, run: Run) -> Floats:
    """Bound the error of each column, as no eigenvalue is below alpha.

    A tiny alpha leaves directions so flat that the iterations alone would not notice them.
    """
    diagonal = system.diagonal.hi[0, system.n_pivot :]
    left = np.sqrt(column_dots(run.residuals, run.residuals, np.ones(len(diagonal))))
    rounding = REGULARISATION * np.sqrt(column_dots(run.solution, run.solution, diagonal**2))
    return (left + rounding) / system.alpha
