"""Objects behind URLs, through fsspec. No message made here holds a credential."""

import contextlib
import re
import urllib.parse
from collections.abc import Iterator, Mapping
from typing import Any

from fastlin.errors import DataError, option

StorageOptions = Mapping[str, Any] | None
_URL = re.compile(r"(\w[\w+.-]*::)*[A-Za-z][\w+.-]+://|.*::[A-Za-z][\w+.-]+://")
_USER = re.compile(r"(?<=://)(?:[^/]*|[^/:]*:(?!\d*/)[^@\s]*)@")  # a secret key may hold a slash
_QUERY = re.compile(r"(https?://[^\s?'\"]*|://[^\s?'\"]*(?=\?\w+=))\?[^\s'\"]*")


def is_url(path: Any) -> bool:
    """Tell whether this is a URL, rather than a path on this machine."""
    return isinstance(path, str) and _URL.match(as_local(path)) is not None


def as_local(path: Any) -> Any:
    """Return a `file://` URL as its path, and anything else as it is."""
    return path.removeprefix("file://") if isinstance(path, str) else path


def public(url: str) -> str:
    """Return a URL without its user, password and query, which may be a signature."""
    return _QUERY.sub(r"\1", _USER.sub("", url))


class Store:
    """The file system that a URL names, and that URL's path in it."""

    def __init__(self, url: str, options: StorageOptions) -> None:
        self.name = public(url)
        given = [*_USER.findall(url), *_strings(options or {}), url.partition("?")[2]]
        pieces = {
            piece
            for text in given
            for piece in (text, *re.split(r"[:@]", text))
            if "://" not in text
        }
        spellings = pieces | {urllib.parse.unquote(piece) for piece in pieces}
        self._secrets = sorted(filter(lambda text: len(text) > 3, spellings), key=len, reverse=True)
        with self.explaining(self.name, "opened"):
            import fsspec

            # A listing that was cached could miss files that have come since.
            self.files, self.path = fsspec.url_to_fs(
                url, **{"use_listings_cache": False, **(options or {})}
            )

    def __repr__(self) -> str:
        return f"<Store of {self.name}>"

    def name_of(self, path: str) -> str:
        """Return the URL to show for one of its paths."""
        return public(self.files.unstrip_protocol(path))

    def read(self, path: str, wanted: range) -> bytes:
        """Return a range of an object, or all of it from a web server that ignores ranges."""
        if not self.name.startswith(("http://", "https://")):
            return self.files.cat_file(path, start=wanted.start, end=wanted.stop)
        # Given `start` and `end`, fsspec would download such an answer and then discard it.
        of_range = {"Range": f"bytes={wanted.start}-{wanted.stop - 1}"}
        return self.files.cat_file(
            path, headers={**self.files.kwargs.get("headers", {}), **of_range}
        )

    @contextlib.contextmanager
    def explaining(self, name: str, verb: str = "read") -> Iterator[None]:
        """Turn whatever a library raises into an error that names the object, and no secret."""
        try:
            yield
        except DataError:
            raise
        except Exception as error:  # each file system has errors of its own
            raise DataError(f"{name}: cannot be {verb}: {self._cause(error)}") from None

    def _cause(self, error: Exception) -> str:
        if isinstance(error, ModuleNotFoundError) and error.name == "fsspec":
            return "URLs need the package fsspec: pip install fsspec"
        if isinstance(error, FileNotFoundError):
            if not isinstance(error.__cause__, Exception) or "404" in str(error.__cause__):
                return "it does not exist"
            error = error.__cause__  # the HTTP file system reports any failure as this
        text = public(str(error)) or type(error).__name__
        for secret in self._secrets:
            text = text.replace(secret, "***")
        if isinstance(error, PermissionError) or "credentials" in text.lower():
            text += f". Check the credentials, or give them in {option('storage_options')}"
        return text


def _strings(value: Any) -> Iterator[str]:
    """Yield every text among some options, at any depth."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _strings(item)
