"""How time and memory grow when a job is ten times as large: `python -m bench.scaling`."""

import tempfile
import tracemalloc

import numpy as np
import pandas as pd
import scipy.sparse as sp

import fastlin
from bench import peers
from bench.conftest import best_time


def rows(scale):
    X, y = peers.regression(500_000 * scale, 20)
    return lambda: fastlin.LassoCV().fit(X, y)


def windows(scale):
    X, y = peers.regression(500_000 * scale, 4)
    return lambda: fastlin.fit_rolling(X, y, half_life=63)


def labelled(scale):
    X, y = peers.regression(1_000_000 * scale, 4)
    labels = np.random.default_rng(0).integers(100_000 * scale, size=len(y))
    return pd.DataFrame(X, columns=list("abcd")).assign(id=labels), y


def levels(scale):
    table, y = labelled(scale)
    return lambda: fastlin.LinearRegression(absorb="id").fit(table, y)


def groups(scale):
    table, y = labelled(scale)
    return lambda: fastlin.fit_groups(table, y, "id")


def files(scale):
    folder = tempfile.TemporaryDirectory()
    X, y = peers.regression(2000, 4)
    for k in range(300 * scale):
        pd.DataFrame(X, columns=list("abcd")).assign(y=y).to_parquet(f"{folder.name}/{k}.parquet")
    return lambda: fastlin.Ridge().fit(fastlin.scan(folder.name, "y"))


def non_zeros(scale):
    rng = np.random.default_rng(0)
    X = sp.random_array((100_000 * scale, 20_000), density=0.001, rng=rng, format="csr")
    y = X @ rng.normal(size=20_000) + rng.normal(size=X.shape[0])
    return lambda: fastlin.Ridge().fit(X, y)


def measure(job):
    """Return the seconds, and the most megabytes that Python and NumPy allocate."""
    job()
    seconds, _ = best_time(job)
    tracemalloc.start()
    job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return seconds, peak / 1e6


JOBS = {
    "`LassoCV`, 500,000 rows": rows,
    "`fit_rolling`, 500,000 rows": windows,
    "`absorb`, 100,000 levels of ten rows": levels,
    "`fit_groups`, 100,000 groups of ten rows": groups,
    "`Ridge`, 300 Parquet files": files,
    "`Ridge`, 2M non-zeros": non_zeros,
}

if __name__ == "__main__":
    print("| Job | ms | ms at ten times the size | MB | MB at ten times the size |")
    print("|---|--:|--:|--:|--:|")
    for name, make in JOBS.items():
        (time, size), (more_time, more_size) = (measure(make(scale)) for scale in (1, 10))
        figures = time * 1e3, more_time * 1e3, size, more_size
        print(f"| {name} | {' | '.join(f'{figure:,.1f}' for figure in figures)} |")
