"""The examples in the docs and docstrings run, and imports point one way."""

import ast
import doctest
import importlib
import pkgutil
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest

import fastlin

ROOT = Path(__file__).parents[1]
MODULES = [
    m.name
    for m in pkgutil.walk_packages(fastlin.__path__, "fastlin.")
    if not m.name.endswith("__main__")
]
LAYERS = (
    "errors kernels runtime linalg sources typing design stats model solvers selection inference "
    "storage parameters requests metrics moments many estimators loading fastlin plot cli __main__"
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


@pytest.mark.parametrize(
    "page", ["README.md", "docs/tutorial.md", "docs/categories.md", "docs/solvers.md"]
)
def test_pages(page):
    result = doctest.testfile(str(ROOT / page), module_relative=False, encoding="utf-8")
    assert result.attempted > 3
    assert result.failed == 0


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
