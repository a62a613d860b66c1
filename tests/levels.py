"""Random graphs of levels, and their fits with explicit indicators in exact arithmetic."""

import itertools
from fractions import Fraction

import numpy as np
import pandas as pd

from fastlin.kernels import tuning

# Limits that send a small fit down the routes of a large one.
ROUTES = {
    "whole": {},
    "one eliminated": {"FEW_LEVELS": 0, "MOST_SPECTRUM_TERMS": 0},
    "iterative": {"FEW_LEVELS": 0, "MOST_SPECTRUM_TERMS": 0, "KEPT_CELLS": 0, "KEPT_COLUMNS": 0},
}


def take_route(monkeypatch, route):
    for name, value in ROUTES[route].items():
        monkeypatch.setattr(tuning, name, value)


def random_panel(rng, n_factors, n_rows):
    """Return factors that may be crossed, nested or in separate groups, with zero weights."""
    frame = pd.DataFrame({"a": rng.integers(0, rng.integers(2, n_rows // 3), n_rows)})
    for name in "bc"[: n_factors - 1]:
        own = rng.integers(0, rng.integers(2, 7), n_rows)
        frame[name] = [own, frame.a // 3, frame.a // 4 * 10 + own % 2, frame.a + own % 2][
            rng.integers(4)
        ]
    frame.loc[: rng.integers(0, 3), "a"] = 1000
    frame.loc[n_rows - 1, frame.columns[: rng.integers(1, 4)]] = 2000  # a singleton
    effects = rng.normal(size=(2001, 3)) * 10.0 ** rng.integers(0, 5)
    values = rng.normal(size=(n_rows, 3)) + effects[frame.a] + rng.choice([0, 1e4], 3)
    frame[["x", "z", "y"]] = values.round(3)
    frame["y"] += frame.x - 2 * frame.z
    frame["w"] = rng.choice([0, 0.25, 1, 4], n_rows, p=[0.1, 0.3, 0.3, 0.3]) ** rng.integers(2)
    if rng.integers(2):
        frame["a"] = "id " + frame.a.astype(str)
    return frame


def in_chunks(frame, rng):
    edges = [0, *np.sort(rng.integers(0, len(frame), rng.integers(4))), len(frame)]
    return [frame[start:stop] for start, stop in itertools.pairwise(edges)]


def indicators(frame, name):
    return pd.get_dummies(frame[name]).rename(columns=lambda label: f"{name}[{label}]") * 1.0


def exact_least_norm(design, y, weight, alpha, is_counted):
    """Return the ridge solution whose counted coefficients have least norm, and the null space."""
    to_fractions = np.vectorize(Fraction, [object])
    X, y, weight = (to_fractions(np.asarray(each, float)) for each in (design, y, weight))
    counted = np.diag(np.asarray(is_counted, int).astype(object))
    coef, null = _solve(X.T * weight @ X + Fraction(alpha) * counted, X.T * weight @ y)
    if len(null):
        coef = coef - _solve(null @ counted @ null.T, null @ counted @ coef)[0] @ null
    return coef.astype(float), null.astype(float)


def _solve(matrix, right_side):
    """Return a solution and a basis of the null space, by Gauss-Jordan elimination."""
    n = len(matrix)
    rows = np.column_stack([matrix, right_side]) + Fraction(0)
    pivots = [k for k in range(n) if _eliminate(rows, k)]
    free = [k for k in range(n) if k not in pivots]
    solution, null = np.zeros(n, object), np.eye(n, dtype=int).astype(object)[free]
    solution[pivots] = rows[pivots, n]
    null[:, pivots] = -rows[np.ix_(pivots, free)].T
    return solution, null


def _eliminate(rows, k):
    if not rows[k, k]:  # in a semidefinite matrix, so is the rest of its row
        return False
    rows[k] /= rows[k, k]
    for i in np.flatnonzero(rows[:, k]):
        if i != k:
            rows[i] -= rows[i, k] * rows[k]
    return True
