import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastlin
from fastlin.cli import main


@pytest.fixture
def run(data, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame(data[0], columns=list("abcd")).assign(y=data[1]).to_csv("data.csv", index=False)

    def run(command):
        return main(command.split()), *capfd.readouterr()

    return run


@pytest.mark.parametrize(
    ("options", "model"),
    [
        ("", fastlin.LinearRegression()),
        ("--alpha 9 --degree 2 --standardize", fastlin.Ridge(9, degree=2, standardize=True)),
        ("--cv 4 --degree 1 2", fastlin.RidgeCV(cv=4, degree=[1, 2])),
        ("--solver gd --no-intercept", fastlin.LinearRegression(fit_intercept=False)),
    ],
)
def test_json_holds_the_fit(options, model, run, data):
    status, out, err = run(f"fit data.csv --target y --json {options}")
    result, model = json.loads(out), model.fit(*data)
    assert (status, err, result["rows"]) == (0, "", 500)
    found = [result["intercept"], result["r2"], *result["coefficients"].values()]
    np.testing.assert_allclose(found, [model.intercept_, model.r2_, *model.coef_], rtol=1e-6)


def test_several_targets(run):
    result = json.loads(run("fit data.csv --target y d --json")[1])
    assert (list(result["coefficients"]), list(result["coefficients"]["d"])) == (
        ["y", "d"],
        ["a", "b", "c"],
    )


@pytest.mark.parametrize(("name", "read"), [("p.csv", pd.read_csv), ("p.parquet", pd.read_parquet)])
def test_fit_predict_and_score(name, read, run, data):
    assert "stderr" in run("fit data.csv --target y --cov-type HC1 --output m.npz")[1]
    Path("new.csv").write_text("d,c,b,a\n1,2,3,4\n1,NA,3,4\n")
    model = fastlin.load("m.npz")
    assert run(f"predict m.npz new.csv --missing drop --output {name}") == (0, "", "")
    np.testing.assert_allclose(read(name).prediction, [model.predict([[4, 3, 2, 1]])[0], np.nan])
    assert json.loads(run("score m.npz data.csv --json")[1])["r2"] == pytest.approx(model.r2_)
    before = Path(name).read_bytes()
    assert run(f"predict m.npz data.csv new.csv --output {name}")[0] == 1
    assert Path(name).read_bytes() == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("fit data.csv --target yy", "Did you mean 'y'"),
        ("fit none.csv --target y", "no data file matches"),
        ("fit gaps.csv --target y", "pass --missing 'drop'"),
        ("fit data.csv --target y --alpha -1", "alpha"),
        ("fit data.csv --target y --degree 1 2", "need --cv"),
        ("fit data.csv --target y --output ./data.csv", "would overwrite the input"),
        ("predict m.npz *.csv --output gaps.csv", "would overwrite the input"),
        ("predict data.csv data.csv", "not a fastlin model"),
        ("score none.npz data.csv", "none.npz"),
    ],
)
def test_bad_input_prints_one_line(command, message, run):
    Path("gaps.csv").write_text("a,y\n1,\n")
    fastlin.Ridge().fit([[0], [1]], [0, 1]).save("m.npz")
    status, out, err = run(command)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err


def test_help_and_usage_errors():
    def run(*args):
        return subprocess.run(
            [sys.executable, "-m", "fastlin", *args], capture_output=True, text=True
        )

    assert "examples:" in run("fit", "--help").stdout
    result = run("fit", "data.csv")
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)


def test_an_option_given_twice_drops_nothing(run):
    result = json.loads(run("fit data.csv --target y --features a --features c b --json")[1])
    assert list(result["coefficients"]) == ["a", "c", "b"]
    with pytest.raises(SystemExit, match="2"):
        run("fit data.csv --target y --weight a --weight b")


def test_advice_is_spelt_for_the_shell_and_works(run):
    Path("text.csv").write_text("x,it's day,town,y\n1,2020-01-02,p,1\n2,2020-01-03,q,2\n4,,p,2\n")
    advice = re.findall(r"pass (--.*?')(?:\.|$)", run("fit text.csv --target y")[2], re.MULTILINE)
    options = shlex.split(" ".join(advice))
    assert options == ["--exclude", "it's day", "--categorical", "town"]
    assert main(["fit", "text.csv", "--target", "y", *options]) == 0


def test_a_row_with_no_cluster_is_dropped_from_the_fit_too(run):
    frame = pd.read_csv("data.csv").assign(firm=[np.nan, *np.arange(499) % 9])
    frame.to_csv("firms.csv", index=False)
    command = "fit firms.csv --target y --exclude firm --cluster firm --missing drop --json"
    result, kept = json.loads(run(command)[1]), frame.dropna()
    X = kept[list("abcd")]
    expected = fastlin.LinearRegression().fit(X, kept.y).summary(X, kept.y, cluster=kept.firm)
    assert (result["rows"], result["stderr"]["a"]) == (499, pytest.approx(expected.stderr[1]))
