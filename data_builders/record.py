"""Which rows and speakers a model and its ancestors trained on, validated on and held out.

A row is known by marks, which are digests. Those of its sound or words hold wherever the corpus moves, and are
published with the model. Those of paths and names could be found by guessing, so they are kept in a file of their own.
"""

import hashlib
import json
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from valtiming.data_builders.schema import SPLITS, Row, Splits, by_split
from valtiming.data_builders.splitting.assigning import assign_splits
from valtiming.errors import ValTimingError
from valtiming.files import write_text
from valtiming.formats.values import fold

RECORD_FILE, PRIVATE_FILE = "trained_on.json", ".trained_on.private.json"
TRAIN, VALIDATION, TEST = range(3)

_PRIVATE = "~"  # starts a mark that could be guessed
_PIECES, _PIECE_BYTES = 8, 4096  # of a recording, evenly spread
_TELLING = 40  # characters: fewer could be guessed, or typed in any two dialogues


class _Marks(NamedTuple):
    row: list[str]  # the most exact first
    source: list[str]  # of its channel of a recording, or of its dialogue
    name: list[str]


@dataclass
class Record:
    """Each mark's earliest split, as an index into SPLITS. It is `complete` unless an ancestor kept no record."""

    marks: dict[str, int] = field(default_factory=dict)
    complete: bool = True

    @classmethod
    def of(cls, splits: Splits, names: bool = True) -> "Record":
        record = cls()
        for split in reversed(SPLITS):
            for marks in _marks(splits.get(split, [])):
                record.marks |= dict.fromkeys(marks.row + marks.source + marks.name * names, SPLITS.index(split))
        return record

    @classmethod
    def read(cls, folder: Path) -> "Record | None":
        if not (folder / RECORD_FILE).exists():
            return None
        record = cls()
        for path in filter(Path.exists, (folder / RECORD_FILE, folder / PRIVATE_FILE)):
            try:
                stored = json.loads(path.read_bytes())
                marks = {mark: rank for rank, split in enumerate(SPLITS) for mark in stored[split].split()}
                record |= cls(marks, stored["complete"])
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                raise ValTimingError(f"{path}: the record of training is damaged; restore it, or delete it") from error
        return record

    def write(self, folder: Path) -> None:
        for name, private in ((RECORD_FILE, False), (PRIVATE_FILE, True)):
            own = sorted(mark for mark in self.marks if mark.startswith(_PRIVATE) == private)
            lists = {split: " ".join(m for m in own if self.marks[m] == rank) for rank, split in enumerate(SPLITS)}
            write_text(folder / name, json.dumps({"complete": self.complete, **lists}, indent=1) + "\n")

    def inherited(self) -> "Record":
        """What passes to a model that starts from this one, and that holds out test rows of its own."""
        return Record({mark: rank for mark, rank in self.marks.items() if rank < TEST}, self.complete)

    def __or__(self, other: "Record") -> "Record":
        earliest = {mark: min(rank, self.marks.get(mark, rank)) for mark, rank in other.marks.items()}
        return Record(self.marks | earliest, self.complete and other.complete)

    def places(self, rows: Sequence[Row]) -> list[int | None]:
        """The split of each row, or else of its recording, dialogue or speaker. None if the model met none of them.

        A name alone counts only if some row shows that this is the same corpus: many corpora have a speaker "01".
        """
        if not self.marks:
            return [None] * len(rows)
        marks = _marks(rows)
        found = [self._first(own.row + own.source) for own in marks]
        # Two corpora may each greet in their dialogue 1, so a few words in common do not make them the same.
        surplus, alike = Counter[str | None](), False
        for row, place in zip(rows, found, strict=True):
            surplus[row.dialogue] += len(row.text or "") * (-1 if place is None else 3)
            alike |= place is not None and (bool(row.audio) or not row.dialogue or len(row.text or "") >= _TELLING)
        if not alike:
            found = [None if surplus[row.dialogue] < 0 else place for row, place in zip(rows, found, strict=True)]
        if all(place is None for place in found):
            return found
        owners: dict[tuple[str, str], int] = {}
        for row, place in zip(rows, found, strict=True):
            if place is not None:
                owners |= {owner: min(place, owners.get(owner, place)) for owner in _owners(row)}
        places = []
        for row, own, place in zip(rows, marks, found, strict=True):
            ties = (tie for tie in (*map(owners.get, _owners(row)), self._first(own.name)) if tie is not None)
            places.append(min(ties, default=None) if place is None else place)
        return places

    def knows(self, rows: Sequence[Row]) -> list[bool]:
        """Whether each row itself is on record."""
        return [self._first(marks.row) is not None for marks in _marks(rows)]

    def voices(self, scored: Sequence[Row], others: Sequence[Row], split: str) -> tuple[str, bool]:
        """A sentence on whether the model trained on the people in `scored`, and whether that leaves a doubt."""
        marks = _marks([*scored, *others])
        trained = [row for row, own in zip((*scored, *others), marks, strict=True) if self._first(own.row) == TRAIN]
        heard = {owner for row in trained for owner in _owners(row)}
        shared = any(
            heard.intersection(_owners(row)) or (row.audio and not row.speaker and self._first(own.source) == TRAIN)
            for row, own in zip(scored, marks, strict=False)
        )
        who = "voices" if any(row.audio for row in scored) else "dialogues or their writers"
        if shared:
            return f"Some {who} are in both the training and the {split} split, which flatters the figures.", True
        if any(self._first(own.name) == TRAIN for own in marks[: len(scored)]):
            return (
                f"Some speakers of the {split} split have the same names as speakers of other data that the model "
                "trained on. If they are the same people, that flatters the figures."
            ), True
        if not self.complete:
            return (
                "There is no full record of what the model or its ancestors trained on, which may have included rows "
                f"or speakers of the {split} split."
            ), True
        if all(row.speaker for row in scored):
            return f"No speaker of the {split} split is in the training split.", False
        if all(row.speaker or (row.dialogue and not row.audio) for row in scored):
            return (
                f"No dialogue of the {split} split is in the training split, though one person may be in both.",
                False,
            )
        return (
            "The corpus does not name every speaker, so one voice may be in several splits, which flatters the figures."
        ), bool(trained)

    def _first(self, marks: Iterable[str]) -> int | None:
        return next((self.marks[mark] for mark in marks if mark in self.marks), None)


def met_groups(record: Record, rows: Sequence[Row]) -> dict[str, int]:
    """The groups that a model trained or validated on, each with the earlier of the two."""
    met: dict[str, int] = {}
    for row, place in zip(rows, record.places(rows), strict=True):
        if place is not None and place < met.get(row.group, TEST):
            met[row.group] = place
    return met


def unmet_splits(splits: Splits, met: dict[str, int], seed: int) -> Splits:
    """The splits, with no group later than where it was `met`. Rows that the corpus left unsplit then fill the gaps."""
    placed = [(row, SPLITS.index(split)) for split, part in splits.items() for row in part]
    if all(rank <= met.get(row.group, TEST) for row, rank in placed):
        return splits
    rows, given = [row for row, _ in placed], list[str | None]()
    for row, rank in placed:
        limit = met.get(row.group, TEST)
        given.append(SPLITS[min(rank, limit)] if not row.drawn else SPLITS[limit] if limit < TEST else None)
    shares = [len(splits.get(split, [])) for split in SPLITS]
    chosen = assign_splits([row.group for row in rows], [row.label for row in rows], shares, seed, given)
    return by_split([replace(row, split=split) for row, split in zip(rows, chosen, strict=True)])


def _owners(row: Row) -> list[tuple[str, str]]:
    dialogue = row.dialogue if not (row.audio and row.speaker) else None
    return [(kind, name) for kind, name in (("speaker", fold(row.speaker or "")), ("dialogue", dialogue)) if name]


def _marks(rows: Sequence[Row]) -> list[_Marks]:
    turns = defaultdict(list)
    for row in rows:
        if row.dialogue and not row.audio:
            turns[row.dialogue].append(row.text or "")
    wholes = {name: [_digest(*sorted(texts))] for name, texts in turns.items() if len("".join(texts)) >= _TELLING}
    marks = []
    for row in rows:
        name = [_PRIVATE + _digest("speaker", fold(row.speaker))] if row.speaker else []
        if row.audio:
            sounds = _sound(row.audio)
            files = [
                *((_PRIVATE, row.audio + sound) for sound in sounds),
                *(("", sound) for sound in sounds),
                (_PRIVATE, row.audio),  # it has been edited since
            ]
            span = [round(float(time or 0), 3) for time in (row.start, row.end)]
            own = [kind + _digest(file, row.channel, *span) for kind, file in files]
            source = [kind + _digest(file, *part) for part in ([row.channel], []) for kind, file in files[-2:]]
            marks.append(_Marks(own, source, name))
        else:
            kind = _PRIVATE if len(row.text or "") < _TELLING else ""
            marks.append(_Marks([kind + _digest(row.dialogue, row.text)], wholes.get(row.dialogue or "", []), name))
    return marks


def _sound(path: str) -> list[str]:
    """What tells a recording from any other, if it is there."""
    if not os.path.isfile(path):
        return []
    status = os.stat(path)
    return [_sampled(path, status.st_size, status.st_mtime_ns)]


@lru_cache(maxsize=2**17)
def _sampled(path: str, size: int, changed: int) -> str:
    total = hashlib.sha256(str(size).encode())
    with open(path, "rb") as file:
        for piece in range(_PIECES):
            file.seek(piece * size // _PIECES)
            total.update(file.read(_PIECE_BYTES))
    return total.hexdigest()


def _digest(*parts: object) -> str:
    return hashlib.sha256("\0".join(map(str, parts)).encode(errors="replace")).hexdigest()[:12]
