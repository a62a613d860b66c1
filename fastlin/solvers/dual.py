"""The dual of ridge regression, for more columns than rows: `w = Z' inv(Z Z' + alpha I) y`."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastlin.design.polynomial import TermSpec
from fastlin.design.terms import NO_TERMS, Terms
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.linalg.sparse import CSR
from fastlin.kernels.tiles import Precision
from fastlin.linalg.cholesky import Cholesky
from fastlin.linalg.double_double import DD
from fastlin.linalg.ldl import REFINABLE, Factorisation, PivotedLDL, factorise
from fastlin.linalg.projection import project_out
from fastlin.linalg.sparse import NO_VALUES, Sparse
from fastlin.linalg.tables import as_lanes, new_table
from fastlin.model.fitted import FittedModel, SumsOfSquares, raw_coefficients
from fastlin.model.objective import Objective
from fastlin.model.predictor import LinearPredictor
from fastlin.solvers.normal import warn_rank
from fastlin.sources.chunk import Chunk, width
from fastlin.sources.columns.numbers import EXACT_INTEGERS
from fastlin.sources.columns.sparse import is_matrix
from fastlin.sources.schema import Schema, default_names
from fastlin.sources.source import require_rows
from fastlin.sources.sparse import SparseFeatures
from fastlin.stats import mean_variance
from fastlin.stats.gram import require_room
from fastlin.stats.mean_variance import MeanVariance, choose_shift
from fastlin.stats.products import add_products

LEAST_EIGENVALUE = 1e-4  # of the penalised kernel, for the fast tile to be enough
WIDEST_SCALES = 1e6  # beyond this ratio, large columns can hide small ones in Z Z'


def solve(chunks: list[Chunk], objective: Objective) -> FittedModel | None:
    """Return the solution, or None if only the usual moments can be trusted with this data."""
    terms = Terms(chunks[0].schema, TermSpec())
    if chunks[0].sparse and objective.penalty.standardize and not objective.fit_intercept:
        return None  # as only the intercept centres sparse columns
    each = (mean_variance.of_inputs(chunk, terms, np.zeros(terms.n_inputs)) for chunk in chunks)
    inputs = require_rows(functools.reduce(MeanVariance.merge, each))
    inputs.require_range(terms.input_names)
    arrays = [*chunks[0].X, *chunks[0].y]
    is_integer = np.zeros(terms.n_inputs, bool)
    is_integer[mean_variance.dense_inputs(chunks[0], terms)] = np.repeat(
        [a.dtype.kind in "iu" for a in arrays], [width(a) for a in arrays]
    )
    if (np.abs(inputs.mean[is_integer]) >= EXACT_INTEGERS).any():  # only the kernels shift exactly
        return None
    return _Dual(_join(chunks), terms, inputs, objective).solve()


class _Dual:
    """The problem in terms of the rows. `Z` is the shifted, scaled features, a block at a time."""

    def __init__(
        self, chunk: Chunk, terms: Terms, inputs: MeanVariance, objective: Objective
    ) -> None:
        self.chunk = chunk
        self.terms = terms
        self.inputs = inputs
        self.objective = objective
        self.n_rows = chunk.length
        self.features = slice(terms.n_numeric)
        self.targets = slice(terms.n_numeric, None)
        no_shift = np.zeros(terms.n_inputs)
        norm = objective.penalty.norm(terms, no_shift, lambda: inputs)
        self.scale = norm.scale[1:]
        wanted = choose_shift(terms, no_shift, inputs) if objective.fit_intercept else norm.origin
        dense = mean_variance.dense_inputs(chunk, terms)
        self.dense_features = dense[: -terms.n_targets]
        self.shift = np.zeros(terms.n_inputs)
        self.shift[dense] = wanted[dense]
        self.centring = _Centring(chunk.weights(), objective.fit_intercept)

    def solve(self) -> FittedModel | None:
        objective = self.objective
        rows = np.arange(self.n_rows)
        sizes = self._sizes(self.shift)
        least_alpha = min(objective.penalty.alpha)
        if not 1e-100 < sizes.max() < 1e100:
            return None
        kernel = self._kernel(precise=False)
        penalised = Cholesky(kernel, rows, np.full(self.n_rows, least_alpha))
        precise = penalised.least < LEAST_EIGENVALUE or Cholesky(kernel, rows).least < REFINABLE
        if precise:
            kernel = self._kernel(precise=True)
        noise = np.median(self.chunk.epsilon * self._sizes(0.0)) * np.sqrt(len(sizes))
        unpenalised = factorise(kernel, rows, noise=noise * self.centring.roots)
        has_wide_scales = sizes.max() > WIDEST_SCALES * sizes[sizes > 0].min()
        if has_wide_scales and _is_nearly_singular(unpenalised):
            return None

        y = self.centring.of_rows(DD.of(self.chunk.targets().T) - self.shift[self.targets, None])
        dual = DD.zeros(len(y), self.n_rows)
        for alpha, targets in objective.penalty.by_alpha(len(y)):
            ridge = np.full(self.n_rows, alpha)
            factor = factorise(kernel, rows, ridge=ridge) if alpha else unpenalised
            dual[targets] = factor.solve(_reachable(y[targets], factor))
        residuals = y - dual @ kernel
        rank = unpenalised.rank - 1 if objective.fit_intercept else unpenalised.rank
        if not least_alpha:
            warn_rank(rank, len(sizes), list(self.terms.schema.features))
        coef = DD.of(self._primal(dual, precise))
        return FittedModel(
            objective=objective,
            terms=self.terms,
            shift=self.shift,
            coef=coef,
            raw=raw_coefficients(objective, self.terms, self.shift, coef),
            references=NO_TERMS,
            n_rows=self.n_rows,
            measured=SumsOfSquares.of(
                rss=residuals.dots(residuals).hi[:, 0], tss=self.inputs.m2[self.targets]
            ),
            rank=rank,
        )

    def _sizes(self, centre: Floats | float) -> Floats:
        """Return the root mean square of each scaled feature, about some centre."""
        squares = self.inputs.variance + (self.inputs.mean - centre) ** 2
        return np.sqrt(squares[self.features]) / self.scale

    def _blocks(self) -> Iterator[tuple[Ints | slice, Any]]:
        """Yield the columns and values of each. A sparse one spans them all."""
        if sparse := self.chunk.sparse:
            yield self.features, sparse.scaled(1 / self.scale)
        for X in self.chunk.X:
            if not self.shift[self.features].any() and not self.objective.penalty.standardize:
                yield self.dense_features, X
                return
            step = max(tuning.CHUNK_CELLS // self.n_rows, 4 * self.n_rows)
            for start in range(0, X.shape[1], step):
                columns = self.dense_features[start : start + step]
                block = X[:, start : start + step] - self.shift[columns]
                yield columns, np.divide(block, self.scale[columns], out=block)

    def _kernel(self, precise: bool) -> DD:
        """Return the centred `Z Z'`, from the Gram kernel on the transpose."""
        terms = Terms(Schema(features=default_names("x", self.n_rows), targets=()), TermSpec())
        require_room(terms)
        precision = Precision.PRECISE if precise else Precision.FAST
        total = None
        for _, block in self._blocks():
            length = block.shape[1]
            chunk = Chunk(schema=terms.schema, X=[block.T], length=length, rows=range(length))
            if is_matrix(block):
                chunk.X = []
                chunk.sparse = SparseFeatures(block.T.tocsr(), NO_TERMS)
            total, _ = add_products(chunk, terms, np.zeros(self.n_rows), precision, total)
        assert total
        return self.centring.of_kernel(total.xtx[1:, 1:])

    def _primal(self, dual: DD, precise: bool) -> Floats:
        """Return the coefficients of the shifted terms."""
        row_weights = self.centring.back(dual)
        slopes = np.zeros((len(dual), self.terms.n_numeric))
        for columns, block in self._blocks():
            slopes[:, columns] += _times(row_weights, block, precise)
        coef = np.column_stack([np.zeros(len(slopes)), slopes / self.scale])
        if not self.objective.fit_intercept:
            return coef
        means = self.inputs.mean - self.shift
        coef[:, 0] = means[self.targets] - coef[:, 1:] @ means[self.features]
        if self.shift.any():  # large means have been rounded
            residuals = LinearPredictor(self.terms, self.shift, coef).residuals(self.chunk)
            coef[:, 0] += np.average(residuals, axis=0, weights=self.chunk.weights())
        return coef


class _Centring:
    """The map from values to their weighted deviations from the mean, `sqrt(w) * (v - mean)`."""

    def __init__(self, weights: Floats, centred: bool) -> None:
        self.centred = centred
        self.roots = np.sqrt(weights)
        self.ones = DD.of(np.ones((len(weights), 1)))
        squares = DD.of(self.roots) * self.roots
        self.shares = squares / (squares @ self.ones)

    def of_rows(self, rows: DD) -> DD:
        return (rows - rows @ self.shares.T if self.centred else rows) * self.roots

    def back(self, rows: DD) -> DD:
        rows = rows * self.roots
        return rows - rows @ self.ones @ self.shares if self.centred else rows

    def of_kernel(self, kernel: DD) -> DD:
        """Centre both sides, then fill the direction that this empties, which no target has."""
        kernel = self.of_rows(self.of_rows(kernel).T)
        roots = DD.of(self.roots)
        if not self.centred:
            return kernel
        size = np.median(kernel.hi.diagonal() / self.roots**2) or 1.0
        return kernel + (roots.T * (size / len(kernel))) @ roots


def _join(chunks: list[Chunk]) -> Chunk:
    """Return the rows of positive weight as one chunk with one array of features."""
    first = chunks[0]
    is_one_array = len(chunks) == len(first.X) == 1 and first.X[0].ndim == 2
    if is_one_array and not first.n_dropped and first.with_weight() is first:
        return first
    chunks = [chunk.with_weight() for chunk in chunks]
    weight = np.concatenate([chunk.weights() for chunk in chunks])
    X = [np.column_stack([each.in_use(part) for part in each.X]) for each in chunks if each.X]
    return Chunk(
        schema=first.schema,
        X=[np.vstack(X)] if X else [],
        sparse=first.sparse and first.sparse.of_rows(chunks[0].index),  # which come as one chunk
        y=[np.vstack([chunk.targets() for chunk in chunks])],
        weight=weight,
        length=len(weight),
        rows=range(len(weight)),
        given_epsilons=[first.epsilon],
    )


def _is_nearly_singular(factor: Factorisation) -> bool:
    if not isinstance(factor, PivotedLDL):
        return False
    pivots = factor.pivots.hi[0] / factor.matrix.hi.diagonal()[factor.columns]
    return bool(len(factor.dependent) or pivots.min() < 1e-20)


def _reachable(y: DD, factor: Factorisation) -> DD:
    """Project out what no coefficients can fit: repeated rows may have different targets."""
    if isinstance(factor, PivotedLDL) and len(factor.dependent):
        return project_out(y, factor.null_space()[0], len(factor.matrix))
    return y


def _times(rows: DD, block: Any, precise: bool) -> Floats:
    if not precise and block.dtype == np.float64:
        return rows.hi @ block
    if is_matrix(block):
        stored = CSR(
            block.indptr.astype(np.int64), block.indices.astype(np.int32), block.data, NO_VALUES
        )
        product = new_table(block.shape[1], len(rows))
        for part in rows.parts:
            Sparse(stored, block.shape[1], is_transposed=True).add_product(
                as_lanes(part.T), product
            )
        return product[:, 0, : len(rows)].T
    parts = np.array_split(block, 1 + block.size // tuning.SMALL_CELLS, axis=1)
    return np.hstack([(rows @ DD.of(part)).hi for part in parts])
