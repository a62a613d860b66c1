"""How much memory there is, and buffers that start on a cache line."""

import ctypes
import math
from pathlib import Path

import numpy as np

from fastlin.kernels.jit import Floats

SURELY_FITS = 1 << 28
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def capacity() -> int:
    """Return the bytes that this process could hold: the machine's, or a lower limit set on it."""
    import psutil

    limits = [psutil.virtual_memory().total]
    texts = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.exists()]
    limits += [int(text) for text in texts if text.isdigit()]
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


def aligned_zeros(*shape: int) -> Floats:
    """Return zeros that start on a cache line."""
    size = math.prod(shape)
    if size < 4096:  # finding the address would cost more than it saves
        return np.zeros(shape)
    raw = np.zeros(size + 8)
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(raw)) // 8 % 8  # quicker than `raw.ctypes`
    return raw[skip : skip + size].reshape(shape)
