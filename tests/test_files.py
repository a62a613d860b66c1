"""Finding files, and the formats and folders that other libraries write."""

import os
import subprocess
import sys
import zipfile

import dask.dataframe as dd
import deltalake
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import fastlin
from fastlin.kernels import tuning
from tests.reference import assert_fit


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame({"x": rng.normal(size=240), "k": np.arange(240) // 20})
    return frame.assign(y=2 * frame.x + frame.k + rng.normal(size=240))


def fit(source, *features, **options):
    return fastlin.Ridge().fit(fastlin.scan(source, "y", features or None, **options))


WRITERS = {
    "a.csv.zip": pd.DataFrame.to_csv,
    "a.csv.xz": pd.DataFrame.to_csv,
    "a.CSV.BZ2": lambda f, p: f.to_csv(p, compression="bz2"),
    "a.jsonl": lambda f, p: pl.from_pandas(f).write_ndjson(p),
    "a.json.gz": lambda f, p: f.to_json(p, orient="records", lines=True, double_precision=15),
    "a.xlsx": pd.DataFrame.to_excel,
    "a.dta": pd.DataFrame.to_stata,
    "a.parquet": pd.DataFrame.to_parquet,
    "a.feather": pd.DataFrame.to_feather,
    "a.txt": lambda f, p: p.write_text(f.to_string(float_format=str)),
    "a.dat": lambda f, p: np.savetxt(p, f, header="x k y"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_as_its_library_writes_it(name, frame, tmp_path):
    WRITERS[name](frame, tmp_path / name)
    model = fit(tmp_path / name)
    assert list(model.term_names_) == ["x", "k"]
    assert_fit(model, fit(frame), 1e-13)
    assert_fit(fit(tmp_path / name, n_rows=50), fit(frame[:50]), 1e-13)


@pytest.mark.parametrize(
    ("name", "module", "package"),
    [("a.xlsx", "python_calamine", "python-calamine"), ("a.dta", "pandas", "pandas")],
)
def test_a_missing_package_is_named(name, module, package, frame, tmp_path, monkeypatch):
    WRITERS[name](frame, tmp_path / name)
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(fastlin.DataError, match=f"pip install {package}"):
        fit(tmp_path / name)


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in ("a.txt", "a.dat")])
def test_a_truncated_file_is_refused(name, frame, tmp_path):
    WRITERS[name](frame, tmp_path / name)
    os.truncate(tmp_path / name, (tmp_path / name).stat().st_size // 2)
    with pytest.raises(fastlin.DataError, match=name):
        fit(tmp_path / name)


@pytest.mark.parametrize("write", [pd.DataFrame.to_pickle, lambda f, p: np.save(p, f.to_numpy())])
def test_an_unknown_format_is_neither_printed_nor_called_damaged(write, frame, tmp_path):
    write(frame, tmp_path / "a.npy")
    with pytest.raises(fastlin.DataError, match="is not text, Parquet or Arrow") as caught:
        fit(tmp_path / "a.npy")
    assert str(caught.value).isprintable()


def test_a_zip_must_hold_one_table(frame, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", frame.to_csv())
        archive.writestr("__MACOSX/._a.csv", b"\0")
    assert_fit(fit(tmp_path / "a.zip"), fit(frame))
    with zipfile.ZipFile(tmp_path / "a.zip", "a") as archive:
        archive.writestr("b.csv", frame.to_csv())
    with pytest.raises(fastlin.DataError, match="2 files, not one: 'a.csv', 'b.csv'"):
        fit(tmp_path / "a.zip")


def test_a_workbook_with_titles_notes_and_other_sheets(frame, tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx", "openpyxl") as book:
        pd.DataFrame({"About": ["y is made up"]}).to_excel(book, sheet_name="Notes")
        frame.to_excel(book, sheet_name="2020", startrow=2, startcol=1, index=False)
        book.sheets["2020"]["A1"] = "Table 1"
        book.sheets["2020"]["B246"] = "Source: nowhere"
    assert_fit(fit(tmp_path / "a.xlsx"), fit(frame), 1e-13)
    with pd.ExcelWriter(tmp_path / "a.xlsx", "openpyxl", mode="a") as book:
        frame[:50].to_excel(book, sheet_name="2021")
    with pytest.raises(fastlin.DataError, match="'2020', '2021' all have the columns.*sheet="):
        fit(tmp_path / "a.xlsx")
    assert fit(tmp_path / "a.xlsx", sheet="2021").n_samples_seen_ == 50


def test_json_lines_may_change_type_and_leave_keys_out(tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "TEXT_BYTES", 40)
    lines = ['{"x": 1, "y": 2}'] * 9 + ['{"y": 4}'] * 9 + ['{"y": 1, "x": 0.5}']
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    moments = fastlin.Moments().update(fastlin.scan(tmp_path / "a.jsonl", "y", missing="drop"))
    assert (moments.n_samples, moments.xty[0]) == (10, 18.5)


@pytest.mark.parametrize("pattern", ["", "*.parquet"])
def test_what_dask_wrote_is_read_in_order_and_without_its_index(pattern, frame, tmp_path):
    dd.from_pandas(frame, 12).to_parquet(tmp_path)
    model = fit(tmp_path / pattern)
    assert list(model.term_names_) == ["x", "k"]
    np.testing.assert_array_equal(
        model.predict(fastlin.scan(tmp_path / pattern)), model.predict(frame)
    )
    assert list(fit(pl.scan_parquet(tmp_path)).term_names_) == ["x", "k"]


@pytest.mark.parametrize("name", ["a.parquet", "a.feather"])
def test_a_named_index_is_a_feature_only_if_asked_for(name, frame, tmp_path):
    WRITERS[name](frame.set_index("k"), tmp_path / name)
    assert list(fit(tmp_path / name).term_names_) == ["x"]
    assert_fit(fit(tmp_path / name, "x", "k"), fit(frame))


def test_partition_columns_however_the_files_are_named(frame, tmp_path):
    root = tmp_path / "run=1" / "table"
    root.parent.mkdir()
    query = duckdb.connect().from_df(frame.rename(columns={"k": "my k"}))
    query.write_parquet(str(root), partition_by=["my k"])
    by_partition = sum(fastlin.Moments().update(fastlin.scan(part, "y")) for part in root.iterdir())
    for data in [fastlin.scan(root, "y"), fastlin.scan(list(root.glob("*/*")), "y"), by_partition]:
        model = fastlin.Ridge().fit(data)
        assert list(model.term_names_) == ["x", "my k"]
        assert_fit(model, fit(frame))


def test_each_file_counts_once_and_links_are_followed(frame, tmp_path):
    root = tmp_path / "table"
    pq.write_to_dataset(pa.table(frame), root, ["k"])
    (root / "k=3").rename(tmp_path / "archive")
    (root / "k=3").symlink_to(tmp_path / "archive")
    (root / "current").symlink_to(root / "k=11")
    (root / "k=0" / "loop").symlink_to(root)
    for source in (root, [root / "k=1*", root / "k=*" / "*.parquet"]):
        assert_fit(fit(source), fit(frame))
    (tmp_path / "archive").rename(tmp_path / "gone")
    with pytest.raises(fastlin.DataError, match="k=3: cannot be read"):
        fit(root)


@pytest.mark.parametrize("pattern", ["", "*/*.parquet", "**/*.parquet"])
def test_an_unreadable_folder_is_refused(pattern, frame, tmp_path, monkeypatch):
    pq.write_to_dataset(pa.table(frame), tmp_path, ["k"])

    def guarded(list_folder):  # permissions would not stop root
        def listing(path):
            if str(path).rstrip("/").endswith("k=3"):
                raise PermissionError(13, "Permission denied", str(path))
            return list_folder(path)

        return listing

    for name in ("scandir", "listdir"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))
    with pytest.raises(fastlin.DataError, match="k=3: cannot be read: Permission denied"):
        fit(tmp_path / pattern)


def test_a_delta_table_without_its_removed_rows(frame, tmp_path):
    deltalake.write_deltalake(tmp_path, frame.assign(y=0.0), partition_by="k")
    deltalake.write_deltalake(tmp_path, frame, partition_by="k", mode="overwrite")
    deltalake.DeltaTable(tmp_path).delete("x > 1")
    assert_fit(fit(tmp_path), fit(frame[frame.x <= 1]))
    for part in ("k=1", "*/*.parquet"):
        with pytest.raises(fastlin.DataError, match="Delta Lake table.*Name that folder"):
            fit(tmp_path / part)


@pytest.mark.parametrize("part", ["", "data", "data/*.parquet"])
@pytest.mark.parametrize(
    ("marker", "kind"),
    [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")],
)
def test_other_table_formats_are_refused_by_name(marker, kind, part, frame, tmp_path):
    for path in (tmp_path / marker, tmp_path / "data" / "a.parquet"):
        path.parent.mkdir()
        frame.to_parquet(path)
    with pytest.raises(fastlin.DataError, match=f"Apache {kind} table"):
        fit(tmp_path / part)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_of_numbers_is_fitted_without_importing_pandas(frame, tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    getattr(frame, f"to_{suffix}")(path, index=False)
    code = (
        "import sys, fastlin; fastlin.Ridge().fit(fastlin.scan(sys.argv[1], 'y')); "
        "print('pandas' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True) == "False\n"
