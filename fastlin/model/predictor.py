"""Applying coefficients to data: predictions and their errors."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple, TypeVar

import numpy as np

from fastlin.design.packer import Packer, as_table
from fastlin.design.terms import Terms
from fastlin.kernels import predict as kernels
from fastlin.kernels.jit import Floats
from fastlin.kernels.predict import Collapse
from fastlin.runtime import threads
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source, require_rows
from fastlin.stats.mean_variance import MeanVariance

T = TypeVar("T")
OVERFLOW = "the predictions are too large for float64"
_NOTHING = np.empty(0)


class Errors(NamedTuple):
    """The weighted sums of squared residuals, and the spread of the targets."""

    rss: Floats
    targets: MeanVariance

    def merged(self, other: Errors) -> Errors:
        """Return the errors on both sets of rows."""
        return Errors(self.rss + other.rss, self.targets.pooled(other.targets))


class _Recipe(NamedTuple):
    """Combinations, as the kernels take them. A single linear one needs no panel of the features.

    Its loads collapse them with `shift` and `slopes`, and `coef` then acts on their sum.
    """

    coef: Floats
    shift: Floats
    slopes: Floats


@dataclass(frozen=True, eq=False)
class LinearPredictor:
    """A fitted function. `coef` has a row for each target, and acts on the shifted terms.

    Raw powers of a column with an offset would cancel, so predictions never use them.
    """

    terms: Terms
    shift: Floats
    coef: Floats  # predicts the shifted targets

    def predict(self, chunk: Chunk, out: Floats | None = None) -> Floats:
        """Return one row of predictions for each of the chunk's rows, NaN for those not in use."""
        out = np.empty((chunk.length, len(self.coef))) if out is None else out
        if len(chunk.rows) == chunk.length:
            return self.predict_in_use(chunk, out)
        out.fill(np.nan)
        out[chunk.rows] = self.predict_in_use(chunk)
        return out

    def predict_in_use(self, chunk: Chunk, out: Floats | None = None) -> Floats:
        """Return the predictions for the rows in use."""
        return self._apply(chunk, self._unshifted, out)

    def predict_all(self, source: Source) -> Floats:
        """Return the predictions for a whole source. Its length, if known, saves a copy."""
        if source.n_rows is None:
            return np.concatenate([np.empty((0, len(self.coef))), *map(self.predict, source)])
        out, done = np.empty((source.n_rows, len(self.coef))), 0
        for chunk in source:
            self.predict(chunk, out[done : done + chunk.length])
            done += chunk.length
        return out

    def residuals(self, chunk: Chunk) -> Floats:
        """Return the residuals of the rows in use."""
        residuals = chunk.targets() - self.shift[self.terms.n_numeric :]
        residuals -= self.combine(chunk, self.coef)
        weights = np.ones(1) if chunk.weight is None else chunk.weights()
        if not np.isfinite(residuals.sum()) or not 0 <= weights.min() <= weights.max() < np.inf:
            chunk.refuse(OVERFLOW)
        return residuals

    def combine(self, chunk: Chunk, coef: Floats) -> Floats:
        """Return any combinations of the shifted terms, for the rows in use."""
        return self._apply(chunk, self._recipe(coef), None)

    def errors(self, chunk: Chunk, overflow: str = OVERFLOW) -> Errors:
        """Return the errors on a chunk, with no array of its length."""
        recipe, k = self._recipe(self.coef), len(self.coef)
        (packer, features), coef = self._packer(chunk, recipe, targets=True), recipe.coef

        def task(slices: threads.Slices) -> Errors:
            args, values = packer.args(), packer.room(k)
            rss, stats = packer.zeros(k), packer.zeros(3, k)
            for first, last in slices:
                kernels.squared_errors(args, first, last, features, coef, values, rss, stats)
            return Errors(rss.copy(), MeanVariance.of(stats))

        parts = threads.share(task, packer.rows, self._cost(k), data=True)
        if not all(np.isfinite(part.rss + part.targets.scatter).all() for part in parts):
            chunk.refuse(overflow)
        return functools.reduce(Errors.merged, parts)

    def total_errors(self, source: Source, overflow: str = OVERFLOW) -> Errors:
        """Return the errors on a whole source."""

        def work(part: Source) -> Errors:
            zeros = np.zeros(len(self.coef))
            each = (self.errors(chunk, overflow) for chunk in part)
            return functools.reduce(
                Errors.merged, each, Errors(zeros, MeanVariance(0.0, zeros, zeros))
            )

        errors = source.reduce(work, Errors.merged)
        require_rows(errors.targets).require_range(self.terms.schema.targets)
        return errors

    def _recipe(self, coef: Floats) -> _Recipe:
        terms, n = self.terms, self.terms.n_numeric
        if len(coef) > 1 or terms.degree > 1 or not n:
            return _Recipe(np.ascontiguousarray(coef), _NOTHING, _NOTHING)
        table, coef = np.zeros((2, 1 + n)), coef.copy()
        table[0, 1:], table[1, 1:], coef[0, 1] = self.shift[:n], coef[0, 1 : 1 + n], 1.0
        return _Recipe(coef, table[0], table[1])

    def _packer(self, chunk: Chunk, recipe: _Recipe, targets: bool) -> tuple[Packer, Collapse]:
        collapsed = len(recipe.slopes) > 0
        packer = Packer(chunk, self.terms, self.shift, targets=targets, collapsed=collapsed)
        arrays = as_table(packer.features if collapsed else [])
        return packer, Collapse(arrays, recipe.shift, recipe.slopes)

    def _apply(self, chunk: Chunk, recipe: _Recipe, out: Floats | None) -> Floats:
        coef, k = recipe.coef, len(recipe.coef)
        out = np.empty((len(chunk.rows), k)) if out is None else out
        if not out.size:
            return out
        packer, features = self._packer(chunk, recipe, targets=False)

        def task(slices: threads.Slices) -> bool:
            args, values, finite = packer.args(), packer.room(k), True
            for first, last in slices:
                part = out[first - packer.rows.start :].ravel()
                finite &= kernels.predict(args, first, last, features, coef, values, part)
            return finite

        if not all(threads.share(task, packer.rows, self._cost(k), data=True)):
            chunk.refuse(OVERFLOW)
        return out

    def _cost(self, n_outputs: int) -> float:
        return (self.terms.n_dense + 4) * (1.5 + n_outputs / 6) + 2 * n_outputs

    @functools.cached_property
    def _unshifted(self) -> _Recipe:
        coef = self.coef.copy()
        coef[:, 0] += self.shift[self.terms.n_numeric :]
        return self._recipe(coef)


def r_squared(explained: Floats, rss: Floats, tss: Floats) -> Floats:
    """Return `explained / tss`. A constant target scores 1 if fitted exactly, and 0 if not."""
    return np.divide(explained, tss, out=(rss == 0) * 1.0, where=tss > 0)
