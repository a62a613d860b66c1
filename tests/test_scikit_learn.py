"""A script for scikit-learn gives the same results with the import changed."""

import inspect
import io
import warnings

import numpy as np
import pytest
import sklearn.linear_model as sk
import statsmodels.api as sm
from sklearn import model_selection as splitters
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.preprocessing import PolynomialFeatures

import fastlin
from fastlin.kernels import tuning
from tests.reference import assert_fit

pytestmark = pytest.mark.filterwarnings("ignore:the best alpha")
NAMES = "LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV"
ALPHAS = np.geomspace(0.1, 1000, 9)


@pytest.fixture
def noisy(rng):
    X = rng.normal(size=(80, 20)) + 1
    return X, X @ rng.normal(size=(20, 3)) * [1, 0.2, 0.05] + rng.normal(size=(80, 3)) + 50


@pytest.mark.parametrize("name", NAMES.split())
def test_takes_every_argument(data, name):
    theirs = getattr(sk, name)
    defaults = {key: each.default for key, each in inspect.signature(theirs).parameters.items()}
    defaults = {
        key: value for key, value in defaults.items() if value not in ("warn", "deprecated")
    }
    model = getattr(fastlin, name)(**defaults).fit(*data)
    assert model.score(*data) == pytest.approx(theirs().fit(*data).score(*data), abs=1e-3)


@pytest.mark.parametrize(
    "scoring",
    [
        "r2",
        "explained_variance",
        "neg_mean_squared_error",
        "neg_root_mean_squared_error",
        "neg_mean_absolute_error",
        "neg_mean_absolute_percentage_error",
        "neg_median_absolute_error",
        "neg_mean_squared_log_error",
        make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False),
    ],
)
@pytest.mark.parametrize("cv", [None, splitters.KFold(4)])
def test_scoring(noisy, rng, scoring, cv):
    weight = rng.exponential(size=80)
    model = fastlin.RidgeCV(ALPHAS, cv=cv, scoring=scoring).fit(*noisy, weight)
    expected = sk.RidgeCV(ALPHAS, cv=cv, scoring=scoring).fit(*noisy, weight)
    assert model.alpha_ == expected.alpha_
    assert model.best_score_ == pytest.approx(expected.best_score_, rel=1e-9)
    assert model.cv_results_["score"].max() == model.best_score_


@pytest.mark.parametrize("scoring", [None, "r2", "neg_median_absolute_error"])
def test_alpha_per_target_and_stored_rows(noisy, rng, scoring):
    options = {"scoring": scoring, "alpha_per_target": True, "store_cv_results": True}
    weight = None if scoring else rng.exponential(size=80)
    fastlin.RidgeCV(ALPHAS, **options).fit(*noisy, weight).save(file := io.BytesIO())
    model = fastlin.load(io.BytesIO(file.getvalue()))
    expected = sk.RidgeCV(ALPHAS, **options).fit(*noisy, weight)
    assert len(set(model.alpha_)) == 3
    for name in "alpha_", "best_score_", "cv_results_", "coef_":
        np.testing.assert_allclose(getattr(model, name), getattr(expected, name), rtol=1e-7)


def test_alpha_per_target_on_folds(noisy):
    X, y = noisy
    model = fastlin.RidgeCV(ALPHAS, alpha_per_target=True).partial_fit(X, y)
    assert model.alpha_.tolist() == [fastlin.RidgeCV(ALPHAS).fit(X, each).alpha_ for each in y.T]


@pytest.mark.parametrize(
    "cv",
    [
        splitters.TimeSeriesSplit(4, gap=3, max_train_size=30),
        splitters.RepeatedKFold(n_splits=4, n_repeats=3, random_state=0),
        splitters.ShuffleSplit(7, train_size=0.6, test_size=0.2, random_state=0),
        splitters.GroupKFold(3),
        splitters.LeavePGroupsOut(2),
        [(np.arange(90) % 50, np.arange(40, 80))],
    ],
    ids=lambda cv: type(cv).__name__,
)
@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error"])
def test_any_splitter(noisy, cv, scoring):
    groups = {"groups": np.arange(80) % 5} if "Group" in type(cv).__name__ else {}
    model = fastlin.RidgeCV(ALPHAS, cv=cv, scoring=scoring).fit(*noisy, **groups)
    search = splitters.GridSearchCV(sk.Ridge(), {"alpha": ALPHAS}, cv=cv, scoring=scoring)
    search.fit(*noisy, **groups)
    np.testing.assert_allclose(model.cv_results_["score"], search.cv_results_["mean_test_score"])
    assert_fit(model, search.best_estimator_)


@pytest.mark.parametrize("cv", [None, 4, splitters.ShuffleSplit(4, random_state=0)], ids=str)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_more_columns_than_rows(rng, monkeypatch, cv, fit_intercept):
    X = rng.normal(size=(40, 3)) @ rng.normal(size=(3, 300)) + rng.normal(size=(40, 300)) + 5
    y = X[:, :2] + rng.normal(size=(40, 2))
    weight = rng.exponential(size=40) * (np.arange(40) != 7)
    options = {"cv": cv, "fit_intercept": fit_intercept, "alpha_per_target": True}
    model = fastlin.RidgeCV(ALPHAS, **options).fit(X, y, weight)
    assert not hasattr(model, "moments_")
    monkeypatch.setattr(tuning, "LEAST_DUAL_COLUMNS", 1000)
    expected = fastlin.RidgeCV(ALPHAS, **options).fit(X, y, weight)
    for name in "alpha", "mse", "mse_std":
        np.testing.assert_allclose(model.cv_results_[name], expected.cv_results_[name], rtol=1e-6)
    np.testing.assert_allclose(model.best_score_, expected.best_score_, rtol=1e-6)
    assert_fit(model, expected, 1e-7)


def test_leave_one_out_on_wide_columns_that_dwarf_the_alphas(rng):
    X = 1e5 * rng.normal(size=(30, 2000))
    y = rng.normal(size=30)
    model = fastlin.RidgeCV([0.1, 1, 10], cv=None).fit(X, y)
    predicted = splitters.cross_val_predict(
        sk.Ridge(model.alpha_), X, y, cv=splitters.LeaveOneOut()
    )
    assert model.best_score_ == pytest.approx(-np.mean((y - predicted) ** 2), rel=1e-9)


def test_groups_are_never_ignored(noisy):
    with pytest.raises(fastlin.DataError, match="GroupKFold"):
        fastlin.RidgeCV().fit(*noisy, groups=np.arange(80) % 5)


@pytest.mark.parametrize("add_ones", [sm.add_constant, PolynomialFeatures(1).fit_transform])
def test_a_column_of_ones(data, add_ones):
    X, y = data
    with warnings.catch_warnings(action="error"):
        model = fastlin.LinearRegression().fit(add_ones(X), y)
    assert model.coef_[0] == 0
    expected = sm.OLS(y, sm.add_constant(X)).fit()
    np.testing.assert_allclose(np.delete(model.summary().stderr, 1), expected.bse)
    assert np.isnan(model.summary().stderr[1])
    robust = model.summary(add_ones(X), y, cov_type="HC3")
    np.testing.assert_allclose(np.delete(robust.stderr, 1), expected.HC3_se)


@pytest.mark.parametrize("name", [*NAMES.split(), "GDRegressor"])
def test_saved_without_moments(rng, tmp_path, name):
    X = rng.normal(size=(1000, 100))
    y = X[:, 0] + rng.normal(size=1000)
    model = getattr(fastlin, name)().fit(X, y)
    model.save(tmp_path / "small.npz", moments=False)
    assert (tmp_path / "small.npz").stat().st_size < 20_000
    loaded = fastlin.load(tmp_path / "small.npz")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    assert loaded.summary().r2 == model.summary().r2
    with pytest.raises(fastlin.DataError, match="moments=False"):
        loaded.partial_fit(X, y)
    assert model.partial_fit(X, y).n_samples_seen_ == 2000
