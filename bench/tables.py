"""Tables as people have them: with strings, integers and gaps, in one file or in many."""

from typing import NamedTuple

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow.parquet as pq

from tests import reference

N_FILES = 1000
FILE_ROWS = 5000


class Table(NamedTuple):
    frame: pl.DataFrame
    numbers: list[str]  # the first is the target
    categories: list[str]
    ids: str


def flights():
    frame = pl.read_csv(reference.path("flights.csv.gz"), null_values="NA")
    numbers = ["arr_delay", *reference.FLIGHT_FEATURES]
    return Table(frame, numbers, ["carrier", "origin", "dest"], "tailnum")


def orders():
    """Prices in float32, small integers, a flag, long labels, and a fifth of one column missing."""
    rng, n = np.random.default_rng(1), 500_000
    frame = pd.DataFrame(
        {
            "price": rng.lognormal(3, 1, n).round(2).astype("f4"),
            "quantity": rng.integers(1, 20, n, "i2"),
            "discount": pd.array(rng.integers(0, 40, n), "Int32"),
            "express": rng.random(n) < 0.3,
            "country": rng.choice([f"Country number {k}" for k in range(40)], n),
            "channel": rng.choice(["web", "shop", "telephone", "reseller"], n),
            "weekday": rng.integers(1, 8, n),
            "product": np.char.add("SKU-", (rng.zipf(1.2, n) % 6000).astype(str)),
        }
    )
    frame["margin"] = frame.price * frame.quantity * 0.1 + rng.normal(size=n)
    frame.loc[rng.random(n) < 0.2, "discount"] = None
    numbers = ["margin", "price", "quantity", "discount", "express"]
    return Table(pl.from_pandas(frame), numbers, ["country", "channel", "weekday"], "product")


def sensors():
    """Twelve float64 readings that are seldom missing, with integer ids that come in runs."""
    rng, n = np.random.default_rng(2), 400_000
    readings = rng.normal(20, 5, (n, 12)).round(3)
    readings[rng.random((n, 12)) < 0.001] = np.nan
    frame = pl.from_numpy(readings).fill_nan(None)
    labels = {
        "site": rng.choice([f"site {k}" for k in range(25)], n),
        "state": rng.choice(["idle", "busy", "fault"], n, p=[0.5, 0.49, 0.01]),
        "hour": np.arange(n) // 100 % 24,
        "device": rng.integers(10**9, 10**10, 3000)[np.arange(n) // 50 % 3000],
    }
    return Table(frame.with_columns(**labels), frame.columns, ["site", "state", "hour"], "device")


def with_polars(frame, path):
    frame.write_parquet(path, compression="zstd")


def with_pyarrow(frame, path):
    pq.write_table(frame.to_arrow(), path, compression="zstd")  # in groups of a million rows


def with_duckdb(frame, path):
    duckdb.from_arrow(frame.to_arrow()).write_parquet(str(path), compression="zstd")


# How to make each table, how to write it, and how often to repeat it in one Parquet file.
TABLES = {
    "flights": (flights, with_polars, 50),
    "orders": (orders, with_pyarrow, 30),
    "sensors": (sensors, with_duckdb, 20),
}


def write_all(name, folder):
    """Write a table as one Parquet file, as many, and a fifth of it as CSV. Return the table."""
    make, write, n_copies = TABLES[name]
    table = make()
    whole = pl.concat([table.frame] * n_copies)
    write(whole, folder / "one.parquet")
    (folder / "many").mkdir()
    for k in range(N_FILES):
        write(whole.slice(k * FILE_ROWS, FILE_ROWS), folder / "many" / f"{k}.parquet")
    whole[: len(whole) // 5].write_csv(folder / "one.csv", null_value="NA")
    return table
