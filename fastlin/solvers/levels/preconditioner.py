"""An approximate inverse of the Schur complement on the factors other than the pivot.

Its diagonal is enough where the levels are well connected. If that proves slow, each pair of large
factors gets an approximate Cholesky factor, and their solutions are added, as in additive Schwarz.
"""

from __future__ import annotations

import itertools
import weakref
from typing import TYPE_CHECKING

import numpy as np

from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.kernels.linalg.schur import subtract_from_diagonal
from fastlin.linalg.laplacian import ApproximateCholesky
from fastlin.linalg.tables import scaled_rows
from fastlin.runtime import threads
from fastlin.runtime.memory import private_zeros

if TYPE_CHECKING:
    from fastlin.solvers.levels.system import LevelSystem

LEAST_DIAGONAL = 1e-8  # of a level's own, where the pivot explains nearly all of it
LEAST_EXCESS = 1e-14  # of a penalised level's diagonal, as the product itself has
HELD = 1e30  # times the largest weight, which ties a level to zero


class SchurPreconditioner:
    """Jacobi's preconditioner, until it is strengthened."""

    def __init__(self, system: LevelSystem) -> None:
        self.system = weakref.proxy(
            system
        )  # a cycle would hold its large arrays until a collection
        own = system.diagonal.hi[0, system.n_pivot :]

        def task(slices: threads.Slices) -> Floats:
            lost = private_zeros(len(own))
            for first, last in slices:
                subtract_from_diagonal(system.links.stored, system.inverse, lost, first, last)
            return lost

        diagonal = sum(threads.share(task, range(system.n_pivot), system.row_cost / 4), own)
        diagonal = np.maximum(diagonal, LEAST_DIAGONAL * own)
        self.inverse_diagonal = 1 / np.where(system.is_free[system.n_pivot :], diagonal, np.inf)
        self.factors: dict[tuple[int, int], ApproximateCholesky] = {}

    def __call__(self, residuals: Floats) -> Floats:
        """Return the preconditioned residuals."""
        system = self.system
        total = scaled_rows(residuals, self.inverse_diagonal)
        for (first, second), factor in self.factors.items():
            columns = system.among_others(second)
            if first == system.factors[0]:
                total[columns] += factor.solve_columns(residuals[columns])
                continue
            rows = system.among_others(first)
            of_rows, of_columns = factor.solve(residuals[rows], residuals[columns])
            total[rows] += of_rows
            total[columns] += of_columns
        return scaled_rows(total, system.free_others, total) if self.factors else total

    def strengthen(self) -> bool:
        """Factor the pairs that may be weakly connected, unless that is done or there are none."""
        system = self.system
        terms = system.levels.terms
        large = [
            f
            for f in system.factors
            if len(terms.spans[f]) > tuning.FEW_GRAPH_LEVELS and not terms.factors[f].numeric
        ]
        if self.factors or len(large) < 2:
            return False
        diagonal = system.diagonal.hi[0]
        penalty = system.alpha + LEAST_EXCESS * diagonal if system.alpha else 0.0
        excess = np.where(system.is_free, penalty, HELD * diagonal.max())

        def factorise(pair: tuple[int, int]) -> ApproximateCholesky:
            of_rows, of_columns = (excess[system.spans[f]] for f in pair)
            return ApproximateCholesky(system.levels.between(*pair), of_rows, of_columns)

        pairs = list(itertools.combinations(large, 2))
        cost = system.n_pivot * system.row_cost
        self.factors = dict(zip(pairs, threads.in_parallel(factorise, pairs, cost), strict=True))
        for f in set(large) - {system.factors[0]}:
            self.inverse_diagonal[system.among_others(f)] = 0.0
        return True
