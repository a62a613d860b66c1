"""From paths, globs and folders to a list of files, each of which counts once."""

import glob
import itertools
import os
import re
import stat
import urllib.parse
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePath
from typing import Any

from fastlin.errors import DataError
from fastlin.kernels import tuning
from fastlin.runtime import threads
from fastlin.runtime.urls import StorageOptions, Store, as_local, is_url, public
from fastlin.sources.files import table_logs
from fastlin.sources.files.file import File
from fastlin.sources.files.table_logs import DELTA_LOG

Found = tuple[str, os.stat_result]
_DIGITS = re.compile(r"(\d+)")


def find_files(patterns: Sequence[str | os.PathLike[str]], options: StorageOptions) -> list[File]:
    """Expand paths, URLs, globs and folders. A name that exists is never treated as a glob."""
    files: dict[str, File] = {}

    def expand(pattern: Any) -> list[tuple[str, File]]:
        found = _remote_files(pattern, options) if is_url(pattern) else _local_files(pattern)
        if not found:
            raise DataError(f"no data file matches {public(str(pattern))!r}")
        return found

    has_urls = len(patterns) > 1 and any(map(is_url, patterns))
    expanded = (
        threads.map_ahead(expand, patterns, tuning.REQUESTS) if has_urls else map(expand, patterns)
    )
    for identity, file in itertools.chain.from_iterable(expanded):
        # Of two routes to a file, such as `latest` and `year=2021`, one may say more of it.
        if identity not in files or len(file.partitions) > len(files[identity].partitions):
            files[identity] = file
    table_logs.refuse_local_parts([file.path for file in files.values() if not file.store])
    table_logs.refuse_remote_parts([file for file in files.values() if file.store])
    return list(files.values())


def _local_files(pattern: str | os.PathLike[str]) -> list[tuple[str, File]]:
    """Return the files that match, each with what identifies it."""
    try:
        root, found = _expand(Path(as_local(pattern)).expanduser())
    except OSError as error:
        raise DataError(f"{error.filename}: cannot be read: {error.strerror}") from None
    files = []
    for path, status in found:
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        identity = (
            f"{status.st_dev} {status.st_ino}"
            if status.st_nlink == 1 and status.st_ino
            else os.path.realpath(path)
        )
        files.append((identity, File(path, path, size, _partitions(path, len(root.parts)))))
    return files


def _remote_files(url: str, options: StorageOptions) -> list[tuple[str, File]]:
    store = Store(url, options)
    path = store.path
    is_web = path.startswith(("http://", "https://"))  # where `?` begins a query
    is_glob = "*" in public(path) if is_web else glob.has_magic(path)
    with store.explaining(store.name):
        if not (is_glob and (is_web or not store.files.exists(path))):
            root, matches = path, {path: store.files.info(path)}
        else:
            root = re.split(r"[*?[]", path)[0].rpartition("/")[0]
            matches = store.files.glob(path, detail=True)
        found: dict[str, Any] = {}
        for match, info in matches.items():
            is_folder = info["type"] == "directory"
            found |= store.files.find(match, detail=True) if is_folder else {match: info}
        sizes = {
            name: len(store.files.cat_file(name)) if info["size"] is None else info["size"]
            for name, info in found.items()
        }
    inside = {name: name.removeprefix(root).strip("/").split("/") for name in found}
    for parts in inside.values():
        table_logs.refuse_remote_table(store.name, parts)
    wanted = [
        name for name in found if name == path or (sizes[name] and all(map(_is_data, inside[name])))
    ]
    wanted.sort(key=lambda name: list(map(_natural_order, inside[name])))
    depth = len(PurePath(store.name_of(root)).parts)
    names = {path: store.name_of(path) for path in wanted}
    return [
        (path if is_web else name, File(path, name, sizes[path], _partitions(name, depth), store))
        for path, name in names.items()
    ]


def _expand(pattern: Path) -> tuple[Path, list[Found]]:
    """Return the part of a pattern that exists as it is, and the files under it that match."""
    if os.path.lexists(pattern):
        return pattern, list(_walk(str(pattern), frozenset()))
    root = next(folder for folder in pattern.parents if folder.exists())
    inner_folders = itertools.takewhile(lambda folder: folder != root, pattern.parents)
    for folders in (root, *inner_folders):
        for folder in _glob(folders, root):
            if folder.is_dir():
                os.scandir(folder).close()  # a glob passes over a folder that it cannot read
    return root, [path for match in _glob(pattern, root) for path in _walk(str(match), frozenset())]


def _glob(pattern: Path, root: Path) -> list[Path]:
    found = glob.glob(str(pattern.relative_to(root)), root_dir=root, recursive=True)
    matches = [parts for match in found if all(map(_is_data, parts := Path(match).parts))]
    matches.sort(key=lambda parts: list(map(_natural_order, parts)))
    return [root.joinpath(*parts) for parts in matches]


def _walk(path: str, ancestors: frozenset[str]) -> Iterator[Found]:
    """Yield a file itself, or the data files under a folder, following links."""
    status = os.stat(path)  # which refuses a broken link
    if not stat.S_ISDIR(status.st_mode):
        if not ancestors or status.st_size:  # Spark leaves an empty part for each empty partition
            yield path, status
    elif os.path.isdir(os.path.join(path, DELTA_LOG)):
        yield path, status
    elif (real := os.path.realpath(path)) not in ancestors:
        table_logs.refuse_other_formats(path)
        folder = "" if path == os.curdir else path
        for name in sorted(filter(_is_data, os.listdir(path)), key=_natural_order):
            yield from _walk(os.path.join(folder, name), ancestors | {real})


def _is_data(name: str) -> bool:
    """Leave out what programs keep beside the data, such as `_SUCCESS` and `.crc` files."""
    return not name.startswith(("_", ".", "~$")) or "=" in name


def _natural_order(name: str) -> tuple[list[int | str], str]:
    """Sort numbers in names by value, so that `part.2` comes before `part.10`."""
    pieces: list[int | str] = list(_DIGITS.split(name))
    pieces[1::2] = map(int, pieces[1::2])
    return pieces, name


def _partitions(path: str, depth: int) -> dict[str, str]:
    """Return the `key=value` folders below a root of some depth, and those that lead into it."""
    if "=" not in path:
        return {}
    folders = PurePath(path).parts[:-1]
    outside = folders[:depth]
    inside = folders[depth:]
    leading = list(itertools.takewhile(lambda part: "=" in part, reversed(outside)))
    pairs = [part.split("=", 1) for part in (*reversed(leading), *inside) if "=" in part]
    return {urllib.parse.unquote(key): urllib.parse.unquote(value) for key, value in pairs}
