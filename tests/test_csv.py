"""CSV files as people save them give the clean file's result, or an error that names the cause."""

import csv
import gzip
import io
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlin
from fastlin.kernels import tuning
from fastlin.runtime import fork
from tests.reference import assert_fit

CLEAN = "a,b,y\n1.5,10,3\n2.25,1225000,5\n-3,30,4.5\n4,7,1\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
ROWS = CLEAN.splitlines()[1:]
VALUES = np.array([[1.5, 10, 3], [2.25, 1225000, 5], [-3, 30, 4.5], [4, 7, 1]])


@pytest.fixture
def read(tmp_path):
    def read(text, name="data.csv", features=("a", "b"), **options):
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return fastlin.Moments().update(fastlin.scan(tmp_path / name, "y", features, **options))

    return read


def each_line(change, text=CLEAN):
    return "".join(change(line) + "\n" for line in text.splitlines())


SAME = {
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": each_line(lambda line: '"' + line.replace(";", '","') + '"', EUROPEAN),
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last newline": CLEAN[:-1],
    "titles": 'y\nSales, "by year\n\nsep=,\n' + CLEAN,
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n \n"),
    "empty columns and rows": each_line(lambda line: line + ",,") + ",,,,\n,,,,\n",
    "trailing separator on rows only": CLEAN.replace("\n", ",\n").replace("y,", "y"),
    "padded": each_line(lambda line: " " + line.replace(",", " ,  ") + " "),
    "quoted": each_line(lambda line: '"' + line.replace(",", '","') + '"'),
    "padded and quoted": each_line(lambda line: ' "' + line.replace(",", '" , "') + '" '),
    "exponent": CLEAN.replace("1225000", "1.225e+006"),
    "thousands": CLEAN.replace("1225000", '"1,225,000"'),
    "european thousands": EUROPEAN.replace("1225000", "1.225.000"),
    "windows-1252": each_line(lambda line: line + ",Café").encode("cp1252"),
    "aligned with spaces": each_line(lambda line: "".join(f"{x:>9}" for x in line.split(","))),
    "aligned with tabs": each_line(
        lambda line: "".join(x + "\t" * (2 - len(x) // 4) for x in line.split(","))
    ),
    "single spaces": "y on a b\n\n" + CLEAN.replace(",", " "),
    "aligned, with labels": each_line(lambda line: "New York  " + line.replace(",", "  ")),
    "R's row names": '"a","b","y"\n' + "".join(f'"{9 - k}",{row}\n' for k, row in enumerate(ROWS)),
    "R's write.table": '"a" "b" "y"\n'
    + "".join(f'"r {k}" {row}\n' for k, row in enumerate(ROWS)).replace(",", " "),
    "notes": CLEAN + '\nSource: the 5" ruler, 2020\n* Made up\n(4 rows)',
    "padded notes": CLEAN + ",,\nAll figures are made up,,\n",
    "currency": CLEAN.replace("1225000", '"$1,225,000"').replace("-3", "-€3").replace(",7", ",7 $"),
    "accounting": CLEAN.replace("-3", "(3.00)"),
    "trailing minus": CLEAN.replace("-3", "3-"),
    "percent": "a,b,y\n150%,10,3\n225 %,1225000,5\n-300%,30,4.5\n400%,7,1\n",
    "spaces in thousands": EUROPEAN.replace("1225000", "1 225\u202f000,0"),
    "apostrophes": CLEAN.replace("1225000", "1'225'000"),
    "starts like zlib": each_line(lambda line: "x^2," + line),
    "quoted text": each_line(lambda line: '"x, ""y""\nz",' + line),
}


@pytest.mark.parametrize("variant", SAME)
def test_same_as_the_clean_file(variant, read):
    moments = read(SAME[variant])
    assert moments.n_samples == 4
    np.testing.assert_array_equal(moments.xtx, VALUES[:, :2].T @ VALUES[:, :2])
    np.testing.assert_array_equal(moments.xty, VALUES[:, :2].T @ VALUES[:, 2])


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (CLEAN.split("\n", 1)[1], {"names": ["a", "b", "y"]}),
        (EUROPEAN.split("\n", 1)[1], {"names": ["a", "b", "y"]}),
        (CLEAN.replace("a,b,y", "p,q,r"), {"names": ["a", "b", "y"]}),
        (CLEAN.replace(",", ":"), {"separator": ":"}),
        ("".join(f"  {row}\n" for row in ROWS).replace(",", "   "), {"names": ["a", "b", "y"]}),
        ("Title\n" + CLEAN.replace("a,b,y", ",p,p"), {"names": ["a", "b", "y"]}),
        (CLEAN.replace("a,b,y", "1995,2005,2015"), {"names": ["a", "b", "y"], "header": True}),
        (CLEAN.replace(",", " ") + "1  1\n", {"separator": " ", "missing": "drop"}),
        (CLEAN + "\nOther,figures\n1,2\n", {"n_rows": 4}),
        (CLEAN + "   -999.00,1,1\n1,-999,1\n", {"na_values": "-999.00", "missing": "drop"}),
        (CLEAN.replace("1225000", "1 225 000"), {"thousands": " "}),
        (EUROPEAN + "1;-200,0;1\n", {"na_values": [-200], "missing": "drop"}),
        (
            CLEAN + "".join(f"1,{gap},1\n" for gap in ["NA", "N/A", "NULL", "?", "", " NA ", '""']),
            {"missing": "drop"},
        ),
        (gzip.compress(CLEAN.encode(), mtime=0), {"name": "data.csv.gz"}),
    ],
)
def test_options_settle_it(text, options, read):
    np.testing.assert_array_equal(read(text, **options).xty, VALUES[:, :2].T @ VALUES[:, 2])


BROKEN = {
    "line 2, column 'a': '1,234'.*decimal=.*thousands=": 'a,b,y\n"1,234",1,1\n5,2,2\n',
    "line 3, column 'b': '1.234'.*decimal=": "a;b;y\n1;1;1\n5;1.234;2\n",
    "line [23], column .[ab].: .(1,5|2.5).*decimal=": "a;b;y\n1,5;1;1\n5;2.5;2\n",
    "line 7, column 'b': '12 kg' is not a number": CLEAN + "\n1,12 kg,1\n",
    "line 2, column 'a': '2020-01-02'.*categorical": "a,b,y\n2020-01-02,1,1\n",
    "line 6, column 'b'.*missing='drop'": CLEAN + "1,NA,1\n",
    "line 6, column 'a'.*infinite": CLEAN + "inf,1,1\n",
    "line 3: the row is ragged, with 2 fields": "a,b,y\n1,2,3\n1,2\n1,2,3,4\n",
    "line 2: the row is ragged, with 4 fields": "a,b,y\n1,5,2,3\n",
    "line 6: the row is ragged.*truncated": CLEAN + "1,2",
    "line 3: a quote is unclosed": 'a,b,y,t\n1,2,3,x\n1,2,3,"x\n1,2,3,x\n',
    "line 2: field 4 has an unclosed or stray quote": 'a,b,y,t\n1,2,3,5" nail\n1,2,3,6" nail\n',
    "line 7: the row is ragged.*n_rows=4": CLEAN + "\nYearly\n" + CLEAN,
    "line 7: this is not a row.*n_rows=4": CLEAN + "\nYearly,,\n" + CLEAN,
    "line 6: this is not a row.*n_rows=4": CLEAN + CLEAN,
    "line 4: .* labelled as a total.*n_rows=2": "t,a,b,y\np,1,1,1\nq,2,3,4\nTotal,3,4,5",
    "line 3: the row is ragged.*truncated": "t,a,b,y\nNew York,1,2,3\nNew Yo",
    "line 3, column 'a': the column mixes": "a,b,y\n$1,1,1\n€1,1,1\n",
    "line 2 has the names, but looks like a row of data": "A,B,Y,t\n1,2,3,y\n",
    "line 3, column 'a': '20' has no percent sign": "a,b,y\n10%,1,1\n20,1,1\n",
    "line 6, column 'a': 'u'.*na_values.*n_rows=4": CLEAN + "u,v,w\n1,2,3\n",
    "no header.*names=": "1,2,3\n4,5,6\n",
    "there are no rows": "a,b,y\n",
    "the file is empty": "",
    "duplicate column names: 'a'": "a,b,a,y\n1,2,3,4\n",
    "no column 'y'. Did you mean 'Y'": CLEAN.replace("y", "Y"),
    "encoding='utf-16'": CLEAN.encode("utf-16"),
    "separator=": CLEAN.replace(",", ":"),
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_file_names_the_cause(message, read):
    with pytest.raises(fastlin.DataError, match=f"data.csv.*{message}"):
        read(BROKEN[message])


def test_a_truncated_archive(read):
    with pytest.raises(fastlin.DataError, match="data.csv.gz.*truncated"):
        read(gzip.compress((CLEAN + "1,2,3\n" * 999).encode())[:-12], "data.csv.gz")


def test_labels_in_another_encoding(read):
    text = "a,b,y\n1,Café,1\n2,Cafè,2\n".encode("cp1252")
    with pytest.raises(fastlin.DataError, match="line 2, column 'b'.*encoding="):
        read(text, categorical="b")
    assert read(text, categorical="b", encoding="cp1252").term_names == ["a", "b[Cafè]", "b[Café]"]


@pytest.mark.parametrize("last", ["2.6,1,1", '"2,6",1,1'])
def test_integers_that_turn_out_not_to_be(last, read):
    moments = read("a,b,y\n" + "1,1,1\n" * 300_000 + last)
    assert moments.xty[0] == pytest.approx(300_002.6, rel=1e-15)


def test_late_evidence_against_earlier_points_is_an_error(read):
    with pytest.raises(fastlin.DataError, match="line 300002, column 'a': '2,6'"):
        read("a\tb\ty\n" + "1.234\t1\t1\n" * 300_000 + "2,6\t1\t1\n")


@given(
    st.lists(
        st.tuples(st.integers(-999, 999), st.text(',;"\n\r \tx|', max_size=6)),
        min_size=1,
        max_size=60,
    ),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.integers(90, 200),
)
def test_what_a_csv_writer_wrote_is_read_across_block_edges(
    tmp_path_factory, rows, separator, quoting, block
):
    text, path = io.StringIO(), tmp_path_factory.mktemp("csv") / "data.csv"
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(
        [("t", "a", "y", "u"), *((t, a, 1, t) for a, t in rows)]
    )
    path.write_bytes(text.getvalue().encode())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "FIRST_TEXT_BYTES", block)
        patch.setattr(tuning, "TEXT_BYTES", block)
        moments = fastlin.Moments().update(fastlin.scan(path, "y", ["a"]))
    assert (moments.n_samples, moments.xty[0]) == (len(rows), sum(a for a, _ in rows))


@given(
    st.lists(
        st.sampled_from(
            [
                b"y",
                b"a",
                b"1",
                b"2.5",
                b",",
                b",",
                b";",
                b"\n",
                b"\n",
                b"\r",
                b'"',
                b" ",
                b"\xff",
                b"\0",
                b"a,y\n",
                b"1,2\n",
            ]
        ),
        max_size=25,
    )
)
def test_any_bytes_give_a_result_or_a_data_error(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    path.write_bytes(b"".join(pieces))
    try:
        outcome = fastlin.Moments().update(fastlin.scan(path, "y")).n_samples > 0
    except fastlin.DataError as error:
        outcome = "data.csv" in str(error)
    assert outcome


def scan_of(text, folder, target="y", **options):
    (folder / "data.csv").write_text(text)
    return fastlin.scan(folder / "data.csv", target, **options)


@pytest.mark.parametrize("first", ["4.5,2,7.5", "4.5,3,7.5"])
def test_a_row_of_data_is_not_taken_for_the_header(first, tmp_path):
    with pytest.raises(fastlin.DataError, match="looks like a row of data.*names="):
        fastlin.Moments().update(scan_of(f"{first}\n6.5,2,9.75\n1,5,3\n", tmp_path, "2"))


@pytest.mark.parametrize("header", ["place,1995,2015", ",0,1"])
def test_a_header_of_numbers_is_not_taken_for_data(header, tmp_path):
    text = f"{header}\np,1.5,3.5\nq,2.5,4.5\n"
    assert (
        fastlin.Moments()
        .update(scan_of(text, tmp_path, header.split(",")[2], exclude=header.split(",")[0] or ()))
        .xty[0]
        == 16.5
    )
    with pytest.raises(fastlin.DataError, match="could be a header or a row.*header=True"):
        fastlin.Moments().update(scan_of(text, tmp_path, names=["t", "x", "y"], features=["x"]))


def test_a_repeated_header_of_years_is_a_second_table(tmp_path):
    text = "place,1995,2015\np,1.5,3.5\nq,2.5,4.5\n"
    with pytest.raises(fastlin.DataError, match="line 4.*n_rows=2"):
        fastlin.Moments().update(scan_of(text * 2, tmp_path, "2015", features=["1995"]))


def test_a_name_may_be_given_with_its_padding(tmp_path):
    assert fastlin.Moments().update(scan_of("x,y \n2,3\n", tmp_path, "y ")).xty[0] == 6


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("columns", [["a"], ["a", "b"], ["a", "c"]])
def test_an_empty_row_keeps_its_place_among_the_predictions(columns, library, missing, tmp_path):
    values = {"a": [1.0, 3, 4], "b": [0.0, 1, 5], "c": ["p", "q", "p"]}
    whole = pd.DataFrame(values).astype({"c": "category"})[columns]
    model = fastlin.Ridge().fit(whole, [1, 2, 4])
    gappy = library.DataFrame(
        {name: [None, values[name][0], None, None, *values[name][1:]] for name in columns}
    )
    text = gappy.write_csv() if library is pl else gappy.to_csv(index=False)
    predicted = model.predict(scan_of(text, tmp_path, None, missing=missing))
    np.testing.assert_array_equal(predicted, np.insert(model.predict(whole), [0, 1, 1], np.nan))


REGIONS = "x,region,y\n1,NA,1\nNA,EU,2\n2,EU,4\n3,,8\n4,N/A,16\n"


@pytest.mark.parametrize(
    ("text", "options", "levels"),
    [
        (REGIONS, {}, ["EU"]),
        (REGIONS, {"categorical": {"region": ["NA", "EU"]}}, ["NA", "EU"]),
        (REGIONS, {"keep_default_na": False}, ["EU", "N/A", "NA"]),
        (REGIONS, {"keep_default_na": False, "na_values": "N/A"}, ["EU", "NA"]),
        (REGIONS.replace("1,NA", '1,"NA"') + "5,NA,32\n", {}, ["EU", "NA"]),
    ],
)
def test_na_is_a_level_if_declared_quoted_or_kept(text, options, levels, tmp_path, monkeypatch):
    monkeypatch.setattr(tuning, "FIRST_TEXT_BYTES", 40)
    monkeypatch.setattr(tuning, "TEXT_BYTES", 60)
    text += text.partition("\n")[2] * 9
    scan = scan_of(text, tmp_path, **{"categorical": "region", "missing": "drop", **options})
    model = fastlin.Ridge().fit(scan)
    assert (model.categories_["region"], model.n_samples_seen_) == (levels, 10 * len(levels))


def test_na_is_a_level_once_fitted_unless_the_file_quotes_its_labels(tmp_path):
    X = pd.DataFrame({"region": pd.Categorical(["NA", "EU"]), "x": [1.0, 2.0]})
    model = fastlin.Ridge().fit(X, [0, 1])
    bare = scan_of("region,x\nNA,1\nEU,2\n", tmp_path, None)
    np.testing.assert_array_equal(model.predict(bare), model.predict(X))
    as_in_r = scan_of('"region","x"\n"NA",1\n"EU",2\nNA,1\n', tmp_path, None, missing="drop")
    np.testing.assert_array_equal(model.predict(as_in_r), [*model.predict(X), np.nan])
    with pytest.raises(fastlin.DataError, match="line 2.*'NA' is read as missing.*keep_default_na"):
        model.fit(scan_of("region,y\nNA,1\nEU,2\n", tmp_path, categorical="region"))


@pytest.mark.parametrize("order", [1, -1])
def test_files_may_differ_in_their_decimal_mark_only_if_each_proves_its_own(order, tmp_path):
    paths = [tmp_path / "comma.tsv", tmp_path / "point.tsv"][::order]
    (tmp_path / "comma.tsv").write_text("x\ty\n1.200\t1\n0,5\t1\n")
    (tmp_path / "point.tsv").write_text("x\ty\n1.5\t1\n")
    assert fastlin.Moments().update(fastlin.scan(paths, "y")).xty[0] == 1202
    (tmp_path / "point.tsv").write_text("x\ty\n1.000\t1\n")
    with pytest.raises(
        fastlin.DataError, match="point.tsv.*comma.tsv has decimal commas.*decimal=','"
    ):
        fastlin.Moments().update(fastlin.scan(paths, "y"))
    assert fastlin.Moments().update(fastlin.scan(paths, "y", decimal=",")).xty[0] == 2200.5


@pytest.mark.parametrize("variant", SAME)
def test_arrow_reads_what_polars_does(variant, read, monkeypatch):
    monkeypatch.setattr(fork, "_inherited_polars", True)
    np.testing.assert_array_equal(read(SAME[variant]).xty, VALUES[:, :2].T @ VALUES[:, 2])


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork and /proc")
@pytest.mark.parametrize("parent", ["polars.read_csv(path)", "fit()"])
def test_a_fit_after_fork(parent, tmp_path):
    (tmp_path / "data.csv").write_text(CLEAN)
    code = f"""
import multiprocessing, sys, polars
path = sys.argv[1]
frame = polars.read_csv(path)
def fit():
    import fastlin
    scans = [fastlin.scan(source, "y") for source in (path, frame)]
    return [fastlin.Ridge().fit(scan).n_samples_seen_ for scan in scans]
{parent}
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(fit).get(100))
"""
    command = [sys.executable, "-c", code, tmp_path / "data.csv"]
    assert subprocess.check_output(command, text=True) == "[4, 4]\n"


def test_dollars_in_thousands_need_no_other_evidence(tmp_path):
    assert fastlin.Moments().update(scan_of('x,y\n1,"$1,200"\n', tmp_path)).xty[0] == 1200


@given(
    names=st.lists(
        st.sampled_from(
            ["a", "b c", "2020", "x.1", "größe", "a;b", "1,5", "NA", "#", "y 2", 'say "hi"']
        ),
        min_size=1,
        max_size=4,
        unique=True,
    ),
    titles=st.lists(
        st.sampled_from(["", "Report", "y", "Source: a, b; c", "2020", "# y,a", ",,"]), max_size=3
    ),
    separator=st.sampled_from(",;\t|"),
    options=st.fixed_dictionaries(
        {
            "index": st.booleans(),
            "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_NONNUMERIC, csv.QUOTE_ALL]),
            "lineterminator": st.sampled_from(["\n", "\r\n"]),
        }
    ),
    lists_features=st.booleans(),
)
def test_any_heading_is_read_right_or_refused(
    tmp_path_factory, names, titles, separator, options, lists_features
):
    frame = pd.DataFrame(
        np.random.default_rng(0).normal(size=(12, len(names) + 1)), columns=[*names, "y"]
    )
    path = tmp_path_factory.mktemp("heading") / "rows.csv"
    above = "".join(title + options["lineterminator"] for title in titles)
    path.write_bytes((above + frame.to_csv(sep=separator, **options)).encode())
    try:
        model = fastlin.Ridge().fit(fastlin.scan(path, "y", names if lists_features else None))
    except fastlin.DataError as error:
        message = str(error)
    else:
        assert (model.term_names_.tolist(), model.n_samples_seen_) == (names, 12)
        assert_fit(model, fastlin.Ridge().fit(frame[names], frame.y))
        return
    assert "rows.csv" in message
    assert titles, message
