"""Keeping BLAS to one thread on small matrices.

Its threads gain nothing there, and once woken they spin for a tenth of a second on the cores that
the next pass over the data needs.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from fastlin.runtime import threads

SMALL = 800  # columns
_lock = threading.Lock()
_holders: list[Any] = []  # the limit is the whole process's, so only the last call out lifts it


@contextlib.contextmanager
def limited(n_columns: int) -> Iterator[None]:
    """Run BLAS on one thread, if matrices of this size are small or only one thread is allowed."""
    if n_columns > SMALL and threads.available() > 1:
        yield
        return
    with _lock:
        _holders.append(_holders[0] if _holders else _controller().limit(limits=1, user_api="blas"))
    try:
        yield
    finally:
        with _lock:
            limit = _holders.pop()
            if not _holders:
                limit.restore_original_limits()


@functools.cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be found)
    import threadpoolctl

    return threadpoolctl.ThreadpoolController()
