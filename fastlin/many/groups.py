"""`fit_groups`."""

from __future__ import annotations

from typing import Any

import numpy as np

from fastlin.design.terms import Terms
from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.kernels.jit import Codes, Floats, Ints
from fastlin.kernels.many import table as kernels
from fastlin.kernels.many.solve import N_SAMPLES
from fastlin.kernels.many.table import Table
from fastlin.many.lanes import Lanes
from fastlin.many.options import Options
from fastlin.many.results import Fits
from fastlin.many.rows import Keys, cut, rows_of, sorted_by
from fastlin.runtime import progress, threads
from fastlin.runtime.settings import Settings
from fastlin.sources.chunk import Chunk
from fastlin.sources.inputs import open_source
from fastlin.sources.roles import Request
from fastlin.sources.source import require_rows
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
        return sums.solved(options)


class GroupFits(Fits):
    """A fit for each group, in the order of `keys`."""

    def __init__(
        self, terms: Terms, keys: Keys, results: Floats, shift: Floats, shifted: Floats
    ) -> None:
        super().__init__(terms.dense_names[1:], results)
        self._terms = terms
        self._keys = keys
        self._shift = shift
        self._shifted = shifted  # the coefficients of the shifted terms

    @property
    def keys(self) -> np.ndarray:
        """The sorted labels. For several columns, they are tuples."""
        first, *others = self._labels().values()
        if not others:
            return first
        return np.fromiter(zip(*(each.tolist() for each in (first, *others)), strict=True), object)

    def predict(self, X: Data, by: Values | str | list[str] | None = None) -> Floats:
        """Predict each row by its group's fit. A group that has no fit gives NaN.

        `by` may be left out if `X` has the columns that were grouped by.
        """
        terms = self._terms
        request = Request(terms.schema, fitting=False, target=False, owner="fit_groups")
        source = open_source(
            X, None, None, request, list(self._keys.factor.columns) if by is None else by
        )
        places = np.append(self._keys.in_order().argsort(), -1)

        def of_source(rows: Any) -> Floats:
            return np.concatenate([np.empty(0), *(self._predict(chunk, places) for chunk in rows)])[
                :, None
            ]

        if by is None or isinstance(by, str):
            return source.map_rows(of_source, terms.schema)
        return of_source(source)[:, 0]

    def _predict(self, chunk: Chunk, places: Ints) -> Floats:
        terms = self._terms
        if len(chunk.groups) != len(self._keys.factor.columns):
            raise DataError(
                f"by must have {len(self._keys.factor.columns)} column(s), as in the fit"
            )
        fits = places[self._keys.find(chunk)]
        predicted = np.full(chunk.length, np.nan)
        for segment in chunk.segments(1 + tuning.TEMPORARY_CELLS // terms.n_dense):
            values, low, _ = rows_of(segment, terms)
            own = segment.in_use(fits)
            z = np.ones((terms.n_dense, len(values)))
            z[1 : 1 + terms.n_numeric] = (
                values - self._shift[own, :-1] + (low if len(low) else 0)
            ).T
            for term, left, right in terms.tables.products:
                z[term] = z[left] * z[right]
            predicted[segment.index] = np.einsum("jr,rj->r", z, self._shifted[own])
        predicted[fits < 0] = np.nan
        return predicted

    def _labels(self) -> dict[str, Any]:
        return self._keys.labels(self._keys.in_order())

    def _columns(self) -> list[tuple[str, Any]]:
        return [*self._labels().items(), *super()._columns()]


class _GroupSums:
    """The state of the pass, which is added to in place."""

    def __init__(self, lanes: Lanes) -> None:
        self.lanes = lanes
        self.keys = Keys()
        self.table = lanes.table(0)
        self.epsilon = np.zeros(lanes.terms.n_numeric)
        self.n_rows = 0
        self.n_dropped = 0

    def update(self, chunk: Chunk) -> _GroupSums:
        lanes = self.lanes
        self.keys, codes = self.keys.covering(chunk)
        self._grow()
        self.epsilon = np.maximum(self.epsilon, chunk.epsilon)
        self.n_dropped += chunk.n_dropped
        n_groups = self.keys.n_groups
        room = None
        length = max(tuning.SORTED_CELLS // lanes.terms.n_inputs, tuning.ROWS_PER_GROUP * n_groups)
        for segment in chunk.with_weight().segments(length):
            rows = rows_of(segment, lanes.terms, room)
            room = rows.values.ravel()
            order, starts = sorted_by(segment.in_use(codes), n_groups)
            runs = np.column_stack(cut(starts, tuning.STRETCH_ROWS))
            lanes.add_runs(rows._replace(order=order), runs, self.table)
            self.n_rows += len(segment.rows)
            progress.advance(len(segment.rows))
        return self

    def merge(self, other: _GroupSums) -> _GroupSums:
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
        lanes = self.lanes
        entries = self.keys.in_order()
        results = np.empty((len(entries), lanes.n_results))
        shifted = np.empty((len(entries), lanes.terms.n_dense))
        model = options.model(self.epsilon, n_summed=0)

        def solve(places: Ints, is_precise: bool) -> None:
            operands = lanes.layout, model, self.table, entries[places], places, results, shifted

            def task(slices: threads.Slices) -> None:
                room = lanes.current(is_precise), lanes.room(is_precise)
                for first, last in slices:
                    kernels.solve_entries(*operands, *room, first, last)

            threads.share(
                task, range(len(places)), tuning.small_fit_cost(lanes.size) * (1 + 9 * is_precise)
            )

        solve(np.arange(len(entries)), is_precise=False)
        solve(np.flatnonzero(results[:, N_SAMPLES] == 0), is_precise=True)
        return GroupFits(lanes.terms, self.keys, results, self.table.shift[entries], shifted)

    def _grow(self, copies: bool = False) -> None:
        """Make room for every group, and for later ones if they keep coming."""
        lanes = self.lanes
        old = self.table
        n_groups = self.keys.n_groups
        if n_groups > len(old.n_rows) or copies:
            n_cells = 2 * (2 * lanes.n_sums + lanes.n_results)
            lanes.require_room(
                n_groups, n_cells, "Use fewer features, or fit some groups at a time"
            )
            self.table = lanes.table(
                n_groups if copies else max(n_groups, len(old.n_rows) * 3 // 2)
            )
            for new, kept in zip(self.table, old, strict=True):
                new[: len(kept)] = kept[: len(new)]

    def _add(self, others: Table, codes: Codes) -> None:
        theirs = np.flatnonzero(others.n_rows)
        entries = codes[theirs].astype(np.int64)
        is_new = self.table.n_rows[entries] == 0
        self.lanes.merge(self.table, entries[~is_new], others, theirs[~is_new])
        for own, other in zip(self.table, others, strict=True):
            own[entries[is_new]] = other[theirs[is_new]]
