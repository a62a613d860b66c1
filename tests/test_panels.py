"""Fixed effects, interactions, and the errors and tests that go with them."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from sklearn.base import clone
from statsmodels.stats.sandwich_covariance import cov_cluster

import fastlin
from fastlin.cli import main
from tests import reference
from tests.levels import ROUTES, take_route
from tests.reference import assert_fit
from tests.test_growth import peak

THREE = ["tailnum", "dest", ("month", "day")]
# From pyfixest: both coefficients, R², within R², and four errors of `dep_delay` with their df.
FLIGHTS = [
    (
        ["tailnum"],
        [1.01872316312, 0.0206139165907, 0.846454099959, 0.841118495437],
        [0.000779087887786, 0.00101664666725, 0.00105496904089, 0.00226363860719],
        [323_307, 323_307, 4036, 103],
    ),
    (
        THREE,
        [0.994367499142, 0.920446899515, 0.908494952557, 0.888319758374],
        [0.000634951331093, 0.000831343817549, 0.000887141518603, 0.00199389669271],
        [322_840, 322_840, 4036, 103],
    ),
]


@pytest.fixture(scope="module")
def flights(tmp_path_factory):
    columns = ["arr_delay", "dep_delay", "air_time", "tailnum", "dest", "month", "day"]
    frame = pd.read_csv(reference.path("flights.csv.gz"), usecols=columns)
    folder = tmp_path_factory.mktemp("flights")
    for month, rows in frame.groupby("month"):
        rows.to_csv(folder / f"{month}.csv", index=False)
    return {"frame": frame, "files": folder, "dask": dd.from_pandas(frame, 9)}


@pytest.mark.parametrize("source", ["frame", "files", "dask"])
@pytest.mark.parametrize(("absorb", "fit", "errors", "dfs"), FLIGHTS)
def test_the_published_table(source, absorb, fit, errors, dfs, flights):
    scan = fastlin.scan(flights[source], "arr_delay", ["dep_delay", "air_time"], missing="drop")
    model = fastlin.LinearRegression(absorb=absorb).fit(scan)
    np.testing.assert_allclose([*model.coef_, model.r2_, model.within_r2_], fit, rtol=1e-10)
    clusters = [None, "tailnum", ["tailnum", "dest"]]
    summaries = [model.summary(), *(model.summary(scan, cluster=each) for each in clusters)]
    np.testing.assert_allclose([each.stderr[0] for each in summaries], errors, rtol=1e-10)
    assert [each.df for each in summaries] == dfs
    text = " ".join(str(summaries[3]).split())
    assert "by tailnum (4,037 clusters) and dest (104 clusters)" in text
    assert "t with 103 degrees" in text
    assert f"{errors[3]:.6g}" in text


def test_the_command(flights, capsys, tmp_path):
    arguments = "--target arr_delay --missing drop --absorb tailnum dest month:day --json"
    model = str(tmp_path / "model")
    main(
        [
            "fit",
            str(flights["files"]),
            *arguments.split(),
            "--cluster",
            "tailnum",
            "dest",
            "-o",
            model,
        ]
    )
    record = json.loads(capsys.readouterr().out)
    assert record["stderr"]["dep_delay"] == pytest.approx(0.00199389669271, rel=1e-10)
    assert record["absorbed"] == {"tailnum": 4037, "dest": 104, "month:day": 365}
    assert (record["clusters"], record["df"]) == ({"tailnum": 4037, "dest": 104}, 103)
    main(["score", model, str(flights["files"]), "--missing", "drop", "--json"])
    assert json.loads(capsys.readouterr().out)["r2"] == pytest.approx(0.908494952557, rel=1e-10)


@pytest.fixture
def panel(rng):
    unit, year = np.divmod(np.arange(400), 8)
    frame = pd.DataFrame({"unit": unit, "year": 1980 + year, "treated": unit % 3 == 0})
    frame = frame.assign(
        x=rng.normal(100, 1, 400), z=rng.normal(size=400), w=rng.uniform(0.5, 2, 400)
    )
    frame["kind"] = rng.choice(["a", "b", "c"], 400)
    frame["y"] = (
        frame.x + np.sin(unit) + frame.treated * (year > 3) + rng.normal(size=400) * frame.z
    )
    return frame.astype({"treated": float}).sample(370, random_state=0).reset_index(drop=True)


OPTIONS = {
    "classical": ({"cov_type": "classical"}, lambda _: {}),
    "HC1": ({}, lambda _: {"cov_type": "HC1"}),
    "HC3": ({"cov_type": "HC3"}, lambda _: {"cov_type": "HC3"}),
    "cluster": (
        {"cluster": "year"},
        lambda f: {"cov_type": "cluster", "cov_kwds": {"groups": f.year}},
    ),
    "HAC": (
        {"cov_type": "HAC", "lags": 4},
        lambda _: {"cov_type": "HAC", "cov_kwds": {"maxlags": 4, "use_correction": True}},
    ),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("kind", OPTIONS)
@pytest.mark.parametrize("absorb", [None, "unit"])
def test_errors_equal_those_of_explicit_indicators(absorb, kind, route, panel, monkeypatch):
    take_route(monkeypatch, route)
    ours, theirs = OPTIONS[kind]
    fit = smf.wls("y ~ C(kind) + C(unit) + x + z", panel, weights=panel.w).fit(
        use_t=True, **theirs(panel)
    )
    scan = fastlin.scan(
        [panel[:100], panel[100:103], panel[103:]], "y", ["kind", "unit", "x", "z"], weight="w"
    )
    model = fastlin.LinearRegression(categorical=["kind", "unit"], absorb=absorb).fit(scan)
    if route == "iterative" and kind == "HC3":
        with pytest.raises(fastlin.DataError, match="leverage.*Use HC1"):
            model.summary(scan, **ours)
        return
    summary = pickle.loads(pickle.dumps(model.summary(scan, **ours)))
    terms = np.r_[1:3, -2:0] if absorb else np.arange(len(fit.params))
    is_known = np.isfinite(summary.stderr)
    has_all = route == "whole" or (route == "one eliminated" and (kind != "HAC" or absorb))
    assert is_known.all() if has_all else is_known[-2:].all() and "too many" in summary.notes[0]
    expected = fit.cov_params().to_numpy()[np.ix_(terms[is_known], terms[is_known])]
    np.testing.assert_allclose(
        summary.cov[np.ix_(is_known, is_known)], expected, rtol=1e-7, atol=1e-11
    )
    np.testing.assert_allclose(
        summary.p[is_known], fit.pvalues.to_numpy()[terms[is_known]], rtol=1e-6
    )
    test = summary.test(["x", "z"], [1, 0])
    assert test.f == pytest.approx(fit.f_test("x = 1, z = 0").fvalue, rel=1e-7)
    assert test.p == pytest.approx(fit.f_test("x = 1, z = 0").pvalue, rel=1e-6)
    if kind == "classical":
        tested = np.eye(len(fit.params))[terms if absorb else terms[1:]]
        assert summary.f == pytest.approx(fit.f_test(tested).fvalue, rel=1e-8)
    if has_all and not absorb and kind != "cluster":
        assert summary.test("unit").f == pytest.approx(
            fit.f_test(np.eye(54)[3:-2]).fvalue, rel=1e-7
        )


@pytest.mark.parametrize("form", ["names", "vectors", "table", "array", "dask"])
def test_two_way_clusters(form, panel):
    X, both = panel[["x", "z"]], panel[["unit", "year"]]
    fit = sm.OLS(panel.y, sm.add_constant(X)).fit()
    parts = [
        cov_cluster(fit, each, False)
        for each in (both.unit, both.year, both.unit * 9999 + both.year)
    ]
    expected = (parts[0] + parts[1] - parts[2]) * 8 / 7 * 369 / 367
    lazy = dd.from_pandas(panel, 3)
    data, cluster = {
        "names": ((panel, panel.y), ["unit", "year"]),
        "vectors": ((X, panel.y), [both.unit, both.year]),
        "table": ((X, panel.y), both),
        "array": ((X, panel.y), both.to_numpy()),
        "dask": ((lazy[["x", "z"]], lazy.y), lazy[["unit", "year"]]),
    }[form]
    summary = fastlin.LinearRegression().fit(X, panel.y).summary(*data, cluster=cluster)
    np.testing.assert_allclose(summary.cov, expected, rtol=1e-8)
    assert (summary.df, list(summary.clusters.values())) == (7, [50, 8])


def test_newey_west_on_dask_and_past_rows_of_no_weight(panel):
    frame = panel.assign(w=panel.w * (panel.kind != "a"))
    rows = frame[frame.w > 0]
    fit = sm.WLS(rows.y, sm.add_constant(rows[["x", "z"]]), rows.w).fit(
        cov_type="HAC", cov_kwds={"maxlags": 60, "use_correction": True}
    )
    scan = fastlin.scan(dd.from_pandas(frame, 12), "y", ["x", "z"], weight="w")
    model = fastlin.LinearRegression().fit(scan)
    np.testing.assert_allclose(
        model.summary(scan, cov_type="HAC", lags=60).stderr, fit.bse, rtol=1e-9
    )
    assert "Newey-West, 4 lags" in model.summary(scan, cov_type="HAC").cov_type


def test_clusters_need_no_table_of_all_the_terms(rng):
    n = 200_000
    X = pd.DataFrame({"x": rng.normal(size=n), "c": pd.Categorical(rng.integers(0, 300, n))})
    model = fastlin.LinearRegression().fit(X, y := rng.normal(size=n))
    assert peak(lambda: model.summary(X, y, cluster=np.arange(n) // 2)) < 100_000 * 300 * 8 / 3


def test_effects_add_up_to_the_predictions(panel, tmp_path):
    X, y = panel[["x", "unit", "year", "kind"]], panel[["y", "z"]]
    fastlin.LinearRegression(absorb=["unit", ("year", "kind")]).fit(X, y, panel.w).save(
        tmp_path / "m"
    )
    model = fastlin.load(tmp_path / "m")
    units = np.array([model.effects_["unit"][unit] for unit in X.unit])
    cells = np.array(
        [model.effects_["year", "kind"][cell] for cell in zip(X.year, X.kind, strict=True)]
    )
    total = model.intercept_ + X[["x"]].to_numpy() @ model.coef_.T + units + cells
    np.testing.assert_allclose(model.predict(X), total, rtol=0, atol=1e-11)
    np.testing.assert_allclose(panel.w @ np.hstack([units, cells]), 0, atol=1e-11)
    assert (list(model.feature_names_in_), model.categories_) == (["x"], {})
    through_origin = clone(model).set_params(fit_intercept=False).fit(X, y, panel.w)
    assert not through_origin.intercept_.any()
    np.testing.assert_allclose(
        through_origin.effects_["unit"][X.unit[0]], units[0] + model.intercept_
    )
    with pytest.raises(fastlin.DataError, match=r"'year:kind': the level \(1999, 'a'\) is unseen"):
        model.predict(X[:1].assign(year=1999, kind="a"))


def test_a_regressor_that_the_effects_explain(panel):
    X = panel[["x", "unit", "year"]].assign(age=panel.year - np.sqrt(panel.unit))
    with pytest.warns(fastlin.RankWarning, match="'age' are explained by the fixed effects"):
        model = fastlin.LinearRegression(absorb=["unit", "year"]).fit(X, panel.y)
    without = clone(model).fit(X.drop(columns="age"), panel.y).summary()
    np.testing.assert_allclose(model.summary().stderr, [*without.stderr, np.nan])
    np.testing.assert_allclose(model.coef_, [*without.coef, 0], atol=1e-12)
    assert "'age': the data does not identify them, given" in " ".join(str(model.summary()).split())


def test_a_row_with_its_own_dummy_has_no_robust_error(panel):
    X = panel[["x", "unit", "year"]].assign(once=np.arange(370) == 5)
    summary = fastlin.LinearRegression(absorb=["unit", "year"]).fit(X, panel.y).summary(X, panel.y)
    assert np.isnan(summary.stderr).tolist() == [False, True]


def test_intervals_with_one_fixed_effect(panel):
    expected = smf.ols("y ~ x + C(unit)", panel).fit().get_prediction(panel[:5]).conf_int(obs=True)
    model = fastlin.LinearRegression(absorb="unit").fit(panel[["x", "unit"]], panel.y)
    np.testing.assert_allclose(model.predict_interval(panel[:5]), expected, rtol=1e-9)


@pytest.mark.parametrize("dtype", [float, bool, "category"])
def test_an_event_study_is_one_call(dtype, panel):
    years = [1983, 1980, 1981, 1982, 1984, 1985, 1986, 1987]
    scan = fastlin.scan(panel.astype({"treated": dtype}), "y", ["x"])
    model = fastlin.LinearRegression(
        absorb=["unit", "year"], interactions=[("year", "treated")], categorical={"year": years}
    ).fit(scan)
    by_hand = pd.DataFrame({str(year): (panel.year == year) * panel.treated for year in years[1:]})
    X = pd.concat([panel[["x", "unit", "year"]], by_hand], axis=1)
    expected = (
        fastlin.LinearRegression(absorb=["unit", "year"])
        .fit(X, panel.y)
        .summary(X, panel.y, cluster="unit")
    )
    summary = model.summary(scan, cluster="unit")
    assert summary.terms[4] == "year[1984]:treated" + "[1]" * (dtype == "category")
    np.testing.assert_allclose(summary.to_frame(), expected.to_frame(), rtol=1e-9)
    assert summary.test("year:treated").p == pytest.approx(expected.test(list(by_hand)).p)


FORMULAS = {
    "x + z + x:z": (["x", "z"], [("x", "z")]),
    "x + C(kind):x": (["x"], [("kind", "x")]),
    "C(kind):x + C(unit)": (["unit"], [("kind", "x")]),
    "C(unit):z + x": (["x"], [("unit", "z")]),
    "C(kind) + C(year) + C(kind):C(year)": (["kind", "year"], [("kind", "year")]),
    "C(kind) + C(kind):C(year)": (["kind"], [("kind", "year")]),
    "C(kind):C(year) + x": (["x"], [("kind", "year")]),
    "C(kind):C(year):z + x": (["x"], [("kind", "year", "z")]),
}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("formula", FORMULAS)
def test_interactions_follow_the_rules_of_formulas(formula, route, panel, monkeypatch):
    take_route(monkeypatch, route)
    features, interactions = FORMULAS[formula]
    categorical = [name for name in ("kind", "unit", "year") if name in formula]
    model = fastlin.LinearRegression(interactions=interactions, categorical=categorical)
    for rows in (panel[:30], panel[30:]):
        model = pickle.loads(
            pickle.dumps(model.partial_fit(fastlin.scan(rows, "y", features, weight="w")))
        )
    fit = smf.wls(f"y ~ {formula}", panel, weights=panel.w).fit()
    assert len(model.coef_) == model.rank_ == fit.df_model
    np.testing.assert_allclose(model.predict(panel), fit.fittedvalues, rtol=1e-10)
    if "C(kind):C(year) + x" not in formula:  # for which patsy has other contrasts
        np.testing.assert_allclose(
            sorted([model.intercept_, *model.coef_]), sorted(fit.params), rtol=1e-6
        )


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    "model", [fastlin.Ridge(2.0), fastlin.RidgeCV([2.0]), fastlin.GDRegressor(2.0)], ids=repr
)
def test_penalised_interactions_equal_explicit_columns(model, route, panel, monkeypatch):
    take_route(monkeypatch, route)
    X = panel[["z", "kind", "w"]].assign(w=panel.w * 100)
    found = (
        clone(model)
        .set_params(categorical="kind", interactions=[("w", "kind"), ("z", "w")])
        .fit(X, panel.y)
    )
    kinds = pd.get_dummies(X.kind) * 1.0
    explicit = np.column_stack([X.z, kinds, X.w, kinds.mul(X.w, axis=0), X.z * X.w])
    assert list(found.term_names_[-2:]) == ["w:kind[c]", "z:w"]
    assert_fit(
        found, fastlin.Ridge(2.0).fit(explicit, panel.y), 1e-4 if "GD" in repr(model) else 1e-9
    )


def test_interactions_of_an_array(data):
    X, y = data
    model = fastlin.LinearRegression(interactions=[("x0", "x2")]).fit(X, y)
    assert_fit(model, fastlin.LinearRegression().fit(np.column_stack([X, X[:, 0] * X[:, 2]]), y))
    assert model.moments_.select(["x0", "x1"]).term_names == ["x0", "x1"]


def test_a_long_factor_is_abridged(rng):
    X = pd.DataFrame({"id": np.arange(6000) % 2000, "x": rng.normal(size=6000)})
    summary = fastlin.LinearRegression(categorical="id").fit(X, rng.normal(size=6000)).summary()
    lines = str(summary).splitlines()
    assert len(lines) < 30
    assert "(1,989 more)" in lines
    assert np.isfinite(summary.to_frame().stderr).sum() == 2001


BAD_PARAMETERS = {
    "no column 'unti'. Did you mean 'unit'": {"absorb": "unti"},
    "list of pairs": {"interactions": ("year", "treated")},
    "same columns twice": {"absorb": ["unit", "unit"]},
    "For powers, use degree": {"interactions": [("x", "x")]},
    "names of columns": {"absorb": [3]},
}


@pytest.mark.parametrize("message", BAD_PARAMETERS)
def test_bad_parameters(message, panel):
    with pytest.raises(ValueError, match=message):
        fastlin.LinearRegression(**BAD_PARAMETERS[message]).fit(fastlin.scan(panel, "y", ["x"]))


def test_gaps_in_columns_that_are_not_features(panel):
    model = fastlin.LinearRegression(absorb="unit", interactions=[("x", "z")])
    for name in ("unit", "z"):
        frame = panel.assign(**{name: panel[name].where(panel.index != 7)})
        with pytest.raises(fastlin.DataError, match=f"row 7, column '{name}'.*missing"):
            model.fit(fastlin.scan(frame, "y", ["x"]))
        dropped = clone(model).fit(fastlin.scan(frame, "y", ["x"], missing="drop"))
        assert_fit(dropped, clone(model).fit(fastlin.scan(panel.drop(7), "y", ["x"])))


BAD_TESTS = {
    "no term 'nope'": ("nope",),
    "'unit' is absorbed": ("unit",),
    "a column for each of the 4 terms": ([1, 0],),
    "must be independent": ([[1, 0, 0, 0], [2, 0, 0, 0]],),
    "one for each of 2 restrictions": (["x", "z"], [1, 2, 3]),
    "no more clusters than restrictions": (["x", "z", "w"],),
}


@pytest.mark.parametrize("message", BAD_TESTS)
def test_bad_tests(message, panel):
    scan = fastlin.scan(panel, "y", ["x", "z", "w", "year"])
    summary = fastlin.LinearRegression(absorb="unit").fit(scan).summary(scan, cluster="kind")
    with pytest.raises(ValueError, match=message):
        summary.test(*BAD_TESTS[message])
