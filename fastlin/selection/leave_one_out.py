"""Exact leave-one-out, in a second pass: a row's error is `residual / (1 - leverage)`."""

import dataclasses
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fastlin.errors import DataError, listing
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.model.fitted import FittedModel, Search
from fastlin.model.objective import Objective
from fastlin.model.predictor import LinearPredictor
from fastlin.runtime import blas
from fastlin.selection.grid import Candidate, Grid
from fastlin.selection.scoring import Errors, Scoring, Tally, tally
from fastlin.solvers import normal
from fastlin.solvers.equations import NormalEquations
from fastlin.solvers.levels import plan
from fastlin.solvers.ridge_path import TOLERANCE, spectra
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source, require_rows
from fastlin.stats.gram import Gram


class _Fits(NamedTuple):
    """The fits of one degree, for alphas whose leverages come from one basis."""

    predictor: LinearPredictor
    basis: Floats
    shrinkage: Floats  # of each squared coordinate, with a column for each alpha

    def residuals(self, rows: Chunk) -> Floats:
        """Return each row's residuals in the fits to all the others."""
        coordinates = self.predictor.combine(rows, self.basis)
        rest = 1 - rows.weights()[:, None] * (
            np.square(coordinates, out=coordinates) @ self.shrinkage
        )
        rest[rest < 1e-10] = np.nan  # a row that alone fixes a coefficient has no such error
        residuals = self.predictor.residuals_of_many(rows)
        residuals *= 1 / rest[:, :, None]
        return residuals


def leave_one_out(source: Source, gram: Gram, grid: Grid) -> FittedModel:
    """Choose by the error on each row of the fit to all the others, and fit all the rows."""
    if require_rows(gram).n_rows < 2:
        raise DataError("1 sample is too few to cross-validate")
    scoring = grid.scoring
    cells = []
    empty = []
    with blas.limited(gram.terms.n_coef):
        alphas = grid.alphas_of_moments(gram)
        for row, (degree, objective) in enumerate(grid.rows):
            for fits, chosen in _fits(gram.at_degree(degree), objective, alphas[row]):
                row_cells = len(fits.basis) + len(fits.predictor.coef)
                empty.append(Tally.empty(fits, scoring, row_cells, fits.predictor.target_shift))
                cells.append((row, chosen))
        found = [(*cell, each) for cell, each in zip(cells, tally(source, empty), strict=True)]
    best, search = choose(grid, alphas, found)
    model = normal.solve(gram.at_degree(best.degree), best.objective)
    return dataclasses.replace(model, search=search)


def choose(
    grid: Grid, alphas: Floats, found: list[tuple[int, Ints, Tally]]
) -> tuple[Candidate, Search]:
    """Return the best candidate, given tallies with their row and columns of the grid."""
    parts: list[list[tuple[Errors, Ints]]] = [[] for _ in grid.rows]
    fourth = np.empty(alphas.shape)
    for row, chosen, each in found:
        parts[row].append((each.errors(), chosen))
        fourth[row, chosen] = each.fourth / each.targets.weight
    best, search = grid.choose(alphas, [list(map(Errors.joined, parts))], Scoring())
    spread = np.sqrt(np.maximum(fourth - search.mse**2, 0.0))
    search = search._replace(mse_std=spread, fold_mse=None)
    if not grid.scoring.scorer:  # scikit-learn divides by the rows, not by their weight
        search = search._replace(best_score=search.best_score * each.targets.weight / each.n_rows)
    if grid.scoring.stores_rows:
        own = [(each, chosen) for row, chosen, each in found if grid.degrees[row] == best.degree]
        search = search._replace(row_errors=_row_errors(own, grid.scoring))
    return best, search


def _row_errors(tallies: list[tuple[Tally, Ints]], scoring: Scoring) -> Floats:
    """Return the weighted squared errors or, with a scorer, the predictions. Alphas come last."""
    order = np.concatenate([chosen for _, chosen in tallies]).argsort()
    rows = [each.rows() for each, _ in tallies]
    residuals = np.concatenate([each.residuals for each in rows], axis=1)[:, order].swapaxes(1, 2)
    if scoring.scorer:
        return rows[0].y[:, :, None] - residuals
    return rows[0].weights[:, None, None] * residuals**2


def _fits(gram: Gram, objective: Objective, alphas: Floats) -> Iterator[tuple[_Fits, Ints]]:
    """Yield the fits of all the alphas: from spectra, or else one by one without a large factor."""
    terms = gram.terms
    factors = plan.for_inference(terms)
    if len(factors) > 1:
        names = [terms.factors[f].name for f in factors]
        raise DataError(
            f"leave-one-out needs each row's leverage, and {listing(names)} together have too many "
            "levels for that. Give an integer cv"
        )
    n_kept = plan.kept_size(terms)
    spectrum_is_smaller = terms.n_coef < min(len(alphas) * n_kept, tuning.MOST_KEPT_LEVELS)
    if not factors or spectrum_is_smaller:
        for spectrum, chosen in spectra(NormalEquations(gram, objective), alphas):
            predictor = LinearPredictor(terms, gram.shift, spectrum.solve(alphas[chosen]).hi.copy())
            yield _Fits(predictor, spectrum.basis(), spectrum.shrinkage(alphas[chosen]).T), chosen
        return
    terms.require_room(8 * len(alphas) * (n_kept + 1 + terms.n_targets) * terms.n_coef)
    for k, alpha in enumerate(alphas.tolist()):
        equations = NormalEquations.at(gram, objective, alpha, factors=factors)
        factor = equations.factor(alpha)
        coef = equations.solve(factor, np.arange(terms.n_targets)).hi.copy()
        basis = equations.leverage_basis(factor.whitener(TOLERANCE))
        predictor = LinearPredictor(terms, gram.shift, coef)
        yield _Fits(predictor, basis, np.ones((len(basis), 1))), np.array([k])
