"""More columns than rows, in memory: the n x n dual, `w = Z.T @ inv(Z @ Z.T + alpha) @ y`."""

import dataclasses
import functools
from collections.abc import Iterator

import numpy as np

from fastlin.kernels.jit import Floats
from fastlin.linalg.cholesky import Cholesky
from fastlin.linalg.dd import DD
from fastlin.linalg.ldl import REFINABLE, PivotedLDL, factorise
from fastlin.linalg.projection import project_out
from fastlin.passes.gram import require_room
from fastlin.passes.linear import require_rows
from fastlin.passes.products import add_products
from fastlin.passes.spread import Spread, describe, settle
from fastlin.passes.terms import Terms
from fastlin.solve.normal import warn_rank
from fastlin.solve.objective import Objective, Penalty, Solution, Training, as_residuals
from fastlin.sources.chunk import Array, Chunk, Place, Schema, default_names

LEAST_COLUMNS = 256  # below this the usual moments are cheap, and can be added to
BLOCK_CELLS = 1 << 22
LEAST_EIGENVALUE = 1e-4
WIDEST_SCALES = 1e6  # beyond this ratio, large columns can hide small ones in Z @ Z.T


def join(chunks: list[Chunk]) -> Chunk:
    """Return the rows of positive weight as one chunk with one array of features."""
    first = chunks[0]
    if (
        len(chunks) == 1
        and len(first.X) == 1
        and first.X[0].ndim == 2
        and first.with_weight() is first
    ):
        return first
    chunks = [chunk.with_weight() for chunk in chunks]
    X = np.vstack([np.column_stack([chunk.in_use(part) for part in chunk.X]) for chunk in chunks])
    y, weight = (
        np.vstack([chunk.targets() for chunk in chunks]),
        np.concatenate([chunk.weights() for chunk in chunks]),
    )
    return dataclasses.replace(
        first,
        X=[X],
        y=[y],
        weight=weight,
        length=len(X),
        rows=range(len(X)),
        coarsest=float(np.max(first.epsilon)),
    )


def solve_dual(chunks: list[Chunk], objective: Objective) -> tuple[Solution, int] | None:
    """Return the solution and its rows, or None if only the usual moments can be trusted."""
    terms = Terms(chunks[0].schema, 1, False)
    p, zero = terms.n_numeric, np.zeros(terms.n_numeric + terms.n_targets)
    spread = functools.reduce(Spread.pooled, (describe(chunk, terms, zero) for chunk in chunks))
    require_rows(spread)
    chunk, penalty = join(chunks), Penalty(terms, zero, spread if objective.standardize else None)
    shift = settle(terms, zero, spread) if objective.fit_intercept else penalty.origin
    scale, n = penalty.scale[1 : 1 + p], chunk.length
    sizes = np.sqrt(spread.variance + (spread.mean - shift) ** 2)[:p] / scale
    if not sizes.any() or not 1e-100 < sizes.max() < 1e100:
        return None

    def blocks() -> Iterator[Array]:
        width = max(BLOCK_CELLS // n, 4 * n) if shift[:p].any() or objective.standardize else p
        for a in range(0, p, width):
            block, b = chunk.X[0][:, a : a + width], min(a + width, p)
            yield (
                (block - shift[a:b]) / scale[a:b]
                if shift[a:b].any() or objective.standardize
                else block
            )

    centring = _Centring(chunk.weights(), objective.fit_intercept)
    by_alpha, rows = objective.by_alpha(terms.n_targets), np.arange(n)
    for precise in (False, True):
        kernel = centring.of_kernel(_row_products(blocks(), n, precise))
        if precise or (
            Cholesky(kernel, rows).least > REFINABLE
            and Cholesky(kernel, rows, np.full(n, by_alpha[0][0])).least > LEAST_EIGENVALUE
        ):
            break
    magnitudes = np.sqrt(spread.variance + spread.mean**2)[:p] / scale
    noise = np.max(chunk.epsilon) * np.median(magnitudes) * np.sqrt(p) * centring.roots
    plain = factorise(kernel, rows, noise=noise)
    if isinstance(plain, PivotedLDL) and sizes.max() > WIDEST_SCALES * sizes[sizes > 0].min():
        if (
            plain.rank < n
            or (plain.pivots.hi[0] < 1e-20 * kernel.hi.diagonal()[plain.columns]).any()
        ):
            return None

    y = DD.of(chunk.targets().T) - shift[p:, None]
    centred, dual = centring.of_rows(y), DD.zeros(terms.n_targets, n)
    for alpha, targets in by_alpha:
        factor, wanted = (
            factorise(kernel, rows, ridge=np.full(n, alpha)) if alpha else plain,
            centred[targets],
        )
        if isinstance(factor, PivotedLDL) and factor.rank < n:  # repeated rows may disagree
            wanted = project_out(wanted, factor.null_space()[0], n)
        dual[targets] = factor.solve(wanted)
    errors, weights = centred - dual @ kernel, centring.back(dual)
    slopes = np.hstack([_times(weights, block, precise) for block in blocks()]) / scale
    offset = spread.mean - shift
    ones = (offset[p:] - slopes @ offset[:p]) * objective.fit_intercept
    solution = Solution.of(
        objective, terms, shift, as_residuals(terms, np.column_stack([ones, slopes]))
    )
    if (
        objective.fit_intercept and shift.any()
    ):  # large means are rounded, so correct by the residuals
        ones += np.average(solution.linear.residuals(chunk), axis=0, weights=chunk.weights())
        solution = Solution.of(
            objective, terms, shift, as_residuals(terms, np.column_stack([ones, slopes]))
        )
    rss, tss = errors.dots(errors).hi[:, 0], spread.scatter[p:]
    solution.training, solution.rank = (
        Training(rss, tss, tss - rss),
        plain.rank - objective.fit_intercept,
    )
    if not by_alpha[0][0]:
        warn_rank(solution.rank, p, list(terms.schema.features))
    return solution, n


class _Centring:
    """The map from values to their weighted deviations from the mean, `sqrt(w) * (v - mean)`."""

    def __init__(self, weights: Floats, centred: bool) -> None:
        self.roots, self.centred = np.sqrt(weights), centred
        squares = DD.of(self.roots) * self.roots
        self.shares = squares / squares.dots(DD.of(np.ones(len(weights))))

    def of_rows(self, rows: DD) -> DD:
        return (rows - rows @ self.shares.T if self.centred else rows) * self.roots

    def back(self, rows: DD) -> DD:
        rows = rows * self.roots
        return (
            rows - (rows @ DD.of(np.ones((len(self.roots), 1)))) @ self.shares
            if self.centred
            else rows
        )

    def of_kernel(self, kernel: DD) -> DD:
        """Centre both sides, then fill the direction that this empties, which no target has."""
        kernel, roots = self.of_rows(self.of_rows(kernel).T), DD.of(self.roots)
        if not self.centred:
            return kernel
        size = np.median(kernel.hi.diagonal() / self.roots**2) or 1.0
        return kernel + (roots.T * (size / len(kernel))) @ roots


def _row_products(blocks: Iterator[Array], n: int, precise: bool) -> DD:
    """Return `Z @ Z.T`: the Gram kernel on the transpose."""
    terms = Terms(Schema(default_names("x", n), (), False, True), 1, False)
    require_room(terms)
    total = DD.zeros(n + 1, n + 1)
    for block in blocks:
        chunk = Chunk(
            terms.schema,
            [block.T],
            [],
            None,
            [],
            None,
            block.shape[1],
            range(block.shape[1]),
            Place(),
        )
        add_products(chunk, terms, np.zeros(n), precise, total)
    return total[1:, 1:]


def _times(rows: DD, block: Array, precise: bool) -> Floats:
    if not precise and block.dtype == np.float64:
        return rows.hi @ block
    width = max(64, (1 << 18) // len(block))
    return np.hstack(
        [(rows @ DD.of(block[:, a : a + width])).hi for a in range(0, block.shape[1], width)]
    )
