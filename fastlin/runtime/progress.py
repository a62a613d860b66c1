"""The progress bar of the current call."""

import contextvars
import sys
import time
from typing import Any

DELAY = 2.0  # seconds of work before a bar appears by itself


class Bar:
    """Rows done in the current pass over the data, drawn by tqdm once the work has lasted."""

    def __init__(self, mode: bool | str) -> None:
        self.mode = mode
        self.due = time.monotonic() + (DELAY if mode == "auto" else 0.0)
        self.done = 0.0
        self.limit = 0
        self.note = ""
        self.total: int | None = None
        self.tqdm: Any = None

    def restart(self) -> None:
        """Begin another pass."""
        self.done = self.limit = 0
        if self.tqdm is not None:
            self.tqdm.reset()

    def begin_chunk(self, rows: int, total: int | None) -> None:
        """Count the previous chunk as done, and let `advance` move through the next."""
        self.done = self.limit
        self.limit += rows
        self.total = total
        self.advance(0)

    def advance(self, rows: float) -> None:
        """Count rows as done, and draw the bar if it is due."""
        self.done = min(self.done + rows, self.limit)
        if self.tqdm is None:
            if not self.mode or time.monotonic() < self.due:
                return
            if self.mode == "auto" and not _watched():
                self.mode = False
                return
            from tqdm import tqdm

            self.tqdm = tqdm(
                initial=self.done,
                total=self.total,
                unit=" rows",
                unit_scale=True,
                leave=False,
                miniters=0,
            )
        self.tqdm.total = self.total and max(self.total, self.limit)
        self.tqdm.set_postfix_str(self.note, refresh=False)
        self.tqdm.update(int(self.done) - self.tqdm.n)

    def close(self) -> None:
        """Erase the bar."""
        if self.tqdm is not None:
            self.tqdm.close()


current: contextvars.ContextVar[Bar | None] = contextvars.ContextVar("progress", default=None)


def advance(rows: float) -> None:
    """Count rows as done on the current bar."""
    if bar := current.get():
        bar.advance(rows)


def annotate(note: str) -> None:
    """Show a note beside the current bar."""
    if bar := current.get():
        bar.note = note
        bar.advance(0)


def _watched() -> bool:
    """Tell whether standard error is a terminal or a notebook's cell."""
    return sys.stderr is not None and (
        sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    )
