"""Who is labelling, which sheet is theirs, and the commands that follow once it is full."""

import getpass
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain, count
from pathlib import Path

from valtiming.data_builders.answers.makers import maker
from valtiming.data_builders.answers.sheets import SavedSheet, is_sheet, sheets_in
from valtiming.data_builders.folder import listing_tables
from valtiming.data_builders.schema import ReadOptions
from valtiming.errors import ValTimingError
from valtiming.files import locked
from valtiming.formats.tables import TABLE_SUFFIXES, read_table
from valtiming.formats.values import fold


def choose_annotator(given: str | None, sheets: Sequence[SavedSheet]) -> str:
    """The login name stands in only where it cannot be a second name for someone who has a sheet."""
    name = (given or getpass.getuser()).strip()
    if maker(name) != "people":
        raise ValTimingError("--annotator needs a name, other than 'rule' and 'judge', which mark drafted labels")
    people = {person: spelling for sheet in sheets for person, spelling in sheet.people.items()}
    if not given and people and fold(name) not in people:
        choices = " or ".join(shlex.join(["--annotator", person]) for person in people.values())
        raise ValTimingError(f"who is labelling? Add {choices} to continue, or give a new name for a new sheet")
    return name


def choose_sheet(first: Path, annotator: str, sheets: Sequence[SavedSheet]) -> Path:
    """The sheet that was named, unless it is someone else's; or else the annotator's own; or else a new one."""
    person = fold(annotator)
    for sheet in sheets:
        if sheet.path.samefile(first) and (sheet.settles or person in sheet.people or _is_free(sheet)):
            return first
    shared = (first if first.is_dir() else first.parent) / "labels.csv"
    named = shared.with_stem("labels-" + re.sub(r"\W+", "_", person))
    if own := [sheet.path for sheet in sheets if person in sheet.people and not sheet.settles]:
        return min(own, key=lambda path: path not in (shared, named))
    free = [sheet.path for sheet in sheets if _is_free(sheet)]
    names = chain([shared, named], (named.with_stem(f"{named.stem}-{number}") for number in count(2)))
    return next(path for path in names if path in free or not path.exists())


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
        sheets = sheets_in(output.parent, encoding)
        begun = [sheet for sheet in sheets if sheet.answered and not sheet.settles]
        people = [person for sheet in begun for person in sheet.people]
        if len(compared := dict.fromkeys(str(choose_sheet(output, person, begun)) for person in people)) > 1:
            differences = next((sheet.path for sheet in sheets if sheet.settles), output.with_name("differences.csv"))
            commands.insert(0, ["data", "agree", *compared, "--output", str(differences), *option])
    return [shlex.join(["valtiming", *command]) for command in commands]


def _is_free(sheet: SavedSheet) -> bool:
    """Whether a sheet names nobody, and nobody has it open."""
    if sheet.people or sheet.settles:
        return False
    with suppress(ValTimingError), locked(sheet.path):
        return True
    return False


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
