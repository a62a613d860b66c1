"""Knowing whether Polars can be used. After `fork`, it waits for threads that no longer exist."""

import os
import sys
from pathlib import Path

_FORKED_WITHOUT_EXEC = 0x40  # Linux's PF_FORKNOEXEC


def polars_is_safe() -> bool:
    """Tell whether Polars' threads, if it has started any, belong to this process."""
    return not _inherited_polars


def _note_fork() -> None:
    global _inherited_polars
    _inherited_polars = "polars" in sys.modules


def _is_forked() -> bool:
    status = Path("/proc/self/stat")
    if not status.exists():
        return False
    flags = status.read_bytes().rpartition(b")")[2].split()[6]
    return bool(int(flags) & _FORKED_WITHOUT_EXEC)


# The fork may have come before fastlin was imported.
_inherited_polars = "polars" in sys.modules and _is_forked()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
