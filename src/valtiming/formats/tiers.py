"""The one shape of every annotation format: named tiers of intervals."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

from valtiming.errors import ValTimingError

_CHANNEL = re.compile(r"(?<![a-z])(?:(?:channel|ch)[\s_-]?(\d{1,2})(?!\d)|(left|right)(?![a-z]))", re.IGNORECASE)
_NOT_A_NAME = re.compile(
    r"(?<![a-z])(?:labels?|validation|validate|timing|utterances?|text|transcript|default)(?![a-z])|\(\d+\)",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Interval:
    start: float
    end: float
    text: str
    source: str = ""  # where it was read, for messages


@dataclass(frozen=True)
class Tier:
    name: str
    intervals: list[Interval]
    participant: str | None = None
    parent: str | None = None  # in ELAN, the tier that this one subdivides or comments on

    @property
    def channel(self) -> int | None:
        """From a name such as "channel 1", "Aiko ch0" or "left"."""
        found = _CHANNEL.search(self.name)
        return None if not found else int(found[1]) if found[1] else int(found[2].lower() == "right")

    @property
    def speaker(self) -> str | None:
        """ELAN's participant, or else what the name holds besides a channel and words such as "label"."""
        return self.participant or _NOT_A_NAME.sub("", _CHANNEL.sub("", self.name)).strip(" _-@:,()[]") or None


def checked_interval(path: Path, tier: str, start: float, end: float, text: str) -> Interval:
    source = f"{path}:{tier} at {start:.3f} s"
    if not 0 <= start < end < math.inf:
        raise ValTimingError(f"{source}: an interval must start at 0 or later and end after its start")
    return Interval(abs(start), end, text.strip(), source)  # some files start at -0
