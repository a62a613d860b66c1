"""How much memory there is, and buffers that threads do not contend for."""

import ctypes
import math
from typing import Any

import numpy as np

from fastlin.kernels.jit import Floats
from fastlin.runtime import cgroups

PAGE_CELLS = 512  # float64 values
SURELY_FITS = 1 << 28


def capacity() -> int:
    """Return the bytes that this process could hold: the machine's, or a lower limit set on it."""
    import psutil

    limits = [psutil.virtual_memory().total, *cgroups.memory_limits()]
    if hasattr(psutil, "RLIMIT_AS"):
        limits += [
            psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)
        ]
    return min(limit for limit in limits if limit > 0)


def fits(n_bytes: int) -> bool:
    """Tell whether this many bytes could be held at once."""
    return n_bytes <= SURELY_FITS or n_bytes <= capacity()


def in_gigabytes(n_bytes: int) -> str:
    """Format a size for a message."""
    return f"{n_bytes // 10**9:,} GB" if n_bytes >= 10**11 else f"{n_bytes / 1e9:.1f} GB"


def private_zeros(*shape: int) -> Floats:
    """Return aligned zeros on pages of their own.

    CPUs prefetch within a page. So two threads that write to one page take its lines from each
    other, even if they never write to the same line.
    """
    size = math.prod(shape)
    raw: Any = np.zeros(size + 2 * PAGE_CELLS)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw))  # quicker than `raw.ctypes.data`
    skip = -address // 8 % PAGE_CELLS
    return raw[skip : skip + size].reshape(shape)
