"""The terms of a model, and their order: ones, monomials, indicators, then the targets."""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from fastlin.errors import DataError, listing
from fastlin.kernels.jit import Floats, Ints
from fastlin.linalg.basis import BasisChange
from fastlin.linalg.double_double import DD
from fastlin.runtime import memory
from fastlin.sources.chunk import Chunk
from fastlin.sources.schema import Label, Schema

Monomial = tuple[int, ...]  # the features multiplied, in order, with repeats
Levels = Mapping[str, tuple[Label, ...]]
MAX_DEGREE = 64


class Expansion(NamedTuple):
    """How the terms derive from the inputs, which are the numeric features and the targets."""

    inputs: Ints  # the term that each input is
    products: Ints  # a term, and the two that it is the product of
    shift_steps: Ints
    anchor_steps: Ints


class Terms:
    """The layout that moments and coefficients share."""

    def __init__(
        self, schema: Schema, degree: int, interaction_only: bool, levels: Levels | None = None
    ) -> None:
        self.schema, self.degree, self.interaction_only = schema, degree, interaction_only
        self.levels = {
            name: fixed or (levels or {}).get(name, ())
            for name, fixed in schema.categorical.items()
        }
        self.n_numeric, self.n_targets = len(schema.numeric), len(schema.targets)
        if interaction_only:
            self.n_dense = sum(math.comb(self.n_numeric, d) for d in range(degree + 1))
        else:
            self.n_dense = math.comb(self.n_numeric + degree, degree)
        self.n_coef = self.n_dense + sum(map(len, self.levels.values()))
        self.size = self.n_coef + self.n_targets
        self.n_inputs = self.n_numeric + self.n_targets  # the columns that have a shift
        self.n_packed = self.n_dense + self.n_targets  # all but the indicators

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Terms, (self.schema, self.degree, self.interaction_only, self.levels)

    @property
    def expansion(self) -> Expansion:
        """The tables that build the terms and change their basis."""
        return _expansion(
            self.n_numeric, self.degree, self.interaction_only, self.n_coef, self.n_targets
        )

    @functools.cached_property
    def slots(self) -> dict[str, dict[Label, int]]:
        """The term of each level of each categorical column."""
        terms = itertools.count(self.n_dense)
        return {
            name: {label: next(terms) for label in labels} for name, labels in self.levels.items()
        }

    @functools.cached_property
    def names(self) -> list[str]:
        """The name of every term."""
        features = self.schema.numeric

        def name_of(monomial: Monomial) -> str:
            powers = collections.Counter(monomial).items()
            return " ".join(features[j] + f"^{power}" * (power > 1) for j, power in powers)

        monomials = map(name_of, _monomials(self.n_numeric, self.degree, self.interaction_only))
        indicators = [
            f"{name}[{label}]" for name, labels in self.levels.items() for label in labels
        ]
        return ["intercept", *monomials, *indicators, *self.schema.targets]

    @property
    def input_names(self) -> tuple[str, ...]:
        """The numeric features, then the targets."""
        return self.schema.numeric + self.schema.targets

    def keys(self) -> list[object]:
        """Return what identifies each term in any layout, whatever the order of the features."""
        features = self.schema.numeric
        monomials = _monomials(self.n_numeric, self.degree, self.interaction_only)
        indicators = [
            ("level", name, label) for name, labels in self.levels.items() for label in labels
        ]
        products = [("product", *sorted(features[j] for j in monomial)) for monomial in monomials]
        return ["ones", *products, *indicators, *(("target", name) for name in self.schema.targets)]

    def positions_in(self, other: Terms) -> Ints:
        """Return where each of these terms is in another layout, or -1."""
        position = {key: k for k, key in enumerate(other.keys())}
        return np.array([position.get(key, -1) for key in self.keys()], np.int64)

    def with_levels(self, found: Mapping[str, Iterable[Label]]) -> Terms:
        """Return the layout with these levels added. If none is new, that is this very one."""
        levels = dict(self.levels)
        for name, labels in found.items():
            if new := set(labels).difference(levels[name]):
                if self.schema.categorical[name]:
                    raise DataError(
                        f"column {name!r} has the level {listing(sorted(map(str, new)))}, "
                        "which was not declared"
                    )
                levels[name] = tuple(sorted(new.union(levels[name]), key=_numbers_first))
        if levels == self.levels:
            return self
        return Terms(self.schema, self.degree, self.interaction_only, levels)

    def covering(self, chunk: Chunk) -> Terms:
        """Return the layout with every level that has weight in the chunk."""
        if not self.levels:
            return self
        weights = None if chunk.weight is None else chunk.weights() != 0
        found = {}
        for name, (indices, labels, _) in zip(self.levels, chunk.categories, strict=True):
            present = np.flatnonzero(np.bincount(chunk.in_use(indices), weights))
            found[name] = [labels[k] for k in present]
        return self.with_levels(found)

    def with_coefficients(self, drop_first: bool) -> Ints:
        """Return the ones and every other term that has a coefficient, unlike a reference level."""
        terms = np.arange(self.n_coef)
        if drop_first and self.levels:
            references = [min(slots.values(), default=-1) for slots in self.slots.values()]
            return np.setdiff1d(terms, references)
        return terms

    def powers(self, features: Floats) -> Floats:
        """Return every term's value where the numeric features have these, and all else is 1."""
        values = np.ones(self.size)
        values[1 : 1 + self.n_numeric] = features
        for term, parent, feature in self.expansion.products:
            values[term] = values[parent] * values[feature]
        return values

    def shifting(self, old: Floats | float, new: Floats | float) -> BasisChange:
        """Return the change from terms in `inputs - old` to terms in `inputs - new`."""
        return BasisChange(self.expansion.shift_steps, DD.difference(old, new))

    def anchoring(self, shift: Floats, origin: Floats) -> BasisChange:
        """Return the change from terms in `inputs - shift` to terms that vanish at `origin`.

        Only one factor of each monomial moves, so the basis stays well-conditioned.
        """
        return BasisChange(self.expansion.anchor_steps, DD.difference(shift, origin))

    def require_degree(self, degree: int, interaction_only: bool) -> None:
        """Refuse to combine with terms of another expansion."""
        if (degree, interaction_only) != (self.degree, self.interaction_only):
            raise DataError(
                f"the earlier rows were taken with degree={self.degree} and "
                f"interaction_only={self.interaction_only}, which cannot change without a new fit"
            )

    def require_room(self, n_bytes: int) -> None:
        """Refuse a model whose state would not fit in memory."""
        if memory.fits(n_bytes):
            return
        widest = max(self.levels, key=lambda name: len(self.levels[name]), default="")
        if self.n_coef > 2 * self.n_dense:
            remedy = (
                f"Column {widest!r} has {len(self.levels[widest]):,} levels: group them, "
                "or leave it out"
            )
        elif self.degree > 1:
            remedy = "Lower the degree, set interaction_only=True, or use fewer features"
        else:
            remedy = "Use fewer features or targets"
        raise DataError(
            f"a model of {self.n_coef - 1:,} terms needs {memory.in_gigabytes(n_bytes)} of "
            f"memory, and there is {memory.in_gigabytes(memory.capacity())}. {remedy}. "
            "GDRegressor needs memory only in proportion to the terms"
        )


def _numbers_first(label: Label) -> tuple[bool, Label]:
    return isinstance(label, str), label


def _monomials(n_features: int, degree: int, interaction_only: bool) -> list[Monomial]:
    choose = itertools.combinations if interaction_only else itertools.combinations_with_replacement
    return [monomial for d in range(1, degree + 1) for monomial in choose(range(n_features), d)]


@functools.lru_cache(32)
def _expansion(
    n_features: int, degree: int, interaction_only: bool, n_coef: int, n_targets: int
) -> Expansion:
    inputs = np.r_[1 : 1 + n_features, n_coef : n_coef + n_targets]
    linear = np.column_stack([inputs, np.zeros_like(inputs), np.arange(len(inputs))])
    if degree == 1:
        return Expansion(inputs, np.empty((0, 3), np.int64), linear, linear)
    monomials = [(), *_monomials(n_features, degree, interaction_only)]
    term = {monomial: k for k, monomial in enumerate(monomials)}
    products = [(k, term[m[:-1]], 1 + m[-1]) for m, k in term.items() if len(m) > 1]
    # Horner's shift, a feature at a time: sweep r updates its powers from r up, highest first.
    sweeps = sorted(
        (j, m[:i].count(j), -k, term[m[:i] + m[i + 1 :]])
        for m, k in term.items()
        for i, j in enumerate(m)
    )
    shift_steps = [(-k, source, j) for j, _, k, source in sweeps] + linear[n_features:].tolist()
    anchor_steps = [(k, parent, feature - 1) for k, parent, feature in products[::-1]]
    tables = products, shift_steps, anchor_steps + linear.tolist()
    return Expansion(inputs, *(np.array(table, np.int64).reshape(-1, 3) for table in tables))
