"""The record of a model's columns, terms and levels, in both directions."""

import math
from typing import Any

import numpy as np

from fastlin.design.categories import Categories, pair_labels, split_pairs
from fastlin.design.dictionary import Dictionary
from fastlin.design.levels import Levels
from fastlin.design.polynomial import MAX_DEGREE, TermSpec
from fastlin.design.terms import Terms
from fastlin.sources.labels import Labels
from fastlin.sources.schema import Label, Schema
from fastlin.storage.archive import Header


def encode_terms(terms: Terms) -> Header:
    """Return the record of some terms."""
    levels = terms.levels.items()
    return {
        "features": terms.schema.features,
        "auxiliary": terms.schema.auxiliary,
        "targets": terms.schema.targets,
        "named": terms.schema.named,
        "flat": terms.schema.flat,
        "degree": terms.spec.degree,
        "interaction_only": terms.spec.interaction_only,
        "interactions": terms.spec.interactions,
        "absorb": terms.spec.absorb,
        "levels": {name: _encode_labels(each.labels) for name, each in levels},
        "orders": {name: _encode_labels(each.order) for name, each in levels if len(each.order)},
        "unseen": {
            name: np.flatnonzero(each.is_unseen).tolist()
            for name, each in levels
            if each.is_unseen is not None
        },
        "combinations": [
            [columns, *(codes.tolist() for codes in split_pairs(each.labels))]
            for columns, each in terms.categories.levels.items()
            if len(columns) > 1
        ],
    }


def decode_terms(record: Header) -> Terms:
    """Return the terms of a record, after checking all that kernels will trust."""
    features = tuple(record["features"])
    auxiliary = tuple(record["auxiliary"])
    targets = tuple(record["targets"])
    columns = features + auxiliary
    interactions, absorb = (tuple(map(tuple, record[key])) for key in ("interactions", "absorb"))
    levels = {name: _decode_levels(record, name) for name in columns if name in record["levels"]}
    degree = record["degree"]
    checks = [
        columns and targets and all(isinstance(name, str) for name in columns + targets),
        all(len(set(names)) == len(names) for names in (columns, targets)),
        type(degree) is int and 1 <= degree <= MAX_DEGREE,
        len(levels) == len(record["levels"]),
        all(len(each) > 1 and set(each) <= set(columns) for each in interactions),
        all(each and set(each) <= set(levels) for each in absorb),
    ]
    if not all(checks):
        raise ValueError("its columns or degree are not valid")
    declared = {
        name: tuple(each.labels.tolist()) if each.is_declared else None
        for name, each in levels.items()
    }
    schema = Schema(
        features, targets, bool(record["named"]), bool(record["flat"]), declared, auxiliary
    )
    spec = TermSpec(degree, bool(record["interaction_only"]), interactions, absorb)
    known: dict[tuple[str, ...], Levels] = {(name,): each for name, each in levels.items()}
    for names, *parts in record["combinations"]:
        combined = tuple(names)
        head, last = (np.array(codes, np.int32) for codes in parts)
        for codes, part in ((head, combined[:-1]), (last, combined[-1:])):
            if codes.shape != (len(head),) or not ((codes >= 0) & (codes < len(known[part]))).all():
                raise ValueError("a combination has a level that does not exist")
        known[combined] = Levels(_dictionary(pair_labels(head, last)))
    return Terms(schema, spec, Categories(known))


def _decode_levels(record: Header, name: str) -> Levels:
    dictionary = _dictionary(_decode_labels(record["levels"][name]))
    is_unseen = None
    if name in record["unseen"]:
        is_unseen = np.zeros(len(dictionary), bool)
        is_unseen[record["unseen"][name]] = True
    return Levels(dictionary, _decode_labels(record["orders"].get(name, ())), is_unseen)


def _dictionary(labels: Labels) -> Dictionary:
    dictionary = Dictionary.of(labels)
    if len(dictionary) < len(labels):
        raise ValueError("a level is listed twice")
    return dictionary


def _encode_labels(labels: Labels) -> list[Any]:
    """Return labels as JSON holds them, which is not as infinite numbers."""
    return [
        {"float": repr(label)} if isinstance(label, float) and math.isinf(label) else label
        for label in labels.tolist()
    ]


def _decode_labels(stored: list[Any]) -> Labels:
    labels = [float(label["float"]) if isinstance(label, dict) else label for label in stored]
    if not all(isinstance(label, Label) for label in labels):
        raise ValueError("a level is neither a number nor text")
    return Labels.of(labels)
