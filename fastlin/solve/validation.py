"""Cross-validation: from the moments of each fold, or one row at a time."""

import functools
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from fastlin.errors import DataError, warn
from fastlin.kernels.jit import Floats
from fastlin.passes.folds import Folds
from fastlin.passes.gram import Gram
from fastlin.passes.linear import Linear, require_rows
from fastlin.runtime import blas
from fastlin.solve.normal import NormalEquations, solve
from fastlin.solve.objective import Objective, Search, Solution
from fastlin.solve.path import bands, default_alphas
from fastlin.sources.chunk import Label
from fastlin.sources.source import Source

LOO_CELLS = 1 << 19


class Grid(NamedTuple):
    """The candidates. No alphas means those that span the data's spectrum."""

    degrees: tuple[int, ...]
    alphas: tuple[float, ...] | None
    fit_intercept: bool
    standardize: bool

    def equations(self, gram: Gram) -> NormalEquations:
        """Return the equations of a penalised fit."""
        return NormalEquations(gram, Objective((1.0,), self.fit_intercept, self.standardize))


def k_fold(folds: Folds, grid: Grid, untested: Label | None = None) -> Solution:
    """Choose by the mean error over the folds but `untested`, and fit all the rows."""
    require_rows(folds)
    labels = sorted((label for label, gram in folds.grams.items() if gram.n_rows), key=str)
    if len(labels) < max(2, folds.n_random if folds.n_read < folds.n_random else 0):
        raise DataError(
            f"{folds.n_rows} sample(s) in {len(labels)} fold(s) are too few to cross-validate"
        )
    grams = [folds.grams[label].arranged(folds.terms) for label in labels]
    # Training sets are built by adding. Subtracting a fold that holds an outlier would leave noise.
    before = list(itertools.accumulate(grams))

    def splits() -> Iterator[tuple[Gram, Gram]]:
        after = None
        for k in reversed(range(len(grams))):
            if labels[k] != untested:
                yield (
                    functools.reduce(
                        operator.add, filter(None, [before[k - 1] if k else None, after])
                    ),
                    grams[k],
                )
            after = grams[k] + after if after else grams[k]

    def errors(alphas: Floats) -> tuple[Floats, Floats]:
        each = [
            [
                _test_errors(grid.equations(train.at_degree(d)), test.at_degree(d), alphas)
                for d in grid.degrees
            ]
            for train, test in splits()
        ]
        return np.mean(each, axis=0), np.std(each, axis=0)

    return _choose(before[-1], grid, errors)


def leave_one_out(source: Source, gram: Gram, grid: Grid) -> Solution:
    """Choose by each row's residual over one minus its leverage, in a second pass."""
    require_rows(gram)
    if gram.n_rows < 2:
        raise DataError("1 sample is too few to cross-validate")

    def errors(alphas: Floats) -> tuple[Floats, Floats]:
        plans = []
        for d, degree in enumerate(grid.degrees):
            equations = grid.equations(gram.at_degree(degree))
            for spectrum, chosen in bands(equations, alphas):
                coef = spectrum.solve(alphas[chosen]).hi[:, : equations.terms.n_coef]
                linear = Linear(equations.terms, gram.shift, coef)
                plans.append(
                    (d, chosen, linear, spectrum.basis(), spectrum.shrinkage(alphas[chosen]).T)
                )

        def work(part: Source) -> Floats:
            sums, n_targets = np.zeros((2, len(grid.degrees), len(alphas))), gram.terms.n_targets
            for chunk in part:
                for segment in chunk.segments(
                    max(256, LOO_CELLS // (gram.terms.size + len(alphas) * n_targets))
                ):
                    y = segment.targets() - gram.shift[gram.terms.n_numeric :]
                    weights = segment.weights()
                    for d, chosen, linear, basis, shrinkage in plans:
                        leverage = weights[:, None] * (
                            linear.combine(segment, basis) ** 2 @ shrinkage
                        )
                        residuals = (
                            linear.combine(segment, linear.coef).reshape(len(y), -1, n_targets)
                            - y[:, None]
                        )
                        with np.errstate(
                            all="ignore"
                        ):  # a row that alone fixes a coefficient has no such error
                            squares = (residuals**2).mean(axis=2) / np.where(
                                leverage < 1 - 1e-10, 1 - leverage, 0.0
                            ) ** 2
                            sums[:, d, chosen] += weights @ squares, weights @ squares**2
            return sums

        mean, mean_square = source.reduce(work, operator.add) / gram.weight
        with np.errstate(invalid="ignore"):
            return mean, np.sqrt(np.maximum(mean_square - mean**2, 0.0))

    return _choose(gram, grid, errors)


def _test_errors(train: NormalEquations, test: Gram, alphas: Floats) -> Floats:
    sums, mse = test.rebased(train.gram.shift).sums, np.empty(len(alphas))
    for spectrum, chosen in bands(train, alphas):
        residual = spectrum.solve(alphas[chosen])
        rss = np.maximum((residual @ sums).dots(residual).hi, 0.0)
        mse[chosen] = rss.reshape(len(chosen), -1).mean(axis=1) / test.weight
    return mse


def _choose(gram: Gram, grid: Grid, errors: Callable[[Floats], tuple[Floats, Floats]]) -> Solution:
    with blas.limited(gram.terms.size):
        alphas = np.array(grid.alphas or default_alphas(grid.equations(gram)))
        mse, mse_std = errors(alphas)
    if not np.isfinite(mse).any():
        raise DataError(
            "every alpha is so small that some row decides its own prediction. Give larger alphas"
        )
    d, a = np.unravel_index(np.nanargmin(mse), mse.shape)
    alpha = float(alphas[a])
    if (
        grid.alphas
        and alpha
        and alphas.min() < alphas.max()
        and alpha in (alphas.min(), alphas.max())
    ):
        warn(
            f"the best alpha, {alpha:g}, is at the edge of the grid. "
            "A better one may lie beyond it",
            UserWarning,
        )
    solution = solve(
        gram.at_degree(grid.degrees[d]), Objective((alpha,), grid.fit_intercept, grid.standardize)
    )
    solution.search = Search(np.array(grid.degrees), alphas, mse, mse_std)
    return solution
