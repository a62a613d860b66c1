"""The state of an exact fit: the moments of the shifted terms.

The fast tile errs by a few epsilons of the diagonal. That is accepted only while the total is so
well-conditioned that no solution can notice. Otherwise the segment is redone with the precise
tile while its rows are still in hand, so one pass always suffices.
"""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass

import numpy as np

from fastlin.design.polynomial import TermSpec
from fastlin.design.terms import Terms
from fastlin.errors import TOO_LARGE
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.kernels.mean_variance import from_sums
from fastlin.linalg.double_double import DD
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source
from fastlin.stats import conditioning
from fastlin.stats.mean_variance import MeanVariance, choose_shift, of_sampled_inputs
from fastlin.stats.products import add_products
from fastlin.stats.sums import Sums

COPIES = 6  # of the sums, at the height of an update or a solve
LARGEST_SUM = 1e280
SHIFT_ATTEMPTS = 6  # each gains at least 26 bits of the mean


@dataclass(eq=False, slots=True)
class Gram:
    """The sums of products of the terms of `inputs - shift`. It is never modified."""

    terms: Terms
    shift: Floats
    sums: Sums
    epsilon: Floats  # the rounding error of each numeric feature, as it was given
    n_rows: int = 0  # of positive weight
    n_dropped: int = 0
    margin: float | None = None  # the conditioning margin, if it is known

    @staticmethod
    def empty(terms: Terms) -> Gram:
        """Return the state for no rows."""
        require_room(terms)
        return Gram(
            terms=terms,
            shift=np.zeros(terms.n_inputs),
            sums=Sums.zeros(terms.n_coef, terms.n_targets),
            epsilon=np.zeros(terms.n_numeric),
        )

    @property
    def weight(self) -> float:
        """The total weight."""
        return float(self.sums.xtx.parts[0, 0, 0])

    @property
    def is_well_conditioned(self) -> bool:
        """Whether the fast tile is known to be enough."""
        return self.margin is not None and self.margin >= 1

    @property
    def is_ill_conditioned(self) -> bool:
        """Whether the last check called for the precise tile."""
        return self.margin is not None and self.margin < 1

    def update(self, chunk: Chunk) -> Gram:
        """Return the moments with a chunk added."""
        gram = self.add_rows(chunk)
        if not chunk.n_dropped:
            return gram
        return dataclasses.replace(gram, n_dropped=gram.n_dropped + chunk.n_dropped)

    def add_rows(self, chunk: Chunk) -> Gram:
        """Return the moments with the rows in use added, and no count of the others."""
        n_rows = len(chunk.rows)
        if not n_rows:
            return self
        gram = self.arranged(self.terms.covering(chunk))
        terms = gram.terms
        n_columns = terms.n_coef + terms.n_targets
        cost = n_rows * tuning.gram_row_cost(terms.n_dense, terms.n_targets)
        sample = cost > tuning.RETRY_COST
        check_cost = 0.0 if gram.is_well_conditioned else tuning.check_cost(terms.n_coef)
        if cost < tuning.CHECK_OVERHEAD + check_cost:
            return gram._add_segment(chunk, precise=True, sample=sample)
        done = 0
        while done < n_rows:
            length = conditioning.segment_rows(n_columns, gram.n_rows, n_rows - done, gram.margin)
            gram = gram._add_checked(chunk.take(slice(done, done + length)), sample)
            done += length
        return gram

    def merge(self, other: Gram) -> Gram:
        """Return the moments of both sets of rows."""
        left, right = self._aligned_with(other)
        light, heavy = sorted((left, right), key=lambda gram: gram.weight)
        stats = heavy.inputs().merge(light.inputs().moved(light.shift - heavy.shift))
        shift = choose_shift(left.terms, heavy.shift, stats)
        return Gram(
            terms=left.terms,
            shift=shift,
            sums=left.rebased(shift).sums + right.rebased(shift).sums,
            epsilon=np.maximum(left.epsilon, right.epsilon),
            n_rows=left.n_rows + right.n_rows,
            n_dropped=left.n_dropped + right.n_dropped,
        )

    def inputs(self) -> MeanVariance:
        """Return the statistics of the numeric features and the targets, about the shift."""
        sums = self.sums
        inputs = np.empty((2, self.terms.n_inputs))
        from_sums(sums.xtx.parts, sums.xty.parts, sums.yty.parts, inputs)
        return MeanVariance(self.weight, mean=inputs[0], m2=inputs[1])

    def rebased(self, shift: Floats) -> Gram:
        """Return the same moments about another shift."""
        if shift is self.shift or (shift == self.shift).all():
            return self
        sums = self.sums
        if self.weight:
            target_offsets = DD.difference(self.shift, shift)[:, self.terms.n_numeric :]
            sums = sums.changed(self.terms.shifting(self.shift, shift), target_offsets)
        return Gram(self.terms, shift, sums, self.epsilon, self.n_rows, self.n_dropped)

    def arranged(self, terms: Terms) -> Gram:
        """Return the moments of other terms: a subset or reordering, or those with more levels."""
        if terms is self.terms:
            return self
        if not self.n_rows:
            return dataclasses.replace(Gram.empty(terms), n_dropped=self.n_dropped)
        require_room(terms)
        positions = terms.positions_in(self.terms)
        features = positions[1 : 1 + terms.n_numeric] - 1
        targets = np.array(terms.schema.target_order(self.terms.schema.targets, strict=True), int)
        return Gram(
            terms=terms,
            shift=self.shift[np.concatenate([features, self.terms.n_numeric + targets])],
            sums=self.sums.select(positions, targets),
            epsilon=self.epsilon[features],
            n_rows=self.n_rows,
            n_dropped=self.n_dropped,
        )

    def at_degree(self, degree: int) -> Gram:
        """Return the moments of the monomials up to a lower degree."""
        return self.arranged(self.terms.at_degree(degree))

    def _add_checked(self, segment: Chunk, sample: bool) -> Gram:
        """Add a segment with the fast tile if the total proves to bear that."""
        terms = self.terms
        is_too_short_to_pass = self.n_rows + len(segment.rows) <= terms.n_coef + 1
        precise = self.is_ill_conditioned or is_too_short_to_pass
        total = self._add_segment(segment, precise, sample)
        if total.is_well_conditioned or is_too_short_to_pass:
            return total
        margin = conditioning.margin(total.sums, terms) if total.n_rows >= terms.n_dense else 0.0
        if margin < 1 and not precise:
            total = self._add_segment(segment, precise=True, sample=sample)
        return dataclasses.replace(total, margin=margin)

    def _add_segment(self, segment: Chunk, precise: bool, sample: bool) -> Gram:
        """Add a segment, about a shift that proves to be near the mean of the new total."""
        terms = self.terms
        shift = self.shift
        if sample and len(segment.rows) > self.n_rows:
            guess = of_sampled_inputs(segment, terms, shift).merge(self.inputs())
            shift = choose_shift(terms, shift, guess, strictness=2)
        epsilon = np.maximum(self.epsilon, segment.epsilon)
        for _ in range(SHIFT_ATTEMPTS):
            base = self.rebased(shift)
            earlier = base.sums if self.n_rows else None
            sums, n_added = add_products(segment, terms, shift, precise, earlier)
            squares = sums.squares()
            if np.count_nonzero(squares < LARGEST_SUM) < len(squares):
                names = [segment.weight_name, *terms.names[1:], *terms.schema.targets]
                segment.refuse(f"column {names[np.argmin(squares < LARGEST_SUM)]!r}: {TOO_LARGE}")
            margin = base.margin
            if margin is not None and base.is_well_conditioned:
                margin = conditioning.inherited_margin(margin, base.sums.squares(), squares)
            total = Gram(terms, shift, sums, epsilon, self.n_rows + n_added, self.n_dropped, margin)
            shift = choose_shift(terms, shift, total.inputs())
            if shift is total.shift:
                break
        return total

    def _aligned_with(self, other: Gram) -> tuple[Gram, Gram]:
        mine = self.terms
        theirs = other.terms
        mine.spec.require_same(theirs.spec)
        if mine.schema == theirs.schema and mine.levels == theirs.levels:
            return self, other
        renamed = Terms(theirs.schema.renamed_like(mine.schema), mine.spec, theirs.levels)
        terms = mine.merge(theirs)
        return self.arranged(terms), dataclasses.replace(other, terms=renamed).arranged(terms)


def accumulate_gram(source: Source, spec: TermSpec, start: Gram | None = None) -> Gram | None:
    """Return `start` with the source's rows added, or None if there are no chunks at all."""
    if start:
        start.terms.spec.require_same(spec)
    return source.accumulate(lambda schema: Gram.empty(Terms(schema, spec)), start)


def require_room(terms: Terms, n_states: int = 1) -> None:
    """Refuse, before anything large is built, a model whose moments would not fit in memory."""
    n_sums = terms.n_coef * (terms.n_coef + terms.n_targets)
    terms.require_room((COPIES + n_states - 1) * 16 * n_sums)
