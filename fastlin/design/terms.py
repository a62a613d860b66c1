"""The terms of a model, in the order that kernels and states share: ones, monomials, factors."""

import collections
import functools
import itertools
from collections.abc import Iterable

import numpy as np

from fastlin.design import polynomial
from fastlin.design.categories import NO_CATEGORIES, Categories
from fastlin.design.factors import Factor, Indicators, factors_of
from fastlin.design.levels import Levels
from fastlin.design.polynomial import Monomial, TermSpec
from fastlin.errors import DataError, TooManyTermsError, option
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.basis import BasisChange
from fastlin.linalg.double_double import DD
from fastlin.runtime import memory
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Schema

NO_TERMS = np.empty(0, np.int64)


class Terms:
    """The columns of the design matrix.

    They are made of shifted inputs. A shift has an entry for each numeric feature and each target.
    """

    factors: tuple[Factor, ...] = ()
    categories: Categories = NO_CATEGORIES
    spans: tuple[range, ...] = ()  # the terms of each factor

    def __init__(
        self, schema: Schema, spec: TermSpec, categories: Categories | None = None
    ) -> None:
        self.schema = schema
        self.spec = spec
        self.n_numeric = len(schema.numeric)
        self.n_targets = len(schema.targets)
        self.n_inputs = self.n_numeric + self.n_targets
        self.n_coef = self.n_dense = spec.n_monomials(self.n_numeric)
        self.n_packed = self.n_dense + self.n_targets  # the rows of a panel that hold data
        if schema.categorical or spec.interactions:
            self.factors = factors_of(schema, spec)
            combinations = (factor.categorical for factor in self.factors)
            self.categories = categories or Categories.start(schema.categorical, combinations)
            sizes = (factor.size(self.categories) for factor in self.factors)
            edges = list(itertools.accumulate(sizes, initial=self.n_dense))
            self.spans = tuple(itertools.starmap(range, itertools.pairwise(edges)))
            self.n_coef = edges[-1]

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Terms, (self.schema, self.spec, self.categories)  # Dask need not send the caches

    @property
    def is_linear(self) -> bool:
        """Whether there are no products of features."""
        return self.spec.degree == 1

    @property
    def tables(self) -> polynomial.Tables:
        """The tables that build the monomials and change their basis."""
        return polynomial.tables(self.spec, self.n_numeric)

    @property
    def levels(self) -> dict[str, Levels]:
        """The levels of each categorical column."""
        return {name: self.categories[name,] for name in self.schema.categorical}

    @property
    def has_many_levels(self) -> bool:
        """Whether a whole matrix over the terms is to be avoided."""
        return self.n_coef - self.n_dense > tuning.FEW_LEVELS

    @property
    def absorbed(self) -> tuple[int, ...]:
        """The factors that are fixed effects."""
        return tuple(range(len(self.factors) - len(self.spec.absorb), len(self.factors)))

    @functools.cached_property
    def dense_names(self) -> list[str]:
        """The names of the ones and the monomials."""
        features = self.schema.numeric

        def name_of(monomial: Monomial) -> str:
            powers = collections.Counter(monomial).items()
            return " ".join(features[j] if n == 1 else f"{features[j]}^{n}" for j, n in powers)

        return ["intercept", *map(name_of, self.spec.monomials(self.n_numeric)[1:])]

    def names(self, terms: Ints) -> list[str]:
        """Return the names of some terms."""
        names = np.array(self.dense_names, object).take(terms, mode="clip")
        for factor, span in zip(self.factors, self.spans, strict=True):
            if (is_own := (span.start <= terms) & (terms < span.stop)).any():
                names[is_own] = factor.term_names(self.categories, terms[is_own] - span.start)
        return names.tolist()

    def name(self, term: int) -> str:
        """Return the name of one term."""
        return self.names(np.array([term]))[0]

    @property
    def input_names(self) -> tuple[str, ...]:
        """The numeric features, then the targets."""
        return self.schema.numeric + self.schema.targets

    def at_degree(self, degree: int) -> Terms:
        """Return the terms up to another degree."""
        if degree == self.spec.degree:
            return self
        return Terms(self.schema, self.spec.at_degree(degree), self.categories)

    def selecting(self, features: tuple[str, ...], spec: TermSpec) -> Terms:
        """Return the terms of some features, with fewer interactions or a lower degree."""
        named = itertools.chain(*spec.absorb, *spec.interactions)
        auxiliary = tuple(name for name in dict.fromkeys(named) if name not in features)
        chosen = Terms(self.schema.selecting(features, auxiliary), spec)
        levels = {columns: self.categories[columns] for columns in chosen.categories.levels}
        return Terms(chosen.schema, spec, Categories(levels))

    def features_of(self, terms: Ints) -> Ints:
        """Return the numeric features that some terms are made of, and those that interact."""
        is_used = np.zeros(self.n_coef, bool)
        is_used[terms] = True
        term, left, right = self.tables.products.T
        for _ in range(self.spec.degree - 1):
            is_used[left[is_used[term]]] = is_used[right[is_used[term]]] = True
        for name in set(itertools.chain(*self.spec.interactions)).intersection(self.schema.numeric):
            is_used[1 + self.schema.numeric.index(name)] = True
        return np.flatnonzero(is_used[1 : 1 + self.n_numeric])

    def monomials_of(self, features: Ints) -> Ints:
        """Return the ones, and the monomials in which no other numeric feature has a part."""
        is_chosen = np.zeros(self.n_numeric)
        is_chosen[features] = 1.0
        return np.flatnonzero(self.powers(is_chosen)[: self.n_dense])

    def of_features(self, features: Ints) -> Terms:
        """Return those terms, and all the factors."""
        schema = self.schema
        numeric = schema.numeric
        names = tuple(numeric[k] for k in features.tolist())
        if schema.categorical:
            kept = {*names, *schema.categorical}
            names = tuple(name for name in schema.features if name in kept)
        return Terms(schema.selecting(names, schema.auxiliary), self.spec, self.categories)

    def covering(self, chunk: Chunk) -> Terms:
        """Return the terms with every level that has weight in a chunk. They may be these."""
        if not self.factors:
            return self
        if (known := self._known_indicators(chunk)) and not known.absent_rows(chunk):
            return self
        categories, codes = self.categories.covering(chunk)
        chunk.cache["indicators"] = Indicators.of(chunk, self.factors, categories, codes)
        return self._with(categories)

    def indicators(self, chunk: Chunk) -> Indicators:
        """Return where a chunk's rows lie in the factors."""
        if known := self._known_indicators(chunk):
            return known
        codes = self.categories.find(chunk)
        chunk.cache["indicators"] = found = Indicators.of(
            chunk, self.factors, self.categories, codes
        )
        return found

    def merge(self, other: Terms) -> Terms:
        """Return the terms with another's levels too. They may be these."""
        return self._with(self.categories.merge(other.categories)) if self.factors else self

    def dense_positions_in(self, other: Terms) -> Ints:
        """Return where the ones and monomials are among another's, whatever the features' order."""
        position = {key: k for k, key in enumerate(other._monomial_keys())}
        return np.array([position[key] for key in self._monomial_keys()], np.int64)

    def terms_of(self, factors: Iterable[int]) -> Ints:
        """Return the terms of some factors."""
        spans = (self.spans[f] for f in factors)
        return np.concatenate([NO_TERMS, *(np.arange(span.start, span.stop) for span in spans)])

    def in_order(self, factor: int) -> Ints:
        """Return a factor's terms, in the order in which the user sees them."""
        return self.spans[factor].start + self.factors[factor].in_order(self.categories)

    def reported(self, references: Ints = NO_TERMS) -> Ints:
        """Return the terms as the user sees them: the columns in order, powers, and interactions.

        The ones are left out, and so are fixed effects and `references`.
        """
        if not self.factors:
            return np.arange(1, self.n_coef)
        shown = range(len(self.factors) - len(self.absorbed))
        of_factors = {self.factors[f].columns: self.in_order(f) for f in shown}
        numeric = itertools.count(1)
        features = [
            of_factors.pop((name,)) if name in self.schema.categorical else [next(numeric)]
            for name in self.schema.features
        ]
        powers = np.arange(1 + self.n_numeric, self.n_dense)
        order = np.concatenate([*features, powers, *of_factors.values()])
        return self.without(order, references)

    def without(self, terms: Ints, others: Ints) -> Ints:
        """Return some terms in their order, less any among others."""
        is_left = np.ones(self.n_coef, bool)
        is_left[others] = False
        return terms[is_left[terms]]

    def powers(self, features: Floats) -> Floats:
        """Return every term's value where the numeric features have these, and all else is 1."""
        values = np.ones(self.n_coef)
        values[1 : 1 + self.n_numeric] = features
        for term, left, right in self.tables.products:
            values[term] = values[left] * values[right]
        return values

    def shifting(self, old: Floats | float, new: Floats | float) -> BasisChange:
        """Return the change from terms in `features - old` to terms in `features - new`."""
        return BasisChange(self.tables.shift_steps, DD.difference(old, new))

    def vanishing_at(self, origin: Floats, shift: Floats) -> BasisChange:
        """Return the change from terms in `features - shift` to terms that are zero at `origin`.

        Only one factor of each monomial moves, so the basis stays well-conditioned.
        """
        return BasisChange(self.tables.origin_steps, DD.difference(shift, origin))

    def require_room(self, n_bytes: int) -> None:
        """Refuse a model whose state would not fit in memory."""
        if memory.fits(n_bytes):
            return
        error: type[DataError] = TooManyTermsError
        if self.n_coef > 2 * self.n_dense:
            error = DataError
            span, widest = max(zip(self.spans, self.factors, strict=True), key=lambda x: len(x[0]))
            remedy = f"Column {widest.name!r} has {len(span):,} levels: group them, or leave it out"
        elif not self.is_linear:
            remedy = (
                f"Lower the degree, pass {option('interaction_only', True)}, or use fewer features"
            )
        else:
            remedy = "Use fewer features or targets"
        raise error(
            f"a model of {self.n_coef - 1:,} terms needs {memory.in_gigabytes(n_bytes)} of "
            f"memory, and there is {memory.in_gigabytes(memory.capacity())}. {remedy}. "
            "GDRegressor needs memory only in proportion to the terms"
        )

    def _with(self, categories: Categories) -> Terms:
        return self if categories is self.categories else Terms(self.schema, self.spec, categories)

    def _known_indicators(self, chunk: Chunk) -> Indicators | None:
        known = chunk.cache.get("indicators")
        is_same = known and known.categories is self.categories and known.factors == self.factors
        return known if is_same else None

    def _monomial_keys(self) -> list[tuple[str, ...]]:
        features = self.schema.numeric
        monomials = self.spec.monomials(self.n_numeric)
        return [tuple(sorted(features[j] for j in each)) for each in monomials]
