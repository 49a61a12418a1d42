"""The table of answers. It is written whole after each one, so it is also all that a restart needs."""

import os
import threading
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from valtiming.data_builders.answers.makers import maker
from valtiming.data_builders.answers.sheets import (
    ANSWER_COLUMNS,
    ANSWERS,
    OPINIONS,
    Cells,
    named_cells,
    parse_answer,
    read_sheet,
    write_sheet,
)
from valtiming.data_builders.checking import checks as checking
from valtiming.data_builders.corpus import raise_problems
from valtiming.data_builders.folder import read_rows
from valtiming.data_builders.schema import Corpus, ReadOptions, Row
from valtiming.errors import ValTimingError
from valtiming.formats.tables import Table
from valtiming.formats.values import fold

Reason = Literal["stale", "theirs", "changed", "unwritable", "audio"]


class Refusal(ValTimingError):
    """The page has words for each `reason` in each of its languages."""

    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(message)
        self.reason = reason


class Sheet:
    """One person's sitting at a table. Any number of threads may share it."""

    def __init__(self, path: Path, annotator: str, encoding: str = "utf-8") -> None:
        self.path, self.annotator = path, annotator
        self._stamp = _stamp(path)
        self.utterances, self.rows = read_utterances(read_sheet(path, encoding), require=("label",))
        self.answers = [parse_answer(row["label"]) for row in self.rows]
        self.versions = [0] * len(self.rows)  # how often each row has changed in this sitting
        self._lock = threading.Lock()

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(self.answers)
        return {answer: found[answer] for answer in ANSWERS}

    @property
    def history(self) -> list[int]:
        """The rows that this annotator has answered, in this sitting or an earlier one, the latest first."""
        own = (index for index, answer in enumerate(self.answers) if answer and not self.other_annotator(index))
        return sorted(own, key=lambda index: (self.rows[index]["labelled_at"], index), reverse=True)

    def other_annotator(self, index: int) -> str | None:
        """Whose answer the row holds, if it is another person's."""
        name = self.rows[index]["labelled_by"]
        return name if self.answers[index] and maker(name) == "people" and fold(name) != fold(self.annotator) else None

    def answer(self, index: int, answer: str | None, version: int) -> None:
        """Set one row's answer, or clear it with None, if the row is still as the page last saw it.

        A cleared row keeps the name and the time, so that it outranks the answer in an older copy of the sheet.
        """
        with self._lock:
            if version != self.versions[index]:
                raise Refusal("stale", "that row has been answered in another tab")
            if name := self.other_annotator(index):
                raise Refusal("theirs", f"that row holds {name}'s answer")
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            seen = "yes" if self.rows[index]["saw_draft"] in ("yes", "after") else "no"
            self._save(index, dict(zip(ANSWER_COLUMNS, (answer or "", self.annotator, now, seen), strict=True)))
            self.answers[index] = answer
            self.versions[index] += 1

    def reveal(self, index: int) -> Cells:
        """What would sway the annotator. The sheet first records that it was seen, for any answer given from now on."""
        with self._lock:
            if self.rows[index]["saw_draft"] not in ("yes", "after") and not self.other_annotator(index):
                self._save(index, {"saw_draft": "after" if self.answers[index] else "yes"})
        hidden = self.hidden(index)
        with suppress(ValTimingError):  # the page can translate "validate", and a table may say 1 or yes
            if label := parse_answer(hidden.get("draft_label", "")):
                hidden["draft_label"] = label
        return hidden

    def hidden(self, index: int) -> Cells:
        return {name: text for name in ("reply", "draft_label", OPINIONS) if (text := self.rows[index].get(name))}

    def _save(self, index: int, cells: Cells) -> None:
        """Memory changes only once the disk has."""
        if not self.path.exists() or _stamp(self.path) != self._stamp:
            raise Refusal("changed", f"{self.path} was changed by another program; start valtiming annotate again")
        rows = list(self.rows)
        rows[index] = rows[index] | cells
        try:
            write_sheet(self.path, rows)
        except (OSError, ValTimingError) as error:
            raise Refusal("unwritable", f"{self.path} cannot be written: {error}") from error
        self.rows, self._stamp = rows, _stamp(self.path)


def read_utterances(table: Table, require: tuple[str, ...] = ()) -> tuple[list[Row], list[Cells]]:
    """A table's rows, checked as training checks them, and their cells. Some of its recordings may be missing."""
    corpus = Corpus()
    read_rows(table, ReadOptions(require=require), corpus)
    missing = missing_audio(corpus.rows)
    for row in corpus.rows:
        row.seconds = (row.end or 0.0) - (row.start or 0.0)
    checking.check_audio(Corpus([row for row in corpus.rows if row.recording not in missing], corpus.problems))
    checking.check_duplicates(corpus)
    raise_problems(corpus.problems)
    checking.cut_replies(corpus)
    return corpus.rows, named_cells(table)


def missing_audio(utterances: Iterable[Row]) -> set[str]:
    return {audio for audio in {row.recording for row in utterances} if not os.path.isfile(audio)}


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size
