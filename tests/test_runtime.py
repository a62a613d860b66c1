"""Threads, processes, interrupts, memory and progress."""

import _thread
import io
import multiprocessing
import os
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastlin
from fastlin.runtime import progress
from fastlin.stats import products


def large_fit(_=None):
    rng = np.random.default_rng(1)
    X, y = rng.normal(size=(200_000, 9)), rng.normal(size=200_000)
    return fastlin.Ridge(n_jobs=3).fit(X, y).coef_.tobytes()


def test_concurrent_fits_give_the_same_bits():
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(large_fit, range(8))) == {large_fit()}


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fit_after_fork():
    expected = large_fit()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(large_fit).get(60) == expected


def test_an_interrupt_stops_every_thread_and_keeps_the_state(rng, monkeypatch):
    X = np.broadcast_to(rng.normal(size=300), (10**9, 300))
    model = fastlin.Ridge(n_jobs=2).fit(rng.normal(size=(400, 300)), rng.normal(size=400))
    before, calls, accumulate = model.coef_, [], products.accumulate

    def interrupting(*args):
        calls.append(threading.get_ident())
        if len(calls) == 3:
            _thread.interrupt_main()
        return accumulate(*args)

    monkeypatch.setattr(products, "accumulate", interrupting)
    with pytest.raises(KeyboardInterrupt):
        model.partial_fit(X, X[:, 0])
    assert len(calls) < 10
    assert model.n_samples_seen_ == 400
    np.testing.assert_array_equal(model.coef_, before)


@pytest.mark.parametrize("call", ["fit", "score"])
def test_extra_memory_does_not_grow_with_the_rows(call, rng):
    X, y = rng.normal(size=(2_000_000, 4)).astype("f4"), rng.normal(size=2_000_000)
    model = fastlin.Ridge(degree=2, n_jobs=2).fit(X, y)
    model.score(X, y)
    tracemalloc.start()
    getattr(model, call)(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 500_000


@pytest.mark.parametrize("name", ["OMP_NUM_THREADS", "NUMBA_NUM_THREADS"])
def test_the_environment_limits_threads(name):
    code = "from fastlin.runtime import threads; print(threads.available())"
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=os.environ | {name: "1"})
        == b"1\n"
    )


@pytest.mark.parametrize("terminal", [True, False])
def test_the_bar_shows_only_in_a_terminal(terminal, data, monkeypatch):
    screen = type("Screen", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr(progress, "DELAY", 0)
    fastlin.GDRegressor().fit(*data)
    assert ("rows/s" in screen.getvalue()) == terminal
    assert bool(screen.getvalue()) == terminal


def test_kernels_run_where_no_cache_can_be_written():
    code = """
import numba.core.caching
numba.core.caching.CacheImpl._locator_classes.clear()
import fastlin
print(fastlin.r2_score([1, 2, 3], [1, 2, 4]))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "0.5\n"
