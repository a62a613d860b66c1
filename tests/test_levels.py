"""Fits with any number of levels equal those with explicit indicators."""

import pickle
import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import example, given
from hypothesis import strategies as st
from scipy.sparse.linalg import spsolve
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

import fastlin
from fastlin.kernels import tuning
from fastlin.runtime import memory
from fastlin.solvers.levels import cg
from tests.levels import ROUTES, exact_least_norm, in_chunks, indicators, random_panel, take_route
from tests.reference import assert_fit

SEEDS = st.integers(0, 2**32)


def fitted_in_chunks(model, frame, factors, rng):
    """Fit by one of the ways of adding rows, and return the model with its warnings."""
    scans = [
        fastlin.scan(rows, "y", ["x", "z", *factors], weight="w", categorical=factors)
        for rows in in_chunks(frame, rng)
    ]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        if rng.integers(2):
            empty = {"absorb": getattr(model, "absorb", None) or ()}
            model.fit(sum(fastlin.Moments(**empty).update(scan) for scan in scans))
        else:
            for scan in scans:
                model = pickle.loads(pickle.dumps(model.partial_fit(scan)))
        _ = model.coef_
    return model, [each.category for each in caught]


@given(
    SEEDS,
    st.integers(1, 3),
    st.sampled_from(list(ROUTES)),
    st.booleans(),
    st.sampled_from([0, 0, 1e-13, 1e-6, 0.5]),
)
def test_categorical_features_in_exact_arithmetic(seed, n_factors, route, intercept, alpha):
    rng, factors = np.random.default_rng(seed), list("abc"[:n_factors])
    frame = random_panel(rng, n_factors, 45)
    with pytest.MonkeyPatch.context() as monkeypatch:
        take_route(monkeypatch, route)
        model, caught = fitted_in_chunks(
            fastlin.Ridge(alpha, fit_intercept=intercept), frame, factors, rng
        )
        rank = model.rank_
    rows = frame[frame.w > 0]
    columns = pd.concat([rows[["x", "z"]], *(indicators(rows, name) for name in factors)], axis=1)
    design = np.column_stack([np.full(len(rows), float(intercept)), columns[model.term_names_]])
    expected, null = exact_least_norm(design, rows.y, rows.w, alpha, np.arange(design.shape[1]) > 0)
    np.testing.assert_allclose(
        [model.intercept_, *model.coef_], expected, rtol=0, atol=1e-9 * abs(expected).max()
    )
    if not alpha:
        n_dependent = len(null) - (not intercept)
        assert (rank, caught) == (
            len(model.coef_) - n_dependent,
            [fastlin.RankWarning] * bool(n_dependent),
        )
    np.testing.assert_allclose(model.rss_, rows.w @ (rows.y - design @ expected) ** 2, rtol=1e-6)


@given(SEEDS, st.integers(1, 3), st.integers(0, 1), st.sampled_from(list(ROUTES)), st.booleans())
@example(1442601, 2, 1, "iterative", False)  # whose columns are 3,000 times its coefficients
def test_fixed_effects_in_exact_arithmetic(seed, n_factors, n_kept, route, factorise):
    rng, factors = np.random.default_rng(seed), list("abc"[:n_factors])
    frame = random_panel(rng, n_factors, 45)
    absorbed = list(rng.permutation(factors)[: max(1, n_factors - n_kept)])
    with pytest.MonkeyPatch.context() as monkeypatch:
        take_route(monkeypatch, route)
        if factorise:
            monkeypatch.setattr(tuning, "FEW_GRAPH_LEVELS", 0)
            monkeypatch.setattr(cg, "PATIENCE", 1)
            monkeypatch.setattr(cg, "SLOW", 1)
        model, _ = fitted_in_chunks(fastlin.LinearRegression(absorb=absorbed), frame, factors, rng)
        summary = model.summary()
    rows = frame[frame.w > 0]
    columns = pd.concat([rows[["x", "z"]], *(indicators(rows, name) for name in factors)], axis=1)
    effects = pd.concat([indicators(rows, name) for name in absorbed], axis=1)
    design, n = np.hstack([columns[model.term_names_], effects]), len(model.coef_)
    expected, null = exact_least_norm(design, rows.y, rows.w, 0, np.arange(design.shape[1]) < n)
    np.testing.assert_allclose(
        model.coef_, expected[:n], rtol=0, atol=1e-9 * abs(expected[:n]).max()
    )
    np.testing.assert_allclose(
        model.predict(rows), design @ expected, rtol=0, atol=1e-11 * abs(rows.y).max()
    )
    unidentified = [
        name
        for name, is_free in zip(summary.terms, null[:, :n].any(axis=0), strict=True)
        if is_free
    ]
    assert any("not identify" in note for note in summary.notes) == bool(unidentified)
    assert np.isnan(summary.to_frame().stderr[unidentified]).all()
    alone, _ = exact_least_norm(effects, rows.y, rows.w, 0, np.zeros(effects.shape[1]))
    rss, within = (rows.w @ (rows.y - fit) ** 2 for fit in (design @ expected, effects @ alone))
    assert model.within_r2_ == pytest.approx(1 - rss / within, abs=1e-8)


@pytest.fixture
def ids(rng):
    n = 6000
    frame = pd.DataFrame(
        {
            "user": rng.zipf(1.3, n) % 500,
            "item": rng.integers(0, 150, n),
            "day": rng.integers(0, 7, n),
        }
    )
    frame = frame.assign(x=rng.normal(50, 1, n), user="u" + frame.user.astype(str))
    return frame, frame.x + np.sin(frame.item) + frame.day + rng.normal(size=n)


def as_whole_matrix(monkeypatch):
    monkeypatch.setattr(tuning, "FEW_LEVELS", 10**9)


@pytest.mark.parametrize("columns", [["user"], ["user", "day"], ["user", "item", "day"]])
@pytest.mark.parametrize("cv", [3, "loo"])
def test_cross_validation_equals_that_of_the_whole_matrix(columns, cv, ids, monkeypatch):
    X, y = ids[0][["x", *columns]], np.column_stack([ids[1], ids[1] ** 2 / 100])
    model = fastlin.RidgeCV([1e-3, 3, 1e4], cv=cv, degree=[1, 2], categorical=columns)
    with warnings.catch_warnings(action="ignore"):
        found = clone(model).fit(X, y)
        df = found.summary()[0].df_model
        as_whole_matrix(monkeypatch)
        expected = model.fit(X, y)
    np.testing.assert_allclose(found.cv_results_["mse"], expected.cv_results_["mse"], rtol=1e-9)
    assert df == pytest.approx(expected.summary()[0].df_model, rel=1e-9)
    assert_fit(found, expected)


def test_default_alphas_reach_the_best_one(ids, monkeypatch):
    model = fastlin.RidgeCV(categorical=["user", "item", "day"])
    best = clone(model).fit(*ids).cv_results_["mse"].min()
    monkeypatch.setattr(tuning, "MOST_SPECTRUM_TERMS", 0)
    assert model.fit(*ids).cv_results_["mse"].min() == pytest.approx(best, rel=2e-3)
    assert len(model.alphas_) == 40


def test_a_path_and_a_penalty_for_each_target(ids, monkeypatch):
    X, y = ids[0], np.column_stack([ids[1], -ids[1]])
    moments = fastlin.Moments(categorical=["user", "item", "day"]).update(X, y)
    coefs, _ = fastlin.ridge_path(moments, [0.1, 30], standardize=True)
    found = fastlin.Ridge([0.1, 30], standardize=True).fit(moments)
    as_whole_matrix(monkeypatch)
    assert_fit(found, fastlin.Ridge([0.1, 30], standardize=True).fit(moments))
    np.testing.assert_allclose(coefs[[0, 1], [0, 1]], found.coef_, rtol=0, atol=1e-10)


@pytest.mark.parametrize("model", [fastlin.Ridge(), fastlin.RidgeCV([3.0])], ids=repr)
def test_dask_saving_and_more_rows(model, ids, tmp_path):
    X, y = ids
    model = clone(model).set_params(categorical=["user", "item", "day"])
    parts = dd.from_pandas(X.assign(y=y)[:4000], 11)
    clone(model).fit(fastlin.scan(parts, "y")).save(tmp_path / "model")
    loaded = fastlin.load(tmp_path / "model").partial_fit(X[4000:], y[4000:])
    assert_fit(loaded, model.fit(X, y))
    assert loaded.categories_ == model.categories_
    assert (tmp_path / "model").stat().st_size < 2_000_000


def test_adding_rows_leaves_earlier_moments_alone(ids):
    X, y = ids
    model = fastlin.Ridge(categorical=["user", "item", "day"]).fit(X[:1000], y[:1000])
    moments, before = model.moments_, model.coef_
    first, second = (
        model.moments_.update(X[rows], y[rows]) for rows in (slice(1000, 3000), slice(3000, None))
    )
    with pytest.raises(fastlin.DataError, match="missing"):
        model.partial_fit(fastlin.scan([(X[1000:], y[1000:]), (X, y * np.nan)]))
    np.testing.assert_array_equal(fastlin.Ridge().fit(model.moments_).coef_, before)
    assert_fit(fastlin.Ridge().fit(first + second), clone(model).fit(X, y, 1 + (X.index < 1000)))
    assert moments.n_samples == 1000


def test_a_million_levels_in_two_columns(rng):
    n = 1_500_000
    X = pd.DataFrame(
        {"a": rng.integers(0, 2**62, n // 2).repeat(2), "b": rng.integers(0, 400_000, n)}
    )
    X["x"], y = rng.normal(size=(2, n))
    model = fastlin.Ridge(2.0, categorical=["a", "b"]).fit(X, y)
    residuals = pd.Series(y - model.predict(X))
    gradient = np.concatenate(
        [*(residuals.groupby(X[name]).sum() for name in "ab"), [residuals @ X.x]]
    )
    assert len(model.coef_) > 1_100_000
    np.testing.assert_allclose(gradient, 2 * model.coef_, rtol=0, atol=1e-9)


def chain(rng, n_firms):
    """Return workers who each join two neighbouring firms, in two chains that never meet."""
    worker = np.arange(3 * n_firms).repeat(3)
    firm = worker // 3 + (np.arange(len(worker)) % 9 == 0) + 5 * (worker >= len(worker) // 6)
    return pd.DataFrame(
        {"worker": worker, "firm": firm, "x": rng.normal(size=len(firm)) + np.sin(firm / 99)}
    )


@pytest.mark.parametrize("third", [False, True])
def test_weakly_connected_and_disconnected_effects(third, rng):
    X = chain(rng, 20_000)
    if third:  # the largest factor then has no part in the weak links
        X = pd.concat([X] * 4).assign(
            day=rng.integers(0, 70_000, 4 * len(X)), x=rng.normal(size=4 * len(X))
        )
    effects = np.cos(X.worker) + X.firm / 1000
    model = fastlin.LinearRegression(absorb=list(X.columns.drop("x"))).fit(X, 2 * X.x + effects)
    np.testing.assert_allclose(model.coef_, 2, rtol=1e-12)
    found = pd.Series(model.effects_["firm"])
    for part in (found[found.index < 10_003], found[found.index > 10_003]):
        np.testing.assert_allclose(
            part - part.iloc[0], (part.index - part.index[0]) / 1000, rtol=0, atol=1e-9
        )
    assert "the fit is exact" in model.summary().notes[0]


@pytest.mark.filterwarnings("ignore::fastlin.RankWarning")
@pytest.mark.parametrize("digits", [6, 12])
@pytest.mark.parametrize("seed", range(6))
def test_links_of_tiny_weight_are_solved_or_refused(seed, digits, monkeypatch):
    take_route(monkeypatch, "iterative")
    rng = np.random.default_rng(seed)
    rows = random_panel(rng, 2, 45).assign(w=10.0 ** rng.integers(-digits, digits + 1, 45))
    scan = fastlin.scan(rows, "y", ["x", "z"], weight="w")
    design = np.hstack([rows[["x", "z"]], indicators(rows, "a"), indicators(rows, "b")])
    expected, _ = exact_least_norm(design, rows.y, rows.w, 0, np.arange(design.shape[1]) < 2)
    try:
        predictions = fastlin.LinearRegression(absorb=["a", "b"]).fit(scan).predict(rows)
    except fastlin.DataError:
        if digits == 6:
            raise
    else:
        np.testing.assert_allclose(
            predictions, design @ expected, rtol=0, atol=1e-9 * abs(rows.y).max()
        )


def test_ridge_on_a_weakly_connected_graph(rng):
    X = chain(rng, 2000)
    y = rng.normal(size=len(X)) + X.firm / 1000
    model = fastlin.Ridge(1e-4, fit_intercept=False, categorical=["worker", "firm"]).fit(X, y)
    blocks = [
        sp.csr_array((np.ones(len(X)), (X.index, X[name].factorize(True)[0])))
        for name in X.columns[:2]
    ]
    design = sp.hstack([*blocks, X[["x"]].to_numpy()], "csc")
    expected = spsolve(design.T @ design + 1e-4 * sp.eye_array(design.shape[1]), design.T @ y)
    assert_fit(model, (expected, 0.0))


def test_a_fit_falls_back_on_the_whole_matrix_where_that_fits(ids, monkeypatch):
    model = fastlin.Ridge(categorical=["user", "item", "day"])
    monkeypatch.setattr(tuning, "PENALISED_KEPT_CELLS", 0)
    expected = clone(model).fit(*ids)
    monkeypatch.setattr(cg, "MOST_ITERATIONS", 1)
    assert_fit(model.fit(*ids), expected)


def test_an_iteration_that_falls_short_is_an_error(rng, monkeypatch):
    monkeypatch.setattr(cg, "MOST_ITERATIONS", 3)
    X = chain(rng, 500)
    with pytest.raises(fastlin.DataError, match="'worker', 'firm' could not be found to full"):
        fastlin.LinearRegression(absorb=["worker", "firm"]).fit(X, X.x**2)


@pytest.mark.parametrize(
    ("n_levels", "message"),
    [(300_000, "'a' has 300,000 levels"), (900, "'a' and 'b' have .* pairs")],
)
def test_a_state_that_would_not_fit_is_refused(n_levels, message, rng, monkeypatch):
    monkeypatch.setattr(memory, "SURELY_FITS", 0)
    monkeypatch.setattr(memory, "capacity", lambda: 10**7)
    X = pd.DataFrame({"a": np.arange(300_000) % n_levels, "b": rng.integers(0, 900, 300_000)})
    with pytest.raises(fastlin.DataError, match=message):
        fastlin.Ridge(categorical=["a", "b"]).fit(X, X.a)


@pytest.mark.parametrize(
    "model", [fastlin.Ridge(), fastlin.RidgeCV(), fastlin.GDRegressor(1.0)], ids=repr
)
def test_strings_in_a_pipeline(model, ids):
    X, y = ids[0][["x"]].assign(day="day " + ids[0].day.astype(str)), ids[1]
    with pytest.raises(fastlin.DataError, match="categorical="):
        clone(model).fit(X, y)
    pipeline = make_pipeline(clone(model).set_params(categorical=["day"]))
    assert_fit(
        clone(pipeline).fit(X, y)[0], clone(model).fit(X.astype({"day": "category"}), y), 1e-6
    )
