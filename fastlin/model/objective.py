"""What is minimised."""

from typing import NamedTuple

from fastlin.design.references import Explains, reference_terms
from fastlin.design.terms import NO_TERMS, Terms
from fastlin.kernels.jit import Ints
from fastlin.model.penalty import Penalty


class Objective(NamedTuple):
    """`sum(weight * (y - Xw - b)**2) + penalty(w)`."""

    penalty: Penalty
    fit_intercept: bool
    positive: bool = False  # whether `w` may not be negative

    @property
    def is_plain(self) -> bool:
        """Whether it is ridge with an intercept, and one alpha on the user's own units."""
        alphas, standardize, _ = self.penalty
        return self.is_ridge and self.fit_intercept and len(alphas) == 1 and not standardize

    @property
    def is_ridge(self) -> bool:
        """Whether this is ridge or plain least squares, which the normal equations solve."""
        return self.penalty.l1_ratio is None and not self.positive

    def __str__(self) -> str:
        alpha, _, l1_ratio = self.penalty
        alphas = ", ".join(f"{each:.6g}" for each in alpha)
        if l1_ratio is None:
            name = "Least squares" if self.penalty.is_zero else f"Ridge, alpha {alphas}"
        elif l1_ratio == 1:
            name = f"Lasso, alpha {alphas}"
        else:
            name = f"Elastic net, alpha {alphas}, l1_ratio {l1_ratio:.6g}"
        return f"{name}, with no negative coefficient" if self.positive else name

    def at(self, *alpha: float) -> Objective:
        """Return the objective with another alpha, or one for each target."""
        return self._replace(penalty=self.penalty._replace(alpha=alpha))

    def references(self, terms: Terms, explains: Explains | None = None) -> Ints:
        """Return the terms that have no coefficient. With a penalty, every term is identified."""
        if not terms.factors or not self.penalty.is_zero:
            return NO_TERMS
        return reference_terms(terms, self.fit_intercept, explains)
