"""Replacing a file in one step."""

import contextlib
import io
import os
import shutil
import tempfile
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from fastlin.runtime.urls import StorageOptions, Store, as_local, is_url, public

PathLike = str | os.PathLike[str]


def replacing(
    path: PathLike | BinaryIO, options: StorageOptions = None
) -> contextlib.AbstractContextManager[BinaryIO]:
    """Return a new file that takes a path's or URL's place only once it is whole.

    An open file is returned as it is, and is left open.
    """
    if not isinstance(path, str | os.PathLike):
        return contextlib.nullcontext(require_binary(path, "write"))
    return _uploading(str(path), options) if is_url(path) else _renaming(path)


def require_binary(file: BinaryIO, method: str) -> BinaryIO:
    """Refuse what is not an open binary file."""
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(
            f"a model needs a path, a URL or a file in binary mode ('{method[0]}b'), "
            f"not a {type(file).__name__}"
        )
    return file


@contextlib.contextmanager
def _uploading(url: str, options: StorageOptions) -> Iterator[BinaryIO]:
    store = Store(url, options)
    with tempfile.TemporaryDirectory() as folder:
        draft = os.path.join(folder, "draft")
        with open(draft, "wb") as file:
            yield file
        with store.explaining(store.name, "written"):
            store.files.put_file(draft, store.path)


@contextlib.contextmanager
def _renaming(path: PathLike) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(os.path.expanduser(as_local(path))))
    if target.exists() and not target.is_file():
        raise ValueError(f"{path}: cannot be replaced, as it is a folder or a device")
    draft = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.filename == str(draft):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def refuse_overwrite(output: PathLike, inputs: Iterable[PathLike]) -> None:
    """Raise if the output is one of the inputs, under any name."""
    target = public(str(output)) if is_url(output) else os.path.expanduser(as_local(output))
    for path in inputs:
        name = public(str(path)) if is_url(path) else as_local(path)
        both_exist = os.path.exists(target) and os.path.exists(name)
        if name == target or (both_exist and os.path.samefile(target, name)):
            raise ValueError(
                f"{target}: the output would overwrite the input {name}. Choose another name"
            )
