"""Checks on what users pass as parameters. Each returns the plain Python value."""

import math
import numbers
from typing import Any

import numpy as np

from fastlin.design.polynomial import MAX_DEGREE, TermSpec
from fastlin.errors import listing

_FLAGS = (bool, np.bool_)
_INTEGERS = (int, np.integer)


def flag(value: Any, name: str) -> bool:
    """Check a boolean."""
    if not isinstance(value, _FLAGS):
        raise ValueError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def count(value: Any, name: str, least: int = 1, most: float = math.inf) -> int:
    """Check an integer."""
    if not isinstance(value, _INTEGERS) or isinstance(value, bool) or not least <= value <= most:
        bounds = f"of at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be an integer {bounds}, not {value!r}")
    return int(value)


def degree(value: Any) -> int:
    """Check a polynomial degree."""
    return count(value, "degree", most=MAX_DEGREE)


def term_spec(
    highest_degree: Any, interaction_only: Any, interactions: Any = (), absorb: Any = ()
) -> TermSpec:
    """Check the parameters that choose the terms."""
    polynomial = degree(highest_degree), flag(interaction_only, "interaction_only")
    if type(interactions) is type(absorb) is tuple and not interactions + absorb:
        return TermSpec(*polynomial)
    pairs = _groups_of_columns(interactions, "interactions")
    if any(len(columns) < 2 for columns in pairs):
        raise ValueError(
            "interactions takes a list of pairs of names, such as [('year', 'treated')], "
            f"not {interactions!r}"
        )
    return TermSpec(*polynomial, pairs, _groups_of_columns(absorb, "absorb"))


def _groups_of_columns(value: Any, name: str) -> tuple[tuple[str, ...], ...]:
    """Check a list whose items are a column's name, or a tuple of them."""
    items = [] if value is None else [value] if np.isscalar(value) else list(value)
    groups = tuple(tuple(np.atleast_1d(np.array(item, object)).tolist()) for item in items)
    for columns in groups:
        if not columns or not all(isinstance(column, str) for column in columns):
            raise ValueError(f"{name} takes the names of columns, not {list(columns)[:3]!r}")
        if len(set(columns)) < len(columns):
            raise ValueError(f"{name} has a column twice in {columns!r}. For powers, use degree")
    if len(set(map(frozenset, groups))) < len(groups):
        raise ValueError(f"{name} lists the same columns twice: {value!r}")
    return groups


def choice(value: Any, name: str, choices: tuple[str, ...]) -> str:
    """Check one of a few words."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices)}, not {value!r}")
    return value


def size(value: Any, name: str) -> float:
    """Check a number that is finite and not negative."""
    if not isinstance(value, (float, numbers.Real)) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number that is not negative, not {value!r}")
    return float(value)


def sizes(values: Any, name: str) -> tuple[float, ...]:
    """Check one such number, or a list of them."""
    if isinstance(values, float):
        return (size(values, name),)
    checked = tuple(size(value, name) for value in np.atleast_1d(values).tolist())
    if not checked:
        raise ValueError(f"{name} is empty")
    return checked


def share(value: Any, name: str) -> float:
    """Check a number from 0 to 1."""
    if not isinstance(value, numbers.Real) or not 0 <= float(value) <= 1:
        raise ValueError(f"{name} must be a number from 0 to 1, not {value!r}")
    return float(value)


def level(value: Any) -> float:
    """Check a confidence level."""
    if not isinstance(value, numbers.Real) or not 0 < float(value) < 1:
        raise ValueError(f"level must lie between 0 and 1, not {value!r}")
    return float(value)


def seed(random_state: Any) -> int:
    """Return a seed from an integer, a NumPy generator, or None for a fresh one."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return int(np.random.default_rng(random_state).integers(2**53))
