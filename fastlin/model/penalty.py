"""The penalties of ridge and the elastic net."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlin.design.terms import Terms
from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.basis import BasisChange
from fastlin.linalg.double_double import DD
from fastlin.stats.mean_variance import MeanVariance


class Penalty(NamedTuple):
    """`alpha * ||w||**2`, with one alpha or one for each target.

    With an `l1_ratio` it is the elastic net's, whose alpha is for each unit of weight:
    `alpha * sum(weight) * (2 * l1_ratio * sum(abs(w)) + (1 - l1_ratio) * ||w||**2)`.
    """

    alpha: tuple[float, ...] = (0.0,)
    standardize: bool = False  # whether `w` belongs to the standardised features
    l1_ratio: float | None = None

    @property
    def is_zero(self) -> bool:
        """Whether no target is penalised."""
        return not any(self.alpha)

    @property
    def is_positive(self) -> bool:
        """Whether every target is."""
        return all(self.alpha)

    def alpha_of(self, target: int) -> float:
        """Return one target's alpha."""
        return self.alpha[target if len(self.alpha) > 1 else 0]

    def strengths(self, alphas: Floats, weight: float) -> tuple[Floats, Floats]:
        """Return the factors of `2 * sum(abs(w))` and of `||w||**2`, for some alphas."""
        if self.l1_ratio is None:
            return np.zeros(len(alphas)), alphas
        return alphas * weight * self.l1_ratio, alphas * weight * (1 - self.l1_ratio)

    def require_count(self, n_targets: int) -> None:
        """Refuse alphas that are neither one for all the targets nor one for each."""
        if len(self.alpha) not in (1, n_targets):
            raise ValueError(
                f"alpha has {len(self.alpha)} values, but there are {n_targets} targets"
            )

    def by_alpha(self, n_targets: int) -> list[tuple[float, Ints]]:
        """Return each distinct alpha with the targets that have it."""
        if len(self.alpha) == 1:
            return [(self.alpha[0], np.arange(n_targets))]
        self.require_count(n_targets)
        alphas = np.array(self.alpha)
        return [(alpha, np.flatnonzero(alphas == alpha)) for alpha in sorted(set(self.alpha))]

    def norm(self, terms: Terms, shift: Floats, inputs: Callable[[], MeanVariance]) -> Norm:
        """Return the norm that alpha multiplies. `inputs` gives the statistics about the shift."""
        n = terms.n_numeric
        origin = np.zeros(len(shift))
        if self.standardize:
            stats = inputs()
            origin[:n] = shift[:n] + stats.mean[:n]
            deviation = np.sqrt(stats.variance[:n])
            varies = deviation > 2.0**-51 * np.abs(origin[:n])
            scale = terms.powers(np.where(varies, deviation, 1.0))
        else:
            scale = np.ones(terms.n_coef)
        scale[0] = 0.0
        if terms.spec.absorb:
            scale[terms.spans[terms.absorbed[0]].start :] = 0.0
        return Norm(terms, shift, origin, scale)


class Norm(NamedTuple):
    """`||w||`, for coefficients of shifted terms.

    `w` holds the coefficients of the terms of `(features - origin) / scale`: the user's own
    columns, or standardised ones. Without an intercept, the fit is zero at that origin.
    """

    terms: Terms
    shift: Floats
    origin: Floats
    scale: Floats  # of each term

    def root(self, coef: DD) -> DD:
        """Return `w` for each row of coefficients."""
        return self._change().back(coef) * self.scale

    def squared(self, coef: Floats) -> Floats:
        """Return `||w||**2` for each row."""
        return (self.root(DD.of(coef)).hi ** 2).sum(axis=1)

    def gradient(self, coef: Floats) -> Floats:
        """Return half the gradient of that."""
        if self.terms.is_linear:  # a shift then moves only the intercept, which is free
            return self.scale**2 * coef
        return self._change().of_terms(self.root(DD.of(coef)) * self.scale).hi

    def matrix(self) -> DD:
        """Return `||w||**2` as a quadratic form."""
        return self._change().of_moments(DD.of(np.diag(self.scale**2)))

    def _change(self) -> BasisChange:
        return self.terms.shifting(self.origin, self.shift)
