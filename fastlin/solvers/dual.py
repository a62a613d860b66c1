"""More columns than rows, in memory: the n x n dual, `w = Z.T @ inv(Z @ Z.T + alpha) @ y`."""

import functools
from collections.abc import Iterator

import numpy as np

from fastlin.design.terms import Terms
from fastlin.kernels.jit import Floats
from fastlin.linalg.cholesky import Cholesky
from fastlin.linalg.double_double import DD
from fastlin.linalg.ldl import REFINABLE, Factor, PivotedLDL, factorise
from fastlin.linalg.projection import project_out
from fastlin.model.objective import FittedModel, Objective, Penalty, SumsOfSquares, as_residuals
from fastlin.solvers.normal import warn_rank
from fastlin.sources.chunk import Array, Chunk
from fastlin.sources.schema import Schema, default_names
from fastlin.sources.source import require_rows
from fastlin.stats.gram import require_room
from fastlin.stats.mean_variance import MeanVariance, choose_shift, describe
from fastlin.stats.products import add_products

LEAST_COLUMNS = 256  # below this the usual moments are cheap, and can be added to
BLOCK_CELLS = 1 << 22
LEAST_EIGENVALUE = 1e-4  # of the penalised kernel, for the fast tile to be enough
WIDEST_SCALES = 1e6  # beyond this ratio, large columns can hide small ones in Z @ Z.T


class Dual:
    """The problem in terms of the rows. `Z` is the shifted, scaled features, a block at a time."""

    def __init__(self, chunks: list[Chunk], objective: Objective) -> None:
        self.objective, self.terms = objective, Terms(chunks[0].schema, 1, False)
        self.p, zero = self.terms.n_numeric, np.zeros(self.terms.n_inputs)
        each = (describe(chunk, self.terms, zero) for chunk in chunks)
        self.spread = require_rows(functools.reduce(MeanVariance.pooled, each))
        self.spread.require_range(self.terms.input_names)
        self.chunk = _join(chunks)
        self.n_rows, self.rows = self.chunk.length, np.arange(self.chunk.length)
        penalty = Penalty(self.terms, zero, self.spread if objective.standardize else None)
        self.scale, self.shift = penalty.scale[1 : 1 + self.p], penalty.origin
        if objective.fit_intercept:
            self.shift = choose_shift(self.terms, zero, self.spread)
        self.centring = _Centring(self.chunk.weights(), objective.fit_intercept)

    def solve(self) -> FittedModel | None:
        """Return the solution, or None if only the usual moments can be trusted with this data."""
        sizes, alpha = self._sizes(self.shift), min(self.objective.alpha)
        if not 1e-100 < sizes.max() < 1e100:
            return None
        kernel = self._kernel(precise=False)
        penalised = Cholesky(kernel, self.rows, np.full(self.n_rows, alpha))
        precise = (
            penalised.least < LEAST_EIGENVALUE or Cholesky(kernel, self.rows).least < REFINABLE
        )
        kernel = self._kernel(precise=True) if precise else kernel
        noise = np.max(self.chunk.epsilon) * np.median(self._sizes(0.0)) * np.sqrt(self.p)
        plain = factorise(kernel, self.rows, noise=noise * self.centring.roots)
        if sizes.max() > WIDEST_SCALES * sizes[sizes > 0].min() and _is_nearly_singular(plain):
            return None

        y = self.centring.of_rows(DD.of(self.chunk.targets().T) - self.shift[self.p :, None])
        dual = DD.zeros(len(y), self.n_rows)
        for own, targets in self.objective.by_alpha(len(y)):
            factor = factorise(kernel, self.rows, ridge=np.full(self.n_rows, own)) if own else plain
            dual[targets] = factor.solve(_reachable(y[targets], factor))
        solution, errors = self._primal(dual, precise), y - dual @ kernel
        rss, tss = errors.dots(errors).hi[:, 0], self.spread.scatter[self.p :]
        solution.measured = SumsOfSquares(rss, tss, tss - rss)
        solution.rank = plain.rank - self.objective.fit_intercept
        if not alpha:
            warn_rank(solution.rank, self.p, list(self.terms.schema.features))
        return solution

    def _sizes(self, centre: Floats | float) -> Floats:
        squares = self.spread.variance + (self.spread.mean - centre) ** 2
        return np.sqrt(squares[: self.p]) / self.scale

    def _blocks(self) -> Iterator[Array]:
        X, width = self.chunk.X[0], max(BLOCK_CELLS // self.n_rows, 4 * self.n_rows)
        if not self.shift[: self.p].any() and not self.objective.standardize:
            yield X
            return
        for start in range(0, self.p, width):
            columns = slice(start, min(start + width, self.p))
            block = X[:, columns] - self.shift[columns]
            yield np.divide(block, self.scale[columns], out=block)

    def _kernel(self, precise: bool) -> DD:
        """Return the centred `Z @ Z.T`, from the Gram kernel on the transpose."""
        terms = Terms(Schema(default_names("x", self.n_rows), (), False, True), 1, False)
        require_room(terms)
        total = None
        for block in self._blocks():
            width = block.shape[1]
            chunk = Chunk(schema=terms.schema, X=[block.T], length=width, rows=range(width))
            total, _ = add_products(chunk, terms, np.zeros(self.n_rows), precise, total)
        assert total
        return self.centring.of_kernel(total[1:, 1:])

    def _primal(self, dual: DD, precise: bool) -> FittedModel:
        weights, offset = self.centring.back(dual), self.spread.mean - self.shift
        slopes = (
            np.hstack([_times(weights, block, precise) for block in self._blocks()]) / self.scale
        )

        def with_level(level: Floats) -> FittedModel:
            coef = as_residuals(self.terms, np.column_stack([level, slopes]))
            return FittedModel.of(self.objective, self.terms, self.shift, coef)

        level = (offset[self.p :] - slopes @ offset[: self.p]) * self.objective.fit_intercept
        if self.objective.fit_intercept and self.shift.any():  # large means have been rounded
            residuals = with_level(level).linear.residuals(self.chunk)
            level += np.average(residuals, axis=0, weights=self.chunk.weights())
        return with_level(level)


class _Centring:
    """The map from values to their weighted deviations from the mean, `sqrt(w) * (v - mean)`."""

    def __init__(self, weights: Floats, centred: bool) -> None:
        self.roots, self.centred = np.sqrt(weights), centred
        self.ones, squares = DD.of(np.ones((len(weights), 1))), DD.of(self.roots) * self.roots
        self.shares = squares / (squares @ self.ones)

    def of_rows(self, rows: DD) -> DD:
        return (rows - rows @ self.shares.T if self.centred else rows) * self.roots

    def back(self, rows: DD) -> DD:
        rows = rows * self.roots
        return rows - rows @ self.ones @ self.shares if self.centred else rows

    def of_kernel(self, kernel: DD) -> DD:
        """Centre both sides, then fill the direction that this empties, which no target has."""
        kernel, roots = self.of_rows(self.of_rows(kernel).T), DD.of(self.roots)
        if not self.centred:
            return kernel
        size = np.median(kernel.hi.diagonal() / self.roots**2) or 1.0
        return kernel + (roots.T * (size / len(kernel))) @ roots


def _join(chunks: list[Chunk]) -> Chunk:
    """Return the rows of positive weight as one chunk with one array of features."""
    first = chunks[0]
    if len(chunks) == len(first.X) == 1 and first.with_weight() is first:
        return first
    chunks = [chunk.with_weight() for chunk in chunks]
    X = np.vstack([np.column_stack([chunk.in_use(part) for part in chunk.X]) for chunk in chunks])
    y = np.vstack([chunk.targets() for chunk in chunks])
    weight, epsilon = np.concatenate([chunk.weights() for chunk in chunks]), np.max(first.epsilon)
    return Chunk(
        schema=first.schema,
        X=[X],
        y=[y],
        weight=weight,
        length=len(X),
        rows=range(len(X)),
        given_epsilons=[epsilon],
    )


def _is_nearly_singular(factor: Factor) -> bool:
    if not isinstance(factor, PivotedLDL):
        return False
    pivots = factor.pivots.hi[0] / factor.matrix.hi.diagonal()[factor.columns]
    return bool(len(factor.dependent) or pivots.min() < 1e-20)


def _reachable(y: DD, factor: Factor) -> DD:
    """Project out what no coefficients can fit: repeated rows may have different targets."""
    if isinstance(factor, PivotedLDL) and len(factor.dependent):
        return project_out(y, factor.null_space()[0], len(factor.matrix))
    return y


def _times(rows: DD, block: Array, precise: bool) -> Floats:
    if not precise and block.dtype == np.float64:
        return rows.hi @ block
    parts = np.array_split(block, 1 + block.size // (1 << 18), axis=1)
    return np.hstack([(rows @ DD.of(part)).hi for part in parts])
