"""Filling one column of a user's own table, and leaving the rest of the file as they saved it."""

import codecs
import io
import json
import re
from collections.abc import Mapping
from contextlib import nullcontext
from itertools import pairwise
from pathlib import Path

from valtiming.errors import ValTimingError
from valtiming.files import holds_answers, locked, replacing
from valtiming.formats.tables import Table, column_key, read_table, read_text, text_lines


def fill_column(table: Table, name: str, cells: Mapping[int, str | None], encoding: str = "utf-8") -> None:
    """Set the column `name`, which is added if need be, in a table of text or JSON.

    `cells` maps a row's number, as in `table.lines`, to a plain word; or to None, which deletes the row.
    """
    with locked(table.path) if holds_answers(table.path) else nullcontext():
        text = read_text(table.path, encoding)
        text = _in_json(table, text, name, cells) if table.records else _in_text(table, text, name, cells)
        if codecs.lookup(encoding).name.startswith("utf-8"):
            encoding = "utf-8-sig" if table.path.read_bytes().startswith(codecs.BOM_UTF8) else "utf-8"
        with replacing(table.path, revising=None not in cells.values()) as scratch:
            scratch.write_bytes(text.encode(encoding))
            if not _others_kept(table, scratch, column_key(name), cells, encoding):
                raise ValTimingError(f"{table.path}: a {name} column would change how it reads; write to another file")


def _others_kept(table: Table, edited: Path, key: str, cells: Mapping[int, str | None], encoding: str) -> bool:
    """Stray quotation marks can pair up anew once cells are added."""

    def filled(row: Mapping[str, str]) -> dict[str, str]:
        return {column: cell for column, cell in row.items() if cell and column != key}

    kept = [row for line, row in zip(table.lines, table.rows, strict=True) if cells.get(line, "") is not None]
    try:
        return [*map(filled, read_table(edited, encoding, expect=[*table.columns]).rows)] == [*map(filled, kept)]
    except ValTimingError:
        return False


def _in_text(table: Table, text: str, name: str, cells: Mapping[int, str | None]) -> str:
    lines = io.StringIO(text, newline="").readlines()
    rows = dict(text_lines(table.path, text, table.separator))
    header = rows[table.header_line]
    headers = {number for number, row in rows.items() if number >= table.header_line and row == header}
    keys = [column_key(cell) for cell in header]
    added = column_key(name) not in keys
    index = max(len(rows[n]) for n in (*headers, *table.lines)) if added else keys.index(column_key(name))
    changes = {**dict.fromkeys(headers if added else (), name), **cells}
    out = []
    for number, following in pairwise([*rows, len(lines) + 1]):
        row = "".join(lines[number - 1 : following - 1])
        if number not in changes:
            out.append(row)
        elif (cell := changes[number]) is not None:
            bare = row.rstrip("\r\n")
            written = _as_written(bare, table.separator, len(rows[number]))
            written += [""] * (index + 1 - len(written))
            written[index] = cell
            out.append(table.separator.join(written) + row[len(bare) :])
    return "".join(out)


def _as_written(row: str, separator: str, count: int) -> list[str]:
    """A row's `count` cells, with their spaces and quotation marks."""
    if row.count(separator) + 1 == count:
        return row.split(separator)
    mark = re.escape(separator)
    return re.findall(f'( *"(?:[^"]|"")*"|[^{mark}]*){mark}', row + separator)


def _in_json(table: Table, text: str, name: str, cells: Mapping[int, str | None]) -> str:
    records = {}
    for number, record in zip(table.lines, table.records, strict=True):
        keys = [key for key in record if column_key(key) == column_key(name)]
        if number not in cells:
            records[number] = record
        elif cells[number] is not None:
            records[number] = record | dict.fromkeys(keys or [table.columns.get(column_key(name), name)], cells[number])
    if text.lstrip().startswith("["):
        indent = re.match(r"\s*\[\r?\n([ \t]+)", text)
        return json.dumps([*records.values()], ensure_ascii=text.isascii(), indent=indent[1] if indent else None) + "\n"
    out = []
    for number, line in enumerate(io.StringIO(text, newline=""), 1):
        if number not in cells:
            out.append(line)
        elif number in records:
            out.append(json.dumps(records[number], ensure_ascii=line.isascii()) + line[len(line.rstrip()) :])
    return "".join(out)
