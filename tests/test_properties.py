"""Any shape, dtype, layout, chunking and thread count gives NumPy's answer."""

import functools
import operator

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import fastlin
from fastlin.kernels import tuning
from tests import reference
from tests.reference import assert_fit, lstsq

seeds = st.integers(0, 2**32 - 1)
widths = st.integers(1, 30) | st.sampled_from([81, 82, 83, 84, 85, 170])
extra_rows = st.integers(10, 40) | st.sampled_from([127, 128, 383, 384, 385, 4097, 20_001])
dtypes = st.sampled_from(
    ["f8", "f4", "f2", ">f8", "i8", "i4", "i2", "i1", "u8", "u4", "u2", "u1", "?", "O"]
)
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "rows": lambda a: np.repeat(a, 2, axis=0)[::2],
    "columns": lambda a: np.repeat(a, 2, axis=-1)[..., ::2],
    "reversed": lambda a: np.flip(np.flip(a).copy()),
}


def problem(seed, n, p, targets=()):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + rng.choice([0, 3, 10], p)
    return X, X @ rng.normal(size=(p, *targets)) + rng.normal(size=(n, *targets)), rng


@given(
    seeds,
    extra_rows,
    widths,
    dtypes,
    st.sampled_from(list(LAYOUTS)),
    st.sampled_from([(), (1,), (3,), (9,)]),
    st.sampled_from([0.0, 0.1, 50.0]),
    st.booleans(),
    st.booleans(),
)
def test_fit_equals_lstsq(seed, extra, p, dtype, layout, targets, alpha, intercept, weighted):
    X, y, rng = problem(seed, 2 * p + extra + 30, p, targets)
    X = rng.random(X.shape) < 0.5 if dtype == "?" else np.abs(X * 8) if "u" in dtype else X * 8
    X, y = LAYOUTS[layout](X.astype(dtype)), LAYOUTS[layout](y)
    weight = rng.random(len(X)).astype("f4") if weighted else None
    X.flags.writeable = False
    model = fastlin.Ridge(alpha, fit_intercept=intercept).fit(X, y, weight)
    assert_fit(model, lstsq(X, y, weight, alpha, intercept))
    predicted = X.astype(float) @ model.coef_.T + model.intercept_
    np.testing.assert_allclose(model.predict(X), predicted, rtol=0, atol=1e-9)
    rss = (np.ones(len(X)) if weight is None else weight) @ (y - predicted) ** 2
    np.testing.assert_allclose(model.rss_, rss, rtol=1e-7)
    assert model.score(X, y, weight) == pytest.approx(np.mean(model.r2_), rel=1e-9, abs=1e-9)


@given(seeds, st.integers(1, 12), st.integers(1, 3), st.integers(1, 5), st.integers(1, 9))
def test_chunking_merging_and_threads_equal_one_fit(seed, p, degree, n_jobs, n_cuts):
    X, y, rng = problem(seed, 30_000, min(p, 9 // degree))
    X, y = X[np.argsort(X[:, 0])], y[np.argsort(X[:, 0])]
    whole = fastlin.Ridge(degree=degree, n_jobs=1).fit(X, y)
    chunks = np.split(
        np.arange(len(X)), np.sort(rng.choice([0, 1, *rng.integers(0, len(X), 9)], n_cuts))
    )
    streamed = fastlin.Ridge(degree=degree, n_jobs=n_jobs)
    for rows in chunks:
        streamed.partial_fit(X[rows], y[rows])
    parts = [fastlin.Moments(degree).update(X[rows], y[rows]) for rows in chunks]
    merged = functools.reduce(operator.add, [parts[k] for k in rng.permutation(len(parts))])
    assert_fit(streamed, whole)
    assert_fit(fastlin.Ridge(degree=degree).fit(merged), whole)
    assert streamed.n_samples_seen_ == merged.n_samples == len(X)


@given(seeds, st.integers(1, 8), st.integers(1, 2), st.booleans())
def test_integer_weights_equal_repeated_rows(seed, p, degree, standardize):
    X, y, rng = problem(seed, 400, p)
    weight = rng.integers(0, 4, len(X))
    model = fastlin.Ridge(degree=degree, standardize=standardize)
    repeated = model.fit(X.repeat(weight, 0), y.repeat(weight))
    expected = repeated.coef_, repeated.intercept_
    X[weight == 0] = 1e200
    assert_fit(model.fit(X, y, weight), expected)
    assert model.n_samples_seen_ == np.count_nonzero(weight)


@given(seeds, st.integers(1, 5), st.integers(1, 4), st.booleans(), st.booleans(), st.booleans())
def test_polynomials_equal_the_pipeline(seed, p, degree, interaction_only, standardize, intercept):
    X, y, _ = problem(seed, 600, p)
    X = X if standardize else X / 5
    expand = PolynomialFeatures(degree, interaction_only=interaction_only, include_bias=False)
    terms = make_pipeline(*[StandardScaler()] * standardize, expand).fit_transform(X)
    coef, offset = lstsq(terms, y, alpha=2.0, fit_intercept=intercept)
    options = {"degree": degree, "interaction_only": interaction_only, "standardize": standardize}
    model = fastlin.Ridge(2.0, fit_intercept=intercept, **options).fit(X, y)
    np.testing.assert_allclose(model.predict(X), terms @ coef + offset, rtol=0, atol=1e-8)
    np.testing.assert_allclose(
        expand.transform(X) @ model.coef_ + model.intercept_, model.predict(X), rtol=0, atol=1e-7
    )
    assert list(model.term_names_) == list(expand.get_feature_names_out())


@given(
    seeds,
    st.integers(2, 60),
    st.sampled_from([100, 300, 700]),
    st.sampled_from([0.0, 1.0]),
    st.booleans(),
    st.booleans(),
)
@pytest.mark.filterwarnings("ignore::fastlin.RankWarning")
def test_more_columns_than_rows(seed, n, p, alpha, intercept, weighted):
    X, y, rng = problem(seed, n, p, (2,))
    X[-1] = X[0] if n > 5 and seed % 2 else X[-1]
    weight = np.r_[1, 2, rng.integers(0, 4, n - 2)] if weighted else None
    model = fastlin.Ridge(alpha, fit_intercept=intercept).fit(X, y, weight)
    assert_fit(model, lstsq(X, y, weight, alpha, intercept))
    kept = X if weight is None else X[weight > 0]
    assert model.rank_ == np.linalg.matrix_rank(kept - kept[0] * intercept)
    assert model.score(X, y, weight) == pytest.approx(model.r2_.mean())


def test_threads_can_split_the_tiles(monkeypatch):
    monkeypatch.setattr(tuning, "THREAD_SUMS_BYTES", 1)
    X, y, rng = problem(0, 3000, 300, (2,))
    weight = rng.random(len(X))
    model = fastlin.Ridge(n_jobs=3).fit(X, y, weight)
    assert_fit(model, lstsq(X, y, weight, 1.0))
    assert model.n_samples_seen_ == len(X)


def test_flights_whole_and_in_chunks():
    X, y = reference.flights()
    streamed = fastlin.LinearRegression()
    for start in range(0, len(X), 50_000):
        streamed.partial_fit(X[start : start + 50_000], y[start : start + 50_000])
    for model in (fastlin.LinearRegression().fit(X.to_numpy(), y.to_numpy()), streamed):
        assert model.r2_ == pytest.approx(0.8773574878, abs=5e-11)
        assert model.coef_[0] == pytest.approx(1.020651968, abs=5e-10)
