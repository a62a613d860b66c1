"""The lasso, non-negative fits, and `RidgeCV` as scikit-learn's users call it."""

import numpy as np
import pytest
import sklearn.linear_model as sk
from celer import Lasso as CelerLasso
from glum import GeneralizedLinearRegressor
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.model_selection import KFold

import fastlin
from bench import wide

pytestmark = pytest.mark.filterwarnings("ignore")


def problem(n, p, seed=0, targets=()):
    """Return correlated columns with an offset, of which a fifth matter, or at most 40."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, p)) + 0.5 * rng.normal(size=(n, 1)) + 1
    k = min(40, 1 + p // 5)
    signal = X[:, :k] @ rng.normal(size=(k, *targets))
    return X, signal + signal.std() * rng.normal(size=signal.shape) / 2


def shape(draw, seed):
    rng = np.random.default_rng([seed, draw])
    p = int(10 ** rng.uniform(0.7, 3.3))
    return max(100, int(10 ** rng.uniform(4.5, 7.5)) // p), p


def race_lasso(race, X, y, target):
    alpha = 0.02 * np.abs(X.T @ (y - y.mean())).max() / len(y)
    models = {
        "scikit-learn": sk.Lasso(alpha),
        "celer": CelerLasso(alpha),
        "glum": GeneralizedLinearRegressor(alpha=alpha, l1_ratio=1),
    }
    if X.shape[1] <= 5000:
        models["precompute"] = sk.Lasso(alpha, precompute=True)
    else:
        del models["glum"]  # which builds the whole Hessian
    race(
        lambda: fastlin.Lasso(alpha).fit(X, y).coef_,
        {name: lambda model=model: model.fit(X, y).coef_ for name, model in models.items()},
        target=target,
        expected=sk.Lasso(alpha, tol=1e-14, max_iter=100_000).fit(X, y).coef_,
        judge_peers=True,
    )


@pytest.mark.parametrize(
    ("n", "p", "target"), [(500_000, 100, 5), (500, 10, 1), (20_000, 2000, 1), (500, 20_000, 1)]
)
def test_lasso(race, n, p, target):
    race_lasso(race, *problem(n, p), target)


@pytest.mark.parametrize("draw", range(6))
def test_random_lasso(race, request, draw):
    n, p = shape(draw, request.config.getoption("--draw"))
    request.node.name += f" {n} x {p}"
    race_lasso(race, *problem(n, p, draw), 5)


def test_lasso_on_text(race):
    X, y = wide.documents(20_000, 200_000, 100)
    X = TfidfTransformer().fit_transform(X)
    alpha = 0.02 * np.abs(X.T @ (y - y.mean())).max() / len(y)
    # An exact reference on every column takes minutes, so it has those that either side uses.
    fits = CelerLasso(alpha / 2), fastlin.Lasso(alpha)
    near = np.flatnonzero(sum(np.abs(model.fit(X, y).coef_) for model in fits))
    expected = np.zeros(X.shape[1])
    expected[near] = sk.Lasso(alpha, tol=1e-14).fit(X[:, near].toarray(), y).coef_
    race(
        lambda: fastlin.Lasso(alpha).fit(X, y).coef_,
        {"celer": lambda: CelerLasso(alpha).fit(X, y).coef_},
        expected=expected,
    )


@pytest.mark.parametrize(
    ("n", "p", "target"), [(500_000, 100, 25), (500, 10, 1), (5000, 500, 1), (200, 5000, 1)]
)
def test_lasso_cv(race, n, p, target):
    X, y = problem(n, p)
    model = fastlin.LassoCV()
    alpha = model.fit(X, y).alpha_
    race(
        lambda: model.fit(X, y).coef_,
        {"scikit-learn": lambda: sk.LassoCV(n_jobs=-1).fit(X, y).coef_},
        target=target,
        expected=sk.Lasso(alpha, precompute=p < n, tol=1e-14, max_iter=100_000).fit(X, y).coef_,
    )


@pytest.mark.parametrize(("n", "p", "target"), [(500_000, 100, 15), (500, 10, 1), (5000, 500, 1)])
def test_non_negative(race, n, p, target):
    X, y = problem(n, p)
    race(
        lambda: fastlin.LinearRegression(positive=True).fit(X, y).coef_,
        {"scikit-learn": lambda: sk.LinearRegression(positive=True).fit(X, y).coef_},
        target=target,
    )


@pytest.mark.parametrize("cv", [None, KFold(5)], ids=["loo", "5"])
@pytest.mark.parametrize(
    ("n", "p", "n_targets", "n_alphas"),
    [
        (20_000, 768, 1, 3),
        (5000, 200, 100, 3),
        (5000, 200, 100, 20),
        (2000, 50, 1000, 20),
        (500, 10, 1, 3),
        (500, 20_000, 1, 3),
    ],
)
def test_ridge_cv(race, n, p, n_targets, n_alphas, cv):
    X, y = problem(n, p, targets=(n_targets,))
    options = {"alphas": np.geomspace(1, 1e4, n_alphas), "cv": cv, "scoring": cv and "r2"}
    options["alpha_per_target"] = cv is None
    race(
        lambda: fastlin.RidgeCV(**options).fit(X, y).coef_,
        {"scikit-learn": lambda: sk.RidgeCV(**options).fit(X, y).coef_},
    )
