"""Which sheet an annotator writes to when none is named, and the commands that follow once it is full."""

import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from valtiming.data_builders.answers.makers import is_draft
from valtiming.data_builders.answers.sheets import (
    OPINIONS,
    SHEET_SUFFIXES,
    is_sheet,
    named_cells,
    read_sheet,
    sheets_among,
)
from valtiming.data_builders.folder import listing_tables
from valtiming.data_builders.paths import files_in
from valtiming.data_builders.schema import ReadOptions
from valtiming.errors import ValTimingError
from valtiming.formats.tables import TABLE_SUFFIXES, read_table
from valtiming.formats.values import fold


def default_output(first: Path, annotator: str, encoding: str = "utf-8") -> Path:
    """A sheet is continued in place, and anything else gets labels.csv. If that is taken, the name is added."""
    if not first.exists():
        raise ValTimingError(f"{first}: no such file or folder")
    shared = (first if first.is_dir() else first.parent) / "labels.csv"
    if first.suffix.lower() in SHEET_SUFFIXES and is_sheet(first, encoding):
        shared = first
    name = re.sub(r"\W+", "_", fold(annotator))
    own = shared.with_stem(f"{shared.stem}-{name}")
    people = annotators(shared, encoding)
    taken = bool(people) or (shared.exists() and not is_sheet(shared, encoding))
    return own if fold(annotator) not in people and (taken or own.exists()) else shared


def annotators(path: Path, encoding: str = "utf-8") -> set[str]:
    """Who has answered in a sheet, as `fold` spells them."""
    rows = named_cells(read_sheet(path, encoding)) if is_sheet(path, encoding) else []
    return {fold(row["labelled_by"]) for row in rows if row["label"] and not is_draft(row["labelled_by"])} - {""}


def next_commands(inputs: Sequence[Path], output: Path, encoding: str = "utf-8") -> list[str]:
    """How to compare the sheet with other people's, if there are any, and how to check and train on it."""
    data = [str(path) for path in _corpus(inputs, output, encoding)]
    option, setting = ([], []) if encoding == "utf-8" else (["--encoding", encoding], [f"data.encoding={encoding}"])
    folders = data[0] if len(data) == 1 else f"[{','.join(data)}]"
    commands = [
        ["data", "check", *data, *option],
        ["train", "quick", "--output", "runs/mine", f"data.dir={folders}", *setting],
    ]
    with suppress(ValTimingError):  # `data check` reports a damaged sheet
        if len(sheets := _unsettled(output.parent, encoding)) > 1:
            differences = str(output.with_name("differences.csv"))
            commands.insert(0, ["data", "agree", *map(str, sheets), "--output", differences, *option])
    return [shlex.join(["valtiming", *command]) for command in commands]


def _unsettled(folder: Path, encoding: str) -> list[Path]:
    """One sheet for each person, unless their differences have been listed already."""
    sheets = sheets_among(files_in(folder, SHEET_SUFFIXES), encoding)
    if any(read_sheet(sheet, encoding).find(OPINIONS) for sheet in sheets):
        return []
    return [*{frozenset(people): sheet for sheet in sheets if (people := annotators(sheet, encoding))}.values()]


def _corpus(inputs: Sequence[Path], output: Path, encoding: str) -> list[Path]:
    """What training must be given to read the answers together with the drafts."""
    first, home = inputs[0], output.parent.resolve()
    if len(inputs) == 1 and first.is_dir() and home.is_relative_to(first.resolve()):
        return [first]
    drafts = [path for path in inputs if _lists_drafts(path, encoding)]
    if not first.is_dir() and home == first.parent.resolve():
        if len(inputs) == 1 and drafts:
            return drafts
        if is_sheet(first, encoding):
            return [first.parent]
    return [*drafts, output]


def _lists_drafts(path: Path, encoding: str) -> bool:
    if path.is_dir():
        return bool(listing_tables(path, ReadOptions(encoding=encoding)))
    is_table = path.suffix.lower() in TABLE_SUFFIXES and not is_sheet(path, encoding)
    return is_table and bool(read_table(path, encoding).find("label"))
