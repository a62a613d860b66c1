"""The dual by conjugate gradients, for sparse rows that are too many to factor.

Documents differ widely in length, and share a few frequent words. Only the dual's preconditioner
can make up for both. A residual `r` bounds the coefficients' error by `|r| / (2 sqrt(alpha))`.
"""

import numpy as np

from fastlin.design.operator import NormalProduct
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.linalg.cg import ConjugateGradients
from fastlin.linalg.double_double import DD
from fastlin.model.fitted import FittedModel
from fastlin.model.predictor import LinearPredictor
from fastlin.runtime import blas, progress
from fastlin.solvers.cg.budget import most_reads
from fastlin.solvers.cg.refine import GOAL, ROUNDING, SHORT_STEP
from fastlin.solvers.dual.problem import Dual

LEAST_PENALTY = 1e-12  # of a column's squares. Rounding would swamp less
FIRST_REDUCTION = 1e-7  # of the residuals, which shows how large the coefficients are
PRODUCT_ERROR = 1e-14  # of a long dot product in float64, relative to the two norms
MOST_ROUNDS = 6


class _Kernel:
    """The centred `Z Z' + alpha I`, on vectors that are columns."""

    def __init__(self, problem: Dual, norms: Floats) -> None:
        from scipy.sparse import csc_array, hstack

        self.problem = problem
        self.chunks = list(problem.transposed())
        self.alphas = np.array(problem.objective.penalty.alpha)
        self.roots = problem.centring.roots[:, None]
        self.unit = self.roots / np.linalg.norm(self.roots) * problem.objective.fit_intercept
        self.n_reads = 0
        # The preconditioner has the largest columns whole, and of the rest only the diagonal.
        n_whole = min(tuning.WHOLE_COLUMNS, tuning.MOST_CELLS // problem.n_rows)
        is_whole = norms > np.partition(norms, -1 - n_whole)[-1 - n_whole]
        parts = []
        rest = np.zeros(problem.n_rows)
        for columns, block in problem.blocks():
            if isinstance(block, np.ndarray):
                parts.append(csc_array(block[:, is_whole[columns]]))
                squares = block * block
            else:  # SciPy's own power would sort the user's entries in place
                parts.append(problem.sparse_columns[:, is_whole])
                squares = type(block)((block.data**2, block.indices, block.indptr), block.shape)
            rest += squares @ ~is_whole[columns]
        self.inverse = 1 / (rest[:, None] * self.roots**2 + np.median(self.alphas))
        self.whole = hstack(parts, "csc", np.float64)
        scaled = self.whole.toarray()
        scaled *= self.roots
        scaled -= self.unit * (self.unit.T @ scaled)
        scaled *= np.sqrt(self.inverse)
        values, vectors = np.linalg.eigh(scaled.T @ scaled)
        self.whitener = vectors / np.sqrt(1 + np.maximum(values, 0))

    def times(self, vectors: Floats) -> Floats:
        self.n_reads += 1
        progress.annotate(f"iteration {self.n_reads}")
        rows = np.zeros((vectors.shape[1], 1 + len(vectors)))
        rows[:, 1:] = (self.centred(vectors) * self.roots).T
        product = NormalProduct.empty(
            self.problem.row_terms, np.zeros(len(vectors)), rows[:0], rows
        )
        for chunk in self.chunks:
            product = product.update(chunk)
        return self.centred(product.sums[:, 1:].T * self.roots) + self.alphas * vectors

    def precondition(self, residuals: Floats) -> Floats:
        """Apply Woodbury's inverse."""
        by_diagonal = self.inverse * self.centred(residuals)
        by_column = self.whole.T @ (self.centred(by_diagonal) * self.roots)
        amounts = self.whitener @ (self.whitener.T @ by_column)
        excess = self.inverse * self.centred(self.whole @ amounts * self.roots)
        return self.centred(by_diagonal - excess)

    def centred(self, vectors: Floats) -> Floats:
        return np.ascontiguousarray(vectors - self.unit * (self.unit.T @ vectors))


def solve(problem: Dual) -> FittedModel | None:
    """Return the solution, or None if it cannot be proved in the time of a factorisation."""
    assert problem.chunk.sparse
    centre = problem.inputs.mean if problem.objective.fit_intercept else problem.shift
    norms = problem.sizes(centre) * np.sqrt(problem.inputs.weight)
    if min(problem.objective.penalty.alpha) < LEAST_PENALTY * norms.max() ** 2:
        return None
    with blas.limited(0):
        return _refine(problem, _Kernel(problem, norms), norms)


def _refine(problem: Dual, kernel: _Kernel, norms: Floats) -> FittedModel | None:
    """Run the recurrences from measured residuals, until a round has had little to do."""
    assert problem.chunk.sparse
    n_targets = len(problem.y)
    budget = most_reads(problem.n_rows, problem.chunk.sparse.matrix.nnz, problem.n_rows, n_targets)
    standardising = np.append(0.0, norms * problem.scale)
    leverage = norms.max() / (2 * np.sqrt(kernel.alphas))
    rounding = PRODUCT_ERROR * norms.max() * standardising.max()
    dual = DD.zeros(n_targets, problem.n_rows)
    coef = np.zeros((n_targets, problem.terms.n_coef))
    residuals = problem.y.hi.T
    y_norms = np.linalg.norm(residuals, axis=0)
    allowed = FIRST_REDUCTION * y_norms
    for number in range(MOST_ROUNDS):
        cg = ConjugateGradients(kernel.times, kernel.centred(residuals), kernel.precondition)
        while (is_active := np.sqrt(cg.dots(cg.residuals, cg.residuals)) > allowed).any():
            if kernel.n_reads >= budget:
                return None
            cg.step(is_active)
        dual = dual + cg.solution.T
        before, coef = coef, problem.primal(dual, precise=False)
        size = np.abs(coef * standardising).max(axis=1)
        if (rounding * np.linalg.norm(dual.hi, axis=1) > GOAL * size).any():  # as the rows cancel
            coef = problem.primal(dual, precise=True)
        errors = LinearPredictor(problem.terms, problem.shift, coef).residuals(problem.chunk)
        errors *= kernel.roots
        size, step = (np.abs(each * standardising).max(axis=1) for each in (coef, coef - before))
        if number and (step <= SHORT_STEP * size + ROUNDING * y_norms).all():
            return problem.model(coef, (errors**2).sum(axis=0), n_iter=kernel.n_reads)
        residuals = errors - kernel.alphas * dual.hi.T
        allowed = np.maximum(GOAL * size, ROUNDING * y_norms) / leverage
    return None
