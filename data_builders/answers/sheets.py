"""Sheets of answers: the tables that `valtiming annotate` writes, known by their `labelled_at` column."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from valtiming.data_builders.schema import LABELS
from valtiming.data_builders.values import SKIP, parse_label
from valtiming.errors import ValTimingError
from valtiming.formats.tables import Table, read_table
from valtiming.formats.values import fold

SHEET_SUFFIXES = (".csv", ".tsv", ".jsonl")  # saving a workbook would drop its other sheets and its formatting
ANSWERS = (*LABELS, SKIP)
ANSWER_COLUMNS = ("label", "labelled_by", "labelled_at", "saw_draft")
COLUMNS = ("file_name", "start", "end", "channel", "speaker", *ANSWER_COLUMNS)
OPINIONS = "opinions"  # the column of differing answers that a row's own answer settles
_KNOWN = (*COLUMNS, OPINIONS, "split", "text", "reply", "rule", "draft_label", "drafted_by")

Cells = dict[str, str]


def read_sheet(path: Path, encoding: str = "utf-8") -> Table:
    """A sheet is written in UTF-8 whatever the corpus's encoding, but a spreadsheet may have saved it since."""
    with suppress(ValTimingError):
        return read_table(path)
    return read_table(path, encoding)


def is_sheet(path: Path, encoding: str = "utf-8") -> bool:
    """A damaged sheet still counts as one, so that reading it gives an error and its answers are not passed over."""
    text = path.suffix.lower() != ".xlsx"
    if not path.is_file() or (text and not _names_the_column(path)):
        return False
    try:
        return all(map(read_sheet(path, encoding).find, ("file_name", "label", "labelled_at")))
    except ValTimingError:
        return text


def check_sheet_name(path: Path) -> None:
    if path.suffix.lower() not in SHEET_SUFFIXES:
        raise ValTimingError(f"{path}: the answers are saved as {', '.join(SHEET_SUFFIXES)}; name such a file")


def sheets_among(paths: Iterable[Path], encoding: str = "utf-8") -> list[Path]:
    return [path for path in paths if is_sheet(path, encoding)]


def named_cells(table: Table) -> list[Cells]:
    """The rows, with a sheet's columns under their usual names and any other under its own header."""
    names = table.columns | {key: name for name in _KNOWN if (key := table.find(name))}
    return [dict.fromkeys(COLUMNS, "") | {names[key]: row[key] for key in row} for row in table.rows]


def parse_answer(cell: str) -> str | None:
    """One of ANSWERS, or None for an empty cell."""
    label = parse_label(cell)
    return LABELS[label] if label is not None else SKIP if fold(cell) == SKIP else None


def _names_the_column(path: Path) -> bool:
    """A corpus may hold a table for each of thousands of recordings, and this spares parsing them."""
    with path.open("rb") as file:
        return b"labelledat" in re.sub(rb"[^a-z]+", b"", file.read(8192).lower())
