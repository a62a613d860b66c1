"""One file of a scan, on this machine or behind a URL."""

import io
import os
from collections.abc import Iterator, Sequence
from pathlib import PurePath
from typing import Any, NamedTuple

from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.runtime import threads
from fastlin.runtime.urls import Store


class File(NamedTuple):
    """A file or a Delta Lake folder, and the `key=value` folders that lead to it."""

    path: str  # on this machine, or in the store
    name: str  # for messages
    size: int | None  # None if it is not a regular file
    partitions: dict[str, str]
    store: Store | None = None
    whole: list[bytes] | None = None  # for one pass, the content if a request has brought it all

    @property
    def base_name(self) -> PurePath:
        """The last part of the name."""
        return PurePath(os.path.basename(self.name))

    def open(self, ranges: Sequence[range] | None = None) -> Any:
        """Return an Arrow file. Only the `ranges` of a remote one are fetched ahead, if given."""
        import pyarrow as pa

        if not self.store:
            return pa.OSFile(self.path)
        if self.whole:
            return pa.BufferReader(self.whole[0])
        return pa.PythonFile(RemoteFile(self, ranges), "r")


def are_short(files: Sequence[File]) -> bool:
    """Tell whether these are so little to read that threads would only slow it."""
    if any(file.store or file.size is None for file in files):
        return False
    return sum(file.size or 0 for file in files) <= tuning.SHORT_FILE_BYTES


class RemoteFile(io.RawIOBase):
    """Reads an object by ranges, several at a time, and checks that each arrives whole."""

    def __init__(self, file: File, ranges: Sequence[range] | None) -> None:
        self.file = file
        self.size = file.size or 0
        self.position = 0
        self.is_sequential = ranges is None
        self.fetched = list(self._fetch_all(_joined(ranges or ())))
        self.upcoming: Iterator[tuple[int, bytes]] = iter(())

    def readable(self) -> bool:
        """Return True."""
        return True

    def seekable(self) -> bool:
        """Return True."""
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Move to a position, and return it."""
        self.position = (0, self.position, self.size)[whence] + offset
        return self.position

    def read(self, size: int = -1) -> bytes:
        """Return the next bytes."""
        stop = self.size if size < 0 else min(self.size, self.position + size)
        parts = []
        while self.position < stop:
            start, content = self._holding(self.position) or self._more(stop)
            parts.append(content[self.position - start : stop - start])
            self.position += len(parts[-1])
        return b"".join(parts)

    def _holding(self, position: int) -> tuple[int, bytes] | None:
        return next((part for part in self.fetched if 0 <= position - part[0] < len(part[1])), None)

    def _more(self, stop: int) -> tuple[int, bytes]:
        """Fetch what comes next. Reading on from a block's end starts to fetch the later ones."""
        position = self.position
        if not self.is_sequential:
            part = self._fetch(range(position, stop))
            self.fetched = [*self.fetched, part] if len(part[1]) == self.size else self.fetched
            return part
        step = tuning.RANGE_BYTES
        blocks = (
            range(top, min(top + step, self.size)) for top in range(position, self.size, step)
        )
        if not self._holding(position - 1):
            self.upcoming = iter(())
            self.fetched = [self._fetch(next(blocks))]
        elif part_ahead := next(self.upcoming, None):
            self.fetched = [part_ahead]
        else:
            self.upcoming = self._fetch_all(blocks)
            self.fetched = [next(self.upcoming)]
        return self.fetched[0]

    def _fetch_all(self, ranges: Any) -> Iterator[tuple[int, bytes]]:
        return threads.map_ahead(self._fetch, ranges, tuning.REQUESTS // 4, len)

    def _fetch(self, wanted: range) -> tuple[int, bytes]:
        """Return a range with its start. A server that ignores ranges sends the whole object."""
        file = self.file
        assert file.store
        with file.store.explaining(file.name):
            content = file.store.read(file.path, wanted)
        if len(content) not in (len(wanted), self.size):
            raise DataError(
                f"{file.name}: {len(content):,} bytes came where {len(wanted):,} were asked for. "
                "The connection failed, or the object changed. Try again with a new scan"
            )
        if len(content) == self.size and file.whole is not None:
            file.whole[:] = [content]
        return wanted.start if len(content) == len(wanted) else 0, content


def _joined(ranges: Sequence[range]) -> list[range]:
    """Join ranges that nearly touch, while they stay short."""
    joined: list[range] = []
    for each in sorted(filter(None, ranges), key=lambda each: each.start):
        is_near = joined and each.start - joined[-1].stop <= tuning.GAP_BYTES
        if is_near and each.stop - joined[-1].start <= tuning.RANGE_BYTES:
            joined[-1] = range(joined[-1].start, max(each.stop, joined[-1].stop))
        else:
            joined.append(each)
    return joined
