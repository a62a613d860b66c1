"""The state of an exact fit: the moments of the shifted terms.

The fast tile errs by a few epsilons of the diagonal. That is accepted only while the total is so
well-conditioned that no solution can notice. Otherwise the segment is redone with the precise
tile while its rows are still in hand, so one pass always suffices.
"""

import copy
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastlin.design.polynomial import TermSpec
from fastlin.design.terms import Terms
from fastlin.errors import TOO_LARGE
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.mean_variance import from_sums
from fastlin.kernels.tiles import Precision
from fastlin.linalg.double_double import DD
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source
from fastlin.stats import blocks, conditioning
from fastlin.stats.conditioning import SharedFactor
from fastlin.stats.level_sums import LevelSums, bytes_needed, packed_positions
from fastlin.stats.mean_variance import MeanVariance, choose_shift, of_sampled_inputs
from fastlin.stats.products import add_products, is_quicker_by_pairs
from fastlin.stats.sums import Sums, rss_of

COPIES = 6  # of the sums, at the height of an update or a solve
LARGEST_SUM = 1e280
ROUGH_STRICTNESS = 16  # of a shift. Many small means add up to a small eigenvalue
SHIFT_ATTEMPTS = 6  # each gains at least 26 bits of the mean


@dataclass(eq=False, slots=True)
class Gram:
    """The sums of products of the terms of `inputs - shift`.

    Adding rows takes over `levels`, so a pass starts from a `copy`. Nothing else is ever modified.
    """

    terms: Terms
    shift: Floats
    sums: Sums  # of the dense terms
    epsilon: Floats  # the rounding error of each numeric feature, as it was given
    n_rows: int = 0  # of positive weight
    n_dropped: int = 0
    margin: float | None = None  # the conditioning margin, if it is known
    levels: LevelSums | None = None  # if there are factors

    @staticmethod
    def empty(terms: Terms) -> Gram:
        """Return the state for no rows."""
        require_room(terms)
        shift = np.zeros(terms.n_inputs)
        return Gram(
            terms=terms,
            shift=shift,
            sums=Sums.zeros(terms.n_dense, terms.n_targets),
            epsilon=np.zeros(terms.n_numeric),
            levels=LevelSums(terms, shift) if terms.factors else None,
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

    def update(
        self, chunk: Chunk, is_rough: bool = False, shared: SharedFactor | None = None
    ) -> Gram:
        """Return the moments with a chunk added. Rough ones serve only as a preconditioner.

        If the chunk is checked whole, `shared` gets the factor of the total.
        """
        gram = self.add_rows(chunk, is_rough=is_rough, shared=shared)
        if not chunk.n_dropped:
            return gram
        return dataclasses.replace(gram, n_dropped=gram.n_dropped + chunk.n_dropped)

    def add_rows(
        self,
        chunk: Chunk,
        terms: Terms | None = None,
        is_rough: bool = False,
        shared: SharedFactor | None = None,
    ) -> Gram:
        """Return the moments with the rows in use added, and no count of the others.

        `terms` may give these terms with more levels, which cover the rows.
        """
        n_rows = len(chunk.rows)
        if not n_rows:
            return self
        terms = terms or self.terms.covering(chunk)
        gram = self if terms is self.terms else dataclasses.replace(self, terms=terms)
        if is_rough:
            return gram._add_segment(chunk, Precision.ROUGH, sample=True)
        cost = n_rows * tuning.gram_row_cost(terms.n_dense, terms.n_targets)
        sample = cost > tuning.RETRY_COST
        check_cost = 0.0 if gram.is_well_conditioned else tuning.check_cost(terms.n_coef)
        if (
            cost < tuning.CHECK_OVERHEAD + check_cost
            or conditioning.is_not_worth_checking(terms)
            or is_quicker_by_pairs(chunk, terms, Precision.FAST)
        ):
            return gram._add_segment(chunk, Precision.PRECISE, sample)
        done = 0
        while done < n_rows:
            n_left = n_rows - done
            length = conditioning.segment_rows(terms.n_packed, gram.n_rows, n_left, gram.margin)
            segment = chunk.take(slice(done, done + length))
            gram = gram._add_checked(segment, sample, shared if length == n_rows else None)
            done += length
        return gram

    def merge(self, other: Gram) -> Gram:
        """Return the moments of both sets of rows."""
        other = other.renamed_like(self.terms)
        terms = self.terms.merge(other.terms)
        left = self._dense_arranged(terms)
        right = other._dense_arranged(terms)
        light, heavy = sorted((left, right), key=lambda gram: gram.weight)
        stats = heavy.inputs().merge(light.inputs().moved(light.shift - heavy.shift))
        shift = choose_shift(terms, heavy.shift, stats)
        levels = self.levels and self.levels.converted(terms, shift)
        if levels and other.levels:
            levels.add(other.levels)
        return Gram(
            terms=terms,
            shift=shift,
            sums=left._sums_about(shift) + right._sums_about(shift),
            epsilon=np.maximum(left.epsilon, right.epsilon),
            n_rows=left.n_rows + right.n_rows,
            n_dropped=left.n_dropped + right.n_dropped,
            levels=levels,
        )

    def copy(self, terms: Terms | None = None) -> Gram:
        """Return the same moments for a pass to add to, perhaps for terms with more levels."""
        if not self.levels:
            return self
        terms = terms or self.terms
        return dataclasses.replace(
            self, terms=terms, levels=self.levels.converted(terms, self.shift)
        )

    def inputs(self) -> MeanVariance:
        """Return the statistics of the numeric features and the targets, about the shift."""
        sums = self.sums
        inputs = np.empty((2, self.terms.n_inputs))
        from_sums(sums.xtx.parts, sums.xty.parts, sums.yty.parts, inputs)
        return MeanVariance(self.weight, mean=inputs[0], m2=inputs[1])

    def squares(self) -> Floats:
        """Return the sum of squares of each term, and then of each target."""
        return blocks.squares(self.sums, self.levels) if self.levels else self.sums.squares()

    def totals(self) -> Floats:
        """Return the sum of each term."""
        if not self.levels:
            return self.sums.xtx.hi[0]
        of_levels = (self.levels.table(f)[:, 0, 0] for f in range(len(self.terms.factors)))
        return np.concatenate([self.sums.xtx.hi[0], *of_levels])

    def centred_squares(self) -> Floats:
        """Return the sum of squares of each term about its mean."""
        totals = self.totals()
        return np.maximum(self.squares()[: len(totals)] - totals * (totals / totals[0]), 0.0)

    def xty(self) -> DD:
        """Return each target's products with all the terms."""
        return blocks.xty(self.sums, self.levels) if self.levels else self.sums.xty

    def expanded(self, factors: Sequence[int] | None = None) -> Sums:
        """Return the sums as whole matrices, over the dense terms and some factors, or all."""
        if not self.levels:
            return self.sums
        factors = range(len(self.terms.factors)) if factors is None else factors
        require_room(self.terms, n_levels=sum(len(self.terms.spans[f]) for f in factors))
        if not factors:
            return self.sums
        return blocks.expanded(self.sums, self.levels, dict.fromkeys(factors))

    def with_levels(self, chosen: Ints) -> Sums:
        """Return whole matrices over the dense terms and the terms of some levels, in order."""
        if not self.levels or not len(chosen):
            return self.sums
        require_room(self.terms, n_levels=len(chosen))
        codes = {
            f: own - span.start
            for f, span in enumerate(self.terms.spans)
            if len(own := chosen[(span.start <= chosen) & (chosen < span.stop)])
        }
        return blocks.expanded(self.sums, self.levels, codes)

    def times(self, coef: DD) -> DD:
        """Return `coef @ X'WX`."""
        if self.levels and self.terms.has_many_levels:
            return blocks.times(self.sums, self.levels, coef)
        return coef @ self.expanded().xtx

    def rss(self, coef: DD, targets: Ints) -> DD:
        """Return the sum of squared residuals of each row of coefficients, on its own target."""
        if not self.terms.has_many_levels:
            return self.expanded().rss(coef, targets)
        coef = DD.of(coef.hi)
        return rss_of(coef, self.times(coef), self.xty()[targets], self.sums.yty[targets])

    def rebased(self, shift: Floats) -> Gram:
        """Return the same moments about another shift."""
        if self._has_shift(shift):
            return self
        levels = self.levels and self.levels.converted(self.terms, shift)
        sums = self._sums_about(shift)
        return dataclasses.replace(self, shift=shift, sums=sums, margin=None, levels=levels)

    def arranged(self, terms: Terms) -> Gram:
        """Return the moments of other terms: a subset or reordering, or those with more levels."""
        if terms is self.terms:
            return self
        gram = self._dense_arranged(terms)
        levels = self.levels.converted(terms, gram.shift) if self.levels and terms.factors else None
        return dataclasses.replace(gram, terms=terms, levels=levels)

    def at_degree(self, degree: int) -> Gram:
        """Return the moments of the monomials up to a lower degree."""
        return self.arranged(self.terms.at_degree(degree))

    def renamed_like(self, terms: Terms) -> Gram:
        """Return these moments with the names of other terms, wherever they match by position."""
        terms.spec.require_same(self.terms.spec)
        if terms.schema == self.terms.schema:
            return self
        renamed = Terms(
            self.terms.schema.renamed_like(terms.schema), terms.spec, self.terms.categories
        )
        levels = copy.copy(self.levels)
        if levels:
            levels.terms = renamed
        return dataclasses.replace(self, terms=renamed, levels=levels)

    def _has_shift(self, shift: Floats) -> bool:
        return shift is self.shift or bool((shift == self.shift).all())

    def _sums_about(self, shift: Floats) -> Sums:
        if self._has_shift(shift) or not self.weight:
            return self.sums
        target_offsets = DD.difference(self.shift, shift)[:, self.terms.n_numeric :]
        return self.sums.changed(self.terms.shifting(self.shift, shift), target_offsets)

    def _dense_arranged(self, terms: Terms) -> Gram:
        """Return moments whose dense part is in the order of other terms."""
        if terms.schema == self.terms.schema and terms.spec == self.terms.spec:
            return self
        columns, inputs = packed_positions(terms, self.terms)
        dense, targets = np.split(columns, [terms.n_dense])
        return Gram(
            terms=terms,
            shift=self.shift[inputs],
            sums=self.sums.select(dense, targets - self.terms.n_dense),
            epsilon=self.epsilon[inputs[: terms.n_numeric]],
            n_rows=self.n_rows,
            n_dropped=self.n_dropped,
        )

    def _add_checked(self, segment: Chunk, sample: bool, shared: SharedFactor | None) -> Gram:
        """Add a segment with the fast tile if the total proves to bear that."""
        terms = self.terms
        is_too_short_to_pass = conditioning.is_too_short(self.n_rows + len(segment.rows), terms)
        precise = self.is_ill_conditioned or is_too_short_to_pass
        total = self._add_segment(segment, Precision.PRECISE if precise else Precision.FAST, sample)
        if total.is_well_conditioned or is_too_short_to_pass:
            return total
        margin = 0.0
        if total.n_rows >= terms.n_dense:
            margin = conditioning.margin(total.expanded(), terms, shared)
        sums = total.sums
        if margin < 1 and not precise:
            earlier = self._sums_about(total.shift) if self.n_rows else None
            sums, _ = add_products(segment, terms, total.shift, Precision.PRECISE, earlier)
        return dataclasses.replace(total, sums=sums, margin=margin)

    def _add_segment(self, segment: Chunk, precision: Precision, sample: bool) -> Gram:
        """Add a segment, about a shift that proves to be near the mean of the new total."""
        terms = self.terms
        shift = self.shift
        if sample and len(segment.rows) > self.n_rows:
            guess = of_sampled_inputs(segment, terms, shift).merge(self.inputs())
            strictness = ROUGH_STRICTNESS if precision is Precision.ROUGH else 2
            shift = choose_shift(terms, shift, guess, strictness)
        epsilon = np.maximum(self.epsilon, segment.epsilon)
        for _ in range(SHIFT_ATTEMPTS):
            earlier = self._sums_about(shift) if self.n_rows else None
            sums, n_added = add_products(segment, terms, shift, precision, earlier)
            squares = sums.squares()
            if np.count_nonzero(squares < LARGEST_SUM) < len(squares):
                names = [segment.weight_name, *terms.dense_names[1:], *terms.schema.targets]
                segment.refuse(f"column {names[np.argmin(squares < LARGEST_SUM)]!r}: {TOO_LARGE}")
            margin = self.margin if earlier is self.sums else None
            if margin is not None and self.is_well_conditioned:
                margin = conditioning.inherited_margin(margin, self.sums.squares(), squares)
            n_rows = self.n_rows + n_added
            total = Gram(terms, shift, sums, epsilon, n_rows, self.n_dropped, margin, self.levels)
            shift = choose_shift(terms, shift, total.inputs())
            if shift is total.shift:
                break
        if self.levels:
            self.levels.add_rows(segment, terms, total.shift)
            if precision is not Precision.PRECISE:
                blocks.take_ones_from_levels(total.sums, self.levels)
        return total


def accumulate_gram(source: Source, spec: TermSpec, start: Gram | None = None) -> Gram | None:
    """Return `start` with the source's rows added, or None if there are no chunks at all."""
    return source.accumulate(lambda schema: Gram.empty(Terms(schema, spec)), start and start.copy())


def require_room(terms: Terms, n_states: int = 1, n_levels: int = 0) -> None:
    """Refuse, before anything large is built, moments that would not fit in memory.

    `n_levels` are to join the dense terms in whole matrices.
    """
    n_bytes = bytes_of_sums(terms.n_dense + n_levels, terms.n_targets, n_states)
    terms.require_room(n_bytes + n_states * bytes_needed(terms) if terms.factors else n_bytes)


def bytes_of_sums(size: int, n_targets: int, n_states: int = 1) -> int:
    """Return the most memory that whole matrices over so many terms take."""
    return (COPIES + n_states - 1) * 16 * size * (size + n_targets)
