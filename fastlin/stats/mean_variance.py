"""Means and variances, and the shift that they call for."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastlin.design.packer import Packer
from fastlin.design.polynomial import TermSpec
from fastlin.design.terms import Terms
from fastlin.errors import TOO_LARGE, TOO_SMALL, DataError
from fastlin.kernels import mean_variance as kernels
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.runtime import threads
from fastlin.sources.chunk import Array, Chunk
from fastlin.sources.schema import Schema

SAMPLE_ROWS = 64  # which place a mean within an eighth of a standard deviation
SMALLEST_SUM = 1e-270  # below this, the low parts of sums of squares underflow


class MeanVariance(NamedTuple):
    """The total weight of some columns, their means, and their sums of squared deviations."""

    weight: float
    mean: Floats
    m2: Floats

    @staticmethod
    def empty(n_columns: int) -> MeanVariance:
        """Return the statistics of no rows."""
        return MeanVariance(weight=0.0, mean=np.zeros(n_columns), m2=np.zeros(n_columns))

    @staticmethod
    def of(table: Floats) -> MeanVariance:
        """Wrap a kernel's table of statistics."""
        return MeanVariance(
            weight=float(table[kernels.WEIGHT, 0]),
            mean=table[kernels.MEAN].copy(),
            m2=table[kernels.M2].copy(),
        )

    @property
    def variance(self) -> Floats:
        """The weighted variances."""
        return np.maximum(self.m2, 0.0) / (self.weight or 1.0)

    @property
    def mean_square(self) -> Floats:
        """The weighted means of the squares."""
        return self.variance + self.mean**2

    def merge(self, other: MeanVariance) -> MeanVariance:
        """Return the statistics of both sets of rows, by Chan's formula."""
        if not other.weight or not self.weight:
            return self if self.weight else other
        heavy, light = (self, other) if self.weight >= other.weight else (other, self)
        weight = self.weight + other.weight
        gap = light.mean - heavy.mean
        share = light.weight / weight
        m2 = self.m2 + other.m2 + heavy.weight * share * gap * gap
        return MeanVariance(weight, heavy.mean + share * gap, m2)

    def are_ones(self, chosen: Ints, terms: Terms) -> bool:
        """Tell whether some terms are features that equal 1 in every row.

        `PolynomialFeatures` and `add_constant` add one, for which the intercept stands.
        """
        if not ((chosen >= 1) & (chosen <= terms.n_numeric)).all():
            return False
        return bool((self.mean[chosen - 1] == 1).all() and not self.m2[chosen - 1].any())

    def moved(self, offset: Floats) -> MeanVariance:
        """Return the statistics with `offset` added to every value."""
        return self._replace(mean=self.mean + offset)

    def require_range(self, names: Sequence[str]) -> None:
        """Refuse a column whose squares underflow, which would make it look constant."""
        if np.count_nonzero(underflows := (self.m2 > 0) & (self.m2 < SMALLEST_SUM)):
            raise DataError(f"column {names[int(underflows.argmax())]!r}: {TOO_SMALL}")


def of_terms(chunk: Chunk, terms: Terms, shift: Floats) -> MeanVariance:
    """Return the statistics of the shifted monomials, without the ones, and of the targets."""
    if chunk.sparse and terms.is_linear:
        return _of_sparse(chunk, terms, shift)
    packer = Packer(chunk, terms, shift, factors=False)

    def task(slices: threads.Slices) -> Floats:
        args = packer.args()
        table = packer.zeros(3, packer.n_packed)
        for first, last in slices:
            kernels.mean_variance(args, first, last, table)
        return table[:, 1:]

    parts = threads.share(task, packer.rows, tuning.sum_row_cost(packer.n_packed), data=True)
    if not all(np.isfinite(part).all() for part in parts):
        is_finite = np.isfinite(np.concatenate(parts)).all(axis=0)
        names = [*terms.dense_names[1:], *terms.schema.targets]
        chunk.refuse(f"column {names[is_finite.argmin()]!r}: {TOO_LARGE}")
    return functools.reduce(MeanVariance.merge, map(MeanVariance.of, parts))


def of_inputs(chunk: Chunk, terms: Terms, shift: Floats) -> MeanVariance:
    """Return the statistics of the shifted numeric features and targets."""
    return of_terms(chunk, terms.at_degree(1), shift)


def of_targets(chunk: Chunk, shift: Floats) -> MeanVariance:
    """Return those of the shifted targets, without reading the features."""
    return _of_arrays(chunk, [], (), shift)


def of_sampled_inputs(chunk: Chunk, terms: Terms, shift: Floats) -> MeanVariance:
    """Estimate those from a few evenly spaced rows."""
    n_rows = len(chunk.rows)
    if n_rows <= SAMPLE_ROWS:
        return of_inputs(chunk, terms, shift)
    try:
        sample = of_inputs(chunk.take(np.arange(SAMPLE_ROWS) * n_rows // SAMPLE_ROWS), terms, shift)
    except DataError:  # report the first bad value, rather than the first that was sampled
        return of_inputs(chunk, terms, shift)
    factor = n_rows / SAMPLE_ROWS
    return MeanVariance(sample.weight * factor, sample.mean, sample.m2 * factor)


def choose_shift(
    terms: Terms, shift: Floats, stats: MeanVariance, strictness: float = 1.0
) -> Floats:
    """Return a shift near the mean, given the statistics about `shift`: that itself, if it is near.

    A new shift has few significant bits, which makes the subtraction exact on gridded data. For a
    constant column it is the constant, which leaves exact zeros.
    """
    n_powered = 0 if terms.is_linear else terms.n_numeric
    chosen = np.empty(len(shift))
    has_moved = kernels.choose_shift(shift, *stats, n_powered, strictness, chosen)
    return chosen if has_moved else shift


def dense_inputs(chunk: Chunk, terms: Terms) -> Ints:
    """Return where the columns of a chunk's `X`, and then its targets, lie among the inputs."""
    features = chunk.sparse.dense_positions if chunk.sparse else np.arange(terms.n_numeric)
    return np.append(features, np.arange(terms.n_numeric, terms.n_inputs))


def _of_arrays(chunk: Chunk, X: list[Array], names: tuple[str, ...], shift: Floats) -> MeanVariance:
    """Return the statistics of some of a chunk's features, and of its targets."""
    schema = Schema(features=names, targets=chunk.schema.targets if chunk.y else ())
    dense = dataclasses.replace(chunk, schema=schema, X=X, sparse=None)
    return of_terms(dense, Terms(schema, TermSpec()), shift)


def _of_sparse(chunk: Chunk, terms: Terms, shift: Floats) -> MeanVariance:
    """Sum the sparse columns about zero, which is near enough, and the others as usual."""
    sparse = chunk.sparse
    assert sparse
    positions = dense_inputs(chunk, terms)
    stats = MeanVariance.empty(terms.n_inputs)
    of_dense = _of_arrays(chunk, chunk.X, chunk.dense_names, shift[positions])
    weights = None if chunk.weight is None else chunk.weights()
    total, squares = sparse.column_sums(chunk.rows, weights)
    if not (is_finite := np.isfinite(squares)).all():
        chunk.refuse(f"column {terms.schema.numeric[is_finite.argmin()]!r}: {TOO_LARGE}")
    weight = len(chunk.rows) if weights is None else weights.sum()
    mean = total / (weight or 1.0)
    stats.mean[: len(mean)] = mean - shift[: len(mean)]
    stats.m2[: len(mean)] = squares - total * mean
    stats.mean[positions] = of_dense.mean
    stats.m2[positions] = of_dense.m2
    return stats._replace(weight=float(weight))
