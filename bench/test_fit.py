"""Whole exact fits on arrays in memory."""

import numpy as np
import pytest
import sklearn.linear_model
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures

import fastlin
from bench import machine, peers

SHAPES = [("f8", p) for p in (2, 5, 16, 27, 50, 100, 256, 1000)] + [
    ("f4", p) for p in (5, 50, 100, 256, 1000)
]


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("dtype", "p"), SHAPES)
def test_fit(race, dtype, p, order):
    X, y = peers.regression(400_000_000 // np.dtype(dtype).itemsize // p, p, order, dtype)
    narrow, wide = (3, 1.8 if p < 500 else 1.4) if dtype == "f8" else (2, 0.8)
    race(
        lambda: fastlin.Ridge().fit(X, y).coef_,
        peers.ridges(X, y),
        target=narrow if p <= 100 else wide,
        limit=machine.limit(X, y),
        expected=peers.refined(X, y),
    )


@pytest.mark.parametrize(("n", "p", "target"), [(100, 5, 10), (2000, 12, 7)])
def test_small(race, n, p, target):
    X, y = peers.regression(n, p)
    race(
        lambda: fastlin.Ridge().fit(X, y).coef_,
        {"scikit-learn": peers.ridges(X, y)["scikit-learn"]},
        target=target,
    )


def test_degree_2_1Mx10(race):
    X, y = peers.regression(1_000_000, 10)
    pipeline = make_pipeline(
        PolynomialFeatures(2, include_bias=False), sklearn.linear_model.Ridge()
    )
    race(
        lambda: fastlin.Ridge(degree=2).fit(X, y).coef_,
        {"scikit-learn": lambda: pipeline.fit(X, y)[-1].coef_},
        target=12,
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("against", ["lstsq", "peers"])
@pytest.mark.parametrize("gap", [0, 1e-7], ids=["singular", "ill-conditioned"])
def test_hard_1Mx50(race, gap, against):
    X, y = peers.regression(1_000_000, 50)
    X[:, 1] = X[:, 0] + gap * X[:, 1]
    centred = X - X.mean(axis=0), y - y.mean()
    race(
        lambda: fastlin.LinearRegression().fit(X, y).coef_,
        {"lstsq": lambda: np.linalg.lstsq(*centred)} if against == "lstsq" else peers.ridges(X, y),
        target=10 if against == "lstsq" else 1,
        expected=np.linalg.lstsq(*centred)[0],
        tolerance=1e-6,  # lstsq's own error
    )


def test_wide_500x30000(race):
    X, y = peers.regression(500, 30_000)
    race(
        lambda: fastlin.Ridge().fit(X, y).coef_,
        {"scikit-learn": peers.ridges(X, y)["scikit-learn"]},
    )


def test_two_threads_200kx256(race):
    X, y = peers.regression(200_000, 256)
    race(
        lambda: fastlin.Ridge(n_jobs=2).fit(X, y).coef_,
        {"one thread": lambda: fastlin.Ridge(n_jobs=1).fit(X, y).coef_},
        target=1.8,
    )


@pytest.mark.parametrize("n", [1_000_000, 10_000_000])
def test_rows_x30(race, n):
    X, y = peers.regression(n, 30)
    tenths = list(zip(np.split(X, 10), np.split(y, 10), strict=True))
    race(
        lambda: fastlin.Ridge().fit(X, y).coef_,
        {"ten fits of a tenth": lambda: [fastlin.Ridge().fit(*tenth) for tenth in tenths]},
        target=10 / 11,
        expected=peers.normal_equations(X, y),
    )
