"""The limits that Linux control groups put on this process, as in a container or a batch job."""

import contextlib
import functools
import math
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

PROCESS = Path("/proc/self")


def memory_limits() -> list[int]:
    """Return the limits in bytes of this process's group, and of every group above it."""
    names = "memory.max", "memory.limit_in_bytes"  # in versions 2 and 1
    return [size for group in _groups("memory") for name in names for size in _read(group / name)]


@functools.cache
def cpu_limits() -> list[int]:
    """Return the same for quotas of CPU time, in whole cores."""
    limits = []
    for group in _groups("cpu"):
        version_1 = _read(group / "cpu.cfs_quota_us") + _read(group / "cpu.cfs_period_us")
        match _read(group / "cpu.max") or version_1:
            case [quota, period]:
                limits.append(math.ceil(quota / period))
    return limits


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folders of the process's group and of its ancestors, in either version."""
    own: dict[str, PurePosixPath] = {}  # by controller, of which version 2 names none
    for line in _lines(PROCESS / "cgroup"):
        _, controllers, group = line.split(":", 2)
        own |= dict.fromkeys(controllers.split(","), PurePosixPath(group))
    for line in _lines(PROCESS / "mountinfo"):
        mount, _, details = line.partition(" - ")
        root, mount_point = mount.split()[3:5]
        kind = details.split()[0]
        options = details.split()[-1].split(",")
        if kind == "cgroup2" or (kind == "cgroup" and controller in options):
            path = own.get("" if kind == "cgroup2" else controller, PurePosixPath(root))
            # A container may see only its own group, mounted as if it were the top.
            inner = path.relative_to(root) if path.is_relative_to(root) else PurePosixPath()
            yield from (Path(mount_point, folder) for folder in (inner, *inner.parents))


def _read(path: Path) -> list[int]:
    """Return a file's positive numbers. "No limit" is written as `max` or -1."""
    return [int(word) for line in _lines(path) for word in line.split() if word.isdigit()]


def _lines(path: Path) -> list[str]:
    with contextlib.suppress(OSError):
        return path.read_text(errors="surrogateescape").splitlines()
    return []
