"""Sheets of answers: the tables that `valtiming annotate` writes, known by their `labelled_at` column.

A sheet says whose it is, and each of its answers who gave it and when. A file's name means nothing. A sheet of
differences is nobody's: anyone may settle a row in it.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from valtiming.data_builders.answers.makers import maker
from valtiming.data_builders.paths import files_in
from valtiming.data_builders.schema import LABELS
from valtiming.data_builders.values import SKIP, parse_label
from valtiming.errors import ValTimingError
from valtiming.files import holds_answers, replacing
from valtiming.formats.tables import Table, read_table, write_table
from valtiming.formats.values import fold

SHEET_SUFFIXES = (".csv", ".tsv", ".jsonl")  # saving a workbook would drop its other sheets and its formatting
ANSWERS = (*LABELS, SKIP)
ANSWER_COLUMNS = ("label", "labelled_by", "labelled_at", "saw_draft")
COLUMNS = ("file_name", "start", "end", "channel", "speaker", *ANSWER_COLUMNS)
OPINIONS = "opinions"  # the column of differing answers that a row's own answer settles
OWNER = "sheet_of"  # the column that says whose a sheet is before it holds any answer
_KNOWN = (*COLUMNS, OPINIONS, OWNER, "split", "text", "reply", "rule", "draft_label", "drafted_by")
_HEADER_BYTES = 8192  # a longer sheet has rows, and need not be parsed to tell

Cells = dict[str, str]


@dataclass(frozen=True)
class SavedSheet:
    path: Path
    table: Table
    people: dict[str, str]  # whose it is: each name as `fold` spells it, and as it was typed
    settles: bool  # it is a sheet of differences

    @classmethod
    def read(cls, path: Path, encoding: str = "utf-8") -> "SavedSheet":
        table = read_sheet(path, encoding)
        owner, answerer, opinions = (table.find(name) or "" for name in (OWNER, "labelled_by", OPINIONS))
        names = dict.fromkeys(row.get(key, "") for key in (owner, answerer) for row in table.rows)
        people = {fold(name): name for name in names if maker(name) == "people"}
        return cls(path, table, people, bool(opinions) and all(row[opinions] for row in table.rows))

    @property
    def answered(self) -> bool:
        label = self.table.need("label")
        return any(row[label] for row in self.table.rows)


def read_sheet(path: Path, encoding: str = "utf-8") -> Table:
    """A sheet is written in UTF-8 whatever the corpus's encoding, but a spreadsheet may have saved it since."""
    with suppress(ValTimingError):
        return read_table(path)
    return read_table(path, encoding)


def write_sheet(path: Path, rows: Sequence[Cells], columns: Sequence[str] | None = None) -> None:
    """The caller holds the sheet's lock, and `rows` holds every answer that it read there."""
    with replacing(path, revising=True) as scratch:
        write_table(scratch, rows, columns)


def is_sheet(path: Path, encoding: str = "utf-8") -> bool:
    """A damaged sheet still counts as one, so that reading it gives an error and its answers are not passed over."""
    if not path.is_file() or not holds_answers(path):  # which spares parsing a corpus's thousands of other tables
        return False
    try:
        return all(map(read_sheet(path, encoding).find, ("file_name", "label", "labelled_at")))
    except ValTimingError:
        return True


def check_sheet_name(path: Path) -> None:
    if path.suffix.lower() not in SHEET_SUFFIXES:
        raise ValTimingError(f"{path}: the answers are saved as {', '.join(SHEET_SUFFIXES)}; name such a file")


def sheets_among(paths: Iterable[Path], encoding: str = "utf-8") -> list[Path]:
    """Those with no rows come last, so that the first can list a corpus's utterances."""
    return sorted((path for path in paths if is_sheet(path, encoding)), key=lambda path: _is_empty(path, encoding))


def sheets_in(folder: Path, encoding: str = "utf-8") -> list[SavedSheet]:
    """The sheets that can be continued, each before its copies."""
    paths = sorted(files_in(folder, SHEET_SUFFIXES) if folder.is_dir() else [], key=original_first)
    return [SavedSheet.read(path, encoding) for path in paths if is_sheet(path, encoding)]


def original_first(path: Path) -> tuple[int, str]:
    """An order for sheets that nothing else tells apart. A copy gets a longer name, such as "labels - Copy.csv"."""
    return len(str(path)), str(path)


def unanswered(cells: Cells) -> Cells:
    """A row for another sheet: the utterance and its draft, with nothing that a person answered."""
    return {name: cell for name, cell in cells.items() if name != OWNER} | dict.fromkeys(ANSWER_COLUMNS, "")


def named_cells(table: Table) -> list[Cells]:
    """The rows, with a sheet's columns under their usual names and any other under its own header."""
    names = table.columns | {key: name for name in _KNOWN if (key := table.find(name))}
    return [dict.fromkeys(COLUMNS, "") | {names[key]: row[key] for key in row} for row in table.rows]


def parse_answer(cell: str) -> str | None:
    """One of ANSWERS, or None for an empty cell."""
    label = parse_label(cell)
    return LABELS[label] if label is not None else SKIP if fold(cell) == SKIP else None


def _is_empty(path: Path, encoding: str) -> bool:
    with suppress(ValTimingError):
        return path.stat().st_size < _HEADER_BYTES and not read_sheet(path, encoding).rows
    return False
