"""The thread limit and progress bar that hold for the length of one public call."""

import numbers

from fastlin.runtime import progress, threads


class Settings:
    """A context in which kernels use `n_jobs` threads and report to one bar."""

    def __init__(
        self, n_jobs: int | None, show_progress: bool | str = False, *, closes_bar: bool = True
    ) -> None:
        if n_jobs is not None and (not isinstance(n_jobs, numbers.Integral) or n_jobs == 0):
            raise ValueError(f"n_jobs must be None or an integer other than 0, not {n_jobs!r}")
        if show_progress not in ("auto", True, False):
            raise ValueError(f"progress must be 'auto', True or False, not {show_progress!r}")
        self.n_jobs = n_jobs
        self.bar = progress.Bar(show_progress)
        self.closes_bar = closes_bar  # on leaving the context

    def __enter__(self) -> None:
        self.tokens = threads.n_jobs.set(self.n_jobs), progress.current.set(self.bar)

    def __exit__(self, *_: object) -> None:
        threads.n_jobs.reset(self.tokens[0])
        progress.current.reset(self.tokens[1])
        if self.closes_bar:
            self.bar.close()
