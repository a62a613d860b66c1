"""What to do about a level that the fit never saw."""

from collections.abc import Callable

from fastlin.errors import DataError, option
from fastlin.runtime.notices import warn

# Takes a description of the row and its level. If it returns, the level has no effect.
UnseenHandler = Callable[[str], None]


def refuse(description: str) -> None:
    """Raise an error, in a pass that must have the fitted rows."""
    raise DataError(description)


def refuse_with_remedy(description: str) -> None:
    """Raise an error, in a pass over new rows."""
    raise DataError(
        f"{description}. To give it no effect, set {option('handle_unknown', 'ignore')}"
    )


def ignore(description: str) -> None:
    """Do nothing."""


class WarnOnce:
    """Warns of the first unseen level of one call."""

    def __init__(self) -> None:
        self.has_warned = False

    def __call__(self, description: str) -> None:
        """Warn, unless that has been done."""
        if not self.has_warned:
            self.has_warned = True
            warn(f"{description}. Such levels have no effect in a penalised fit", UserWarning)
