"""What a detector returns, and the rule that turns a probability into an answer."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from valtiming.errors import ValTimingError

EMOTIONS = ("anger", "disgust", "fear", "joy", "neutral", "sadness", "surprise")


@dataclass(frozen=True)
class Decision:
    """The answer at the end of one utterance or turn. Channels count from 0; times are in seconds."""

    channel: int
    start: float
    end: float
    probability: float
    validate: bool
    emotion: str | None = None  # the likeliest; None for a model with no emotion head
    emotions: dict[str, float] | None = field(default=None, hash=False)  # each one's probability
    speaker: str | None = None  # where given segments name their speakers
    voice_probability: float | None = None  # from the voice alone; None where there was none
    words_probability: float | None = None  # from the words alone; None where there were none that the model can read


@dataclass(frozen=True)
class Reading:
    """What the model makes of one utterance."""

    probability: float  # of "validate"
    emotions: dict[str, float] | None = None
    embedding: np.ndarray | None = field(default=None, compare=False, repr=False)
    voice_probability: float | None = None
    words_probability: float | None = None
    voice: np.ndarray | None = field(default=None, compare=False, repr=False)  # the features that words are joined to

    @property
    def emotion(self) -> str | None:
        return max(self.emotions, key=self.emotions.__getitem__) if self.emotions else None

    def at(self, channel: int, start: float, end: float, speaker: str | None = None) -> Decision:
        """As a decision that a `Policy` has yet to answer."""
        parts = self.voice_probability, self.words_probability
        return Decision(channel, start, end, self.probability, False, self.emotion, self.emotions, speaker, *parts)


class Policy:
    """Turns probabilities into answers, taken in order of their end times.

    "Validate" needs a probability of at least `threshold`, and `min_gap` seconds since that speaker's last validation.
    """

    def __init__(self, threshold: float, min_gap: float = 0.0) -> None:
        if not 0 <= threshold <= 1:
            raise ValTimingError(f"the threshold must be from 0 to 1, not {threshold}")
        if not min_gap >= 0:
            raise ValTimingError(f"the minimum gap must be 0 seconds or more, not {min_gap}")
        self.threshold, self.min_gap = threshold, min_gap
        self._last: dict[tuple[int, str | None], float] = {}

    def decide(self, heard: Decision) -> Decision:
        decision = self.answer(heard)
        if decision.validate:
            self.remember(decision)
        return decision

    def answer(self, heard: Decision) -> Decision:
        """Starts no gap."""
        last = self._last.get((heard.channel, heard.speaker), -math.inf)
        rested = heard.end - last >= self.min_gap
        return replace(heard, validate=bool(heard.probability >= self.threshold and rested))

    def remember(self, validation: Decision) -> None:
        self._last[validation.channel, validation.speaker] = validation.end


def decide(decisions: Iterable[Decision], threshold: float, min_gap: float = 0.0) -> list[Decision]:
    """Answer again under another threshold or gap, without running the model. The result is ordered by end time."""
    policy = Policy(threshold, min_gap)
    ordered = sorted(decisions, key=lambda decision: (decision.end, decision.channel))
    return [policy.decide(old) for old in ordered]
