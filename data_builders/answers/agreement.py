"""`valtiming data agree`: how far the labels of several tables agree, and where they differ."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from valtiming.data_builders.answers.kappa import kappa
from valtiming.data_builders.answers.matching import match_rows
from valtiming.data_builders.answers.merging import read_answers
from valtiming.data_builders.answers.sheets import (
    COLUMNS,
    OPINIONS,
    Cells,
    is_sheet,
    read_sheet,
    unanswered,
    write_sheet,
)
from valtiming.data_builders.corpus import raise_problems
from valtiming.data_builders.folder import collecting, read_labels
from valtiming.data_builders.paths import AudioFinder, name_from
from valtiming.data_builders.schema import LABELS, Corpus, ReadOptions, Row
from valtiming.errors import ValTimingError
from valtiming.files import locked


@dataclass
class Utterance:
    row: Row  # as the first table that lists it has it
    cells: Cells
    labels: list[int | None]  # one for each table

    @property
    def differs(self) -> bool:
        return {0, 1} <= set(self.labels)


@dataclass(frozen=True)
class Comparison:
    paths: Sequence[Path]
    names: list[str]  # whose labels each table holds
    utterances: list[Utterance]  # those that at least two tables label
    notices: list[str]

    @property
    def differing(self) -> list[Utterance]:
        return [utterance for utterance in self.utterances if utterance.differs]

    def opinions(self, utterance: Utterance) -> Iterator[tuple[str, str]]:
        pairs = zip(self.names, utterance.labels, strict=True)
        return ((name, LABELS[label]) for name, label in pairs if label is not None)


def compare(paths: Sequence[Path], options: ReadOptions) -> Comparison:
    """Line the tables up by utterance. No audio is needed."""
    if len({path.resolve() for path in paths}) < max(len(paths), 2):
        raise ValTimingError(f"{', '.join(map(str, paths))}: give two tables or more, one for each person, each once")
    found = Corpus()
    tables = []
    for path in paths:
        with collecting(found):
            tables.append(read_answers(read_labels(path, options), found, options))
    raise_problems(found.problems)
    _share_recordings(paths, tables)
    utterances: list[Utterance] = []
    for column, (rows, records) in enumerate(tables):
        places = match_rows(rows, [utterance.row for utterance in utterances])
        for index, (row, cells) in enumerate(zip(rows, records, strict=True)):
            if index not in places:
                utterances.append(Utterance(row, cells, [None] * len(paths)))
            utterances[places.get(index, -1)].labels[column] = row.label
            if row.label is not None and cells["saw_draft"] == "yes":
                found.note("answers given with the draft in sight, which may raise agreement", row.source)
    given = [len(paths) - utterance.labels.count(None) for utterance in utterances]
    shared = [utterance for utterance, count in zip(utterances, given, strict=True) if count > 1]
    for utterance in (utterance for utterance, count in zip(utterances, given, strict=True) if count == 1):
        found.note("utterances labelled in only one table, left out", utterance.row.source)
    for column, path in enumerate(paths):
        if all(utterance.labels[column] is None for utterance in shared):
            raise ValTimingError(f"{path}: none of its labelled utterances is labelled in another of the tables")
    return Comparison(paths, _names(paths, [rows for rows, _ in tables]), shared, found.notices())


def report(comparison: Comparison) -> dict[str, Any]:
    ratings = [utterance.labels for utterance in comparison.utterances]
    pairs = []
    for first, second in combinations(range(len(comparison.names)), 2):
        if both := [(row[first], row[second]) for row in ratings if None not in (row[first], row[second])]:
            pairs.append({"annotators": [comparison.names[first], comparison.names[second]], **_figures(both)})
    return {
        "annotators": comparison.names,
        **_figures(ratings),
        "pairs": pairs,
        "differences": [
            {"file_name": utterance.cells["file_name"]}
            | {name: getattr(utterance.row, name) for name in ("start", "end", "channel")}
            | {"labels": dict(comparison.opinions(utterance))}
            for utterance in comparison.differing
        ],
        "notes": comparison.notices,
    }


def write_differences(comparison: Comparison, output: Path, encoding: str = "utf-8") -> int:
    """Add the rows that differ to a sheet in which to settle them. Returns how many of its rows await an answer.

    Rows that are settled stay as they are. One that nobody has touched goes, once people agree on it.
    """
    with locked(output):
        table = read_sheet(output, encoding) if is_sheet(output, encoding) else None
        found = Corpus()
        known, rows = read_answers(table, found, ReadOptions()) if table and table.rows else ([], [])
        raise_problems(found.problems)
        places = match_rows([utterance.row for utterance in comparison.utterances], known)
        agreed = set()
        for index, utterance in enumerate(comparison.utterances):
            opinions = {OPINIONS: "; ".join(map(": ".join, comparison.opinions(utterance)))}
            if index not in places:
                if utterance.differs:
                    name = name_from(output.parent, utterance.row.recording)
                    rows.append(unanswered(utterance.cells) | {"file_name": name} | opinions)
            elif not (row := rows[places[index]])["label"]:
                row |= opinions
                touched = row["labelled_at"] or any(row[name] for name in row.keys() - {*utterance.cells, OPINIONS})
                if not utterance.differs and not touched:
                    agreed.add(places[index])
        rows = [row for index, row in enumerate(rows) if index not in agreed]
        write_sheet(output, rows, list(dict.fromkeys([*COLUMNS, OPINIONS, *(name for row in rows for name in row)])))
    return sum(not row["label"] for row in rows)


def _figures(ratings: Sequence[Sequence[int | None]]) -> dict[str, Any]:
    result = kappa(ratings)
    return {
        "utterances": len(ratings),
        "agreement": sum(not {0, 1} <= set(row) for row in ratings) / len(ratings),
        "kappa": result.value,
        "kappa_interval": result.interval,
        "method": result.method,
    }


def _share_recordings(paths: Sequence[Path], tables: list[tuple[list[Row], list[Cells]]]) -> None:
    """A table that was made on another copy of the corpus is read as if it lay beside the first that has its audio."""
    has_audio = [any(map(os.path.isfile, {row.recording for row in rows})) for rows, _ in tables]
    home = has_audio.index(True) if any(has_audio) else 0
    recordings = {row.recording for row in tables[home][0]}
    find_audio = AudioFinder(paths[home].parent)
    for rows, records in tables:
        if recordings.isdisjoint(row.recording for row in rows):
            for row, cells in zip(rows, records, strict=True):
                if (audio := find_audio(cells["file_name"])) in recordings:
                    row.audio = audio


def _names(paths: Sequence[Path], tables: list[list[Row]]) -> list[str]:
    """The one maker of a table's labels, or else the table itself."""
    makers = [{row.labelled_by for row in rows if row.label is not None} for rows in tables]
    names = [next(iter(found)) if len(found) == 1 else None for found in makers]
    return [name if name and names.count(name) == 1 else str(path) for name, path in zip(names, paths, strict=True)]
