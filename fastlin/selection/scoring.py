"""How well candidates predict held-out rows: from the rows' moments, or from the rows."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.residuals import add_squares
from fastlin.linalg.cholesky import EPSILON
from fastlin.linalg.double_double import DD
from fastlin.model.scoring import r_squared
from fastlin.runtime import memory
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source
from fastlin.stats import mean_variance
from fastlin.stats.gram import Gram
from fastlin.stats.mean_variance import MeanVariance


class Errors(NamedTuple):
    """Weighted means over one test set. Each has a row for each alpha, and a column a target."""

    mse: Floats
    bias: Floats  # the mean residual
    variance: Floats  # of each target itself
    of_rows: Floats  # the score, if only the rows can give it

    @staticmethod
    def joined(parts: Sequence[tuple[Errors, Ints]]) -> Errors:
        """Return those of all the alphas, given some at a time with their positions."""
        order = np.concatenate([chosen for _, chosen in parts]).argsort()
        fields = zip(*(errors for errors, _ in parts), strict=True)
        return Errors(*(np.concatenate(field)[order] for field in fields))

    @staticmethod
    def of_moments(test: Gram, coef: DD) -> Errors:
        """Return those of every target's coefficients for each alpha, about the test's shift."""
        n_targets = test.terms.n_targets
        rss = test.rss(coef, np.tile(np.arange(n_targets), len(coef) // n_targets)).hi
        mse = rss.reshape(-1, n_targets) / test.weight
        fitted = (coef.hi @ test.totals()).reshape(mse.shape)
        bias = (test.sums.xty.hi[:, 0] - fitted) / test.weight
        variance = np.broadcast_to(test.sums.tss().hi[:, 0] / test.weight, mse.shape)
        return Errors(mse, bias, variance, mse)

    def share_explained(self, unexplained: Floats) -> Floats:
        """Return R², or its like for another measure of what is left."""
        return r_squared(self.variance - unexplained, unexplained, self.variance)


OF_MOMENTS: dict[str | None, Callable[[Errors], Floats]] = {
    None: lambda errors: -errors.mse,
    "neg_mean_squared_error": lambda errors: -errors.mse,
    "neg_root_mean_squared_error": lambda errors: -np.sqrt(errors.mse),
    "r2": lambda errors: errors.share_explained(errors.mse),
    "explained_variance": lambda errors: errors.share_explained(errors.mse - errors.bias**2),
}
# Of the residuals and the targets. Their means need no row to be kept.
LOSSES: dict[str, Callable[[Floats, Floats], Floats]] = {
    "neg_mean_absolute_error": lambda residuals, _: np.abs(residuals),
    "neg_mean_absolute_percentage_error": lambda residuals, y: (
        np.abs(residuals) / np.maximum(np.abs(y), EPSILON)
    ),
}


class Scoring(NamedTuple):
    """What to choose by. Any scorer that is not named above is scikit-learn's to compute."""

    scorer: Any = None
    per_target: bool = False
    stores_rows: bool = False

    @property
    def needs_rows(self) -> bool:
        """Whether the moments are not enough."""
        return callable(self.scorer) or self.scorer not in OF_MOMENTS

    @property
    def is_delegated(self) -> bool:
        """Whether scikit-learn is handed the predictions."""
        return self.needs_rows and (callable(self.scorer) or self.scorer not in LOSSES)

    def of(self, errors: Errors) -> Floats:
        """Return the scores. Higher is better."""
        return errors.of_rows if self.needs_rows else OF_MOMENTS[self.scorer](errors)

    def delegate(self) -> Callable[..., float]:
        """Return scikit-learn's scorer."""
        try:
            from sklearn.metrics import get_scorer
        except ImportError:
            names = [*filter(None, OF_MOMENTS), *LOSSES]
            raise ValueError(
                f"scoring must be one of {names}, unless scikit-learn is installed"
            ) from None
        return get_scorer(self.scorer)


class Fits(Protocol):
    """The fits of some alphas."""

    def residuals(self, rows: Chunk) -> Floats:
        """Return the residuals, by row, alpha and target."""


class Rows(NamedTuple):
    """Held-out rows, for a scorer that needs them all at once."""

    residuals: Floats
    y: Floats
    weights: Floats


class Tally(NamedTuple):
    """What the held-out rows so far say of some fits."""

    fits: Fits
    scoring: Scoring
    row_cells: int  # of the temporary arrays
    target_shift: Floats
    targets: MeanVariance
    sums: Any = 0.0  # weighted: of the squared residuals, the residuals and the losses
    fourth: Any = 0.0  # of the square of each row's mean over the targets of the first
    n_rows: int = 0
    kept: tuple[Rows, ...] = ()

    @staticmethod
    def empty(fits: Fits, scoring: Scoring, row_cells: int, target_shift: Floats) -> Tally:
        """Return the tally of no rows."""
        return Tally(fits, scoring, row_cells, target_shift, MeanVariance.empty(len(target_shift)))

    def update(self, chunk: Chunk) -> Tally:
        """Return the tally with a chunk's rows added."""
        segments = chunk.segments(max(64, tuning.TEMPORARY_CELLS // self.row_cells))
        return functools.reduce(Tally.merge, map(self._of_segment, segments), self)

    def merge(self, other: Tally) -> Tally:
        """Return the tally of both sets of rows."""
        kept = self.kept + other.kept
        if kept and not memory.fits(2 * len(kept) * kept[0].residuals.nbytes):
            raise DataError(
                "this scoring or store_cv_results keeps each row's prediction for each alpha, and "
                "they do not fit in memory. Give fewer alphas, or score by a mean error or 'r2'"
            )
        return self._replace(
            targets=self.targets.merge(other.targets),
            sums=self.sums + other.sums,
            fourth=self.fourth + other.fourth,
            n_rows=self.n_rows + other.n_rows,
            kept=kept,
        )

    def rows(self) -> Rows:
        """Return the rows that were kept."""
        return Rows(*map(np.concatenate, zip(*self.kept, strict=True)))

    def errors(self) -> Errors:
        """Return the means."""
        mse, bias, loss = self.sums / self.targets.weight
        score = _delegated(self.scoring, self.rows()) if self.scoring.is_delegated else -loss
        return Errors(mse, bias, np.broadcast_to(self.targets.variance, mse.shape), score)

    def _of_segment(self, rows: Chunk) -> Tally:
        scoring = self.scoring
        weights = rows.weights()
        residuals = self.fits.residuals(rows)
        sums = np.zeros((3, *residuals.shape[1:]))
        fourth = np.zeros(residuals.shape[1])
        by_row = np.ascontiguousarray(residuals).reshape(len(residuals), sums[0].size)
        add_squares(by_row, np.ascontiguousarray(weights), sums[0].ravel(), fourth)
        if scoring.scorer == "explained_variance":
            sums[1] = np.tensordot(weights, residuals, 1)
        if scoring.needs_rows and not scoring.is_delegated:
            losses = LOSSES[scoring.scorer](residuals, rows.targets()[:, None])
            sums[2] = np.tensordot(weights, losses, 1)
        is_kept = scoring.is_delegated or scoring.stores_rows
        return self._replace(
            targets=mean_variance.of_targets(rows, self.target_shift),
            sums=sums,
            fourth=fourth,
            n_rows=int(np.count_nonzero(weights)),
            kept=(Rows(residuals, rows.targets(), weights),) if is_kept else (),
        )


class _Tallies(NamedTuple):
    parts: list[Tally]

    def update(self, chunk: Chunk) -> _Tallies:
        return _Tallies([tally.update(chunk) for tally in self.parts])

    def merge(self, other: _Tallies) -> _Tallies:
        return _Tallies(list(map(Tally.merge, self.parts, other.parts, strict=True)))


def tally(source: Source, empty: list[Tally]) -> list[Tally]:
    """Return some tallies of a source's rows, from one pass."""
    return (source.accumulate(lambda _: _Tallies(empty)) or _Tallies(empty)).parts


def _delegated(scoring: Scoring, rows: Rows) -> Floats:
    from sklearn.base import BaseEstimator, RegressorMixin

    class Identity(RegressorMixin, BaseEstimator):
        """Lets a scorer take the predictions in place of `X`."""

        def predict(self, predicted: Floats) -> Floats:
            return predicted

    scorer = scoring.delegate()
    options = {} if (rows.weights == 1).all() else {"sample_weight": rows.weights}
    _, n_alphas, n_targets = rows.residuals.shape
    is_joint = n_targets > 1 and not scoring.per_target
    scores = np.full((n_alphas, n_targets), np.nan)
    for alpha in range(n_alphas):
        predicted = rows.y - rows.residuals[:, alpha]
        for k in [slice(None)] if is_joint else range(n_targets):
            if np.isfinite(predicted[:, k]).all():
                scores[alpha, k] = scorer(Identity(), predicted[:, k], rows.y[:, k], **options)
    return scores
