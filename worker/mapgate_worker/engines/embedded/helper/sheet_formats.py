"""What calamine does not read: formulas, and formats such as 00000, which show a postal code's leading zeros."""

import io
import re
import zipfile
from collections.abc import Iterable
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
    if not zipfile.is_zipfile(path):
        return _of_xls(path, sheet, top)
    with zipfile.ZipFile(path) as archive:
        if "content.xml" in archive.namelist():
            return _of_ods(archive, sheet)
    return _of_xlsx(path, sheet, top, width)


def _digits(formats: Iterable[tuple[int, str | None]]) -> dict[int, int]:
    return {column: len(zeros[1]) for column, text in formats if (zeros := _ZEROS.fullmatch(text or ""))}


def _of_xlsx(path: Path, sheet: str, top: int, width: int) -> Formats:
    import openpyxl

    with path.open("rb") as file, closing(openpyxl.load_workbook(file, read_only=True)) as book:
        rows = enumerate(book[sheet].iter_rows(top + 1, top + _FIRST_ROWS, 1, width), top)
        first = [(row, column, cell) for row, cells in rows for column, cell in enumerate(cells)]
    digits = _digits((column, cell.number_format) for _, column, cell in first)
    return Formats(digits, [(row, column) for row, column, cell in first if cell.data_type == "f"])


def _of_xls(path: Path, sheet: str, top: int) -> Formats:
    import xlrd

    options = {"formatting_info": True, "on_demand": True, "ragged_rows": True, "ignore_workbook_corruption": True}
    with xlrd.open_workbook(file_contents=path.read_bytes(), logfile=io.StringIO(), **options) as book:
        cells = book.sheet_by_name(sheet)
        rows = (cells.row(row) for row in range(cells.nrows)[top : top + _FIRST_ROWS])
        keys = ((column, book.xf_list[cell.xf_index].format_key) for row in rows for column, cell in enumerate(row))
        return Formats(_digits((column, book.format_map[key].format_str) for column, key in keys), [])


def _of_ods(archive: zipfile.ZipFile, sheet: str) -> Formats:
    """Each cell holds the text that it shows. The first with a leading zero may be in any row."""
    digits: dict[int, int] = {}
    with archive.open("content.xml") as content:
        for _, element in iterparse(content):
            if element.tag == f"{_TABLE}table-row":
                column = 0
                for cell in element:
                    repeats, shown = int(cell.get(f"{_TABLE}number-columns-repeated", 1)), cell.findtext(f"{_TEXT}p")
                    if shown and _PADDED.fullmatch(shown) and cell.get(f"{_OFFICE}value-type") == "float":
                        digits |= dict.fromkeys(range(column, column + repeats), len(shown))
                    column += repeats
                element.clear()
            elif element.tag == f"{_TABLE}table":
                if element.get(f"{_TABLE}name") == sheet:
                    break
                digits = {}
    return Formats(digits, [])
