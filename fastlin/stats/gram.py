"""The state of an exact fit: sums of products of shifted terms, in double-double."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import DataError, listing
from fastlin.kernels.jit import Floats
from fastlin.linalg.double_double import DD
from fastlin.stats.mean_variance import MeanVariance, choose_shift

COPIES = 6  # of the matrix, at the height of an update or a solve


@dataclass(eq=False, slots=True)
class Gram:
    """`sums = Z.T @ W @ Z`, where `Z` holds the terms of `inputs - shift`. It is never modified.

    Products of two different targets are not kept.
    """

    terms: Terms
    shift: Floats
    sums: DD
    epsilon: Floats  # the rounding error of each numeric feature, as it was given
    n_rows: int = 0  # of positive weight
    n_dropped: int = 0
    headroom: float | None = None  # by what factor the fast tile's error is tolerable, if known

    @staticmethod
    def empty(terms: Terms) -> Gram:
        """Return the state for no rows."""
        require_room(terms)
        shift = np.zeros(terms.n_inputs)
        return Gram(terms, shift, DD.zeros(terms.size, terms.size), np.zeros(terms.n_numeric))

    @property
    def weight(self) -> float:
        """The total weight."""
        return float(self.sums.parts[0, 0, 0])

    @property
    def is_easy(self) -> bool:
        """Whether the fast tile is known to be enough."""
        return self.headroom is not None and self.headroom >= 1

    @property
    def is_hard(self) -> bool:
        """Whether the last check called for the precise tile."""
        return self.headroom is not None and self.headroom < 1

    def spread(self) -> MeanVariance:
        """Return the statistics of the inputs, about the shift."""
        inputs, hi = self.terms.expansion.inputs, self.sums.hi
        totals = hi[0][inputs]
        mean = totals / (self.weight or 1.0)
        return MeanVariance(self.weight, mean, hi.diagonal()[inputs] - mean * totals)

    def rebased(self, shift: Floats) -> Gram:
        """Return the same sums about another shift."""
        if shift is self.shift or (shift == self.shift).all():
            return self
        change = self.terms.shifting(self.shift, shift)
        sums = change.of_moments(self.sums) if self.weight else self.sums
        return dataclasses.replace(self, shift=shift, sums=sums, headroom=None)

    def arranged(self, terms: Terms) -> Gram:
        """Return the sums in another layout: a subset or reordering, or one with more levels."""
        if terms is self.terms:
            return self
        if not self.n_rows:
            return dataclasses.replace(Gram.empty(terms), n_dropped=self.n_dropped)
        require_room(terms)
        positions = terms.positions_in(self.terms)
        sums, absent = self.sums.submatrix(positions), positions < 0
        sums.parts[:, absent] = sums.parts[:, :, absent] = 0.0
        inputs = np.searchsorted(self.terms.expansion.inputs, positions[terms.expansion.inputs])
        epsilon = self.epsilon[inputs[: terms.n_numeric]]
        return Gram(terms, self.shift[inputs], sums, epsilon, self.n_rows, self.n_dropped)

    def at_degree(self, degree: int) -> Gram:
        """Return the sums for the monomials up to a lower degree."""
        old = self.terms
        if degree == old.degree:
            return self
        return self.arranged(Terms(old.schema, degree, old.interaction_only, old.levels))

    def __add__(self, other: Gram) -> Gram:
        left, right = self._aligned_with(other)
        light, heavy = sorted((left, right), key=lambda gram: gram.weight)
        pooled = heavy.spread().pooled(light.spread().moved(light.shift - heavy.shift))
        shift = choose_shift(left.terms, heavy.shift, pooled)
        sums = left.rebased(shift).sums + right.rebased(shift).sums
        epsilon = np.maximum(left.epsilon, right.epsilon)
        counts = left.n_rows + right.n_rows, left.n_dropped + right.n_dropped
        return Gram(left.terms, shift, sums, epsilon, *counts)

    def _aligned_with(self, other: Gram) -> tuple[Gram, Gram]:
        mine, theirs = self.terms, other.terms
        mine.require_degree(theirs.degree, theirs.interaction_only)
        ours, others = mine.schema, theirs.schema
        if ours == others and mine.levels == theirs.levels:
            return self, other
        if ours.named and others.named and (odd := set(ours.features) ^ set(others.features)):
            raise DataError(f"cannot merge: only one side has the columns {listing(sorted(odd))}")
        if len(ours.features) != len(others.features):
            raise DataError(
                f"cannot merge moments of {len(ours.features)} and {len(others.features)} features"
            )
        # Give the other side these names wherever columns match by position.
        targets = dict(
            zip(ours.target_order(others.targets, strict=True), ours.targets, strict=True)
        )
        features = others.features if ours.named and others.named else ours.features
        if odd := set(ours.categorical) ^ set(others.categorical):
            raise DataError(f"cannot merge: {listing(sorted(odd))} is categorical on only one side")
        schema = dataclasses.replace(
            others, features=features, targets=tuple(targets[k] for k in sorted(targets))
        )
        renamed = dataclasses.replace(
            other, terms=Terms(schema, mine.degree, mine.interaction_only, theirs.levels)
        )
        terms = mine.with_levels(theirs.levels)
        return self.arranged(terms), renamed.arranged(terms)


def require_room(terms: Terms, n_states: int = 1) -> None:
    """Refuse, before anything large is built, a model whose moments would not fit in memory."""
    terms.require_room((COPIES + n_states - 1) * 16 * terms.size**2)
