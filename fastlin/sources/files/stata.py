"""Stata files."""

import io
import struct

from fastlin.sources.libraries import optional
from fastlin.sources.place import Place
from fastlin.sources.tables.pandas import open_frame
from fastlin.sources.tables.table import Table


def open_table(content: io.BytesIO, place: Place) -> Table:
    """Load a file whole, as Stata does. A column with value labels is categorical."""
    pandas = optional("pandas", f"{place.file}: a Stata file")
    try:
        frame = pandas.read_stata(content)
    except (ValueError, struct.error) as error:
        raise place.error(f"cannot be read as a Stata file: {error}") from None
    # pandas stores its own index as a first column of this name.
    has_index = frame.columns[:1].tolist() == ["index"] and frame["index"].dtype.kind != "f"
    return open_frame(frame, place)._replace(index_columns={"index"} if has_index else ())
