"""Excel and OpenDocument spreadsheets."""

import io

from python_calamine import CalamineError, CalamineWorkbook

from mce.data.grid import Hints, from_rows
from mce.data.records import cell_text
from mce.data.sheet import Sheet, some
from mce.errors import InputError, first_line, unknown


def read_workbook(name: str, content: bytes, hints: Hints, tab: str | None) -> Sheet:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if tab is not None and tab not in book.sheet_names:
            raise unknown(f"sheet of {name}:", tab, book.sheet_names)
        tabs = {each: book.get_sheet_by_name(each) for each in ([tab] if tab else book.sheet_names)}
    except CalamineError as error:
        raise InputError(
            f"{name} is not a whole spreadsheet ({first_line(error)}). If it is a zip file, "
            "unpack it."
        ) from error
    filled = [each for each, cells in tabs.items() if cells.height] or list(tabs)[:1]
    if len(filled) > 1:
        raise InputError(
            f"{name} has the sheets {some(filled, 10)}. "
            f"Name one, as in --data '{name}#{filled[0]}'."
        )
    grid = (list(map(_text, row)) for row in tabs[filled[0]].to_python(skip_empty_area=False))
    rows = ((number, cells) for number, cells in enumerate(grid, 1) if "".join(cells).strip())
    return from_rows(f"{name}#{tab}" if tab else name, rows, hints)


def _text(value: object) -> str:
    """A spreadsheet keeps every number as a float."""
    return cell_text(int(value) if isinstance(value, float) and value.is_integer() else value)
