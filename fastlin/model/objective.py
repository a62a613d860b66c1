"""What is minimised."""

from typing import NamedTuple

from fastlin.design.terms import Terms
from fastlin.model.penalty import L2Penalty


class Objective(NamedTuple):
    """`sum(weight * (y - Xw - b)**2) + penalty(w)`."""

    penalty: L2Penalty
    fit_intercept: bool

    def references(self, terms: Terms) -> tuple[str, ...]:
        """Return the categorical columns whose first level has no coefficient of its own.

        Each column's indicators add up to a constant, and without a penalty only one is identified.
        """
        if not self.penalty.is_zero:
            return ()
        columns = tuple(terms.levels)
        return columns if self.fit_intercept else columns[1:]
