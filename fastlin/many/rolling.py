"""`fit_rolling`."""

from __future__ import annotations

import math
import numbers
from typing import Any, NamedTuple

import numpy as np

from fastlin import parameters
from fastlin.errors import DataError, option
from fastlin.kernels.jit import Codes, Floats, Ints
from fastlin.kernels.many.rolling import Output, Window
from fastlin.kernels.many.solve import FORECAST, N_SAMPLES
from fastlin.kernels.many.sums import Rows
from fastlin.many import windows
from fastlin.many.lanes import Lanes
from fastlin.many.options import Options
from fastlin.many.results import Fits
from fastlin.many.rows import IN_TURN, NO_LOW_PARTS, Keys, rows_of, sorted_by
from fastlin.runtime.settings import Settings
from fastlin.sources.chunk import Chunk
from fastlin.sources.inputs import open_source
from fastlin.sources.roles import Request
from fastlin.sources.schema import Schema
from fastlin.sources.source import require_rows
from fastlin.typing import Data, Progress, Values

MOST_ROWS = 2**31 - 1
TOO_MANY = "Use fewer features, or fit some of the rows or groups at a time"


def fit_rolling(
    X: Data,
    y: Values | None = None,
    window: int | None = None,
    *,
    half_life: float | None = None,
    min_rows: int | None = None,
    by: Values | str | list[str] | None = None,
    sample_weight: Values | None = None,
    alpha: float = 0.0,
    fit_intercept: bool = True,
    degree: int = 1,
    interaction_only: bool = False,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> RollingFits:
    """Fit a regression for each row, on the window that ends with it.

    A row that is dropped or has no weight is in no window, leaves no gap, and gets NaN.

    Parameters
    ----------
    X : array-like, table or scan
    y : array-like of shape (n_samples,)
        Not given with a scan.
    window : int, optional
        The number of rows. With neither this nor `half_life`, the window expands.
    half_life : float, optional
        The number of later rows that halve a row's weight.
    min_rows : int, optional
        The fewest rows that get a fit. By default `window`, or else the number of coefficients.
    by : array-like, str or list of str, optional
        Each row's label, or the names of the columns that hold it. Each group has its own windows.
    sample_weight, alpha, fit_intercept, degree, interaction_only, n_jobs, progress
        As for `fit_groups`.

    Returns
    -------
    RollingFits

    Examples
    --------
    >>> fits = fastlin.fit_rolling([[0], [1], [2], [3]], [0, 1, 4, 9], window=2)
    >>> fits.coef.ravel(), fits.forecast
    (array([nan,  1.,  3.,  5.]), array([nan, nan,  2.,  7.]))
    """
    options = Options.checked(alpha, fit_intercept, degree, interaction_only)
    size = 0 if window is None else parameters.count(window, "window, in rows,")
    if min_rows is not None:
        min_rows = parameters.count(min_rows, "min_rows", most=size or math.inf)
    if half_life is not None:
        if size:
            raise ValueError(f"give {option('window')} or {option('half_life')}, not both")
        is_number = isinstance(half_life, numbers.Real) and not isinstance(half_life, bool)
        if not is_number or not 0.1 <= half_life < math.inf:
            raise ValueError(
                f"half_life must be a finite number of rows, from 0.1, not {half_life!r}"
            )

    def empty(schema: Schema) -> _Series:
        lanes = options.lanes(schema)
        n_unknowns = lanes.terms.n_dense - (not options.fit_intercept)
        if 0 < size < n_unknowns and not options.alpha:
            raise ValueError(
                f"a window of {size} rows cannot determine {n_unknowns} coefficients. "
                f"Lengthen it, or give a penalty with {option('alpha')}"
            )
        _require_room(lanes, source.n_rows or 0)
        return _Series(lanes, Keys(), np.zeros(lanes.terms.n_numeric))

    with Settings(n_jobs, progress):
        source = open_source(X, y, sample_weight, Request(owner="fit_rolling"), by)
        series = require_rows(source.accumulate(empty))
        least = min_rows or size or series.lanes.terms.n_dense - (not options.fit_intercept)
        longest = series.n_rows + 1  # any window that never fills is the same
        shape = windows.window_of(
            min(size, MOST_ROWS), float(half_life or math.inf), min(least, longest)
        )
        return series.fitted(options, shape)


class RollingFits(Fits):
    """A fit for each row, in the input's order."""

    def __init__(self, term_names: list[str], results: Floats, keys: Keys, codes: Codes) -> None:
        super().__init__(term_names, results)
        self._keys = keys
        self._codes = codes

    @property
    def forecast(self) -> Floats:
        """Each row's prediction from the window before it, so that it never looks ahead."""
        return self._results[:, FORECAST]

    def _labels(self) -> dict[str, Any]:
        """Return each row's labels, which are None for a row that is in no window."""
        columns = self._keys.labels(self._codes)
        if (self._codes < 0).any():
            return {name: np.where(self._codes < 0, None, each) for name, each in columns.items()}
        return columns

    def _columns(self) -> list[tuple[str, Any]]:
        return [*self._labels().items(), *super()._columns(), ("forecast", self.forecast)]


class _Part(NamedTuple):
    """The rows of one chunk."""

    rows: Rows
    length: int
    in_use: range | Ints
    codes: Codes  # of all its rows, or empty if there are no groups


class _Series(NamedTuple):
    """The state of the pass. It keeps the rows, which take less room than their fits will."""

    lanes: Lanes
    keys: Keys
    epsilon: Floats
    parts: tuple[_Part, ...] = ()
    n_rows: int = 0  # in use
    n_dropped: int = 0
    length: int = 0

    def update(self, chunk: Chunk) -> _Series:
        _require_room(self.lanes, self.length + chunk.length)
        keys, codes = self.keys.covering(chunk) if chunk.groups else (self.keys, IN_TURN)
        used = chunk.with_weight()
        part = _Part(rows_of(used, self.lanes.terms), chunk.length, used.rows, codes)
        epsilon = np.maximum(self.epsilon, chunk.epsilon)
        added = _Series(
            self.lanes, keys, epsilon, (part,), len(used.rows), chunk.n_dropped, chunk.length
        )
        return self._followed_by(added)

    def merge(self, other: _Series) -> _Series:
        keys, codes = self.keys.merge(other.keys)
        codes = np.append(codes, np.int32(-1))
        parts = tuple(part._replace(codes=codes[part.codes]) for part in other.parts)
        return self._followed_by(other._replace(keys=keys, parts=parts))

    def fitted(self, options: Options, window: Window) -> RollingFits:
        lanes = self.lanes
        _require_room(lanes, self.length)
        rows = self._joined_rows()
        codes = _joined([part.codes for part in self.parts])
        results = np.empty((self.length, lanes.n_results))
        places = np.empty(0, np.int64)
        if self.n_rows < self.length:
            offsets = np.cumsum([0, *(part.length for part in self.parts)])
            places = _joined(
                [
                    start + np.asarray(part.in_use, np.int64)
                    for start, part in zip(offsets, self.parts, strict=False)
                ]
            )
            is_left_out = np.ones(self.length, bool)
            is_left_out[places] = False
            results[is_left_out] = np.nan
            results[is_left_out, N_SAMPLES] = 0
        order, series = IN_TURN, np.array([0, self.n_rows])
        if len(codes):
            order, series = sorted_by(codes[places] if len(places) else codes, self.keys.n_groups)
        first = order[series[:-1]] if len(order) else series[:-1]
        results[places[first] if len(places) else first, FORECAST] = np.nan
        model = options.model(self.epsilon, windows.stretch_rows(window))
        output = Output(results, places, np.zeros(self.n_rows, np.uint8))
        windows.roll(lanes, rows._replace(order=order), series, model, window, output)
        return RollingFits(lanes.terms.dense_names[1:], results, self.keys, codes)

    def _followed_by(self, other: _Series) -> _Series:
        return other._replace(
            epsilon=np.maximum(self.epsilon, other.epsilon),
            parts=self.parts + other.parts,
            n_rows=self.n_rows + other.n_rows,
            n_dropped=self.n_dropped + other.n_dropped,
            length=self.length + other.length,
        )

    def _joined_rows(self) -> Rows:
        parts = [part.rows for part in self.parts]
        if len({each.values.shape[1] for each in parts}) > 1:  # only some chunks have weights
            n_inputs = self.lanes.terms.n_inputs
            parts = [
                each if each.values.shape[1] > n_inputs else _with_ones(each) for each in parts
            ]
        low = NO_LOW_PARTS
        if any(len(each.low) for each in parts):
            low = _joined([each.low if len(each.low) else 0 * each.values for each in parts])
        return Rows(_joined([each.values for each in parts]), low, IN_TURN)


def _with_ones(rows: Rows) -> Rows:
    values, low = (np.pad(each, ((0, 0), (0, 1)), constant_values=1) for each in rows[:2])
    return rows._replace(values=values, low=low)


def _joined(arrays: list[Any]) -> Any:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _require_room(lanes: Lanes, n_rows: int) -> None:
    lanes.require_room(n_rows, lanes.n_results + 2 * lanes.terms.n_inputs, TOO_MANY)
    if n_rows > MOST_ROWS:
        raise DataError(f"there are over {MOST_ROWS:,} rows. Fit some of them at a time")
