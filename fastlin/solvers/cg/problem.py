"""The objective as a quadratic that can only be measured, by one read of the data at a time."""

from typing import NamedTuple

import numpy as np

from fastlin.design.operator import NormalProduct
from fastlin.errors import IterationError
from fastlin.kernels.jit import Floats
from fastlin.model.objective import Objective
from fastlin.model.penalty import Norm
from fastlin.runtime import progress
from fastlin.sources.source import Source


class Totals(NamedTuple):
    """What the first pass found, beside a preconditioner."""

    n_rows: int
    n_dropped: int
    tss: Floats


class Problem:
    """Vectors are rows over the shifted terms, one for each target. Derivatives are halved."""

    def __init__(
        self, source: Source, objective: Objective, norm: Norm, totals: Totals, most_reads: int
    ) -> None:
        self.source = source
        self.objective = objective
        self.norm = norm
        self.terms = norm.terms
        self.totals = totals
        self.groups = objective.penalty.by_alpha(self.terms.n_targets)
        self.most_reads = most_reads
        self.n_reads = 0
        self._alphas = np.array(objective.penalty.alpha)[:, None]

    def gradients(self, coef: Floats) -> tuple[Floats, Floats]:
        """Return the gradients, and the sums of squared residuals."""
        product = self.read(coef, coef[:0])
        return product.sums + self.penalty_gradients(coef), product.rss

    def hessian_products(self, vectors: Floats) -> Floats:
        """Return the Hessian times each vector."""
        return self.read(vectors[:0], vectors).sums + self.penalty_gradients(vectors)

    def penalty_gradients(self, coef: Floats) -> Floats:
        """Return the penalty's part of either."""
        return self._alphas * self.norm.gradient(coef)

    def read(self, models: Floats, others: Floats) -> NormalProduct:
        """Return the data's part."""
        if self.n_reads == self.most_reads:
            raise IterationError(f"they could not prove the optimum in {self.n_reads:,} reads")
        self.n_reads += 1
        progress.annotate(f"iteration {self.n_reads}")
        empty = NormalProduct.empty(self.terms, self.norm.shift, models, others)
        return self.source.accumulate(lambda _: empty) or empty
