"""Shapes drawn at random, which nobody has tuned for. `--draw N` gives another set."""

import dask
import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import polars_ds as pds
import pytest
import sklearn.linear_model
import statsmodels.api as sm
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler

import fastlin
from bench import peers
from bench.test_calls import streamed
from bench.test_files import command_line, polars_script, python

CALLS = {
    "fit": 24,
    "predict": 10,
    "score": 6,
    "partial_fit": 6,
    "polynomial": 4,
    "cv": 5,
    "summary": 4,
    "descent": 5,
    "categories": 4,
    "parquet": 4,
    "csv": 4,
    "command": 2,
    "dask": 4,
    "table": 6,
    "table_command": 2,
    "groups": 3,
    "rolling": 3,
}
WIDEST = {"polynomial": 30, "summary": 300, "categories": 30, "cv": 1000}
WIDEST |= {"table": 40, "table_command": 40, "groups": 20, "rolling": 20}
ONE_TARGET = (
    "summary",
    "descent",
    "categories",
    "command",
    "table",
    "table_command",
    "groups",
    "rolling",
)
LARGE = "fit", "predict", "score", "partial_fit", "parquet", "dask"
ALPHAS = np.geomspace(1e-2, 1e4, 30)
pytestmark = pytest.mark.filterwarnings("ignore")


def pytest_generate_tests(metafunc):
    rng = np.random.default_rng(metafunc.config.getoption("draw"))

    def spread(low, high):
        return round(np.exp(rng.uniform(np.log(low), np.log(high))))

    cases = []
    for call in (call for call, count in CALLS.items() for _ in range(count)):
        p, plain = spread(1, WIDEST.get(call, 3000)), call in ONE_TARGET
        k = 1 if plain or rng.random() < 0.6 else spread(2, 200)
        size = p * (p + 3) // 2 if call == "polynomial" else p
        n = max(3 * size + 20, spread(1e4, 3e7 if call in LARGE else 5e6) // (size + k))
        dtype = rng.choice(["f8", "f8", "f4", "i4"])
        layout = rng.choice(["C", "F", "strided", "pandas"])
        weighted = call in ("fit", "score") and rng.random() < 0.3
        name = (
            f"{call} {n}x{p} {dtype} {layout}" + f" {k} targets" * (k > 1) + " weighted" * weighted
        )
        cases.append(pytest.param(call, n, p, k, dtype, layout, weighted, id=name))
    metafunc.parametrize(("call", "n", "p", "k", "dtype", "layout", "weighted"), cases)


def test_random(race, call, n, p, k, dtype, layout, weighted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = peers.regression(n, p, "C" if layout in ("C", "strided") else "F", dtype, (k,) * (k > 1))
    X = X.repeat(2, axis=1)[:, ::2] if layout == "strided" else X
    X = pd.DataFrame(X).add_prefix("x") if layout == "pandas" or call == "categories" else X
    weight = np.random.default_rng(0).random(n) if weighted else None
    ours, rivals, *expected = globals()[f"_{call}"](X, y, weight)
    race(
        ours,
        rivals,
        expected=expected[0] if expected else None,
        tolerance=1e-6,
        target=0.8 if dtype == "f4" and p > 100 else 1,
    )


def _fit(X, y, weight):
    return (
        lambda: fastlin.Ridge().fit(X, y, weight).coef_,
        peers.ridges(X, y, weight),
        peers.refined(X, y, weight),
    )


def _fitted(X, y):
    ours, theirs = fastlin.Ridge().fit(X, y), sklearn.linear_model.Ridge().fit(X, y)
    return ours, theirs, np.asarray(X, float) @ ours.coef_.T + ours.intercept_


def _predict(X, y, _):
    ours, theirs, predicted = _fitted(X, y)
    return lambda: ours.predict(X), {"scikit-learn": lambda: theirs.predict(X)}, predicted


def _score(X, y, weight):
    ours, theirs, predicted = _fitted(X, y)
    expected = sklearn.metrics.r2_score(y, predicted, sample_weight=weight)
    return (
        lambda: ours.score(X, y, weight),
        {"scikit-learn": lambda: theirs.score(X, y, weight)},
        expected,
    )


def _partial_fit(X, y, _):
    rows = max(1000, len(X) // 10)
    rival = (
        peers.intelex.IncrementalRidge
        if peers.intelex
        else pytest.skip("needs scikit-learn-intelex")
    )
    return (
        lambda: streamed(fastlin.Ridge(), X, y, rows),
        {"intelex": lambda: streamed(rival(), X, y, rows)},
        peers.refined(X, y),
    )


def _polynomial(X, y, _):
    pipeline = make_pipeline(
        PolynomialFeatures(2, include_bias=False), sklearn.linear_model.Ridge()
    )
    expected = peers.refined(pipeline[0].fit_transform(np.asarray(X, float)), y)
    return (
        lambda: fastlin.Ridge(degree=2).fit(X, y).coef_,
        {"scikit-learn": lambda: pipeline.fit(X, y)},
        expected,
    )


def _cv(X, y, _):
    expected = peers.refined(X, y, alpha=fastlin.RidgeCV(ALPHAS, cv=None).fit(X, y).alpha_)
    return (
        lambda: fastlin.RidgeCV(ALPHAS, cv=None).fit(X, y).coef_,
        {"scikit-learn": lambda: sklearn.linear_model.RidgeCV(ALPHAS).fit(X, y)},
        expected,
    )


def _summary(X, y, _):
    def statsmodels():
        return (
            sm.OLS(y.astype(float), sm.add_constant(np.asarray(X, float))).fit(cov_type="HC3").bse
        )

    return lambda: fastlin.LinearRegression().fit(X, y).summary(X, y, cov_type="HC3").stderr, {
        "statsmodels": statsmodels
    }


def _descent(X, y, _):
    pipeline = make_pipeline(StandardScaler(), sklearn.linear_model.SGDRegressor(random_state=0))
    expected = fastlin.LinearRegression().fit(X, y).rss_
    return (
        lambda: fastlin.GDRegressor().fit(X, y).loss_curve_[-1],
        {"scikit-learn": lambda: pipeline.fit(X, y)},
        expected,
    )


def _categories(X, y, _):
    rng = np.random.default_rng(len(X))
    X = X.assign(
        **{name: pd.Categorical(rng.integers(0, rng.integers(100, 600), len(X))) for name in "cd"}
    )
    encode = make_column_transformer(
        ("passthrough", X.columns[:-2]), (OneHotEncoder(), ["c", "d"]), sparse_threshold=1
    )
    pipeline = make_pipeline(encode, sklearn.linear_model.Ridge())
    expected = (
        sklearn.linear_model.Ridge(tol=1e-14)
        .fit(encode.fit_transform(X).astype(float), y.astype(float))
        .coef_
    )
    return (
        lambda: fastlin.Ridge().fit(X, y).coef_,
        {"scikit-learn": lambda: pipeline.fit(X, y)},
        expected,
    )


def _file(X, y, path, write, read):
    features = pl.from_numpy(np.asarray(X))
    targets = pl.from_numpy(y.reshape(len(y), -1)).rename(lambda name: f"y_{name}")
    write(features.hstack(targets), path)

    def arrays():
        table = read(path)
        return table.drop(targets.columns).to_numpy(), table.select(targets.columns).to_numpy()

    return (
        lambda: fastlin.Ridge().fit(fastlin.scan(path, targets.columns)).coef_,
        {"Polars and NumPy": lambda: peers.normal_equations(*arrays())},
        peers.refined(*arrays()),
    )


def _parquet(X, y, _):
    return _file(X, y, "data.parquet", pl.DataFrame.write_parquet, pl.read_parquet)


def _csv(X, y, _):
    return _file(X, y, "data.csv", pl.DataFrame.write_csv, pl.read_csv)


def _command(X, y, _):
    pl.from_numpy(np.asarray(X)).with_columns(y=y).write_csv("data.csv")
    return (
        lambda: command_line("data.csv"),
        {"Polars and scikit-learn": lambda: polars_script("data.csv")},
    )


def _dask(X, y, _):
    expected, rows = peers.refined(X, y), max(1000, len(X) // 8)
    X, y = (da.from_array(np.asarray(a), (rows, -1)[: a.ndim]).persist() for a in (X, y))

    def normal_equations():
        Z = X.astype(np.result_type(X.dtype, "f4"))
        xtx, xty, x_sum, y_sum = dask.compute(Z.T @ Z, Z.T @ y, Z.sum(axis=0), y.sum(axis=0))
        return peers.solve_centred(xtx, xty, x_sum, y_sum, len(X))

    return lambda: fastlin.Ridge().fit(X, y).coef_, {"Dask's products": normal_equations}, expected


def _write_table(X, y):
    """Write a CSV file as pandas does, with gaps, a flag, text and an unused date."""
    rng, n = np.random.default_rng(len(X)), len(X)
    frame = pd.DataFrame(np.asarray(X)).add_prefix("x").convert_dtypes().assign(y=y)
    frame.loc[rng.random(n) < 0.03, "x0"] = None
    frame["flag"] = rng.random(n) < 0.2
    frame["town"] = rng.choice(["Bern", "Graz", "Oslo", "São Paulo, SP", None], n)
    frame["code"] = np.char.add("id-", (rng.zipf(1.5, n) % 300).astype(str))
    frame["date"] = pd.date_range("2020", periods=n, freq="min")
    frame.to_csv("table.csv", index=False)


TABLE_SCRIPT = """
import polars as pl
from sklearn import compose, linear_model, pipeline, preprocessing
rows = pl.read_csv("table.csv", infer_schema_length=1000).drop("date").drop_nulls()
labels = preprocessing.OneHotEncoder(), ["town", "code"]
encoder = compose.make_column_transformer(labels, remainder="passthrough")
model = pipeline.make_pipeline(encoder, linear_model.Ridge(tol=tol)).fit(rows.drop("y"), rows["y"])
intercept = model[-1].intercept_
"""


def _by_script(tol=1e-4):
    exec(TABLE_SCRIPT, names := {"tol": tol})
    return names["intercept"]


def _table(X, y, _):
    _write_table(X, y)
    options = {"exclude": "date", "categorical": ["town", "code"], "missing": "drop"}
    return (
        lambda: fastlin.Ridge().fit(fastlin.scan("table.csv", "y", **options)).intercept_,
        {"Polars and scikit-learn": _by_script},
        _by_script(1e-14),
    )


def _table_command(X, y, _):
    _write_table(X, y)
    options = "-t y --exclude date --categorical town code --missing drop --alpha 1 --json"
    return (
        lambda: python("-m", "fastlin", "fit", "table.csv", *options.split())["intercept"],
        {
            "Polars and scikit-learn": lambda: python(
                "-c", f"tol = 1e-4{TABLE_SCRIPT}print(intercept)"
            )
        },
        _by_script(1e-14),
    )


def _groups(X, y, _):
    rng = np.random.default_rng(len(X))
    n_groups = rng.integers(1, 2 + len(X) // (3 * X.shape[1] + 20))
    codes = rng.permutation(len(X)) % n_groups
    features = pl.from_numpy(np.asarray(X))
    frame = features.with_columns(y=y, key=np.char.add("shop ", codes.astype(str)))
    fit = pds.lin_reg(*features.columns, target="y", add_bias=True)
    return (
        lambda: fastlin.fit_groups(features, y, frame["key"]).coef[0],
        {"polars-ds": lambda: frame.group_by("key").agg(fit)},
        peers.refined(np.asarray(X)[codes == 0], y[codes == 0], alpha=0),
    )


def _rolling(X, y, _):
    window = int(np.random.default_rng(len(X)).integers(3 * X.shape[1], min(len(X), 1000)))
    features = pl.from_numpy(np.asarray(X))
    fit = pds.rolling_lin_reg(*features.columns, target="y", window_size=window, add_bias=True)
    return (
        lambda: fastlin.fit_rolling(X, y, window).coef[-1],
        {"polars-ds": lambda: features.with_columns(y=y).select(fit)},
        peers.refined(np.asarray(X)[-window:], y[-window:], alpha=0),
    )
