"""The weighted sums of products that least squares needs, in double-double."""

from dataclasses import dataclass

import numpy as np

from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.basis import BasisChange
from fastlin.linalg.cholesky import is_dear
from fastlin.linalg.double_double import DD
from fastlin.runtime import blas

LEAST_SHARE = 1e-4  # of a sum in the terms that make it, for float64 to keep 12 digits


@dataclass(eq=False, slots=True)
class Sums:
    """X'WX, X'Wy and y'Wy, where the first column of X is ones. Only their maker modifies them."""

    xtx: DD
    xty: DD  # a row for each target
    yty: DD  # likewise. Products of two different targets are not kept

    @staticmethod
    def zeros(n_coef: int, n_targets: int) -> Sums:
        """Return the sums of no rows."""
        return Sums(DD.zeros(n_coef, n_coef), DD.zeros(n_targets, n_coef), DD.zeros(n_targets, 1))

    def __add__(self, other: Sums) -> Sums:
        return Sums(self.xtx + other.xtx, self.xty + other.xty, self.yty + other.yty)

    def copy(self) -> Sums:
        """Return a copy."""
        return Sums(self.xtx.copy(), self.xty.copy(), self.yty.copy())

    def squares(self) -> Floats:
        """Return the sum of squares of each term, and then of each target."""
        return np.concatenate((self.xtx.parts[0].diagonal(), self.yty.parts[0, :, 0]))

    def changed(self, terms: BasisChange, target_offsets: DD) -> Sums:
        """Return the sums in another basis of terms, with an offset added to each target."""
        xty = self.xty
        yty = self.yty
        if target_offsets.hi.any():
            xty = xty + target_offsets.T @ self.xtx[:1]
            yty = yty + (self.xty[:, :1] + xty[:, :1]) * target_offsets.T
        return Sums(terms.of_moments(self.xtx), terms.of_terms(xty), yty)

    def select(self, terms: Ints, targets: Ints) -> Sums:
        """Return the sums of some terms and targets."""
        xty = DD(self.xty.parts.take(targets, 1).take(terms, 2))
        return Sums(self.xtx.submatrix(terms), xty, self.yty[targets])

    def rss(self, coef: DD, targets: Ints) -> DD:
        """Return the sum of squared residuals of each row of coefficients, on its own target.

        The three terms cancel, so float64 is used only where it is enough, and saves time.
        """
        if is_dear(coef):
            yty = self.yty.hi[targets, 0]
            with blas.limited(0):
                product = coef.hi @ self.xtx.hi
            rough = yty + ((product - 2 * self.xty.hi[targets]) * coef.hi).sum(axis=1)
            sizes = yty + (coef.hi**2 * self.xtx.hi.diagonal()).sum(axis=1)
            if (rough > LEAST_SHARE * sizes).all():
                return DD.of(rough[:, None])
        return rss_of(coef, coef @ self.xtx, self.xty[targets], self.yty[targets])

    def tss(self) -> DD:
        """Return each target's sum of squares about its mean."""
        totals = self.xty[:, :1]
        return self.yty - totals / self.xtx[:1, :1] * totals


def rss_of(coef: DD, times_xtx: DD, xty: DD, yty: DD) -> DD:
    """Return each row's sum of squared residuals, given `coef @ X'WX` and its target's sums."""
    rss = yty + (times_xtx - xty * 2.0).dots(coef)
    return DD(rss.parts * (rss.hi > 0))
