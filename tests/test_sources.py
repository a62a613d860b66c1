"""Tables, streams, Parquet and stored arrays give the same fit as arrays in memory."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr

import fastlin
from fastlin.kernels import tuning
from tests import reference
from tests.reference import assert_fit, lstsq


@pytest.fixture
def frame(data, monkeypatch):
    monkeypatch.setattr(tuning, "CHUNK_CELLS", 1)
    return pd.DataFrame(data[0], columns=["a", 'b "2"', "^c.*$", "d"]).assign(y=data[1])


def written(write, path):
    write(path)
    return path


def arrow_stream(table, path):
    with pa.ipc.new_stream(path, table.schema) as writer:
        writer.write_table(table, 70)


SOURCES = {
    "pandas": lambda f, _: f,
    "polars": lambda f, _: pl.from_pandas(f),
    "lazy": lambda f, _: pl.from_pandas(f).lazy(),
    "arrow": lambda f, _: pa.Table.from_batches(pa.table(f).to_batches(37)),
    "batch": lambda f, _: pa.record_batch(f),
    "duckdb": lambda f, _: duckdb.connect().from_df(f),
    "tables": lambda f, _: [
        f[:100],
        pl.from_pandas(f[100:300][f.columns[::-1]]),
        f[:0],
        pa.table(f[300:]),
    ],
    "function": lambda f, _: lambda: ((part.iloc[:, :4], part["y"]) for part in (f[:9], f[9:])),
    "parquet": lambda f, d: written(
        lambda p: f.set_axis(f.index[::-1].tolist()).to_parquet(p, row_group_size=99),
        d / "a [1].parquet",
    ),
    "feather": lambda f, d: written(f.to_feather, d / "a.arrow"),
    "ipc stream": lambda f, d: written(lambda p: arrow_stream(pa.table(f), p), d / "a.arrows"),
    "csv": lambda f, d: written(f.to_csv, d / "a [1].csv"),
    "tsv.gz": lambda f, d: str(
        written(lambda p: f.to_csv(p, sep="\t", index=False), d / "a.tsv.gz")
    ),
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_source(kind, frame, data, tmp_path):
    scan, expected = fastlin.scan(SOURCES[kind](frame, tmp_path), "y"), fastlin.Ridge().fit(*data)
    model = fastlin.Ridge().fit(scan)
    assert_fit(model, expected, 1e-12)
    assert list(model.feature_names_in_) == list(frame.columns[:4])
    assert model.score(scan) == pytest.approx(expected.r2_)
    np.testing.assert_allclose(model.predict(scan), expected.predict(data[0]))
    np.testing.assert_array_equal(
        np.concatenate(list(model.predict_chunks(scan))), model.predict(scan)
    )
    assert_fit(fastlin.GDRegressor(1.0).fit(scan), expected, 1e-6)


@pytest.mark.parametrize("kind", ["generator", "arrow"])
def test_a_spent_iterator_is_an_error(kind, frame):
    scan = fastlin.scan(iter([frame]) if kind == "generator" else pa.table(frame).to_reader(), "y")
    assert fastlin.Ridge().fit(scan).n_samples_seen_ == 500
    with pytest.raises(fastlin.DataError, match="read already.*function"):
        fastlin.Ridge().fit(scan)


def test_an_iterator_is_spent_for_other_scans_too(frame):
    chunks = iter([frame])
    model = fastlin.Ridge().fit(fastlin.scan(chunks, "y"))
    for call in (model.partial_fit, model.predict):
        with pytest.raises(fastlin.DataError, match="read already"):
            call(fastlin.scan(chunks, "y"))


def test_a_generator_may_reuse_its_buffer(data):
    def chunks():
        buffer = np.empty((100, 4))
        for start in range(0, 500, 100):
            buffer[:] = data[0][start : start + 100]
            yield buffer, data[1][start : start + 100], np.full(100, 2)

    assert_fit(fastlin.Ridge(2.0).fit(fastlin.scan(chunks)), lstsq(*data, alpha=1))


@pytest.mark.usefixtures("frame")
def test_stored_arrays(data, tmp_path):
    X, y = data
    h5py = pytest.importorskip("h5py")
    np.save(tmp_path / "X.npy", X)
    with h5py.File(tmp_path / "d.h5", "w") as file:
        hdf5 = file.create_dataset("X", data=X, chunks=(64, 2)), file.create_dataset("y", data=y)
        stored = zarr.array(X, chunks=(100, 4)), zarr.array(y)
        for pair in [
            hdf5,
            stored,
            (tmp_path / "X.npy", y),
            (np.load(tmp_path / "X.npy", mmap_mode="r"), y),
        ]:
            model = fastlin.Ridge().fit(*pair)
            assert_fit(model, lstsq(X, y, alpha=1))
            np.testing.assert_array_equal(model.predict(pair[0]), model.predict(X))


@pytest.mark.parametrize(
    "convert",
    [
        lambda t: t,
        pl.from_arrow,
        lambda t: t.to_pandas(types_mapper=pd.ArrowDtype),
        lambda t: t.to_pandas().convert_dtypes(),
    ],
)
def test_nullable_boolean_and_decimal_columns(convert, rng):
    X = np.column_stack(
        [rng.integers(0, 99, 300), rng.integers(0, 2, 300), rng.integers(0, 999, 300) / 4]
    )
    y = rng.normal(size=300)
    gaps = rng.random((2, 300)) < 0.1
    table = pa.table(
        {
            "i": pa.array(X[:, 0].astype("i2"), mask=gaps[0]),
            "b": pa.array(X[:, 1] > 0, mask=gaps[1]),
            "d": pa.array(X[:, 2]).cast(pa.decimal128(9, 2)),
            "y": y,
        }
    )
    scan, kept = fastlin.scan(convert(table), "y", missing="drop"), ~gaps.any(axis=0)
    model = fastlin.Ridge().fit(scan)
    assert_fit(model, lstsq(X[kept], y[kept], alpha=1))
    assert model.n_samples_dropped_ == (~kept).sum()
    np.testing.assert_array_equal(np.isnan(model.predict(scan)), ~kept)
    with pytest.raises(fastlin.DataError, match=f"row {np.argmin(kept)}, column.*missing='drop'"):
        fastlin.Ridge().fit(convert(table.drop_columns("y")), y)


def test_roles_and_missing_codes(frame):
    frame = frame.assign(w=np.arange(500) % 3, z=frame.y * 2, text="unused")
    frame.loc[4, "a"] = -200
    model = fastlin.Ridge().fit(
        fastlin.scan(frame, ["y", "z"], ["d", "a"], weight="w", na_values=-200, missing="drop")
    )
    kept = frame.drop(index=4)
    assert_fit(model, lstsq(kept[["d", "a"]], kept[["y", "z"]], kept.w, 1.0))


@pytest.fixture
def towns(rng):
    frame = pd.DataFrame(
        {
            "x": rng.normal(size=600),
            "town": np.repeat(["Oslo", "Bern", "Graz"], 200),
            "n": rng.choice([2, 10], 600),
        }
    )
    return frame.assign(y=frame.x**2 + (frame.town == "Graz") + frame.n + rng.normal(size=600))


@pytest.mark.parametrize("alpha", [0.0, 3.0])
def test_levels_that_appear_late(alpha, towns):
    dummies = pd.get_dummies(towns[["town", "n"]].astype("category"), drop_first=not alpha)
    expected = lstsq(np.column_stack([towns.x, dummies, towns.x**2]), towns.y, alpha=alpha)
    parts = [
        towns[:150],
        towns[150:450].astype({"n": float}),
        towns[450:].astype({"n": str, "town": "category"}),
    ]
    scans = [fastlin.scan(source, "y", categorical=["town", "n"]) for source in (parts, *parts)]
    for data in (scans[0], sum(fastlin.Moments(2).update(scan) for scan in scans[:0:-1])):
        model = fastlin.Ridge(alpha, degree=2).fit(data)
        assert_fit(model, expected)
        assert model.categories_ == {"town": ["Bern", "Graz", "Oslo"], "n": [2, 10]}
    assert list(model.term_names_[-3:-1]) == (
        ["n[2]", "n[10]"] if alpha else ["town[Oslo]", "n[10]"]
    )
    assert model.score(scans[0]) == pytest.approx(model.r2_)
    with pytest.raises(fastlin.DataError, match="row 0, column 'town'.*'Rome' is unseen"):
        model.set_params(handle_unknown="error").predict(towns.assign(town="Rome"))


def test_declared_levels_fix_the_order(towns):
    model = fastlin.LinearRegression().fit(
        fastlin.scan(towns, "y", ["town"], categorical={"town": ["Oslo", "Graz", "Bern"]})
    )
    means = towns.groupby("town").y.mean()
    assert_fit(model, ((means - means.Oslo)[["Graz", "Bern"]].to_numpy(), means.Oslo))
    with pytest.raises(fastlin.DataError, match="'Bern', which was not declared"):
        model.fit(fastlin.scan(towns, "y", categorical={"town": ["Oslo", "Graz"]}))


def test_a_level_with_no_weight_does_not_exist(towns):
    X = towns[["x", "town"]].astype({"town": "category"})
    model = fastlin.LinearRegression().fit(X, towns.y, towns.town != "Bern")
    assert model.categories_ == {"town": ["Graz", "Oslo"]}


def test_intervals_are_named_as_pandas_names_them(towns):
    model = fastlin.Ridge().fit(pd.DataFrame({"n": pd.cut(towns.n, [0, 5, 10])}), towns.y)
    assert list(model.term_names_) == ["n[(0, 5]]", "n[(5, 10]]"]


def test_a_folder_as_spark_writes_it(towns, tmp_path):
    pq.write_to_dataset(pa.table(towns.replace("Oslo", "Oslo/East")), tmp_path / "t", ["town", "n"])
    (tmp_path / "t" / "_SUCCESS").touch()
    (tmp_path / "t" / "._SUCCESS.crc").write_bytes(b"crc")
    expected = fastlin.Ridge().fit(fastlin.scan(towns, "y", categorical="town"))
    for source in (tmp_path / "t", tmp_path / "t" / "*", tmp_path / "t" / "**" / "*.parquet"):
        assert_fit(fastlin.Ridge().fit(fastlin.scan(source, "y", categorical="town")), expected)


def test_predicting_from_folder_names_alone(towns, tmp_path):
    pq.write_to_dataset(pa.table(towns), tmp_path, ["town"])
    scan = fastlin.scan(tmp_path, "y", ["town"], categorical="town")
    predicted = fastlin.LinearRegression().fit(scan).predict(scan)
    np.testing.assert_allclose(predicted[::200], towns.groupby("town").y.mean())


def test_errors_name_the_file_and_column(towns, tmp_path):
    first, second = tmp_path / "1.parquet", tmp_path / "2.parquet"
    towns.drop(columns="town").to_parquet(first)
    for table, message in [
        (towns[["x", "y"]], "2.parquet: there is no column 'n'"),
        (towns, "2.parquet: the earlier data had no column 'town'"),
        (
            towns.drop(columns="town").assign(n="12 kg"),
            "2.parquet, row 0, column 'n': '12 kg'.*categorical",
        ),
        (
            towns.drop(columns="town").assign(n=pd.Timestamp("2020-01-02")),
            "2.parquet, row 0, column 'n': '2020-01-02",
        ),
    ]:
        table.to_parquet(second)
        with pytest.raises(fastlin.DataError, match=message):
            fastlin.Ridge().fit(fastlin.scan(tmp_path, "y"))
    second.write_bytes(first.read_bytes()[:-50])
    with pytest.raises(fastlin.DataError, match="2.parquet.*truncated"):
        fastlin.Ridge().fit(fastlin.scan([first, second], "y"))
    with pytest.raises(fastlin.DataError, match=r"no data file matches.*\*.csv"):
        fastlin.scan(tmp_path / "*.csv", "y")


def test_flights_from_gzip_and_from_monthly_files(tmp_path):
    path, categorical = reference.path("flights.csv.gz"), ["carrier", "origin"]
    for month, part in pd.read_csv(path).groupby("month"):
        part.to_parquet(tmp_path / f"{month}.parquet")
    for source in (path, tmp_path / "*.parquet"):
        scan = fastlin.scan(
            source,
            "arr_delay",
            reference.FLIGHT_FEATURES + categorical,
            categorical=categorical,
            missing="drop",
        )
        model = fastlin.LinearRegression().fit(scan)
        assert model.r2_ == pytest.approx(0.8824368815, abs=5e-11)
        assert (model.n_samples_seen_, model.n_samples_dropped_) == (327_346, 9_430)


class Wrapper:
    """An iterable that hides an iterator, as a progress bar does."""

    def __init__(self, items):
        self.items = iter(items)

    def __iter__(self):
        yield from self.items


SEVERAL_PASSES = [
    fastlin.GDRegressor(),
    fastlin.GDRegressor(learning_rate=1e-6),
    fastlin.RidgeCV(cv="loo"),
]


@pytest.mark.parametrize("model", SEVERAL_PASSES, ids=repr)
def test_a_later_pass_must_have_the_rows_of_the_first(model, frame):
    with pytest.raises(fastlin.DataError, match="read already"):
        model.fit(fastlin.scan(Wrapper([frame]), "y"))
    lengths = iter([500, *[400] * 9])
    with pytest.raises(fastlin.DataError, match="from 500 rows to 400"):
        model.fit(fastlin.scan(lambda: [frame[: next(lengths)]], "y"))


def test_a_spent_wrapper_predicts_nothing_silently(frame):
    scan = fastlin.scan(Wrapper([frame]), "y")
    with pytest.raises(fastlin.DataError, match="read already"):
        fastlin.Ridge().fit(scan).predict(scan)


@pytest.mark.parametrize("kind", ["lazy", "duckdb"])
def test_a_query_that_fails_late_is_not_taken_to_have_ended(kind):
    texts = pl.DataFrame({"x": ["1"] * 400_000 + ["one"], "y": 1.0})
    query = texts.lazy().cast({"x": pl.Float64})
    if kind == "duckdb":
        query = duckdb.connect().from_arrow(texts.to_arrow()).project("x::double x, y")
    with pytest.raises(Exception, match="one"):
        fastlin.Ridge().fit(fastlin.scan(query, "y"))


def test_a_duckdb_that_can_lose_rows_is_refused(frame, monkeypatch):
    query = SOURCES["duckdb"](frame, None)
    monkeypatch.setattr(duckdb, "__version__", "1.5.6")
    with pytest.raises(fastlin.DataError, match="1.5.6 can end a stream.*pip install"):
        fastlin.Ridge().fit(fastlin.scan(query, "y"))
