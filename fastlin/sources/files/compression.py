"""A text file as a stream of UTF-8, however it is compressed and encoded."""

import contextlib
import lzma
import zipfile
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from fastlin.errors import DataError, listing
from fastlin.sources.files.file import File

_ARROW_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


class Stream(NamedTuple):
    """Bytes to read, with the size of the file behind them and how much of it has been read."""

    read: Callable[[int], bytes]
    readinto: Callable[[Any], int]
    file_size: int
    file_position: Callable[[], int]

    @staticmethod
    def of(content: Any, file_size: int, file: Any = None) -> Stream:
        """Wrap an open file, or the content that is decoded from one."""
        return Stream(content.read, content.readinto, file_size, (file or content).tell)

    def fill(self, buffer: np.ndarray) -> int:
        """Fill a buffer, unless the stream ends first. Return the number of bytes read."""
        size = 0
        while size < len(buffer) and (more := self.readinto(buffer[size:])):
            size += more
        return size


def open_stream(
    source: File, encoding: str, open_files: contextlib.ExitStack
) -> tuple[Stream, str]:
    """Open a file. Return its content, and the suffix that the content would have by itself."""
    file = content = open_files.enter_context(source.open())
    path = source.base_name
    suffix = path.suffix.lower()
    name = path.stem
    if suffix in _ARROW_CODECS:
        content = pa.CompressedInputStream(file, _ARROW_CODECS[suffix])
    elif suffix == ".xz":
        content = pa.PythonFile(lzma.LZMAFile(file), "r")  # noqa: SIM115 (it owns no file)
    elif suffix == ".zip":
        archive = open_files.enter_context(zipfile.ZipFile(file))
        name = _only_member(archive, source.name)
        content = pa.PythonFile(open_files.enter_context(archive.open(name)), "r")
    else:
        name = path.name
    content = pa.transcoding_input_stream(content, encoding, "utf-8")
    return Stream.of(content, file.size(), file), PurePath(name).suffix.lower()


def _only_member(archive: zipfile.ZipFile, path: str) -> str:
    members = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not PurePath(member.filename).name.startswith(".")
    ]
    names = [member.filename for member in members]
    if len(members) != 1:
        raise DataError(f"{path}: holds {len(names)} files, not one: {listing(names)}. Unzip it")
    if members[0].flag_bits & 1:
        raise DataError(f"{path}: is encrypted. Unzip it")
    return names[0]
