"""Dask arrays that are already in the memory of two worker processes."""

import dask.array as da
import numpy as np
import pytest
from dask_ml.linear_model import LinearRegression
from distributed import Client, LocalCluster, wait

import fastlin
from bench import peers


@pytest.fixture(scope="module")
def _cluster():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster):
        yield


@pytest.mark.filterwarnings("ignore")
@pytest.mark.usefixtures("_cluster")
def test_dask_4Mx50(race):
    rng = da.random.default_rng(0)
    X = rng.normal(size=(4_000_000, 50), chunks=(250_000, 50)).persist()
    y = (X @ np.arange(50.0) + rng.normal(size=len(X), chunks=250_000)).persist()
    wait([X, y])
    rivals = {
        "lstsq": lambda: da.linalg.lstsq(X, y)[0].compute(),
        "dask-ml": lambda: LinearRegression().fit(X, y).coef_,
    }
    expected = peers.normal_equations(X.compute(), y.compute(), alpha=0)
    race(lambda: fastlin.LinearRegression().fit(X, y).coef_, rivals, target=20, expected=expected)


def test_partition_250kx50(race):
    X, y = peers.regression(250_000, 50)
    race(
        lambda: fastlin.Moments(n_jobs=1).update(X, y).xty,
        {"NumPy": lambda: (X.T @ X, X.T @ y)},
        target=0,
        expected=X.T @ y,
    )


def test_merge_x50(race):
    X, y = peers.regression(2000, 50)
    X[1000:] += 100  # so that the merge has to change the shift
    first, second = (
        fastlin.Moments().update(X[rows], y[rows]) for rows in (slice(1000), slice(1000, None))
    )
    race(
        lambda: (first + second).weight,
        {"one update": lambda: fastlin.Moments().update(X, y).weight},
        target=0,
    )
