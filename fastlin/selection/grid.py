"""The candidates of a cross-validation, and the choice among them."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels.jit import Floats
from fastlin.model.fitted import Search
from fastlin.model.objective import Objective
from fastlin.model.penalty import Penalty
from fastlin.runtime.notices import warn
from fastlin.selection.scoring import Errors, Scoring
from fastlin.solvers import ridge_path
from fastlin.solvers.lasso import fit as lasso
from fastlin.solvers.lasso.data import Data, OfMoments
from fastlin.stats.gram import Gram


class Candidate(NamedTuple):
    """A row of the grid, with any alpha, or the choice, with its own."""

    degree: int
    objective: Objective


class Grid(NamedTuple):
    """The candidates. No alphas means those that span the data's spectrum, or the lasso's path."""

    degrees: tuple[int, ...]
    alphas: tuple[float, ...] | None
    fit_intercept: bool
    standardize: bool
    scoring: Scoring = Scoring()
    l1_ratios: tuple[float, ...] = ()  # for the elastic net, as are the rest
    positive: bool = False
    n_alphas: int = 100
    eps: float = 1e-3

    @property
    def rows(self) -> list[Candidate]:
        """Each degree, with each `l1_ratio` if there are any."""
        penalties = [Penalty((1.0,), self.standardize, each) for each in self.l1_ratios or [None]]
        return [
            Candidate(degree, Objective(penalty, self.fit_intercept, self.positive))
            for degree, penalty in itertools.product(self.degrees, penalties)
        ]

    def alphas_of_moments(self, gram: Gram) -> Floats:
        """Return each row's alphas."""
        if self.l1_ratios:
            return self.lasso_alphas(
                lambda row: OfMoments(gram.at_degree(row.degree), row.objective)
            )
        alphas = self.alphas or ridge_path.default_alphas(gram, self.rows[0].objective)
        return np.tile(alphas, (len(self.rows), 1))

    def lasso_alphas(self, data: Callable[[Candidate], Data]) -> Floats:
        """Return each row's alphas, in falling order."""
        if self.alphas:
            return np.tile(sorted(self.alphas, reverse=True), (len(self.rows), 1))
        return np.array(
            [lasso.default_alphas(data(row), self.n_alphas, self.eps) for row in self.rows]
        )

    def choose(
        self, alphas: Floats, folds: Sequence[Sequence[Errors]], reported: Scoring
    ) -> tuple[Candidate, Search]:
        """Return the best candidate, given each row's errors on each fold.

        `reported` gives its score if the choice is by the default scoring.
        """

        def mean(measure: Callable[[Errors], Floats]) -> Floats:
            return np.mean([list(map(measure, fold)) for fold in folds], axis=0)

        if not folds:
            raise DataError("no test set of cv has a row of positive weight")
        scoring = self.scoring
        scores = mean(scoring.of)
        if not np.isfinite(scores).any():
            raise DataError(
                "every alpha is so small that some row decides its own prediction. "
                "Give larger alphas"
            )
        shown = scores if scoring.scorer else mean(reported.of)
        if not scoring.per_target:
            scores, shown = (each.mean(axis=2, keepdims=True) for each in (scores, shown))
        ranked = np.where(np.isnan(scores), -np.inf, scores)
        row = ranked.max(axis=1).mean(axis=1).argmax()
        columns = ranked[row].argmax(axis=0)
        chosen = alphas[row, columns]
        if len(set(self.alphas or ())) > 1:
            _warn_at_edge(chosen, alphas[row])
        fold_mse = np.stack(
            [[errors.mse.mean(axis=1) for errors in fold] for fold in folds], axis=2
        )
        search = Search(
            degrees=np.array([each.degree for each in self.rows]),
            alphas=alphas,
            mse=fold_mse.mean(axis=2),
            mse_std=fold_mse.std(axis=2),
            best_score=shown[row, columns, np.arange(len(columns))],
            l1_ratios=np.tile(self.l1_ratios, len(self.degrees)) if self.l1_ratios else None,
            scores=scores.mean(axis=2) if scoring.scorer else None,
            fold_mse=fold_mse,
        )
        degree, objective = self.rows[row]
        return Candidate(degree, objective.at(*chosen.tolist())), search


def _warn_at_edge(chosen: Floats, alphas: Floats) -> None:
    if chosen.all() and np.isin(chosen, [alphas.min(), alphas.max()]).all():
        warn(
            f"the best alpha, {chosen[0]:g}, is at the edge of the grid. "
            "A better one may lie beyond it",
            UserWarning,
        )
