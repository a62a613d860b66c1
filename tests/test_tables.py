"""Tables as they come: many files, gaps, filters, lists, records, and ids to pass along."""

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlin
from fastlin.cli import main
from fastlin.kernels import tuning
from fastlin.runtime import threads
from tests.reference import assert_fit, lstsq
from tests.test_growth import peak


@pytest.fixture
def sales(rng):
    n = 2400
    frame = pd.DataFrame({"id": [f"{k:05}" for k in range(n)], "x": rng.normal(size=n)})
    frame["count"] = pd.array(rng.integers(0, 9, n), "Int32")
    frame["shop"] = rng.choice(["north", "south", "o'hare"], n)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(n) // 10, "D")
    frame = frame.assign(
        month=frame.day.dt.month, open=rng.random(n) < 0.5, y=frame.x + rng.normal(size=n)
    )
    for name in ("x", "count", "shop"):
        frame.loc[rng.random(n) < 0.05, name] = None
    return frame


def scan_of(source, **options):
    return fastlin.scan(
        source, "y", ["x", "count", "shop"], categorical="shop", missing="drop", **options
    )


def fit(source, **options):
    return fastlin.Ridge().fit(scan_of(source, **options))


def in_files(frame, folder, n_rows=100):
    for start in range(0, len(frame), n_rows):
        frame[start : start + n_rows].to_parquet(folder / f"{start}.parquet", row_group_size=70)
    return folder


@given(
    st.integers(0, 2**32), st.sampled_from([0, 0.02, 0.3, 0.7]), st.booleans(), st.integers(1, 2)
)
def test_gaps_and_small_factors_equal_explicit_columns(seed, share, weighted, degree):
    rng = np.random.default_rng(seed)
    n = rng.integers(300, 30_000)
    frame = pd.DataFrame(
        {name: rng.integers(0, size, n) for name, size in zip("abcd", (2, 3, 5, 40), strict=True)}
    )
    frame = frame.assign(
        x=rng.normal(3, 1, n), w=rng.integers(0, 4, n), y=rng.normal(size=n) + frame.c
    )
    gaps = rng.random(frame.shape) < share / 7
    values = frame.mask(
        gaps & (frame.dtypes == "float64").to_numpy(), np.inf
    )  # which the nulls hide
    table = pa.table(
        {name: pa.array(values[name].to_numpy(), mask=gaps[:, k]) for k, name in enumerate(frame)}
    )
    weight = "w" if weighted else None
    scan = fastlin.scan(
        table[3:], "y", list("abcdx"), weight=weight, categorical=list("abcd"), missing="drop"
    )
    model = fastlin.Ridge(degree=degree).fit(scan)
    rows = frame[3:][~gaps[3:, [0, 1, 2, 3, 4, 6, 5 if weighted else 6]].any(axis=1)]
    rows = rows[rows.w > 0] if weighted else rows
    X = np.column_stack(
        [pd.get_dummies(rows[list("abcd")].astype("category")), rows[["x"]] ** [1], rows.x**2]
    )
    assert_fit(
        model, lstsq(X[:, : X.shape[1] - 2 + degree], rows.y, rows.w if weighted else None, 1.0)
    )


@pytest.mark.parametrize("cells", [(1 << 22, 1 << 23), (1000, 1 << 23), (1000, 1)])
def test_files_read_together_equal_one_table(cells, sales, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "CHUNK_CELLS", cells[0])
    monkeypatch.setattr(tuning, "WHOLE_GROUP_CELLS", cells[1])
    in_files(sales, tmp_path)
    sales[500:600].astype({"count": float})[sales.columns[::-1]].to_parquet(
        tmp_path / "500.parquet"
    )
    sales[700:800].to_csv(tmp_path / "700.csv")
    (tmp_path / "700.parquet").unlink()
    sales[:0].to_parquet(tmp_path / "750.parquet")
    sales[1000:].to_parquet(tmp_path / "1000.parquet")
    for start in range(1100, 2400, 100):
        (tmp_path / f"{start}.parquet").unlink()
    model = fit(tmp_path)
    assert_fit(model, fit(sales))
    assert model.n_samples_dropped_ == sales.isna().any(axis=1).sum()
    np.testing.assert_allclose(model.predict(scan_of(tmp_path)), model.predict(scan_of(sales)))


def test_readers_change_no_bit_and_hold_little(sales, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "CHUNK_CELLS", 1000)
    scan = scan_of(in_files(pd.concat([sales] * 5), tmp_path))
    assert len({fastlin.Ridge(n_jobs=n).fit(scan).coef_.tobytes() for n in (1, 2, 16)}) == 1
    started = []
    results = threads.map_ahead(
        started.append, range(100), 64, lambda _: tuning.IN_FLIGHT_BYTES // 4
    )
    next(results)
    results.close()
    assert len(started) <= 4


def test_an_error_names_the_file_and_row_among_many(sales, tmp_path):
    frame = sales.dropna().reset_index(drop=True)
    frame.loc[1385, "x"] = np.inf
    in_files(frame, tmp_path)
    (tmp_path / "1900.parquet").write_bytes((tmp_path / "1900.parquet").read_bytes()[:-9])
    with pytest.raises(fastlin.DataError, match="1900.parquet: cannot be read, and may be trunc"):
        fit(tmp_path, where="x < 9")
    (tmp_path / "1900.parquet").unlink()
    for where in (None, "x > 1"):
        with pytest.raises(fastlin.DataError, match="1300.parquet, row 85, column 'x'.*infinite"):
            fit(tmp_path, where=where)


def written(write, path):
    write(path)
    return path


SOURCES = {
    "pandas": lambda f, _: f,
    "lazy": lambda f, _: pl.from_pandas(f).lazy(),
    "duckdb": lambda f, _: duckdb.connect().from_df(f),
    "dask": lambda f, _: dd.from_pandas(f, 7),
    "files": in_files,
    "csv": lambda f, d: written(lambda p: f.to_csv(p, na_rep="NA"), d / "a.csv"),
    "European csv": lambda f, d: written(lambda p: f.to_csv(p, sep=";", decimal=","), d / "a.csv"),
    "partitions": lambda f, d: written(
        lambda p: f.to_parquet(p, partition_cols=["month"]), d / "t"
    ),
    "dataset": lambda f, d: ds.dataset(
        written(lambda p: f.to_parquet(p, partition_cols=["month"]), d / "t"), partitioning="hive"
    ),
    "dict": lambda f, _: dict(f.items()),
    "lists": lambda f, _: f.to_dict("list"),
    "records": lambda f, _: f.to_dict("records"),
    "stream of records": lambda f, _: lambda: iter(f.to_dict("records")),
}
FILTERS = {
    "month < 7 AND x > -0.5": lambda f: (f.month < 7) & (f.x > -0.5),
    "shop = 'o''hare' OR month IN (2, 3)": lambda f: (f.shop == "o'hare") | f.month.isin([2, 3]),
    "open AND id >= '00700'": lambda f: f.open & (f.id >= "00700"),
    "day >= DATE '2024-03-05' AND \"count\" > month": lambda f: (
        (f.day >= "2024-03-05") & (f["count"] > f.month).fillna(False)
    ),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source_with_and_without_a_filter(kind, sales, tmp_path):
    source = SOURCES[kind](sales, tmp_path)
    assert_fit(fit(source), fit(sales))
    for where, passes in FILTERS.items():
        rows = sales[passes(sales)]
        model, expected = fit(source, where=where), fit(rows)
        assert_fit(model, expected)
        assert model.n_samples_dropped_ == expected.n_samples_dropped_
        predicted = np.asarray(model.predict(scan_of(source, where=where)))
        np.testing.assert_allclose(predicted, expected.predict(scan_of(rows)), rtol=0, atol=1e-9)


@pytest.mark.parametrize("kind", ["pandas", "csv"])
def test_a_filter_may_leave_out_the_gaps(kind, sales, tmp_path):
    where = "x IS NOT NULL AND shop IS NOT NULL"
    scan = fastlin.scan(
        SOURCES[kind](sales, tmp_path), "y", ["x", "shop"], categorical="shop", where=where
    )
    assert fastlin.Ridge().fit(scan).n_samples_seen_ == len(sales[["x", "shop"]].dropna())


BAD_FILTERS = {
    "x > avg(x)": "must judge each row by itself",
    "mnth < 3": "no column 'mnth'. Did you mean 'month'",
    "month < 3 x > 0": "not a SQL expression",
    "month + 1": "not true or false",
    "'month' < 3": "names no column",
    "shop > 3": "cannot be evaluated",
    "month > 99": "no rows",
}


@pytest.mark.parametrize("kind", ["pandas", "csv"])
@pytest.mark.parametrize("where", BAD_FILTERS)
def test_bad_filters(where, kind, sales, tmp_path):
    with pytest.raises(ValueError, match=BAD_FILTERS[where]):
        fit(SOURCES[kind](sales, tmp_path), where=where)


@pytest.mark.parametrize("kind", ["pandas", "duckdb", "files", "csv", "records"])
def test_predictions_carry_their_ids(kind, sales, tmp_path):
    model, rows = fit(sales), sales[sales.month > 2]
    scan = scan_of(SOURCES[kind](sales, tmp_path), where="month > 2")
    found = pa.Table.from_batches(model.predict_frames(scan, keep=["id", "shop"])).to_pandas()
    assert list(found) == ["id", "shop", "prediction"]
    assert list(found.id) == list(rows.id)
    assert list(found.shop.fillna("")) == list(rows.shop.fillna(""))
    np.testing.assert_allclose(found.prediction, model.predict(scan_of(rows)))


def test_kept_text_stays_text_in_a_spreadsheet(tmp_path):
    ids = ["=1+1", "@SUM(A1)", "-5", "NA", "007", "a,b", "+x"]
    pd.DataFrame({"=id": ids, "x": range(7)}).to_csv(tmp_path / "in.csv", index=False)
    fastlin.LinearRegression().fit({"x": [0, 1]}, [0, 2]).save(tmp_path / "m")
    for name in ("out.csv", "out.parquet"):
        paths = [str(tmp_path / each) for each in ("m", "in.csv", name)]
        assert not main(
            ["predict", *paths[:2], "--keep", "=id", "--where", "x < 9", "-o", paths[2]]
        )
    assert pq.read_table(tmp_path / "out.parquet")["=id"].to_pylist() == ids
    found = pd.read_csv(tmp_path / "out.csv", dtype=str, keep_default_na=False)["'=id"]
    assert list(found) == ["'=1+1", "'@SUM(A1)", "-5", "NA", "007", "a,b", "'+x"]


def with_embedding(E, **others):
    return pa.table({"e": pa.FixedSizeListArray.from_arrays(E.ravel(), E.shape[1]), **others})


LISTS = {
    "arrow": lambda t, _: pa.concat_tables([t[:7], t[7:]]),
    "polars": lambda t, _: pl.from_arrow(t),
    "pandas": lambda t, _: t.to_pandas(),
    "parquet": lambda t, d: written(lambda p: pq.write_table(t, p, row_group_size=99), d / "a"),
    "pandas parquet": lambda t, d: written(t.to_pandas().to_parquet, d / "a"),
    "polars ipc": lambda t, d: written(pl.from_arrow(t).write_ipc, d / "a"),
    "duckdb": lambda t, _: duckdb.connect().from_arrow(t),
    "records": lambda t, _: t.to_pylist(),
}


@pytest.mark.parametrize("kind", LISTS)
def test_a_column_of_lists_is_its_many_features(kind, rng, tmp_path):
    E, x, y = rng.normal(size=(500, 6)).astype("f4"), *rng.normal(size=(2, 500))
    source = LISTS[kind](with_embedding(E, c=np.where(x > 0, "p", "q"), x=x, y=y), tmp_path)
    model = fastlin.Ridge(categorical="c", interactions=[("e[1]", "x")]).fit(
        fastlin.scan(source, "y")
    )
    assert list(model.term_names_[5:]) == ["e[5]", "c[p]", "c[q]", "x", "e[1]:x"]
    X = np.column_stack([E, x > 0, x <= 0, x, E[:, 1] * x])
    assert_fit(model, lstsq(X, y, alpha=1.0))
    np.testing.assert_allclose(
        model.predict(fastlin.scan(source)), X @ model.coef_ + model.intercept_
    )
    some = fastlin.Ridge().fit(fastlin.scan(source, "y", ["e[4]", "e[1]", "e[2]"]))
    assert_fit(some, lstsq(E[:, [4, 1, 2]], y, alpha=1.0))


def test_lists_are_read_in_place(rng):
    E, y = rng.standard_normal((100_000, 64), "f4"), rng.normal(size=100_000)
    table = pa.concat_tables([with_embedding(E[:60_000]), with_embedding(E[60_000:])])
    assert peak(lambda: fastlin.Ridge().fit(table, y)) < E.nbytes / 10
    assert_fit(fastlin.Ridge().fit(table, y, y**2), fastlin.Ridge().fit(E, y, y**2))


def test_lists_with_gaps_or_of_other_lengths():
    table = {"e": [[0, 1], None, [1, None], [2, 5], [3, 3]], "y": [1, 2, 3, 4, 6]}
    model = fastlin.Ridge().fit(fastlin.scan(table, "y", missing="drop"))
    assert_fit(model, lstsq([[0, 1], [2, 5], [3, 3]], [1, 4, 6], alpha=1.0))
    with pytest.raises(fastlin.DataError, match=r"row 1, column 'e\[0\]'.*missing"):
        model.fit(fastlin.scan(table, "y"))
    with pytest.raises(fastlin.DataError, match="row 1, column 'e': the list has 3 numbers"):
        model.predict({"e": [[0, 1], [1, 2, 3]]})


def test_one_record_and_columns_of_other_lengths(sales):
    model = fit(sales)
    record = {"x": 0.5, "count": 2, "shop": "north"}
    assert model.predict(record) == model.predict(pd.DataFrame([record]))
    with pytest.raises(fastlin.DataError, match="'x' has 2, 'count' has 1"):
        model.predict({"x": [1, 2], "count": [1], "shop": ["north"]})


@pytest.mark.parametrize("dtype", [pl.Float64, pl.Float32])
def test_one_polars_row_is_read_as_many_are(dtype, rng):
    frame = pl.DataFrame(rng.normal(size=(50, 3))).cast(dtype)
    model = fastlin.Ridge().fit(frame, rng.normal(size=50))
    np.testing.assert_array_equal(model.predict(frame[7:8]), model.predict(frame)[7:8])
    with pytest.raises(fastlin.DataError, match="column_1"):
        model.predict(frame[7:8].with_columns(column_1=pl.lit(None, dtype)))
