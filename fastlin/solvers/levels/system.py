"""The eliminated factors' block `G` of the penalised moments, and solutions of `G A = B`.

The largest factor, the pivot, goes exactly. Conjugate gradients on the Schur complement solve for
the others. They run in float64, and are repeated on residuals in double-double until `A` settles.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np

from fastlin.errors import DataError, listing
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.linalg import schur
from fastlin.linalg.double_double import DD
from fastlin.linalg.laplacian import ApproximateCholesky
from fastlin.linalg.sparse import Sparse
from fastlin.linalg.tables import add_tables, as_matrix
from fastlin.runtime import threads
from fastlin.runtime.memory import private_zeros
from fastlin.solvers.levels.cg import Preconditioner, conjugate_gradients
from fastlin.stats.level_sums import LevelSums

MOST_ROUNDS = 12
REGULARISATION = 1e-14  # of the diagonal, so that rounding cannot make the complement indefinite
LEAST_DIAGONAL = 1e-8  # of a level's own, in the preconditioner, where the pivot explains it
HELD = 1e30  # the weight that ties a level to zero in an approximate factor
_NO_ROWS = np.empty((0, 0))


class LevelSystem:
    """`G`, over the levels of `factors` in turn. Those among the `references` are held at zero."""

    def __init__(
        self, levels: LevelSums, factors: Sequence[int], alpha: float, references: Ints
    ) -> None:
        terms = levels.terms
        self.levels = levels
        self.factors = factors
        self.alpha = alpha
        edges = [0, *itertools.accumulate(len(terms.spans[f]) for f in factors)]
        self.spans = dict(
            zip(factors, itertools.starmap(slice, itertools.pairwise(edges)), strict=True)
        )
        self.n_pivot = edges[1]
        self.terms = terms.terms_of(factors)
        self.diagonal = DD.join([levels.squares(f) for f in factors], axis=1)
        if alpha:
            self.diagonal += alpha
        self.is_reference = np.isin(self.terms, references)
        self.is_free = (self.diagonal.hi[0] > 0) & ~self.is_reference
        self.inverse = 1 / np.where(self.is_free, self.diagonal.hi[0], np.inf)
        pivot, *others = factors
        if others:
            levels.merge_pairs()
        self.links = Sparse.side_by_side([levels.between(pivot, f) for f in others], self.n_pivot)
        self.row_cost = tuning.sparse_row_cost(2 * self.links.n_entries / (self.n_pivot or 1), 8)

    def refine(
        self,
        right_sides: Sequence[Floats],
        solution: Floats,
        sizes: Floats,
        goal: float,
        project: Callable[[Floats], None] | None = None,
    ) -> Floats:
        """Improve a solution in place, until its error is within `goal`. Return its residuals.

        `right_sides` has a double-double table for each factor. An error is measured against the
        column's largest effect, or its entry of `sizes`. `project` removes null vectors.
        """
        residuals = np.empty_like(solution)
        others = solution[self.n_pivot :]
        change = 1.0
        if solution.any():
            self._find_residuals(right_sides, solution, residuals)
        else:
            np.concatenate([table[:, 0] for table in right_sides], out=residuals)
        for number in range(MOST_ROUNDS):
            residuals[:, len(sizes) :] = 0.0
            before = others.copy()
            self._correct(residuals, solution)
            if project:
                project(solution)
            self._find_residuals(right_sides, solution, residuals)
            if not len(others):
                return residuals
            largest = np.maximum(np.abs(others).max(axis=0)[: len(sizes)], sizes) + 1e-300
            previous, change = (
                change,
                (np.abs(others - before).max(axis=0)[: len(sizes)] / largest).max(),
            )
            # Each round should gain as much as the last one did.
            if number and change * min(1.0, change / (previous or 1.0)) <= goal:
                return residuals
        raise self._failure()

    def _find_residuals(self, right_sides: Sequence[Floats], solution: Floats, out: Floats) -> None:
        """Set `out` to `B - G A`, which is rounded only at the end."""
        width = solution.shape[1]
        own, others = np.split(solution, [self.n_pivot])

        def task(slices: threads.Slices) -> Floats:
            products = private_zeros(len(others), 2, width)
            operands = (
                self.links.stored,
                self.diagonal.parts[:, 0],
                right_sides[0],
                own,
                others,
                out,
            )
            for first, last in slices:
                schur.residual_rows(*operands, products, private_zeros(1, 2, width), first, last)
            return products

        total, *more = threads.share(task, range(self.n_pivot), 3 * self.row_cost * width / 8)
        if len(self.factors) == 1:
            return
        for table in (*more, np.concatenate(right_sides[1:])):
            add_tables(table, total)
        self._add_among_others(-others, total)
        on_diagonal = DD.of(others) * self.diagonal[:, self.n_pivot :].T
        out[self.n_pivot :] = (as_matrix(total) - on_diagonal).hi

    def _correct(self, residuals: Floats, solution: Floats) -> None:
        """Add an approximate solution of `G X = residuals`."""
        own, of_others = np.split(residuals, [self.n_pivot])
        step: Floats | None = _NO_ROWS
        if len(of_others):
            right_sides = (of_others - self._through_pivot(own, _NO_ROWS)) * self._free_others
            whole = np.einsum("ij,ij,i->j", residuals, residuals, self.inverse)
            step = conjugate_gradients(
                self._schur_product,
                right_sides,
                self._preconditioner,
                self.inverse[self.n_pivot :],
                whole,
            )
            if step is None:
                raise self._failure()
            solution[self.n_pivot :] += step
        assert step is not None
        self._through_pivot(own, -step, solution[: self.n_pivot])

    def _schur_product(self, values: Floats) -> Floats:
        product = self._regularised * values - self._through_pivot(_NO_ROWS, values)
        self._add_among_others(values, product)
        product *= self._free_others
        return product

    def _through_pivot(
        self, right_sides: Floats, others: Floats, solution: Floats = _NO_ROWS
    ) -> Floats:
        """Run `schur.solve_rows`. Return its products, unless there is a solution to add to."""
        width = max(right_sides.shape[1], others.shape[1])
        n_products = 0 if solution is not _NO_ROWS else self.links.shape[1]

        def task(slices: threads.Slices) -> Floats:
            products = private_zeros(n_products, width)
            operands = self.links.stored, self.inverse, right_sides, others, solution, products
            for first, last in slices:
                schur.solve_rows(*operands, private_zeros(2, width), first, last)
            return products

        parts = threads.share(task, range(self.n_pivot), self.row_cost * width / 8)
        return functools.reduce(np.add, parts)

    def _add_among_others(self, values: Floats, out: Floats) -> None:
        """Add the product with the blocks between the factors other than the pivot."""
        for f, g in itertools.permutations(self.factors[1:], 2):
            self.levels.between(f, g).add_product(
                values[self._among_others(g)], out[self._among_others(f)]
            )

    def _among_others(self, factor: int) -> slice:
        span = self.spans[factor]
        return slice(span.start - self.n_pivot, span.stop - self.n_pivot)

    @functools.cached_property
    def _free_others(self) -> Floats:
        return self.is_free[self.n_pivot :, None].astype(np.float64)

    @functools.cached_property
    def _regularised(self) -> Floats:
        return self.diagonal.hi[0, self.n_pivot :, None] * (1 + REGULARISATION)

    @functools.cached_property
    def _preconditioner(self) -> Preconditioner:
        own = self.diagonal.hi[0, self.n_pivot :]
        diagonal = own.copy()
        schur.subtract_from_diagonal(self.links.stored, self.inverse[: self.n_pivot], diagonal)
        diagonal = np.maximum(diagonal, LEAST_DIAGONAL * own)
        inverse = 1 / np.where(self.is_free[self.n_pivot :], diagonal, np.inf)
        return Preconditioner(inverse[:, None], self._factorise_pairs if self._graphs else None)

    @functools.cached_property
    def _graphs(self) -> list[tuple[int, int]]:
        """The pairs of factors that may be weakly connected. Few levels cannot hold CG up long."""
        terms = self.levels.terms
        large = [
            f
            for f in self.factors
            if len(terms.spans[f]) > tuning.FEW_GRAPH_LEVELS and not terms.factors[f].numeric
        ]
        return list(itertools.combinations(large, 2))

    def _factorise_pairs(self, inverse_diagonal: Floats) -> Callable[[Floats], Floats]:
        """Return the sum of each pair's approximate inverse, as in additive Schwarz."""
        excess = np.where(
            self.is_free,
            self.alpha + REGULARISATION * self.diagonal.hi[0] * (self.alpha > 0),
            HELD * self.diagonal.hi.max(),
        )
        pivot = self.factors[0]
        n_others = len(inverse_diagonal)
        inverse_diagonal = inverse_diagonal.copy()
        solvers = []
        for pair in self._graphs:
            rows = np.concatenate(
                [np.arange(n_others)[self._among_others(f)] for f in pair if f != pivot]
            )
            of_pair = np.concatenate([excess[self.spans[f]] for f in pair])
            solvers.append(
                (rows, ApproximateCholesky(self.levels.between(*pair), of_pair, pivot not in pair))
            )
            inverse_diagonal[rows] = 0.0

        def precondition(residuals: Floats) -> Floats:
            total = inverse_diagonal * residuals
            for rows, solver in solvers:
                total[rows] += solver.solve(residuals[rows])
            return total * self._free_others

        return precondition

    def _failure(self) -> DataError:
        names = [self.levels.terms.factors[f].name for f in self.factors]
        return DataError(
            f"the effects of {listing(names)} could not be found to full accuracy: their levels "
            "are all but dependent. Leave one of them out, narrow the range of the weights, "
            "or use Ridge with a larger alpha"
        )
