"""Reads Excel and OpenDocument spreadsheets."""

import io
import zipfile
from collections.abc import Iterator
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from mce.data.grid import Hints, from_rows
from mce.data.records import cell_text
from mce.data.sheet import UNCOMPUTED, Sheet, some
from mce.errors import InputError, first_line, unknown


def read_workbook(name: str, content: bytes, hints: Hints, tab: str | None) -> Sheet:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if tab is not None and tab not in book.sheet_names:
            raise unknown(f"sheet of {name}:", tab, book.sheet_names)
        shown = [t.name for t in book.sheets_metadata if t.visible == SheetVisibleEnum.Visible]
        titles = [tab] if tab else shown or book.sheet_names
        tabs = {title: book.get_sheet_by_name(title) for title in titles}
    except CalamineError as error:
        raise InputError(
            f"{name} is not a whole spreadsheet ({first_line(error)}). If it is a zip file, "
            "unpack it."
        ) from error
    title, *others = [title for title, cells in tabs.items() if cells.height] or titles[:1]
    if others:
        raise InputError(
            f"{name} has the sheets {some([title, *others], 10)}. "
            f"Name one, as in --data '{name}#{title}'."
        )
    grid = _grid(tabs[title])
    for row, column, error_text in _errors(content, title):
        if row < len(grid) and column < len(grid[row]):
            grid[row][column] = error_text
    return from_rows(f"{name}#{tab}" if tab else name, enumerate(grid, 1), hints)


def _grid(tab: CalamineSheet) -> list[list[str]]:
    """Returns the cells as text. A merged range has its value throughout, unless it is a title."""
    values = tab.to_python(skip_empty_area=False)
    for (top, left), (bottom, right) in tab.merged_cell_ranges or ():
        rows = [row for row in values[top : bottom + 1] if left < len(row)]
        is_data = any(isinstance(value, int | float) for row in rows for value in row)
        for row in rows:
            end = min(right if is_data else left, len(row) - 1) + 1
            row[left:end] = [rows[0][left]] * (end - left)
    # A spreadsheet keeps every number as a float.
    return [
        [cell_text(int(v) if isinstance(v, float) and v.is_integer() else v) for v in row]
        for row in values
    ]


def _errors(content: bytes, title: str) -> Iterator[tuple[int, int, str]]:
    """Yields an .xlsx sheet's errors and uncomputed formulas, which calamine reads as empty."""
    if not zipfile.is_zipfile(io.BytesIO(content)):
        return
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        tabs = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        attributes = next(tab.attrib for tab in tabs if tab.get("name") == title)
        link = next(value for key, value in attributes.items() if key.endswith("}id"))
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        target = next(item.attrib["Target"] for item in links if item.get("Id") == link)
        xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        for cell in element if element.tag.endswith("}row") else ():
            value, kind, place = cell.findtext("{*}v"), cell.get("t"), cell.get("r", "")
            uncomputed = not value and kind != "str" and cell.find("{*}f") is not None
            if place and (kind == "e" or uncomputed):
                letters, column = place.rstrip("0123456789"), 0
                for letter in letters:
                    column = 26 * column + ord(letter) - ord("A") + 1
                yield int(place[len(letters) :]) - 1, column - 1, value or UNCOMPUTED
            cell.clear()
