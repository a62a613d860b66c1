"""The public behaviour of estimators and moments."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import sklearn.linear_model
import sklearn.metrics
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import fastlin
from fastlin.solvers import normal, small
from tests.reference import assert_fit, lstsq

ESTIMATORS = [fastlin.LinearRegression(), fastlin.Ridge(), fastlin.RidgeCV(), fastlin.GDRegressor()]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("model", [*ESTIMATORS, fastlin.Lasso(), fastlin.ElasticNetCV()], ids=repr)
def test_check_estimator(model):
    is_ridge = type(model) is fastlin.Ridge
    expected = (
        {"check_non_transformer_estimators_n_iter": "as in scikit-learn's"} if is_ridge else {}
    )
    results = check_estimator(model, on_fail=None, expected_failed_checks=expected)
    assert len(results) > 50
    assert [(r["check_name"], r["exception"]) for r in results if r["status"] == "failed"] == []


def test_pipeline_and_grid_search(data):
    def search(model):
        return GridSearchCV(
            make_pipeline(StandardScaler(), model), {"ridge__alpha": [0.1, 10, 1e3]}
        ).fit(*data)

    ours, theirs = (
        search(model).cv_results_["mean_test_score"]
        for model in (fastlin.Ridge(), sklearn.linear_model.Ridge())
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-10)


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
def test_pickle_before_the_solve(model, data):
    model = clone(model).partial_fit(*data)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).coef_, model.coef_)


def test_a_fit_imports_no_heavy_library():
    code = (
        "import sys, fastlin; fastlin.Ridge().fit([[0], [1]], [0, 1]).predict([[2]]); "
        "print(*sys.modules)"
    )
    modules = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert {"sklearn", "pandas", "polars", "pyarrow", "dask", "matplotlib"}.isdisjoint(modules)


def test_partial_fit_solves_once_when_asked_and_is_never_stale(data, monkeypatch):
    (X, y), calls, solve = data, [], normal.solve
    monkeypatch.setattr(normal, "solve", lambda *args: calls.append(1) or solve(*args))
    model = fastlin.Ridge().partial_fit(X[:100], y[:100]).partial_fit(X[100:200], y[100:200])
    assert not calls
    assert_fit(model, lstsq(X[:200], y[:200], alpha=1))
    assert len(calls) == 1
    model.moments_.update(X, -y)
    assert_fit(model.set_params(alpha=5).partial_fit(X[200:], y[200:]), lstsq(X, y, alpha=5))


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
def test_empty_and_weightless_chunks_are_harmless(model, data):
    X, y = data
    padded = clone(model).partial_fit(X[:0], y[:0])
    with pytest.raises(fastlin.NotFittedError):
        padded.predict(X)
    padded.partial_fit(X[:5] + 1e9, y[:5], np.zeros(5)).partial_fit(X, y).partial_fit(X[:0], y[:0])
    assert_fit(padded, clone(model).partial_fit(X, y))
    assert padded.predict(X[:0]).shape == (0,)


def test_one_alpha_for_each_target(data):
    X, y = data
    Y, alphas = np.column_stack([y, -y, y**2]), [0.0, 100.0, 3.0]
    assert_fit(
        fastlin.Ridge(alphas).fit(X, Y), sklearn.linear_model.Ridge(np.array(alphas)).fit(X, Y)
    )
    with pytest.raises(ValueError, match="3 values, but there are 2 targets"):
        fastlin.Ridge(alphas).partial_fit(X, Y[:, :2])


def test_xtx_and_xty_are_raw_weighted_sums(data, rng):
    (X, y), weight = data, rng.random(500)
    moments = fastlin.Moments(2).update(X, y, weight)
    terms = PolynomialFeatures(2, include_bias=False).fit_transform(X)
    np.testing.assert_allclose(moments.xtx, terms.T * weight @ terms, rtol=1e-11)
    np.testing.assert_allclose(moments.xty, terms.T * weight @ y, rtol=1e-11)


def test_select_and_merge_match_columns_by_name(data):
    X, y = pd.DataFrame(data[0], columns=list("abcd")), data[1]
    first = fastlin.Moments(2).update(X[:200], y[:200])
    before, total = first.xtx, first + fastlin.Moments(2).update(X[200:][list("dbca")], y[200:])
    np.testing.assert_array_equal(first.xtx, before)
    assert_fit(
        fastlin.Ridge(degree=2).fit(total.select(["c", "a"])),
        fastlin.Ridge(degree=2).fit(X[["c", "a"]], y),
    )
    model = fastlin.Ridge().fit(total.select([3, 0], degree=1))
    assert_fit(model, lstsq(X[["d", "a"]], y, alpha=1))
    np.testing.assert_array_equal(model.predict(X), model.predict(X[["d", "a"]].to_numpy()))
    with pytest.raises(fastlin.DataError, match="no feature 'e'"):
        total.select(["e"])
    with pytest.raises(fastlin.DataError, match="only one side has the columns 'b', 'd'"):
        total + total.select(["a", "c"])
    with pytest.raises(fastlin.DataError, match="degree=2"):
        fastlin.Ridge().fit(total)


def test_targets_match_by_name(data):
    X, Y = data[0], pd.DataFrame({"u": data[1], "v": data[1] ** 2})
    whole = fastlin.Ridge().fit(X, Y)
    assert_fit(
        fastlin.Ridge().partial_fit(X[:99], Y[:99]).partial_fit(X[99:], Y[99:][["v", "u"]]), whole
    )
    assert_fit(
        fastlin.Ridge().fit(
            fastlin.Moments().update(X[:99], Y[:99])
            + fastlin.Moments().update(X[99:], Y[99:][["v", "u"]])
        ),
        whole,
    )
    with pytest.raises(fastlin.DataError, match="target is 'v' here, but was 'u'"):
        fastlin.Moments().update(X, Y["u"]).update(X, Y["v"])


def test_selected_array_columns_are_known_by_position(data):
    X, y = data
    total = fastlin.Moments().update(X[:99], y[:99]).select([2, 0]) + fastlin.Moments().update(
        X[99:, [2, 0]], y[99:]
    )
    assert_fit(fastlin.Ridge().fit(total), lstsq(X[:, [2, 0]], y, alpha=1))


@pytest.mark.parametrize("shape", [(300,), (300, 1), (300, 20)])
def test_r2_score_equals_scikit_learn(shape, rng):
    y, weight = rng.normal(1e6, 1, shape), rng.random(300)
    predicted = y + rng.normal(size=shape)
    expected = sklearn.metrics.r2_score(y, predicted, sample_weight=weight)
    assert fastlin.r2_score(y, predicted, weight) == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("model", ESTIMATORS, ids=repr)
def test_metadata_routing_passes_weights_on(model, data, rng):
    weight = rng.random(500)
    with sklearn.config_context(enable_metadata_routing=True):
        assert make_pipeline(StandardScaler(), clone(model)).fit(*data).score(*data) > 0.9
        routed = (
            clone(model).set_fit_request(sample_weight="w").set_score_request(sample_weight=False)
        )
        search = GridSearchCV(routed, {"degree": [1]}, cv=2).fit(*data, w=weight)
    assert_fit(search.best_estimator_, clone(model).fit(*data, weight))
    with pytest.raises(TypeError, match="'weights'"):
        clone(model).set_fit_request(weights=True)


@pytest.mark.parametrize("model", [fastlin.Ridge(0.3), fastlin.LinearRegression()], ids=repr)
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8"])
@pytest.mark.parametrize("offset", [0, 1e4])
@pytest.mark.parametrize(("targets", "weighted"), [((), False), ((1,), True), ((19,), True)])
def test_a_planned_fit_has_the_bits_of_any_other(
    model, dtype, offset, targets, weighted, monkeypatch
):
    def fits():
        generator = np.random.default_rng(1)
        longest = 999 if targets else 1999
        for n, p, order in 2 * [(100, 5, "C"), (100, 5, "F"), (longest, 13, "C"), (9, 1, "C")]:
            X = (100 * generator.normal(size=(n, p)) + offset).astype(dtype, order=order)
            y = (X[:, 0] + generator.normal(size=(*targets, n))).T
            weight = generator.permutation(n) % 4 if weighted else None
            yield clone(model).fit(X[::-1], y, weight)

    with monkeypatch.context() as patch:
        patch.setattr(normal, "solve", None)  # which a plan does not need
        planned = list(fits())
    monkeypatch.setattr(small, "fit", lambda *_: (None, None))
    for one, other in zip(planned, fits(), strict=True):
        for name in "intercept_", "coef_", "r2_", "rank_", "n_samples_seen_":
            np.testing.assert_array_equal(getattr(one, name), getattr(other, name))
        np.testing.assert_array_equal(one.moments_.xtx, other.moments_.xtx)


@pytest.mark.parametrize(
    "model",
    [
        fastlin.Lasso(0.05),
        fastlin.Lasso(0.05, precompute=False),
        fastlin.LinearRegression(positive=True),
        fastlin.Ridge(standardize=True, fit_intercept=False),
    ],
    ids=repr,
)
def test_planned_moments_serve_any_objective(model, rng, monkeypatch):
    X, y = rng.normal(9, size=(80, 6)), rng.normal(size=80)
    planned = clone(model).fit(X, y)
    clone(model).fit(X + 1, -y)  # which reuses the plan's buffers
    monkeypatch.setattr(small, "fit", lambda *_: (None, None))
    general = clone(model).fit(X, y)
    np.testing.assert_array_equal(planned.predict(X), general.predict(X))
    assert hasattr(planned, "moments_") == hasattr(general, "moments_")


def test_a_plan_gives_its_unchecked_kernel_the_right_types(rng, monkeypatch):
    monkeypatch.setattr(small, "unchecked", lambda kernel: kernel)
    monkeypatch.setattr(small, "_plans", {})
    X, y, weight = rng.normal(size=(80, 6)), rng.normal(size=80), rng.random(80)
    assert_fit(fastlin.Ridge().fit(X, y, weight), lstsq(X, y, weight, alpha=1))
    assert len(small._plans) == 1
