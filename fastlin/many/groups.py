"""`fit_groups`."""

import dataclasses
import functools
from typing import Any

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.kernels.jit import Codes, Floats, Ints
from fastlin.kernels.labels import ABSENT
from fastlin.kernels.many import table as kernels
from fastlin.kernels.many.table import Table
from fastlin.many.keys import Keys
from fastlin.many.lanes import Lanes
from fastlin.many.options import Options
from fastlin.many.results import Fits
from fastlin.many.rows import RowBuffer, cut, joined, sorted_by
from fastlin.runtime import progress, threads
from fastlin.runtime.settings import Settings
from fastlin.sources.chunk import Chunk
from fastlin.sources.inputs import open_source
from fastlin.sources.roles import Request
from fastlin.sources.source import Source, require_rows
from fastlin.storage.terms import decode_terms, encode_terms
from fastlin.typing import Data, Progress, Values


def fit_groups(
    X: Data,
    y: Values | None = None,
    by: Values | str | list[str] | None = None,
    *,
    sample_weight: Values | None = None,
    alpha: float = 0.0,
    fit_intercept: bool = True,
    degree: int = 1,
    interaction_only: bool = False,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> GroupFits:
    """Fit a regression for each group, in one pass over rows in any order.

    Parameters
    ----------
    X : array-like, table or scan
    y : array-like of shape (n_samples,)
        Not given with a scan.
    by : array-like, str or list of str
        Each row's label, or the names of the columns that hold it.
    sample_weight : array-like of shape (n_samples,), optional
    alpha : float
        The penalty, as for `Ridge`.
    fit_intercept, degree, interaction_only, n_jobs, progress
        As for `LinearRegression`.

    Returns
    -------
    GroupFits

    Examples
    --------
    >>> X = {"shop": ["b", "a", "b", "a", "c"], "price": [1, 1, 2, 3, 2]}
    >>> fits = fastlin.fit_groups(X, [9, 5, 6, 3, 4], by="shop")
    >>> fits.keys.tolist(), fits.coef.ravel()
    (['a', 'b', 'c'], array([-1., -3., nan]))
    >>> fits.predict({"shop": ["b"], "price": [3]})
    array([3.])
    """
    options = Options.checked(alpha, fit_intercept, degree, interaction_only)
    if by is None:
        raise ValueError("fit_groups needs by: each row's label, or the name of its column")
    with Settings(n_jobs, progress):
        source = open_source(X, y, sample_weight, Request(owner="fit_groups"), by)
        sums = require_rows(source.accumulate(lambda schema: _GroupSums(options.lanes(schema))))
        sums.keys.warn_of_lookalikes()
        return sums.solved(options)


class GroupFits(Fits):
    """A fit for each group, in the order of `keys`."""

    def __init__(
        self, terms: Terms, keys: Keys, results: Floats, shift: Floats, shifted: Floats
    ) -> None:
        super().__init__(terms.dense_names[1:], results, keys)
        self._terms = terms
        self._shift = shift
        self._shifted = shifted  # the coefficients of the shifted terms

    @functools.cached_property
    def keys(self) -> np.ndarray:
        """The sorted labels. For several columns, they are tuples."""
        return self._keys.of(self._keys.in_order())

    def predict(self, X: Data, by: Values | str | list[str] | None = None) -> Floats:
        """Predict each row by its group's fit. A group that has no fit gives NaN.

        `by` may be left out if `X` has the columns that were grouped by.
        """
        terms = self._terms
        request = Request(terms.schema, fitting=False, target=False, owner="fit_groups")
        source = open_source(
            X, None, None, request, self._keys.factor.columns if by is None else by
        )

        def predict_all(rows: Source) -> Floats:
            parts = [self._predict(chunk) for chunk in rows]
            return np.concatenate([np.empty(0), *parts])[:, None]

        return source.map_rows(predict_all, dataclasses.replace(terms.schema, flat=True))

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_terms": encode_terms(self._terms)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_terms": decode_terms(state["_terms"])})

    @functools.cached_property
    def _places(self) -> Ints:
        """Each code's fit, and last that of an absent one."""
        return np.append(self._keys.in_order().argsort(), ABSENT)

    def _predict(self, chunk: Chunk) -> Floats:
        terms = self._terms
        if len(chunk.groups) != (n_columns := len(self._keys.factor.columns)):
            raise DataError(
                f"by must give {n_columns} column(s) of labels, as in the fit. "
                "On Dask, they must be columns of X"
            )
        fits = self._places[self._keys.find(chunk)]
        predicted = np.full(chunk.length, np.nan)
        for segment in chunk.segments(1 + tuning.TEMPORARY_CELLS // terms.n_dense):
            values, low, _ = RowBuffer(terms).append(segment).rows
            own = segment.in_use(fits)
            inputs = values - self._shift.take(own, axis=0) + (low if len(low) else 0.0)
            z = np.ones((terms.n_dense, len(values)))
            z[1 : 1 + terms.n_numeric] = inputs[:, : terms.n_numeric].T
            for term, left, right in terms.tables.products:
                z[term] = z[left] * z[right]
            predicted[segment.index] = np.einsum("jr,rj->r", z, self._shifted.take(own, axis=0))
        predicted[fits == ABSENT] = np.nan
        return predicted

    def _columns(self) -> list[tuple[str, Any]]:
        return [*self._keys.labels(self._keys.in_order()).items(), *super()._columns()]


class _GroupSums:
    """The state of the pass, which is added to in place."""

    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes
        self.keys = Keys()
        self.table = lanes.table(0)
        self.waiting = RowBuffer(lanes.terms)  # until they are enough to be worth sorting
        self.waiting_codes: list[Codes] = []
        self.epsilon = np.zeros(lanes.terms.n_numeric)
        self.n_rows = 0
        self.n_dropped = 0

    def update(self, chunk: Chunk) -> _GroupSums:
        terms = self.lanes.terms
        self.keys, codes = self.keys.covering(chunk)
        self.epsilon = np.maximum(self.epsilon, chunk.epsilon)
        self.n_dropped += chunk.n_dropped
        self._require_room()
        n_groups = self.keys.n_groups
        enough = tuning.ROWS_PER_TERM * self.lanes.size * n_groups
        enough = min(enough, max(tuning.MOST_SORTED_CELLS // terms.n_inputs, 4 * n_groups))
        enough = max(enough, tuning.SORTED_CELLS // terms.n_inputs)
        self.waiting.n_expected = 2 * enough if self.n_rows else min(enough, chunk.length)
        for segment in chunk.with_weight().segments(enough):
            self.waiting.append(segment)
            self.waiting_codes.append(segment.in_use(codes))
            self.n_rows += len(segment.rows)
            if self.waiting.n_rows >= enough:
                self._add_waiting()
            progress.advance(len(segment.rows))
        return self

    def merge(self, other: _GroupSums) -> _GroupSums:
        self._add_waiting()
        other._add_waiting()
        merged = _GroupSums(self.lanes)
        merged.keys, codes = self.keys.merge(other.keys)
        merged.table = self.table
        merged._grow(copies=True)
        merged._add(other.table, codes)
        merged.epsilon = np.maximum(self.epsilon, other.epsilon)
        merged.n_rows = self.n_rows + other.n_rows
        merged.n_dropped = self.n_dropped + other.n_dropped
        return merged

    def solved(self, options: Options) -> GroupFits:
        self._add_waiting()
        self.waiting = RowBuffer(self.lanes.terms)
        lanes = self.lanes
        entries = self.keys.in_order()
        results = np.empty((len(entries), lanes.n_results))
        shifted = np.empty((len(entries), lanes.terms.n_dense))
        is_doubtful = np.empty(len(entries), np.uint8)
        model = options.model(self.epsilon, n_summed=0)

        def solve(places: Ints, is_precise: bool) -> None:
            inputs = lanes.layout, model, self.table, entries[places], places
            outputs = results, shifted, is_doubtful

            def task(slices: threads.Slices) -> None:
                room = lanes.current(is_precise), lanes.room(is_precise)
                for first, last in slices:
                    kernels.solve_entries(*inputs, *outputs, *room, first, last)

            threads.share(task, range(len(places)), tuning.small_fit_cost(lanes.size, is_precise))

        solve(np.arange(len(entries)), is_precise=False)
        solve(np.flatnonzero(is_doubtful), is_precise=True)
        return GroupFits(lanes.terms, self.keys, results, self.table.shift[entries], shifted)

    def __getstate__(self) -> dict[str, Any]:
        self._add_waiting()  # as no rows are to leave a worker
        return vars(self) | {"waiting": RowBuffer(self.lanes.terms)}

    def _add_waiting(self) -> None:
        if not self.waiting_codes:
            return
        order, starts = sorted_by(joined(self.waiting_codes), self.keys.n_groups)
        self._grow()
        runs = np.column_stack(cut(starts, tuning.STRETCH_ROWS))
        self.lanes.add_runs(self.waiting.rows._replace(order=order), runs, self.table)
        self.waiting.n_rows = 0
        self.waiting_codes = []

    def _require_room(self) -> None:
        lanes = self.lanes
        n_cells = 5 * lanes.n_sums + 8 * lanes.terms.n_inputs  # as the table grows, and rows wait
        remedy = "Use fewer features, or fit some of the groups at a time"
        lanes.require_room(self.keys.n_groups, n_cells, remedy)

    def _grow(self, copies: bool = False) -> None:
        """Make room for every group, and for later ones if they keep coming."""
        old = self.table
        n_groups = self.keys.n_groups
        if n_groups > len(old.n_rows) or copies:
            self._require_room()
            size = n_groups if copies else max(n_groups, len(old.n_rows) * 3 // 2)
            self.table = self.lanes.table(size)
            for new, kept in zip(self.table, old, strict=True):
                new[: len(kept)] = kept[: len(new)]

    def _add(self, others: Table, codes: Codes) -> None:
        theirs = np.flatnonzero(others.n_rows)
        entries = codes[theirs].astype(np.int64)
        is_new = self.table.n_rows[entries] == 0
        self.lanes.merge(self.table, entries[~is_new], others, theirs[~is_new])
        for own, other in zip(self.table, others, strict=True):
            own[entries[is_new]] = other[theirs[is_new]]
