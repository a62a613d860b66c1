"""Each group and each window gets the fit that its own rows would, by exact arithmetic."""

import io
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import statsmodels.api as sm
from hypothesis import given, reject
from hypothesis import strategies as st
from sklearn.preprocessing import PolynomialFeatures

import fastlin
from fastlin.cli import main
from fastlin.kernels import tuning
from fastlin.runtime import memory
from tests import reference

CASES = {
    "seed": st.integers(0, 2**32),
    "n_features": st.integers(1, 5),
    "degree": st.sampled_from([1, 1, 2, 3]),
    "gap": st.sampled_from([1, 1, 1e-3, 1e-6]),
    "drift": st.sampled_from([0, 1, 1e3]),
    "outlier": st.sampled_from([0, 1e9]),
    "alpha": st.sampled_from([0, 0, 0.5]),
    "fit_intercept": st.booleans(),
    "is_weighted": st.booleans(),
}


def hard_series(seed, n_features, degree, gap, drift, outlier, is_weighted, n=150):
    """Return three interleaved series at different offsets, which drift and have outliers."""
    rng = np.random.default_rng(seed)
    if degree > 1:
        n_features, gap, drift = min(n_features, 2), 1, min(drift, 1)
    labels = rng.choice(3, n, p=[0.7, 0.25, 0.05])
    Z = rng.normal(size=(n, 1)) + gap * rng.normal(size=(n, n_features))
    y = Z @ rng.normal(size=n_features) + gap * rng.normal(size=n) + 1e4 * labels
    X = Z + (10.0 ** (6 // degree**2) * labels)[:, None]
    X[:, 0] += drift * np.arange(n)
    X[rng.integers(n // 2), -1] += outlier ** (1 / degree**2)
    y[rng.integers(n // 2)] += outlier
    return X, y, labels, rng.exponential(size=n) if is_weighted else np.ones(n)


def assert_exact(fits, k, X, y, weight, **options):
    coef, intercept, rss = reference.exact(X, y, weight, **options)
    terms = PolynomialFeatures(options.get("degree", 1), include_bias=False).fit_transform(X)
    centre = np.average(terms, 0, weight)
    design = np.sqrt(weight)[:, None] * (terms - centre * options["fit_intercept"])
    sizes = np.linalg.norm(design, axis=0)
    of_qr = np.linalg.cond(design / sizes) * np.finfo(float).eps
    if of_qr > 1e-5:  # the columns may count as dependent
        reject()
    tolerance = max(1e-9, of_qr) * np.abs(coef * sizes).max()
    assert np.abs((fits.coef[k] - coef) * sizes).max() <= tolerance
    reach = np.abs(centre / np.where(sizes > 0, sizes, 1)).sum() + weight.sum() ** -0.5
    assert fits.intercept[k] == pytest.approx(intercept, rel=1e-12, abs=tolerance * reach)
    tss = weight @ (y - np.average(y, weights=weight)) ** 2
    assert 1 - fits.r2[k] == pytest.approx(rss / tss, rel=1e-6, abs=1e-12)
    assert fits.n_samples[k] == len(y)


@given(**CASES)
def test_groups_are_exact(alpha, fit_intercept, **case):
    X, y, labels, weight = hard_series(**case)
    options = {"alpha": alpha, "fit_intercept": fit_intercept, "degree": case["degree"]}
    fits = fastlin.fit_groups(X, y, labels, sample_weight=weight, **options)
    for k, key in enumerate(fits.keys):
        rows = labels == key
        if rows.sum() > fits.coef.shape[1] + 1:
            assert_exact(fits, k, X[rows], y[rows], weight[rows], **options)


@given(
    window=st.sampled_from([None, 12, 16, 31, 32, 57, 90, 3.0, 40.0]),
    stretch=st.sampled_from([16, 2048]),
    **CASES,
)
def test_windows_are_exact(window, stretch, alpha, fit_intercept, **case):
    X, y, labels, weight = hard_series(**case)
    options = {"alpha": alpha, "fit_intercept": fit_intercept, "degree": case["degree"]}
    decays = isinstance(window, float)
    shape = {"half_life" if decays else "window": window, "min_rows": 12}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "STRETCH_ROWS", stretch)
        patch.setattr(tuning, "SUFFIX_CELLS", stretch**2)
        fits = fastlin.fit_rolling(X, y, by=labels, sample_weight=weight, **shape, **options)
    for k in np.random.default_rng(case["seed"]).integers(len(y), size=5):
        rows = np.flatnonzero(labels[: k + 1] == labels[k])[0 if decays else -(window or len(y)) :]
        decay = 0.5 ** (np.arange(len(rows))[::-1] / window) if decays else 1
        if len(rows) < 12:
            assert np.isnan(fits.coef[k]).all()
        else:
            assert_exact(fits, k, X[rows], y[rows], weight[rows] * decay, **options)


@pytest.mark.parametrize("options", [{}, {"degree": 2}, {"fit_intercept": False}, {"alpha": 3.0}])
@pytest.mark.parametrize("window", [None, 40])
def test_errors_and_forecasts(data, rng, options, window):
    X, y = data
    weight = rng.exponential(size=500)
    rolling = fastlin.fit_rolling(X, y, window, sample_weight=weight, **options)
    kind = fastlin.Ridge if "alpha" in options else fastlin.LinearRegression
    for k in 39, 40, 79, 80, 301:
        rows = slice(k + 1 - (window or k + 1), k + 1)
        model = kind(**options).fit(X[rows], y[rows], weight[rows])
        group = fastlin.fit_groups(
            X[rows], y[rows], 0 * y[rows], sample_weight=weight[rows], **options
        )
        expected = model.summary().stderr
        for stderr in rolling.stderr[k], group.stderr[0]:
            np.testing.assert_allclose(stderr[-len(expected) :], expected, rtol=1e-7)
        assert rolling.forecast[k + 1] == pytest.approx(model.predict(X)[k + 1], rel=1e-11)
        np.testing.assert_allclose(group.predict(X, 0 * y), model.predict(X), rtol=1e-10)
    assert (np.isnan(rolling.forecast[1:]) == np.isnan(rolling.r2[:-1])).all()
    assert np.isnan(rolling.forecast[0])
    assert rolling.term_names == model.term_names_.tolist()


def test_decaying_errors_have_their_coverage(rng):
    x = rng.normal(size=200_000)
    fits = fastlin.fit_rolling(x[:, None], 2 * x + rng.normal(size=len(x)), half_life=30)
    assert np.mean(np.abs(fits.coef[:, 0] - 2) < 1.96 * fits.stderr[:, 1]) == pytest.approx(
        0.95, abs=0.01
    )


@pytest.mark.parametrize("shape", [{"window": 100}, {"window": 9000}, {"half_life": 5}])
@pytest.mark.parametrize("outlier", [1e9, 1e40])
def test_an_outlier_leaves_no_trace(rng, shape, outlier):
    X = rng.normal(size=(30_000, 2))
    y = X @ [2, 1] + rng.normal(size=30_000)
    clean = fastlin.fit_rolling(X, y, **shape)
    for row in 2047, 2048, 4100:
        X[row, 0] = y[row + 9] = outlier
    gone = 4110 + shape.get("window", 1800)
    spoilt = fastlin.fit_rolling(X, y, **shape).to_frame()
    pd.testing.assert_frame_equal(spoilt[gone:], clean.to_frame()[gone:], rtol=1e-10, atol=1e-11)
    pd.testing.assert_frame_equal(spoilt[:2047], clean.to_frame()[:2047], check_exact=True)


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("row", [0, 49])
def test_an_outlier_of_tiny_weight_may_be_the_shift(rng, fit_intercept, row):
    X, y, weight = rng.normal(size=(50, 2)), rng.normal(size=50), np.ones(50)
    X[row], y[row], weight[row] = [1e7, -3e7], 1e7, 1e-15
    options = {"fit_intercept": fit_intercept}
    for fits in (
        fastlin.fit_groups(X, y, np.zeros(50), sample_weight=weight, **options),
        fastlin.fit_rolling(X, y, sample_weight=weight, **options),
    ):
        assert_exact(fits, -1, X, y, weight, **options)


def test_long_integers_keep_their_digits(rng):
    labels = np.arange(400) % 2
    ticks = rng.integers(1000, size=400)
    X = (labels * 10**18 + 7 * 10**17 + ticks)[:, None]
    y = 3.0 * ticks + 1
    fits = fastlin.fit_groups(X, y, labels)
    np.testing.assert_allclose(fits.coef, 3, rtol=1e-12)
    np.testing.assert_allclose(fits.predict(X, labels), y, rtol=1e-9)
    np.testing.assert_allclose(
        fastlin.fit_rolling(X, y, 10, by=labels).forecast[20:], y[20:], rtol=1e-9
    )


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_one_bad_fit_does_not_fail_the_others(rng, dtype):
    X = rng.normal(size=(100, 2)) + 100
    labels = np.minimum(np.arange(100) // 33, 3)
    X[labels == 0, 1] = 5
    X[labels == 1, 1] = X[labels == 1, 0] / 3
    X, y = X.astype(dtype), rng.normal(size=100)
    fits = fastlin.fit_groups(X, y, labels)
    assert np.isnan(fits.r2).tolist() == [True, True, False, True]
    assert fits.n_samples.tolist() == [33, 33, 33, 1]
    assert np.isnan(fits.predict(X[:3], [0, 2, 9])).tolist() == [True, False, True]
    rolling = fastlin.fit_rolling(X, y, 10)
    assert np.flatnonzero(~np.isnan(rolling.r2)).tolist() == [*range(33, 42), *range(66, 100)]
    assert not np.isnan(fastlin.fit_groups(X, y, labels, alpha=1).coef).any()


@pytest.fixture
def panel(rng):
    table = pd.DataFrame(rng.normal(size=(3000, 3)) + 5, columns=["a", "b", "y"])
    table["shop"] = rng.choice(["north", "south", "east"], 3000)
    table["till"] = rng.integers(4, size=3000)
    table["w"] = rng.exponential(size=3000) * (rng.random(3000) > 0.05)
    table.loc[rng.integers(3000, size=60), "a"] = np.nan
    return table


@pytest.mark.parametrize("by", ["shop", ["shop", "till"]])
def test_every_source_gives_one_answer(panel, tmp_path, by):
    for k, part in enumerate(np.split(np.arange(3000), [5, 1000])):
        panel.iloc[part].to_csv(tmp_path / f"{k}.csv", index=False)
    clean = panel.dropna().query("w > 0")
    arrays = clean[["a", "b"]], clean.y
    groups = fastlin.fit_groups(*arrays, clean[by], sample_weight=clean.w)
    rolling = fastlin.fit_rolling(*arrays, 50, by=clean[by], sample_weight=clean.w).to_frame()
    assert groups.keys.tolist() == list(clean.groupby(by).groups)
    _, last = list(clean.groupby(by))[-1]
    expected = sm.WLS(last.y, sm.add_constant(last[["a", "b"]]), last.w).fit()
    np.testing.assert_allclose(groups.stderr[-1], expected.bse)
    np.testing.assert_allclose(
        pickle.loads(pickle.dumps(groups)).predict(last), expected.fittedvalues
    )
    for source in panel, tmp_path, dd.from_pandas(panel, 7):
        scan = fastlin.scan(source, "y", ["a", "b"], weight="w", missing="drop")
        pd.testing.assert_frame_equal(
            fastlin.fit_groups(scan, by=by).to_frame(), groups.to_frame(), rtol=1e-9
        )
        found = fastlin.fit_rolling(scan, window=50, by=by).to_frame()
        pd.testing.assert_frame_equal(
            found.loc[clean.index].reset_index(drop=True), rolling, rtol=1e-9, check_dtype=False
        )
        assert found.drop(clean.index).n_samples.eq(0).all()
        assert found.drop(clean.index).forecast.isna().all()


def test_a_dropped_row_is_predicted_as_nan(panel):
    panel.loc[:9, "shop"] = None
    scan = fastlin.scan(panel, "y", ["a", "b"], missing="drop")
    predicted = fastlin.fit_groups(scan, by="shop").predict(scan)
    np.testing.assert_array_equal(np.isnan(predicted), panel.isna().any(axis=1))


def test_a_stream_that_reuses_its_arrays_and_changes_its_types(data):
    X, y = data
    X = X.round()

    def chunks():
        reused = np.empty((100, 4))
        for k, rows in enumerate(np.split(np.arange(500), 5)):
            reused[:] = X[rows]
            yield (reused.astype(int), y[rows], np.ones(100)) if k == 2 else (reused, y[rows])

    found = fastlin.fit_rolling(fastlin.scan(chunks()), window=150)
    np.testing.assert_allclose(found.coef, fastlin.fit_rolling(X, y, 150).coef)


def test_many_groups_on_threads(rng):
    labels = rng.zipf(1.3, 300_000) % 50_000
    X = rng.normal(size=(300_000, 2)) * (rng.random((300_000, 2)) < 0.9)
    y = X[:, 0] * labels + labels
    for features in X, sp.csr_array(X):
        fits = fastlin.fit_groups(features, y, labels, n_jobs=3)
        np.testing.assert_array_equal(fits.n_samples, np.unique_counts(labels).counts)
        is_known = ~np.isnan(fits.r2)
        assert is_known[fits.n_samples > 12].all()
        np.testing.assert_allclose(fits.coef[is_known, 0], fits.keys[is_known], atol=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 0}, "at least 1"),
        ({"window": 2.5}, "integer"),
        ({"window": "30D"}, "in rows"),
        ({"window": 4}, "cannot determine 5"),
        ({"window": 9, "min_rows": 10}, "from 1 to 9"),
        ({"window": 9, "half_life": 3}, "not both"),
        ({"half_life": 0}, "half_life"),
        ({"half_life": np.nan}, "half_life"),
        ({"sample_weight": -np.ones(500)}, "cannot be negative"),
        ({"degree": 20}, "at most 500 terms"),
    ],
)
def test_bad_options(data, options, message):
    with pytest.raises(ValueError, match=message):
        fastlin.fit_rolling(*data, **options)


def test_labels_that_look_alike_get_a_warning(data):
    for fit in fastlin.fit_groups, fastlin.fit_rolling:
        with pytest.warns(UserWarning, match="spellings of one"):
            fit(*data, by=["north", "North "] * 250)


def test_bad_data(data, monkeypatch):
    X, y = data
    assert np.isnan(fastlin.fit_rolling(X, y, 10**30).coef).all()
    with pytest.raises(fastlin.DataError, match="one target"):
        fastlin.fit_groups(X, X, y > 0)
    with pytest.raises(fastlin.DataError, match="row 7, column 'x0'"):
        fastlin.fit_rolling(np.where(np.arange(500)[:, None] == 7, np.nan, X), y)
    with pytest.raises(fastlin.DataError, match="too large"):
        fastlin.fit_groups(X * 1e200, y, y > 0)
    monkeypatch.setattr(memory, "capacity", lambda: 1 << 30)
    with pytest.raises(fastlin.DataError, match="100,000,000 fits of 4 terms need"):
        fastlin.fit_rolling(np.broadcast_to(X[0], (10**8, 4)), np.broadcast_to(1.0, 10**8))


def test_command(panel, tmp_path, capfd):
    panel["date"] = pd.date_range("2020-01-01", periods=3000).astype(str)
    panel["shop"] = panel.shop.replace({"east": "=east"})
    panel.drop(columns=["till", "w"]).to_csv(tmp_path / "panel.csv", index=False)
    scan = fastlin.scan(panel, "y", ["a", "b"], missing="drop")
    command = ["fit", str(tmp_path / "panel.csv"), "-t", "y", "--missing", "drop", "--by", "shop"]
    assert main([*command, "--exclude", "date"]) == 0
    written = pd.read_csv(io.StringIO(capfd.readouterr().out))
    assert written.shop.tolist() == ["'=east", "north", "south"]
    np.testing.assert_allclose(written.b, fastlin.fit_groups(scan, by="shop").coef[:, 1])
    output = tmp_path / "betas.parquet"
    assert main([*command, "--window", "30", "--keep", "date", "-o", str(output)]) == 0
    written = pd.read_parquet(output)
    assert written.date.astype(str).tolist() == panel.date.tolist()
    np.testing.assert_allclose(
        written.forecast, fastlin.fit_rolling(scan, window=30, by="shop").forecast
    )
    for wrong in ["--cv", "5"], ["--keep", "date"], ["--window", "0"], ["-o", "model.npz"]:
        assert main([*command, "--exclude", "date", *wrong]) == 1


def test_plot(panel):
    panel = panel.dropna().rename(columns={"a": "$a"})
    fits = fastlin.fit_rolling(panel[["$a", "b"]], panel.y, 50, by=panel.shop)
    ax = fastlin.plot.rolling(fits, key="north", terms=["b", "$a"], x=panel.index)
    ax.figure.canvas.draw()
    last = panel[panel.shop == "north"][-50:]
    interval = sm.OLS(last.y, sm.add_constant(last[["$a", "b"]])).fit().conf_int().loc["b"]
    corners = ax.collections[0].get_paths()[0].vertices
    np.testing.assert_allclose(np.unique(corners[corners[:, 0] == last.index[-1], 1]), interval)
    with pytest.raises(ValueError, match="one of the groups"):
        fastlin.plot.rolling(fits)


def test_pickles_name_only_the_public_class(panel):
    scan = fastlin.scan(panel, "y", ["a", "b"], missing="drop")
    for fits in fastlin.fit_groups(scan, by=["shop", "till"]), fastlin.fit_rolling(scan):
        pickled = pickle.dumps(fits)
        assert b"fastlin." not in pickled
        pd.testing.assert_frame_equal(pickle.loads(pickled).to_frame(), fits.to_frame())
