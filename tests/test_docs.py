"""The examples in the docs and docstrings run, and imports point one way."""

import ast
import doctest
import importlib
import inspect
import pkgutil
import re
import shlex
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest

import fastlin
from fastlin.cli import main
from fastlin.inference.summary import Summary

ROOT = Path(__file__).parents[1]
MODULES = [
    m.name
    for m in pkgutil.walk_packages(fastlin.__path__, "fastlin.")
    if not m.name.endswith("__main__")
]
LAYERS = (
    "errors kernels runtime linalg sources typing design stats model solvers selection inference "
    "storage parameters requests metrics moments many estimators loading compiling fastlin plot "
    "cli __main__"
)


@pytest.fixture(autouse=True)
def _scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def docstrings(module):
    for node in ast.walk(source_tree(module)):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
            yield ast.get_docstring(node) or ""


def source_tree(module):
    return ast.parse(Path(importlib.import_module(module).__file__).read_bytes())


def test_docstring_examples():
    parser, runner = doctest.DocTestParser(), doctest.DocTestRunner()
    for module in MODULES:
        for text in docstrings(module):
            runner.run(parser.get_doctest(text, {"fastlin": fastlin, "np": np}, module, None, 0))
    assert runner.tries > 30
    assert runner.failures == 0


def test_signatures_can_be_read():
    """Reading one evaluates its annotations, which may name what only type checkers import."""
    public = [Summary, *(getattr(fastlin, name) for name in fastlin.__all__)]
    methods = [method for each in public for _, method in inspect.getmembers(each)]
    signatures = [inspect.signature(each) for each in public + methods if inspect.isfunction(each)]
    assert len(signatures) > 100


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_pages(page, capfd):
    """Run a page's Python, and then its commands on the tables that it made."""
    text = page.read_text("utf-8")
    assert all(block.startswith(">>>") for block in re.findall(r"(?s)```python\n(.*?)```", text))
    examples = doctest.DocTestParser().get_doctest(text, {}, page.name, None, 0)
    assert doctest.DocTestRunner().run(examples, clear_globs=False).failed == 0
    for line in re.findall(r"(?m)^fastlin (?:fit|predict|score) (?:.*\\\n)*.*", text):
        arguments = shlex.split(line.replace("\\\n", ""))[1:]
        for name in arguments:
            if name.endswith(".parquet") and Path(name).stem in examples.globs:
                pd.DataFrame(examples.globs[Path(name).stem]).to_parquet(name)
        assert main(arguments) == 0


def imported_names(module):
    """Yield the full name of everything that a module imports, at any depth of its code."""
    for node in ast.walk(source_tree(module)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{module} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer(name):
    """Return a name's place among the layers. The package's own names lie just below the plots."""
    layers = LAYERS.split()
    inside = name.partition(".")[2].partition(".")[0]
    return layers.index(inside if inside in layers else "fastlin")


def test_imports_point_one_way():
    assert {module.split(".")[1] for module in MODULES} <= set(LAYERS.split())
    upward = [
        (module, name)
        for module in MODULES
        for name in imported_names(module)
        if name.split(".")[0] == "fastlin" and layer(name) > layer(module)
    ]
    assert upward == []
