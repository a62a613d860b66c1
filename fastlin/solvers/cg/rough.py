"""Conjugate gradients preconditioned by the moments of the rough tile, for dense data.

Those are the exact moments of rows that have been rounded, by a share `NOISE` of each term's norm.
If the least eigenvalue of the scaled matrix is `s**2`, no combination of the terms changes by more
than `NOISE / s` of itself. That bounds the share of the error that one step leaves.
"""

from typing import NamedTuple

import numpy as np

from fastlin.design.polynomial import TermSpec
from fastlin.design.terms import Terms
from fastlin.errors import IterationError, TooManyTermsError
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.kernels.tiles import ROUGH_NORM
from fastlin.linalg.cg import ConjugateGradients, ratios
from fastlin.linalg.cholesky import OVERESTIMATE, Cholesky
from fastlin.linalg.double_double import DD
from fastlin.linalg.ldl import REFINABLE
from fastlin.model.fitted import FittedModel
from fastlin.model.objective import Objective
from fastlin.model.penalty import Norm
from fastlin.solvers.cg.problem import Problem, Totals
from fastlin.solvers.cg.refine import Preconditioner, Refinement
from fastlin.solvers.constraint import zero_model
from fastlin.solvers.equations import require_range
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Schema
from fastlin.sources.source import Source, require_rows
from fastlin.stats import mean_variance
from fastlin.stats.conditioning import LEAST_EIGENVALUE
from fastlin.stats.gram import Gram
from fastlin.stats.mean_variance import MeanVariance

NOISE = 0.5 * tuning.ROUGH_BLOCK**0.5 / ROUGH_NORM
MOST_READS = 16  # which is more than twice what the least eigenvalue calls for


class _Survey(NamedTuple):
    """The rough moments, and exact statistics of the targets and of any standardised features."""

    gram: Gram
    has_features: bool
    stats: MeanVariance = MeanVariance.empty(0)
    origin: Floats = np.zeros(0)  # which they are about

    def update(self, chunk: Chunk) -> _Survey:
        if chunk.sparse:
            raise TooManyTermsError("sparse rows do not repay a dense preconditioner")
        _require_gain(self.gram.terms)
        gram = self.gram.update(chunk, is_rough=True)
        _require_gain(gram.terms)  # with the chunk's levels
        if self.has_features:
            origin = gram.shift
            stats = mean_variance.of_inputs(chunk, gram.terms, origin)
        else:
            origin = gram.shift[gram.terms.n_numeric :]
            stats = mean_variance.of_targets(chunk, origin)
        return self._with(gram, stats, origin)

    def merge(self, other: _Survey) -> _Survey:
        return self._with(self.gram.merge(other.gram), other.stats, other.origin)

    def stats_about(self, shift: Floats) -> MeanVariance:
        return self.stats.moved(self.origin - shift)

    def _with(self, gram: Gram, stats: MeanVariance, origin: Floats) -> _Survey:
        if not stats.weight:
            return self._replace(gram=gram)
        total = self.stats_about(origin).merge(stats) if self.stats.weight else stats
        return _Survey(gram, self.has_features, total, origin)


class _Factor(Preconditioner):
    """The Cholesky factor of the rough moments with one penalty."""

    is_close = True

    def __init__(self, xtx: DD, norm: Norm, alpha: float, norms: Floats) -> None:
        terms = norm.terms
        columns = np.arange(terms.n_coef)
        if terms.is_linear:
            self.factor = Cholesky(xtx, columns, alpha * norm.scale**2)
        else:
            self.factor = Cholesky(xtx + norm.matrix() * alpha, columns)
        self.norms = norms
        among_rounded = self.factor.least
        if terms.factors:  # whose sums are exact, and add up to the ones
            is_rounded = (columns > 0) & (columns < terms.n_dense)
            among_rounded = self.factor.smallest_eigenvalue(is_rounded.astype(np.float64))
        is_solvable = self.factor.complete and self.factor.least > REFINABLE
        if not (is_solvable and among_rounded > LEAST_EIGENVALUE):
            raise IterationError("the terms are too nearly dependent for rough moments")
        self.contraction = (1 + NOISE / np.sqrt(among_rounded / OVERESTIMATE)) ** 2 - 1

    def apply(self, gradients: Floats) -> Floats:
        return self.factor.solve(DD.of(gradients), refine=False).hi

    def errors(self, cg: ConjugateGradients, targets: np.ndarray) -> Floats:
        energy = np.abs(cg.energy[targets])
        # Terms whose roundings agree could do worse than the bound, but not unnoticed.
        observed = np.sqrt(ratios(energy, cg.previous_energy[targets]))
        contraction = np.clip(observed, self.contraction, 0.999)
        return contraction / (1 - contraction) * np.sqrt(OVERESTIMATE * energy / self.factor.least)


def solve(source: Source, spec: TermSpec, objective: Objective) -> FittedModel:
    """Return the optimum. `IterationError` means that the exact moments are the way to it."""

    def empty(schema: Schema) -> _Survey:
        return _Survey(Gram.empty(Terms(schema, spec)), objective.penalty.standardize)

    survey = source.accumulate(empty)
    gram = require_rows(survey.gram if survey else None)
    assert survey
    require_range(gram)
    terms = gram.terms
    norm = objective.penalty.norm(terms, gram.shift, lambda: survey.stats_about(gram.shift))
    totals = Totals(gram.n_rows, gram.n_dropped, tss=survey.stats.m2[-terms.n_targets :])
    problem = Problem(source, objective, norm, totals, MOST_READS)
    sums = gram.expanded()
    norms = np.sqrt(gram.centred_squares())
    factors = [_Factor(sums.xtx, norm, alpha, norms) for alpha, _ in problem.groups]
    refinement = Refinement(problem, factors)
    coef = zero_model(objective, norm)
    rough_gradients = coef[:, :1] * sums.xtx.hi[0] - sums.xty.hi
    return refinement.solve(coef + refinement.newton_steps(rough_gradients))


def _require_gain(terms: Terms) -> None:
    if not tuning.repays_rough_tile(terms.n_dense, terms.n_coef, terms.n_targets):
        raise IterationError("the exact moments cost less than the reads")
