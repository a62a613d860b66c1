"""What every solver returns."""

import functools
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastlin.design.polynomial import as_given
from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.double_double import DD
from fastlin.model.elimination import Elimination
from fastlin.model.objective import Objective
from fastlin.model.predictor import LinearPredictor
from fastlin.model.scoring import r_squared
from fastlin.stats.gram import Gram


class SumsOfSquares(NamedTuple):
    """How well a model does on its own data, for each target."""

    rss: Floats
    tss: Floats
    explained: Floats  # their difference, taken before they were rounded

    @staticmethod
    def of(rss: Floats, tss: Floats) -> SumsOfSquares:
        """Return those that are known only in float64."""
        return SumsOfSquares(rss, tss, tss - rss)

    @staticmethod
    def of_sums(rss: DD, tss: DD) -> SumsOfSquares:
        """Return those that are known as columns in double-double."""
        return SumsOfSquares(rss.hi[:, 0], np.maximum(tss.hi[:, 0], 0.0), (tss - rss).hi[:, 0])

    @property
    def r2(self) -> Floats:
        """R², centred."""
        return r_squared(self.explained, self.rss, self.tss)


class Search(NamedTuple):
    """The cross-validated errors. Each row is a degree, with an `l1_ratio` if there is one."""

    degrees: Ints
    alphas: Floats  # a column for each
    mse: Floats
    mse_std: Floats
    best_score: Floats  # one, or one for each target
    l1_ratios: Floats | None = None
    scores: Floats | None = None  # if a scoring was given
    fold_mse: Floats | None = None  # with a last axis for the folds
    row_errors: Floats | None = None  # of leave-one-out, as scikit-learn stores them


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedModel:
    """Coefficients, with what is known of how they were found. Each array has a row a target."""

    objective: Objective
    terms: Terms
    shift: Floats
    coef: DD  # of the shifted terms, for the shifted targets
    raw: Floats  # the intercept, and then the coefficients of the user's own terms
    references: Ints  # the terms that have no coefficient
    n_rows: int
    n_dropped: int = 0
    gram: Gram | None = None
    measured: SumsOfSquares | None = None  # by a solver that has no moments to derive them from
    rank: int | None = None  # if the solve revealed it
    n_iter: int | None = None  # of conjugate gradients, or of coordinate descent
    dual_gap: Floats | None = None  # of the latter
    search: Search | None = None
    within_tss: Floats | None = None  # once any fixed effects are partialled out
    elimination: Elimination | None = None  # which a summary would otherwise repeat

    @functools.cached_property
    def predictor(self) -> LinearPredictor:
        """The model as a function."""
        return LinearPredictor(self.terms, self.shift, self.coef.hi)

    @functools.cached_property
    def sums_of_squares(self) -> SumsOfSquares | None:
        """How well the model does on its own data, if that can be known."""
        if self.measured or not self.gram:
            return self.measured
        rss = self.gram.rss(self.coef, np.arange(self.terms.n_targets))
        return SumsOfSquares.of_sums(rss, self.gram.sums.tss())

    def without_moments(self) -> FittedModel:
        """Return the model without what grows with the rows, or with the square of the terms."""
        search = self.search and self.search._replace(row_errors=None)
        return replace(
            self, gram=None, elimination=None, measured=self.sums_of_squares, search=search
        )

    @property
    def within_r2(self) -> Floats:
        """R² once the fixed effects are partialled out."""
        assert self.sums_of_squares and self.within_tss is not None
        return SumsOfSquares.of(self.sums_of_squares.rss, self.within_tss).r2

    @functools.cached_property
    def effects(self) -> dict[Any, dict[Any, Any]]:
        """Each fixed effect's value at each of its levels."""
        terms = self.terms
        effects = {}
        for f in terms.absorbed:
            factor = terms.factors[f]
            codes = factor.in_order(terms.categories)
            labels = list(factor.labels(terms.categories, codes).values())
            keys = labels[0] if len(labels) == 1 else zip(*labels, strict=True)
            values = self.raw[:, terms.spans[f].start + codes]
            by_level = values[0].tolist() if terms.schema.flat else values.T
            effects[as_given(factor.columns)] = dict(zip(keys, by_level, strict=True))
        return effects

    @functools.cached_property
    def reported(self) -> Ints:
        """The terms of `coef_`."""
        return self.terms.reported(self.references)


def raw_coefficients(objective: Objective, terms: Terms, shift: Floats, coef: DD) -> Floats:
    """Return the intercept and coefficients in the user's units. Rows take the targets in turn."""
    if np.count_nonzero(shift):
        target_shift = shift[terms.n_numeric :]
        coef = coef.plus_first_column(np.tile(target_shift, len(coef) // len(target_shift)))
        coef = terms.shifting(0.0, shift).back(coef)
    raw = coef.hi + 0.0  # no negative zeros
    if not objective.fit_intercept and not objective.penalty.standardize:
        for f in terms.absorbed[:1]:
            raw[:, terms.spans[f].start : terms.spans[f].stop] += raw[:, :1]
        raw[:, 0] = 0.0
    if np.count_nonzero(np.isfinite(raw)) < raw.size:
        term = np.flatnonzero(~np.isfinite(raw).all(axis=0))[-1]
        raise DataError(
            f"the coefficient of {terms.name(term)!r} is outside the range of float64. "
            "Rescale the columns"
        )
    return raw
