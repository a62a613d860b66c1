"""Means and variances, and the shift that they call for."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlin.design.packer import Packer
from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels import mean_variance as kernels
from fastlin.kernels.jit import Floats
from fastlin.runtime import threads
from fastlin.sources.chunk import Chunk

SAMPLE_ROWS = 64
SMALLEST_SUM = 1e-270  # below this, the low parts of sums of squares underflow
TOO_SMALL = "the values are too small to square in float64. Rescale them"
TOO_LARGE = "the values are too large to square in float64. Rescale them"


class MeanVariance(NamedTuple):
    """The total weight of some columns, their means, and their sums of squared deviations."""

    weight: float
    mean: Floats
    scatter: Floats

    @staticmethod
    def of(stats: Floats) -> MeanVariance:
        """Wrap a kernel's table of statistics."""
        return MeanVariance(float(stats[0, 0]), stats[1].copy(), stats[2].copy())

    @property
    def variance(self) -> Floats:
        """The weighted variances."""
        return np.maximum(self.scatter, 0.0) / (self.weight or 1.0)

    def pooled(self, other: MeanVariance) -> MeanVariance:
        """Return the statistics of both sets of rows."""
        if not other.weight or not self.weight:
            return self if self.weight else other
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        gap, share = light.mean - heavy.mean, light.weight / (self.weight + other.weight)
        scatter = self.scatter + other.scatter + heavy.weight * share * gap * gap
        return MeanVariance(self.weight + other.weight, heavy.mean + share * gap, scatter)

    def require_range(self, names: Sequence[str]) -> None:
        """Refuse a column whose squares underflow, which would make it look constant."""
        for column in ((self.scatter > 0) & (self.scatter < SMALLEST_SUM)).nonzero()[0]:
            raise DataError(f"column {names[int(column)]!r}: {TOO_SMALL}")

    def moved(self, offset: Floats) -> MeanVariance:
        """Return the statistics with `offset` added to every value."""
        return self._replace(mean=self.mean + offset)


def describe(chunk: Chunk, terms: Terms, shift: Floats) -> MeanVariance:
    """Return the statistics of the shifted monomials and targets."""
    packer = Packer(chunk, terms, shift)

    def task(slices: threads.Slices) -> Floats:
        args, stats = packer.args(), packer.zeros(3, packer.n_packed)
        for first, last in slices:
            kernels.describe(args, first, last, stats)
        return stats[:, 1:]

    parts = threads.share(task, packer.rows, 3 * packer.n_packed, data=True)
    if not all(np.isfinite(part).all() for part in parts):
        finite = np.isfinite(np.concatenate(parts)).all(axis=0)
        names = [*terms.names[1 : terms.n_dense], *terms.schema.targets]
        chunk.refuse(f"column {names[finite.argmin()]!r}: {TOO_LARGE}")
    return functools.reduce(MeanVariance.pooled, map(MeanVariance.of, parts))


def describe_inputs(chunk: Chunk, terms: Terms, shift: Floats) -> MeanVariance:
    """Return the statistics of the shifted numeric features and targets."""
    linear = terms if terms.degree == 1 else Terms(terms.schema, 1, False, terms.levels)
    return describe(chunk, linear, shift)


def sample_inputs(chunk: Chunk, terms: Terms, shift: Floats) -> MeanVariance:
    """Estimate the statistics of the shifted inputs from a few evenly spaced rows."""
    n_rows = len(chunk.rows)
    if n_rows <= SAMPLE_ROWS:
        return describe_inputs(chunk, terms, shift)
    sample = chunk.take(np.arange(SAMPLE_ROWS) * n_rows // SAMPLE_ROWS)
    try:
        spread = describe_inputs(sample, terms, shift)
    except DataError:  # report the first bad value, rather than the first that was sampled
        return describe_inputs(chunk, terms, shift)
    factor = n_rows / SAMPLE_ROWS
    return MeanVariance(spread.weight * factor, spread.mean, spread.scatter * factor)


def choose_shift(
    terms: Terms, shift: Floats, spread: MeanVariance, strictness: float = 1.0
) -> Floats:
    """Return a shift near the mean, given the spread about `shift`: that itself, if it is near.

    A new shift has few significant bits, which makes the subtraction exact on gridded data. For a
    constant column it is the constant, which leaves exact zeros.
    """
    n_powered, settled = terms.n_numeric if terms.degree > 1 else 0, np.empty(len(shift))
    moved = kernels.choose_shift(
        shift, spread.weight, spread.mean, spread.scatter, n_powered, strictness, settled
    )
    return settled if moved else shift
