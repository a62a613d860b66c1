"""The lasso, the elastic net and non-negative fits reach their exact optimum, from any source."""

import io
import json
import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse as sp
import sklearn.linear_model as sk
from hypothesis import assume, given
from hypothesis import strategies as st
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

import fastlin
from fastlin.cli import main
from fastlin.runtime import memory
from tests import reference
from tests.reference import assert_fit

TIGHT = {"tol": 1e-14, "max_iter": 100_000}


def sparse_truth(rng, n, p, correlation=0.0):
    X = rng.normal(size=(n, p)) + correlation * rng.normal(size=(n, 1)) + 2
    return X, X[:, :5] @ [3, -2, 1, -1, 0.5] + rng.normal(size=n)


def assert_optimal(model, X, y, l1, tolerance=1e-9):
    """Check the lasso's optimality conditions, which also hold where its optimum is not unique."""
    residuals = y - model.intercept_ - X @ model.coef_
    pulls = X.T @ residuals / len(y)
    is_active = model.coef_ != 0
    assert abs(residuals.mean()) < tolerance
    np.testing.assert_allclose(
        pulls[is_active], l1 * np.sign(model.coef_[is_active]), atol=tolerance
    )
    assert (pulls if model.positive else np.abs(pulls))[~is_active].max(initial=0) <= l1 + tolerance


@given(
    seed=st.integers(0, 2**32),
    n_features=st.integers(1, 6),
    degree=st.sampled_from([1, 1, 2, 3]),
    gap=st.sampled_from([1, 1e-2, 1e-5, 1e-8]),
    offset=st.sampled_from([0, 1, 1e3]),
    spread=st.sampled_from([0, 4]),
    share=st.sampled_from([0, 1e-12, 1e-6, 1e-2, 0.5]),
    l1_ratio=st.sampled_from([1, 1, 0.5]),
    flags=st.tuples(*[st.booleans()] * 4),
)
def test_exact_optimum(seed, n_features, degree, gap, offset, spread, share, l1_ratio, flags):
    fit_intercept, positive, is_weighted, precompute = flags
    rng = np.random.default_rng(seed)
    if degree > 1:
        n_features, gap = min(n_features, 2), max(gap, 1e-2)
    Z = rng.normal(size=(60, 1)) + gap * rng.normal(size=(60, n_features))
    X = (Z + offset) * 10 ** rng.uniform(-spread, spread, n_features)
    y = Z**degree @ rng.normal(size=n_features) + gap * rng.normal(size=60) + offset
    weight = rng.exponential(size=60) if is_weighted else np.ones(60)
    terms = PolynomialFeatures(degree, include_bias=False).fit_transform(X)
    sizes = terms.std(axis=0)
    condition = np.linalg.cond((terms - terms.mean(axis=0) * fit_intercept) / sizes)
    assume(condition < 1e11)  # beyond, terms count as dependent
    alpha = share * np.median(sizes) * y.std()
    options = {"fit_intercept": fit_intercept, "degree": degree}
    model = fastlin.ElasticNet(
        alpha, l1_ratio=l1_ratio, positive=positive, precompute=precompute, **options
    ).fit(X, y, weight)
    l1, l2 = alpha * weight.sum() * np.array([l1_ratio, 1 - l1_ratio])
    signs = np.sign(model.coef_)
    coef, pulls = reference.exact_on_support(X, y, signs, l1, l2, weight, **options)
    assert (np.sign(coef) == signs).all()
    assert (signs >= 0).all() or not positive
    assert ((pulls if positive else np.abs(pulls))[signs == 0] <= l1 * (1 + 1e-14)).all()
    promised = max(1e-9, condition * np.finfo(float).eps)  # or about the error of QR
    assert np.abs((model.coef_ - coef) * sizes).max() <= promised * np.abs(coef * sizes).max()


@pytest.mark.parametrize(("n", "p"), [(400, 12), (3000, 150), (40, 100), (60, 700)])
@pytest.mark.parametrize("correlation", [0, 10])
def test_agrees_with_lars(rng, n, p, correlation):
    X, y = sparse_truth(rng, n, p, correlation)
    for alpha in (0.3, 0.003):
        model = fastlin.Lasso(alpha).fit(X, y)
        lars = sk.LassoLars(alpha, max_iter=10_000).fit(X, y)
        assert_fit(model, lars, 1e-8)
        assert ((model.coef_ != 0) == (np.abs(lars.coef_) > 1e-12)).all()
        assert model.dual_gap_ < 1e-15
        assert model.r2_ == pytest.approx(lars.score(X, y))


@pytest.mark.parametrize("precompute", [True, False])
def test_standardised_polynomials_of_several_targets(data, precompute):
    X, y = data
    y = np.column_stack([y, X[:, 0] * X[:, 1]])
    steps = StandardScaler(), PolynomialFeatures(2, include_bias=False), sk.ElasticNet(0.1, **TIGHT)
    model = fastlin.ElasticNet(0.1, degree=2, standardize=True, precompute=precompute).fit(X, y)
    np.testing.assert_allclose(
        model.predict(X), make_pipeline(*steps).fit(X, y).predict(X), atol=1e-9
    )


def test_dependent_columns(rng):
    X, y = sparse_truth(rng, 200, 6)
    X = np.column_stack([X, X[:, 0], X[:, 0] - X[:, 1], 2 * X[:, 2], np.full(200, 7), 0 * y])
    for alpha in (1e-13, 1e-6, 0.1):
        assert_optimal(fastlin.Lasso(alpha).fit(X, y), X, y, alpha)


@pytest.mark.parametrize("n_levels", [6, 900])
@pytest.mark.parametrize("precompute", [True, False])
def test_categories(rng, n_levels, precompute):
    table = pd.DataFrame({"a": rng.integers(n_levels, size=4000), "x": rng.normal(size=4000) + 5})
    table["b"] = rng.choice(list("pqr"), 4000)
    y = (table.a % 7 == 0) * 3 + table.x * (1 + (table.b == "q")) + rng.normal(size=4000)
    options = {"categorical": ["a", "b"], "interactions": [("x", "b")], "precompute": precompute}
    model = fastlin.Lasso(0.001, **options).fit(table, y)
    a, b = (pd.get_dummies(table[name]).to_numpy(float) for name in "ab")
    X = np.column_stack([a, table.x, b, b * table[["x"]].to_numpy()])
    assert_optimal(model, X, y.to_numpy(), 0.001)
    np.testing.assert_allclose(model.predict(table), X @ model.coef_ + model.intercept_)


def test_every_source_gives_one_answer(rng, tmp_path):
    X, y = sparse_truth(rng, 900, 80)
    X[rng.random(X.shape) < 0.7] = 0
    X[:, 3] += 1e4
    expected = sk.Lasso(0.02, **TIGHT).fit(X, y)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(tmp_path / "rows.parquet")
    sources = [
        (sp.csr_array(X), y),
        (np.asfortranarray(X), y),
        (da.from_array(X, (300, 80)), da.from_array(y, 300)),
        (fastlin.scan(tmp_path / "rows.parquet", "y"),),
        (fastlin.Moments().update(X, y),),
    ]
    for source in sources:
        for precompute in (True, False):
            assert_fit(fastlin.Lasso(0.02, precompute=precompute).fit(*source), expected)
    assert_fit(fastlin.Lasso(0.02).fit(X[:9], y[:9]).partial_fit(X[9:], y[9:]), expected)


def test_too_many_terms_for_the_moments(rng, monkeypatch):
    X = rng.normal(size=(1000, 100))
    y = X[:, 3] * X[:, 50] + X[:, 7] + 0.1 * rng.normal(size=1000)
    terms = PolynomialFeatures(2, include_bias=False).fit_transform(X)
    monkeypatch.setattr(memory, "capacity", lambda: 1 << 30)
    assert_optimal(fastlin.Lasso(0.1, degree=2).fit(X, y), terms, y, 0.1)
    with pytest.raises(fastlin.DataError, match="Raise alpha"):
        fastlin.Lasso(1e-4, degree=2).fit(X, y)


@pytest.mark.parametrize(("n", "p"), [(300, 20), (2000, 200), (50, 400)])
def test_non_negative(rng, n, p):
    X, y = sparse_truth(rng, n, p, correlation=2)
    assert_optimal(fastlin.LinearRegression(positive=True).fit(X, y), X, y, 0)
    stacked = np.vstack([X, 2 * np.eye(p)]), np.append(y, np.zeros(p))
    ridge = fastlin.Ridge(4.0, positive=True, fit_intercept=False).fit(X, y)
    assert_fit(ridge, (scipy.optimize.nnls(*stacked)[0], 0.0))


def test_shares_that_sum_to_one_do_not_fit_their_rounding(rng):
    X = rng.dirichlet(np.ones(4), 5000).astype("f4")
    for sign in (1, -1):
        y = X @ [1, 2, 3, 4] + sign * np.random.default_rng(1).normal(size=5000)
        assert fastlin.LinearRegression(positive=True).fit(X, y).coef_.max() < 4


def test_no_p_values(data):
    for model in fastlin.Lasso(0), fastlin.LinearRegression(positive=True), fastlin.LassoCV():
        assert np.isnan(model.fit(*data).summary().p).all()
        with pytest.raises(fastlin.DataError, match="Use LinearRegression"):
            model.summary(*data)


@pytest.mark.parametrize(("n", "p"), [(300, 15), (45, 300)])
@pytest.mark.parametrize("cv", [KFold(3), TimeSeriesSplit(3)])
@pytest.mark.parametrize("options", [{}, {"positive": True, "fit_intercept": False}])
def test_cross_validation(rng, n, p, cv, options):
    X, y = sparse_truth(rng, n, p, correlation=1)
    weight = rng.exponential(size=n)
    options = {"l1_ratio": [0.5, 1], "alphas": 12, "eps": 0.02, "cv": cv, **options}
    model = fastlin.ElasticNetCV(**options).fit(X, y, weight)
    expected = sk.ElasticNetCV(**options, **TIGHT).fit(X, y, weight)
    np.testing.assert_allclose(model.alphas_, expected.alphas_, rtol=1e-12)
    np.testing.assert_allclose(model.mse_path_, expected.mse_path_, rtol=1e-7)
    assert model.l1_ratio_ == expected.l1_ratio_
    assert_fit(model, expected, 1e-8)


def test_cross_validation_is_the_same_by_every_route(rng):
    X, y = sparse_truth(rng, 60, 270)
    whole = fastlin.LassoCV(alphas=12, eps=0.05, precompute=True).fit(X, y)
    streamed = fastlin.LassoCV(alphas=12, eps=0.05).partial_fit(X[:22], y[:22])
    streamed = pickle.loads(pickle.dumps(streamed.partial_fit(X[22:], y[22:])))
    for model in streamed, fastlin.LassoCV(alphas=12, eps=0.05).fit(X, y):
        np.testing.assert_allclose(model.mse_path_, whole.mse_path_, rtol=1e-9)
        assert_fit(model, whole)


@pytest.mark.parametrize("kind", [fastlin.LassoCV, fastlin.RidgeCV])
def test_cross_validation_of_moments(data, kind):
    X, y = data
    table = pd.DataFrame(X, columns=list("abcd")).assign(shop=pd.Categorical(np.arange(500) // 90))
    folds = np.arange(500) // 170
    parts = [table[folds == k].iloc[:, :: (-1) ** k] for k in range(3)]
    model = kind().fit([fastlin.Moments().update(part, y[part.index]) for part in parts])
    expected = kind().fit(table, y, folds=folds)
    np.testing.assert_allclose(model.cv_results_["mse"], expected.cv_results_["mse"])
    assert_fit(model, expected)


def test_cross_validation_sees_past_an_offset(rng):
    X = rng.normal(size=(90, 3))
    y = X @ [2, -1, 0] + 1e8 + 0.1 * rng.normal(size=90)
    options = {"alphas": [1e-3, 1e-2], "fit_intercept": False}
    with pytest.warns(UserWarning, match="edge"):
        model = fastlin.LassoCV(cv=[(np.arange(60), np.arange(60, 90))], **options).fit(X + 1e8, y)
    fit = fastlin.Lasso(1e-3, fit_intercept=False).fit(X[:60] + 1e8, y[:60])
    assert model.mse_path_[1] == pytest.approx(
        np.mean((fit.predict(X[60:] + 1e8) - y[60:]) ** 2), 1e-5
    )


@pytest.mark.parametrize(
    "model",
    [
        fastlin.Lasso(0.1),
        fastlin.ElasticNetCV(l1_ratio=[0.5, 1.0], degree=[1, 2], alphas=5),
        fastlin.Ridge(positive=True),
    ],
    ids=repr,
)
def test_saved_and_plotted(data, model):
    model.fit(*data).save(file := io.BytesIO())
    loaded = fastlin.load(io.BytesIO(file.getvalue()))
    assert repr(loaded) == repr(model)
    for name in "coef_", "n_iter_", "dual_gap_", "r2_", "alphas_", "mse_path_", "l1_ratio_":
        np.testing.assert_array_equal(getattr(loaded, name, 0), getattr(model, name, 0))
    assert_fit(loaded.partial_fit(*data), model.partial_fit(*data), 0)
    assert len(fastlin.plot.ridge_path(model).lines) == len(model.coef_) + 1
    if hasattr(model, "alphas_"):
        assert len(fastlin.plot.cv(model).lines) == 5


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fastlin.ElasticNet(l1_ratio=2), "from 0 to 1"),
        (fastlin.Lasso(-1), "not negative"),
        (fastlin.ElasticNetCV(l1_ratio=0), "no default grid"),
        (fastlin.LassoCV(cv="loo"), "if not a splitter"),
        (fastlin.LassoCV(eps=0), "must be positive"),
        (fastlin.Lasso(precompute="yes"), "precompute"),
    ],
)
def test_bad_parameters(data, model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*data)


def test_powers_too_far_from_zero_are_refused(rng):
    X = 1e9 + rng.normal(size=(50, 1))
    with pytest.raises(fastlin.DataError, match="standardize=True"):
        fastlin.Lasso(degree=4).fit(X, X[:, 0])
    assert fastlin.Lasso(0.01, degree=4, standardize=True).fit(X, X[:, 0]).r2_ > 0.99


def test_one_column_of_targets_is_flat_as_in_scikit_learn(data):
    X, y = data
    model = fastlin.Lasso().fit(X, y[:, None], check_input=False)
    assert (model.coef_.shape, model.predict(X).shape, model.intercept_.shape) == (
        (4,),
        (500,),
        (1,),
    )


def test_command(data, tmp_path, capsys):
    X, y = data
    pd.DataFrame(X, columns=list("abcd")).assign(y=y).to_parquet(file := tmp_path / "rows.parquet")
    command = ["fit", str(file), "-t", "y", "--json"]
    for options, model in [
        ("--l1-ratio 1 --alpha 0.6", fastlin.Lasso(0.6)),
        ("--l1-ratio 0.5 1 --cv 4", fastlin.ElasticNetCV(l1_ratio=[0.5, 1], cv=4)),
        ("--positive", fastlin.LinearRegression(positive=True)),
    ]:
        assert main([*command, *options.split()]) == 0
        printed = json.loads(capsys.readouterr().out)
        np.testing.assert_allclose(list(printed["coefficients"].values()), model.fit(X, y).coef_)
    assert main([*command, "--l1-ratio", "1"]) == 1


def test_a_working_set_that_sheds_terms_ends_at_the_optimum(rng):
    X = rng.normal(size=(120, 1500)) + rng.normal(size=(120, 1))
    y = X[:, :30] @ rng.normal(size=(30, 2)) + rng.normal(size=(120, 2))
    model = fastlin.Lasso(0.02).fit(X, y)
    pulls = (y - model.predict(X)).T @ X / len(X)
    is_active = model.coef_ != 0
    assert (is_active.sum(axis=1) > 90).all()
    np.testing.assert_allclose(pulls[is_active], 0.02 * np.sign(model.coef_[is_active]), rtol=1e-9)
    assert (np.abs(pulls[~is_active]) < 0.02).all()
