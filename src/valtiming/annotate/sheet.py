"""The table of answers. It is written whole after each one, so it is also all that a restart needs."""

import threading
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from valtiming.data_builders.checking import checks as checking
from valtiming.data_builders.corpus import raise_problems
from valtiming.data_builders.folder import read_rows
from valtiming.data_builders.schema import LABELS, Corpus, ReadOptions, Row
from valtiming.data_builders.values import SKIP, parse_label
from valtiming.errors import ValTimingError
from valtiming.formats.tables import Table, read_table, write_table
from valtiming.formats.values import fold

ANSWERS = (*LABELS, SKIP)
ANSWER_COLUMNS = ("label", "labelled_by", "labelled_at", "saw_draft")
COLUMNS = ("file_name", "start", "end", "channel", "speaker", *ANSWER_COLUMNS)
_KNOWN = (*COLUMNS, "text", "reply", "rule", "draft_label", "drafted_by")

Cells = dict[str, str]


class Sheet:
    """One person's sitting at a table. Any number of threads may share it."""

    def __init__(self, path: Path, annotator: str, encoding: str = "utf-8") -> None:
        self.path, self.annotator = path, annotator
        self._stamp = _stamp(path)
        self.utterances, self.rows = read_utterances(read_table(path, encoding), require=("label",))
        self._answers = [_answer(row["label"]) for row in self.rows]
        self._revealed: set[int] = set()
        self._lock = threading.Lock()

    @property
    def current(self) -> int | None:
        """The first utterance that has no answer."""
        return self._answers.index(None) if None in self._answers else None

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(self._answers)
        return {answer: found[answer] for answer in ANSWERS}

    @property
    def latest(self) -> int | None:
        """The row that this annotator answered last, in this sitting or an earlier one."""
        own = [
            (row["labelled_at"], index)
            for index, row in enumerate(self.rows)
            if self._answers[index] and row["labelled_at"] and row["labelled_by"] == self.annotator
        ]
        return max(own)[1] if own else None

    def answer(self, index: int, answer: str) -> None:
        with self._lock:
            if answer not in ANSWERS:
                raise ValTimingError(f"unknown answer {answer!r}; use {', '.join(ANSWERS)}")
            if index != self.current:
                raise ValTimingError("that utterance is no longer the current one; is the page open twice?")
            now = datetime.now(UTC).isoformat(timespec="milliseconds")
            self._save(index, answer, self.annotator, now, "yes" if index in self._revealed else "no")

    def undo(self) -> None:
        with self._lock:
            if (index := self.latest) is not None:
                self._save(index, "", "", "", "")

    def reveal(self, index: int) -> Cells:
        """What would sway the annotator. The row's answer will say that it was seen."""
        self._revealed.add(index)
        return self.hidden(index)

    def hidden(self, index: int) -> Cells:
        return {name: text for name in ("reply", "draft_label") if (text := self.rows[index].get(name))}

    def _save(self, index: int, *values: str) -> None:
        """Memory changes only once the disk has."""
        if _stamp(self.path) != self._stamp:
            raise ValTimingError(f"{self.path} was changed by another program; start valtiming annotate again")
        rows = list(self.rows)
        rows[index] = rows[index] | dict(zip(ANSWER_COLUMNS, values, strict=True))
        write_table(self.path, rows)
        self.rows, self._stamp, self._answers[index] = rows, _stamp(self.path), values[0] or None


def read_utterances(table: Table, require: tuple[str, ...] = ()) -> tuple[list[Row], list[Cells]]:
    """A table's rows, checked as training checks them, and their cells, with our columns under their usual names."""
    corpus = Corpus()
    read_rows(table, ReadOptions(require=require), corpus)
    checking.check_audio(corpus)
    checking.check_duplicates(corpus)
    raise_problems(corpus.problems)
    checking.cut_replies(corpus)
    names = table.columns | {key: name for name in _KNOWN if (key := table.find(name))}
    return corpus.rows, [dict.fromkeys(COLUMNS, "") | {names[key]: row[key] for key in row} for row in table.rows]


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


def _answer(cell: str) -> str | None:
    label = parse_label(cell)
    return LABELS[label] if label is not None else SKIP if fold(cell) == SKIP else None


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_mtime_ns, status.st_size
