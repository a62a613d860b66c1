"""Conjugate gradients reach the exact solver's optimum, or leave the data to it."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlin
from fastlin.cli import main
from fastlin.runtime import memory
from fastlin.solvers.cg import budget
from tests.reference import assert_fit, exact, lstsq


def correlated(rng, n=3000, p=41, n_targets=()):
    X = rng.normal(size=(n, p)) @ (np.eye(p) + rng.normal(size=(p, p)) / p**0.5 / 2)
    X += rng.normal(size=p) * 3
    return X, X @ rng.normal(size=(p, *n_targets)) + rng.normal(size=(n, *n_targets))


@pytest.fixture
def little_memory(monkeypatch):
    """Leave room for the vectors of 40 terms or more, but not for their moments."""
    monkeypatch.setattr(memory, "SURELY_FITS", 0)
    monkeypatch.setattr(memory, "capacity", lambda: 130_000)


def assert_same(model, expected):
    assert_fit(model, expected)
    np.testing.assert_allclose(model.rss_, expected.rss_, rtol=1e-9)
    np.testing.assert_allclose(model.tss_, expected.tss_, rtol=1e-12)
    assert model.n_samples_seen_ == expected.n_samples_seen_


@given(
    seed=st.integers(0, 2**32),
    gap=st.sampled_from([1, 1e-1, 1e-2, 3e-3, 1e-3, 1e-5, 1e-9]),
    alpha=st.sampled_from([0, 1e-6, 1, 1e6]),
    intercept=st.booleans(),
    degree=st.integers(1, 2),
    dtype=st.sampled_from(["f8", "f4"]),
)
@pytest.mark.filterwarnings("ignore::fastlin.RankWarning")
def test_hard_data_in_exact_arithmetic(seed, gap, alpha, intercept, degree, dtype):
    rng = np.random.default_rng(seed)
    n = rng.choice([40, 1500])
    X = rng.standard_t(rng.choice([1.5, 30]), (n, 4))
    X[:, 1] = X[:, 0] + max(gap, 1e-3 if dtype == "f4" or degree == 2 else 0) * X[:, 1]
    y = X @ rng.normal(size=4) + rng.choice([1e-3, 1, 1e3]) * rng.normal(size=n)
    X[0] *= rng.choice([1, 1e4]) if degree == 1 else 1
    X = (X + rng.choice([0, 10, 1e6 if degree == 1 and dtype == "f8" else 1], 4)).astype(dtype)
    weight = rng.lognormal(0, 2, n) if rng.integers(2) else None
    settings = {"fit_intercept": intercept, "degree": degree}
    model = fastlin.Ridge(alpha, solver="cg", **settings).fit(X, y, weight)
    if model.n_iter_ is None:
        assert_fit(model, fastlin.Ridge(alpha, **settings).fit(X, y, weight), tolerance=0)
        return
    coef, _, rss = exact(X, y, weight, alpha, **settings)
    spread = fastlin.Moments(degree=degree).update(X - X.mean(axis=0), y).xtx.diagonal() ** 0.5
    assert abs((model.coef_ - coef) * spread).max() <= 1e-9 * abs(coef * spread).max()
    assert model.rss_ == pytest.approx(rss, rel=1e-7)


@pytest.mark.parametrize("preconditioner", ["rough", "diagonal"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"alpha": 0.0},
        {"alpha": 1e4},
        {"fit_intercept": False},
        {"standardize": True, "alpha": 500.0},
        {"standardize": True, "fit_intercept": False},
        {"alpha": [0.5, 0.0, 0.5]},
    ],
    ids=str,
)
def test_every_objective(settings, preconditioner, rng, request):
    X, y = correlated(rng, n_targets=np.shape(settings.get("alpha")))
    weight = rng.choice([0, 0.1, 3], len(X))
    expected = fastlin.Ridge(**settings).fit(X, y, weight)
    if preconditioner == "diagonal":
        request.getfixturevalue("little_memory")
    model = fastlin.Ridge(solver="cg", **settings).fit(X, y, weight)
    assert_same(model, expected)
    assert model.n_iter_ <= 5 if preconditioner == "rough" else model.n_iter_ > 8


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "u1"])
@pytest.mark.parametrize("layout", ["C", "F", "strided"])
@pytest.mark.parametrize("p", [1, 2, 7, 150])
def test_every_layout(p, layout, dtype, rng):
    X, y = correlated(rng, 2051, p)
    X = (X * 8 + 128).astype(dtype) + (np.int64(2**54) if dtype == "i8" else 0)
    X = X.repeat(2, axis=1)[::-1, ::2] if layout == "strided" else X.copy(layout)
    model = fastlin.Ridge(solver="cg").fit(X, y)
    assert_same(model, fastlin.Ridge().fit(X, y))
    assert 1 <= model.n_iter_ <= 4


@pytest.mark.parametrize("source", ["frame", "files", "dask", "function"])
@pytest.mark.parametrize("degree", [1, 2])
def test_every_source_with_gaps_and_categories(degree, source, rng, tmp_path):
    import dask.dataframe as dd

    X, y = correlated(rng, p=6)
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(y=y, w=rng.random(len(y)))
    frame = frame.assign(shop=rng.choice(list("pqrstu"), len(y)), time=1.7e9 + np.arange(len(y)))
    frame.loc[::17, "b"] = np.nan
    parts = [frame[:5], frame[5:1200], frame[1200:]]
    for k, part in enumerate(parts):
        part.to_parquet(tmp_path / f"{k}.parquet")
    sources = {"frame": frame, "files": tmp_path, "dask": dd.from_pandas(frame, 11)}
    features = [*"abcdef", "shop", "time"]
    data = sources.get(source, lambda: iter(parts))
    scan = fastlin.scan(data, "y", features, weight="w", categorical="shop", missing="drop")
    settings = {"degree": degree, "standardize": True, "interactions": [("shop", "a")]}
    model = fastlin.Ridge(solver="cg", **settings).fit(scan)
    assert_same(model, fastlin.Ridge(**settings).fit(scan))
    assert (model.n_iter_ > 0, model.n_samples_dropped_) == (True, 177)


@pytest.mark.parametrize("trouble", ["twins", "outlier", "targets", "levels"])
def test_the_exact_route_is_taken_without_being_asked(trouble, rng):
    X, y = correlated(rng, n_targets=(30 if trouble == "targets" else 1,))
    if trouble == "twins":
        X[:, 0] = X[:, 1] + 1e-7 * X[:, 0]
    if trouble == "outlier":
        X[7] *= 1e9
    frame = pd.DataFrame(X).assign(id=pd.Categorical(np.arange(3000) % 1500))
    X = frame if trouble == "levels" else X
    model = fastlin.Ridge(1e-6, solver="cg").fit(X, y)
    assert model.n_iter_ is None
    assert_fit(model, fastlin.Ridge(1e-6).fit(X, y), tolerance=0)


def test_perfect_and_constant_targets(rng):
    X, _ = correlated(rng)
    y = np.column_stack([X[:, 0] - 2 * X[:, 5], np.full(len(X), 0.1)])
    model = fastlin.Ridge(0.0, solver="cg").fit(X, y)
    assert model.n_iter_
    np.testing.assert_allclose(model.predict(X), y, rtol=0, atol=1e-13)
    assert (model.rss_ <= [1e-24, 0]).all()


@pytest.mark.usefixtures("little_memory")
@pytest.mark.parametrize("kind", [fastlin.Ridge, fastlin.LinearRegression])
def test_auto_iterates_where_the_moments_would_not_fit(kind, rng):
    X, y = correlated(rng, 400, 8)
    X -= X.mean(axis=0)
    model = kind(degree=2).fit(da.from_array(X, (200, 8)), y)
    assert_fit(model, exact(X, y, alpha=int(kind is fastlin.Ridge), degree=2))
    with pytest.raises(fastlin.DataError, match="44 terms needs"):
        fastlin.Ridge(solver="cholesky", degree=2).fit(X, y)


@pytest.mark.usefixtures("little_memory")
def test_what_cannot_be_proved_is_refused(rng, monkeypatch):
    X, y = correlated(rng)
    X[:, 0] = X[:, 1]
    with pytest.raises(fastlin.DataError, match="does not determine.*larger alpha"):
        fastlin.LinearRegression().fit(X, y)
    assert fastlin.Ridge().fit(X, y).coef_[:2].std() < 1e-9
    monkeypatch.setattr(budget, "MOST_READS", 5)
    with pytest.raises(fastlin.DataError, match="could not prove the optimum in 5 reads"):
        fastlin.Ridge().fit(X, y)


@pytest.mark.usefixtures("little_memory")
def test_a_constant_column_gets_zero_and_a_warning(rng):
    X, y = correlated(rng)
    X[:, 2] = 0.1
    with pytest.warns(fastlin.RankWarning, match="rank is 40 of 41: the columns 'x2' are constant"):
        model = fastlin.LinearRegression().fit(X, y)
    assert_fit(model, lstsq(X, y))


def test_what_such_a_model_keeps(rng, tmp_path):
    X, y = correlated(rng)
    model = fastlin.Ridge(solver="cg").fit(X, y)
    model.save(tmp_path / "model")
    for copy in (fastlin.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert (copy.solver, copy.n_iter_, copy.r2_) == ("cg", model.n_iter_, model.r2_)
        np.testing.assert_array_equal(copy.predict(X), model.predict(X))
    assert not hasattr(model, "moments_")
    assert not hasattr(model, "rank_")
    np.testing.assert_array_equal(model.summary().coef[1:], model.coef_)
    with pytest.raises(fastlin.DataError, match="partial_fit from the start"):
        model.partial_fit(X, y)
    assert_fit(fastlin.Ridge(solver="cg").partial_fit(X, y), model)


def test_names_of_solvers_and_streams(rng):
    X, y = correlated(rng)
    assert fastlin.Ridge(solver="lsqr").fit(X, y).moments_.n_samples == len(X)
    with pytest.raises(ValueError, match="solver must be"):
        fastlin.Ridge(solver="newton").fit(X, y)
    with pytest.raises(fastlin.DataError, match="solver='cg' reads the data more than once"):
        fastlin.Ridge(solver="cg").fit(fastlin.scan(iter([(X, y)])))
    X[2000, 3] = np.nan
    with pytest.raises(fastlin.DataError, match="row 2000, column 'x3': the value is missing"):
        fastlin.Ridge(solver="cg").fit(X, y)


def test_the_command(rng, tmp_path):
    X, y = correlated(rng)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(tmp_path / "rows.parquet")
    options = ["-t", "y", "--alpha", "2", "--solver", "cg", "-o", str(tmp_path / "model")]
    main(["fit", str(tmp_path / "rows.parquet"), *options])
    model = fastlin.load(tmp_path / "model")
    assert model.n_iter_
    assert_fit(model, fastlin.Ridge(2.0).fit(X, y))
