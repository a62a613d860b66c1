"""Gradient descent."""

import numpy as np
import pytest
from sklearn.linear_model import SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import fastlin
from bench import peers

pytestmark = [
    pytest.mark.filterwarnings("ignore"),
    pytest.mark.parametrize("p", [16, 100, 500, 2000]),
]


def numpy_epoch(X, y, rate):
    w, b, order = np.zeros(X.shape[1]), 0.0, np.random.default_rng(0).permutation(len(X))
    for start in range(0, len(X), 32):
        rows = order[start : start + 32]
        residual = (batch := X[rows]) @ w + b - y[rows]
        w -= rate * (residual @ batch) / len(rows)
        b -= rate * residual.mean()
    return np.sum((X @ w + b - y) ** 2)


def test_epoch(race, p):
    X, y = peers.regression(40_000_000 // p, p)
    X, y, rate = X - 0.5, y - y.mean(), 0.2 / p
    ours = fastlin.GDRegressor(learning_rate=rate, max_epochs=1, tol=0)
    sgd = SGDRegressor(shuffle=False, max_iter=1, tol=None, eta0=rate)
    race(
        lambda: ours.fit(X, y).loss_curve_[0],
        {"SGDRegressor": lambda: sgd.fit(X, y)},
        target=3,
        expected=numpy_epoch(X, y, rate),
        tolerance=0.01,  # the two shuffles differ
    )


@pytest.mark.parametrize("against", ["SGDRegressor", "exact"])
def test_default_descent(race, p, against):
    X, y = peers.regression(40_000_000 // p, p)
    rival = (
        fastlin.Ridge()
        if against == "exact"
        else make_pipeline(StandardScaler(), SGDRegressor(random_state=0))
    )
    race(
        lambda: fastlin.GDRegressor().fit(X, y).loss_curve_[-1],
        {against: lambda: rival.fit(X, y)},
        target=0 if against == "exact" else 5,
        expected=fastlin.LinearRegression().fit(X, y).rss_,
        tolerance=1e-6,
    )
