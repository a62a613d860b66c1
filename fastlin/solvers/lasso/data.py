"""What the lasso needs of the data: all the terms' correlations, and the moments of some."""

import abc
import functools
from typing import NamedTuple

import numpy as np

from fastlin.design.operator import NormalProduct
from fastlin.design.polynomial import TermSpec
from fastlin.errors import DataError, option
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.double_double import DD
from fastlin.model.objective import Objective
from fastlin.model.penalty import Norm
from fastlin.solvers.lasso.quadratic import Quadratic
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source, require_rows
from fastlin.stats.gram import Gram
from fastlin.stats.mean_variance import MeanVariance, choose_shift
from fastlin.stats.summary import DataSummary, summarise

ROUNDING = 1e-12  # of a correlation in float64, relative to the norms of its two columns


class Data(abc.ABC):
    """The data of one fit. Coefficients are as in `Quadratic`, unless they are called shifted."""

    def __init__(
        self, seen: Gram | DataSummary, shift: Floats, inputs: MeanVariance, objective: Objective
    ) -> None:
        self.seen = seen
        self.terms = seen.terms
        self.shift = shift
        self.inputs = inputs  # about the shift
        self.objective = objective
        self.norm = objective.penalty.norm(self.terms, shift, lambda: inputs)
        self.references = objective.references(self.terms)
        self.unknowns = self.terms.without(np.arange(1, self.terms.n_coef), self.references)

    @property
    @abc.abstractmethod
    def is_small(self) -> bool:
        """Whether the moments of all the terms are at hand."""

    @abc.abstractmethod
    def quadratic(self, unknowns: Ints) -> Quadratic:
        """Return the problem in some of the terms, given in order."""

    @abc.abstractmethod
    def _products(self, shifted: DD, target: int) -> DD:
        """Return the shifted terms' products with the residuals of each row of coefficients."""

    def shifted(self, coef: DD, targets: Ints) -> DD:
        """Return coefficients of the shifted terms, for each row's shifted target."""
        shifted = self.terms.shifting(self.shift, self.norm.origin).back(coef)
        return shifted.plus_first_column(-self.shift[self.terms.n_numeric :][targets])

    def correlations(self, coef: DD, target: int) -> Floats:
        """Return the terms' products with the residuals, over each term's scale in the penalty."""
        products = self._products(self.shifted(coef, np.full(len(coef), target)), target)
        if self.objective.fit_intercept:
            products.parts[:, :, 0] = 0.0  # only rounding, which the offsets would magnify
        correlations = self.terms.shifting(self.shift, self.norm.origin).of_terms(products).hi
        pull = correlations if self.objective.positive else np.abs(correlations)
        return pull[:, self.unknowns] / self.norm.scale[self.unknowns]

    def intercept_only(self, target: int) -> DD:
        """Return the fit with no term."""
        coef = DD.zeros(1, self.terms.n_coef)
        if self.objective.fit_intercept:
            column = self.terms.n_numeric + target
            coef[:, :1] = DD.difference(self.shift[column], -self.inputs.mean[column : column + 1])
        return coef

    def rounding(self, target: int) -> Floats:
        """Estimate the error of `correlations`."""
        sizes = np.sqrt(self.inputs.mean_square)
        of_target = sizes[self.terms.n_numeric + target]
        if not self.objective.fit_intercept:
            of_target += abs(self.shift[self.terms.n_numeric + target])
        return ROUNDING * self.inputs.weight * of_target * self.sizes

    @functools.cached_property
    def sizes(self) -> Floats:
        """Roughly the root mean square of each unknown's term, over its scale in the penalty."""
        terms = self.terms
        sizes = terms.powers(np.sqrt(self.inputs.mean_square[: terms.n_numeric]))
        sizes[0] = not self.objective.fit_intercept
        sizes = terms.shifting(self.shift, self.norm.origin).absolute().of_terms(DD.of(sizes)).hi[0]
        return sizes[self.unknowns] / self.norm.scale[self.unknowns]


class OfMoments(Data):
    """Data whose moments are known. Only with many levels is a whole matrix to be avoided."""

    def __init__(self, gram: Gram, objective: Objective) -> None:
        if gram.terms.absorbed:
            raise DataError(
                f"{option('positive', True)} cannot be used with fixed effects. "
                "Make those columns categorical, which keeps their effects above the first level's"
            )
        super().__init__(require_rows(gram), gram.shift, gram.inputs(), objective)
        self.gram = gram

    @property
    def is_small(self) -> bool:
        """Whether the moments of all the terms are at hand."""
        return not self.terms.has_many_levels

    def quadratic(self, unknowns: Ints) -> Quadratic:
        """Return the problem in some of the terms, given in order."""
        return Quadratic(self.gram, self.objective, self.norm, unknowns)

    def _products(self, shifted: DD, target: int) -> DD:
        return -self.gram.times(shifted) + self.gram.xty()[target : target + 1]


class OfRows(Data):
    """Data that is read again for each question, in memory that grows only with the terms."""

    is_small = False

    def __init__(self, source: Source, spec: TermSpec, objective: Objective) -> None:
        summary = summarise(source, spec, tuning.CG_BYTES_PER_TERM)
        terms = summary.terms
        summary.inputs.require_range(terms.input_names)
        shift = choose_shift(terms, np.zeros(terms.n_inputs), summary.inputs)
        super().__init__(summary, shift, summary.inputs.moved(-shift), objective)
        self.source = source

    def quadratic(self, unknowns: Ints) -> Quadratic:
        """Return the problem in some of the terms, from the moments of the features in them."""
        terms = self.terms
        features = terms.features_of(unknowns)
        narrow = terms.of_features(features)
        moments = self.source.accumulate(lambda _: _SomeFeatures(Gram.empty(narrow), features))
        assert moments
        levels = np.arange(terms.n_dense, terms.n_coef)
        positions = np.append(terms.monomials_of(features), levels)
        inputs = np.append(features, np.arange(terms.n_numeric, terms.n_inputs))
        gram = moments.gram
        norm = Norm(narrow, gram.shift, self.norm.origin[inputs], self.norm.scale[positions])
        quadratic = Quadratic(gram, self.objective, norm, np.searchsorted(positions, unknowns))
        return quadratic.renumbered(unknowns, terms.n_coef)

    def _products(self, shifted: DD, target: int) -> DD:
        """Subtract from the target's own products those of each fit, all in one read."""
        n_targets = self.terms.n_targets
        if len(shifted) == n_targets == 1:
            return DD.of(-self._read(shifted.hi, shifted.hi[:0]))
        sums = self._read(np.zeros((n_targets, self.terms.n_coef)), shifted.hi)
        return DD.of(-sums[target] - sums[n_targets:])

    def _read(self, models: Floats, others: Floats) -> Floats:
        empty = NormalProduct.empty(self.terms, self.shift, models, others)
        return (self.source.accumulate(lambda _: empty) or empty).sums


class _SomeFeatures(NamedTuple):
    """The moments of the factors, and of some of the numeric features."""

    gram: Gram
    features: Ints

    def update(self, chunk: Chunk) -> _SomeFeatures:
        narrow = chunk.of_features(self.gram.terms.schema, self.features)
        return self._replace(gram=self.gram.update(narrow))

    def merge(self, other: _SomeFeatures) -> _SomeFeatures:
        return self._replace(gram=self.gram.merge(other.gram))
