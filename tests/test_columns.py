"""Columns of every type, as numbers and as labels, keep their values and their rows."""

import datetime
import uuid
from decimal import Decimal

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import xarray as xr
from sklearn.base import clone

import fastlin
from tests.reference import assert_fit, lstsq

MODELS = [fastlin.LinearRegression(), fastlin.RidgeCV(cv=2), fastlin.GDRegressor()]
VALUES = [0, 1, 1, 0, 1, 1]
Y = np.array([1.0, 2, 4, 8, 16, 32])
DAY = datetime.datetime(2020, 1, 2)


def table(column):
    """Return a column and the target, in the column's own library."""
    if isinstance(column, pl.Series):
        return pl.DataFrame({"c": column, "y": Y})
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return pa.table({"c": column, "y": Y})
    return pd.DataFrame({"c": column, "y": Y})


def two(first, second):
    return [second if value else first for value in VALUES]


NUMBERS = {
    "run ends": lambda: pc.run_end_encode(pa.array(VALUES)),
    "dictionary": lambda: pa.array(two("0", "1")).dictionary_encode(),
    "string view": lambda: pa.array(two(" 0", "1.0"), pa.string_view()),
    "float16": lambda: pa.array(np.array(VALUES, "f2")),
    "decimal256": lambda: pa.array(map(Decimal, VALUES), pa.decimal256(50, 30)),
    "bool8": lambda: pa.ExtensionArray.from_storage(pa.bool8(), pa.array(two(0, 7), pa.int8())),
    "Int128": lambda: pl.Series(VALUES, dtype=pl.Int128),
    "Decimal": lambda: pl.Series(VALUES).cast(pl.Decimal(38, 2)),
    "Object": lambda: pl.Series(VALUES, dtype=pl.Object),
    "Enum": lambda: pl.Series(two("0", "1"), dtype=pl.Enum(["1", "text", "0"])),
    "mixed objects": lambda: pd.Series(two("0", 1.0), dtype=object),
    "nullable": lambda: pd.Series(VALUES, dtype="boolean"),
    "big-endian": lambda: pd.Series(np.array(VALUES, ">i8")),
    "percents": lambda: pd.Series(two("0%", "100%")),
}


@pytest.mark.parametrize("kind", NUMBERS)
def test_any_type_of_number(kind):
    moments = fastlin.Moments().update(pd.DataFrame({"c": [0.0]}), [0.0])
    moments.update(fastlin.scan(table(NUMBERS[kind]()), "y"))
    assert (moments.xtx[0, 0], moments.xty[0]) == (sum(VALUES), Y @ VALUES)


IDS = uuid.UUID(int=1), uuid.UUID(int=2**127)
LABELS = NUMBERS | {
    "uuid": lambda: pa.array([each.bytes for each in two(*IDS)], pa.uuid()),
    "uuid objects": lambda: pl.Series([uuid.UUID(str(each)) for each in two(*IDS)]),
    "binary view": lambda: pa.array(two(b"\x00", b"\xff"), pa.binary_view()),
    "long decimals": lambda: pa.array(two(Decimal(2**53) + Decimal("0.00"), Decimal(2**53 + 1))),
    "long fractions": lambda: pa.array(
        two(Decimal("1e17") + Decimal("0.1"), Decimal("1e17") + Decimal("0.2"))
    ),
    "long integers": lambda: pd.Series(two(2**70, 2**70 + 1)),
    "nanoseconds": lambda: pa.array(two(10**18, 10**18 + 1), pa.timestamp("ns", "Asia/Tokyo")),
    "time": lambda: pa.array(two(datetime.time(1), datetime.time(2))),
    "duration": lambda: pd.Series(pd.to_timedelta(VALUES, "D")),
    "period": lambda: pd.Series(pd.PeriodIndex(two("2020-01", "2020-02"), freq="M")),
    "interval": lambda: pd.Series(pd.IntervalIndex.from_tuples(two((0, 1), (1, 2)))),
    "list": lambda: pl.Series(two([0], [0, 1])),
    "struct": lambda: pa.array(two({"a": 0}, {"a": 1})),
    "tuples": lambda: pd.Series(two(("a", 0), ("a", 1))),
}


@pytest.mark.parametrize("kind", LABELS)
def test_any_type_of_label(kind):
    scan = fastlin.scan(table(LABELS[kind]()), "y", categorical="c")
    predicted = fastlin.LinearRegression().fit(scan).predict(scan)
    np.testing.assert_allclose(predicted, two(4.5, 13.5))


ONE_LABEL = {
    "truth": [True, "TRUE", "true", 1, 1.0, np.True_],
    "fraction": [0.1, np.float32(0.1), np.float16(0.1), "0.1", Decimal("0.10")],
    "id": [2**53 + 1, Decimal(2**53 + 1), str(2**53 + 1), f"{2**53 + 1}.0"],
    "text": ["é", "e\u0301", "é".encode()],
    "day": [DAY, DAY.date(), "2020-01-02", "2020-01-02T00:00:00.000", np.datetime64(DAY, "ns")],
    "instant": [
        DAY.replace(tzinfo=datetime.UTC),
        "2020-01-02T00:00:00Z",
        pd.Timestamp("2020-01-02 09:00", tz="Asia/Tokyo"),
    ],
    "duration": [
        datetime.timedelta(days=1),
        np.timedelta64(86_400 * 10**9, "ns"),
        "1 days 00:00:00",
    ],
    "uuid": [IDS[1], IDS[1].bytes, str(IDS[1])],
}


@pytest.mark.parametrize("kind", ONE_LABEL)
def test_one_label_is_one_level_in_every_type(kind):
    parts = [pd.DataFrame({"c": pd.Series([label]), "y": 1.0}) for label in ONE_LABEL[kind]]
    assert len(fastlin.Moments().update(fastlin.scan(parts, "y", categorical="c")).term_names) == 1


def test_periods_in_parquet_are_those_of_the_frame(tmp_path):
    frame = table(LABELS["period"]())
    frame.to_parquet(tmp_path / "a.parquet")
    model = fastlin.Ridge().fit(fastlin.scan(tmp_path / "a.parquet", "y", categorical="c"))
    assert model.categories_ == {"c": ["2020-01", "2020-02"]}


def test_dictionaries_may_outgrow_their_indices():
    parts = [
        pa.table({"c": pd.Categorical([f"{part}{k}" for k in range(100)]), "y": np.ones(100)})
        for part in "ab"
    ]
    assert (
        len(fastlin.Moments().update(fastlin.scan(pa.concat_tables(parts), "y")).term_names) == 200
    )


CODED = {
    "float32": lambda: pd.Series(two(-99.99, 1), dtype="f4"),
    "decimal": lambda: pa.array(two(Decimal("-99.99"), Decimal(1)), pa.decimal128(10, 2)),
    "long decimal": lambda: pa.array(two(Decimal("-99.99"), Decimal(1)), pa.decimal128(38, 20)),
    "text": lambda: pd.Series(two(" -99.9900", "1")),
}


@pytest.mark.parametrize("categorical", [(), "c"])
@pytest.mark.parametrize("code", [-99.99, "-99.990", Decimal("-99.99")])
@pytest.mark.parametrize("kind", CODED)
def test_na_values_match_by_value(kind, code, categorical):
    column = CODED[kind]()
    scan = fastlin.scan(table(column), "y", categorical=categorical, na_values=code, missing="drop")
    assert fastlin.Moments().update(scan).xty[0] == pytest.approx(Y @ VALUES)


def test_the_remedy_for_stray_text_works():
    frame = table(pd.Series(two("-", "1")))
    with pytest.raises(fastlin.DataError, match=r"row 0.*na_values=\['-'\] and missing='drop'"):
        fastlin.Ridge().fit(fastlin.scan(frame, "y"))
    scan = fastlin.scan(frame, "y", na_values=["-"], missing="drop")
    assert fastlin.Ridge().fit(scan).n_samples_dropped_ == 2


def test_every_text_column_is_listed_with_its_own_remedy():
    notes = [f"note {k}" for k in range(6)]
    frame = table(pd.Series(VALUES)).assign(day=DAY, town=two("Oslo", "Bern"), note=notes)
    advice = r"'day'.*'town', 'note'.*exclude=\['day', 'note'\].*categorical=\['town'\]"
    with pytest.raises(fastlin.DataError, match=advice):
        fastlin.Ridge().fit(fastlin.scan(frame, "y"))
    scan = fastlin.scan(frame, "y", exclude=["day", "note"], categorical=["town"])
    assert list(fastlin.Ridge().fit(scan).feature_names_in_) == ["c", "town"]
    with pytest.raises(fastlin.DataError, match="must be numeric"):
        fastlin.Ridge().fit(fastlin.scan(frame, "town", ["c"]))
    with pytest.raises(fastlin.DataError, match="no column 'nota'. Did you mean 'note'"):
        fastlin.Ridge().fit(fastlin.scan(frame, "y", exclude="nota"))


def test_a_mask_is_never_stripped(data):
    X, y = data
    masked = np.ma.masked_array(y, np.arange(500) == 7)
    model = fastlin.LinearRegression().fit(X, y)
    for call in [
        lambda: model.fit(da.from_array(X, 100), masked),
        lambda: model.fit(X, y, abs(masked)),
        lambda: model.fit(list(np.ma.masked_equal(X, X[7, 0])), y),
        lambda: model.summary(X, y, cluster=masked.astype(int)),
        lambda: fastlin.RidgeCV().fit(X, y, folds=(masked > y.mean()).astype(str)),
        lambda: fastlin.r2_score(masked, y),
    ]:
        with pytest.raises(fastlin.DataError, match="row 7.*missing"):
            call()
    dropped = fastlin.Ridge().fit(fastlin.scan([(X, masked)], missing="drop"))
    assert_fit(dropped, lstsq(np.delete(X, 7, 0), np.delete(y, 7), alpha=1))


def in_csv(frame, folder):
    frame.to_csv(folder / "a.csv", index=False)
    return folder / "a.csv"


NANOSECONDS = {
    "int64": lambda f, _: f.dropna().astype("i8"),
    "uint64": lambda f, _: f.dropna().astype("u8"),
    "nulls": lambda f, _: f,
    "decimal": lambda f, _: pl.from_pandas(f).cast(pl.Decimal(38, 0)),
    "Int128": lambda f, _: pl.from_pandas(f).cast(pl.Int128),
    "csv": in_csv,
}


@pytest.mark.parametrize("kind", NANOSECONDS)
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_nanosecond_times_are_shifted_before_they_are_rounded(model, kind, rng, tmp_path):
    sent, latency = 17 * 10**17 + rng.integers(0, 10**6, 3000), rng.integers(100, 400, 3000)
    frame = pd.DataFrame({"sent": sent, "received": sent + latency, "y": latency}, dtype="Int64")
    frame.loc[0, "sent"] = pd.NA
    scan = fastlin.scan(NANOSECONDS[kind](frame, tmp_path), "y", missing="drop")
    model = clone(model).fit(scan)
    np.testing.assert_allclose(model.coef_, [-1, 1], rtol=1e-5)
    np.testing.assert_allclose(model.predict(scan)[-5:], latency[-5:], rtol=1e-5)


def test_a_target_in_nanoseconds_has_its_errors(rng):
    X, y = rng.integers(0, 10**6, (3000, 1)), rng.integers(100, 400, 3000)
    y += X[:, 0]
    small, large = (
        fastlin.LinearRegression().fit(X + offset, y + offset).summary(X + offset, y + offset)
        for offset in (0, 17 * 10**17)
    )
    assert large.t[1] == pytest.approx(small.t[1], rel=1e-9)


def test_long_integers_in_wide_data_and_among_objects(rng):
    X, y = rng.integers(0, 100, (20, 300)), rng.normal(size=20)
    np.testing.assert_allclose(
        fastlin.Ridge().fit(X + 2**60, y).coef_, fastlin.Ridge().fit(X, y).coef_, rtol=0, atol=1e-12
    )
    with pytest.raises(fastlin.DataError, match="would be rounded"):
        fastlin.Ridge().fit((X + 2**60).astype(object), y)


@pytest.mark.parametrize("shape", [(400, 2), (30, 300)])
@pytest.mark.filterwarnings("ignore::fastlin.RankWarning")
def test_float16_keeps_its_rounding_to_itself(shape, rng):
    X = pd.DataFrame(rng.integers(2019, 2023, shape) * 1.0).add_prefix("year")
    X["half"], y = rng.normal(size=len(X)).astype("f2"), rng.normal(size=len(X))
    assert_fit(fastlin.LinearRegression().fit(X, y), lstsq(X, y))


@pytest.mark.parametrize("order", "CF")
def test_any_byte_but_zero_is_true(order, rng):
    stored = np.asarray(rng.choice([0, 1, 2, 255], (300, 4)), "u1", order)
    X, y = stored.view(bool), rng.normal(size=300)
    model = fastlin.Ridge().fit(X, y)
    assert_fit(model, lstsq(stored > 0, y, alpha=1))
    np.testing.assert_array_equal(model.predict(X), model.predict(stored > 0))


@pytest.mark.parametrize("chunks", [None, 70])
def test_xarray(chunks, data):
    X, y = (xr.DataArray(values) for values in data)
    X, y = (X.chunk(chunks), y.chunk(chunks)) if chunks else (X, y)
    assert_fit(fastlin.Ridge().fit(X, y, abs(y)), lstsq(*data, abs(data[1]), alpha=1))


def test_the_same_row_labels_in_another_order_are_refused(data):
    X, y = pd.DataFrame(data[0]), pd.Series(data[1])
    model, other = fastlin.LinearRegression().fit(X, y), y.sort_values()
    for call in [
        lambda: fastlin.GDRegressor().fit(X, other),
        lambda: fastlin.Moments().update(data[0], y, other),
        lambda: fastlin.RidgeCV().fit(X, y, folds=other > y.mean()),
        lambda: model.summary(X, y, cluster=other.round()),
        lambda: model.score(X, other),
        lambda: model.score(xr.DataArray(X), xr.DataArray(other)),
        lambda: fastlin.r2_score(y, other),
    ]:
        with pytest.raises(fastlin.DataError, match="same row labels in another order"):
            call()
    assert_fit(fastlin.LinearRegression().fit(X, other.loc[X.index]), model)
    assert_fit(fastlin.LinearRegression().fit(X, y.set_axis(y.index // 2)), model)


@pytest.mark.parametrize(
    "labels", [range(4), [2020, 2019, 2021, 7], pd.MultiIndex.from_product([["a", "b"], [1, 2]])]
)
def test_columns_match_by_label_whatever_its_type(labels, data):
    X = pd.DataFrame(data[0], columns=labels)
    Y = X.iloc[:, :2] + data[1][:, None]
    model, swapped = fastlin.Ridge().fit(X, Y), X.iloc[:, ::-1]
    np.testing.assert_array_equal(model.predict(swapped), model.predict(data[0]))
    assert model.score(X, Y.iloc[:, ::-1]) == pytest.approx(model.r2_.mean())
    merged = fastlin.Moments().update(X[:99], Y[:99]) + fastlin.Moments().update(
        swapped[99:], Y[99:]
    )
    assert_fit(fastlin.Ridge().fit(merged), model)


def test_the_categories_of_a_parquet_file_may_be_integers(tmp_path):
    table(pd.Categorical(two(3, 7))).to_parquet(tmp_path / "a.parquet")
    assert pq.read_schema(tmp_path / "a.parquet").field("c").type == pa.int64()
    assert fastlin.Ridge().fit(fastlin.scan(tmp_path, "y")).categories_ == {"c": [3, 7]}
