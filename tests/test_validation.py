"""Cross-validation equals refitting."""

import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import (
    KFold,
    PredefinedSplit,
    cross_val_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import fastlin
from tests import reference
from tests.reference import assert_fit

pytestmark = pytest.mark.filterwarnings("ignore:the best alpha")
ALPHAS = [1e-3, 1.0, 30.0, 1e4, 1e9]


@given(
    st.integers(0, 2**32 - 1),
    st.booleans(),
    st.booleans(),
    st.booleans(),
    st.sampled_from([(), (2,)]),
)
def test_errors_equal_refitting_scikit_learn(seed, standardize, intercept, weighted, targets):
    rng = np.random.default_rng(seed)
    X, folds = rng.normal(1, 2, (200, 3)), rng.integers(0, 3, 200)
    y = X**2 @ rng.normal(size=(3, *targets)) + rng.normal(size=(200, *targets))
    weight = rng.random(200) ** weighted
    model = fastlin.RidgeCV(ALPHAS, degree=[2, 1], standardize=standardize, fit_intercept=intercept)
    results = model.fit(X, y, weight if weighted else None, folds=folds).cv_results_
    for degree, alpha, mse, spread in zip(*results.values(), strict=True):
        errors = []
        for fold in range(3):
            train, test = folds != fold, folds == fold
            scaled = (
                StandardScaler().fit(X[train], sample_weight=weight[train]).transform(X)
                if standardize
                else X
            )
            Z = PolynomialFeatures(degree, include_bias=False).fit_transform(scaled)
            ridge = sklearn.linear_model.Ridge(alpha, fit_intercept=intercept).fit(
                Z[train], y[train], weight[train]
            )
            errors.append(
                np.average((y[test] - ridge.predict(Z[test])) ** 2, 0, weight[test]).mean()
            )
        assert (mse, spread) == pytest.approx((np.mean(errors), np.std(errors)), abs=1e-9 * mse)
    best = results["mse"].argmin()
    assert (model.degree_, model.alpha_) == (results["degree"][best], results["alpha"][best])
    assert_fit(
        model,
        fastlin.Ridge(
            model.alpha_, degree=model.degree_, standardize=standardize, fit_intercept=intercept
        ).fit(X, y, weight),
    )


@pytest.mark.parametrize(
    "cv",
    [
        KFold(4, shuffle=True, random_state=0),
        PredefinedSplit(np.arange(500) % 3 - 1),
        [(np.arange(400), np.arange(400, 500))],
    ],
)
def test_splitters(cv, data):
    pipeline = make_pipeline(PolynomialFeatures(1), sklearn.linear_model.Ridge(30.0))
    expected = -cross_val_score(pipeline, *data, cv=cv, scoring="neg_mean_squared_error").mean()
    assert fastlin.RidgeCV([30.0], cv=cv).fit(*data).cv_results_["mse"][0] == pytest.approx(
        expected, rel=1e-9
    )


@pytest.mark.parametrize("shape", [(60, 20), (30, 50), (3000, 5)])
@pytest.mark.parametrize("weighted", [False, True])
def test_leave_one_out_picks_scikit_learns_alpha(shape, weighted, rng):
    X, alphas = rng.normal(size=shape), np.geomspace(1e-2, 1e4, 40)
    y = X @ rng.normal(size=shape[1]) + 3 * rng.normal(size=len(X))
    weight = rng.random(len(X)) ** weighted
    theirs = sklearn.linear_model.RidgeCV(alphas, store_cv_results=True).fit(X, y, weight)
    model = fastlin.RidgeCV(alphas, cv="loo").fit(X, y, weight)
    assert model.alpha_ == theirs.alpha_
    np.testing.assert_allclose(
        model.cv_results_["mse"], theirs.cv_results_.sum(0) / weight.sum(), rtol=1e-8
    )


def test_random_folds_ignore_the_chunking(data):
    X, y = data
    whole, streamed = fastlin.RidgeCV(ALPHAS).fit(X, y), fastlin.RidgeCV(ALPHAS)
    for rows in np.split(np.arange(500), [1, 3, 3, 77, 499]):
        streamed.partial_fit(X[rows], y[rows])
    np.testing.assert_allclose(streamed.cv_results_["mse"], whole.cv_results_["mse"], rtol=1e-12)
    assert streamed.moments_.n_samples == 500
    assert (
        fastlin.RidgeCV(ALPHAS, random_state=1).fit(X, y).cv_results_["mse"][0]
        != whole.cv_results_["mse"][0]
    )


def test_categories_and_folds_from_a_scan(rng):
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=300),
            "c": rng.choice(list("abc"), 300),
            "fold": np.repeat(["p", "q", "r"], 100),
        }
    )
    frame.loc[299, "c"] = "rare"
    frame["y"] = frame.x + (frame.c == "b") + rng.normal(size=300)
    model = fastlin.RidgeCV(ALPHAS).fit(
        fastlin.scan([frame[:150], frame[150:]], "y", categorical="c"), folds="fold"
    )
    dense = fastlin.RidgeCV(ALPHAS).fit(
        pd.get_dummies(frame[["x", "c"]]), frame.y, folds=frame.fold
    )
    np.testing.assert_allclose(model.cv_results_["mse"], dense.cv_results_["mse"], rtol=1e-10)
    assert_fit(model, dense)


@pytest.mark.parametrize("hardship", ["years", "outlier", "scales"])
def test_hard_data_keeps_a_single_fits_accuracy(hardship, rng):
    X = rng.integers(1950, 2025, (300, 1)) if hardship == "years" else rng.normal(size=(300, 3))
    y = np.sin(X[:, 0] / 9) + rng.normal(0, 0.1, 300)
    folds = np.arange(300) % 3
    degree = 5 if hardship == "years" else 1
    if hardship == "outlier":
        X[0] = 1e9
    X = X * [1e-9, 1, 1e9] if hardship == "scales" else X
    alphas = np.geomspace(1e-20, 1e6, 14)
    found = fastlin.RidgeCV(alphas, degree=degree).fit(X, y, folds=folds).cv_results_["mse"]
    coefs, _ = fastlin.ridge_path(fastlin.Moments(degree).update(X, y), alphas)
    for alpha, mse, coef in zip(alphas, found, coefs, strict=True):
        ridge = fastlin.Ridge(alpha, degree=degree)
        fits = [ridge.fit(X[folds != k], y[folds != k]).predict(X[folds == k]) for k in range(3)]
        errors = [np.mean((y[folds == k] - predicted) ** 2) for k, predicted in enumerate(fits)]
        assert mse == pytest.approx(np.mean(errors), rel=1e-9)
        exact = reference.exact(X, y, alpha=alpha, degree=degree)[0]
        np.testing.assert_allclose(coef, exact, rtol=1e-13 if degree > 1 else 1e-8)


def test_only_the_users_own_grid_has_a_warning_at_its_edge(data, recwarn):
    fastlin.RidgeCV().fit(data[0], data[0][:, 0])
    assert not recwarn
    with pytest.warns(UserWarning, match="best alpha, 1000, is at the edge"):
        fastlin.RidgeCV([1e3, 1e4]).fit(*data)


def test_default_alphas_follow_the_units(data):
    first, second = (fastlin.RidgeCV().fit(data[0] * scale, data[1]) for scale in (1, 1e6))
    np.testing.assert_allclose(second.alphas_, first.alphas_ * 1e12)


@pytest.mark.parametrize("shape", [(11, 20), (30, 29), (8, 300)])
@pytest.mark.filterwarnings("ignore:the best alpha")
def test_leaving_one_out_of_rows_that_are_all_fitted(shape, rng):
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    model = fastlin.RidgeCV([1e-7], store_cv_results=True, cv=None).fit(X, y)
    errors = [
        y[k] - fastlin.Ridge(1e-7).fit(np.delete(X, k, 0), np.delete(y, k)).predict(X[[k]])[0]
        for k in range(len(y))
    ]
    np.testing.assert_allclose(model.cv_results_[:, 0], np.square(errors), rtol=1e-9)
    assert hasattr(model, "moments_") == (shape[1] < 256)
