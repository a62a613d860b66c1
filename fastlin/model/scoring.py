"""A predictor's errors on a whole source, and R²."""

from typing import NamedTuple

import numpy as np

from fastlin.kernels.jit import Floats
from fastlin.model.predictor import OVERFLOW, LinearPredictor
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source, require_rows
from fastlin.stats.mean_variance import MeanVariance


class Errors(NamedTuple):
    """The weighted sums of squared residuals so far, and the statistics of the targets."""

    predictor: LinearPredictor
    overflow: str  # the message for predictions that are not finite
    rss: Floats
    targets: MeanVariance

    def update(self, chunk: Chunk) -> Errors:
        """Return the errors with a chunk's added."""
        return self._plus(*self.predictor.squared_errors(chunk, self.overflow))

    def merge(self, other: Errors) -> Errors:
        """Return the errors on both sets of rows."""
        return self._plus(other.rss, other.targets)

    @property
    def r2(self) -> Floats:
        """Each target's R²."""
        return r_squared(self.targets.m2 - self.rss, self.rss, self.targets.m2)

    def _plus(self, rss: Floats, targets: MeanVariance) -> Errors:
        return Errors(self.predictor, self.overflow, self.rss + rss, self.targets.merge(targets))


def measure(predictor: LinearPredictor, source: Source, overflow: str = OVERFLOW) -> Errors:
    """Return the errors on a source, with no array of its length."""
    n_targets = len(predictor.coef)
    empty = Errors(predictor, overflow, np.zeros(n_targets), MeanVariance.empty(n_targets))
    errors = source.accumulate(lambda _: empty) or empty
    require_rows(errors.targets).require_range(predictor.terms.schema.targets)
    return errors


def r_squared(explained: Floats, rss: Floats, tss: Floats) -> Floats:
    """Return `explained / tss`. A constant target scores 1 if fitted exactly, and 0 if not."""
    return np.divide(explained, tss, out=np.where(rss == 0, 1.0, 0.0), where=tss > 0)
