"""Memory and the number of calls grow in proportion to the job."""

import cProfile
import pstats
import tracemalloc

import pandas as pd
import pytest

import fastlin
from fastlin.runtime import threads
from fastlin.solvers import small


def peak(work):
    work()
    tracemalloc.start()
    work()
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return size


def calls(work):
    work()  # so that imports and the loading of kernels do not count
    with cProfile.Profile() as profile:
        work()
    return pstats.Stats(profile).total_calls


WITH_TARGETS = {
    "fit": lambda X, Y: fastlin.Ridge(fit_intercept=False).fit(X, Y).r2_,
    "robust errors": lambda X, Y: fastlin.LinearRegression().fit(X, Y).summary(X, Y),
    "k-fold": lambda X, Y: fastlin.RidgeCV().fit(X, Y),
    "leave-one-out": lambda X, Y: fastlin.RidgeCV([1.0], cv="loo").fit(X, Y),
    "descent": lambda X, Y: fastlin.GDRegressor().fit(X, Y),
    "path": lambda X, Y: fastlin.ridge_path(fastlin.Moments().update(X, Y), [1, 2, 3]),
}


@pytest.mark.parametrize("task", WITH_TARGETS)
def test_memory_is_linear_in_the_targets(task, rng, monkeypatch):
    monkeypatch.setattr(threads, "available", lambda: 1)  # each thread has buffers of its own
    X, Y = rng.normal(size=(200, 3)), rng.normal(size=(200, 4000))

    def work(n_targets):
        small._plans.clear()  # or the warm-up would have allocated a plan's buffers
        WITH_TARGETS[task](X, Y[:, :n_targets])

    few, many = (peak(lambda k=k: work(k)) for k in (400, 4000))
    assert many < 15 * few


def test_work_is_linear_in_the_clusters_of_a_category_column(rng, monkeypatch):
    monkeypatch.setattr(fastlin.kernels.tuning, "CHUNK_CELLS", 2000)

    def work(n):
        frame = pd.DataFrame(rng.normal(size=(n, 2)), columns=["x", "y"])
        frame["g"] = pd.Categorical([f"firm {row // 4}" for row in range(n)])
        scan = fastlin.scan(frame, "y", ["x"])
        model = fastlin.LinearRegression().fit(scan)
        return calls(lambda: model.summary(scan, cluster="g"))

    assert work(50_000) < 12 * work(5000)
