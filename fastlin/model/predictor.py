"""Applying coefficients to data."""

import functools
from dataclasses import dataclass, field

import numpy as np

from fastlin.design import unseen
from fastlin.design.combinations import Combinations
from fastlin.design.packer import Packer
from fastlin.design.terms import Terms
from fastlin.design.unseen import UnseenHandler
from fastlin.kernels import predict as kernels
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.kernels.predict import Collapse
from fastlin.runtime import threads
from fastlin.sources.chunk import Chunk
from fastlin.sources.roles import Survey
from fastlin.sources.source import Source
from fastlin.stats.mean_variance import MeanVariance

OVERFLOW = "the predictions are too large for float64"


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """A fitted function. `coef` has a row for each target, and acts on the shifted terms.

    Raw powers of a column with an offset would cancel, so predictions never use them.
    """

    terms: Terms
    shift: Floats
    coef: Floats  # predicts the shifted targets
    on_unseen: UnseenHandler = unseen.refuse
    # For dense and for sparse chunks. Each costs as much as there are terms.
    _prepared: dict[bool, Combinations] = field(default_factory=dict)

    @property
    def target_shift(self) -> Floats:
        """The part of the shift that belongs to the targets."""
        return self.shift[self.terms.n_numeric :]

    @functools.cached_property
    def survey(self) -> Survey:
        """What a product has to know of sparse features."""
        return Survey.SAMPLE if self.shift[: self.terms.n_numeric].any() else Survey.NONE

    def handling(self, on_unseen: UnseenHandler) -> LinearPredictor:
        """Return the same function, with another way to meet an unseen level."""
        return LinearPredictor(self.terms, self.shift, self.coef, on_unseen, self._prepared)

    def predict(self, chunk: Chunk, out: Floats | None = None) -> Floats:
        """Return one row of predictions for each of the chunk's rows, NaN for those not in use."""
        out = np.empty((chunk.length, len(self.coef))) if out is None else out
        if not chunk.n_dropped:
            return self._apply(chunk, self._unshifted(chunk), out)
        out.fill(np.nan)
        out[chunk.rows] = self._apply(chunk, self._unshifted(chunk))
        return out

    def predict_all(self, source: Source) -> Floats:
        """Return the predictions for a whole source. Its length, if known, saves a copy."""
        if source.n_rows is None:
            return np.concatenate([np.empty((0, len(self.coef))), *map(self.predict, source)])
        out = np.empty((source.n_rows, len(self.coef)))
        done = 0
        for chunk in source:
            self.predict(chunk, out[done : done + chunk.length])
            done += chunk.length
        return out

    def residuals(self, chunk: Chunk) -> Floats:
        """Return the residuals of the rows in use."""
        residuals = chunk.targets(self.target_shift)
        residuals -= self.combine(chunk, self.coef)
        weights = np.ones(1) if chunk.weight is None else chunk.weights()
        if not np.isfinite(residuals.sum()) or not 0 <= weights.min() <= weights.max() < np.inf:
            chunk.refuse(OVERFLOW)
        return residuals

    def residuals_of_many(self, chunk: Chunk) -> Floats:
        """Return those by row, fit and target, if `coef` has every target's for several fits."""
        y = chunk.targets(self.target_shift)
        predicted = self.combine(chunk, self.coef).reshape(len(y), -1, y.shape[1])
        return np.subtract(y[:, None], predicted, out=predicted)

    def combine(self, chunk: Chunk, coef: Floats) -> Floats:
        """Return any combinations of the shifted terms, for the rows in use."""
        return self._apply(chunk, self._combinations(chunk, coef))

    def squared_errors(self, chunk: Chunk, overflow: str = OVERFLOW) -> tuple[Floats, MeanVariance]:
        """Return the weighted sums of squared residuals, and the shifted targets' statistics."""
        combinations = self._combinations(chunk, self.coef)
        n_targets = len(self.coef)
        packer, features = self._packer(chunk, combinations, targets=True)

        def task(slices: threads.Slices) -> tuple[Floats, MeanVariance]:
            args = packer.args()
            values = packer.room(n_targets)
            rss = packer.zeros(n_targets)
            table = packer.zeros(3, n_targets)
            operands = features, combinations.coef, values, rss, table
            for first, last in slices:
                kernels.squared_errors(args, first, last, *operands)
            return rss, MeanVariance.of(table)

        cost = tuning.predict_row_cost(packer.width, n_targets)
        parts = threads.share(task, packer.rows, cost, data=True)
        if not all(np.isfinite(rss + targets.m2).all() for rss, targets in parts):
            chunk.refuse(overflow)
        if len(parts) == 1:
            return parts[0]
        all_rss, all_targets = zip(*parts, strict=True)
        return np.sum(all_rss, axis=0), functools.reduce(MeanVariance.merge, all_targets)

    def _combinations(self, chunk: Chunk, coef: Floats) -> Combinations:
        return Combinations.of(coef, self.terms, self.shift, bool(chunk.sparse))

    def _packer(
        self, chunk: Chunk, combinations: Combinations, targets: bool
    ) -> tuple[Packer, Collapse]:
        packer = Packer(
            chunk,
            self.terms,
            self.shift,
            targets=targets,
            collapsed=combinations.is_collapsed,
            on_unseen=self.on_unseen,
        )
        return packer, combinations.features(chunk)

    def _apply(self, chunk: Chunk, combinations: Combinations, out: Floats | None = None) -> Floats:
        coef = combinations.coef
        out = np.empty((len(chunk.rows), len(coef))) if out is None else out
        if not out.size:
            return out
        packer, features = self._packer(chunk, combinations, targets=False)

        def task(slices: threads.Slices) -> bool:
            args = packer.args()
            values = packer.room(len(coef))
            is_finite = True
            for first, last in slices:
                part = out[first - packer.rows.start :]
                is_finite &= kernels.predict(args, first, last, features, coef, values, part)
            return is_finite

        cost = tuning.predict_row_cost(packer.width, len(coef))
        if not all(threads.share(task, packer.rows, cost, data=True)):
            chunk.refuse(OVERFLOW)
        return out

    def _unshifted(self, chunk: Chunk) -> Combinations:
        is_sparse = bool(chunk.sparse)
        if is_sparse not in self._prepared:
            coef = self.coef.copy()
            coef[:, 0] += self.target_shift
            self._prepared[is_sparse] = self._combinations(chunk, coef)
        return self._prepared[is_sparse]
