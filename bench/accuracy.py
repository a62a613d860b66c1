"""Correct digits on NIST's least-squares sets, beside the peers: `python -m bench.accuracy`."""

import warnings

import numpy as np
import sklearn.linear_model
import statsmodels.api as sm

import fastlin
from tests.reference import NIST, digits, nist


def ours(X, y, degree, intercept, repeated_to=0):
    rows = np.argsort(X[:, 0]).repeat(repeated_to // len(X)) if repeated_to else np.arange(len(X))
    model = fastlin.LinearRegression(degree=degree, fit_intercept=intercept)
    for chunk in np.array_split(rows, 1 + len(rows) // 30_000):
        model.partial_fit(X[chunk], y[chunk])
    return model.summary().coef


def design(X, degree, intercept):
    return np.hstack([np.ones((len(X), int(intercept))), *(X**d for d in range(1, degree + 1))])


def scikit_learn(X, y, degree, intercept, **options):
    model = sklearn.linear_model.LinearRegression(fit_intercept=intercept, **options)
    model.fit(design(X, degree, False), y)
    return np.r_[model.intercept_, model.coef_][1 - intercept :]


def normal_equations(A, y):
    return np.linalg.solve(A.T @ A, A.T @ y)


SOLVERS = {
    "fastlin": ours,
    "fastlin, streamed": lambda *problem: ours(*problem, repeated_to=400_000),
    "`lstsq`": lambda X, y, *terms: np.linalg.lstsq(design(X, *terms), y)[0],
    "scikit-learn": scikit_learn,
    "with `tol=0`": lambda *problem: scikit_learn(*problem, tol=0),
    "statsmodels QR": lambda X, y, *terms: sm.OLS(y, design(X, *terms)).fit(method="qr").params,
    "normal equations": lambda X, y, *terms: normal_equations(design(X, *terms), y),
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| Set |", " | ".join(SOLVERS), "|\n|---|" + "--:|" * len(SOLVERS))
    for name in NIST:
        X, y, certified = nist(name)
        found = [
            solve(X, y, certified["degree"], certified["intercept"]) for solve in SOLVERS.values()
        ]
        print(
            f"| {name} |",
            " | ".join(f"{max(0, digits(coef, certified['coef'])):.1f}" for coef in found),
            "|",
        )
