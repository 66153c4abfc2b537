"""What calamine does not read: formulas, and formats such as 00000, which show a postal code's leading zeros."""

import io
import re
import zipfile
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import iterparse

_FIRST_ROWS = 100
_ZEROS = re.compile(r"(?:\[\$[^]]*\])?(00+)(?:;.*)?")
_PADDED = re.compile(r"0\d+")
_OFFICE, _TABLE, _TEXT = (f"{{urn:oasis:names:tc:opendocument:xmlns:{n}:1.0}}" for n in ("office", "table", "text"))


class Formats(NamedTuple):
    """Rows and columns count from 0 at A1."""

    digits: dict[int, int]
    """For each column whose numbers are padded with zeros."""
    formulas: list[tuple[int, int]]
    """Those of the first rows of an .xlsx file, which scripts write with no results."""


def formats_of(path: Path, sheet: str, top: int, width: int) -> Formats:
    """By the file's content, as calamine goes, since a suffix may be wrong."""
    import xlrd

    match xlrd.inspect_format(path):
        case "xls":
            return _of_xls(path, sheet, top)
        case "ods":
            return Formats(_digits(_ods_cells(path, sheet)), [])
    return _of_xlsx(path, sheet, top, width)


def _digits(cells: Iterable[tuple[int, object, int]]) -> dict[int, int]:
    """From each cell's column, value and zeros. Fractions and shorter numbers can outvote a title's `0042`."""
    digits: dict[int, int] = {}
    padded: Counter[int] = Counter()
    plain: Counter[tuple[int, int]] = Counter()
    for column, value, zeros in cells:
        if zeros:
            digits[column] = zeros
        if isinstance(value, int | float):
            if zeros and not value % 1:
                padded[column] += 1
            else:
                plain[column, 0 if value % 1 else len(f"{value:.0f}")] += 1
    return {
        column: zeros
        for column, zeros in digits.items()
        if padded[column] >= sum(plain[column, fewer] for fewer in range(zeros))
    }


def _zeros(number_format: str | None) -> int:
    return len(zeros[1]) if (zeros := _ZEROS.fullmatch(number_format or "")) else 0


def _of_xlsx(path: Path, sheet: str, top: int, width: int) -> Formats:
    import openpyxl

    with path.open("rb") as file, closing(openpyxl.load_workbook(file, read_only=True)) as book:
        rows = enumerate(book[sheet].iter_rows(top + 1, top + _FIRST_ROWS, 1, width), top)
        first = [(row, column, cell) for row, cells in rows for column, cell in enumerate(cells)]
    digits = _digits((column, cell.value, _zeros(cell.number_format)) for _, column, cell in first)
    return Formats(digits, [(row, column) for row, column, cell in first if cell.data_type == "f"])


def _of_xls(path: Path, sheet: str, top: int) -> Formats:
    import xlrd

    options = {"formatting_info": True, "on_demand": True, "ragged_rows": True, "ignore_workbook_corruption": True}
    with xlrd.open_workbook(file_contents=path.read_bytes(), logfile=io.StringIO(), **options) as book:
        cells = book.sheet_by_name(sheet)
        rows = (cells.row(row) for row in range(cells.nrows)[top : top + _FIRST_ROWS])
        first = (
            (column, cell.value, _zeros(book.format_map[book.xf_list[cell.xf_index].format_key].format_str))
            for row in rows
            for column, cell in enumerate(row)
        )
        return Formats(_digits(first), [])


def _ods_cells(path: Path, sheet: str) -> Iterator[tuple[int, float, int]]:
    """Its numbers. Each holds the text that it shows, and the first with a leading zero may be in any row."""
    with zipfile.ZipFile(path) as archive, archive.open("content.xml") as content:
        name = None
        for event, element in iterparse(content, ("start", "end")):
            if element.tag == f"{_TABLE}table":
                if name == sheet:
                    return
                name = element.get(f"{_TABLE}name") if event == "start" else None
            elif event == "end" and element.tag == f"{_TABLE}table-row":
                column = 0
                for cell in element if name == sheet else ():
                    columns = range(column, column := column + int(cell.get(f"{_TABLE}number-columns-repeated", 1)))
                    if cell.get(f"{_OFFICE}value-type") == "float":
                        value, shown = float(cell.get(f"{_OFFICE}value")), cell.findtext(f"{_TEXT}p", "")
                        yield from ((each, value, len(shown) if _PADDED.fullmatch(shown) else 0) for each in columns)
                element.clear()
