"""The meat of Newey-West errors.

Bartlett's weights count how many windows of `lags + 1` rows hold both of two rows. So the meat is
the mean square of the scores' sums over such windows, and its cost does not grow with the lags.
"""

import numpy as np

from fastlin.kernels.jit import Floats


class NeweyWest:
    """The sum over the windows that end in the rows so far. It grows in place."""

    def __init__(self, rank: int, lags: int) -> None:
        self.lags = lags
        self.latest = np.zeros((lags, rank))
        self.squares = np.zeros((rank, rank))

    def add(self, scores: Floats) -> None:
        """Add the next rows' scores, in the orthonormal basis."""
        rows = np.concatenate([np.zeros((1, len(self.squares))), self.latest, scores])
        self.latest = rows[len(rows) - self.lags :].copy()
        totals = rows.cumsum(axis=0, out=rows)
        windows = totals[self.lags + 1 :] - totals[: len(scores)]
        self.squares += windows.T @ windows

    def meat(self) -> Floats:
        """Return the meat, with the windows that reach past the last row."""
        windows = self.latest[::-1].cumsum(axis=0)
        return (self.squares + windows.T @ windows) / (self.lags + 1)


def default_lags(n_rows: int) -> int:
    """Return the lags of Newey and West's rule of thumb (1994)."""
    return int(4 * (n_rows / 100) ** (2 / 9))
