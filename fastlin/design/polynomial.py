"""Which products of the numeric features are terms, and the tables that build and shift them."""

import functools
import math
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np

from fastlin.errors import DataError
from fastlin.kernels.jit import Ints

Monomial = tuple[int, ...]  # the features multiplied, in order, with repeats
MAX_DEGREE = 64


class TermSpec(NamedTuple):
    """The terms to make: those of scikit-learn's `PolynomialFeatures`, and any of named columns."""

    degree: int = 1
    interaction_only: bool = False
    interactions: tuple[tuple[str, ...], ...] = ()
    absorb: tuple[tuple[str, ...], ...] = ()

    def __str__(self) -> str:
        settings = [f"degree={self.degree}", f"interaction_only={self.interaction_only}"]
        if self.interactions:
            settings.append(f"interactions={list(self.interactions)}")
        if self.absorb:
            settings.append(f"absorb={[as_given(columns) for columns in self.absorb]}")
        return " and ".join(settings)

    def at_degree(self, degree: int) -> TermSpec:
        """Return the same kind of terms, up to another degree."""
        return self._replace(degree=degree)

    def n_monomials(self, n_features: int) -> int:
        """Return the number of monomials, the constant among them."""
        if self.interaction_only:
            return sum(math.comb(n_features, d) for d in range(self.degree + 1))
        return math.comb(n_features + self.degree, self.degree)

    def monomials(self, n_features: int) -> list[Monomial]:
        """Return the monomials, from the constant up."""
        choose = combinations if self.interaction_only else combinations_with_replacement
        return [each for d in range(self.degree + 1) for each in choose(range(n_features), d)]

    def require_same(self, other: TermSpec) -> None:
        """Refuse to add rows with other terms."""
        if other != self:
            raise DataError(
                f"the earlier rows were taken with {self}, which cannot change without a new fit"
            )


def as_given(columns: tuple[str, ...]) -> str | tuple[str, ...]:
    """Return a fixed effect as the user spells it: one name, or a tuple of several."""
    return columns[0] if len(columns) == 1 else columns


class Tables(NamedTuple):
    """How the monomials derive from the features. `BasisChange` explains the steps."""

    products: Ints  # a term, and the two that it is the product of
    shift_steps: Ints
    origin_steps: Ints


@functools.lru_cache(32)
def tables(spec: TermSpec, n_features: int) -> Tables:
    """Return the tables for so many features."""
    features = np.arange(n_features)
    linear_steps = np.column_stack([1 + features, np.zeros_like(features), features])
    if spec.degree == 1:
        return Tables(_table([]), linear_steps, linear_steps)
    term = {monomial: k for k, monomial in enumerate(spec.monomials(n_features))}
    products = [(k, term[each[:-1]], 1 + each[-1]) for each, k in term.items() if len(each) > 1]
    origin_steps = [(k, parent, last_term - 1) for k, parent, last_term in reversed(products)]
    return Tables(
        products=_table(products),
        shift_steps=_table(_horner_steps(term)),
        origin_steps=_table(origin_steps + linear_steps.tolist()),
    )


def _horner_steps(term: dict[Monomial, int]) -> list[tuple[int, int, int]]:
    """Shift a feature at a time. Its sweep `r` updates its powers from `r` up, highest first."""
    ranked = []
    for monomial, k in term.items():
        for i, feature in enumerate(monomial):
            sweep = monomial[:i].count(feature)
            without_it = term[monomial[:i] + monomial[i + 1 :]]
            ranked.append(((feature, sweep, -k), (k, without_it, feature)))
    return [step for _, step in sorted(ranked)]


def _table(rows: list[tuple[int, int, int]]) -> Ints:
    return np.array(rows, np.int64).reshape(-1, 3)
