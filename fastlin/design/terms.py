"""The terms of a model, in the order that kernels and states share: ones, monomials, indicators."""

from __future__ import annotations

import collections
import functools
import itertools
from collections.abc import Collection, Hashable, Mapping

import numpy as np

from fastlin.design import polynomial
from fastlin.design.levels import Levels
from fastlin.design.polynomial import Monomial, TermSpec
from fastlin.errors import DataError, option
from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.basis import BasisChange
from fastlin.linalg.double_double import DD
from fastlin.runtime import memory
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Label, Schema


class Terms:
    """The columns of the design matrix.

    They are made of shifted inputs. A shift has an entry for each numeric feature and each target.
    """

    def __init__(
        self, schema: Schema, spec: TermSpec, levels: Mapping[str, Levels] | None = None
    ) -> None:
        self.schema = schema
        self.spec = spec
        self.levels = {
            name: levels[name] if levels else Levels.start(declared)
            for name, declared in schema.categorical.items()
        }
        self.n_numeric = len(schema.numeric)
        self.n_targets = len(schema.targets)
        self.n_inputs = self.n_numeric + self.n_targets
        self.n_dense = spec.n_monomials(self.n_numeric)
        self.n_coef = self.n_dense + sum(map(len, self.levels.values()))
        self.n_packed = self.n_dense + self.n_targets  # the rows of a panel that hold data

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Terms, (self.schema, self.spec, self.levels)  # Dask need not send the caches

    @property
    def is_linear(self) -> bool:
        """Whether there are no products of features."""
        return self.spec.degree == 1

    @property
    def tables(self) -> polynomial.Tables:
        """The tables that build the monomials and change their basis."""
        return polynomial.tables(self.spec, self.n_numeric)

    @functools.cached_property
    def indicators(self) -> dict[str, dict[Label, int]]:
        """The term of each level of each categorical column."""
        terms = itertools.count(self.n_dense)
        return {
            name: {label: next(terms) for label in levels} for name, levels in self.levels.items()
        }

    @functools.cached_property
    def names(self) -> list[str]:
        """The name of every term."""
        features = self.schema.numeric

        def name_of(monomial: Monomial) -> str:
            powers = collections.Counter(monomial).items()
            return " ".join(features[j] if n == 1 else f"{features[j]}^{n}" for j, n in powers)

        monomials = map(name_of, self.spec.monomials(self.n_numeric)[1:])
        levels = [f"{name}[{label}]" for name, levels in self.levels.items() for label in levels]
        return ["intercept", *monomials, *levels]

    @property
    def input_names(self) -> tuple[str, ...]:
        """The numeric features, then the targets."""
        return self.schema.numeric + self.schema.targets

    def at_degree(self, degree: int) -> Terms:
        """Return the terms up to another degree."""
        if degree == self.spec.degree:
            return self
        return Terms(self.schema, self.spec.at_degree(degree), self.levels)

    def covering(self, chunk: Chunk) -> Terms:
        """Return the terms with every level that has weight in a chunk. They may be these."""
        if not self.levels:
            return self
        has_weight = None if chunk.weight is None else chunk.weights() != 0
        levels = {}
        for (name, known), column in zip(self.levels.items(), chunk.categories, strict=True):
            present = np.flatnonzero(np.bincount(chunk.in_use(column.indices), has_weight))
            labels = [column.labels[k] for k in present.tolist()]
            levels[name] = known.including(labels, column.order, name)
        return self._with_levels(levels)

    def merge(self, other: Terms) -> Terms:
        """Return the terms with another's levels too. They may be these."""
        levels = {name: mine.merge(other.levels[name], name) for name, mine in self.levels.items()}
        return self._with_levels(levels)

    def positions_in(self, other: Terms) -> Ints:
        """Return where each of these terms is among others, or -1."""
        position = {key: k for k, key in enumerate(other._keys())}
        return np.array([position.get(key, -1) for key in self._keys()], np.int64)

    def first_levels(self, columns: Collection[str]) -> list[int]:
        """Return the term of the first level of each of some categorical columns."""
        return [min(self.indicators[name].values()) for name in columns if self.indicators[name]]

    def reported(self, references: Collection[str] = ()) -> Ints:
        """Return the terms as the user sees them: in the order of the columns, with powers last.

        The ones are left out, and so is the first level of each column in `references`.
        """
        if not self.levels:
            return np.arange(1, self.n_coef)
        numeric = itertools.count(1)
        order: list[int] = []
        for name in self.schema.features:
            if name in self.levels:
                indicators = list(self.indicators[name].values())
                order += indicators[1:] if name in references else indicators
            else:
                order.append(next(numeric))
        return np.array([*order, *range(1 + self.n_numeric, self.n_dense)], np.int64)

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
        if self.n_coef > 2 * self.n_dense:
            widest = max(self.levels, key=lambda name: len(self.levels[name]))
            remedy = (
                f"Column {widest!r} has {len(self.levels[widest]):,} levels: group them, "
                "or leave it out"
            )
        elif not self.is_linear:
            remedy = (
                f"Lower the degree, pass {option('interaction_only', True)}, or use fewer features"
            )
        else:
            remedy = "Use fewer features or targets"
        raise DataError(
            f"a model of {self.n_coef - 1:,} terms needs {memory.in_gigabytes(n_bytes)} of "
            f"memory, and there is {memory.in_gigabytes(memory.capacity())}. {remedy}. "
            "GDRegressor needs memory only in proportion to the terms"
        )

    def _with_levels(self, levels: dict[str, Levels]) -> Terms:
        is_same = all(levels[name] is mine for name, mine in self.levels.items())
        return self if is_same else Terms(self.schema, self.spec, levels)

    def _keys(self) -> list[Hashable]:
        """Return what identifies each term, whatever the order of the features."""
        features = self.schema.numeric
        monomials = self.spec.monomials(self.n_numeric)
        products = [("product", *sorted(features[j] for j in each)) for each in monomials]
        levels = [("level", name, label) for name, each in self.levels.items() for label in each]
        return [*products, *levels]
