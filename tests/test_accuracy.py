"""Hard data, against certified values and exact arithmetic."""

import warnings

import numpy as np
import pytest
import scipy.linalg
from hypothesis import given
from hypothesis import strategies as st

import fastlin
from fastlin.linalg.cholesky import Cholesky
from fastlin.stats import conditioning, gram
from tests import reference
from tests.reference import NIST, digits, exact, nist

HARDSHIPS = [
    "offset",
    "scales",
    "twin",
    "float32",
    "sorted",
    "outlier",
    "weights",
    "turns",
    "perfect",
]


def coefficients(model):
    return np.r_[model.intercept_, model.coef_] if model.fit_intercept else model.coef_


@pytest.mark.parametrize("name", NIST)
def test_nist_has_13_digits(name):
    X, y, certified = nist(name)
    model = fastlin.LinearRegression(
        degree=certified["degree"], fit_intercept=certified["intercept"]
    )
    assert digits(coefficients(model.fit(X, y)), certified["coef"]) >= 13
    summary = model.summary()
    assert digits(summary.stderr, certified["stderr"]) >= 12
    assert digits(summary.residual_sd, certified["residual_sd"]) >= 12
    assert (
        digits(summary.r2 if certified["intercept"] else summary.uncentred_r2, certified["r2"])
        >= 12
    )


def streamed(model, X, y, chunk):
    """Fit the rows repeated to 400,000 and sorted, chunk by chunk."""
    rows = np.argsort(X[:, 0]).repeat(400_000 // len(X))
    for start in range(0, len(rows), chunk):
        model.partial_fit(X[rows[start : start + chunk]], y[rows[start : start + chunk]])
    return model


@pytest.mark.parametrize("name", NIST)
@pytest.mark.parametrize("chunk", [7_001, 100_000, 400_000])
def test_nist_repeated_sorted_and_streamed_has_11_digits(name, chunk):
    X, y, certified = nist(name)
    model = fastlin.LinearRegression(
        degree=certified["degree"], fit_intercept=certified["intercept"]
    )
    assert digits(coefficients(streamed(model, X, y, chunk)), certified["coef"]) >= 11


def as_hard_as_nist(name):
    """Return features, target and degree that have the difficulty of the named NIST set."""
    rng = np.random.default_rng(0)
    if name == "Filip":  # a high degree on a short range away from zero
        x = rng.uniform(-9, -3, 80)
        return x[:, None], 0.85 + 0.08 * np.tanh(2 * x + 12) + rng.normal(0, 0.003, 80), 10
    if name == "Pontius":  # large values, and a tiny quadratic term
        x = np.tile(np.arange(1, 21) * 140_000.0, 2)
        return x[:, None], 7e-4 + 7e-7 * x - 3e-15 * x**2 + rng.normal(0, 2e-4, 40), 2
    if name == "Longley":  # a few rows of trends that move together
        year = np.arange(1950.0, 1966)
        trends = (year[:, None] - 1920 + rng.normal(0, 0.2, (16, 5))) * [2, 1e4, 90, 70, 3e3]
        X = np.column_stack([trends.round(1), year])
        return X, X @ [15, -0.04, -2, -1, -0.05, 1800] - 3.4e6 + rng.normal(0, 300, 16), 1
    x = np.arange(21.0)  # Wampler: a quintic under noise that dwarfs its low terms
    return x[:, None], np.polyval(np.ones(6), x) + rng.normal(0, 2e7, 21).round(), 5


@pytest.mark.parametrize("name", ["Filip", "Pontius", "Longley", "Wampler"])
def test_sets_as_hard_as_nist_against_exact_arithmetic(name):
    X, y, degree = as_hard_as_nist(name)
    coef, intercept, _ = exact(X, y, degree=degree)
    whole = fastlin.LinearRegression(degree=degree).fit(X, y)
    in_chunks = streamed(fastlin.LinearRegression(degree=degree), X, y, 100_000)
    assert digits(coefficients(whole), [intercept, *coef]) >= 13
    assert digits(coefficients(in_chunks), [intercept, *coef]) >= 10


def hard_problem(seed, n, p, hardships):
    rng = np.random.default_rng(seed)
    X, weight = rng.normal(size=(n, p)), None
    single = "float32" in hardships
    if "twin" in hardships:
        X[:, 1] = X[:, 0] + 10.0 ** -rng.uniform(1, 2.5 if single else 7) * rng.normal(size=n)
    if "turns" in hardships:
        X[n // 2 :, -1] = X[n // 2 :, 0] = X[n // 2 :, 0] * 10.0 ** rng.uniform(
            0, 1 if single else 5
        )
    y = X @ rng.normal(size=p) + rng.normal(size=n) * (1e-9 if "perfect" in hardships else 1)
    if "outlier" in hardships:
        X[0, rng.integers(p)] = 10.0 ** rng.uniform(3, 9)
    if "offset" in hardships:
        X[:, -1] = X[:, -1] * 1e3 + (1e5 if single else 1.7e9)
        y += 1e6
    if "scales" in hardships:
        X *= 10.0 ** rng.uniform(-12, 12, p)
    if "weights" in hardships:
        weight = 10.0 ** rng.uniform(-10, 10, n)
    if "sorted" in hardships:
        X, y = X[np.argsort(X[:, -1])], y[np.argsort(X[:, -1])]
    return X.astype("f4" if single else "f8"), y, weight


@given(
    st.integers(0, 2**32 - 1),
    st.sampled_from([300, 20_000, 30_001]),
    st.integers(3, 6),
    st.sets(st.sampled_from(HARDSHIPS), max_size=4),
    st.sampled_from([1, 1, 2, 40]),
)
def test_within_1e9_of_exact_or_ten_times_qr(seed, n, p, hardships, n_chunks):
    X, y, weight = hard_problem(seed, n, p, hardships)
    model = fastlin.LinearRegression()
    for rows in np.array_split(np.arange(n), n_chunks):
        model.partial_fit(X[rows], y[rows], None if weight is None else weight[rows])
    coef, _, rss = exact(X, y, weight)

    root = np.ones(n) if weight is None else np.sqrt(weight)
    Z, centred = (((a - np.average(a, 0, root**2)).T * root).T for a in (X.astype(float), y))
    norms = np.linalg.norm(Z, axis=0)
    q, r = np.linalg.qr(Z / norms)
    by_qr = scipy.linalg.solve_triangular(r, q.T @ centred)
    size = np.abs(coef * norms).max()
    error, qr_error = (
        np.abs(found - coef * norms).max() / size for found in (model.coef_ * norms, by_qr)
    )
    assert error <= max(1e-9, 10 * qr_error)
    assert abs(np.sqrt(model.rss_) - np.sqrt(rss)) <= 1e-7 * np.sqrt(rss) + 1e-14 * size


@pytest.mark.parametrize("degree", [4, 5, 6])
@pytest.mark.parametrize("alpha", [0, 1e-3, 1.0])
@pytest.mark.parametrize("intercept", [True, False])
def test_calendar_years_equal_exact_arithmetic(degree, alpha, intercept, rng):
    X = rng.integers(1950, 2025, (400, 1))
    y = np.sin(X[:, 0] / 12) + rng.normal(0, 0.1, 400)
    coef, offset, rss = exact(X, y, alpha=alpha, fit_intercept=intercept, degree=degree)
    halves = [
        fastlin.Moments(degree).update(X[rows], y[rows])
        for rows in (X[:, 0] < 1980, X[:, 0] >= 1980)
    ]
    for data in [(X, y), (sum(halves),)]:
        model = fastlin.Ridge(alpha, degree=degree, fit_intercept=intercept).fit(*data)
        np.testing.assert_allclose(
            np.r_[model.intercept_, model.coef_], np.r_[offset, coef], rtol=1e-9
        )
        assert ((y - model.predict(X)) ** 2).sum() == pytest.approx(rss, rel=1e-10)


def test_a_cubic_survives_an_outlier_in_the_first_row(rng):
    X = rng.normal(size=(30_000, 1))
    X[0] = 1e4
    y = X[:, 0] ** 3 - X[:, 0] + rng.normal(size=len(X))
    np.testing.assert_allclose(
        fastlin.LinearRegression(degree=3).fit(X, y).coef_, exact(X, y, degree=3)[0], rtol=1e-9
    )


def test_a_penalty_that_cannot_be_resolved_is_refused(rng):
    X, y = rng.normal(1.7e9, 100, (100, 1)), rng.normal(size=100)
    with pytest.raises(fastlin.DataError, match="standardize=True"):
        fastlin.Ridge(degree=6).fit(X, y)


@pytest.mark.parametrize("noise", [0, 1e-12, 1e-8, 1e-5])
def test_rss_of_a_near_perfect_fit(noise, rng):
    X = rng.normal(size=(50_000, 4))
    y = X @ [1, 2, 3, 4] + noise * rng.normal(size=len(X))
    model = fastlin.LinearRegression().fit(X, y)
    assert model.rss_ >= 0
    assert model.rss_ == pytest.approx(exact(X, y)[2], rel=1e-5, abs=1e-28 * model.tss_)


@pytest.mark.parametrize("scale", [1e160, 1e-170, 1e300, 1e-150])
@pytest.mark.parametrize("n", [3, 100_002])
def test_extreme_magnitudes_name_their_column(scale, n):
    x = np.tile([0.0, -1.0, 1.0], n // 3)
    with pytest.raises(fastlin.DataError, match="'x1'.*too (large|small)"):
        fastlin.Ridge().fit(np.column_stack([np.arange(n), x * scale]), x)
    with pytest.raises(fastlin.DataError, match="'y'.*too (large|small)"):
        fastlin.Ridge().fit(x[:, None], x * scale)
    with pytest.raises(fastlin.DataError, match="'x0'.*too (large|small)"):
        fastlin.GDRegressor().fit(x[:, None] * scale, x)
    with pytest.raises(fastlin.DataError, match="y'.*too (large|small)"):
        fastlin.r2_score(x * scale, x * scale / 2)


@pytest.mark.parametrize("scale", [1e120, 1e-120])
def test_large_magnitudes_within_range_are_right(scale, data):
    X, y = data
    np.testing.assert_allclose(
        fastlin.LinearRegression().fit(X * scale, y).coef_ * scale,
        reference.lstsq(X, y)[0],
        rtol=1e-10,
    )


def test_only_hard_data_pays_for_the_precise_tile(monkeypatch, rng):
    rows, add_products = {False: 0, True: 0}, gram.add_products

    def counting(chunk, terms, shift, precision, base):
        rows[precision.name == "PRECISE"] += len(chunk.rows)
        return add_products(chunk, terms, shift, precision, base)

    monkeypatch.setattr(gram, "add_products", counting)
    X = rng.normal(size=(300_000, 5)) * [1e-9, 1, 1e9, 0, 1] + [0, 0, 0, 0.1, 1.7e9]
    fastlin.Ridge().fit(X, X[:, 1] + rng.normal(size=len(X)))
    assert rows == {False: len(X), True: 0}
    X[:, 0] = X[:, 1]
    fastlin.Ridge().fit(X, X[:, 1] + rng.normal(size=len(X)))
    assert rows[True] == len(X)
    assert rows[False] < 1.05 * len(X)


@pytest.mark.parametrize("spread", [0, 3, 12])
def test_wide_data_with_offsets_and_mixed_scales(spread, rng):
    X = rng.normal(size=(12, 260))
    X[:, :4] *= 10.0 ** np.array([spread, -spread, spread / 2, 0])
    X[:, 3] += 1.7e9
    y = rng.normal(size=12)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        direct, streamed = fastlin.Ridge().fit(X, y), fastlin.Ridge().partial_fit(X, y)
    np.testing.assert_allclose(
        direct.coef_ * X.std(0), streamed.coef_ * X.std(0), rtol=0, atol=1e-11
    )
    np.testing.assert_allclose(direct.predict(X), streamed.predict(X), rtol=0, atol=1e-11)


@pytest.mark.parametrize("alpha", [0.0, 1e-3, 1.0, 1e3])
@pytest.mark.parametrize("hardness", ["none", "dependent columns", "exact target"])
def test_a_shared_factor_never_overstates_the_margin(alpha, hardness, rng):
    X = rng.normal(size=(3000, 60))
    if hardness == "dependent columns":
        X[:, 1] = X[:, 0] + 1e-4 * X[:, 1]
    y = X @ rng.normal(size=60) + (1e-7 if hardness == "exact target" else 1) * rng.normal(
        size=3000
    )
    gram = fastlin.Moments().update(X, y)._learnt
    shared = conditioning.SharedFactor(alpha)
    margin = conditioning.margin(gram.sums, gram.terms, shared)
    assert margin <= 1.01 * conditioning.margin(gram.sums, gram.terms)
    assert (margin >= 1) == (hardness == "none")
    whole, streamed = fastlin.Ridge(alpha).fit(X, y), fastlin.Ridge(alpha).partial_fit(X, y)
    np.testing.assert_array_equal(whole.coef_, streamed.coef_)


def test_a_check_and_a_solve_share_one_factor(rng, monkeypatch):
    made = []
    factorise = Cholesky._factorise
    monkeypatch.setattr(Cholesky, "_factorise", lambda self: made.append(factorise(self)))
    fastlin.Ridge().fit(rng.normal(size=(3000, 200)), rng.normal(size=3000))
    assert len(made) == 1
