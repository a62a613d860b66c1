"""What is left of the moments once some factors have been partialled out."""

from dataclasses import dataclass

import numpy as np

from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.double_double import DD
from fastlin.stats.sums import Sums


@dataclass(frozen=True, eq=False, kw_only=True)
class Elimination:
    """The regression of the kept terms and the targets on some factors, and its residuals' sums."""

    factors: tuple[int, ...]
    terms: Ints  # of those factors
    kept: Ints  # the other terms
    sums: Sums  # over the kept terms, with any penalty on the effects
    norms: Floats  # of the kept terms, before anything was partialled out
    effects: Floats  # a row for each of `terms`
    columns: Ints  # of the effects: that of each kept term, and then of each target
    inverse: Floats | None  # of the factor's penalised squares, if there is only one
    rank: int  # of the terms that are reported
    unidentified: Ints
    n_dependent: int

    @property
    def n_coef(self) -> int:
        """The number of all the terms."""
        return len(self.kept) + len(self.terms)

    def lift(self, rows: DD, targets: Ints | None = None) -> DD:
        """Complete coefficients of the kept terms with the effects that fit best.

        Without `targets` they are directions, and the effects cancel as much of them as they can.
        """
        mixture = np.zeros((len(rows), self.effects.shape[1]))
        mixture[:, self.columns[: len(self.kept)]] = -rows.hi
        if targets is not None:
            mixture[np.arange(len(rows)), self.columns[len(self.kept) + targets]] = 1.0
        lifted = DD.zeros(len(rows), self.n_coef)
        lifted[:, self.kept] = rows
        if len(rows) == 1:  # BLAS would wake its threads, which then spin
            lifted.hi[0, self.terms] = np.einsum("ij,j->i", self.effects, mixture[0])
        else:
            lifted.hi[:, self.terms] = mixture @ self.effects.T
        return lifted

    def lift_errors(self, rows: Floats, errors: Floats, tolerance: float) -> Floats:
        """Bound the errors of lifted directions, given their own and that of the effects."""
        effects = np.abs(self.effects[:, self.columns[: len(self.kept)]])
        lifted = np.zeros((len(rows), self.n_coef))
        lifted[:, self.kept] = errors
        own = tolerance * np.abs(rows) @ effects.max(axis=0, initial=0.0)
        lifted[:, self.terms] = errors @ effects.T + own[:, None]
        return lifted
