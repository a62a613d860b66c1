"""Tables with strings and gaps, against the time that Polars takes just to load the columns."""

import functools
import shutil

import numpy as np
import pandas as pd
import polars as pl
import pytest

import fastlin
from bench import tables

pytestmark = pytest.mark.filterwarnings("ignore")

LABELS = ["numbers", "categories", "ids"]
# The most that a fit may take, as a multiple of the load, with each of those kinds of column.
ALLOWED = {"one.parquet": [2, 2.5, 3], "many": [2.5, 3, 4], "one.csv": [1.25, 1.4, 1.6]}


@pytest.fixture(scope="module", params=tables.TABLES)
def written(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    yield tables.write_all(request.param, folder), folder
    shutil.rmtree(folder)


def columns_of(table, labels):
    """Return all the columns, with the target first, and the categorical ones."""
    categorical = [[], table.categories, [*table.categories, table.ids]][LABELS.index(labels)]
    return table.numbers + categorical, categorical


def load(path, columns):
    if path.suffix == ".csv":
        return pl.read_csv(path, columns=columns, null_values="NA")
    return pl.read_parquet(path, columns=columns)


def scan_of(source, columns, categorical):
    return fastlin.scan(source, columns[0], columns[1:], categorical=categorical, missing="drop")


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("name", ALLOWED)
def test_table(race, written, name, labels):
    path = written[1] / name
    columns, categorical = columns_of(written[0], labels)
    in_memory = scan_of(load(path, columns).drop_nulls(), columns, categorical)
    race(
        lambda: fastlin.Ridge().fit(scan_of(path, columns, categorical)).coef_,
        {"Polars' load": lambda: len(load(path, columns))},
        target=1 / ALLOWED[name][LABELS.index(labels)],
        expected=fastlin.Ridge().fit(in_memory).coef_,
        tolerance=1e-5 if name == "one.csv" else 1e-8,
    )


TASKS = {
    "predict": lambda model, scan: np.nanmean(model.predict(scan)),
    "score": lambda model, scan: model.score(scan),
    "RidgeCV": lambda _, scan: fastlin.RidgeCV().fit(scan).coef_,
    "HC1": lambda model, scan: np.nanmean(model.summary(scan).stderr),
    "one epoch": lambda _, scan: fastlin.GDRegressor(1.0).partial_fit(scan).n_samples_seen_,
}


@pytest.mark.parametrize("task", TASKS)
def test_on_table(race, written, task):
    path = written[1] / "one.parquet"
    columns, categorical = columns_of(written[0], "categories")
    scan = scan_of(path, columns, categorical)
    work = functools.partial(TASKS[task], fastlin.LinearRegression().fit(scan))
    race(
        lambda: work(scan),
        {"Polars' load": lambda: len(load(path, columns))},
        target=0,
        expected=work(scan_of(load(path, columns), columns, categorical)),
    )


def test_categories_in_memory(race):
    table = tables.flights()
    columns, categorical = columns_of(table, "categories")
    rows = table.frame[columns].drop_nulls().to_pandas()
    rows = rows.astype(dict.fromkeys(categorical, "category"))
    frame = pd.concat([rows] * 30, ignore_index=True)
    X, numbers, y = frame[columns[1:]], frame[table.numbers[1:]], frame[columns[0]]
    race(
        lambda: fastlin.Ridge().fit(X, y).coef_,
        {"the numeric fit": lambda: fastlin.Ridge().fit(numbers, y)},
        target=1 / 5,
        expected=fastlin.Ridge(1 / 30).fit(rows[columns[1:]], rows[columns[0]]).coef_,
    )
