"""Standard errors, tests and intervals agree with statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import fastlin
from tests import reference


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("n", [200, 30_000])
def test_summary_equals_statsmodels(cov_type, weighted, intercept, n, rng):
    X = rng.normal(2, 1, (n, 3))
    groups = rng.integers(0, 30, n)
    weight = rng.uniform(0.2, 3, n) if weighted else None
    y = 7 + X @ [0.1, 0, -0.05] + rng.normal(size=n) * X[:, 0]
    options = {"cov_kwds": {"groups": groups}} if cov_type == "cluster" else {}
    theirs = sm.WLS(
        y, sm.add_constant(X) if intercept else X, 1.0 if weight is None else weight
    ).fit(cov_type=cov_type, use_t=True, **options)
    model = fastlin.LinearRegression(fit_intercept=intercept).fit(X, y, weight)
    robust = {"cluster": groups} if cov_type == "cluster" else {"cov_type": cov_type}
    ours = (
        model.summary(level=0.9)
        if cov_type == "nonrobust"
        else model.summary(X, y, weight, level=0.9, **robust)
    )
    for found, expected in [
        (ours.coef, theirs.params),
        (ours.stderr, theirs.bse),
        (ours.t, theirs.tvalues),
        (ours.p, theirs.pvalues),
        (ours.ci, theirs.conf_int(0.1)),
        (ours.cov, theirs.cov_params()),
        (ours.f, theirs.fvalue),
        (ours.residual_sd**2, theirs.scale),
        (ours.df_residual, theirs.df_resid),
        (ours.r2 if intercept else ours.uncentred_r2, theirs.rsquared),
    ]:
        np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-300)
    assert not intercept or ours.adjusted_r2 == pytest.approx(theirs.rsquared_adj, rel=1e-9)


@pytest.mark.parametrize(
    ("categorical", "expected"),
    [
        ([], [1.020651968, 0.0006958222905, 0.0009264608722, 0.002173784868]),
        (["carrier", "origin"], [1.022750763, 0.0006850170826, 0.0009388622904, 0.002069634014]),
    ],
)
def test_flights(categorical, expected):
    features = reference.FLIGHT_FEATURES + categorical
    scan = fastlin.scan(
        reference.path("flights.csv.gz"),
        "arr_delay",
        features,
        categorical=categorical,
        missing="drop",
    )
    model = fastlin.LinearRegression().fit(scan)
    summaries = (
        model.summary(),
        model.summary(scan, cov_type="HC1"),
        model.summary(scan, cluster="dest"),
    )
    np.testing.assert_allclose(
        [model.coef_[0], *(each.stderr[1] for each in summaries)], expected, rtol=5e-10
    )
    assert max(map(len, str(summaries[2]).splitlines())) <= 80


@pytest.mark.parametrize("kind", ["prediction", "mean"])
def test_intervals_equal_statsmodels(kind, rng):
    x, new = rng.normal(size=(80, 1)), np.array([[-3.0], [0.5]])
    y = x[:, 0] ** 2 + rng.normal(size=80)
    theirs = sm.OLS(y, x ** [0, 1, 2]).fit().get_prediction(new ** [0, 1, 2])
    ours = fastlin.LinearRegression(degree=2).fit(x, y).predict_interval(new, 0.8, kind)
    np.testing.assert_allclose(
        ours, theirs.conf_int(obs=kind == "prediction", alpha=0.2), rtol=1e-9
    )


def test_no_interval_for_a_row_that_breaks_a_dependence(data):
    X = np.column_stack([data[0], data[0][:, 0]])
    with pytest.warns(fastlin.RankWarning):
        model = fastlin.LinearRegression().fit(X, data[1])
    new = X[:2] + np.array([[0, 0, 0, 0, 0], [0, 0, 0, 0, 1]])
    intervals = model.predict_interval(new)
    np.testing.assert_allclose(
        intervals[0], fastlin.LinearRegression().fit(*data).predict_interval(data[0][:1])[0]
    )
    assert np.isnan(intervals[1]).all()


@pytest.mark.parametrize("cov_type", ["classical", "HC3"])
def test_units_never_change_a_p_value(cov_type, data, rng):
    X, y = data[0], rng.normal(size=500)
    first, second = (
        fastlin.LinearRegression(degree=2).fit(Z, y).summary(Z, y, cov_type=cov_type)
        for Z in (X, X * [1e-12, 1, 1e12, 3])
    )
    np.testing.assert_allclose(second.p, first.p, rtol=1e-9)
    assert second.f == pytest.approx(first.f, rel=1e-9)


def test_the_second_pass_refuses_other_data(data):
    X, y = data
    model = fastlin.LinearRegression().fit(X, y)
    for other in [(X[1:], y[1:]), (X, y[::-1]), (X * 1.001, y), (X, y, np.full(500, 2))]:
        with pytest.raises(fastlin.DataError, match="not the data that was fitted"):
            model.summary(*other, cov_type="HC1")
    with pytest.raises(fastlin.DataError, match="second pass"):
        model.summary(cov_type="HC1")


def test_a_penalised_fit_has_no_p_values(data):
    X, y = data
    model, singular = fastlin.Ridge(300.0).fit(X, y), np.linalg.svd(X - X.mean(0), compute_uv=False)
    assert model.summary().df_model == pytest.approx((singular**2 / (singular**2 + 300)).sum())
    for summary in (model.summary(), fastlin.GDRegressor(300.0).fit(X, y).summary()):
        assert np.isnan(summary.p).all()
        assert summary.r2 == pytest.approx(model.r2_)
    with pytest.raises(fastlin.DataError, match="unpenalised"):
        model.predict_interval(X)


def test_several_targets_have_a_summary_each(data):
    X, y = data
    summaries = (
        fastlin.LinearRegression()
        .fit(X, np.column_stack([-y, y**2]))
        .summary(X, np.column_stack([-y, y**2]), cov_type="HC2")
    )
    np.testing.assert_allclose(
        summaries[1].cov,
        fastlin.LinearRegression().fit(X, y**2).summary(X, y**2, cov_type="HC2").cov,
    )


def test_names_stay_text(data):
    names = ["<script>alert(1)</script>", "\x1b[2J", "long " * 30, "$a$"]
    summary = (
        fastlin.LinearRegression()
        .fit(pd.DataFrame(data[0] * 1e-100, columns=names), pd.Series(data[1], name="<b>"))
        .summary()
    )
    assert "<script>" not in summary._repr_html_()
    assert "<b>" not in summary._repr_html_()
    assert "\x1b" not in str(summary)
    assert max(map(len, str(summary).splitlines())) <= 80


CHANGES = {
    "rescaled": lambda column: column / 1000,
    "negated": lambda column: -column,
    "moved": lambda column: column + 0.01,
    "shuffled": lambda column: column[::-1],
}


@pytest.mark.parametrize("change", CHANGES)
def test_the_second_pass_notices_a_column_that_has_no_effect(change, rng):
    X, y = rng.normal(size=(20_000, 2)), rng.normal(size=20_000)
    X -= X.mean(axis=0)
    y -= fastlin.LinearRegression().fit(X, y).coef_[1] * X[:, 1]
    model = fastlin.LinearRegression().fit(X, y)
    X[:, 1] = CHANGES[change](X[:, 1])
    with pytest.raises(fastlin.DataError, match="not the data that was fitted"):
        model.summary(X, y)


@pytest.mark.parametrize("options", [{"cov_type": "HC1"}, {"cov_type": "HC3"}, {"cluster": "g"}])
def test_an_error_that_rests_on_one_row_is_nan(options, rng):
    frame = pd.DataFrame(rng.normal(size=(80, 2)), columns=["x", "y"])
    frame = frame.assign(c=["rare"] + ["a", "b"] * 39 + ["a"], g=np.arange(80) // 4)

    def summary(rows):
        scan = fastlin.scan(rows, "y", ["x", "c"], categorical="c")
        return fastlin.LinearRegression().fit(scan).summary(scan, **options)

    found = summary(frame)
    assert np.isnan([found.stderr[3], found.p[3], found.f]).all()
    assert "'c[rare]': they rest on a row" in " ".join(str(found).split())
    np.testing.assert_allclose(found.stderr[:3], summary(frame[1:]).stderr, rtol=0.01)


def test_clustered_errors_that_cancel_are_nan(rng):
    X, y = np.arange(90)[:, None] % 2, rng.normal(size=90)
    summary = fastlin.LinearRegression().fit(X, y).summary(X, y, cluster=X[:, 0])
    assert np.isnan([*summary.stderr, *summary.p, summary.f]).all()
    assert "only rounding" in summary.notes[0]


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
@pytest.mark.parametrize(("n", "offset"), [(30, 0.1), (30, 1e6), (50_000, 0.1)])
def test_an_exact_fit_has_no_tests(n, offset, cov_type, rng):
    X = rng.normal(size=(n, 3)).round(2)
    y = 3 * X[:, 0] + offset
    summary = fastlin.LinearRegression().fit(X, y).summary(X, y, cov_type=cov_type)
    assert np.isnan([*summary.p, summary.f]).all()
    assert "the fit is exact" in summary.notes[0]
    y += rng.normal(0, 1e-8, n)
    assert np.isfinite(
        fastlin.LinearRegression().fit(X, y).summary(X, y, cov_type=cov_type).p
    ).all()


@pytest.mark.parametrize("cov_type", ["classical", "HC1"])
@pytest.mark.parametrize("constant", ["ones", "levels"])
def test_f_allows_for_a_constant_among_the_columns(constant, cov_type, rng):
    X = pd.DataFrame({"x": rng.normal(size=60), "c": pd.Categorical(list("abc") * 20)})
    X, y = X[["x"]] if constant == "ones" else X, 1e3 + rng.normal(size=60)
    expected = fastlin.LinearRegression().fit(X, y).summary(X, y, cov_type=cov_type)
    X = X.assign(one=1) if constant == "ones" else X
    found = fastlin.LinearRegression(fit_intercept=False).fit(X, y).summary(X, y, cov_type=cov_type)
    assert (found.f, found.df_model) == (pytest.approx(expected.f, rel=1e-9), expected.df_model)


@pytest.mark.parametrize("noise", [1, 1e-2, 1e-4])
def test_a_robust_error_keeps_its_digits_beside_far_larger_ones(noise, rng):
    groups = np.arange(60) % 3
    y = groups + rng.normal(size=60) * np.where(groups, 1, noise)
    X = np.eye(3)[groups]
    summary = fastlin.LinearRegression(fit_intercept=False).fit(X, y).summary(X, y, cov_type="HC0")
    expected = [y[groups == k].std() / np.sqrt(20) for k in range(3)]
    np.testing.assert_allclose(summary.stderr, expected, rtol=1e-14 / noise**2)
