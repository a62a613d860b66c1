"""The eliminated factors' block `G` of the penalised moments, and rough solutions with it.

The largest factor, the pivot, goes exactly. Conjugate gradients on the Schur complement solve for
the others, in float64.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from fastlin.errors import IterationError, listing
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.linalg import schur
from fastlin.linalg.double_double import DD
from fastlin.linalg.sparse import Sparse
from fastlin.linalg.tables import add_tables, as_matrix, column_dots, scaled_rows
from fastlin.runtime import threads
from fastlin.runtime.memory import private_zeros
from fastlin.solvers.levels.cg import Run, conjugate_gradients
from fastlin.solvers.levels.preconditioner import SchurPreconditioner
from fastlin.stats.level_sums import LevelSums

REGULARISATION = 1e-14  # of the diagonal, so that rounding cannot make the complement indefinite
NOISE = 1e-13  # of the residuals, which is all that may be left once the pivot is eliminated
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
        self.least_rounds = 1  # of refinement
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
        self.free_others = self.is_free[self.n_pivot :].astype(np.float64)
        pivot, *others = factors
        if others:
            levels.merge_pairs()
        self.links = Sparse.side_by_side([levels.between(pivot, f) for f in others], self.n_pivot)
        self.row_cost = tuning.sparse_row_cost(2 * self.links.n_entries / (self.n_pivot or 1), 8)

    def among_others(self, factor: int) -> slice:
        """Return a factor's levels among those that are not the pivot's."""
        span = self.spans[factor]
        return slice(span.start - self.n_pivot, span.stop - self.n_pivot)

    def find_residuals(self, right_sides: Sequence[Floats], solution: Floats, out: Floats) -> None:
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
                schur.residual_rows(*operands, products, first, last)
            return products

        total, *more = threads.share(task, range(self.n_pivot), 3 * self.row_cost * width / 8)
        if len(self.factors) == 1:
            return
        for table in (*more, np.concatenate(right_sides[1:])):
            add_tables(table, total)
        self._add_among_others(-others, total)
        on_diagonal = DD.of(others) * self.diagonal[:, self.n_pivot :].T
        out[self.n_pivot :] = (as_matrix(total) - on_diagonal).hi

    def correct(
        self,
        own: Floats,
        of_others: Floats,
        solution: Floats,
        n_columns: int,
        reduction: float,
        goal: float,
    ) -> Run:
        """Add an approximate solution of `G X = R`, given the pivot's rows of `R` and the rest.

        Return the run of conjugate gradients that found the other factors' part.
        """
        width = solution.shape[1]
        if not len(of_others):
            self._through_pivot(width, own, _NO_ROWS, solution)
            return Run(of_others, of_others, is_final=True)
        of_pivot, weights = np.split(self.inverse, [self.n_pivot])
        whole = column_dots(own, own, of_pivot, width) + column_dots(of_others, of_others, weights)
        whole[n_columns:] = np.inf
        run = conjugate_gradients(
            times=self._schur_product,
            right_sides=scaled_rows(
                of_others - self._through_pivot(width, own, _NO_ROWS), self.free_others
            ),
            precondition=self._preconditioner,
            is_significant=lambda left: column_dots(left, left, weights) > NOISE**2 * whole,
            reduction=reduction,
            goal=goal,
        )
        if run is None:
            raise self.failure()
        solution[self.n_pivot :] += run.solution
        self._through_pivot(width, own, -run.solution, solution[: self.n_pivot])
        return run

    def _schur_product(self, values: Floats) -> Floats:
        product = scaled_rows(values, self._regularised)
        product -= self._through_pivot(values.shape[1], _NO_ROWS, values)
        self._add_among_others(values, product)
        return scaled_rows(product, self.free_others, product)

    def _through_pivot(
        self, width: int, right_sides: Floats, others: Floats, solution: Floats = _NO_ROWS
    ) -> Floats:
        """Run `schur.solve_rows`. Return its products, unless there is a solution to add to."""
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
                values[self.among_others(g)], out[self.among_others(f)]
            )

    @functools.cached_property
    def _regularised(self) -> Floats:
        return self.diagonal.hi[0, self.n_pivot :] * (1 + REGULARISATION)

    @functools.cached_property
    def _preconditioner(self) -> SchurPreconditioner:
        return SchurPreconditioner(self)

    def failure(self) -> IterationError:
        """Return the error for iterations that fall short."""
        names = [self.levels.terms.factors[f].name for f in self.factors]
        return IterationError(
            f"the effects of {listing(names)} could not be found to full accuracy: their levels "
            "are all but dependent. Leave one of them out, narrow the range of the weights, "
            "or use Ridge with a larger alpha"
        )
