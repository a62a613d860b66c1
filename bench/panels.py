"""Panels of workers, firms and years, with the rows shuffled."""

import numpy as np
import pandas as pd

FEATURES = ["x0", "x1", "x2", "x3"]
YEARS = 10
WORKERS_PER_FIRM = 23


def firms_of(worker, mobility, rng):
    """Return each row's firm. Workers move anywhere, seldom and to a near firm, or half of each."""
    n_firms = int(worker.max()) // WORKERS_PER_FIRM + 1
    moves = (rng.random(len(worker)) < 0.1) * rng.integers(-3, 4, len(worker))
    near = (worker // WORKERS_PER_FIRM + moves.reshape(-1, YEARS).cumsum(1).ravel()) % n_firms
    if mobility == "weak":
        return near
    if mobility == "well":
        return rng.integers(0, n_firms, len(worker))
    return np.where(near < n_firms // 2, rng.integers(0, n_firms // 2, len(worker)), near)


def panel(n_rows, mobility="well", seed=0):
    """Return a panel in which a tenth of the worker-years are absent."""
    rng = np.random.default_rng(seed)
    n_full = int(n_rows / 0.9) // YEARS * YEARS
    worker, year = np.divmod(np.arange(n_full), YEARS)
    firm = firms_of(worker, mobility, rng)
    X = rng.standard_normal((n_full, 4)) + rng.standard_normal((firm.max() + 1, 4))[firm]
    effects = sum(rng.standard_normal(ids.max() + 1)[ids] for ids in (worker, firm, year))
    y = X @ [1, 2, 3, 4] + effects + rng.standard_normal(n_full)
    frame = pd.DataFrame(X, columns=FEATURES).assign(
        y=y, worker=worker, firm=firm, year=year + 2000
    )
    return frame.sample(n_rows, random_state=seed).reset_index(drop=True)
