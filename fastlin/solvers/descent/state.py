"""What gradient descent continues from."""

from dataclasses import dataclass, replace

import numpy as np

from fastlin.design.terms import NO_TERMS, Terms
from fastlin.kernels.jit import Floats
from fastlin.linalg.double_double import DD
from fastlin.model.fitted import FittedModel, SumsOfSquares, raw_coefficients
from fastlin.model.objective import Objective
from fastlin.model.penalty import Norm
from fastlin.model.predictor import LinearPredictor
from fastlin.stats.summary import DataSummary


@dataclass(frozen=True, eq=False, kw_only=True)
class Descent:
    """Where gradient descent stands. Coefficients are of shifted terms, with a row a target."""

    summary: DataSummary
    shift: Floats
    coef: Floats  # the model
    iterate: Floats  # averaged SGD's latest step, which `coef` averages
    probe: Floats  # and its estimate of the steepest direction,
    curvature: float = 0.0  # with the curvature along it
    seed: int
    steps: float = 0.0
    losses: tuple[float, ...] = ()
    converged: bool = False

    @staticmethod
    def empty(terms: Terms, seed: int) -> Descent:
        """Return the state before any rows."""
        return Descent.start(DataSummary.empty(terms), seed)

    @staticmethod
    def start(
        summary: DataSummary, seed: int, shift: Floats | None = None, coef: Floats | None = None
    ) -> Descent:
        """Return the state at given coefficients, or at zero."""
        terms = summary.terms
        coef = np.zeros((terms.n_targets, terms.n_coef)) if coef is None else coef
        return Descent(
            summary=summary,
            shift=np.zeros(terms.n_inputs) if shift is None else shift,
            coef=coef,
            iterate=coef,
            probe=np.zeros((1, terms.n_coef)),
            seed=seed,
        )

    @property
    def terms(self) -> Terms:
        """The terms of the coefficients."""
        return self.summary.terms

    @property
    def n_rows(self) -> int:
        """The rows of positive weight."""
        return self.summary.n_rows

    @property
    def n_dropped(self) -> int:
        """The rows left out for a missing value."""
        return self.summary.n_dropped

    @property
    def predictor(self) -> LinearPredictor:
        """The model as a function."""
        return LinearPredictor(self.terms, self.shift, np.ascontiguousarray(self.coef))

    def norm(self, objective: Objective) -> Norm:
        """Return the penalty's norm on these coefficients."""
        return objective.penalty.norm(
            self.terms, self.shift, lambda: self.summary.inputs.moved(-self.shift)
        )

    def loss(self, objective: Objective, rss: Floats, coef: Floats) -> float:
        """Return the objective of some coefficients, summed over the targets."""
        if objective.penalty.is_zero:
            return float(rss.sum())
        penalty = objective.penalty.alpha_of(0) * self.norm(objective).squared(coef).sum()
        return float(rss.sum() + penalty)

    def moved(self, summary: DataSummary, shift: Floats) -> Descent:
        """Return the same functions, over terms with more levels or another shift."""
        terms = summary.terms

        def moved_model(rows: Floats) -> Floats:
            rows = with_more_levels(rows, self.terms, terms)
            if (shift == self.shift).all():
                return rows
            target_offsets = (self.shift - shift)[terms.n_numeric :]
            coef = DD.of(rows).plus_first_column(target_offsets)
            return terms.shifting(shift, self.shift).back(coef).hi

        return replace(
            self,
            summary=summary,
            shift=shift,
            coef=moved_model(self.coef),
            iterate=moved_model(self.iterate),
            probe=with_more_levels(self.probe, self.terms, terms),
        )

    def model(self, objective: Objective, measured: SumsOfSquares | None = None) -> FittedModel:
        """Return the model, with each reference level's coefficient moved into the constant."""
        terms = self.terms
        coef = self.coef.copy()
        references = objective.references(terms)
        # The terms of an interaction are all kept, as they have no constant to move into.
        spans = [
            span
            for each, span in zip(terms.factors, terms.spans, strict=True)
            if not each.is_interaction
        ]
        references = references[references < spans[-1].stop] if spans else NO_TERMS
        constant = range(1) if objective.fit_intercept or not spans else spans[0]
        for span, reference in zip(spans[::-1], references[::-1], strict=False):
            of_reference = coef[:, [reference]]
            coef[:, constant.start : constant.stop] += of_reference
            coef[:, span.start : span.stop] -= of_reference
        return FittedModel(
            objective=objective,
            terms=terms,
            shift=self.shift,
            coef=DD.of(coef),
            raw=raw_coefficients(objective, terms, self.shift, DD.of(coef)),
            references=references,
            n_rows=self.n_rows,
            n_dropped=self.n_dropped,
            measured=measured,
        )


def with_more_levels(rows: Floats, old: Terms, new: Terms) -> Floats:
    """Return rows of coefficients over terms with more levels, which start at zero."""
    if new is old:
        return rows[:, : new.n_coef]
    moved = np.zeros((len(rows), new.n_coef))
    moved[:, : new.n_dense] = rows[:, : new.n_dense]
    for factor, before, after in zip(new.factors, old.spans, new.spans, strict=True):
        codes = factor.codes_in(old.categories, new.categories)
        moved[:, after.start + codes] = rows[:, before.start : before.stop]
    return moved
