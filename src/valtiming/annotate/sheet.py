"""The table of answers. It is written whole after each one, so it is also all that a restart needs."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from filelock import FileLock, Timeout

from valtiming.data_builders.answers.makers import maker
from valtiming.data_builders.answers.sheets import (
    ANSWER_COLUMNS,
    ANSWERS,
    OPINIONS,
    Cells,
    named_cells,
    parse_answer,
    read_sheet,
)
from valtiming.data_builders.checking import checks as checking
from valtiming.data_builders.corpus import raise_problems
from valtiming.data_builders.folder import read_rows
from valtiming.data_builders.schema import Corpus, ReadOptions, Row
from valtiming.errors import ValTimingError
from valtiming.formats.tables import Table, write_table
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
        self._revealed: set[int] = set()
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
        """Set one row's answer, or clear it with None, if the row is still as the page last saw it."""
        with self._lock:
            if version != self.versions[index]:
                raise Refusal("stale", "that row has been answered in another tab")
            if name := self.other_annotator(index):
                raise Refusal("theirs", f"that row holds {name}'s answer")
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            seen = "yes" if index in self._revealed or self.rows[index]["saw_draft"] == "yes" else "no"
            self._save(index, (answer, self.annotator, now, seen) if answer else ("", "", "", seen * (seen == "yes")))

    def reveal(self, index: int) -> Cells:
        """What would sway the annotator. The row's answer will say that it was seen."""
        self._revealed.add(index)
        return self.hidden(index)

    def hidden(self, index: int) -> Cells:
        return {name: text for name in ("reply", "draft_label", OPINIONS) if (text := self.rows[index].get(name))}

    def _save(self, index: int, values: tuple[str, ...]) -> None:
        """Memory changes only once the disk has."""
        if not self.path.exists() or _stamp(self.path) != self._stamp:
            raise Refusal("changed", f"{self.path} was changed by another program; start valtiming annotate again")
        rows = list(self.rows)
        rows[index] = rows[index] | dict(zip(ANSWER_COLUMNS, values, strict=True))
        try:
            write_table(self.path, rows)
        except (OSError, ValTimingError) as error:
            raise Refusal("unwritable", f"{self.path} cannot be written: {error}") from error
        self.rows, self._stamp, self.answers[index] = rows, _stamp(self.path), values[0] or None
        self.versions[index] += 1


def read_utterances(table: Table, require: tuple[str, ...] = ()) -> tuple[list[Row], list[Cells]]:
    """A table's rows, checked as training checks them, and their cells."""
    corpus = Corpus()
    read_rows(table, ReadOptions(require=require), corpus)
    checking.check_audio(corpus)
    checking.check_duplicates(corpus)
    raise_problems(corpus.problems)
    checking.cut_replies(corpus)
    return corpus.rows, named_cells(table)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Two sittings at one table would write over each other's answers."""
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(path.resolve().with_name(f".{path.resolve().name}.lock")).acquire(blocking=False)
    except Timeout as error:
        raise ValTimingError(f"{path} is already being labelled; stop that, or choose another --output") from error
    with lock:
        yield


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size
