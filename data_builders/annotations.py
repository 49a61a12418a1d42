"""Praat, ELAN and Audacity files, read into one shape: named tiers of intervals."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from valtiming.data_builders.tables import FilePath, read_text
from valtiming.data_builders.values import parse_span
from valtiming.errors import ValTimingError

ANNOTATION_SUFFIXES = (".textgrid", ".eaf", ".txt")

_CHANNEL = re.compile(r"(?<![a-z])(?:(?:channel|ch)[\s_-]?(\d{1,2})(?!\d)|(left|right)(?![a-z]))", re.IGNORECASE)
_NOT_A_NAME = re.compile(
    r"(?<![a-z])(?:labels?|validation|validate|timing|utterances?|text|transcript|default)(?![a-z])|\(\d+\)",
    re.IGNORECASE,
)
_PREFIX = re.compile(r"([^:：]{1,40})[:：]\s*(.*)")


@dataclass(frozen=True)
class Interval:
    start: float
    end: float
    text: str
    source: str


@dataclass(frozen=True)
class Tier:
    name: str
    intervals: list[Interval]
    participant: str | None = None
    dependent: bool = False  # in ELAN, it subdivides or comments on another tier

    @property
    def channel(self) -> int | None:
        """From a name such as "channel 1", "Aiko ch0" or "left"."""
        found = _CHANNEL.search(self.name)
        return None if not found else int(found[1]) if found[1] else int(found[2].lower() == "right")

    @property
    def speaker(self) -> str | None:
        """ELAN's participant, or else what the name holds besides a channel and words such as "label"."""
        return self.participant or _NOT_A_NAME.sub("", _CHANNEL.sub("", self.name)).strip(" _-@:,()[]") or None


def split_choice(path: FilePath) -> tuple[Path, list[str]]:
    """ "talk.eaf#A,B" -> the file, and the tiers chosen in it."""
    file, mark, names = os.fspath(path).rpartition("#")
    if mark and file.lower().endswith(ANNOTATION_SUFFIXES) and not os.path.exists(path):
        return Path(file), [name.strip() for name in names.split(",")]
    return Path(path), []


def is_annotation(path: FilePath, encoding: str = "utf-8") -> bool:
    """A .txt file is Audacity's if it is empty or starts with a time and a tab; otherwise it may be a table."""
    file = split_choice(path)[0]
    if file.suffix.lower() == ".txt":
        return bool(re.match(r"\s*(?:-?[\d.,][-\d.,:eE]* *\t|$)", read_text(file, encoding)))
    return file.suffix.lower() in ANNOTATION_SUFFIXES


def read_tiers(path: FilePath, encoding: str = "utf-8") -> list[Tier]:
    """The tiers that hold intervals. `path` may choose some by name: "talk.eaf#A,B"."""
    file, chosen = split_choice(path)
    if not file.is_file():
        raise ValTimingError(f"{file}: no such file")
    if file.suffix.lower() == ".txt":
        tiers = _read_audacity(file, encoding)
    else:
        tiers = _read_elan(file) if file.suffix.lower() == ".eaf" else _read_textgrid(file)
    names = [tier.name for tier in tiers]
    if unknown := [name for name in chosen if name not in names]:
        raise ValTimingError(f"{file}: no interval tier is called {unknown[0]!r}; it has {', '.join(names) or 'none'}")
    if chosen:
        return [Tier(tier.name, tier.intervals, tier.participant) for tier in tiers if tier.name in chosen]
    return [tier for tier in tiers if tier.intervals]


def _read_textgrid(path: Path) -> list[Tier]:
    from praatio import textgrid

    try:
        grid = textgrid.openTextgrid(str(path), False, reportingMode="silence", duplicateNamesMode="rename")
    except UnicodeError as error:
        raise ValTimingError(f"{path}: not UTF-8 or UTF-16 text; save it from Praat as a UTF-8 text file") from error
    except Exception as error:  # praatio passes on whatever its string handling raises
        raise ValTimingError(f"{path}: not a TextGrid in Praat's text format, or damaged ({error})") from error
    return [
        Tier(tier.name, [_interval(path, tier.name, *entry) for entry in tier.entries])
        for tier in grid.tiers
        if isinstance(tier, textgrid.IntervalTier)
    ]


def _read_elan(path: Path) -> list[Tier]:
    from pympi.Elan import Eaf

    try:
        document = Eaf(str(path), suppress_version_warning=True)
        entries = {name: document.get_annotation_data_for_tier(name) for name in document.get_tier_names()}
        # ELAN counts from the media's origin, where one is set, and we count from the start of the recording.
        origin = int(next((media.get("TIME_ORIGIN", 0) for media in document.media_descriptors), 0))
    except Exception as error:  # pympi raises a bare Exception
        raise ValTimingError(f"{path}: not an ELAN file, or damaged ({error})") from error
    tiers = []
    for name, annotations in entries.items():
        settings = document.get_parameters_for_tier(name)
        if any(None in annotation[:2] for annotation in annotations):
            if settings.get("PARENT_REF"):
                continue  # a subdivision with no times of its own
            raise ValTimingError(f"{path}: the tier {name!r} has annotations that are not aligned to times")
        intervals = [
            _interval(path, name, (start + origin) / 1000, (end + origin) / 1000, text)
            for start, end, text, *_ in sorted(annotations)
        ]
        tiers.append(Tier(name, intervals, settings.get("PARTICIPANT") or None, bool(settings.get("PARENT_REF"))))
    return tiers


def _interval(path: Path, tier: str, start: float, end: float, text: str) -> Interval:
    source = f"{path}:{tier} at {start:.3f} s"
    if not 0 <= start < end:
        raise ValTimingError(f"{source}: an interval must start at 0 or later and end after its start")
    return Interval(abs(start), end, text.strip(), source)  # some files start at -0


def _read_audacity(path: Path, encoding: str) -> list[Tier]:
    """Audacity exports one list. Where every label starts with a name and a colon, each name is a tier."""
    intervals = []
    for number, line in enumerate(read_text(path, encoding).splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("\\"):  # a backslash starts a label's frequency range
            continue
        start, end, text = [*line.split("\t", 2), "", ""][:3]
        try:
            if not (span := parse_span(start, end)):
                raise ValTimingError("there are no times")
        except ValTimingError as error:
            raise ValTimingError(
                f"{path}:{number}: {error} (an Audacity label must be a region: start, end and text, between tabs)"
            ) from error
        intervals.append(Interval(*span, text.strip(), f"{path}:{number}"))
    prefixed = [found for interval in intervals if (found := _PREFIX.fullmatch(interval.text))]
    if len(prefixed) < len(intervals):
        if any(Tier(found[1], []).channel is not None for found in prefixed):
            bare = next(interval for interval in intervals if not _PREFIX.fullmatch(interval.text))
            raise ValTimingError(f"{bare.source}: other labels name their channel; start this one with 'channel N:'")
        return [Tier("labels", intervals)]
    tiers = defaultdict(list)
    for interval, found in zip(intervals, prefixed, strict=True):
        tiers[found[1].strip()].append(Interval(interval.start, interval.end, found[2], interval.source))
    return [Tier(name, tier) for name, tier in tiers.items()]
