"""The problem in terms of the rows, and the way back to the coefficients."""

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
from fastlin.linalg.double_double import DD
from fastlin.linalg.sparse import NO_VALUES, Sparse
from fastlin.linalg.tables import as_lanes, new_table
from fastlin.model.fitted import FittedModel, SumsOfSquares, raw_coefficients
from fastlin.model.objective import Objective
from fastlin.model.predictor import LinearPredictor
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

N_BANDS = 64  # of columns that are sorted apart, which is enough for as many threads


def pose(chunks: list[Chunk], objective: Objective) -> Dual | None:
    """Return the problem, or None if only the terms' own equations can be trusted with it."""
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
    problem = Dual(_join(chunks), terms, inputs, objective)
    return problem if 1e-100 < problem.sizes(problem.shift).max() < 1e100 else None


class Dual:
    """All the rows, as one chunk. `Z` is the shifted, scaled features, a block at a time."""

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
        factors = 1 / self.scale if objective.penalty.standardize else None
        self.sparse_block = chunk.sparse.scaled(factors) if chunk.sparse else None
        self.centring = _Centring(chunk.weights(), objective.fit_intercept)
        self.y = self.centring.of_rows(DD.of(chunk.targets().T) - self.shift[self.targets, None])
        self.row_terms = Terms(Schema(default_names("x", self.n_rows), targets=()), TermSpec())
        self._kernels: dict[Precision, DD] = {}

    def model(
        self, coef: Floats, rss: Floats, rank: int | None = None, n_iter: int | None = None
    ) -> FittedModel:
        """Return coefficients of the shifted terms as a model."""
        return FittedModel(
            objective=self.objective,
            terms=self.terms,
            shift=self.shift,
            coef=DD.of(coef),
            raw=raw_coefficients(self.objective, self.terms, self.shift, DD.of(coef)),
            references=NO_TERMS,
            n_rows=self.n_rows,
            measured=SumsOfSquares.of(rss, tss=self.inputs.m2[self.targets]),
            rank=rank,
            n_iter=n_iter,
        )

    def sizes(self, centre: Floats | float) -> Floats:
        """Return the root mean square of each scaled feature, about some centre."""
        squares = self.inputs.variance + (self.inputs.mean - centre) ** 2
        return np.sqrt(squares[self.features]) / self.scale

    def blocks(self) -> Iterator[tuple[Ints | slice, Any]]:
        """Yield the columns and values of each. A sparse one spans them all."""
        if self.sparse_block is not None:
            yield self.features, self.sparse_block
        for X in self.chunk.X:
            if not self.shift[self.features].any() and not self.objective.penalty.standardize:
                yield self.dense_features, X
                return
            step = max(tuning.CHUNK_CELLS // self.n_rows, 4 * self.n_rows)
            for start in range(0, X.shape[1], step):
                columns = self.dense_features[start : start + step]
                block = X[:, start : start + step] - self.shift[columns]
                yield columns, np.divide(block, self.scale[columns], out=block)

    @functools.cached_property
    def sparse_columns(self) -> Any:
        """The sparse block, in compressed columns."""
        assert self.sparse_block is not None
        return self.sparse_block.tocsc()

    def transposed(self) -> Iterator[Chunk]:
        """Yield each block as a chunk whose features are `row_terms`."""
        for _, block in self.blocks():
            sparse = None
            if is_matrix(block):
                block = self.sparse_columns[:, _by_length(np.diff(self.sparse_columns.indptr))]
                sparse = SparseFeatures(block.T, NO_TERMS)
            X = [] if sparse else [block.T]
            length = block.shape[1]
            yield Chunk(
                schema=self.row_terms.schema, X=X, sparse=sparse, length=length, rows=range(length)
            )

    def kernel(self, precision: Precision) -> DD:
        """Return `Z Z'`, from the Gram kernel on the transpose."""
        if precision not in self._kernels:
            terms = self.row_terms
            require_room(terms)
            total = None
            for chunk in self.transposed():
                total, _ = add_products(chunk, terms, np.zeros(self.n_rows), precision, total)
            assert total
            self._kernels[precision] = total.xtx[1:, 1:]
        return self._kernels[precision]

    def primal(self, dual: DD, precise: bool) -> Floats:
        """Return the coefficients of the shifted terms."""
        row_weights = self.centring.back(dual)
        slopes = np.zeros((len(dual), self.terms.n_numeric))
        for columns, block in self.blocks():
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


def _by_length(lengths: Ints) -> Ints:
    """Order the columns that have entries, so that the CPU can predict where each one ends.

    They are sorted within bands, so that equal shares of them are still equal work.
    """
    columns = np.flatnonzero(lengths)
    band = np.arange(len(columns)) * N_BANDS // max(1, len(columns))
    keys = band * 256 + np.minimum(lengths[columns], 255)
    return columns[keys.astype(np.uint16).argsort(kind="stable")]


def _times(rows: DD, block: Any, precise: bool) -> Floats:
    if not precise and block.dtype == np.float64:
        return rows.hi @ block
    if is_matrix(block):
        starts, columns = block.indptr.astype(np.int64), block.indices.astype(np.int32)
        transposed = Sparse(CSR(starts, columns, block.data.copy(), NO_VALUES), block.shape[1]).T
        product = new_table(block.shape[1], len(rows))
        for part in rows.parts:
            transposed.add_product(as_lanes(part.T), product)
        return product[:, 0, : len(rows)].T
    parts = np.array_split(block, 1 + block.size // tuning.SMALL_CELLS, axis=1)
    return np.hstack([(rows @ DD.of(part)).hi for part in parts])
