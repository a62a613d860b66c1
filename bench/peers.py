"""The rivals, each at its best, and the data that they race on."""

import importlib.util

import numpy as np
import scipy.linalg
import sklearn.linear_model
from scipy.sparse import diags_array
from scipy.sparse.linalg import LinearOperator, cg

intelex = (
    importlib.import_module("sklearnex.linear_model")
    if importlib.util.find_spec("sklearnex")
    else None
)


def regression(n, p, order="C", dtype="f8", targets=(), seed=0):
    """Return well-conditioned data with an offset, and a noisy target."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, p) if order == "C" else (p, n), "f4" if dtype == "f4" else "f8")
    X = X if order == "C" else X.T
    X = X if np.dtype(dtype).kind == "f" else (X * 100).astype(dtype)
    y = X @ rng.normal(size=(p, *targets)).astype(np.result_type(X, "f4"))
    y += (rng.random(y.shape) - 0.5) * y.std()
    return X, y


def normal_equations(X, y, weight=None, alpha=1.0):
    """Fit ridge with BLAS alone: no copy, no checks, and centring after the products."""
    X = X if X.dtype.kind == "f" else X.astype(float)
    w = np.ones(len(X), X.dtype) if weight is None else weight.astype(X.dtype)
    total = len(X) if weight is None else w.sum()
    x_sum, y_sum = w @ X, w @ y
    if weight is not None:
        X, y = X * np.sqrt(w)[:, None], (y.T * np.sqrt(w)).T
    return solve_centred(X.T @ X, X.T @ y, x_sum, y_sum, total, alpha)


def solve_centred(xtx, xty, x_sum, y_sum, total, alpha=1.0):
    gram = xtx - np.outer(x_sum, x_sum / total) + alpha * np.eye(len(xtx))
    return np.linalg.solve(gram, xty - np.multiply.outer(x_sum, y_sum / total)).T


def ridges(X, y, weight=None):
    """Return each peer's ridge fit, as a function that gives the coefficients."""
    fits = {
        "scikit-learn": lambda: sklearn.linear_model.Ridge().fit(X, y, weight).coef_,
        "NumPy": lambda: normal_equations(np.asarray(X), y, weight),
    }
    if intelex and weight is None:  # with weights, it hands over to scikit-learn
        fits["intelex"] = lambda: intelex.Ridge().fit(X, y).coef_
    return fits


def refined(X, y, weight=None, alpha=1.0):
    """Return reference coefficients: float64 on centred columns, refined against the data."""
    root = np.ones(len(X)) if weight is None else np.sqrt(weight)
    Z, y = (np.array(a, float) for a in (X, y))
    for a in (Z, y):
        a -= root**2 @ a / (root @ root)
        a.T[...] *= root
    factor = scipy.linalg.cho_factor(Z.T @ Z + alpha * np.eye(Z.shape[1]))
    coef = scipy.linalg.cho_solve(factor, Z.T @ y)
    return (coef + scipy.linalg.cho_solve(factor, Z.T @ (y - Z @ coef) - alpha * coef)).T


def refined_sparse(X, y, alpha=1.0):
    """Return those for sparse columns, by SciPy's conjugate gradients on residuals of 64 bits."""
    means = np.ravel(X.mean(axis=0))

    def times(coef):
        fit = X @ coef
        return X.T @ (fit - fit.mean()) + alpha * coef

    diagonal = diags_array(1 / (np.ravel(X.power(2).sum(axis=0)) - len(y) * means**2 + alpha))
    operator = LinearOperator(diagonal.shape, times, dtype=float)
    coef = np.zeros(len(means))
    for _ in range(3):
        residuals = np.asarray(y, np.longdouble) - X @ coef
        gradient = X.T.astype(np.longdouble) @ (residuals - residuals.mean()) - alpha * coef
        coef += cg(operator, gradient.astype(float), rtol=1e-8, M=diagonal)[0]
    return coef
