"""Files on a warm cache."""

import json
import subprocess
import sys

import polars as pl
import pytest

import fastlin
from bench import peers


def frame(n, p=30):
    X, y = peers.regression(n, p, "F")
    return pl.from_numpy(X).with_columns(y=y)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    frame(4_000_000).write_parquet(folder / "data.parquet", compression="snappy")
    frame(1_400_000).write_csv(folder / "data.csv", float_precision=6)
    yield folder
    for path in folder.iterdir():
        path.unlink()


def polars_then_numpy(table):
    return peers.normal_equations(table.drop("y").to_numpy(), table["y"].to_numpy())


def fit(path):
    return fastlin.Ridge().fit(fastlin.scan(path, "y")).coef_


def test_parquet_1GB(race, files):
    path = files / "data.parquet"
    race(
        lambda: fit(path),
        {"Polars and NumPy": lambda: polars_then_numpy(pl.read_parquet(path))},
        target=2,
    )


def test_csv_400MB(race, files):
    path = files / "data.csv"
    race(
        lambda: fit(path),
        {"Polars and NumPy": lambda: polars_then_numpy(pl.read_csv(path))},
        target=1.3,
    )


def test_csv_400MB_bare(race, files):
    path = files / "data.csv"
    bare = {"Polars' bare scan": lambda: sum(map(len, pl.scan_csv(path).collect_batches()))}
    race(lambda: fit(path), bare, target=1 / 1.15, expected=polars_then_numpy(pl.read_csv(path)))


def python(*arguments):
    return json.loads(subprocess.check_output([sys.executable, *arguments]))


def command_line(path):
    printed = python("-m", "fastlin", "fit", path, "--target", "y", "--alpha", "1", "--json")
    return list(printed["coefficients"].values())


def polars_script(path):
    script = (
        "import sys, polars, sklearn.linear_model as m; t = polars.read_csv(sys.argv[1]); "
        "print(m.Ridge().fit(t.drop('y'), t['y']).coef_.tolist())"
    )
    return python("-c", script, path)


def test_command_csv_400MB(race, files):
    path = files / "data.csv"
    race(lambda: command_line(path), {"Polars and scikit-learn": lambda: polars_script(path)})
