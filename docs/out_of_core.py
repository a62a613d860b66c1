"""Write ten million rows to Parquet files, then fit them without loading them."""

import tempfile
import time

import numpy as np
import polars as pl

import fastlin

rng, rows = np.random.default_rng(0), 1_000_000
with tempfile.TemporaryDirectory() as folder:
    for part in range(10):
        area, age = rng.uniform(30, 200, rows), rng.integers(0, 100, rows)
        town = pl.Series(["Bern", "Graz", "Oslo"]).sample(rows, with_replacement=True, seed=part)
        price = (
            50 + 3 * area - 0.8 * age + 40 * (town == "Oslo").to_numpy() + rng.normal(0, 60, rows)
        )
        houses = pl.DataFrame({"area": area, "age": age, "town": town, "price": price})
        houses.write_parquet(f"{folder}/{part}.parquet")

    print("Fitting. The first fit ever also compiles the kernels.")
    start = time.perf_counter()
    model = fastlin.LinearRegression().fit(fastlin.scan(folder, "price", categorical=["town"]))
    print(f"{model.summary()}\nThat took {time.perf_counter() - start:.1f} s.")
