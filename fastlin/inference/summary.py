"""The summary of a fit: what it holds."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from fastlin.errors import DataError, listing
from fastlin.inference import layout, table
from fastlin.inference.covariance import Covariance
from fastlin.kernels.jit import Floats, Ints

if TYPE_CHECKING:
    import pandas as pd

    from fastlin.inference.wald import WaldTest


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary:
    """The coefficients of one target, and how sure they are. It prints as a table.

    Arrays have the intercept first, if there is one. What a fit cannot support is NaN.

    Attributes
    ----------
    terms : list of str
    factors : dict
        The positions among `terms` of each categorical column and interaction.
    absorbed, clusters : dict
        The number of levels of each fixed effect, and of each column of clusters.
    references : tuple of str
        The levels that the others of their column are compared with.
    coef, stderr, t, p : ndarray of shape (n_terms,)
    ci : ndarray of shape (n_terms, 2)
    cov : ndarray of shape (n_terms, n_terms), or None for a fit that has no standard errors
    residual_sd, r2, adjusted_r2 : float
    uncentred_r2, within_r2 : float or None
        Only for a fit with no intercept, and only for one with fixed effects.
    df : float
        The degrees of freedom of the t distribution behind `p` and `ci`.
    f, f_p : float
        The Wald test that the fit is no more than a constant or the fixed effects, under `cov`.
    df_model, df_residual : float
        For a penalised fit, the effective degrees of freedom.
    notes : tuple of str
        The reason for each NaN among the errors and tests.

    Examples
    --------
    >>> summary = fastlin.LinearRegression().fit([[0], [1], [2], [3]], [0, 2, 1, 3]).summary()
    >>> summary.terms, summary.stderr.round(3)
    (['intercept', 'x0'], array([0.794, 0.424]))
    """

    method: str
    target: str
    n_samples: int
    n_dropped: int
    terms: list[str]
    factors: dict[str, range] = field(default_factory=dict)
    absorbed: dict[str, int] = field(default_factory=dict)
    clusters: dict[str, int] = field(default_factory=dict)
    references: tuple[str, ...] = ()
    coef: Floats
    stderr: Floats
    t: Floats
    p: Floats
    ci: Floats
    level: float
    _covariance: Covariance | None = None
    cov_type: str | None = None
    r2: float = np.nan
    uncentred_r2: float | None = None
    within_r2: float | None = None
    adjusted_r2: float = np.nan
    residual_sd: float = np.nan
    f: float = np.nan
    f_p: float = np.nan
    df: float = np.nan
    df_model: float = np.nan
    df_residual: float = np.nan
    notes: tuple[str, ...] = ()

    @functools.cached_property
    def cov(self) -> Floats | None:
        """The covariance of the coefficients. It is built when first asked for."""
        if not self._covariance:
            return None
        cov = self._covariance.block(np.arange(len(self.terms)))
        is_unknown = np.isnan(self.stderr)
        cov[is_unknown] = cov[:, is_unknown] = np.nan
        return cov

    def test(self, R: str | Sequence[str] | ArrayLike, q: ArrayLike = 0.0) -> WaldTest:
        """Test that `R @ coef` equals `q`, by Wald's F under this summary's covariance.

        Parameters
        ----------
        R : str, list of str, or array-like of shape (n_restrictions, n_terms)
            Names stand for a restriction on each of those terms. The name of a categorical column
            or an interaction stands for all of its terms.
        q : float or array-like of shape (n_restrictions,)

        Returns
        -------
        A named tuple of `f`, `p` and `df`, which holds both degrees of freedom.

        Examples
        --------
        >>> summary = fastlin.LinearRegression().fit([[0], [1], [2], [3]], [0, 2, 1, 3]).summary()
        >>> round(summary.test("x0").f, 3), summary.test([[0, 1]], 1).df
        (3.556, (1, 2))
        """
        from fastlin.inference.wald import wald_test

        if not self._covariance:
            raise DataError("a test needs an unpenalised exact fit. Use LinearRegression")
        terms, restrictions = self._restrictions(R)
        if len(unknown := terms[np.isnan(self.t[terms])]):
            names = listing([self.terms[term] for term in unknown])
            raise DataError(f"{names} cannot be tested. The summary's notes say why")
        values = self.coef[terms] if restrictions is None else restrictions @ self.coef[terms]
        wanted = np.asarray(q, np.float64).reshape(-1)
        if len(wanted) not in (1, len(values)) or not np.isfinite(wanted).all():
            raise ValueError(
                f"q must be a finite number, or one for each of {len(values)} restrictions"
            )
        return wald_test(self._covariance, terms, restrictions, values - wanted, int(self.df))

    def to_frame(self) -> pd.DataFrame:
        """Return the table of coefficients as a pandas data frame."""
        import pandas as pd

        columns = {"coef": self.coef, "stderr": self.stderr, "t": self.t, "p": self.p}
        return pd.DataFrame(
            {**columns, "ci_low": self.ci[:, 0], "ci_high": self.ci[:, 1]},
            pd.Index(self.terms, name="term"),
        )

    def __repr__(self) -> str:
        return table.as_text(layout.heading(self), layout.rows(self), layout.notes(self))

    def _repr_html_(self) -> str:
        return table.as_html(layout.heading(self), layout.rows(self), layout.notes(self))

    def __getstate__(self) -> dict[str, Any]:
        """Return plain values, which name none of our classes."""
        state = {name: value for name, value in vars(self).items() if name != "cov"}
        return state | {"_covariance": self._covariance and tuple(self._covariance)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = upgrade_summary(state)
        vars(self).update(
            state, _covariance=state["_covariance"] and Covariance(*state["_covariance"])
        )

    def _restrictions(self, given: Any) -> tuple[Ints, Floats | None]:
        """Return the terms that a test involves, and a matrix over them unless they are named."""
        items = [given] if isinstance(given, str) else list(given)
        if items and all(isinstance(item, str) for item in items):
            terms = [term for name in items for term in self._positions(name)]
            return np.array(list(dict.fromkeys(terms))), None
        matrix = np.array(given, np.float64, ndmin=2)
        if matrix.shape[1:] != (len(self.terms),) or not np.isfinite(matrix).all():
            raise ValueError(
                f"R must be finite, with a column for each of the {len(self.terms)} terms "
                f"({listing(self.terms)}), but its shape is {matrix.shape}"
            )
        involved = np.flatnonzero(matrix.any(axis=0))
        matrix = matrix[:, involved]
        if not len(involved) or np.linalg.matrix_rank(matrix / abs(matrix).max(axis=0)) < len(
            matrix
        ):
            raise ValueError("the rows of R must be independent. Leave out those that others imply")
        return involved, matrix

    def _positions(self, name: str) -> Sequence[int]:
        if name in self.factors:
            return self.factors[name]
        if name in self.terms:
            return [self.terms.index(name)]
        if name in self.absorbed:
            raise DataError(f"{name!r} is absorbed. To test it, make it a categorical feature")
        raise DataError(f"there is no term {name!r}. The terms are {listing(self.terms)}")


def upgrade_summary(state: dict[str, Any]) -> dict[str, Any]:
    """Return the state of a pickled summary, which until format 2 held the whole of `cov`."""
    if "cov" not in state:
        return state
    cov = state["cov"]
    n_clusters = re.fullmatch(r"clustered, ([\d,]+) groups", state["cov_type"] or "")
    df = int(n_clusters[1].replace(",", "")) - 1 if n_clusters else state["df_residual"]
    covariance = None if cov is None else (np.eye(len(cov)), np.nan_to_num(cov))
    return state | {
        "factors": {},
        "absorbed": {},
        "clusters": {},
        "df": df,
        "_covariance": covariance,
    }


class Summaries(tuple[Summary, ...]):
    """One summary for each target, printed in turn."""

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self))

    def _repr_html_(self) -> str:
        return "".join(summary._repr_html_() for summary in self)
