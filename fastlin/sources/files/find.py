"""From paths, globs and folders to a list of files, each of which counts once."""

import glob
import itertools
import os
import re
import stat
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from fastlin.errors import DataError

DELTA_LOG = "_delta_log"
_DIGITS = re.compile(r"(\d+)")


class File(NamedTuple):
    """A file or a Delta Lake folder, and the `key=value` folders that lead to it."""

    path: Path
    partitions: dict[str, str]


def find_files(patterns: Sequence[str | os.PathLike[str]]) -> list[File]:
    """Expand paths, globs and folders. A name that exists is never treated as a glob."""
    files: dict[str, File] = {}
    for pattern in patterns:
        try:
            root, paths = _expand(Path(pattern).expanduser())
        except OSError as error:
            raise DataError(f"{error.filename}: cannot be read: {error.strerror}") from None
        if not paths:
            raise DataError(f"no data file matches {str(pattern)!r}")
        for path in paths:
            file = File(path, _partitions(path, root))
            identity = os.path.realpath(path)
            # Of two routes to a file, such as `latest` and `year=2021`, one may say more of it.
            if identity not in files or len(file.partitions) > len(files[identity].partitions):
                files[identity] = file
    _refuse_parts_of_tables([file.path for file in files.values()])
    return list(files.values())


def _expand(pattern: Path) -> tuple[Path, list[Path]]:
    """Return the part of a pattern that exists as it is, and the files under it that match."""
    if os.path.lexists(pattern):
        return pattern, list(_walk(pattern, frozenset()))
    root = next(folder for folder in pattern.parents if folder.exists())
    inner_folders = itertools.takewhile(lambda folder: folder != root, pattern.parents)
    for folders in (root, *inner_folders):
        for folder in _glob(folders, root):
            if folder.is_dir():
                os.scandir(folder).close()  # a glob passes over a folder that it cannot read
    return root, [path for match in _glob(pattern, root) for path in _walk(match, frozenset())]


def _glob(pattern: Path, root: Path) -> list[Path]:
    found = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)
    matches = [parts for match in found if all(map(_is_data, parts := Path(match).parts))]
    matches.sort(key=lambda parts: list(map(_natural_order, parts)))
    return [root.joinpath(*parts) for parts in matches]


def _walk(path: Path, ancestors: frozenset[str]) -> Iterator[Path]:
    """Yield a file itself, or the data files under a folder, following links."""
    status = path.stat()  # which refuses a broken link
    if not stat.S_ISDIR(status.st_mode):
        if not ancestors or status.st_size:  # Spark leaves an empty part for each empty partition
            yield path
    elif (path / DELTA_LOG).is_dir():
        yield path
    elif (real := os.path.realpath(path)) not in ancestors:
        _refuse_other_table_formats(str(path))
        for name in sorted(filter(_is_data, os.listdir(path)), key=_natural_order):
            yield from _walk(path / name, ancestors | {real})


def _is_data(name: str) -> bool:
    """Leave out what programs keep beside the data, such as `_SUCCESS` and `.crc` files."""
    return not name.startswith(("_", ".", "~$")) or "=" in name


def _natural_order(name: str) -> tuple[list[int | str], str]:
    """Sort numbers in names by value, so that `part.2` comes before `part.10`."""
    pieces: list[int | str] = list(_DIGITS.split(name))
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, name


def _partitions(path: Path, root: Path) -> dict[str, str]:
    """Return the `key=value` folders under the root, and those that lead straight into it."""
    if "=" not in str(path):
        return {}
    folders = path.parts[:-1]
    outside = folders[: len(root.parts)]
    inside = folders[len(root.parts) :]
    leading = list(itertools.takewhile(lambda part: "=" in part, reversed(outside)))
    pairs = [part.split("=", 1) for part in (*reversed(leading), *inside) if "=" in part]
    return {urllib.parse.unquote(key): urllib.parse.unquote(value) for key, value in pairs}


def _refuse_parts_of_tables(paths: list[Path]) -> None:
    """Refuse the files of a table that has a log. They include rows that it has removed."""
    folders = set()
    for folder in {os.path.dirname(os.path.abspath(path)) for path in paths}:
        while folder not in folders:
            folders.add(folder)
            folder = os.path.dirname(folder)
    for folder in folders:
        if os.path.isdir(os.path.join(folder, DELTA_LOG)):
            raise DataError(
                f"{folder} is a Delta Lake table, whose files include removed rows. "
                "Name that folder itself"
            )
        _refuse_other_table_formats(folder)


def _refuse_other_table_formats(folder: str) -> None:
    metadata = os.path.join(folder, "metadata")
    if os.path.isdir(os.path.join(folder, ".hoodie")):
        kind = "Hudi"
    elif os.path.isdir(metadata) and glob.glob("*.metadata.json*", root_dir=metadata):
        kind = "Iceberg"
    else:
        return
    raise DataError(
        f"{folder} is an Apache {kind} table, whose files include removed rows. "
        f"Open it with a library that reads {kind}, and scan the Arrow table or stream"
    )
