"""The thread limit and progress bar that hold for the length of one public call."""

import contextlib
import numbers
from collections.abc import Iterator

from fastlin.runtime import progress, threads


class Settings:
    """A context in which kernels use `n_jobs` threads and report to one bar."""

    def __init__(self, n_jobs: int | None, show_progress: bool | str = False) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
        if show_progress not in ("auto", True, False):
            raise ValueError(f"progress must be 'auto', True or False, not {show_progress!r}")
        self.n_jobs, self.bar = n_jobs, progress.Bar(show_progress)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        """Apply the settings for a while, and leave the bar open."""
        tokens = threads.n_jobs.set(self.n_jobs), progress.current.set(self.bar)
        try:
            yield
        finally:
            threads.n_jobs.reset(tokens[0])
            progress.current.reset(tokens[1])

    def __enter__(self) -> None:
        self._scope = self.applied()
        self._scope.__enter__()

    def __exit__(self, *_: object) -> None:
        self._scope.__exit__(None, None, None)
        self.bar.close()
