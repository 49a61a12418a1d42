"""What a detector returns, and the rule that turns a probability into an answer."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from valtiming.errors import ValTimingError


@dataclass(frozen=True)
class Decision:
    """The answer at the end of one utterance. Channels count from 0; times are in seconds."""

    channel: int
    start: float
    end: float
    probability: float
    validate: bool


class Policy:
    """Turns probabilities into answers, taken in order of their end times.

    "Validate" needs a probability of at least `threshold`, and `min_gap` seconds since that channel's last validation.
    """

    def __init__(self, threshold: float, min_gap: float = 0.0) -> None:
        if not 0 <= threshold <= 1:
            raise ValTimingError(f"the threshold must be from 0 to 1, not {threshold}")
        if not min_gap >= 0:
            raise ValTimingError(f"the minimum gap must be 0 seconds or more, not {min_gap}")
        self._threshold, self._min_gap = threshold, min_gap
        self._last: dict[int, float] = {}

    def decide(self, channel: int, start: float, end: float, probability: float) -> Decision:
        validate = bool(probability >= self._threshold and end - self._last.get(channel, -math.inf) >= self._min_gap)
        if validate:
            self._last[channel] = end
        return Decision(channel, start, end, probability, validate)


def decide(decisions: Iterable[Decision], threshold: float, min_gap: float = 0.0) -> list[Decision]:
    """Answer again under another threshold or gap, without running the model. The result is ordered by end time."""
    policy = Policy(threshold, min_gap)
    ordered = sorted(decisions, key=lambda decision: (decision.end, decision.channel))
    return [policy.decide(old.channel, old.start, old.end, old.probability) for old in ordered]
