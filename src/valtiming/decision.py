"""What a detector returns."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Decision:
    """The answer at the end of one utterance. Channels count from 0; times are in seconds."""

    channel: int
    start: float
    end: float
    probability: float
    validate: bool
