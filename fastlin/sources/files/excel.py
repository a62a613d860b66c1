"""Excel and OpenDocument workbooks.

A sheet is read as CSV, because it has the same titles, notes and numbers kept as text.
"""

import csv
import io
from typing import Any

from fastlin.errors import listing, option
from fastlin.sources.files.csv.lines import SEARCHED_LINES
from fastlin.sources.libraries import optional
from fastlin.sources.place import Place


def sheet_as_csv(
    content: io.BytesIO, sheet: str | None, known_names: list[str], place: Place
) -> bytes:
    """Return the named sheet, or else the one that has the columns."""
    calamine = optional("python-calamine", f"{place.file}: a workbook")
    try:
        with calamine.CalamineWorkbook.from_filelike(content) as workbook:
            names = workbook.sheet_names
            if sheet is not None and sheet not in names:
                raise place.error(f"there is no sheet {sheet!r}. The sheets are {listing(names)}")
            chosen = [sheet] if sheet else names
            sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in chosen]
    except calamine.CalamineError as error:
        raise place.error(f"cannot be read as a workbook: {error}") from None
    text = io.StringIO()
    csv.writer(text).writerows(_rows(_choose(sheets, set(known_names), place)))
    return text.getvalue().encode()


def _choose(sheets: list[Any], wanted: set[str], place: Place) -> Any:
    def most_in_a_row(sheet: Any) -> int:
        rows = _rows(sheet, SEARCHED_LINES)
        return max(len(wanted.intersection(str(cell).strip() for cell in row)) for row in rows)

    filled = [sheet for sheet in sheets if sheet.height] or sheets[:1]
    if len(filled) == 1:
        return filled[0]
    whole = [sheet.name for sheet in filled if most_in_a_row(sheet) == len(wanted)]
    if len(whole) > 1:
        raise place.error(
            f"the sheets {listing(whole)} all have the columns. "
            f"Choose one, such as {option('sheet', whole[0])}"
        )
    return max(filled, key=most_in_a_row)


def _rows(sheet: Any, n_rows: int | None = None) -> list[list[Any]]:
    """Return the cells from A1 on, so that a line's number is its row's."""
    rows = sheet.to_python(skip_empty_area=False, nrows=n_rows)
    return [[_as_typed(cell) for cell in row] for row in rows] or [[]]


def _as_typed(cell: Any) -> Any:
    """Undo the workbook's storing of whole numbers as floats, which would change a name."""
    return int(cell) if isinstance(cell, float) and cell.is_integer() else cell
