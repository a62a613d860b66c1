"""What many fits return."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from fastlin.errors import DataError, listing
from fastlin.kernels.jit import Floats, Ints
from fastlin.kernels.many.solve import N_SAMPLES, R2
from fastlin.many.keys import Keys

if TYPE_CHECKING:
    import pandas as pd


class Fits:
    """Many fits of the same terms. One that has too few rows, or is not identified, is NaN.

    Attributes
    ----------
    term_names : list of str
    """

    def __init__(self, term_names: list[str], results: Floats, keys: Keys) -> None:
        self.term_names = term_names
        self._keys = keys
        self._results = results

    @property
    def coef(self) -> Floats:
        """The coefficients, with a row for each fit."""
        return self._results[:, 1 : self._n_dense]

    @property
    def intercept(self) -> Floats:
        """Each fit's intercept."""
        return self._results[:, 0]

    @property
    def stderr(self) -> Floats:
        """The classical standard errors, with the intercept's first. With a penalty, NaN."""
        return self._results[:, self._n_dense : 2 * self._n_dense]

    @property
    def r2(self) -> Floats:
        """Each fit's centred R² on its own rows."""
        return self._results[:, R2]

    @functools.cached_property
    def n_samples(self) -> Ints:
        """The number of each fit's rows."""
        return self._results[:, N_SAMPLES].astype(np.int64)

    def to_frame(self) -> pd.DataFrame:
        """Return a pandas data frame with a row for each fit."""
        import pandas as pd

        return pd.DataFrame(self._table())

    def __len__(self) -> int:
        return len(self._results)

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {len(self):,} fits of {listing(self.term_names, 6)}>"

    def __getstate__(self) -> dict[str, Any]:
        """Return plain values, which name none of our classes."""
        return vars(self) | {"_keys": self._keys.labels(np.arange(self._keys.n_groups))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _keys=Keys.of_labels(state["_keys"]))

    @property
    def _n_dense(self) -> int:
        return 1 + len(self.term_names)

    def _table(self) -> dict[str, Any]:
        columns = self._columns()
        if len(table := dict(columns)) < len(columns):
            names = [name for name, _ in columns]
            twice = [name for name in table if names.count(name) > 1]
            raise DataError(f"the table of fits has its own column {listing(twice)}. Rename yours")
        return table

    def _columns(self) -> list[tuple[str, Any]]:
        terms = ["intercept", *self.term_names]
        names = [*terms, *(f"stderr_{name}" for name in terms), "r2"]
        return [*zip(names, self._results.T, strict=False), ("n_samples", self.n_samples)]
