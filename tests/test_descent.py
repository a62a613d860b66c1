"""Gradient descent reaches the exact optimum, and the textbook rule is the textbook's."""

import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import fastlin
from fastlin.kernels import tuning
from tests import reference
from tests.reference import assert_fit, lstsq

pytestmark = pytest.mark.filterwarnings("ignore::fastlin.RankWarning")


def synthetic(kind, n=100_000, p=30):
    rng = np.random.default_rng(0)
    n, p = (20, 3) if kind == "tiny" else (n, p)
    X = rng.normal(size=(n, p))
    if kind == "correlated":
        X = X @ np.linalg.cholesky(0.95 ** np.abs(np.subtract.outer(range(p), range(p)))).T
    elif kind == "heavy tails":
        X = rng.standard_t(1.5, (n, p))
    elif kind == "rare":
        X = (rng.random((n, p)) < np.geomspace(1e-4, 0.1, p)) * 1.0
    y = X @ rng.normal(size=p) + rng.normal(size=n)
    if kind == "scales":
        X = (X + 100) * np.geomspace(1e-6, 1e6, p)
    order = np.argsort(y) if kind == "sorted" else slice(None)
    return X[order], y[order]


KINDS = ["correlated", "scales", "heavy tails", "rare", "sorted", "tiny"]
PROBLEMS = {kind: lambda kind=kind: synthetic(kind) for kind in KINDS}
PROBLEMS |= {
    "flights": reference.flights,
    "king county": reference.king_county,
    "wine": reference.wine,
}


def objective(model, X, y, weight=1.0):
    return (weight * (np.asarray(y) - model.predict(X)).T ** 2).sum() + model.alpha * (
        model.coef_**2
    ).sum()


@pytest.mark.parametrize("name", PROBLEMS)
@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_defaults_reach_the_optimum_in_20_epochs(name, alpha):
    X, y = PROBLEMS[name]()
    best = objective(fastlin.Ridge(alpha).fit(X, y), X, y)
    model = fastlin.GDRegressor(alpha).fit(X, y)
    assert model.converged_
    assert model.loss_curve_[:20][-1] <= best * (1 + 1e-6)
    assert objective(model, X, y) == pytest.approx(best, rel=1e-8)
    assert model.loss_curve_[-1] == pytest.approx(best, rel=1e-8)


def test_wide_data_in_60_epochs(rng):
    X = rng.normal(size=(2000, 5000))
    y = X @ rng.normal(size=5000) + rng.normal(size=2000)
    model = fastlin.GDRegressor(1.0, max_epochs=60, tol=0).fit(X, y)
    assert model.n_iter_ == 60
    assert objective(model, X, y) <= objective(fastlin.Ridge().fit(X, y), X, y) * (1 + 1e-6)


@given(
    st.integers(0, 2**32 - 1),
    st.integers(1, 40),
    st.sampled_from([100, 1003, 40_000]),
    st.sampled_from([0.0, 10.0]),
    st.booleans(),
    st.booleans(),
    st.sampled_from([(), (3,)]),
    st.sampled_from("CF"),
)
def test_any_problem_reaches_lstsq(seed, p, n, alpha, intercept, weighted, targets, order):
    rng = np.random.default_rng(seed)
    X = np.asarray(
        (rng.normal(size=(n, p)) + rng.choice([0, 50], p)) * 10 ** rng.uniform(-2, 2, p),
        "f4",
        order,
    )
    y = (X / X.std(0)) @ rng.normal(size=(p, *targets)) + rng.normal(size=(n, *targets))
    weight = rng.exponential(size=n) if weighted else np.ones(n)
    model = fastlin.GDRegressor(alpha, fit_intercept=intercept).fit(
        X, y, weight if weighted else None
    )
    coef, offset = lstsq(X, y, weight, alpha, intercept)
    best = (weight * (y - X @ coef.T - offset).T ** 2).sum() + alpha * (coef**2).sum()
    assert objective(model, X, y, weight) == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("alpha", [0.0, 5.0])
@pytest.mark.parametrize(
    "options",
    [{}, {"degree": 3}, {"degree": 2, "standardize": True}, {"degree": 2, "fit_intercept": False}],
)
def test_terms_and_categories_match_ridge(alpha, options, rng):
    X = pd.DataFrame(
        {
            "a": rng.normal(3, 1, 3000),
            "b": rng.normal(0, 20, 3000),
            "c": pd.Categorical(rng.integers(0, 4, 3000)),
        }
    )
    y = X.a**2 + X.b / 9 + X.c.astype(int) + rng.normal(size=3000)
    model = fastlin.GDRegressor(alpha, **options).fit(X, y)
    expected = fastlin.Ridge(alpha, **options).fit(X, y)
    np.testing.assert_allclose(model.predict(X), expected.predict(X), rtol=0, atol=1e-4)
    assert_fit(model, expected, 1e-4)
    assert model.summary().r2 == pytest.approx(expected.r2_)


def numpy_loop(X, y, rate, batch, alpha, epochs, weight):
    w, b, losses = np.zeros(X.shape[1]), 0.0, []
    for _ in range(epochs):
        for start in range(0, len(X), batch):
            rows = slice(start, start + batch)
            residual = (X[rows] @ w + b - y[rows]) * weight[rows]
            w = w - rate * (X[rows].T @ residual / len(residual) + alpha * w / len(X))
            b -= rate * residual.mean()
        losses.append(weight @ (X @ w + b - y) ** 2 + alpha * w @ w)
    return w, b, losses


@given(
    st.integers(0, 2**32 - 1),
    st.integers(1, 20) | st.integers(60, 70),  # long rows are read in place
    st.sampled_from([1, 7, 32, 300, 5000]),
    st.sampled_from([0.0, 3.0]),
    st.integers(1, 9),
    st.booleans(),
)
def test_a_numeric_rate_is_the_textbook_loop_whatever_the_chunks(
    seed, p, batch, alpha, n_chunks, weighted
):
    rng = np.random.default_rng(seed)
    X, weight = rng.normal(0.3, 1, (701, p)), rng.uniform(0.1, 1, 701) if weighted else np.ones(701)
    y = X.sum(axis=1) + rng.normal(size=701)
    chunks = [
        (X[r], y[r], weight[r])[: 2 + weighted] for r in np.array_split(np.arange(701), n_chunks)
    ]
    model = fastlin.GDRegressor(
        alpha, learning_rate=0.01, batch_size=batch, shuffle=False, max_epochs=3, tol=0
    )
    expected = numpy_loop(X, y, 0.01, batch, alpha, 3, weight)
    for data in [(X, y, weight if weighted else None), (fastlin.scan(chunks),)]:
        assert_fit(model.fit(*data), expected, 1e-12)
        np.testing.assert_allclose(model.loss_curve_, expected[2], rtol=1e-11)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2"])
@pytest.mark.parametrize("fit_intercept", [False, True])
def test_long_rows_take_the_steps_of_packed_ones(dtype, fit_intercept, rng):
    X, weight = rng.normal(50, 9, (3001, 131)).astype(dtype), rng.integers(0, 3, 3001)
    y = X[:, 0] + rng.normal(size=3001)
    model = fastlin.GDRegressor(
        1.0, learning_rate=1e-3, standardize=True, fit_intercept=fit_intercept, max_epochs=2, tol=0
    )
    packed = clone(model).fit(np.asfortranarray(X), y, weight)
    assert_fit(model.fit(X, y, weight), packed, 1e-12)
    np.testing.assert_allclose(model.loss_curve_, packed.loss_curve_, rtol=1e-12)
    weight[77] = -1
    with pytest.raises(fastlin.DataError, match="row 77"):
        fastlin.GDRegressor(learning_rate=1e-7).partial_fit(X, y, weight)


def test_standardize_steps_on_the_scaled_columns(data):
    X, y = data
    options = {"alpha": 2.0, "learning_rate": 0.05, "shuffle": False, "max_epochs": 4, "tol": 0}
    scaled = (X - X.mean(0)) / X.std(0)
    expected = fastlin.GDRegressor(**options).fit(scaled, y).predict(scaled)
    np.testing.assert_allclose(
        fastlin.GDRegressor(standardize=True, **options).fit(X, y).predict(X), expected, rtol=1e-10
    )


@pytest.mark.parametrize("n", [1000, 300_007])
def test_a_shuffled_epoch_visits_each_row_once(n, rng):
    X, y = rng.normal(size=(n, 2)), rng.normal(size=n)
    model = fastlin.GDRegressor(learning_rate=1.0, batch_size=n, max_epochs=1, tol=0).fit(X, y)
    assert_fit(model, (X.T @ y / n, y.mean()), 1e-12)


@pytest.mark.parametrize("rate", ["auto", 0.001])
def test_a_seed_fixes_the_bits(rate):
    X, y = synthetic("correlated", 50_000, 10)
    first, again, other = (
        fastlin.GDRegressor(learning_rate=rate, max_epochs=3, tol=0, random_state=seed)
        .fit(X, y)
        .coef_.tobytes()
        for seed in (1, 1, 2)
    )
    assert first == again != other


@pytest.mark.parametrize("chunk", [20, 5000])
@pytest.mark.parametrize("kind", ["correlated", "scales", "heavy tails"])
def test_partial_fit_tends_to_the_optimum(kind, chunk):
    X, y = synthetic(kind, 60_000, 8)
    model, best, gaps = fastlin.GDRegressor(), fastlin.LinearRegression().fit(X, y).rss_, []
    for start in range(0, len(X), chunk):
        model.partial_fit(X[start : start + chunk], y[start : start + chunk])
        if start + chunk in (5000, len(X)):
            gaps.append(objective(model, X, y) / best - 1)
    assert gaps[1] < min(gaps[0], 0.02 if kind == "heavy tails" else 1e-3)


def test_partial_fit_with_a_rate_is_one_epoch(data):
    X, y = data[0] - data[0].mean(0), data[1]
    model = fastlin.GDRegressor(learning_rate=0.01, batch_size=10, shuffle=False)
    model.partial_fit(X[:200], y[:200]).partial_fit(X[200:], y[200:])
    assert_fit(model, numpy_loop(X, y, 0.01, 10, 0, 1, np.ones(500)), 1e-12)


def test_running_out_of_epochs_warns():
    with pytest.warns(fastlin.ConvergenceWarning, match="2 epochs"):
        model = fastlin.GDRegressor(max_epochs=2).fit(*synthetic("correlated", 1000))
    assert not model.converged_


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("rate", [3e-5, 0.01, 1e9])
def test_divergence_suggests_a_rate_that_works(method, rate, data):
    model = fastlin.GDRegressor(learning_rate=rate, max_epochs=5, tol=0)
    with pytest.raises(fastlin.DataError, match="diverged") as caught:
        getattr(model, method)(*data)
    suggested = float(re.search("Try learning_rate=([^,]+)", str(caught.value))[1])
    assert (
        getattr(model.set_params(learning_rate=suggested), method)(*data).loss_curve_[-1]
        < 0.01 * data[1] @ data[1]
    )


def test_several_epochs_over_an_iterator_are_refused_before_reading(data):
    chunks = iter([data])
    with pytest.raises(fastlin.DataError, match="function that returns a new iterator"):
        fastlin.GDRegressor().fit(fastlin.scan(chunks))
    assert fastlin.GDRegressor(max_epochs=1, tol=0).fit(fastlin.scan(chunks)).score(*data) > 0.9


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("gap", [1e-5, 1e-6, 1e-7])
@pytest.mark.parametrize("n", [200, 20_000])
def test_signal_between_nearly_equal_columns_is_found(n, gap, fit_intercept, rng):
    X, hidden = rng.normal(size=(n, 50)), rng.normal(size=n)
    X[:, 1] = X[:, 0] + gap * hidden
    y = X @ rng.normal(size=50) + hidden + rng.normal(size=n)
    model = fastlin.GDRegressor(fit_intercept=fit_intercept).fit(X, y)
    best = fastlin.LinearRegression(fit_intercept=fit_intercept).fit(X, y).rss_
    assert ((model.predict(X) - y) ** 2).sum() == pytest.approx(best, rel=1e-6)


def twins(n, p, gap, rng):
    """Return data whose signal lies mostly between its first two columns."""
    X, hidden = rng.normal(size=(n, p)), rng.normal(size=n)
    X[:, 1] = X[:, 0] + gap * hidden
    return X, X @ rng.normal(size=p) + 3 * hidden + rng.normal(size=n)


@pytest.mark.parametrize("gap", [1e-8, 1e-10, 1e-12])
@pytest.mark.parametrize("p", [5, 400])
def test_converged_means_the_optimum_however_near_the_columns(p, gap, rng):
    X, y = twins(5000, p, gap, rng)
    model = fastlin.GDRegressor().fit(X, y)
    assert model.converged_
    assert objective(model, X, y) == pytest.approx(fastlin.LinearRegression().fit(X, y).rss_, 1e-4)


@pytest.mark.parametrize("gap", [1e-10, 1e-12])
def test_with_too_many_terms_to_check_a_shallow_valley_warns(gap, rng, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_MOMENTS_TERMS", 0)
    assert fastlin.GDRegressor().fit(*twins(5000, 400, 1.0, rng)).converged_
    with pytest.warns(fastlin.ConvergenceWarning, match="nearly equal"):
        assert not fastlin.GDRegressor().fit(*twins(5000, 400, gap, rng)).converged_


@pytest.mark.parametrize("checked_terms", [0, 100])
def test_powers_of_an_hour_of_unix_seconds(checked_terms, rng, monkeypatch):
    monkeypatch.setattr(tuning, "MOST_MOMENTS_TERMS", checked_terms)
    hour = rng.uniform(-1, 1, 3000)
    X, y = 1.7e9 + 1800 * hour[:, None], hour**3 - hour**2 + rng.normal(0, 0.1, 3000)
    model = fastlin.GDRegressor(degree=3).fit(X, y)
    assert model.converged_
    assert model.score(X, y) == pytest.approx(fastlin.LinearRegression(degree=3).fit(X, y).r2_)


@pytest.mark.parametrize(
    "options",
    [
        {"learning_rate": 1e-15, "batch_size": 500},  # too small to move
        {"learning_rate": 0.2, "batch_size": 4, "shuffle": False},  # a cycle around the optimum
    ],
)
def test_a_fixed_rate_that_settles_elsewhere_has_not_converged(options, data):
    X, y = data[0] - data[0].mean(0), data[1]
    with pytest.warns(fastlin.ConvergenceWarning, match="has settled at .* but can reach"):
        assert not fastlin.GDRegressor(**options).fit(X, y).converged_
    assert fastlin.GDRegressor(learning_rate=0.5, batch_size=500).fit(X, y).converged_


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("shuffle", [True, False])
@pytest.mark.parametrize("rate", ["auto", 0.01])
def test_zero_weights_equal_dropped_rows(rate, shuffle, method, data, rng):
    X, y, kept = data[0] - data[0].mean(0), data[1], rng.random(500) < 0.6
    options = {"learning_rate": rate, "shuffle": shuffle, "max_epochs": 2, "tol": 0}
    weighted, dropped = (getattr(fastlin.GDRegressor(2.0, **options), method) for _ in range(2))
    assert_fit(weighted(X, y, kept * 1.0), dropped(X[kept], y[kept]), 1e-11)
