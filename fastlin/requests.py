"""What a public class asks of the data that it learns from."""

import itertools
from typing import Any

from fastlin.design.polynomial import TermSpec, as_given
from fastlin.design.terms import Terms
from fastlin.sources.roles import Request
from fastlin.sources.scan import declared_levels


def to_learn(owner: str, spec: TermSpec, categorical: Any, earlier: Terms | None) -> Request:
    """Return the request of a fit. With `earlier` terms, the columns must match theirs."""
    if earlier:
        earlier.spec.require_same(spec)
        return Request(schema=earlier.schema, levels=earlier.levels, owner=owner)
    if categorical is None and not spec.absorb and not spec.interactions:
        return Request(owner=owner)
    return Request(
        owner=owner,
        categorical=declared_levels(categorical),
        absorbed=tuple(itertools.chain(*spec.absorb)),
        interacted=tuple(itertools.chain(*spec.interactions)),
    )


def saved_columns(spec: TermSpec, categorical: Any) -> dict[str, Any]:
    """Return the parameters that name columns, in the types of JSON."""
    declared = declared_levels(categorical)
    saved: dict[str, Any] = {"categorical": list(declared) or None}
    if any(declared.values()):
        saved["categorical"] = {
            name: labels and [str(each) if isinstance(each, float) else each for each in labels]
            for name, labels in declared.items()
        }
    if spec.interactions:
        saved["interactions"] = spec.interactions
    if spec.absorb:
        saved["absorb"] = list(map(as_given, spec.absorb))
    return saved
