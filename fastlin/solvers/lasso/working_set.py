"""Solving in a few of the terms, and adding others until none of the rest has cause to enter."""

from collections.abc import Iterator

import numpy as np

from fastlin.errors import DataError, TooManyTermsError, option
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.double_double import DD
from fastlin.runtime import memory, progress
from fastlin.solvers.lasso.data import Data
from fastlin.solvers.lasso.quadratic import Quadratic, Solution
from fastlin.stats.gram import bytes_of_sums

MARGIN = 3  # terms that join for each that must, as the nearest ones are likely to follow


class WorkingSet:
    """The terms that are being solved in. With few terms, that is all of them."""

    def __init__(self, data: Data) -> None:
        self.data = data
        self.is_member = np.full(len(data.unknowns), data.is_small)
        self.has_left = np.zeros(len(data.unknowns), bool)
        self.quadratic: Quadratic | None = data.quadratic(data.unknowns) if data.is_small else None

    def optimum(self, target: int, alpha: float) -> Solution:
        """Return the exact minimum."""
        return self._settle(target, np.array([alpha]), None, is_exact=True)

    def path(self, target: int, alphas: Floats) -> Iterator[tuple[DD, Ints]]:
        """Yield the minima for any alphas, some at a time, with the positions of their alphas."""
        order = np.argsort(-alphas)
        size = len(order) if self.data.is_small else tuning.PATH_BLOCK
        start = None
        for top in range(0, len(order), size):
            chosen = order[top : top + size]
            coef = self._settle(target, alphas[chosen], start, is_exact=False).coef
            start = coef[-1:]
            yield coef, chosen

    def _settle(self, target: int, alphas: Floats, start: DD | None, is_exact: bool) -> Solution:
        data = self.data
        l1, _ = data.objective.penalty.strengths(alphas, data.inputs.weight)
        if not self.quadratic:
            self._grow(data.intercept_only(target), target, l1[-1:])
        n_iter = 0
        while True:
            assert self.quadratic
            if is_exact:
                coef, n_more = self.quadratic.optimum(target, alphas[0], start)
            else:
                coef, n_more = self.quadratic.path(target, alphas, start)
            n_iter += n_more
            if self.is_member.all() or not self._grow(coef, target, l1):
                return Solution(coef, n_iter)
            start = coef[:1]

    def _grow(self, coef: DD, target: int, l1: Floats) -> bool:
        """Add the terms that may violate the optimality conditions, and tell if there were any."""
        data = self.data
        rounding = data.rounding(target)
        excess = (data.correlations(coef, target) - l1[:, None]).max(axis=0)
        # With next to no L1 penalty, every term is near its bound once the fit is exact.
        excess -= np.where(l1.min() > 2 * rounding, -rounding, rounding)
        is_new = (excess > 0) & ~self.is_member
        if self.quadratic and not is_new.any():
            return False
        is_active = coef.hi[:, data.unknowns].any(axis=0)
        n_active = np.count_nonzero(is_active)
        most = max(n_active, np.count_nonzero(self.is_member) // 2)
        n_wanted = min(MARGIN * np.count_nonzero(is_new), most)
        n_more = max(int(n_wanted), int(n_active) // 2, tuning.FIRST_WORKING_SET)
        # An idle term makes way for nearer ones, but only once, so that the rounds must end.
        is_member = self.is_member & (is_active | (excess > 0) | self.has_left)
        others = np.flatnonzero(~is_member)
        distance = -excess[others] / np.where(data.sizes > 0, data.sizes, np.nan)[others]
        is_member[others[distance.argpartition(min(n_more, len(others) - 1))[:n_more]]] = True
        self.has_left |= self.is_member & ~is_member
        self.is_member = is_member
        unknowns = data.unknowns[self.is_member]
        progress.annotate(f"{len(unknowns):,} terms")
        self.quadratic = None  # to free its memory
        try:
            if not memory.fits(bytes_of_sums(len(unknowns), data.terms.n_targets)):
                raise TooManyTermsError
            self.quadratic = data.quadratic(unknowns)
        except TooManyTermsError:
            raise DataError(
                f"the fit needs the moments of over {len(unknowns):,} terms, which do not fit in "
                f"memory. Raise {option('alpha')} so that fewer are active, or use Ridge"
            ) from None
        return True
