"""The one schema that every corpus is read into."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from valtiming.inference.decision import EMOTIONS as EMOTIONS

SENTIMENTS = ("negative", "neutral", "positive")
LABELS = ("non-validate", "validate")
SPLITS = ("train", "validation", "test")
INPUTS = ("audio", "text")

SplitBy = Literal["group", "speaker", "recording", "dialogue", "utterance"]


@dataclass(slots=True)
class Row:
    """One utterance, spoken or typed. Every field but the last five is a column of the built dataset."""

    audio: str | None  # an absolute path; None for a typed row
    source: str  # "file:row", for messages
    start: float | None = None  # seconds; None for a whole clip
    end: float | None = None
    seconds: float = 0.0  # the utterance's length
    channel: int | None = None  # from 0; None lets the loader choose
    speaker: str | None = None
    group: str = ""  # rows that share it stay in one split
    label: int | None = None  # an index into LABELS
    emotion: int | None = None  # into EMOTIONS
    sentiment: int | None = None  # into SENTIMENTS
    text: str | None = None
    labelled_by: str | None = None  # a person's name, "rule" or "judge"; None if the corpus does not say
    dialogue: str | None = None
    role: str | None = None  # in typed dialogues, a speaker's name that stands for someone else in each
    pair: str | None = None
    split: str | None = None
    drawn: bool = False  # its split was chosen by the splitter, and not given by the corpus
    id: str | None = None  # in a table of predictions, where `audio` may be empty
    extra: bool = False  # in distillation, learned from its label and not from the teacher

    @property
    def recording(self) -> str:
        """`audio`, or "" for a typed row."""
        return self.audio or ""

    @property
    def length(self) -> float:
        """In seconds or, for a typed row, in characters. 0 if it is unknown."""
        return self.seconds or (0 if self.audio else len(self.text or ""))


Splits = dict[str, list[Row]]


def by_split(rows: Sequence[Row]) -> Splits:
    """Less any split that is empty."""
    return {split: part for split in SPLITS if (part := [row for row in rows if row.split == split])}


def column(rows: Iterable[Row], name: str) -> list[Any]:
    return [getattr(row, name) for row in rows]


@dataclass(frozen=True)
class ReadOptions:
    label_column: str = "label"
    encoding: str = "utf-8"
    require: tuple[str, ...] = ("label",)
    typed: bool = False  # whether a row may have text and no audio


@dataclass
class Corpus:
    """Rows, and what reading them turned up. A problem stops training; a note counts what was left out or changed."""

    rows: list[Row] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)  # what happened -> the sources it happened to
    skipped: list[str] = field(default_factory=list)  # each clip that no model can hear
    emotions_only: bool = False  # a table had emotions, and not the timing labels that were required

    def note(self, what: str, source: str) -> None:
        self.notes.setdefault(what, []).append(source)

    def notices(self) -> list[str]:
        return [f"{what}: {len(sources):,} (first at {sources[0]})" for what, sources in self.notes.items()]
