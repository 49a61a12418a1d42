"""One decision for a turn, from those on its utterances."""

import time
from dataclasses import replace
from itertools import accumulate

from valtiming.inference.decision import Decision, Policy


def _enough(seconds: float) -> float:
    """How much of a turn's speech must reach its probability. benchmarks/quality/turn_rule.py compares other rules."""
    return max(seconds / 3, seconds / 2 - 1)


class Turns:
    """One speaker's turns, one after another.

    A turn's probability is the highest that enough of its speech reaches: a third, so that a short word cannot cancel
    a sentence, rising toward half in a long turn, so that its pauses give a calm one no more chances. The emotions are
    those of the utterance that sets it.
    """

    def __init__(self, threshold: float, min_gap: float) -> None:
        self._policy = Policy(threshold, min_gap)
        self._validated_at: float | None = None  # by the wall clock
        self._levels: dict[float, tuple[float, Decision]] = {}  # the seconds spoken at each probability
        self._span: tuple[float, float] | None = None

    def add(self, utterance: Decision) -> None:
        level = round(utterance.probability, 3)  # so that a turn that is never ended takes bounded memory
        seconds, first = self._levels.get(level, (0.0, utterance))
        self._levels[level] = seconds + utterance.end - utterance.start, first
        self._span = self._span[0] if self._span else utterance.start, utterance.end

    def so_far(self) -> Decision | None:
        """What `end` would return now."""
        if self._span is None:
            return None
        ranked = [self._levels[level] for level in sorted(self._levels, reverse=True)]
        totals = list(accumulate(seconds for seconds, _ in ranked))
        deciding = next(one for (_, one), total in zip(ranked, totals, strict=True) if total >= _enough(totals[-1]))
        # The audio's clock stands still while a speaker is muted.
        waited = 0.0 if self._validated_at is None else time.monotonic() - self._validated_at
        return self._policy.answer(replace(deciding, start=self._span[0], end=self._span[1]), waited)

    def end(self) -> Decision | None:
        decision = self.so_far()
        if decision and decision.validate:
            self._policy.remember(decision)
            self._validated_at = time.monotonic()
        self.discard()
        return decision

    def discard(self) -> None:
        """Forget the turn so far, which uses up no gap."""
        self._levels, self._span = {}, None
