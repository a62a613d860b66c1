"""The other calls on arrays: streaming, prediction, validation, inference and start-up."""

import os
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.linear_model
import statsmodels.api as sm
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fastlin
from bench import peers

ALPHAS = np.geomspace(1e-3, 1e5, 100)
pytestmark = pytest.mark.filterwarnings("ignore:the best alpha")


def streamed(model, X, y, rows):
    for start in range(0, len(X), rows):
        model.partial_fit(X[start : start + rows], y[start : start + rows])
    return model.coef_


@pytest.mark.skipif(not peers.intelex, reason="needs scikit-learn-intelex")
@pytest.mark.parametrize("rows", [1000, 10_000, 100_000, 1_000_000])
def test_partial_fit_x50(race, rows):
    X, y = peers.regression(min(200 * rows, 2_000_000), 50)
    race(
        lambda: streamed(fastlin.Ridge(), X, y, rows),
        {"intelex": lambda: streamed(peers.intelex.IncrementalRidge(), X, y, rows)},
        target=3,
    )


def test_chunks_of_100k_2Mx50(race):
    X, y = peers.regression(2_000_000, 50)
    race(
        lambda: streamed(fastlin.Ridge(), X, y, 100_000),
        {"one fit": lambda: fastlin.Ridge().fit(X, y).coef_},
        target=1 / 1.25,
    )


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(("n", "p"), [(1000, 10), (8_000_000, 5), (1_000_000, 50), (50_000, 1000)])
@pytest.mark.parametrize("call", ["predict", "score"])
def test_apply(race, call, n, p, order):
    X, y = peers.regression(n, p, order)
    ours, theirs = (
        getattr(model.fit(X[: 5 * p], y[: 5 * p]), call)
        for model in (fastlin.Ridge(), sklearn.linear_model.Ridge())
    )
    arguments = (X,) if call == "predict" else (X, y)
    race(lambda: ours(*arguments), {"scikit-learn": lambda: theirs(*arguments)}, target=2.5)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_frame_2Mx30(race, library):
    X, y = peers.regression(2_000_000, 30, "F")
    frame = library.DataFrame({f"x{j}": X[:, j].copy() for j in range(30)})
    race(
        lambda: fastlin.Ridge().fit(frame, y).coef_,
        {"the array": lambda: fastlin.Ridge().fit(X, y).coef_},
        target=1 / 1.3,
    )


@pytest.mark.parametrize("order", "CF")
def test_cv_against_one_fit_1Mx50(race, order):
    X, y = peers.regression(1_000_000, 50, order)
    race(
        lambda: fastlin.RidgeCV(ALPHAS).fit(X, y).coef_,
        {"one fit": lambda: fastlin.Ridge().fit(X, y)},
        target=0.5,
        expected=peers.refined(X, y, alpha=fastlin.RidgeCV(ALPHAS).fit(X, y).alpha_),
    )


@pytest.mark.parametrize("cv", [5, None])
def test_cv_200kx50(race, cv):
    X, y = peers.regression(200_000, 50)
    model = fastlin.RidgeCV(ALPHAS[::5], cv=cv)
    race(
        lambda: model.fit(X, y).coef_,
        {"scikit-learn": lambda: sklearn.linear_model.RidgeCV(ALPHAS[::5], cv=cv).fit(X, y)},
        target=100 if cv else 5,
        expected=peers.refined(X, y, alpha=model.fit(X, y).alpha_),
    )


@pytest.mark.parametrize("dtype", ["category", "str"])
def test_one_row_of_4000_levels(race, dtype):
    X, y = peers.regression(40_000, 4)
    ids = pd.Series([f"N{row % 4000}" for row in range(len(X))], dtype=dtype)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(id=ids)
    encoder = make_column_transformer((OneHotEncoder(), ["id"]), remainder="passthrough")
    theirs = make_pipeline(encoder, sklearn.linear_model.Ridge(tol=1e-14)).fit(frame, y)
    ours, row = fastlin.Ridge(categorical=["id"]).fit(frame, y), frame[7:8]
    race(lambda: ours.predict(row), {"scikit-learn": lambda: theirs.predict(row)}, target=10)


def test_one_row_of_768_columns(race):
    X, y = peers.regression(3000, 768)
    frame = pl.DataFrame(X)
    ours, theirs = (kind().fit(frame, y) for kind in (fastlin.Ridge, sklearn.linear_model.Ridge))
    row = frame[7:8]
    race(lambda: ours.predict(row), {"scikit-learn": lambda: theirs.predict(row)})


@pytest.mark.parametrize("kind", ["classical", "HC1", "cluster"])
def test_summary_1Mx50(race, kind):
    X, y = peers.regression(1_000_000, 50)
    groups, design = np.random.default_rng(1).integers(0, 1000, len(X)), sm.add_constant(X)
    ours = {
        "classical": {},
        "HC1": {"X": X, "y": y},
        "cluster": {"X": X, "y": y, "cluster": groups},
    }[kind]
    theirs = {
        "classical": {},
        "HC1": {"cov_type": "HC1"},
        "cluster": {"cov_type": "cluster", "cov_kwds": {"groups": groups}},
    }[kind]

    def statsmodels():
        result = sm.OLS(y, design).fit(**theirs)
        return result.summary() and result.bse

    race(
        lambda: (
            str(summary := fastlin.LinearRegression().fit(X, y).summary(**ours)) and summary.stderr
        ),
        {"statsmodels": statsmodels},
        target=80 if kind == "classical" else 30,
        tolerance=1e-9,
    )


def first_prediction(library, call="fit(X, y).predict(X)[1]", **environment):
    data = "X = numpy.random.default_rng(0).random((20_000, 10)) + 9; y = X[:, 0] ** 2"
    code = f"import numpy, {library}; {data}; print({library}.Ridge().{call})"
    return float(
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | environment)
    )


def test_new_process(race):
    race(
        lambda: first_prediction("fastlin"),
        {"scikit-learn": lambda: first_prediction("sklearn.linear_model")},
        target=1.3,
    )


def test_first_fit_ever(race):
    call = "fit(X, y).coef_[0]"

    def cold():
        with tempfile.TemporaryDirectory() as empty:
            return first_prediction("fastlin", call, NUMBA_CACHE_DIR=empty)

    race(
        cold,
        {"ten seconds": lambda: time.sleep(10)},
        expected=first_prediction("sklearn.linear_model", call),
    )
