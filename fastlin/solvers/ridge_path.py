"""Ridge solutions for many alphas, by simultaneous diagonalisation.

In a basis `B` with `B (X'WX + a D) B' = I` and `B D B' = diag(d)`, the solution for any larger
alpha is `w = B' diag(1 / (1 + (alpha - a) d)) B X'Wy`. That takes a whole matrix, so with many
levels each alpha is solved by itself.
"""

from collections.abc import Iterator

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.double_double import DD
from fastlin.model.objective import Objective
from fastlin.solvers.equations import NormalEquations
from fastlin.solvers.levels import plan
from fastlin.stats.gram import Gram

REACH = 1e5  # how far one decomposition is stretched: it loses this many epsilons
TOLERANCE = 2e-11  # of a basis, which is as much as that reach loses
N_ALPHAS = 100
N_ALPHAS_APART = 40  # where each is solved by itself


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


def path(
    gram: Gram, objective: Objective, alphas: Floats, refine: bool = False
) -> Iterator[tuple[DD, Ints]]:
    """Yield solutions as `Spectrum.solve` gives them, with the positions of their alphas."""
    if _has_spectrum(gram.terms, len(alphas)):
        for spectrum, chosen in spectra(NormalEquations(gram, objective), alphas):
            yield spectrum.solve(alphas[chosen], refine), chosen
        return
    targets = np.arange(gram.terms.n_targets)
    for k, equations in enumerate(NormalEquations.at_each(gram, objective, alphas.tolist())):
        yield equations.solve(equations.factor(float(alphas[k])), targets), np.array([k])


def default_alphas(gram: Gram, objective: Objective) -> Floats:
    """Return alphas from too small to matter to large enough to shrink everything."""
    require_no_effects(gram.terms)
    scale = objective.penalty.norm(gram.terms, gram.shift, gram.inputs).scale
    squares = gram.centred_squares()[1:] / scale[1:] ** 2
    trace = squares.sum()
    if trace and not _has_spectrum(gram.terms, N_ALPHAS):
        return np.geomspace(squares[squares > 0].min() * 1e-3, trace * 100, N_ALPHAS_APART)
    steepest = trace and Spectrum(NormalEquations(gram, objective), 0.0).steepest
    if not steepest:
        return np.geomspace(1e-3, 1e3, N_ALPHAS)
    return spanning(min(1 / steepest, trace), trace)


def spanning(least_eigenvalue: float, trace: float) -> Floats:
    """Return the default alphas of a spectrum."""
    return np.geomspace(least_eigenvalue * 1e-6, trace * 100, N_ALPHAS)


def effective_df(gram: Gram, objective: Objective, alpha: float) -> float:
    """Return the trace of the hat matrix without the intercept, or NaN if that would take long."""
    factors = plan.for_inference(gram.terms, tuning.QUICK_KEPT_LEVELS)
    if len(factors) > 1:
        return np.nan
    equations = NormalEquations.at(gram, objective, alpha, factors=factors)
    factor = equations.factor(alpha)
    root = equations.norm.root(equations.lifted(factor.whitener(TOLERANCE))).hi
    shrunk = (root**2).sum()
    if equations.elimination and equations.elimination.inverse is not None:
        shrunk += equations.elimination.inverse.sum()
    return float(equations.rank(factor) - alpha * shrunk)


def require_no_effects(terms: Terms) -> None:
    """Refuse fixed effects, which have no penalty."""
    if terms.absorbed:
        raise DataError("a ridge path cannot absorb fixed effects. Make them categorical instead")


def _has_spectrum(terms: Terms, n_alphas: int) -> bool:
    """Tell whether a decomposition is cheaper than a solve for each alpha."""
    if terms.has_many_levels:
        return terms.n_coef <= tuning.MOST_SPECTRUM_TERMS and n_alphas > tuning.FEW_ALPHAS
    return n_alphas >= N_ALPHAS or tuning.repays_spectrum(terms.n_coef, terms.n_targets, n_alphas)
