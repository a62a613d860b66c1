"""Threads, processes, interrupts, memory and progress."""

import _thread
import io
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastlin
from fastlin.runtime import cgroups, progress, threads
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


@pytest.fixture
def _interruptible():
    """Undo what a shell does to a job in the background, which is to ignore Ctrl-C."""
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, earlier)


@pytest.mark.usefixtures("_interruptible")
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


def test_disabling_the_compiler_is_named():
    code = "import fastlin; fastlin.Ridge().fit([[1.], [2.]], [1., 2.])"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True)
    assert b"Unset NUMBA_DISABLE_JIT" in result.stderr


def test_blas_is_left_as_it_was_found_by_any_thread():
    code = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np, scipy.linalg, threadpoolctl, fastlin
X = np.random.default_rng(0).normal(size=(600, 4))
def fit(_):
    fastlin.RidgeCV().fit(X, X[:, 0] + X[:, 1] ** 2)
def counts():
    return {i["num_threads"] for i in threadpoolctl.threadpool_info() if i["user_api"] == "blas"}
def limited():
    with threadpoolctl.threadpool_limits(1):
        fit(0)
        return counts()
before = counts()
with ThreadPoolExecutor(4) as pool:
    fit(0)
    list(pool.map(fit, range(100)))
    print(counts() == before, pool.submit(limited).result(), counts() == before)
"""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert printed == "True {1} True\n"


CGROUPS = {
    "version 2": {
        "cgroup": "0::/job/step",
        "mountinfo": "1 2 0:3 / {root} rw shared:4 - cgroup2 cgroup2 rw",
        "job/memory.max": "2000000000",
        "job/cpu.max": "50000 100000",
        "job/step/memory.max": "max",
        "job/step/cpu.max": "max 100000",
    },
    "version 1, in a container": {
        "cgroup": "4:memory:/docker/a/inner\n3:cpu,cpuacct:/docker/a\n0::/",
        "mountinfo": "1 2 0:3 /docker/a {root}/memory rw - cgroup cgroup rw,memory\n"
        "5 2 0:6 /docker/a {root}/cpu rw - cgroup cgroup rw,cpu,cpuacct",
        "memory/memory.limit_in_bytes": "9223372036854771712",
        "memory/inner/memory.limit_in_bytes": "2000000000",
        "cpu/cpu.cfs_quota_us": "100000",
        "cpu/cpu.cfs_period_us": "100000",
    },
}


@pytest.mark.parametrize("version", CGROUPS)
def test_nested_control_groups_limit_threads_and_memory(version, tmp_path, monkeypatch):
    for name, text in CGROUPS[version].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text.format(root=tmp_path))
    monkeypatch.setattr(cgroups, "PROCESS", tmp_path)
    monkeypatch.setattr(cgroups, "cpu_limits", cgroups.cpu_limits.__wrapped__)
    assert threads.available() == 1
    with pytest.raises(fastlin.DataError, match="there is 2.0 GB"):
        fastlin.Ridge(degree=2).fit(np.ones((2, 120)), [0, 1])
