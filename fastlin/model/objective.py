"""What is minimised."""

from typing import NamedTuple

from fastlin.design.references import Explains, reference_terms
from fastlin.design.terms import NO_TERMS, Terms
from fastlin.kernels.jit import Ints
from fastlin.model.penalty import L2Penalty


class Objective(NamedTuple):
    """`sum(weight * (y - Xw - b)**2) + penalty(w)`."""

    penalty: L2Penalty
    fit_intercept: bool

    def references(self, terms: Terms, explains: Explains | None = None) -> Ints:
        """Return the terms that have no coefficient. With a penalty, every term is identified."""
        if not terms.factors or not self.penalty.is_zero:
            return NO_TERMS
        return reference_terms(terms, self.fit_intercept, explains)
