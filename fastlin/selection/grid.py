"""The candidates of a cross-validation, and the choice among them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels.jit import Floats
from fastlin.model.fitted import FittedModel, Search
from fastlin.model.objective import Objective
from fastlin.model.penalty import L2Penalty
from fastlin.runtime import blas
from fastlin.runtime.notices import warn
from fastlin.solvers import normal
from fastlin.solvers.ridge_path import default_alphas
from fastlin.stats.gram import Gram


class Grid(NamedTuple):
    """The candidates. No alphas means those that span the data's spectrum."""

    degrees: tuple[int, ...]
    alphas: tuple[float, ...] | None
    fit_intercept: bool
    standardize: bool

    def objective(self, alpha: float) -> Objective:
        """Return the objective of one candidate."""
        return Objective(L2Penalty((alpha,), self.standardize), self.fit_intercept)

    @property
    def penalised(self) -> Objective:
        """The objective of a penalised fit, whatever its alpha."""
        return self.objective(1.0)

    def choose(self, gram: Gram, errors: Callable[[Floats], tuple[Floats, Floats]]) -> FittedModel:
        """Fit the best candidate, given the mean and spread of the errors at some alphas."""
        with blas.limited(gram.terms.n_coef):
            alphas = np.array(self.alphas or default_alphas(gram, self.penalised))
            mse, mse_std = errors(alphas)
        if not np.isfinite(mse).any():
            raise DataError(
                "every alpha is so small that some row decides its own prediction. "
                "Give larger alphas"
            )
        best_degree, best_alpha = np.unravel_index(np.nanargmin(mse), mse.shape)
        alpha = float(alphas[best_alpha])
        had_a_choice = len(set(self.alphas or ())) > 1
        if alpha and had_a_choice and alpha in (alphas.min(), alphas.max()):
            warn(
                f"the best alpha, {alpha:g}, is at the edge of the grid. "
                "A better one may lie beyond it",
                UserWarning,
            )
        search = Search(np.array(self.degrees), alphas, mse, mse_std)
        return normal.solve(
            gram.at_degree(self.degrees[best_degree]), self.objective(alpha), search
        )
