"""No kernel reads or writes past an array: each lies against a page that cannot be touched."""

import ctypes
import mmap
import platform
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import fastlin
from fastlin.kernels import tuning
from fastlin.kernels.packing.loads import DTYPES
from fastlin.runtime import threads
from tests.reference import assert_fit, lstsq

pytestmark = pytest.mark.skipif(platform.system() != "Linux", reason="uses mprotect")


def fenced(values, at_end=True, order="C"):
    pages = -(-values.nbytes // mmap.PAGESIZE)
    memory = np.frombuffer(mmap.mmap(-1, (pages + 2) * mmap.PAGESIZE), np.uint8)
    for page in (0, pages + 1):
        address = ctypes.c_void_p(memory.ctypes.data + page * mmap.PAGESIZE)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    start = (pages + 1) * mmap.PAGESIZE - values.nbytes if at_end else mmap.PAGESIZE
    array = memory[start : start + values.nbytes].view(values.dtype)
    array = array.reshape(values.shape, order=order)
    array[...] = values
    return array


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("p", [5, 300])
def test_no_sparse_read_crosses_into_an_unreadable_page(p, at_end, rng):
    S = sp.random_array((1003, p), density=3 / p, rng=rng, format="csr")
    y = rng.normal(size=1003)
    expected = lstsq(S.toarray(), y, alpha=1)
    S.data, S.indices, S.indptr = (fenced(part, at_end) for part in (S.data, S.indices, S.indptr))
    for solver in ("auto", "cg"):
        model = fastlin.Ridge(solver=solver).fit(S, y)
        assert_fit(model, expected)
        assert model.score(S, y) == pytest.approx(model.r2_, abs=1e-12)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("order", "CF")
def test_no_read_crosses_into_an_unreadable_page(dtype, order, rng):
    for n, p, at_end in [
        (33, 1, True),
        (41, 2, False),
        (127, 3, True),
        (5003, 7, True),
        (400, 9, False),
        (304, 10, True),
        (403, 78, True),
    ]:
        least, most = (0, 2) if dtype.kind == "b" else (1, 100)
        X, y, w = (rng.integers(least, most, shape).astype(dtype) for shape in ((n, p), n, n))
        arrays = [fenced(array, at_end, order) for array in (X, y, w)]
        model = fastlin.Ridge().fit(*arrays)
        assert_fit(model, lstsq(X, y, w, alpha=1))
        np.testing.assert_array_equal(model.predict(arrays[0]), model.predict(X))
        assert model.score(*arrays) == pytest.approx(model.r2_, abs=1e-12)
        assert_fit(fastlin.Ridge(solver="cg").fit(*arrays), model)
        assert fastlin.RidgeCV([1.0]).fit(*arrays).r2_ == pytest.approx(model.r2_, abs=1e-12)
        assert fastlin.GDRegressor(1.0).fit(*arrays).score(*arrays) == pytest.approx(
            model.r2_, abs=1e-6
        )


def with_fences(kernel, at_end):
    """Return a kernel that works on fenced copies of all its arrays, records' among them."""

    def call(*arguments):
        copies = {}

        def moved(value):
            if isinstance(value, tuple):
                return type(value)(*map(moved, value))
            if not isinstance(value, np.ndarray) or not value.size:
                return value
            if id(value) not in copies:
                copy = fenced(value, at_end)
                copy.flags.writeable = value.flags.writeable
                copies[id(value)] = value, copy, value.tobytes()
            return copies[id(value)][1]

        result = kernel(*map(moved, arguments))
        for value, copy, before in copies.values():
            if copy.tobytes() != before:
                value[...] = copy
        return result

    return call


JOBS = {
    "lasso": lambda X, y, _: fastlin.ElasticNetCV(alphas=4, cv=2, degree=2).fit(X, y).coef_,
    "positive": lambda X, y, _: fastlin.LinearRegression(positive=True).fit(X[:5], y[:5]).coef_,
    "groups": lambda X, y, g: (
        fastlin.fit_groups(X, y, g, degree=2, alpha=1, fit_intercept=False).coef
    ),
    "windows": lambda X, y, g: fastlin.fit_rolling(X, y, 50, by=g % 2, min_rows=8).forecast,
    "short windows": lambda X, y, _: fastlin.fit_rolling(X + 1e6, y, 9, fit_intercept=False).coef,
    "half-life": lambda X, y, _: fastlin.fit_rolling(X, y, half_life=2, sample_weight=y**2).stderr,
    "leave one out": lambda X, *_: (
        fastlin.RidgeCV(cv=None).fit(X[:, 5:], X[:, :5]).predict(X[:, 5:])
    ),
    "long rows": lambda X, y, _: (
        fastlin.GDRegressor(learning_rate=1e-4, max_epochs=2, tol=0).fit(np.tile(X, 11), y).coef_
    ),
    "cg": lambda X, y, _: fastlin.Ridge(solver="cg").fit(X, y).coef_,
    "sparse": lambda X, y, _: fastlin.Ridge().fit(sp.csr_array(X * (X > 1)), y).predict(X),
    "levels": lambda X, y, g: (
        fastlin.LinearRegression(absorb=["g", "h"])
        .fit(pd.DataFrame({"x": X[:, 0], "g": g.astype(str), "h": np.arange(len(g)) // 2}), y)
        .coef_
    ),
}


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("job", JOBS)
def test_kernels_stay_within_their_own_arrays(job, at_end, rng, monkeypatch):
    monkeypatch.setattr(threads, "available", lambda: 1)
    monkeypatch.setattr(tuning, "STRETCH_ROWS", 16)
    X = rng.normal(size=(301, 7)) + rng.normal(size=(301, 1))
    data = X, X[:, 0] + rng.normal(size=301), rng.integers(70, size=301)
    expected = JOBS[job](*data)
    for module in [each for name, each in sys.modules.items() if name.startswith("fastlin.")]:
        for name, value in list(vars(module).items()):
            if (
                getattr(getattr(value, "__code__", None), "co_qualname", "")
                == "kernel.<locals>.call"
            ):
                monkeypatch.setattr(module, name, with_fences(value, at_end))
    np.testing.assert_array_equal(JOBS[job](*data), expected)
