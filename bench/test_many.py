"""A fit for each group, and for each window, against the Polars plug-ins."""

import numpy as np
import polars as pl
import polars_ds as pds
import polars_ols  # noqa: F401  (it adds `least_squares` to expressions)
import pytest

import fastlin
from bench import peers

N = 5_000_000
CHECKED = [N // 3, N - 1]


def table(p):
    X, y = peers.regression(N, p, order="F")
    return pl.DataFrame(X, orient="row"), pl.Series("y", y)


# A group with too few rows would fail all of polars-ds's fits.
@pytest.mark.parametrize(
    ("p", "n_groups"),
    [(p, n) for p, most in [(1, 10**6), (4, 500_000), (20, 200_000)] for n in (100, 10_000, most)],
)
def test_groups(race, p, n_groups):
    X, y = table(p)
    labels = np.random.default_rng(0).permutation(N) % n_groups
    frame = X.with_columns(y, group=labels)
    rivals = {"polars-ds": pds.lin_reg(*X.columns, target="y", add_bias=True, solver="choleskey")}
    if n_groups == 100:  # on more, it takes four to nine times as long as the other
        options = {"add_intercept": True, "mode": "coefficients", "solve_method": "chol"}
        rivals["polars-ols"] = pl.col("y").least_squares.ols(*X.columns, **options)
    race(
        lambda: fastlin.fit_groups(X, y, labels).coef[7],
        {name: lambda fit=fit: frame.group_by("group").agg(fit) for name, fit in rivals.items()},
        target=3,
        expected=peers.refined(X.filter(labels == 7), y.filter(labels == 7), alpha=0),
    )


@pytest.mark.parametrize("shape", ["252", "100000", "expanding", "half-life"])
@pytest.mark.parametrize("p", [1, 4, 20])
def test_rolling(race, p, shape):
    X, y = table(p)
    frame = X.with_columns(y)
    theirs = {"target": "y", "add_bias": True}
    ols = pl.col("y").least_squares
    options = {"add_intercept": True, "mode": "coefficients"}
    size, decay, ours = N, 1.0, {}
    if shape == "expanding":
        rivals = (
            pds.recursive_lin_reg(*X.columns, start_with=p + 1, **theirs),
            ols.expanding_ols(*X.columns, **options),
        )
    elif shape == "half-life":
        size, decay, ours = 10_000, 0.5 ** (1 / 63), {"half_life": 63}
        rivals = (
            pds.rolling_lin_reg(*X.columns, window_size=size, half_life=63, **theirs),
            ols.rls(*X.columns, half_life=63, **options),
        )
    else:
        size = ours["window"] = int(shape)
        rivals = (
            pds.rolling_lin_reg(*X.columns, window_size=size, **theirs),
            ols.rolling_ols(*X.columns, window_size=size, **options),
        )
    rivals = dict(zip(("polars-ds", "polars-ols"), rivals, strict=True))
    if p == 20 and shape != "half-life":  # it is the slower there, and takes minutes
        del rivals["polars-ols"]
    windows = [slice(max(0, k + 1 - size), k + 1) for k in CHECKED]
    race(
        lambda: fastlin.fit_rolling(X, y, **ours).coef[CHECKED],
        {name: lambda fit=fit: frame.select(fit).height for name, fit in rivals.items()},
        target=15 if p == 4 else 5,
        expected=[
            peers.refined(X[rows], y[rows], decay ** np.arange(len(y[rows]))[::-1], alpha=0)
            for rows in windows
        ],
    )
