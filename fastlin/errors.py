"""Errors and warnings, and the wording that their messages share."""

import contextlib
import sys
from collections.abc import Iterator, Sequence

TOO_SMALL = "the values are too small to square in float64. Rescale them"
TOO_LARGE = "the values are too large to square in float64. Rescale them"

_on_command_line = False


class DataError(ValueError):
    """The data cannot be used as it is. The message names the cause and, where it can, the place.

    Examples
    --------
    >>> fastlin.Ridge().fit([[1.0], [float("nan")]], [1.0, 2.0])  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    fastlin.errors.DataError: row 1, column 'x0': the value is missing (NaN)...
    """


class DataTypeError(DataError, TypeError):
    """The data is not numbers."""


class IterationError(DataError):
    """Iterations cannot give the exact answer for this data."""


class TooManyTermsError(DataError):
    """A matrix over the numeric terms would be too large."""


class NotFittedError(ValueError, AttributeError):
    """A result was asked for before any data was given."""


class RankWarning(UserWarning):
    """Some terms are linearly dependent, so the fit is the solution of least norm."""


class ConvergenceWarning(UserWarning):
    """Gradient descent stopped before it reached the optimum."""


def not_fitted(message: str) -> Exception:
    """Return the error that callers catch: scikit-learn's too, if they have imported it."""
    if sklearn := sys.modules.get("sklearn.exceptions"):
        return type("NotFittedError", (NotFittedError, sklearn.NotFittedError), {})(message)
    return NotFittedError(message)


def listing(names: Sequence[object], most: int = 12) -> str:
    """Quote names for a message, and cut a long list short."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more


def option(name: str, value: object = ...) -> str:
    """Spell an option for a message, as a keyword or, on the command line, as a flag."""
    if not _on_command_line:
        return f"{name}={'...' if value is ... else repr(value)}"
    flag = name.replace("_", "-")
    if value is False:
        return f"--no-{flag}"
    if value is True or value is ...:
        return f"--{flag}"
    values = value if isinstance(value, list) else [value]
    return " ".join([f"--{flag}", *map(_for_shell, values)])


def scan_option(name: str, value: object = ...) -> str:
    """Spell an option of `fastlin.scan`, for a user who may not have called it."""
    return option(name, value) if _on_command_line else f"{option(name, value)} to fastlin.scan"


@contextlib.contextmanager
def command_line() -> Iterator[None]:
    """Make messages spell their options as flags, on every thread."""
    global _on_command_line
    _on_command_line = True
    try:
        yield
    finally:
        _on_command_line = False


def _for_shell(value: object) -> str:
    if not isinstance(value, str):
        return str(value)
    escaped = value.replace("'", "'\\''")
    return f"'{escaped}'"
