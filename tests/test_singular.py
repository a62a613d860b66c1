"""Dependent columns give the solution of least norm, and say so."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlin
from tests import reference
from tests.reference import assert_fit, lstsq


def fit(X, y, **options):
    with pytest.warns(fastlin.RankWarning) as caught:
        model = fastlin.LinearRegression(**options).fit(X, y)
    assert len(caught) == 1
    assert caught[0].filename == __file__
    return model, str(caught[0].message)


def test_least_norm_is_in_the_users_units(rng):
    x = rng.normal(size=50)
    model, message = fit(np.column_stack([x, 2 * x]), 5 * x + 7)
    assert_fit(model, ([1, 2], 7), 1e-14)
    assert model.rank_ == 1
    assert "'x0', 'x1'" in message


def test_a_tiny_column_stays_out_of_a_dependence(rng):
    x, z = rng.normal(size=(2, 200))
    model, message = fit(np.column_stack([x, 3 * x, 1e-9 * z]), 10 * x + z)
    np.testing.assert_allclose(model.coef_, [1, 3, 1e9], rtol=1e-12)
    assert "x2" not in message


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
def test_copies_at_extreme_scales(order, rng):
    x, scales = rng.normal(size=100), np.array([1e-12, 1.0, 1e12])[list(order)]
    model, _ = fit(np.outer(x, scales), x)
    np.testing.assert_allclose(
        model.coef_ * scales, scales**2 / (scales**2).sum(), rtol=0, atol=1e-14
    )


@pytest.mark.parametrize("n", [50, 200_000])
@pytest.mark.parametrize("unit", [1e-9, 1.0, 1e9])
@pytest.mark.parametrize(("dtype", "epoch"), [("f8", 1.7e9), ("f4", 1e4)])
def test_dependence_up_to_rounding_whatever_the_units_and_rows(n, unit, dtype, epoch, rng):
    start = epoch + rng.uniform(0, 1e3, n)
    duration = rng.uniform(0, 100, n)
    other = rng.normal(size=n)
    X = np.column_stack([start, start + duration, duration * unit, other]).astype(dtype)
    model, message = fit(X, duration + other)
    assert model.rank_ == 3
    assert "'x0', 'x1', 'x2' are" in message
    np.testing.assert_allclose(model.predict(X), duration + other, rtol=0, atol=5e-3)


@given(
    st.integers(0, 2**32 - 1),
    st.integers(1, 8),
    st.integers(1, 8),
    st.sampled_from([6, 100, 20_000]),
    st.booleans(),
)
def test_any_dependence_equals_the_pseudo_inverse(seed, rank, extra, n, intercept):
    rng = np.random.default_rng(seed)
    base = rng.normal(size=(n, rank))
    X = np.hstack([base, base @ rng.integers(-2, 3, (rank, extra))])[
        :, rng.permutation(rank + extra)
    ]
    y = rng.normal(size=(n, 2))
    model, _ = fit(X, y, fit_intercept=intercept)
    assert model.rank_ == min(rank, n - intercept)
    assert_fit(model, lstsq(X, y, fit_intercept=intercept))


@pytest.mark.parametrize("value", [0.0, 0.1, 1.7e18])
def test_a_constant_column_gets_no_coefficient(value, data):
    X, y = data
    model, message = fit(np.insert(X, 1, value, axis=1), y)
    coef, intercept = lstsq(X, y)
    assert_fit(model, (np.insert(coef, 1, 0), intercept))
    assert "columns 'x1' are" in message


def test_squares_of_a_binary_feature_share_its_coefficient(rng):
    X = np.column_stack([rng.integers(0, 2, 300), rng.normal(5, 1, 300)])
    model, message = fit(X, 4 * X[:, 0] + X[:, 1], degree=2)
    np.testing.assert_allclose(model.coef_, [2, 1, 2, 0, 0], rtol=0, atol=1e-12)
    assert "columns 'x0', 'x0^2' are" in message


def test_nested_categories_are_dependent_with_weights_too(rng):
    city = rng.integers(0, 6, 100_000)
    X = pd.DataFrame(
        {
            "x": rng.normal(size=len(city)),
            "city": pd.Categorical(city),
            "land": pd.Categorical(city // 3),
        }
    )
    with pytest.warns(fastlin.RankWarning, match="rank is 6 of 7"):
        fastlin.LinearRegression().fit(X, city + rng.normal(size=len(city)), rng.random(len(city)))


def test_king_county():
    model, message = fit(*reference.king_county())
    assert model.rank_ == 17
    assert model.r2_ == pytest.approx(0.699747189010916, abs=1e-14)
    areas = ["sqft_living", "sqft_above", "sqft_basement"]
    assert ", ".join(map(repr, areas)) in message
    table = model.summary().to_frame()
    assert list(table.index[table.p.isna()]) == areas
    assert fastlin.Ridge().fit(model.moments_).rank_ == 17


@pytest.mark.parametrize("n", [7, 100_000])
@pytest.mark.parametrize("value", [0.1, 0.0, -3e20])
def test_a_constant_target(n, value, rng):
    X, y, weight = rng.normal(size=(n, 3)), np.full(n, value), rng.random(n)
    model = fastlin.LinearRegression().fit(X, y, weight)
    assert not model.coef_.any()
    assert (model.intercept_, model.r2_, model.rss_, model.tss_) == (value, 1, 0, 0)
    assert model.score(X, y, weight) == fastlin.r2_score(y, y) == 1
    assert model.score(X, y * 2 + 1) == fastlin.r2_score(y, y * 2 + 1) == 0


@pytest.mark.parametrize(
    "model",
    [fastlin.Ridge(degree=4), fastlin.RidgeCV(degree=[1, 4]), fastlin.GDRegressor(degree=4)],
)
def test_a_state_too_large_for_memory_is_refused(model):
    with pytest.raises(
        fastlin.DataError, match=r"1,093,567,500 terms needs [\d,]+ GB.*Lower the degree"
    ):
        model.fit(np.ones((10, 400)), np.ones(10))
