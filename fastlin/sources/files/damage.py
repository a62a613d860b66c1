"""Naming the file in a library's error."""

import contextlib
import lzma
import zipfile
import zlib
from collections.abc import Iterator

import pyarrow as pa

from fastlin.errors import option
from fastlin.sources.place import Place

_DAMAGE = pa.ArrowInvalid, OSError, EOFError, lzma.LZMAError, zipfile.BadZipFile, zlib.error


@contextlib.contextmanager
def explaining(file: str, encoding: str = "utf-8") -> Iterator[None]:
    """Explain the errors of reading. Only those can suggest damage, so wrap nothing else."""
    try:
        yield
    except (PermissionError, FileNotFoundError, NotImplementedError) as error:
        raise Place(file).error(f"cannot be read: {error}") from None
    except UnicodeError:
        raise Place(file).error(
            f"is not {encoding} text. Name its encoding with {option('encoding')}"
        ) from None
    except _DAMAGE as error:
        raise Place(file).error(
            f"cannot be read, and may be truncated or damaged: {error}"
        ) from None
