"""What a summary prints: its heading, its rows and its notes."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from fastlin.inference.summary import Summary

MOST_LEVELS = 60  # of one factor, that are all printed
EDGE_LEVELS = 5  # that are printed at each end of a longer one
MOST_REFERENCES = 12


def heading(summary: Summary) -> list[str]:
    """Return the lines above the table."""
    n_dropped = summary.n_dropped
    dropped = f" ({n_dropped:,} dropped for missing values)" if n_dropped else ""
    has_errors = summary.cov_type is not None
    facts = {
        "R²": (summary.r2, ".6f"),
        "uncentred R²": (summary.uncentred_r2, ".6f"),
        "within R²": (summary.within_r2, ".6f"),
        "adjusted R²": (summary.adjusted_r2, ".6f"),
        "residual SD": (summary.residual_sd, ".6g"),
        "residual df": (summary.df_residual if has_errors else None, ",.0f"),
        "effective df": (None if has_errors else summary.df_model, ".2f"),
        "F": (summary.f, ".6g"),
        "p of F": (summary.f_p, ".2g"),
    }
    known = [
        f"{name} {value:{spec}}"
        for name, (value, spec) in facts.items()
        if value is not None and not np.isnan(value)
    ]
    title = f"{summary.method}: {summary.target} on {summary.n_samples:,} rows{dropped}"
    absorbed = ", ".join(f"{name} ({count:,} levels)" for name, count in summary.absorbed.items())
    return [title, absorbed and f"Absorbed: {absorbed}", ", ".join(known[:4]), ", ".join(known[4:])]


def rows(summary: Summary) -> list[list[str]]:
    """Return the cells, with the middle of any long factor left out."""
    columns = [("coef", summary.coef, ".7g" if summary.cov_type else ".8g")]
    if summary.cov_type:
        tail = 100 * (1 - summary.level) / 2
        columns += [
            ("stderr", summary.stderr, ".6g"),
            ("t", summary.t, ".3g" if (abs(summary.t) > 1e5).any() else ".2f"),
            ("p", summary.p, ".2g"),
            (f"{tail:.4g}%", summary.ci[:, 0], ".4g"),
            (f"{100 - tail:.4g}%", summary.ci[:, 1], ".4g"),
        ]

    def rows_of(terms: range) -> list[list[str]]:
        return [
            [summary.terms[k], *(_cell(values[k], spec) for _, values, spec in columns)]
            for k in terms
        ]

    table = [["term", *(name for name, _, _ in columns)]]
    done = 0
    for span in sorted(summary.factors.values(), key=lambda span: span.start):
        if len(span) > MOST_LEVELS:
            table += rows_of(range(done, span.start + EDGE_LEVELS))
            table.append([f"({len(span) - 2 * EDGE_LEVELS:,} more)", *[""] * len(columns)])
            done = span.stop - EDGE_LEVELS
    return table + rows_of(range(done, len(summary.terms)))


def notes(summary: Summary) -> list[str]:
    """Return the lines below the table."""
    lines = ["No standard errors or p-values: for this kind of fit they would mislead."]
    if summary.cov_type:
        ways = " and ".join(f"{name} ({n:,} clusters)" for name, n in summary.clusters.items())
        kind = f"clustered by {ways}" if ways else summary.cov_type
        lines = [
            f"Standard errors: {kind}.",
            f"Tests use t with {summary.df:,.0f} degrees of freedom.",
        ]
    if references := summary.references:
        n_more = len(references) - MOST_REFERENCES
        more = f" and {n_more:,} more" if n_more > 0 else ""
        lines.append(f"Reference levels: {', '.join(references[:MOST_REFERENCES])}{more}.")
    if any(len(span) > MOST_LEVELS for span in summary.factors.values()):
        lines.append("Some levels are not printed. to_frame() and --json have them all.")
    return [*lines, *summary.notes]


def _cell(value: float, spec: str) -> str:
    return "-" if np.isnan(value) else format(value, spec)
