"""Moments that show whether a descent is at its optimum: of a sample, or else of all the rows."""

from typing import NamedTuple

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels.jit import Floats
from fastlin.kernels.tiles import Precision
from fastlin.linalg.cholesky import OVERESTIMATE, Cholesky
from fastlin.linalg.double_double import DD
from fastlin.model.objective import Objective
from fastlin.solvers.equations import NormalEquations
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source, require_rows
from fastlin.stats.conditioning import LEAST_EIGENVALUE
from fastlin.stats.gram import Gram
from fastlin.stats.products import add_products
from fastlin.stats.summary import DataSummary
from fastlin.stats.sums import Sums

ROWS_PER_TERM = 2  # in a sample. Its smallest eigenvalue is then about a tenth of the whole's


class Optimum(NamedTuple):
    """The minimum of each target's objective."""

    coef: Floats
    rss: Floats
    penalties: Floats


class _Sample(NamedTuple):
    """The sums of a few rows from the start of each partition."""

    summary: DataSummary
    sums: Sums | None = None
    n_rows: int = 0

    def update(self, chunk: Chunk) -> _Sample:
        terms = self.summary.terms
        n_given = len(chunk.rows)
        n_wanted = min(n_given, ROWS_PER_TERM * terms.n_coef - self.n_rows)
        if n_wanted <= 0:
            return self
        rows = chunk.take(np.arange(n_wanted) * n_given // n_wanted)
        shift = self.summary.inputs.mean
        sums, n_added = add_products(rows, terms, shift, Precision.FAST, self.sums)
        return _Sample(self.summary, sums, self.n_rows + n_added)

    def merge(self, other: _Sample) -> _Sample:
        return self if self.n_rows >= other.n_rows else other


def sampled_curvature(source: Source, summary: DataSummary, inverse_variance: Floats) -> float:
    """Bound the least curvature of linear terms from below. More rows lower no eigenvalue."""
    sample = source.accumulate(lambda _: _Sample(summary))
    if not sample or not sample.sums:
        return 0.0
    xtx = sample.sums.xtx
    least = Cholesky(xtx, np.arange(len(xtx))).least
    if not least > LEAST_EIGENVALUE:
        return 0.0
    shares = xtx.hi.diagonal() * inverse_variance / summary.inputs.weight
    return float(least / OVERESTIMATE * shares.min())


def exact_optimum(
    source: Source, terms: Terms, shift: Floats, objective: Objective
) -> Optimum | None:
    """Find it in one pass, on terms with this shift. Return None if it cannot be resolved."""
    gram = require_rows(source.accumulate(lambda _: Gram.empty(terms))).rebased(shift)
    alpha = objective.penalty.alpha_of(0)
    targets = np.arange(terms.n_targets)
    try:
        equations = NormalEquations(gram, objective)
        coef = equations.solve(equations.factor(alpha), targets).hi
    except DataError:
        return None
    rss = gram.rss(DD.of(coef), targets).hi[:, 0]
    return Optimum(coef, rss, alpha * equations.norm.squared(coef))
