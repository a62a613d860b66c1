"""From format 1 to format 2.

Format 1 kept one square matrix over the dense terms, every level and the targets. Each of its
records had its own `terms`, and a model's `references` were the names of columns.
"""

import ast
import contextlib
import itertools
from typing import Any

import numpy as np

from fastlin.design.polynomial import MAX_DEGREE, TermSpec
from fastlin.kernels.jit import Floats
from fastlin.sources.columns.canonical import canonical
from fastlin.storage.archive import ArrayReader, Arrays, Header


def upgrade(header: Header, read_array: ArrayReader) -> tuple[Header, ArrayReader]:
    """Return the header in format 2, and a reader that has its new arrays too."""
    converter = _Converter(read_array)
    upgraded = {**header, "version": 2, "terms": converter.terms}
    for key in ("state", "model"):
        if header.get(key):
            upgraded[key] = converter.record(_upgrade_records(header[key]))

    def read(name: str, *shape: int, dtype: str = "f8") -> Any:
        if name not in converter.arrays:
            return read_array(name, *shape, dtype=dtype)
        return np.array(converter.arrays[name], dtype, order="C").reshape(shape)

    return upgraded, read


class _Converter:
    """Gathers the terms and the new arrays of the records that it converts."""

    def __init__(self, read_array: ArrayReader) -> None:
        self.read_array = read_array
        self.terms: list[Header] = []
        self.arrays: Arrays = {}
        self.pairs: dict[str, list[Header]] = {}

    def record(self, old: Header) -> Header:
        terms = _terms(old["terms"])
        if terms not in self.terms:
            self.terms.append(terms)
        new = {**old, "terms": self.terms.index(terms)}
        spans = _spans(terms)
        if "references" in old:
            new["references"] = [spans[name].start for name in old["references"]]
            new["moments"] = old["moments"] and self.record(old["moments"])
        elif old["kind"] == "folds":
            new["folds"] = [[label, self.record(gram)] for label, gram in old["folds"]]
        elif old["kind"] == "descent":
            self.arrays["descent.factors"] = np.full(len(spans), old["weight"], np.float64)
        else:
            name = old["name"]
            if name not in self.pairs:
                self.pairs[name] = self._cut_into_blocks(name, terms, list(spans.values()))
            new |= {"margin": old["headroom"], "pairs": self.pairs[name]}
        return new

    def _cut_into_blocks(self, name: str, terms: Header, spans: list[slice]) -> list[Header]:
        n_dense = _n_dense(terms)
        n_coef = spans[-1].stop if spans else n_dense
        size = n_coef + len(terms["targets"])
        square = self.read_array(f"{name}.sums", 2, size, size)
        targets = np.arange(n_coef, size)
        self.arrays[f"{name}.xtx"] = square[:, :n_dense, :n_dense]
        self.arrays[f"{name}.xty"] = square[:, n_coef:, :n_dense]
        self.arrays[f"{name}.yty"] = square[:, targets, targets]
        for f, span in enumerate(spans):
            rows = square[:, span]
            parts = rows[:, :, :n_dense], rows[:, :, n_coef:], rows[:, :, :1]
            self.arrays[f"{name}.levels{f}"] = np.concatenate(parts, axis=2).transpose(1, 0, 2)
        records = []
        for k, (first, second) in enumerate(itertools.combinations(spans, 2)):
            block: Floats = square[:, first, second]
            occurs = block[0] != 0
            self.arrays[f"{name}.pairs{k}.counts"] = occurs.sum(axis=1)
            self.arrays[f"{name}.pairs{k}.columns"] = occurs.nonzero()[1]
            self.arrays[f"{name}.pairs{k}.sums"] = block[:, occurs]
            records.append({"transposed": False, "n_parts": 2})
        return records


def _terms(old: Header) -> Header:
    unseen = {
        name: [
            k for k, label in enumerate(old["levels"][name]) if label in old["unseen"].get(name, ())
        ]
        for name in old["fixed"]
    }
    return {
        **old,
        "auxiliary": [],
        "interactions": [],
        "absorb": [],
        "combinations": [],
        "unseen": unseen,
    }


def _n_dense(terms: Header) -> int:
    if not 1 <= terms["degree"] <= MAX_DEGREE:
        raise ValueError("its degree is not valid")
    n_numeric = len(terms["features"]) - len(terms["levels"])
    return TermSpec(terms["degree"], terms["interaction_only"]).n_monomials(n_numeric)


def _spans(terms: Header) -> dict[str, slice]:
    """Return the terms of each categorical column."""
    names = [name for name in terms["features"] if name in terms["levels"]]
    sizes = (len(terms["levels"][name]) for name in names)
    edges = itertools.pairwise(itertools.accumulate(sizes, initial=_n_dense(terms)))
    return dict(zip(names, itertools.starmap(slice, edges), strict=True))


def _upgrade_records(node: Any) -> Any:
    """Complete the records of 0.1.0, which lack keys that format 1 has gained since."""
    if isinstance(node, list):
        return [_upgrade_records(item) for item in node]
    if not isinstance(node, dict):
        return node
    if "levels" in node:
        return node if "orders" in node else _upgrade_terms(node)
    record = {key: _upgrade_records(value) for key, value in node.items()}
    if "has_training" in record and "references" not in record:
        has_references = record["fit_intercept"] and not any(record["alpha"])
        record["references"] = list(record["terms"]["levels"]) if has_references else []
    if "folds" in record and "orders" not in node["terms"]:
        labels = _respelt([label for label, _ in record["folds"]])
        record["folds"] = [[labels[k], gram] for k, (_, gram) in enumerate(record["folds"])]
    return record


def _upgrade_terms(record: Header) -> Header:
    levels = {name: _respelt(labels) for name, labels in record["levels"].items()}
    return {**record, "levels": levels, "orders": {}, "unseen": {}}


def _respelt(labels: list[Any]) -> list[Any]:
    """Return labels in the forms that data is now read in. Any that would then collide are kept."""
    floats = [label for label in labels if isinstance(label, float)]
    with np.errstate(over="ignore"):
        are_exact = all(float(np.float32(label)) == label for label in floats)
    were_float32 = are_exact and any(len(repr(label)) > 15 for label in floats)

    def respelt(label: Any) -> Any:
        if isinstance(label, float) and were_float32:
            return canonical(np.float32(label))
        if isinstance(label, str) and label.startswith(("b'", 'b"')):  # the `str` of bytes
            with contextlib.suppress(SyntaxError, ValueError):
                return canonical(ast.literal_eval(label))
        return canonical(label) if isinstance(label, str) else label

    taken = {label for label in labels if not isinstance(label, dict)}
    result = []
    for label in labels:
        new = respelt(label)
        if new != label and new not in taken:
            taken.add(new)
            label = new
        result.append(label)
    return result
