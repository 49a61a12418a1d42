"""Excel's xlsx, as rows of values."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from valtiming.errors import ValTimingError
from valtiming.files import replacing

_MERGED = re.compile(rb'mergeCell\s+ref="([A-Z]+\d+:[A-Z]+\d+)"')


def read_sheets(path: Path) -> dict[str, dict[int, list[object]]]:
    """Each visible sheet's filled rows, by number. Cells that hold only a colour cost nothing, however far out."""
    import openpyxl

    try:
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
            return {sheet.title: _rows(sheet) for sheet in book.worksheets if sheet.sheet_state == "visible"}
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise ValTimingError(f"{path}: cannot be read as an xlsx workbook ({error})") from error


def _rows(sheet: Any) -> dict[int, list[object]]:
    from openpyxl.utils import range_boundaries

    sheet.reset_dimensions()  # or every row is filled out to the farthest formatted cell
    rows = {
        number: list(values[: 1 + max(index for index, value in enumerate(values) if value is not None)])
        for number, values in enumerate(sheet.iter_rows(values_only=True), 1)
        if values.count(None) < len(values)
    }
    numbers = list(rows)
    with sheet._get_source() as source:  # openpyxl lists merged cells only in the mode that builds each one of them
        merged = [range_boundaries(cells.decode()) for cells in _MERGED.findall(source.read())]
    for column, top, _, bottom in merged:  # a cell merged downwards speaks for each of its rows
        for value in rows.get(top, [])[column - 1 : column]:
            for number in numbers[bisect_right(numbers, top) : bisect_right(numbers, bottom)]:
                rows[number] += [None] * (column - len(rows[number]))
                rows[number][column - 1] = value
    return rows


def write_sheet(path: Path, lines: Iterable[Sequence[Any]]) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    for row, values in enumerate(lines, 1):
        for column, value in enumerate(values, 1):
            if isinstance(value, str):
                sheet.cell(row, column, ILLEGAL_CHARACTERS_RE.sub(" ", value)).data_type = "s"
            else:
                sheet.cell(row, column, value)
    with replacing(path) as scratch:
        book.save(scratch)
