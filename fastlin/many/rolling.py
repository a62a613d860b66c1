"""`fit_rolling`."""

import math
import numbers
from typing import Any

import numpy as np

from fastlin import parameters
from fastlin.errors import DataError, listing, option
from fastlin.kernels.jit import Codes, Floats, Ints
from fastlin.kernels.labels import ABSENT
from fastlin.kernels.many.rolling import Output, Window
from fastlin.kernels.many.solve import FORECAST, N_SAMPLES
from fastlin.many import windows
from fastlin.many.keys import Keys
from fastlin.many.lanes import Lanes
from fastlin.many.options import Options
from fastlin.many.results import Fits
from fastlin.many.rows import IN_TURN, RowBuffer, joined, sorted_by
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
        return _Series(lanes, n_expected)

    with Settings(n_jobs, progress):
        source = open_source(X, y, sample_weight, Request(owner="fit_rolling"), by)
        n_expected = source.n_rows or 0
        series = require_rows(source.accumulate(empty))
        series.keys.warn_of_lookalikes()
        least = min_rows or size or series.lanes.terms.n_dense - (not options.fit_intercept)
        longest = series.n_rows + 1  # any window that never fills is the same
        shape = windows.window_of(
            min(size, MOST_ROWS), float(half_life or math.inf), min(least, longest)
        )
        return series.fitted(options, shape)


class RollingFits(Fits):
    """A fit for each row, in the input's order."""

    def __init__(
        self, term_names: list[str], results: Floats, keys: Keys, codes: Codes, decay: float
    ) -> None:
        super().__init__(term_names, results, keys)
        self._codes = codes
        self._decay = decay

    @property
    def forecast(self) -> Floats:
        """Each row's prediction from the window before it, so that it never looks ahead."""
        return self._results[:, FORECAST]

    def _rows_of(self, key: Any) -> Ints:
        """Return the rows of one group, which need not be named if there is no other."""
        if key is None and self._keys.n_groups == 1:
            return np.arange(len(self))
        keys = self._keys.of(np.arange(self._keys.n_groups)).tolist() if len(self._codes) else []
        if key not in keys:
            raise ValueError(f"key must be one of the groups, {listing(keys)}, not {key!r}")
        return np.flatnonzero(self._codes == keys.index(key))

    def _labels(self) -> dict[str, Any]:
        """Return each row's labels, which are None for a row that is in no window."""
        columns = self._keys.labels(self._codes)
        if (self._codes < 0).any():
            return {name: np.where(self._codes < 0, None, each) for name, each in columns.items()}
        return columns

    def _columns(self) -> list[tuple[str, Any]]:
        return [*self._labels().items(), *super()._columns(), ("forecast", self.forecast)]


class _Series:
    """The state of the pass. It keeps the rows, which take less room than their fits will."""

    def __init__(self, lanes: Lanes, n_expected: int) -> None:
        _require_room(lanes, n_expected)
        self.lanes = lanes
        self.buffer = RowBuffer(lanes.terms, n_expected)
        self.keys = Keys()
        self.codes: list[Codes] = []  # of all the rows, if there are groups
        self.left_out: list[Ints] = [np.empty(0, np.int64)]
        self.epsilon = np.zeros(lanes.terms.n_numeric)
        self.length = 0
        self.n_dropped = 0

    @property
    def n_rows(self) -> int:
        return self.buffer.n_rows

    def update(self, chunk: Chunk) -> _Series:
        _require_room(self.lanes, self.length + chunk.length)
        if chunk.groups:
            self.keys, codes = self.keys.covering(chunk)
            self.codes.append(codes)
        used = chunk.with_weight()
        self.buffer.append(used)
        if used.n_dropped:
            self.left_out.append(self.length + np.delete(np.arange(chunk.length), used.index))
        self.epsilon = np.maximum(self.epsilon, chunk.epsilon)
        self.length += chunk.length
        self.n_dropped += chunk.n_dropped
        return self

    def merge(self, other: _Series) -> _Series:
        merged = _Series(self.lanes, self.n_rows + other.n_rows)
        merged.buffer.extend(self.buffer.rows)
        merged.buffer.extend(other.buffer.rows)
        merged.keys, recoded = self.keys.merge(other.keys)
        recoded = np.append(recoded, np.int32(ABSENT))
        merged.codes = self.codes + [recoded[codes] for codes in other.codes]
        merged.left_out = self.left_out + [self.length + rows for rows in other.left_out]
        merged.epsilon = np.maximum(self.epsilon, other.epsilon)
        merged.length = self.length + other.length
        merged.n_dropped = self.n_dropped + other.n_dropped
        return merged

    def fitted(self, options: Options, window: Window) -> RollingFits:
        lanes = self.lanes
        _require_room(lanes, self.length)
        results = np.empty((self.length, lanes.n_results))
        left_out = joined(self.left_out)
        results[left_out] = np.nan
        results[left_out, N_SAMPLES] = 0
        places = np.delete(np.arange(self.length), left_out) if len(left_out) else left_out
        codes = joined(self.codes or [IN_TURN])
        order, series = IN_TURN, np.array([0, self.n_rows])
        if len(codes):
            order, series = sorted_by(codes[places] if len(places) else codes, self.keys.n_groups)
        first = order[series[:-1]] if len(order) else series[:-1]
        results[places[first] if len(places) else first, FORECAST] = np.nan
        model = options.model(self.epsilon, windows.stretch_rows(window))
        output = Output(results, places, np.zeros(self.n_rows, np.uint8))
        windows.roll(lanes, self.buffer.rows._replace(order=order), series, model, window, output)
        return RollingFits(lanes.terms.dense_names[1:], results, self.keys, codes, window.decay)


def _require_room(lanes: Lanes, n_rows: int) -> None:
    lanes.require_room(n_rows, lanes.n_results + 2 * lanes.terms.n_inputs, TOO_MANY)
    if n_rows > MOST_ROWS:
        raise DataError(f"there are over {MOST_ROWS:,} rows. Fit some of them at a time")
