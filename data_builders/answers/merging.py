"""Laying people's answers over a corpus's own labels, so that an answer always wins over a draft."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from valtiming.data_builders.answers.makers import UNSIGNED, is_draft, maker
from valtiming.data_builders.answers.matching import match_rows
from valtiming.data_builders.answers.sheets import (
    OPINIONS,
    Cells,
    SavedSheet,
    is_sheet,
    named_cells,
    original_first,
    sheets_among,
)
from valtiming.data_builders.checking.checks import check_duplicates
from valtiming.data_builders.folder import NO_LABEL, SKIPPED, collecting, read_rows
from valtiming.data_builders.paths import files_in, files_under
from valtiming.data_builders.schema import Corpus, ReadOptions, Row
from valtiming.data_builders.values import SKIP
from valtiming.formats.annotations import split_choice
from valtiming.formats.tables import TABLE_SUFFIXES, Table, column_key
from valtiming.formats.values import fold

TIED = "rows on which people are evenly split, left out until settled with `valtiming data agree`"
OUTDATED = "settled rows on which people have since agreed otherwise, given their answer"
SECOND_SHEET = "further sheets of one person, whose latest answer to each row counts"


@dataclass(frozen=True)
class _Answer:
    person: str
    name: str | None
    label: int | None  # None for a skip
    time: str = ""
    settles: bool = False
    cleared: bool = False


def listing_paths(paths: Sequence[Path], options: ReadOptions) -> Sequence[Path]:
    """The paths to read before `add_answers`. A sheet is read as any table is only if nothing else lists utterances."""
    if column_key(options.label_column) != "label":
        return paths
    return [path for path in paths if not is_sheet(path, options.encoding)] or paths[:1]


def add_answers(corpus: Corpus, paths: Sequence[Path], options: ReadOptions) -> None:
    """Apply the sheets that are among `paths`, in one of its folders, or beside one of its other files."""
    sheets = _find_sheets(paths, options.encoding)
    if column_key(options.label_column) != "label":
        for path in (path for path in sheets if path not in paths):
            corpus.note(f"sheets of answers not used, since the labels are in {options.label_column!r}", str(path))
        return
    listed = len(corpus.rows)
    read = []
    for path, adds_rows in sheets.items():
        with collecting(corpus):
            sheet = SavedSheet.read(path, options.encoding)
            rows, records = read_answers(sheet.table, corpus, options) if sheet.table.rows else ([], [])
            read.append((sheet, rows, records, _place(rows, corpus, options, adds_rows, named=path in paths)))
    answers: dict[int, list[_Answer]] = defaultdict(list)
    seen: set[tuple[str, bool]] = set()
    for sheet, rows, records, places in sorted(read, key=lambda entry: original_first(entry[0].path)):
        if len(places) < len(rows) and len(corpus.rows) > listed:  # a later sheet may have added the utterance
            places = match_rows(rows, corpus.rows)
        for index, place in places.items():
            if answer := _answer(rows[index], records[index], sheet.path):
                answers[place].append(answer)
        owners = {(person, sheet.settles) for person in sheet.people}
        if owners & seen:
            corpus.note(SECOND_SHEET, str(sheet.path))
        seen |= owners
    _decide(corpus, answers, set(map(os.path.realpath, sheets)), counted="label" in options.require)


def read_answers(table: Table, corpus: Corpus, options: ReadOptions) -> tuple[list[Row], list[Cells]]:
    """A table's rows, each with its cells. Its faults go to `corpus`, and then there are none. No audio is opened."""
    found = Corpus()
    read_rows(table, ReadOptions(options.label_column), found)
    check_duplicates(found)
    reported = set(corpus.problems)
    corpus.problems += [problem for problem in found.problems if problem not in reported]
    return ([], []) if found.problems else (found.rows, named_cells(table))


def _find_sheets(paths: Sequence[Path], encoding: str) -> dict[Path, bool]:
    """Each sheet, and whether it may add utterances. One that only lies beside a named table may not."""
    sheets: dict[str, tuple[Path, bool]] = {}
    for path in paths:
        file = split_choice(path)[0]
        if path.is_dir():
            found, adds_rows = sheets_among(files_under(path, TABLE_SUFFIXES), encoding), True
        elif is_sheet(path, encoding):
            found, adds_rows = [path], True
        else:
            found, adds_rows = (
                sheets_among(files_in(file.parent, TABLE_SUFFIXES) if file.exists() else [], encoding),
                False,
            )
        for sheet in found:
            if adds_rows or os.path.realpath(sheet) not in sheets:
                sheets[os.path.realpath(sheet)] = sheet, adds_rows
    return dict(sheets.values())


def _place(rows: list[Row], corpus: Corpus, options: ReadOptions, adds_rows: bool, named: bool) -> dict[int, int]:
    """Each row's index in the corpus. The corpus's times, speakers and splits stand, and the sheet fills their gaps."""
    places = match_rows(rows, corpus.rows)
    recordings = {row.recording for row in corpus.rows}
    has_splits = {row.recording for row in corpus.rows if row.split}
    for index, row in enumerate(rows):
        if row.recording in has_splits:
            row.split = None  # the sheet's copy may be older
        if index in places:
            known = corpus.rows[places[index]]
            known.speaker, known.split = known.speaker or row.speaker, known.split or row.split
            continue
        whole = all(getattr(row, name) is not None for name in options.require if name != "label")
        wanted = row.label is not None or row.recording not in recordings
        if adds_rows and wanted and whole and (named or os.path.isfile(row.recording)):
            places[index] = len(corpus.rows)
            corpus.rows.append(row)
            if row.label is None and "label" in options.require:
                corpus.note(NO_LABEL, row.source)
        elif row.label is not None and "label" in options.require and (adds_rows or row.recording in recordings):
            why = "whose recording is missing" if adds_rows and whole else "to utterances that the table does not list"
            corpus.note(f"answers {why}, left out", row.source)
    return places


def _answer(row: Row, cells: Cells, sheet: Path) -> _Answer | None:
    """A row with a time and no label was cleared. That counts too, or an older copy of the sheet would undo it."""
    cleared = row.label is None and fold(cells["label"]) != SKIP
    if is_draft(cells["labelled_by"]) or (cleared and not cells["labelled_at"]):
        return None
    person = fold(cells["labelled_by"]) or str(sheet)
    return _Answer(person, row.labelled_by, row.label, cells["labelled_at"], bool(cells.get(OPINIONS)), cleared)


def _standing(answers: Iterable[_Answer]) -> dict[str, _Answer]:
    """Each person's latest answer, unless they cleared it. Of two with one time, the first with a label stands."""
    latest: dict[str, _Answer] = {}
    for answer in sorted(answers, key=lambda answer: (answer.time, not answer.cleared), reverse=True):
        latest.setdefault(answer.person, answer)
    return {person: answer for person, answer in latest.items() if not answer.cleared}


def _decide(corpus: Corpus, answers: dict[int, list[_Answer]], sheets: set[str], counted: bool) -> None:
    """Each person has one vote, and a skip is none. A settled answer outranks them, until they agree after all."""
    answered = {corpus.rows[place].source for place in answers}
    for what in (NO_LABEL, SKIPPED):
        if left := [source for source in corpus.notes.pop(what, []) if source not in answered]:
            corpus.notes[what] = left
    real = cache(os.path.realpath)
    for place, given in answers.items():
        row = corpus.rows[place]
        if real(row.source.rpartition(":")[0]) in sheets and not is_draft(row.labelled_by):
            row.label = row.labelled_by = None  # a sheet listed the row, and its answer is among those given
        votes = _standing(answer for answer in given if not answer.settles)
        if maker(row.labelled_by) == "people" and row.labelled_by != UNSIGNED:
            votes.setdefault(fold(row.labelled_by), _Answer(fold(row.labelled_by), row.labelled_by, row.label))
        settled = _standing(answer for answer in given if answer.settles)
        if settled and _agreed_against(votes.values(), settled.values()):
            corpus.note(OUTDATED, row.source)
            settled = {}
        deciding = (settled or votes).values()
        tally = Counter(answer.label for answer in deciding)
        if deciding:
            row.label = None if tally[0] == tally[1] else int(tally[1] > tally[0])
            names = [answer.name for answer in deciding if answer.name and answer.label == row.label]
            row.labelled_by = ", ".join(sorted(names)) or None
        if counted and row.label is None:
            corpus.note(TIED if tally[0] else SKIPPED if deciding else NO_LABEL, row.source)
        elif counted and tally[0] and tally[1]:
            corpus.note("rows on which people differ, given the majority's answer", row.source)


def _agreed_against(votes: Collection[_Answer], settled: Collection[_Answer]) -> bool:
    """Whether someone has answered since the row was settled, and everyone now gives one other label."""
    cast = [vote for vote in votes if vote.label is not None]
    labels = {vote.label for vote in cast}
    if len(labels) != 1 or labels == {answer.label for answer in settled}:
        return False
    return max(vote.time for vote in cast) > max(answer.time for answer in settled)
