"""What gradient descent continues from."""

from __future__ import annotations

import copy
from dataclasses import dataclass

import numpy as np

from fastlin.design.terms import Terms
from fastlin.kernels.jit import Floats
from fastlin.model.objective import Objective, Penalty, as_residuals
from fastlin.model.predictor import LinearPredictor
from fastlin.solvers.descent.batches import DataSummary


@dataclass(eq=False)
class Descent:
    """Where gradient descent stands. Coefficients are of shifted terms, a row a target."""

    survey: DataSummary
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
        survey: DataSummary, seed: int, shift: Floats | None = None, coef: Floats | None = None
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
    def linear(self) -> LinearPredictor:
        """The model as a function."""
        return LinearPredictor(self.terms, self.shift, np.ascontiguousarray(self.coef))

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

    def moved(self, survey: DataSummary, shift: Floats) -> Descent:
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


def relaid(rows: Floats, old: Terms, new: Terms) -> Floats:
    """Return rows of coefficients in a layout with more levels, which start at zero."""
    if new is old:
        return rows[:, : new.n_coef]
    positions = new.positions_in(old)[: new.n_coef]
    return np.where(positions >= 0, rows[:, positions], 0.0)
