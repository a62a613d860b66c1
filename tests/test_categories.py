"""Categorical columns: the order of their levels, their place in `coef_`, and unseen levels."""

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.feature_selection import SelectFromModel
from sklearn.model_selection import GridSearchCV

import fastlin
from tests.reference import assert_fit

DOSES = ["none", "low", "unused", "high"]
EFFECTS = {"none": 0.0, "low": 1.0, "high": 3.0}
PENALISED = [fastlin.Ridge(), fastlin.RidgeCV(), fastlin.GDRegressor(1.0)]
UNPENALISED = [fastlin.LinearRegression(), fastlin.GDRegressor()]


@pytest.fixture
def trial(rng):
    dose = np.repeat(["high", "none", "low"], 40)
    frame = pd.DataFrame({"dose": pd.Categorical(dose, DOSES), "x": rng.normal(size=120)})
    return frame.assign(y=frame.x + [EFFECTS[each] for each in dose] + rng.normal(0, 0.01, 120))


def as_enum(frame):
    return pl.from_pandas(frame.astype({"dose": str})).cast({"dose": pl.Enum(DOSES)})


def written(write, path):
    write(path)
    return path


ORDERED = {
    "pandas": lambda f, _: f,
    "chunks": lambda f, _: [f[:40], f[40:80], f[80:]],
    "dask": lambda f, _: dd.from_pandas(f, 3),
    "polars": lambda f, _: as_enum(f),
    "lazy": lambda f, _: as_enum(f).lazy(),
    "arrow": lambda f, _: pa.table(
        f.assign(dose=f.dose.cat.as_ordered())
    ).replace_schema_metadata(),
    "duckdb": lambda f, _: duckdb.connect().from_df(f),
    "pandas parquet": lambda f, d: written(lambda p: f.to_parquet(p, row_group_size=40), d / "a"),
    "polars parquet": lambda f, d: written(as_enum(f).write_parquet, d / "a"),
    "polars ipc": lambda f, d: written(as_enum(f).write_ipc, d / "a"),
    "stata": lambda f, d: written(f.to_stata, d / "a.dta"),
}


@pytest.mark.parametrize("kind", ORDERED)
def test_levels_keep_the_order_of_their_type(kind, trial, tmp_path):
    model = fastlin.LinearRegression().fit(fastlin.scan(ORDERED[kind](trial, tmp_path), "y"))
    assert list(model.term_names_) == ["dose[low]", "dose[high]", "x"]
    np.testing.assert_allclose(model.coef_, [1, 3, 1], rtol=0, atol=0.01)
    assert "Reference levels: dose[none]." in str(model.summary())


@pytest.mark.parametrize("model", PENALISED + UNPENALISED, ids=repr)
def test_the_order_holds_for_levels_that_come_after_a_save(model, trial, tmp_path):
    clone(model).partial_fit(fastlin.scan(trial[:40], "y")).save(tmp_path / "m")
    as_text = fastlin.scan(trial[40:].astype({"dose": str}), "y")
    assert fastlin.load(tmp_path / "m").partial_fit(as_text).categories_ == {"dose": list(EFFECTS)}


@pytest.mark.parametrize("labels", [["c", "b", "a"], ["2", "10", "3"]])
def test_parts_that_were_made_categorical_one_by_one(labels, trial):
    frame = trial.assign(dose=np.repeat(labels, 40))
    parts = [frame[rows].astype({"dose": "category"}) for rows in (slice(60), slice(60, None))]
    whole = fastlin.Ridge().fit(fastlin.scan(frame.astype({"dose": "category"}), "y"))
    assert fastlin.Ridge().fit(fastlin.scan(parts, "y")).categories_ == whole.categories_


def test_everything_follows_the_order_of_the_columns(trial):
    X = trial[["dose", "x"]].assign(z=trial.x[::-1].to_numpy())[["z", "dose", "x"]]
    model = fastlin.Ridge(degree=2).fit(X, trial.y)
    names = ["z", "dose[none]", "dose[low]", "dose[high]", "x", "z^2", "z x", "x^2"]
    assert (
        list(model.term_names_) == model.moments_.term_names == model.summary().terms[1:] == names
    )
    np.testing.assert_allclose(fastlin.ridge_path(model.moments_, [1.0])[0][0], model.coef_)
    np.testing.assert_allclose(model.moments_.xtx.diagonal()[1:5], [40, 40, 40, X.x @ X.x])
    assert model.moments_.xty[4] == pytest.approx(X.x @ trial.y)


def test_select_from_model_picks_the_right_column(trial):
    X = pd.DataFrame({"half": pd.Categorical(np.arange(120) % 2), "x": trial.x})
    selector = SelectFromModel(fastlin.LinearRegression()).fit(X, 5 * trial.x)
    assert list(selector.get_support()) == [False, True]


@pytest.mark.parametrize("model", PENALISED, ids=repr)
def test_a_penalised_fit_ignores_unseen_levels_with_one_warning(model, trial):
    model = clone(model).fit(trial[["dose", "x"]], trial.y)
    new = pd.DataFrame({"dose": ["new", "low"], "x": [2.0, 2.0]})
    with pytest.warns(UserWarning, match="row 0, column 'dose'.*'new' is unseen") as caught:
        predicted = model.predict(fastlin.scan([new, new]))
    assert len(caught) == 1
    without_dose = model.intercept_ + 2 * model.coef_[3]
    np.testing.assert_allclose(predicted[:2], [without_dose, without_dose + model.coef_[1]])
    with pytest.raises(fastlin.DataError, match="unseen"):
        model.set_params(handle_unknown="error").score(new, [0, 1])


@pytest.mark.filterwarnings("ignore::fastlin.RankWarning")
@pytest.mark.parametrize("declared", [None, DOSES])
@pytest.mark.parametrize("model", UNPENALISED, ids=repr)
def test_an_unpenalised_fit_refuses_them_even_if_declared(model, declared, trial, tmp_path):
    clone(model).fit(fastlin.scan(trial, "y", categorical={"dose": declared})).save(tmp_path / "m")
    model, new = fastlin.load(tmp_path / "m"), pd.DataFrame({"dose": ["unused", "none"], "x": 1.0})
    with pytest.raises(fastlin.DataError, match="'unused' is unseen.*handle_unknown='ignore'"):
        model.predict(new)
    as_unseen, as_reference = model.set_params(handle_unknown="ignore").predict(new)
    assert as_unseen == pytest.approx(as_reference)


@pytest.mark.filterwarnings("ignore:.*unseen")
def test_one_rare_level_does_not_spoil_a_grid_search(trial):
    X = trial[["dose", "x"]].sample(frac=1, random_state=0)
    X.iloc[0, 0] = "unused"
    search = GridSearchCV(fastlin.Ridge(), {"alpha": [1e4, 0.01]}).fit(X, trial.y[X.index])
    assert (search.best_params_, search.best_score_ > 0.9) == ({"alpha": 0.01}, True)


def test_two_columns_with_no_intercept_are_identified(trial):
    X = trial[["dose"]].assign(half=pd.Categorical(np.arange(120) % 2))
    exact, descent = (clone(m).set_params(fit_intercept=False).fit(X, trial.y) for m in UNPENALISED)
    assert list(exact.term_names_) == ["dose[none]", "dose[low]", "dose[high]", "half[1]"]
    assert np.isfinite(exact.summary().stderr).all()
    assert_fit(descent, exact, 1e-6)


def test_levels_that_differ_only_in_case_are_pointed_out(trial):
    frame = trial.assign(dose=["Low", "low", "high"] * 40)
    with pytest.warns(UserWarning, match="'Low', 'low', which look like spellings of one"):
        fastlin.Ridge().fit(fastlin.scan(frame, "y", categorical="dose"))
