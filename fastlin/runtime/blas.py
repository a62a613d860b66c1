"""Keeping BLAS to one thread on small matrices.

Its threads gain nothing there, and once woken they spin for a tenth of a second on the cores that
the next pass over the data needs.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator
from typing import Any

from fastlin.kernels.tuning import BLAS_SERIAL_COLUMNS
from fastlin.runtime import threads

_lock = threading.Lock()


@contextlib.contextmanager
def limited(n_columns: int) -> Iterator[None]:
    """Run BLAS on one thread, if matrices of this size are small or only one thread is allowed.

    The limit is often the whole process's, and must be lifted by the thread that set it. So only
    one call holds it at a time. Any other would take that limit for the user's own, and restore it.
    """
    is_wanted = n_columns <= BLAS_SERIAL_COLUMNS or threads.available() == 1
    with contextlib.ExitStack() as held:
        if is_wanted and _lock.acquire(blocking=False):
            held.callback(_lock.release)
            if _most_threads() > 1:
                held.enter_context(_controller().limit(limits=1))
            if _most_threads() > 1:  # a thread of the user's has control, and may change the count
                held.close()
        yield


def _most_threads() -> int:
    return max((library.num_threads or 1 for library in _controller().lib_controllers), default=1)


@functools.cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  (it has a BLAS of its own, which must be loaded to be found)
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")
