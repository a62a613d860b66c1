import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ["MPLBACKEND"] = "Agg"

settings.register_profile(
    "seeded",
    max_examples=int(os.environ.get("FASTLIN_EXAMPLES", 30)),
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def data(rng):
    X = rng.normal(size=(500, 4)) + np.array([0, 1, -20, 300])
    return X, X @ [1, -2, 3, 0.5] + rng.normal(size=500)
