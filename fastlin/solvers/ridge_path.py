"""Ridge solutions for many alphas, by simultaneous diagonalisation.

In a basis `B` with `B (X'WX + a D) B' = I` and `B D B' = diag(d)`, the solution for any larger
alpha is `w = B' diag(1 / (1 + (alpha - a) d)) B X'Wy`.
"""

from collections.abc import Iterator

import numpy as np

from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.double_double import DD
from fastlin.solvers.normal import NormalEquations

REACH = 1e5  # how far one decomposition is stretched: it loses this many epsilons
TOLERANCE = 2e-11  # of a basis, which is as much as that reach loses
N_ALPHAS = 100


class Spectrum:
    """A basis in which the penalised moments are the identity, and the penalty is diagonal.

    It comes from the same factor as a single fit, so hard data costs it no accuracy. In that basis,
    a larger alpha only shrinks each coordinate.
    """

    def __init__(self, equations: NormalEquations, alpha: float) -> None:
        self.equations = equations
        self.alpha = alpha
        self.factor = equations.factor(alpha)
        self.whitener = self.factor.whitener(TOLERANCE)
        self.root = equations.norm.root(equations.shifted(self.whitener))
        values, self.vectors = np.linalg.eigh(self.root.hi @ self.root.hi.T)
        self.values = np.maximum(values, 0.0)
        self.steepest = self.values.max(initial=0.0)

    def covers(self, alphas: Floats) -> Floats:
        """Tell which alphas this basis serves. A singular factor's lost directions bar the rest."""
        if self.factor.rank < len(self.equations.unknowns):
            return alphas == self.alpha
        return (alphas - self.alpha) * self.steepest <= REACH

    def shrinkage(self, alphas: Floats) -> Floats:
        """Return the factor on each coordinate, a row for each alpha."""
        return 1 / (1 + np.outer(alphas - self.alpha, self.values))

    def solve(self, alphas: Floats, refine: bool = False) -> DD:
        """Return the shifted coefficients: of every target for the first alpha, and so on.

        Raw coefficients of powers cancel, so they need a step of refinement. Predictions do not.
        """
        equations = self.equations
        n_targets = self.equations.terms.n_targets
        targets = np.tile(np.arange(n_targets), len(alphas))
        alpha_of_row = alphas.repeat(n_targets)
        shrinkage = self.shrinkage(alpha_of_row)
        right_sides = equations.sums.xty @ self.whitener.T
        coef = self._combine((right_sides.hi @ self.vectors)[targets] * shrinkage)
        if refine:
            of_data = coef @ equations.sums.xtx @ self.whitener.T
            of_penalty = equations.norm.root(equations.shifted(coef)) @ self.root.T
            residual = right_sides[targets] - of_data - of_penalty * alpha_of_row[:, None]
            coef += self._combine(residual.hi @ self.vectors * shrinkage)
        return equations.finish(self.factor, coef, targets)

    def basis(self) -> Floats:
        """Return the coordinates as combinations of the shifted terms."""
        return self.vectors.T @ self.equations.shifted(self.whitener).hi

    def _combine(self, coordinates: Floats) -> DD:
        amounts = coordinates @ self.vectors.T
        if self.whitener.parts[1].any():
            return DD.of(amounts) @ self.whitener
        return DD.of(amounts @ self.whitener.hi)  # float64 was enough for the basis


def spectra(equations: NormalEquations, alphas: Floats) -> Iterator[tuple[Spectrum, Ints]]:
    """Yield spectra, each with the positions of the alphas that it serves."""
    left = np.argsort(alphas)
    while len(left):
        spectrum = Spectrum(equations, alphas[left[0]])
        count = max(1, int(spectrum.covers(alphas[left]).sum()))
        yield spectrum, left[:count]
        left = left[count:]


def default_alphas(equations: NormalEquations) -> Floats:
    """Return alphas from too small to matter to large enough to shrink everything."""
    xtx = equations.gram.sums.xtx.hi
    centred_squares = np.maximum(xtx.diagonal() - xtx[0] * (xtx[0] / xtx[0, 0]), 0.0)
    trace = (centred_squares[1:] / equations.norm.scale[1:] ** 2).sum()
    steepest = Spectrum(equations, 0.0).steepest
    if not trace or not steepest:
        return np.geomspace(1e-3, 1e3, N_ALPHAS)
    return np.geomspace(min(1 / steepest, trace) * 1e-6, trace * 100, N_ALPHAS)


def effective_df(equations: NormalEquations, alpha: float) -> float:
    """Return the trace of the hat matrix, without the intercept."""
    factor = equations.factor(alpha)
    root = equations.norm.root(equations.shifted(factor.whitener(TOLERANCE))).hi
    return float(equations.rank(factor) - alpha * (root**2).sum())
