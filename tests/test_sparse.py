"""Sparse input gives the results of its dense copy, in memory that follows its entries."""

import copy
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from dask.callbacks import Callback
from hypothesis import given
from hypothesis import strategies as st
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

import fastlin
from fastlin.kernels import tuning
from fastlin.runtime import memory
from tests.reference import assert_fit, exact
from tests.test_growth import peak


def rows(rng, n=900, p=120, timestamps=True):
    """Return columns of falling frequency, one of them nearly full, and a dense one of times."""
    X = rng.lognormal(size=(n, p)) * (rng.random((n, p)) < 0.5 / np.arange(1, p + 1) + 5 / n)
    X[:, 3] = rng.random(n) < 0.98
    y = X @ rng.normal(size=p) + rng.normal(size=n)
    if timestamps:
        X[:, 5] = 1.7e9 + rng.random(n) * 100
        y += (X[:, 5] - 1.7e9) / 50
    return X, y


def assert_same(model, expected, S, X, y, tolerance=1e-9):
    assert_fit(model, expected, tolerance)
    for each in (model, expected):
        np.testing.assert_allclose(each.predict(S), each.predict(X), rtol=0, atol=1e-11)
        assert each.score(S, y) == pytest.approx(each.score(X, y), abs=1e-12)


@given(
    seed=st.integers(0, 2**32),
    solver=st.sampled_from(["auto", "cg"]),
    alpha=st.sampled_from([1e-3, 1.0]),
    intercept=st.booleans(),
    shape=st.sampled_from([(300, 8), (60, 50)]),
)
def test_in_exact_arithmetic(seed, solver, alpha, intercept, shape):
    rng = np.random.default_rng(seed)
    X, y = rows(rng, *shape)
    X[:, 0] = rng.choice([0, 1e4]) + rng.normal(size=len(X))
    weight = rng.choice([0, 0.3, 2], len(X)) if rng.integers(2) else None
    if weight is not None:
        X[weight == 0, 5] = 0  # so that only the weights make it a dense column
    edges = [0, *np.sort(rng.integers(0, len(X), 2)), len(X)]
    parts = map(slice, edges[:-1], edges[1:], strict=True)
    chunks = [(sp.csr_array(X[k]), y[k], weight if weight is None else weight[k]) for k in parts]
    model = fastlin.Ridge(alpha, solver=solver, fit_intercept=intercept).fit(fastlin.scan(chunks))
    coef, _, rss = exact(X, y, weight, alpha, intercept)
    np.testing.assert_allclose(model.coef_, coef, rtol=0, atol=1e-9 * abs(coef).max())
    assert model.rss_ == pytest.approx(rss, rel=1e-7)


@pytest.mark.parametrize(
    ("model", "tolerance"),
    [
        (fastlin.LinearRegression(), 1e-9),
        (fastlin.LinearRegression(interactions=[("x0", "x1")]), 1e-9),
        (fastlin.Ridge(30.0, standardize=True), 1e-9),
        (fastlin.Ridge(30.0, standardize=True, solver="cg"), 1e-9),
        (fastlin.RidgeCV(), 1e-9),
        (fastlin.RidgeCV([0.1, 10], cv="loo"), 1e-9),
        (fastlin.GDRegressor(1.0), 1e-5),
        # Short of the optimum, steps depend on how the timestamps' mean is rounded.
        (fastlin.GDRegressor(learning_rate=0.01, max_epochs=2, tol=0, standardize=True), 1e-7),
    ],
    ids=str,
)
@pytest.mark.parametrize("n_targets", [1, 3])
@pytest.mark.filterwarnings("ignore:the best alpha")
def test_every_estimator(model, tolerance, n_targets, rng):
    X, y = rows(rng)
    y = y if n_targets == 1 else np.column_stack([y, y[::-1], X[:, 0] + y])
    S, weight = sp.csr_array(X), rng.choice([0, 1, 2.5], len(X), p=[0.05, 0.5, 0.45])
    expected = copy.deepcopy(model).fit(X, y, weight)
    assert_same(model.fit(S, y, weight), expected, S, X, y, tolerance)


@pytest.mark.parametrize("kind", [fastlin.Ridge, fastlin.RidgeCV, fastlin.GDRegressor])
def test_partial_fit_on_sparse_and_dense_chunks(kind, rng):
    X, y = rows(rng)
    model, expected = kind(), kind()
    for part, form in [
        (slice(1), sp.csr_array),
        (slice(1, 500), np.array),
        (slice(500, None), sp.coo_matrix),
    ]:
        model.partial_fit(form(X[part]), y[part])
        expected.partial_fit(X[part], y[part])
    assert_same(model, expected, sp.csc_array(X), X, y)


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_polynomials(solver, rng):
    X, y = rows(rng, p=7)
    S, settings = sp.csr_array(X), {"degree": 2, "standardize": True}
    expected = fastlin.Ridge(**settings).fit(X, y)
    assert_same(fastlin.Ridge(solver=solver, **settings).fit(S, y), expected, S, X, y)


def test_summaries_and_moments(rng):
    X, y = rows(rng)
    S = sp.csr_array(X)
    model, expected = (fastlin.LinearRegression().fit(each, y) for each in (S, X))
    for options in ({"cov_type": "HC3"}, {"cov_type": "HAC"}, {"cluster": np.arange(900) % 200}):
        found = model.summary(S, y, **options).stderr
        np.testing.assert_allclose(found, expected.summary(X, y, **options).stderr, rtol=1e-8)
    np.testing.assert_allclose(model.predict_interval(S), expected.predict_interval(X), rtol=1e-8)
    np.testing.assert_allclose(fastlin.Moments().update(S, y).xtx, X.T @ X, rtol=1e-13)


@pytest.mark.parametrize("n_jobs", [1, 2, 5])
def test_moments_are_exact_on_integers(n_jobs, rng, monkeypatch):
    monkeypatch.setattr(tuning, "THREAD_SUMS_BYTES", 5 << 20)  # so that threads share the strips
    S = sp.random_array((20_000, 403), density=0.02, rng=rng, format="csr")
    S.data, y = np.ceil(S.data * 99), rng.integers(-99, 99, (20_000, 6))
    moments = fastlin.Moments(n_jobs=n_jobs).update(S, y)
    np.testing.assert_array_equal(moments.xtx, (S.T @ S).toarray())
    np.testing.assert_array_equal(moments.xty, S.T @ y)


def test_dependent_columns_get_the_least_norm(rng):
    X, y = rows(rng, 50_000, timestamps=False)
    X[:, 10:14] = 0.1 * np.eye(4)[rng.integers(0, 4, len(X))]
    X[:, 20] = 0
    with pytest.warns(fastlin.RankWarning, match="rank is 118 of 120"):
        model, expected = (fastlin.LinearRegression().fit(Z, y) for Z in (sp.csr_array(X), X))
    assert_fit(model, expected)


@pytest.mark.filterwarnings("ignore::fastlin.RankWarning")
@pytest.mark.parametrize("n", [80, 600])
@pytest.mark.parametrize(
    "settings", [{"alpha": 0.0}, {}, {"standardize": True}, {"fit_intercept": False}], ids=str
)
def test_more_columns_than_rows(settings, n, rng):
    X, y = rows(rng, n, 2600, timestamps="fit_intercept" not in settings)
    X[1], weight = X[0], rng.choice([0, 1, 2], n)
    S = sp.csr_array(X)
    expected = fastlin.Ridge(**settings).fit(X, y, weight)
    assert_same(fastlin.Ridge(**settings).fit(S, y, weight), expected, S, X, y)


@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
@pytest.mark.parametrize("kind", ["matrix", "array"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1", "?"])
def test_every_format_and_dtype(dtype, form, kind, rng):
    X, y = rows(rng, 200, 12, timestamps=False)
    X = (X * 3).astype(dtype)
    if dtype == "i8":
        X[:, 5] = 1_700_000_000_000_000_001 + rng.integers(0, 100, 200)  # beyond float64
    S = getattr(sp, f"{form}_{kind}")(X)
    assert_same(fastlin.Ridge().fit(S, y), fastlin.Ridge().fit(X, y), S, X, y)


@pytest.mark.parametrize("index", ["i4", "i8"])
@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_repeated_unsorted_and_read_only_entries(solver, index, rng):
    n, p, k = 500, 90, 6
    S = sp.csr_array((rng.normal(size=n * k), rng.integers(0, p, n * k), np.arange(n + 1) * k))
    S.indices, S.indptr = S.indices.astype(index), S.indptr.astype(index)
    S.has_canonical_format = True  # which is only ever a claim
    for part in (S.data, S.indices, S.indptr):
        part.setflags(write=False)
    X, y = S.toarray(), rng.normal(size=n)
    expected = fastlin.Ridge(standardize=True).fit(X, y)
    assert_same(fastlin.Ridge(standardize=True, solver=solver).fit(S, y), expected, S, X, y)


@pytest.mark.parametrize("form", ["csr", "csc", "coo", "bsr"])
@pytest.mark.parametrize("index", [-1, 4, 2**32 + 1])
def test_indices_out_of_range_are_refused(index, form):
    model = fastlin.Ridge().fit(np.eye(4), np.ones(4))
    S = sp.csr_matrix(np.eye(4)).asformat(form)
    indices = np.array([0, index, 2, 3])
    vars(S).update({"coords": (S.row, indices)} if form == "coo" else {"indices": indices})
    for call in (model.fit, model.score):
        with pytest.raises(fastlin.DataError, match="not a valid sparse matrix"):
            call(S, np.ones(4))


@pytest.mark.parametrize("starts", [[0, 3, 1, 4, 4], [0, 9, 0, 0, 0], [0, 1, 2, 3, 9], [0, 1]])
def test_rows_out_of_order_are_refused(starts):
    S = sp.csr_array(np.eye(4))
    S.indptr = np.array(starts)
    with pytest.raises(fastlin.DataError, match="not a valid sparse matrix"):
        fastlin.Ridge().fit(S, np.ones(4))


@pytest.mark.parametrize(
    "model", [fastlin.Ridge(), fastlin.Ridge(solver="cg"), fastlin.GDRegressor()], ids=str
)
@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (np.nan, "row 700, column 'x9': the value is missing"),
        (np.inf, "row 700, column 'x9': the value is infinite"),
        (1e200, "'x9': the values are too large"),
    ],
)
def test_bad_values_are_named(value, cause, model, rng):
    X, y = rows(rng)
    X[700, 9] = value
    with pytest.raises(fastlin.DataError, match=cause):
        model.fit(sp.csr_array(X), y)


def test_gaps_are_dropped(rng):
    X, y = rows(rng)
    X[::50, 9], X[7, 5], y[3] = np.nan, -999, np.nan
    scans = [fastlin.scan([(Z, y)], missing="drop", na_values=[-999]) for Z in (sp.csr_array(X), X)]
    model, expected = (fastlin.Ridge().fit(scan) for scan in scans)
    assert_fit(model, expected)
    assert model.n_samples_dropped_ == 20
    np.testing.assert_allclose(*map(model.predict, scans), rtol=0, atol=1e-11)


@pytest.mark.parametrize(
    "model", [fastlin.Ridge(), fastlin.Ridge(solver="cg"), fastlin.RidgeCV()], ids=str
)
def test_pandas_columns_among_others(model, rng):
    X, y = rows(rng, timestamps=False)
    frame = pd.DataFrame.sparse.from_spmatrix(sp.csr_array(X)).add_prefix("x").fillna(0)
    frame.insert(2, "time", 1_700_000_000_000_000_001 + rng.integers(0, 100, len(X)))
    frame.insert(9, "shop", pd.Categorical(rng.choice(list("abc"), len(X))))
    frame.insert(0, "ones", pd.arrays.SparseArray(np.where(y > 4, 3, 1), fill_value=1))
    frame = frame.join(pd.get_dummies(rng.choice(list("uvw"), len(X)), sparse=True))
    dense = frame.apply(lambda each: each.sparse.to_dense() if hasattr(each, "sparse") else each)
    expected = copy.deepcopy(model).fit(dense, y)
    assert_same(model.fit(frame, y), expected, frame, dense, y)
    roles = {"weight": "x3", "categorical": "u", "where": "x0 < 2"}
    scans = [fastlin.scan(each.assign(y=y), "y", **roles) for each in (frame, dense)]
    assert_fit(model.fit(scans[0]), expected.fit(scans[1]))


@pytest.mark.parametrize("solver", ["auto", "cg"])
def test_dask_blocks(solver, rng):
    X, y = rows(rng)
    lazy = da.from_array(X, (250, 120)).map_blocks(sp.csr_matrix)
    model, expected = fastlin.Ridge(solver=solver).fit(lazy, y), fastlin.Ridge().fit(X, y)
    assert_fit(model, expected)
    np.testing.assert_allclose(model.predict(lazy).compute(), model.predict(X), rtol=0, atol=1e-11)


def test_no_dask_task_fails_when_another_solver_takes_over(rng):
    class Outcomes(Callback):
        def _finish(self, graph, state, errored):
            failures.append(errored)

    (X, y), failures = rows(rng, 200, 2600), []
    with Outcomes():
        model = fastlin.Ridge().fit(da.from_array(X, (100, 2600)).map_blocks(sp.csr_matrix), y)
    assert_fit(model, fastlin.Ridge().fit(X, y))
    assert len(failures) > model.n_iter_
    assert not any(failures)


@pytest.mark.parametrize("alpha", [[1e-3, 10], 1e-14])
def test_documents_of_very_different_lengths(alpha, rng):
    X = rng.poisson(rng.lognormal(3, 1.5, (700, 1)) / np.arange(1, 3001))
    X[1], y = X[0], rng.normal(size=(700, 2))
    expected = fastlin.Ridge(alpha).fit(X, y)
    model = fastlin.Ridge(alpha).fit(sp.csr_array(X), y)
    assert_fit(model, expected)
    np.testing.assert_allclose(model.rss_, expected.rss_, rtol=1e-7)


@pytest.mark.parametrize("n", [700, 4000])
def test_years_of_timestamps_among_thousands_of_columns(n, rng):
    X, y = rows(rng, n, 2600, timestamps=False)
    X[:, 5] = 1.7e9 + rng.random(n) * 1e8
    model = fastlin.Ridge().fit(sp.csr_array(X), y + X[:, 5] / 1e8)
    expected = fastlin.Ridge().fit(X, y + X[:, 5] / 1e8)
    assert model.n_iter_
    assert_fit(model, expected)
    assert model.coef_[5] == pytest.approx(expected.coef_[5], rel=1e-9)


@pytest.mark.parametrize("kind", [np.asarray, pd.Series])
def test_a_stream_of_short_items_that_share_a_buffer(kind, rng):
    X, y = rows(rng, 600, 2600)

    def items():
        buffer = np.empty(50)
        for k in range(0, 600, 50):
            buffer[:] = y[k : k + 50]
            yield (np.array if k == 200 else sp.coo_array)(X[k : k + 50]), kind(buffer)

    model = fastlin.Ridge().fit(fastlin.scan(items))
    assert model.n_iter_
    assert_fit(model, fastlin.Ridge().fit(X, y))
    y[420] = np.nan
    with pytest.raises(fastlin.DataError, match="row 420, column 'y'"):
        model.fit(fastlin.scan(items))


def test_text_in_a_pipeline(rng):
    words = rng.zipf(1.3, (1500, 30)) % 20_000
    texts, y = [" ".join(f"w{word}" for word in row) for row in words], np.sin(words).sum(axis=1)
    pipeline = make_pipeline(TfidfVectorizer(), fastlin.Ridge(0.1)).fit(texts, y)
    assert pipeline[-1].n_iter_
    assert_fit(pipeline[-1], fastlin.Ridge(0.1).fit(pipeline[0].transform(texts).toarray(), y))


@pytest.mark.parametrize(
    "model", [fastlin.Ridge(), fastlin.GDRegressor(1.0, max_epochs=1, tol=0)], ids=str
)
def test_nothing_is_made_dense(model, rng):
    S = sp.random_array((20_000, 50_000), density=1e-4, rng=rng, format="csr")
    y = rng.normal(size=20_000)
    model.fit(S, y).predict(S)
    assert peak(lambda: model.fit(S, y).predict(S)) < 100e6  # where a dense copy takes 8,000e6


def test_no_entries_at_all():
    model = fastlin.Ridge().fit(sp.csr_array((3, 2)), [1.0, 2.0, 6.0])
    assert (model.coef_.tolist(), model.predict(sp.csr_array((1, 2))).tolist()) == ([0, 0], [3])


@pytest.mark.parametrize("n_rows", [300, 30_000])
def test_a_far_column_keeps_its_digits_in_predictions(n_rows, rng):
    X = rng.integers(0, 3, (n_rows, 3)) + np.array([0, 0, 1.7e15])
    y = X[:, 0] + 0.3 * (X[:, 2] - 1.7e15)
    model = fastlin.LinearRegression().fit(X, y)
    np.testing.assert_allclose(model.predict(sp.csr_array(X)), y, rtol=0, atol=1e-12)


def test_conjugate_gradients_excuse_only_a_column_of_ones(rng, monkeypatch):
    monkeypatch.setattr(memory, "fits", lambda n_bytes: n_bytes < 1e6)
    X, y = rng.normal(size=(2000, 200)), rng.normal(size=2000)
    X[:, 0] = 1
    with warnings.catch_warnings(action="error"):
        model = fastlin.LinearRegression().fit(X, y)
    assert model.coef_[0] == 0
    assert not hasattr(model, "moments_")
    with pytest.warns(fastlin.RankWarning, match="x0"):
        model.fit(2 * X, y)
