"""Warnings, as the user sees them."""

import inspect
import os
import warnings

from fastlin.runtime import progress

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


def warn(message: str, category: type[Warning]) -> None:
    """Issue a warning that points at the user's own line, clear of any progress bar."""
    if bar := progress.current.get():
        bar.close()
    frame = inspect.currentframe()
    level = 1
    while frame and frame.f_code.co_filename.startswith(_PACKAGE):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)
