"""What the operator chooses, and the limits that the page states."""

from dataclasses import dataclass

from valtiming.audio.samples import MAX_RATE, MIN_RATE
from valtiming.audio.vad import DEFAULT_SILENCE
from valtiming.errors import ValTimingError

MAX_CHANNELS = 8
MAX_CHARACTERS = 2000  # in a typed sentence
TRANSCRIPT_MEGABYTES = 1
AT_ONCE = 8  # recordings being analysed; others wait
MAX_STREAMS = 32
MAX_UPLOADS = 64  # on the server's disk at once
KEEP_MINUTES = 2  # an upload that breaks off, or that no API call uses, is gone from the server within this


@dataclass(frozen=True)
class Settings:
    threshold: float | None = None  # where the slider starts; by default, at the model's own
    min_gap: float = 0.0
    silence: float = DEFAULT_SILENCE
    max_minutes: float = 5.0  # of a recording, and of one live stream

    def __post_init__(self) -> None:
        if not 0 < self.max_minutes <= 120:
            raise ValTimingError(f"the limit must be above 0 and at most 120 minutes, not {self.max_minutes}")

    @property
    def max_megabytes(self) -> int:
        """Room for 24-bit stereo WAV at 48 kHz."""
        return max(round(20 * self.max_minutes), 1)

    @property
    def max_rows(self) -> int:
        """Of a transcript."""
        return max(round(200 * self.max_minutes), 1)

    @property
    def limits(self) -> dict[str, float]:
        """By their names in words.yaml."""
        return {
            "minutes": self.max_minutes,
            "megabytes": self.max_megabytes,
            "rows": self.max_rows,
            "transcript_megabytes": TRANSCRIPT_MEGABYTES,
            "characters": MAX_CHARACTERS,
            "channels": MAX_CHANNELS,
            "lowest": MIN_RATE / 1000,
            "highest": MAX_RATE / 1000,
            "keep": KEEP_MINUTES,
        }


class Refusal(ValTimingError):
    """Something that a visitor is told in their language: a key of `notices` in words.yaml."""

    def __init__(self, key: str, detail: str = "") -> None:
        super().__init__(key)
        self.key, self.detail = key, detail
