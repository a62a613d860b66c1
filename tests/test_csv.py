"""CSV files as people save them give the clean file's result, or an error that names the cause."""

import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fastlin
from fastlin.kernels import tuning

CLEAN = "a,b,y\n1.5,10,3\n2.25,1225000,5\n-3,30,4.5\n4,7,1\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")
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
        (CLEAN.replace("1225000", "1 225 000"), {"thousands": " "}),
        (EUROPEAN + "1;-200,0;1\n", {"na_values": [-200], "missing": "drop"}),
        (
            CLEAN + "".join(f"1,{gap},1\n" for gap in ["NA", "N/A", "NULL", "?", "", " NA ", '""']),
            {"missing": "drop"},
        ),
        (gzip.compress(CLEAN.encode()), {"name": "data.csv.gz"}),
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
