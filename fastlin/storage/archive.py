"""The container: an uncompressed `.npz` of float64 and int32 arrays, with a JSON header."""

import io
import json
import math
import os
import zipfile
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from fastlin.errors import DataError
from fastlin.runtime.urls import StorageOptions, Store, as_local, is_url, public
from fastlin.storage.atomic import PathLike, replacing, require_binary

Header = dict[str, Any]  # or a record within it
Arrays = dict[str, NDArray[Any]]
ArrayReader = Callable[..., NDArray[Any]]  # takes an array's name, its shape, and perhaps `dtype`
VERSION = 2
HEADER = "fastlin.json"
# What a damaged archive, or a header of the wrong shape, makes the libraries and decoders raise.
_DAMAGE = (
    zipfile.BadZipFile,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    EOFError,
    OSError,
    RuntimeError,
    ArithmeticError,
)


class Archive:
    """An open file, whose arrays are handed out only in the shape that the caller expects."""

    def __init__(self, file: zipfile.ZipFile, size: int) -> None:
        self.file = file
        if HEADER not in file.namelist():
            raise DataError("not a fastlin model: it has no fastlin header")
        members = file.infolist()
        if (
            any(member.compress_type for member in members)
            or sum(member.file_size for member in members) > size
        ):
            raise ValueError("it declares more data than it holds")
        self.header: Header = json.loads(file.read(HEADER))

    def array(self, name: str, *shape: int, dtype: str = "f8") -> NDArray[Any]:
        """Return an array, after checking its declared size against the file's."""
        member = self.file.getinfo(f"{name}.npy")
        with self.file.open(member) as stream:
            np.lib.format.read_magic(stream)
            declared = np.lib.format.read_array_header_1_0(stream)
            stored = np.dtype("<" + dtype)
            n_bytes = stream.tell() + stored.itemsize * math.prod(shape)
            if declared != (shape, False, stored) or member.file_size != n_bytes:
                raise ValueError(f"{name} does not have the size that the header implies")
            # The read checks the CRC.
            return np.frombuffer(stream.read(), stored).astype(dtype).reshape(shape)


def write(
    path: PathLike | BinaryIO, options: StorageOptions, header: Header, arrays: Arrays
) -> None:
    """Write an archive atomically. Equal contents give equal bytes."""
    text = json.dumps(header, allow_nan=False)
    with replacing(path, options) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(HEADER), text)
        for name, array in arrays.items():
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as stream:
                stored = np.ascontiguousarray(array, "<i4" if array.dtype.kind == "i" else "<f8")
                np.lib.format.write_array(stream, stored, (1, 0))


def read[T](
    path: PathLike | BinaryIO, options: StorageOptions, decode: Callable[[Archive], T]
) -> T:
    """Decode an archive. Any fault in it becomes one error that names the file."""
    name, opened = _open(path, options)
    with opened as file:
        try:
            if file.read(2) != b"PK":
                raise DataError("not a fastlin model: it is empty, or not an .npz archive")
            size = file.seek(0, io.SEEK_END)
            with zipfile.ZipFile(file) as archive:
                return decode(Archive(archive, size))
        except DataError as error:
            raise DataError(f"{name}: {error}") from None
        except _DAMAGE as error:
            raise DataError(f"{name}: the file is truncated or corrupted ({error})") from None


def _open(path: PathLike | BinaryIO, options: StorageOptions) -> tuple[str, BinaryIO]:
    """Return a name for messages, and a file of our own that can seek."""
    if not isinstance(path, str | os.PathLike):
        name = public(str(getattr(path, "name", "the file")))
        return name, io.BytesIO(require_binary(path, "read").read())
    if not is_url(path):
        return str(path), open(os.path.expanduser(as_local(path)), "rb")
    store = Store(str(path), options)
    with store.explaining(store.name):
        return store.name, io.BytesIO(store.files.cat_file(store.path))
