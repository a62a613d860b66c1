"""Sandwich covariances, `inv(X'WX) M inv(X'WX)`, whose meat `M` takes a second pass."""

import copy
import dataclasses
from typing import NamedTuple

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.inference import same_data
from fastlin.inference.classical import Inference
from fastlin.inference.clusters import ClusterSums
from fastlin.inference.covariance import Covariance
from fastlin.inference.newey_west import NeweyWest
from fastlin.kernels import tuning
from fastlin.kernels.jit import Floats
from fastlin.linalg.cholesky import EPSILON, has_eigenvalues_above, is_dear
from fastlin.sources.chunk import Array, Chunk
from fastlin.sources.source import Source, merged
from fastlin.stats.gram import Gram, require_room

LEVERAGE_POWERS = {"HC0": 0, "HC1": 0, "HC2": 1, "HC3": 2}
FULL_LEVERAGE = 1 - 1e-9
HIGH_SHARE = 0.25  # of the leverage, that marks a row as full where the rest of it is not known
VARIANCE_ERROR = 1e-12  # relative, that float64 may leave
SMALL_RESIDUAL = 1e-5  # of their standard deviation. A row of full leverage has none
LEAST_RELIANCE = 1e-10  # of a coefficient's variance on such rows, that is more than rounding


class Kind(NamedTuple):
    """Which robust covariance is wanted."""

    name: str  # a key of `LEVERAGE_POWERS`, "HAC" or "clustered"
    lags: int = 0


class Errors(NamedTuple):
    """Each target's covariance, with what they share."""

    covariances: list[Covariance]
    df: int
    label: str
    rests_on_one_row: Array  # for each shown term
    clusters: dict[str, int] = {}  # noqa: RUF012


class _Pass:
    """The sums of the second pass so far. A partition's chunks update them in place."""

    def __init__(self, inference: Inference, kind: Kind) -> None:
        gram = inference.gram
        n_targets = gram.terms.n_targets
        self.inference = inference
        self.kind = kind
        self.n_rows = 0
        self.check = same_data.empty_check(inference)
        self.lone: Gram | None = None  # rows of leverage 1, whose residuals cannot show a variance
        self.clusters: ClusterSums | None = None
        self.meats: list[Gram] = []
        self.windows: list[NeweyWest] = []
        if kind.name in LEVERAGE_POWERS:
            require_room(gram.terms, n_targets)
            empty = _empty_meat(gram)
            self.meats = [empty.copy() for _ in range(n_targets)]
        if kind.name == "HAC":
            self.windows = [NeweyWest(inference.factor.rank, kind.lags) for _ in range(n_targets)]

    def update(self, chunk: Chunk) -> _Pass:
        inference = self.inference
        if chunk.groups:
            self.clusters = self.clusters or ClusterSums(inference, list(chunk.groups))
            self.clusters.add(chunk, self._scores(chunk))
            return self
        row_cells = 1 + len(self.check.rss) + (inference.factor.rank if self.windows else 0)
        length = max(tuning.PROBE_ROWS, tuning.TEMPORARY_CELLS // row_cells, self.kind.lags)
        for rows in chunk.segments(length):
            scores = self._scores(rows)
            for k, meat in enumerate(self.meats):
                self.meats[k] = meat.add_rows(rows.reweighted(scores[k] ** 2))
            if self.windows:
                has_weight = rows.weights() != 0
                coordinates = inference.coordinates(rows)[has_weight]
                for windows, each in zip(self.windows, scores, strict=True):
                    windows.add(coordinates * each[has_weight, None])
        return self

    def merge(self, other: _Pass) -> _Pass:
        total = copy.copy(self)
        total.n_rows = self.n_rows + other.n_rows
        total.check = self.check.merge(other.check)
        total.meats = list(map(Gram.merge, self.meats, other.meats, strict=True))
        total.lone = merged(self.lone, other.lone)
        total.clusters = merged(self.clusters, other.clusters)
        return total

    def _scores(self, rows: Chunk) -> Floats:
        """Count and check some rows, and return their weighted residuals for each target."""
        scores = np.empty((len(self.check.rss), len(rows.rows)))
        self.check = self.check.update(rows, scores)
        weights = 1.0 if rows.weight is None else rows.weights()
        self.n_rows += len(rows.with_weight().rows)
        self._find_full_leverage(rows, weights, scores[0])
        if power := LEVERAGE_POWERS.get(self.kind.name):
            leverage = weights * self.inference.leverage(rows)
            scores /= np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.inf) ** (power / 2)
        return scores

    def _find_full_leverage(self, rows: Chunk, weights: Floats | float, scores: Floats) -> None:
        """Measure the leverage of the few rows that are fitted almost exactly."""
        inference = self.inference
        typical = np.sqrt(inference.rss[0] / inference.gram.n_rows)
        small = SMALL_RESIDUAL * typical + inference.rounding[0]
        suspects = rows.take(np.flatnonzero(np.abs(scores) <= small * np.sqrt(weights)))
        if not len(suspects.rows):
            return
        least = FULL_LEVERAGE if inference.has_leverage else HIGH_SHARE
        lone = suspects.take(
            np.flatnonzero(suspects.weights() * inference.leverage(suspects) >= least)
        )
        if len(lone.rows):
            self.lone = (self.lone or _empty_meat(inference.gram)).add_rows(
                lone.reweighted(lone.weights())
            )


def classical(inference: Inference) -> Errors:
    """Return the covariances for residuals of constant variance."""
    own = inference.own_inverse if inference.shows_eliminated else None
    relative = Covariance(inference.to_raw, np.eye(inference.factor.rank), own=own)
    covariances = [relative.scaled(variance) for variance in inference.variance]
    return Errors(
        covariances, inference.df_residual, "classical", np.zeros(len(inference.shown), bool)
    )


def sandwich(inference: Inference, source: Source, kind: Kind) -> Errors:
    """Return the robust covariances. The source must hold the rows that were fitted."""
    n_rows = inference.gram.n_rows
    if LEVERAGE_POWERS.get(kind.name):
        inference.require_leverage(kind.name, "Use HC1")
    if kind.lags >= n_rows:
        raise DataError(f"lags must be less than the number of rows, which is {n_rows:,}")
    read = source.sequential if kind.name == "HAC" else source.accumulate
    done = read(lambda _: _Pass(inference, kind)) or _Pass(inference, kind)
    same_data.require_same_data(inference, done.check, done.n_rows)
    hidden = _of_meat(inference, done.lone).diagonal() if done.lone else 0.0
    rests_on_one_row = hidden > LEAST_RELIANCE * inference.relative_variance
    df = inference.df_residual
    correction = 1.0 if kind.name in ("HC0", "HC2", "HC3") else n_rows / (df if df > 0 else np.nan)
    if done.clusters:
        counts = done.clusters.counts
        covariances = [done.clusters.covariance(inference, k) for k in range(len(inference.rss))]
        label = f"clustered, {' and '.join(f'{count:,}' for count in counts.values())} groups"
        return Errors(covariances, min(counts.values()) - 1, label, rests_on_one_row, counts)
    if kind.name == "HAC":
        unknown = (
            np.where(inference.own_inverse, np.nan, 0.0) if inference.shows_eliminated else None
        )
        covariances = [
            Covariance(inference.to_raw, each.meat(), own=unknown) for each in done.windows
        ]
        label = f"HAC (Newey-West, {kind.lags:,} lags)"
    else:
        covariances = [_of_meat(inference, meat) for meat in done.meats]
        label = kind.name
    return Errors([each.scaled(correction) for each in covariances], df, label, rests_on_one_row)


def _empty_meat(gram: Gram) -> Gram:
    schema = dataclasses.replace(gram.terms.schema, targets=())
    terms = Terms(schema, gram.terms.spec, gram.terms.categories)
    return Gram.empty(terms).rebased(gram.shift[: terms.n_numeric])


def _of_meat(inference: Inference, meat: Gram) -> Covariance:
    """Return the covariance whose meat is the moments of reweighted rows."""
    meat = meat.rebased(inference.gram.shift[: meat.terms.n_numeric])
    whitener = inference.whitener
    if not meat.levels and (middle := _in_float64(meat.sums.xtx.hi, whitener.hi)) is not None:
        return Covariance(inference.to_raw, middle)
    product = meat.times(whitener)
    if inference.elimination and is_dear(whitener):
        middle = product.hi @ whitener.hi.T
    else:
        middle = (product @ whitener.T).hi
    if not inference.shows_eliminated:
        return Covariance(inference.to_raw, middle)
    inverse = inference.own_inverse
    cross = product.hi[:, inference.shown] * np.nan_to_num(inverse)
    return Covariance(inference.to_raw, middle, cross, meat.squares()[inference.shown] * inverse**2)


def _in_float64(meat: Floats, whitener: Floats) -> Floats | None:
    """Return the meat in the basis, unless some variance is small enough to feel the rounding."""
    middle = whitener @ meat @ whitener.T
    rounding = EPSILON * (np.abs(whitener) @ np.sqrt(meat.diagonal())).max(initial=0.0) ** 2
    return middle if has_eigenvalues_above(middle, rounding / VARIANCE_ERROR) else None
