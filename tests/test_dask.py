"""Dask collections, on a real cluster of worker processes."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone

import fastlin
from tests import reference
from tests.reference import assert_fit

pytestmark = pytest.mark.usefixtures("client")


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize(
    "model",
    [
        fastlin.LinearRegression(degree=2),
        fastlin.Ridge(standardize=True),
        fastlin.RidgeCV(),
        fastlin.RidgeCV(cv="loo"),
    ],
    ids=repr,
)
def test_arrays_equal_one_machine(model, data, rng):
    (X, y), weight = data, rng.random(500)
    lazy = da.from_array(X, ((0, 100, 0, 37, *[33] * 11), 3)), da.from_array(y, 77), weight
    model, local = clone(model).fit(*lazy), clone(model).fit(X, y, weight)
    assert_fit(model, local)
    assert model.score(*lazy) == pytest.approx(local.r2_)
    predicted = model.predict(lazy[0])
    assert isinstance(predicted, da.Array)
    np.testing.assert_array_equal(predicted.compute(), model.predict(X))


def test_unknown_sizes_and_several_targets(data):
    X, Y = data[0], np.column_stack([data[1], -data[1]])
    lazy_X, lazy_Y = da.from_array(X, (60, 4)), da.from_array(Y, (60, 2))
    kept = lazy_X[:, 0] > 0
    model = fastlin.RidgeCV().fit(lazy_X[kept], lazy_Y[kept])
    local = fastlin.RidgeCV().fit(X[X[:, 0] > 0], Y[X[:, 0] > 0])
    np.testing.assert_allclose(model.cv_results_["mse"], local.cv_results_["mse"], rtol=1e-10)
    np.testing.assert_array_equal(
        model.predict(lazy_X[kept]).compute(), model.predict(X[X[:, 0] > 0])
    )


def test_frames_with_gaps_and_local_levels(rng):
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=600),
            "c": np.repeat(["b", "a", "z"], 200),
            "g": np.arange(600) % 17,
            "w": rng.random(600),
        }
    )
    frame["y"] = frame.x + (frame.c == "a") + rng.normal(size=600)
    frame.loc[100:220, "x"] = np.nan
    lazy, local = (
        fastlin.scan(source, "y", ["x", "c"], weight="w", categorical="c", missing="drop")
        for source in (dd.from_pandas(frame, 6), frame)
    )
    model, expected = fastlin.LinearRegression().fit(lazy), fastlin.LinearRegression().fit(local)
    assert_fit(model, expected)
    assert model.n_samples_dropped_ == 121
    for options in ({"cov_type": "HC3"}, {"cluster": "g"}):
        np.testing.assert_allclose(
            model.summary(lazy, **options).cov, expected.summary(local, **options).cov, rtol=1e-9
        )
    np.testing.assert_allclose(model.predict(lazy).compute(), expected.predict(local))
    assert_fit(fastlin.RidgeCV().fit(lazy), fastlin.RidgeCV().fit(local))
    assert_fit(fastlin.GDRegressor().fit(lazy), expected, 1e-6)
    textbook = fastlin.GDRegressor(learning_rate=0.1, shuffle=False, max_epochs=2, tol=0)
    assert_fit(clone(textbook).fit(lazy), textbook.fit(local))


def test_a_frame_with_its_target_apart(data):
    lazy = dd.from_pandas(pd.DataFrame(data[0], columns=list("abcd")).assign(y=data[1]), 4)
    assert_fit(fastlin.Ridge().fit(lazy[list("abcd")], lazy.y), fastlin.Ridge().fit(*data))


def test_filip_in_sorted_partitions():
    X, y, certified = reference.nist("Filip")
    order = np.argsort(X[:, 0])
    model = fastlin.LinearRegression(degree=10).fit(da.from_array(X[order], 7), y[order])
    assert reference.digits(np.r_[model.intercept_, model.coef_], certified["coef"]) >= 13


def test_a_bad_value_names_its_partition(data):
    X, y = data
    X[130, 2] = np.nan
    with pytest.raises(fastlin.DataError, match="partition 1, row 30, column 'x2'"):
        fastlin.Ridge().fit(da.from_array(X, 100), y)


def test_killing_a_worker_changes_nothing(data, tmp_path):
    X, y = data

    def die_once(block, block_id=None):
        if block_id == (7, 0) and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    lazy = da.from_array(X, (25, 4))
    survived = fastlin.Ridge().fit(lazy.map_blocks(die_once, meta=X[:0]), y)
    assert (tmp_path / "died").exists()
    assert survived.coef_.tobytes() == fastlin.Ridge().fit(lazy, y).coef_.tobytes()


SHUFFLES = {
    "merge": lambda f: f.merge(dd.from_pandas(pd.DataFrame({"k": range(50), "z": 0}), 4), on="k"),
    "sort": lambda f: f.sort_values("k"),
    "set_index": lambda f: f.set_index("k"),
}


@pytest.mark.parametrize("method", ["p2p", "disk"])
@pytest.mark.parametrize("shuffle", SHUFFLES)
def test_rows_of_a_shuffled_frame_stay_paired(shuffle, method, data, rng):
    frame = pd.DataFrame(data[0], columns=list("abcd"))
    frame = frame.assign(y=data[1], w=rng.random(500), k=rng.integers(0, 50, 500))
    scheduler = {"scheduler": "threads"} if method == "disk" else {}
    with dask.config.set({"dataframe.shuffle.method": method, **scheduler}):
        lazy = SHUFFLES[shuffle](dd.from_pandas(frame, 4))
        X = lazy[list("abcd")]
        assert_fit(fastlin.Ridge().fit(X, lazy.y, lazy.w), fastlin.Ridge().fit(*data, frame.w))
        model = fastlin.Ridge().fit(*data)
        assert fastlin.r2_score(lazy.y, model.predict(X)) == pytest.approx(model.r2_)
        with pytest.raises(fastlin.DataError, match="shuffled separately.*persist"):
            fastlin.Ridge().fit(X.values, lazy.y.values)
        lazy = lazy.persist()
        assert_fit(
            fastlin.Ridge().fit(lazy[list("abcd")].values, lazy.y.values),
            fastlin.Ridge().fit(*data),
        )


def test_some_columns_of_parquet_files(data, tmp_path):
    frame = pd.DataFrame(data[0], columns=list("abcd")).assign(y=data[1])
    dd.from_pandas(frame.assign(**dict.fromkeys("efghijk", frame.a)), 12).to_parquet(tmp_path)
    lazy, expected = dd.read_parquet(tmp_path), fastlin.RidgeCV().fit(frame[["a", "b"]], frame.y)
    assert_fit(fastlin.RidgeCV().fit(fastlin.scan(lazy, "y", ["a", "b"])), expected)
    assert_fit(fastlin.RidgeCV().fit(lazy[["a", "b"]], lazy.y), expected)
    assert_fit(fastlin.RidgeCV().fit(lazy[["a", "b"]].values, lazy.y.values), expected)
