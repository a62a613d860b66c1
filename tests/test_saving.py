"""Saved models: exact, durable, and safe to open."""

import copy
import io
import json
import os
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from sklearn.model_selection import KFold

import fastlin
from tests.reference import assert_fit

SAVED = Path(__file__).parent / "format1"
MODELS = [
    fastlin.LinearRegression(degree=2),
    fastlin.Ridge(np.array([0.5, 2.0]), standardize=True),
    fastlin.RidgeCV(degree=[1, 2], cv=3),
    fastlin.GDRegressor(0.5),
    fastlin.GDRegressor(learning_rate=0.01, standardize=True, max_epochs=3, tol=0),
]


def month(number):
    """Return rows that are the same on every machine and in every release."""
    i = np.arange(60) + 60 * number
    X = pd.DataFrame(
        {
            "a": i * 7 % 11 + 2000.0,
            "b": i * 5 % 13 / 4,
            "c": pd.Categorical(np.array(["p", 3, "é"], str)[i % (2 + number)]),
        }
    )
    return X, pd.DataFrame({"u": X.a * X.b + i % 7, "v": X.b - i % 2 + i % 5})


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_loaded_model_goes_on_as_if_it_had_never_stopped(model, tmp_path):
    model = clone(model).fit(*month(0))
    model.save(tmp_path / "model")
    loaded = fastlin.load(tmp_path / "model")
    assert type(loaded) is type(model)
    assert str(loaded.summary()) == str(model.summary())
    assert loaded.predict(month(0)[0]).tobytes() == model.predict(month(0)[0]).tobytes()
    assert (
        loaded.partial_fit(*month(1)).coef_.tobytes()
        == model.partial_fit(*month(1)).coef_.tobytes()
    )


@pytest.mark.parametrize(
    ("model", "p"),
    [(fastlin.Ridge(), 300), (fastlin.RidgeCV(cv="loo"), 3), (fastlin.RidgeCV(cv=KFold(3)), 3)],
)
def test_fits_that_keep_less_state(model, p, rng, tmp_path):
    X, y = rng.normal(size=(20, p)), rng.normal(size=20)
    model.fit(X, y).save(tmp_path / "model")
    loaded = fastlin.load(tmp_path / "model")
    assert (loaded.predict(X).tobytes(), loaded.rank_, loaded.r2_) == (
        model.predict(X).tobytes(),
        model.rank_,
        model.r2_,
    )


@pytest.mark.parametrize("model", MODELS[:4], ids=repr)
def test_version_1_opens_whole(model):
    loaded, fresh = fastlin.load(SAVED / f"{type(model).__name__}.npz"), clone(model).fit(*month(0))
    tolerance = 1e-6 if isinstance(model, fastlin.GDRegressor) else 1e-10
    assert_fit(loaded, fresh, tolerance)
    np.testing.assert_allclose(
        loaded.predict(month(0)[0]), fresh.predict(month(0)[0]), rtol=tolerance
    )
    assert_fit(loaded.partial_fit(*month(1)), fresh.partial_fit(*month(1)), tolerance)
    assert loaded.categories_ == {"c": [3, "p", "é"]}


FORMAT_2 = {
    "panel": fastlin.LinearRegression(absorb=["c", ("c", "d")], interactions=[("d", "b")]),
    "cv": fastlin.RidgeCV([1.0], cv=3, categorical={"d": [1.5, 0, "x"]}),
    "descent": fastlin.GDRegressor(0.5, categorical=["d"], interactions=[("a", "b")]),
    "moments": fastlin.Moments(2, categorical="d"),
    "lasso": fastlin.ElasticNetCV(l1_ratio=[0.5, 1.0], alphas=3, cv=2, positive=True),
}


def weighted_month(number):
    X, y = month(number)
    return X.assign(a=X.a - 2005, d=np.arange(60) // 7 % 2 * 1.5), y, 1 + np.arange(60) % 3


@pytest.mark.parametrize("suffix", [".npz", ".pkl"])
@pytest.mark.parametrize("name", FORMAT_2)
def test_version_2_opens_whole(name, suffix):
    path = SAVED.with_name("format2") / (name + suffix)
    loaded = fastlin.load(path) if suffix == ".npz" else pickle.loads(path.read_bytes())
    fresh = copy.deepcopy(FORMAT_2[name])
    if name == "moments":
        loaded, fresh = (
            fastlin.Ridge(degree=2).fit(loaded),
            fastlin.Ridge(degree=2, categorical="d"),
        )
    X = weighted_month(0)[0]
    np.testing.assert_allclose(
        loaded.predict(X), fresh.fit(*weighted_month(0)).predict(X), rtol=1e-6
    )
    loaded, fresh = (each.partial_fit(*weighted_month(1)) for each in (loaded, fresh))
    assert_fit(loaded, fresh, 1e-6 if name == "descent" else 1e-10)


def test_version_1_moments_take_more_rows(tmp_path):
    fastlin.load(SAVED / "Moments.npz").update(*month(1)).save(tmp_path / "both")
    both = fastlin.Moments(2).update(*month(0)).update(*month(1))
    np.testing.assert_allclose(fastlin.load(tmp_path / "both").xtx, both.xtx, rtol=1e-15)


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        fastlin.Moments().save(tmp_path / "model")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def with_header(path, change, name="format1/Ridge"):
    with zipfile.ZipFile(SAVED.parent / f"{name}.npz") as old, zipfile.ZipFile(path, "w") as new:
        header = json.loads(old.read("fastlin.json"))
        change(header)
        for member in old.namelist():
            new.writestr(
                member, json.dumps(header) if member == "fastlin.json" else old.read(member)
            )


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda p: p.write_bytes(b""), "not a fastlin model"),
        (lambda p: p.write_bytes(pickle.dumps(fastlin.Ridge())), "not a fastlin model"),
        (lambda p: np.savez(p, a=np.ones(3)), "not a fastlin model"),
        (lambda p: p.write_bytes((SAVED / "Ridge.npz").read_bytes()[:-40]), "truncated"),
        (lambda p: with_header(p, lambda h: h.update(version=3)), "version 3.*Upgrade"),
        (lambda p: with_header(p, lambda h: h["model"]["terms"].update(degree=60)), "size"),
        (lambda p: with_header(p, lambda h: h.update({"class": "os.system"})), "corrupted"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(write, message, tmp_path):
    write(tmp_path / "bad.npz")
    with pytest.raises(fastlin.DataError, match=f"bad.npz: .*{message}"):
        fastlin.load(tmp_path / "bad.npz")


@given(
    st.sampled_from(["format1/Ridge", "format2/panel", "format2/lasso"]),
    st.integers(0, 2**32),
    st.integers(1, 255),
)
def test_a_changed_byte_is_caught_or_harmless(tmp_path_factory, name, position, transpose):
    original = SAVED.parent / f"{name}.npz"
    content = bytearray(original.read_bytes())
    path = tmp_path_factory.mktemp("fuzz") / "m.npz"
    content[position % len(content)] ^= transpose
    path.write_bytes(content)
    try:
        fine = fastlin.load(path).coef_.tobytes() == fastlin.load(original).coef_.tobytes()
    except fastlin.DataError as error:
        fine = "m.npz" in str(error)
    assert fine


@given(
    st.sampled_from(
        [
            "format1/Ridge",
            "format1/RidgeCV",
            "format1/GDRegressor",
            "format2/panel",
            "format2/cv",
            "format2/descent",
            "format2/lasso",
        ]
    ),
    st.randoms(),
    st.sampled_from([None, -1, 0, 10**30, 1.5, "a", [], {}, [[]], ["a"], True]),
)
def test_any_header_is_refused_or_usable(tmp_path_factory, name, random, junk):
    def spoil(node):
        key = random.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if node[key] and isinstance(node[key], dict | list) and random.random() < 0.85:
            spoil(node[key])
        else:
            node[key] = junk

    path = tmp_path_factory.mktemp("fuzz") / "m.npz"
    with_header(path, spoil, name)
    try:
        fine = fastlin.load(path).coef_.size > 0
    except fastlin.DataError as error:
        fine = "m.npz" in str(error)
    assert fine


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("fastlin") or (module == "fastlin" and name in fastlin.__all__)
        return super().find_class(module, name)


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_a_pickle_names_nothing_private_and_carries_on(model, method):
    model = getattr(clone(model), method)(*month(0))
    model.note = "the user's own"
    restored = PublicUnpickler(io.BytesIO(pickle.dumps(model))).load()
    assert restored.note == model.note
    assert restored.predict(month(0)[0]).tobytes() == model.predict(month(0)[0]).tobytes()
    restored.partial_fit(*month(1))
    assert restored.coef_.tobytes() == model.partial_fit(*month(1)).coef_.tobytes()


def test_pickled_moments_name_nothing_private():
    moments = fastlin.Moments(2).update(*month(0))
    restored = PublicUnpickler(io.BytesIO(pickle.dumps(moments))).load()
    np.testing.assert_array_equal(restored.xtx, moments.xtx)
