"""Everything that is known of how earlier releases stored things. No other module knows any of it.

A stored record passes through `upgrade`, and the state of a pickle through `upgrade_pickle`.
"""

from fastlin.errors import DataError
from fastlin.storage.archive import VERSION, ArrayReader, Header
from fastlin.storage.migrations import format1
from fastlin.storage.migrations.pickles import upgrade_pickle

__all__ = ["upgrade", "upgrade_pickle"]

# For each old version of the format, the function that returns a record in the next version.
MIGRATIONS = {1: format1.upgrade}


def upgrade(header: Header, read_array: ArrayReader) -> tuple[Header, ArrayReader]:
    """Return a header, and a reader of its arrays, in the current format."""
    while header["version"] in MIGRATIONS:
        header, read_array = MIGRATIONS[header["version"]](header, read_array)
    if header["version"] != VERSION:
        raise DataError(
            f"its format is version {header['version']!r}, and this fastlin reads up to "
            f"{VERSION}. Upgrade fastlin"
        )
    return header, read_array
