"""Adding rows to the moments: in which segments, about which shift, and with which tile.

The fast tile errs by a few epsilons of the diagonal. That is accepted only while the total is so
well-conditioned that no solution can notice. Otherwise the segment is redone with the precise
tile while its rows are still in hand, so one pass always suffices.
"""

import dataclasses
import functools

import numpy as np

from fastlin.design.terms import Terms
from fastlin.kernels.jit import Floats
from fastlin.linalg.cholesky import Cholesky
from fastlin.sources.chunk import Chunk
from fastlin.sources.source import Source
from fastlin.stats.gram import Gram
from fastlin.stats.mean_variance import TOO_LARGE, choose_shift, sample_inputs
from fastlin.stats.products import add_products, tile_cost

LEAST_EIGENVALUE = 1e-5  # of the scaled moments: keeps the coefficients within 1e-9
LEAST_RESIDUAL = 1e-8  # as a share of the target's sum of squares: keeps 7 digits of the RSS
LARGEST_SUM = 1e280
SMALL_COST = 150_000  # cycles below which the precise tile costs less than deciding against it
RETRY_COST = 200_000  # cycles below which trying again costs less than sampling for a shift
PROBE_ROWS, SEGMENT_CELLS = 4096, 1 << 26


def gather(
    source: Source, degree: int, interaction_only: bool, start: Gram | None = None
) -> Gram | None:
    """Return `start` with the source's rows added, or None if there are no chunks at all."""
    if start:
        start.terms.require_degree(degree, interaction_only)

    def work(part: Source, gram: Gram | None) -> Gram | None:
        for chunk in part:
            gram = gram or Gram.empty(Terms(chunk.schema, degree, interaction_only))
            gram = accumulate(gram, chunk)
            if dropped := chunk.length - len(chunk.rows):
                gram = dataclasses.replace(gram, n_dropped=gram.n_dropped + dropped)
        return gram

    return source.extend(work, Gram.__add__, start)


def accumulate(gram: Gram, chunk: Chunk) -> Gram:
    """Return the moments with a chunk's rows added."""
    n_rows, done = len(chunk.rows), 0
    if not n_rows:
        return gram
    gram = gram.arranged(gram.terms.covering(chunk))
    size, cost = gram.terms.size, n_rows * tile_cost(gram.terms)
    add = functools.partial(_add, sample=cost > RETRY_COST)
    if cost < SMALL_COST + (0 if gram.is_easy else size**2 * (size / 100 + 5)):
        return add(gram, chunk, precise=True)
    while done < n_rows:
        segment = chunk.take(slice(done, done + _segment_rows(gram, n_rows - done)))
        too_few = gram.n_rows + len(segment.rows) <= size  # for any check to pass
        precise = gram.is_hard or too_few
        total = add(gram, segment, precise)
        if not total.is_easy and not too_few:
            headroom = _headroom(total)
            if headroom < 1 and not precise:
                total = add(gram, segment, precise=True)
            total = dataclasses.replace(total, headroom=headroom)
        gram, done = total, done + len(segment.rows)
    return gram


def _segment_rows(gram: Gram, left: int) -> int:
    """Keep a segment short where a wrong choice of tile is likely, and long otherwise."""
    size = gram.terms.size
    longest, probe = max(SEGMENT_CELLS // size, 64 * size), max(PROBE_ROWS, 4 * size)
    if gram.is_hard:
        longest = min(longest, max(probe, 7 * gram.n_rows))
    elif not gram.n_rows and left >= 32 * probe:
        return probe
    return left if left < longest * 5 // 4 else longest


def _add(gram: Gram, chunk: Chunk, precise: bool, sample: bool) -> Gram:
    """Add one segment, about a shift that proves to be near the mean of the new total."""
    terms, shift = gram.terms, gram.shift
    if sample and len(chunk.rows) > gram.n_rows:
        guess = sample_inputs(chunk, terms, shift)
        shift = choose_shift(terms, shift, guess.pooled(gram.spread()), strictness=2)
    epsilon = np.maximum(gram.epsilon, chunk.epsilon)
    for _ in range(6):  # each attempt gains at least 26 bits of the mean
        base = gram.rebased(shift)
        sums, count = add_products(chunk, terms, shift, precise, base.sums if gram.n_rows else None)
        diagonal = sums.hi.diagonal()
        if np.count_nonzero(diagonal < LARGEST_SUM) < terms.size:
            column = int(np.argmin(diagonal < LARGEST_SUM))
            name = terms.names[column] if column else chunk.weight_name
            chunk.refuse(f"column {name!r}: {TOO_LARGE}")
        headroom = _inherited_headroom(base, diagonal)
        total = Gram(terms, shift, sums, epsilon, gram.n_rows + count, gram.n_dropped, headroom)
        if (shift := choose_shift(terms, shift, total.spread())) is total.shift:
            break
    return total


def _inherited_headroom(before: Gram, diagonal: Floats) -> float | None:
    """Return what still holds of the last check. The total only grows, but so does its diagonal."""
    if before.headroom is None or before.is_hard:
        return before.headroom
    grown = diagonal > 0
    bound = before.headroom * (before.sums.hi.diagonal()[grown] / diagonal[grown]).min()
    return float(bound) if bound >= 1 else None


def _headroom(gram: Gram) -> float:
    """Return by what factor the moments are better conditioned than the fast tile requires."""
    terms, hi = gram.terms, gram.sums.hi
    if gram.n_rows < terms.n_dense:
        return 0.0
    diagonal = hi.diagonal()[: terms.n_coef]
    rounded = np.sign(diagonal)  # constants are exact zeros, and indicators are always precise
    rounded[0] = rounded[terms.n_dense :] = 0.0
    lift = 1e-10 * diagonal * (np.arange(terms.n_coef) >= terms.n_dense)
    factor = Cholesky(gram.sums, np.arange(terms.n_coef), lift)
    if not (least := factor.smallest_eigenvalue(rounded)) > LEAST_EIGENVALUE:
        return 0.0
    Xty, yty = hi[terms.n_coef :, : terms.n_coef], hi.diagonal()[terms.n_coef :]
    coef = factor.solve(gram.sums[terms.n_coef :], refine=False).hi[:, : terms.n_coef]
    rss = yty - (coef * Xty).sum(axis=1)
    scale = yty + (coef * coef * (diagonal * rounded)).sum(axis=1)
    share = np.divide(rss, scale, out=np.ones_like(rss), where=yty > 0).min()
    return float(min(least / LEAST_EIGENVALUE, share / LEAST_RESIDUAL)) if share > 0 else 0.0
