"""Errors and warnings."""

import sys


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


class NotFittedError(ValueError, AttributeError):
    """A result was asked for before any data was given."""


class RankWarning(UserWarning):
    """Some terms are linearly dependent, so the fit is the solution of least norm."""


class ConvergenceWarning(UserWarning):
    """Gradient descent ran out of epochs before it met its tolerance."""


def not_fitted(message: str) -> Exception:
    """Return the error that callers catch: scikit-learn's too, if they have imported it."""
    if sklearn := sys.modules.get("sklearn.exceptions"):
        return type("NotFittedError", (NotFittedError, sklearn.NotFittedError), {})(message)
    return NotFittedError(message)


def listing(names: list[str] | tuple[str, ...], most: int = 12) -> str:
    """Quote names for a message, and cut a long list short."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(repr, names[:most])) + more
