"""What an iterative solver keeps of the data: levels, counts, means and variances."""

import dataclasses
from dataclasses import dataclass

import numpy as np

from fastlin.design.polynomial import TermSpec
from fastlin.design.terms import Terms
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source, require_rows
from fastlin.stats import mean_variance
from fastlin.stats.mean_variance import MeanVariance


@dataclass(frozen=True, eq=False)
class DataSummary:
    """A state whose size is in proportion to the terms."""

    terms: Terms
    inputs: MeanVariance  # of the numeric features and the targets
    factor_squares: Floats  # each factor's weighted sum of squares, over all its levels
    n_rows: int = 0  # of positive weight
    n_dropped: int = 0
    n_values: float = 0.0  # of the numeric features, that the pass which made it has read

    @staticmethod
    def empty(terms: Terms, term_bytes: int = tuning.DESCENT_BYTES_PER_TERM) -> DataSummary:
        """Return the summary of no rows, if the solver has room for each term and target."""
        terms.require_room(term_bytes * terms.n_coef * terms.n_targets)
        return DataSummary(terms, MeanVariance.empty(terms.n_inputs), np.zeros(len(terms.factors)))

    def update_counts(self, chunk: Chunk) -> DataSummary:
        """Return the summary with a chunk's levels and counts added, without reading `X`."""
        terms = self.terms.covering(chunk)
        return DataSummary(
            terms=terms,
            inputs=self.inputs,
            factor_squares=self.factor_squares + factor_squares(chunk, terms),
            n_rows=self.n_rows + len(chunk.with_weight().rows),
            n_dropped=self.n_dropped + chunk.n_dropped,
        )

    def update(self, chunk: Chunk) -> DataSummary:
        """Return the summary with a chunk added."""
        counted = self.update_counts(chunk)
        inputs = mean_variance.of_inputs(chunk, counted.terms, np.zeros(self.terms.n_inputs))
        width = chunk.sparse.mean_entries if chunk.sparse else self.terms.n_numeric
        n_values = self.n_values + width * len(chunk.rows)
        return dataclasses.replace(counted, inputs=self.inputs.merge(inputs), n_values=n_values)

    def merge(self, other: DataSummary) -> DataSummary:
        """Return the summary of both sets of rows."""
        return DataSummary(
            terms=self.terms.merge(other.terms),
            inputs=self.inputs.merge(other.inputs),
            factor_squares=self.factor_squares + other.factor_squares,
            n_rows=self.n_rows + other.n_rows,
            n_dropped=self.n_dropped + other.n_dropped,
            n_values=self.n_values + other.n_values,
        )

    def even_level_squares(self) -> Floats:
        """Return the mean square of each level's term, if each factor's levels were alike."""
        sizes = [len(span) for span in self.terms.spans]
        of_factors = np.where(
            self.factor_squares > 0, self.factor_squares / self.inputs.weight, 1.0
        )
        return (of_factors / np.maximum(sizes, 1)).repeat(sizes)


def summarise(
    source: Source, spec: TermSpec, term_bytes: int = tuning.DESCENT_BYTES_PER_TERM
) -> DataSummary:
    """Return the summary of a source, which must have rows."""
    return require_rows(
        source.accumulate(lambda schema: DataSummary.empty(Terms(schema, spec), term_bytes))
    )


def factor_squares(chunk: Chunk, terms: Terms) -> Floats:
    """Return each factor's weighted sum of squares on the rows in use."""
    if not terms.factors:
        return np.zeros(0)
    indicators = terms.indicators(chunk)
    indicators.require_finite(chunk)
    weights = chunk.weights()
    squares = (1.0 if each is None else chunk.in_use(each) ** 2 for each in indicators.values)
    return np.array([(weights * each).sum() for each in squares])


@dataclass(frozen=True, eq=False)
class MonomialSummary:
    """The means and variances of the shifted monomials and targets."""

    terms: Terms
    shift: Floats
    stats: MeanVariance

    @staticmethod
    def empty(terms: Terms, shift: Floats) -> MonomialSummary:
        """Return the summary of no rows."""
        return MonomialSummary(terms, shift, MeanVariance.empty(terms.n_packed - 1))

    def update(self, chunk: Chunk) -> MonomialSummary:
        """Return the summary with a chunk added."""
        added = mean_variance.of_terms(chunk, self.terms, self.shift)
        return dataclasses.replace(self, stats=self.stats.merge(added))

    def merge(self, other: MonomialSummary) -> MonomialSummary:
        """Return the summary of both sets of rows."""
        return dataclasses.replace(self, stats=self.stats.merge(other.stats))
