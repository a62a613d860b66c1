"""The summary of a fit: what it holds."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from fastlin.inference import table
from fastlin.kernels.jit import Floats

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Summary:
    """The coefficients of one target, and how sure they are. It prints as a table.

    Arrays have the intercept first, if there is one. What a fit cannot support is NaN.

    Attributes
    ----------
    terms : list of str
    references : tuple of str
        The levels that the others of their column are compared with.
    coef, stderr, t, p : ndarray of shape (n_terms,)
    ci : ndarray of shape (n_terms, 2)
    cov : ndarray of shape (n_terms, n_terms), or None for a fit that has no standard errors
    residual_sd, r2, adjusted_r2 : float
    uncentred_r2 : float or None
        Only for a fit with no intercept.
    f, f_p : float
        The Wald test that the fit is no more than a constant, under `cov`.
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
    references: tuple[str, ...] = ()
    coef: Floats
    stderr: Floats
    t: Floats
    p: Floats
    ci: Floats
    level: float
    cov: Floats | None = None
    cov_type: str | None = None
    r2: float = np.nan
    uncentred_r2: float | None = None
    adjusted_r2: float = np.nan
    residual_sd: float = np.nan
    f: float = np.nan
    f_p: float = np.nan
    df_model: float = np.nan
    df_residual: float = np.nan
    notes: tuple[str, ...] = ()

    def to_frame(self) -> pd.DataFrame:
        """Return the table of coefficients as a pandas data frame."""
        import pandas as pd

        columns = {"coef": self.coef, "stderr": self.stderr, "t": self.t, "p": self.p}
        return pd.DataFrame(
            {**columns, "ci_low": self.ci[:, 0], "ci_high": self.ci[:, 1]},
            pd.Index(self.terms, name="term"),
        )

    def __repr__(self) -> str:
        return table.as_text(self._heading(), self._rows(), self._notes())

    def _repr_html_(self) -> str:
        return table.as_html(self._heading(), self._rows(), self._notes())

    def _heading(self) -> list[str]:
        dropped = f" ({self.n_dropped:,} dropped for missing values)" if self.n_dropped else ""
        facts = {
            "R²": (self.r2, ".6f"),
            "uncentred R²": (self.uncentred_r2, ".6f"),
            "adjusted R²": (self.adjusted_r2, ".6f"),
            "residual SD": (self.residual_sd, ".6g"),
            "residual df": (self.df_residual, ",.0f") if self.cov_type else (None, ""),
            "effective df": (None, "") if self.cov_type else (self.df_model, ".2f"),
            "F": (self.f, ".5g"),
            "p of F": (self.f_p, ".2g"),
        }
        known = [
            f"{name} {value:{spec}}"
            for name, (value, spec) in facts.items()
            if value is not None and not np.isnan(value)
        ]
        title = f"{self.method}: {self.target} on {self.n_samples:,} rows{dropped}"
        return [title, ", ".join(known[:4]), ", ".join(known[4:])]

    def _rows(self) -> list[list[str]]:
        columns = [("coef", self.coef, ".6g" if self.cov_type else ".8g")]
        if self.cov_type:
            tail = 100 * (1 - self.level) / 2
            columns += [
                ("stderr", self.stderr, ".3g"),
                ("t", self.t, ".3g"),
                ("p", self.p, ".2g"),
                (f"{tail:.4g}%", self.ci[:, 0], ".4g"),
                (f"{100 - tail:.4g}%", self.ci[:, 1], ".4g"),
            ]
        cells = [
            [name, *("-" if np.isnan(value) else format(value, spec) for value in values)]
            for name, values, spec in columns
        ]
        return [list(row) for row in zip(["term", *self.terms], *cells, strict=True)]

    def _notes(self) -> list[str]:
        notes = ["No standard errors or p-values: for this kind of fit they would mislead."]
        if self.cov_type:
            notes = [f"Standard errors: {self.cov_type}."]
        if self.references:
            notes.append(f"Reference levels: {', '.join(self.references)}.")
        return [*notes, *self.notes]


class Summaries(tuple[Summary, ...]):
    """One summary for each target, printed in turn."""

    def __repr__(self) -> str:
        return "\n\n".join(map(repr, self))

    def _repr_html_(self) -> str:
        return "".join(summary._repr_html_() for summary in self)
