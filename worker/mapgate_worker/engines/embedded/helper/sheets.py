"""Workbooks, read by calamine. GDAL drops the time of day under some cell formats, and ignores the 1904 calendar."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum

from mapgate_worker.engines.embedded.helper.archives import Unreadable
from mapgate_worker.engines.embedded.helper.sheet_formats import formats_of
from mapgate_worker.engines.embedded.orders import Origin

_SMALL_BYTES = 2**20
_LIKE_THOUSANDS = re.compile(r"-?\d{1,3}\.\d{3}")


def layer_names(origin: Origin) -> list[str]:
    """Without the empty sheets, where the file is small enough to look."""
    with _workbook(origin) as book:
        names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        if origin.path.stat().st_size > _SMALL_BYTES:
            return names
        return [name for name in names if book.get_sheet_by_name(name).height] or names[:1]


def rows(origin: Origin, notes: list[str]) -> list[list[str]]:
    """The rows that hold anything, as a CSV file would have them."""
    with _workbook(origin) as book:
        sheet = book.get_sheet_by_name(origin.part[1] or book.sheet_names[0])
        stored = sheet.to_python()
        if sheet.start:
            _apply_formats(origin, sheet.name, sheet.start, stored, notes)
    return [row for cells in stored if any(map(str.strip, row := [_text(cell) for cell in cells]))]


def _apply_formats(
    origin: Origin, sheet: str, start: tuple[int, int], stored: list[list[Any]], notes: list[str]
) -> None:
    top, left = start
    columns = range(left, left + len(stored[0]))
    try:
        digits, formulas = formats_of(origin.path, sheet, top, columns.stop)
    except MemoryError:
        raise
    except Exception:  # these readers are stricter than calamine, and fail in many ways
        notes.append(
            "The sheet's formats can't be read, so codes may lack their leading zeros. Save it again as .xlsx."
        )
        return
    for column in digits.keys() & columns:
        for cells in stored:
            if type(number := cells[column - left]) in (int, float) and number % 1 == 0:
                cells[column - left] = f"{number:0{digits[column]}.0f}"
    results = [
        stored[row - top][column - left] if row - top < len(stored) else ""
        for row, column in formulas
        if column >= left
    ]
    if results and all(result == "" for result in results):
        notes.append(
            "The sheet's formulas have no saved results, so they are NULL. Open it in a spreadsheet and save it."
        )


def _text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    if cell.is_integer() and abs(cell) <= 2**53:
        return str(int(cell))
    text = f"{cell:.15g}"  # the digits that a spreadsheet keeps
    # A true number must not be taken for one with a separator of thousands.
    return f"{text}0" if _LIKE_THOUSANDS.fullmatch(text) else text


@contextmanager
def _workbook(origin: Origin) -> Iterator[CalamineWorkbook]:
    try:
        with origin.path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            yield book
    except CalamineError as error:
        raise Unreadable(f"{str(error)[:200]}. Save just the table as .xlsx, with no password") from None
