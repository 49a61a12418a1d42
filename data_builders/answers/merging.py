"""Laying people's answers over a corpus's own labels, so that an answer always wins over a draft."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from valtiming.data_builders.answers.makers import UNSIGNED, is_draft, maker
from valtiming.data_builders.answers.matching import match_rows
from valtiming.data_builders.answers.sheets import OPINIONS, Cells, is_sheet, named_cells, read_sheet, sheets_among
from valtiming.data_builders.checking.checks import check_duplicates
from valtiming.data_builders.folder import NO_LABEL, SKIPPED, collecting, read_rows
from valtiming.data_builders.paths import files_in, files_under
from valtiming.data_builders.schema import Corpus, ReadOptions, Row
from valtiming.data_builders.values import SKIP
from valtiming.formats.annotations import split_choice
from valtiming.formats.tables import TABLE_SUFFIXES, Table, column_key
from valtiming.formats.values import fold

TIED = "rows on which people are evenly split, left out until settled with `valtiming data agree`"


@dataclass(frozen=True)
class _Vote:
    person: str
    name: str | None
    label: int | None  # None for a skip
    time: str = ""
    settles: bool = False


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
    votes: dict[int, list[_Vote]] = defaultdict(list)
    for path, adds_rows in sheets.items():
        with collecting(corpus):
            table = read_sheet(path, options.encoding)
            rows, records = read_answers(table, corpus, options) if table.rows else ([], [])
            places = _place(rows, corpus, options, adds_rows, named=path in paths)
            for index, place in places.items():
                row, cells = rows[index], records[index]
                if (row.label is not None or fold(cells["label"]) == SKIP) and not is_draft(cells["labelled_by"]):
                    person = fold(cells["labelled_by"]) or str(path)
                    settles = bool(cells.get(OPINIONS))
                    votes[place].append(_Vote(person, row.labelled_by, row.label, cells["labelled_at"], settles))
    _decide(corpus, votes, counted="label" in options.require)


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
    recordings = {row.audio for row in corpus.rows}
    has_splits = {row.audio for row in corpus.rows if row.split}
    for index, row in enumerate(rows):
        if row.audio in has_splits:
            row.split = None  # the sheet's copy may be older
        if index in places:
            known = corpus.rows[places[index]]
            known.speaker, known.split = known.speaker or row.speaker, known.split or row.split
            continue
        whole = all(getattr(row, name) is not None for name in options.require if name != "label")
        wanted = row.label is not None or row.audio not in recordings
        if adds_rows and wanted and whole and (named or os.path.isfile(row.audio)):
            places[index] = len(corpus.rows)
            corpus.rows.append(row)
            if row.label is None and "label" in options.require:
                corpus.note(NO_LABEL, row.source)
        elif row.label is not None and "label" in options.require and (adds_rows or row.audio in recordings):
            why = "whose recording is missing" if adds_rows and whole else "to utterances that the table does not list"
            corpus.note(f"answers {why}, left out", row.source)
    return places


def _decide(corpus: Corpus, votes: dict[int, list[_Vote]], counted: bool) -> None:
    """Each person's latest answer is a vote, and a skip is none. Answers that settle a difference outrank the rest."""
    answered = {corpus.rows[place].source for place in votes}
    for what in (NO_LABEL, SKIPPED):
        if left := [source for source in corpus.notes.pop(what, []) if source not in answered]:
            corpus.notes[what] = left
    for place, cast in votes.items():
        row = corpus.rows[place]
        if maker(row.labelled_by) == "people" and row.labelled_by != UNSIGNED:
            cast = [_Vote(fold(row.labelled_by), row.labelled_by, row.label), *cast]
        cast = [vote for vote in cast if vote.settles] or cast
        latest = {vote.person: vote for vote in sorted(cast, key=lambda vote: vote.time)}.values()
        tally = Counter(vote.label for vote in latest)
        row.label = None if tally[0] == tally[1] else int(tally[1] > tally[0])
        names = [vote.name for vote in latest if vote.name and vote.label == row.label]
        row.labelled_by = ", ".join(sorted(names)) or None
        if counted and row.label is None:
            corpus.note(TIED if tally[0] else SKIPPED, row.source)
        elif counted and tally[0] and tally[1]:
            corpus.note("rows on which people differ, given the majority's answer", row.source)
