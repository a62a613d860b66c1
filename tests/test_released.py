"""What users stored with a released version opens whole: as a saved file, and as a pickle.

The files in `released` were written by commit f1286cd, from the first 160 rows of `rows.csv`.
"""

import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastlin

RELEASED = Path(__file__).parent / "released"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())
EXPECTED_MORE = json.loads((RELEASED / "expected_more.json").read_text())
ROWS = pd.read_csv(RELEASED / "rows.csv", dtype={"town": "category"})
X, y = ROWS[["town", "a", "b"]], ROWS.y
FITTED, NEXT, LAST = slice(160), slice(160, 165), slice(-80, None)
FORMATS = pytest.mark.parametrize("suffix", [".npz", ".pkl"])


def opened(name, suffix):
    path = RELEASED / (name + suffix)
    return fastlin.load(path) if suffix == ".npz" else pickle.loads(path.read_bytes())


def features(name):
    """Return the table that a model of `expected_more.json` was fitted on."""
    k = np.arange(len(X))
    if name == "Ridge_wide":
        return pd.DataFrame(np.outer(k, np.arange(300)) % 163 / 8)
    if name == "LinearRegression_two_factors":
        return X.assign(half=pd.Categorical(k % 2))
    if name == "Ridge_labels":
        return X.assign(
            flag=pd.Categorical(k % 2 == 0),
            day=pd.Categorical(pd.Timestamp("2020-01-01") + pd.to_timedelta(k % 3, "D")),
            dose=pd.Categorical((k % 5 / 10).astype("f4")),
            code=pd.Categorical([b"u%d" % (row % 7) for row in k]),
        )
    return X


@FORMATS
@pytest.mark.parametrize("name", EXPECTED)
def test_a_model_predicts_and_carries_on(name, suffix):
    stored, expected = opened(name, suffix), EXPECTED[name]
    model = fastlin.Ridge().fit(stored) if name == "Moments" else stored
    found = dict(zip(model.term_names_, model.coef_, strict=True))
    assert found == pytest.approx(expected["coef"], rel=1e-13)
    np.testing.assert_allclose(model.predict(X[NEXT]), expected["predict"], rtol=1e-13)
    assert model.summary().r2 == pytest.approx(model.score(X[FITTED], y[FITTED]), rel=1e-9)
    model.partial_fit(X[LAST], y[LAST])
    after = expected["predict_after_partial_fit"]
    np.testing.assert_allclose(model.predict(X[NEXT]), after, rtol=1e-10)


@FORMATS
@pytest.mark.parametrize("name", EXPECTED_MORE)
def test_other_kinds_of_state(name, suffix):
    model, table = opened(name, suffix), features(name)
    np.testing.assert_allclose(model.predict(table[NEXT]), EXPECTED_MORE[name], rtol=1e-11)


def test_a_pickle_opens_before_fastlin_is_imported():
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).n_samples_seen_)"
    command = [sys.executable, "-c", code, RELEASED / "RidgeCV.pkl"]
    assert subprocess.check_output(command, text=True) == "160\n"


def test_a_pickled_summary():
    fresh = fastlin.LinearRegression().fit(X[FITTED][["a", "b"]], y[FITTED]).summary()
    assert str(opened("Summary", ".pkl")) == str(fresh)
