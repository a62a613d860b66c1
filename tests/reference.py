"""Public reference data, and oracles that share no code with fastlin."""

import json
import os
from fractions import Fraction
from pathlib import Path

import mpmath
import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import PolynomialFeatures

DATA = Path(os.environ.get("FASTLIN_DATA", Path(__file__).parents[2] / "shared" / "data"))
NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{k}" for k in range(1, 6)]
FLIGHT_FEATURES = ["dep_delay", "distance", "air_time", "hour"]


def path(name):
    if not (DATA / name).exists():
        pytest.skip(f"the reference data {name} is absent: set FASTLIN_DATA to its folder")
    return DATA / name


def nist(name):
    certified = json.loads(path("nist/certified.json").read_text())[name]
    table = np.loadtxt(path(f"nist/{name}.csv"), delimiter=",", skiprows=1)
    return table[:, 1:], table[:, 0], certified


def flights():
    frame = pd.read_csv(path("flights.csv.gz"), usecols=[*FLIGHT_FEATURES, "arr_delay"]).dropna()
    return frame[FLIGHT_FEATURES], frame["arr_delay"]


def king_county():
    frame = pd.read_csv(path("kc_house_data.csv")).drop(columns=["id", "date"])
    return frame.drop(columns="price"), frame["price"]


def wine():
    frame = pd.read_csv(path("winequality-red.csv"), sep=";")
    return frame.drop(columns="quality"), frame["quality"]


def digits(found, certified):
    """Count the correct digits of the worst value, absolutely where it should be zero."""
    exact = np.array(certified, float)
    error = np.abs((found - exact) / np.where(exact == 0, 1, exact)).max()
    return -np.log10(max(error, 1e-15))


def lstsq(X, y, weight=None, alpha=0.0, fit_intercept=True):
    """Return `coef_` and `intercept_` from NumPy, with ridge as an augmented system."""
    X, y = np.asarray(X, float), np.asarray(y, float)
    weight = np.ones(len(X)) if weight is None else np.asarray(weight, float)
    x_mean, y_mean = (np.average(a, 0, weight) * fit_intercept for a in (X, y))
    root, p = np.sqrt(weight), X.shape[1]
    A = np.vstack([(X - x_mean) * root[:, None], np.sqrt(alpha) * np.eye(p)])
    b = np.concatenate([((y - y_mean).T * root).T, np.zeros((p, *y.shape[1:]))])
    coef = np.linalg.lstsq(A, b, rcond=1e-11)[0].T
    return coef, y_mean - coef @ x_mean


def integers(column):
    """Return Python integers, and the unit in which they equal the column exactly."""
    mantissa, exponent = np.frexp(np.asarray(column, float))
    lowest = int(exponent.min())
    whole = (mantissa * 2**53).astype(np.int64).astype(object)
    return whole << (exponent - lowest).astype(object), Fraction(2) ** (lowest - 53)


def exact_moments(X, y, weight=None, fit_intercept=True, degree=1):
    """Return the sums of products of any ones, the terms and the target, to 300 digits."""
    features = [integers(column) for column in np.asarray(X).T]
    columns = []
    for powers in PolynomialFeatures(degree).fit(X).powers_[1 - fit_intercept :].tolist():
        values, unit = np.ones(len(X), object), Fraction(1)
        for (whole, own), power in zip(features, powers, strict=True):
            if power:
                values, unit = values * whole**power, unit * own**power
        columns.append((values, unit))
    columns.append(integers(y))
    w, w_unit = integers(np.ones(len(X)) if weight is None else weight)
    with mpmath.workdps(300):
        gram = mpmath.zeros(len(columns))
        for i, (left, left_unit) in enumerate(columns):
            weighted = left * w
            for j, (right, right_unit) in enumerate(columns[: i + 1]):
                total = weighted.dot(right) * left_unit * right_unit * w_unit
                gram[i, j] = gram[j, i] = mpmath.mpf(total.numerator) / total.denominator
    return gram


def exact(X, y, weight=None, alpha=0, fit_intercept=True, degree=1):
    """Return the coefficients, intercept and RSS from exact sums, solved with 300 digits."""
    gram = exact_moments(X, y, weight, fit_intercept, degree)
    n = len(gram) - 1
    with mpmath.workdps(300):
        penalty = mpmath.diag([0] * fit_intercept + [alpha] * (n - fit_intercept))
        beta = mpmath.lu_solve(gram[:n, :n] + penalty, gram[:n, n])
        residual = mpmath.matrix([*beta, -1])
        rss = float((residual.T * gram * residual)[0])
    beta = np.array([float(value) for value in beta])
    return beta[int(fit_intercept) :], beta[0] * fit_intercept, rss


def exact_on_support(X, y, signs, l1, l2, weight=None, fit_intercept=True, degree=1):
    """Return the elastic net's coefficients with these signs, and what pulls on each other term.

    They are the optimum if they keep the signs, and no pull exceeds `l1`.
    """
    gram = exact_moments(X, y, weight, fit_intercept, degree)
    first = int(fit_intercept)
    signs = [0.0] * first + signs.tolist()
    active = [k for k, sign in enumerate(signs) if sign or k < first]
    with mpmath.workdps(300):
        beta = mpmath.zeros(len(gram), 1)
        beta[len(gram) - 1] = -1
        if active:
            matrix = mpmath.matrix([[gram[i, j] for j in active] for i in active])
            matrix += mpmath.diag([l2 * (k >= first) for k in active])
            sides = [gram[k, len(gram) - 1] - l1 * signs[k] for k in active]
            for k, value in zip(active, mpmath.lu_solve(matrix, sides), strict=True):
                beta[k] = value
        pulls = -gram * beta
    return tuple(np.array(list(each), float)[first:-1] for each in (beta, pulls))


def assert_fit(model, expected, tolerance=1e-9):
    """Compare with another model, or with a pair of coefficients and intercept.

    A large intercept does not excuse an error in the coefficients.
    """
    coef, intercept = (
        expected[:2] if isinstance(expected, tuple) else (expected.coef_, expected.intercept_)
    )
    size = max(np.abs(coef).max(), 1e-3)
    np.testing.assert_allclose(model.coef_, coef, rtol=0, atol=tolerance * size)
    size = max(size, np.abs(intercept).max())
    np.testing.assert_allclose(model.intercept_, intercept, rtol=0, atol=tolerance * size)
