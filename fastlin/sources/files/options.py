"""What the user says of files."""

import codecs
import numbers
from dataclasses import dataclass

from fastlin.errors import option


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """The options of `fastlin.scan` that concern only files."""

    n_rows: int | None = None
    keep_default_na: bool = True
    separator: str | None = None
    encoding: str = "utf-8"
    names: tuple[str, ...] = ()
    header: bool | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        n_rows = self.n_rows
        separator = self.separator
        if n_rows is not None and (not isinstance(n_rows, numbers.Integral) or n_rows < 1):
            raise ValueError(f"n_rows must be an integer of at least 1, not {n_rows!r}")
        if separator is not None and (len(separator.encode()) != 1 or separator in '"\r\n'):
            raise ValueError(f"separator must be one character, not {separator!r}")
        if not isinstance(self.header, bool | None):  # to pandas, 0 means the opposite of False
            raise ValueError(f"header must be True, False or None, not {self.header!r}")
        if self.header is False and not self.names:
            raise ValueError(f"a file with no header needs {option('names')}")
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"encoding {self.encoding!r} is not known") from None
