"""Fits on data larger than memory: `python -m bench.memory FOLDER`, which needs 12 GB of disk.

Each fit runs in a process of its own, whose memory is sampled from outside.
"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pyarrow.parquet as pq

from bench import peers, tables

ALLOWED = 2_000_000_000
SCAN = "print(fastlin.LinearRegression().fit(fastlin.scan(sys.argv[1], 'y')).n_samples_seen_)"
LEVELS = (
    "model = fastlin.{}.fit(fastlin.scan(sys.argv[1], 'y', categorical='id'));"
    "assert abs(model.coef_[0] - 1) < 0.01; print(model.n_samples_seen_)"
)
FLIGHTS = (
    "labels = ['carrier', 'origin', 'dest', 'tailnum'];"
    "features = ['dep_delay', 'distance', 'air_time', 'hour', *labels];"
    "scan = fastlin.scan(sys.argv[1], 'arr_delay', features, categorical=labels, missing='drop');"
    "print(fastlin.Ridge(n_jobs={}).fit(scan).n_samples_seen_)"
)
DESCENT = (
    "X = numpy.load(sys.argv[1], mmap_mode='r'); y = X[:, "
    ":100].sum(axis=1) + numpy.sin(range(len(X)));"
    "model = fastlin.GDRegressor(1.0).fit(X, y); assert model.converged_; print(len(X))"
)


def measure(case, code, path, allowed=None):
    def restrict():
        resource.setrlimit(resource.RLIMIT_DATA, (allowed, allowed))

    command = [sys.executable, "-c", f"import sys, numpy, fastlin; {code}", path]
    start, resident, private = time.perf_counter(), 0, 0
    process = psutil.Popen(command, stdout=subprocess.PIPE, preexec_fn=allowed and restrict)
    while process.poll() is None:
        info = process.memory_info()
        resident, private = max(resident, info.rss), max(private, info.rss - info.shared)
        time.sleep(0.005)
    seconds, rows = time.perf_counter() - start, int(process.stdout.read())
    size = Path(path).stat().st_size / 1e9
    print(
        f"| {case} | {rows:,} | {size:.1f} | {seconds:.1f} | {resident / 1e6:.0f} | "
        f"{private / 1e6:.0f} |"
    )


def write_ids(path, as_text):
    """Write 100M rows of four features, with 5M ids that are spread over 60 bits, or are text."""
    rng = np.random.default_rng(0)
    ids = rng.integers(0, 2**60, 5_000_000)
    frame = pl.from_numpy(rng.standard_normal((1_000_000, 4)))
    frame = frame.with_columns(y=pl.sum_horizontal(pl.all()) + rng.standard_normal(len(frame)))

    def rows():
        drawn = pl.Series("id", rng.choice(ids, len(frame)))
        return frame.with_columns(id="user" + drawn.cast(str) if as_text else drawn).to_arrow()

    with pq.ParquetWriter(path, rows().schema, use_dictionary=False) as writer:
        for _ in range(100):
            writer.write_table(rows())


def main(folder):
    X, y = peers.regression(1_000_000, 30, "F")
    frame = pl.from_numpy(X).with_columns(y=y)
    print("| Case | Rows | GB on disk | Seconds | Peak resident MB | Peak private MB |")
    print("|---|--:|--:|--:|--:|--:|")
    for millions in (4, 40):
        with pq.ParquetWriter(
            folder / "data", frame.to_arrow().schema, use_dictionary=False
        ) as writer:
            for _ in range(millions):
                writer.write_table(frame.to_arrow())
        measure("Parquet, 30 columns", SCAN, folder / "data")
    measure(f"The same, allowed {ALLOWED / 1e9:.0f} GB", SCAN, folder / "data", ALLOWED)
    for millions in (1, 10):
        with (folder / "data").open("wb") as file:
            for k in range(millions):
                frame.write_csv(file, include_header=not k, float_precision=6)
        measure("CSV, 30 columns", SCAN, folder / "data")
    flights = tables.flights().frame.to_arrow()
    for copies in (50, 500):
        with pq.ParquetWriter(folder / "data", flights.schema, compression="zstd") as writer:
            for _ in range(copies):
                writer.write_table(flights)
        measure("Flights with gaps and ids", FLIGHTS.format(None), folder / "data")
    measure("The same, on 64 threads", FLIGHTS.format(64), folder / "data")
    for kind in ("integer", "text"):
        write_ids(folder / "data", kind == "text")
        for model in ("LinearRegression(absorb='id')", "Ridge()"):
            measure(f"`{model}`, 5M {kind} ids", LEVELS.format(model), folder / "data")
    wide = np.lib.format.open_memmap(folder / "data.npy", "w+", "f4", (50_000, 20_000))
    for k, rows in enumerate(np.split(wide, 50)):
        np.random.default_rng(k).standard_normal(dtype="f4", out=rows)
    measure("GDRegressor, 20,000 float32 columns, mapped", DESCENT, folder / "data.npy")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir=sys.argv[1]) as scratch:
        main(Path(scratch))
