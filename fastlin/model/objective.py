"""What is minimised, and what every solver returns."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.basis import BasisChange
from fastlin.linalg.double_double import DD
from fastlin.model.predictor import LinearPredictor, r_squared
from fastlin.stats.gram import Gram
from fastlin.stats.mean_variance import MeanVariance


class Objective(NamedTuple):
    """`sum(weight * (y - Xw - b)**2) + alpha * ||w||**2`, with one alpha or one for each target."""

    alpha: tuple[float, ...]
    fit_intercept: bool
    standardize: bool

    @property
    def drops_reference(self) -> bool:
        """Whether each categorical column's first level is left to the intercept."""
        return self.fit_intercept and not any(self.alpha)

    def by_alpha(self, n_targets: int) -> list[tuple[float, Ints]]:
        """Return each distinct alpha with the targets that have it."""
        if len(self.alpha) == 1:
            return [(self.alpha[0], np.arange(n_targets))]
        if len(self.alpha) != n_targets:
            raise ValueError(
                f"alpha has {len(self.alpha)} values, but there are {n_targets} targets"
            )
        return [
            (alpha, np.flatnonzero(np.equal(self.alpha, alpha)))
            for alpha in sorted(set(self.alpha))
        ]


class Penalty:
    """The norm that alpha multiplies, for coefficients of shifted terms.

    It is the norm of the coefficients of the terms of `(features - origin) / scale`: the user's
    own columns, or standardised ones. Without an intercept, the fit is zero at that origin.
    """

    def __init__(self, terms: Terms, shift: Floats, standardized: MeanVariance | None) -> None:
        self.terms, self.shift, self.origin = terms, shift, np.zeros(len(shift))
        n, self.scale = terms.n_numeric, np.zeros(terms.size)
        self.scale[1 : terms.n_coef] = 1.0
        if standardized:
            self.origin[:n] = shift[:n] + standardized.mean[:n]
            deviation = np.sqrt(standardized.variance[:n])
            varies = deviation > 2.0**-51 * np.abs(self.origin[:n])
            self.scale = terms.powers(np.where(varies, deviation, 1.0))
            self.scale[0] = self.scale[terms.n_coef :] = 0.0

    @property
    def _change(self) -> BasisChange:
        return self.terms.shifting(self.origin, self.shift)

    def root(self, coef: DD) -> DD:
        """Return the rows whose squared lengths are the penalties of these coefficients."""
        return self._change.back(coef) * self.scale

    def gradient(self, coef: DD) -> DD:
        """Return half the gradient of each row's penalty."""
        return self._change.of_terms(self.root(coef) * self.scale)

    def matrix(self) -> DD:
        """Return the penalty as a quadratic form."""
        return self._change.of_moments(DD.of(np.diag(self.scale**2)))


class SumsOfSquares(NamedTuple):
    """How well an exact fit does on its own data, for each target."""

    rss: Floats
    tss: Floats
    explained: Floats  # their difference, taken before they were rounded

    @property
    def r2(self) -> Floats:
        """R², centred."""
        return r_squared(self.explained, self.rss, self.tss)


class Search(NamedTuple):
    """The cross-validated error of every degree (rows) and alpha (columns)."""

    degrees: Ints
    alphas: Floats
    mse: Floats
    mse_std: Floats


@dataclass(eq=False)
class FittedModel:
    """A fitted model."""

    objective: Objective
    linear: LinearPredictor
    raw: Floats  # for each target, the intercept and then the coefficients of the user's own terms
    measured: SumsOfSquares | Callable[[], SumsOfSquares] | None = (
        None  # or how to, once it is asked for
    )
    gram: Gram | None = None
    rank: int | None = None  # None until it is needed, if the solve did not reveal it
    search: Search | None = None

    @staticmethod
    def of(objective: Objective, terms: Terms, shift: Floats, residual: DD) -> FittedModel:
        """Make one from rows that hold shifted coefficients, and -1 at their own target."""
        raw = raw_coefficients(objective, terms, shift, residual)
        return FittedModel(
            objective, LinearPredictor(terms, shift, residual.hi[:, : terms.n_coef].copy()), raw
        )

    @property
    def training(self) -> SumsOfSquares | None:
        """How well the model does on its own data, if that is known."""
        if callable(self.measured):
            self.measured = self.measured()
        return self.measured

    @property
    def shown(self) -> Ints:
        """The terms that the user sees coefficients for."""
        return self.linear.terms.with_coefficients(self.objective.drops_reference)[1:]


def raw_coefficients(objective: Objective, terms: Terms, shift: Floats, residual: DD) -> Floats:
    """Return the intercept and coefficients in the user's units."""
    residual = terms.shifting(0.0, shift).back(residual) if np.count_nonzero(shift) else residual
    raw = residual.hi[:, : terms.n_coef] + 0.0  # no negative zeros
    if not objective.fit_intercept and not objective.standardize:
        raw[:, 0] = 0.0
    if np.count_nonzero(np.isfinite(raw)) < raw.size:
        column = terms.names[np.flatnonzero(~np.isfinite(raw).all(axis=0))[-1]]
        raise DataError(
            f"the coefficient of {column!r} is outside the range of float64. Rescale the columns"
        )
    return raw


def as_residuals(terms: Terms, coef: Floats) -> DD:
    """Return shifted coefficients, a row for each target, with -1 at that target."""
    return DD.of(np.hstack([coef[:, : terms.n_coef], -np.eye(terms.n_targets)]))
