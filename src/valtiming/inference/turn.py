"""What a turn is, for every interface: the speech that the next spoken reply answers, with its end counting most."""

import time
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from valtiming.errors import ValTimingError
from valtiming.inference.backends import Backend
from valtiming.inference.decision import Decision, Policy, Reading
from valtiming.inference.scorer import Utterance

END = 2.0  # seconds of speech that make a turn's end
STALE = 10.0  # seconds of pause, after which no reply answers what came before it
_UTTERANCES, _CHARACTERS = 256, 10_000  # the most that are kept, so that an endless turn takes bounded memory


def deciding_reading(speech: Sequence[Utterance]) -> Reading:
    """The most probable reading that enough of the turn's end reaches, or enough of the whole turn.

    A third is enough, so that a short word neither cancels a sentence nor decides alone. In a long turn that rises
    toward half, so that its pauses give a calm one no more chances. benchmarks/quality/turn_rule.py compares others.
    """
    whole = [(one.reading, one.end - one.start) for one in speech]
    end, left = [], END
    for reading, seconds in reversed(whole):
        end.append((reading, min(seconds, left)))
        if (left := left - seconds) <= 0:
            break
    return max(_reached(end), _reached(whole), key=lambda reading: reading.probability)


def _reached(parts: list[tuple[Reading, float]]) -> Reading:
    total = sum(seconds for _, seconds in parts)
    needed = max(total / 3, total / 2 - 1)
    for reading, seconds in sorted(parts, key=lambda part: -part[0].probability):  # noqa: B007
        if (needed := needed - seconds) <= 0:
            break
    return reading


class LivePolicy(Policy):
    """For one speaker, live. Their audio's time stands still while none is sent, so the clock counts as well."""

    _validated_at: float | None = None

    def answer(self, heard: Decision) -> Decision:
        if self._validated_at is not None and time.monotonic() - self._validated_at >= self.min_gap:
            self._last.clear()
        return super().answer(heard)

    def remember(self, validation: Decision, clock: float | None = None) -> None:
        super().remember(validation)
        self._validated_at = time.monotonic() if clock is None else clock


class _Unanswered(NamedTuple):
    """A turn that has ended, and whose reply has not been spoken."""

    speech: list[Utterance]
    words: str
    own: Decision  # on that speech and those words
    given: Decision  # which may instead be that of the ending before
    clock: float


class Turn:
    """One speaker's present turn. It outlasts `end`, and is over only when a reply is `spoken`, or after a long pause.

    So if a reply is cancelled unspoken, the next one answers both what was said before it and what was said after.
    """

    def __init__(self, backend: Backend, threshold: float, min_gap: float) -> None:
        self._policy = LivePolicy(threshold, min_gap)
        self._backend = backend
        self._last_read: tuple[Reading | None, str, Reading | None] = None, "", None  # a voice, words, and both
        self._unanswered: _Unanswered | None = None
        self._speech: deque[Utterance] = deque(maxlen=_UTTERANCES)  # since the last end, as are the words
        self._words = ""
        self._latest = 0.0, time.monotonic()  # when something was last said: in the audio, and by the clock

    @property
    def is_open(self) -> bool:
        """Whether anything has been said since the last end."""
        return bool(self._speech or self._words)

    def add(self, utterance: Utterance) -> None:
        if self._pause_before(utterance.start, utterance.end) > STALE:
            self._unanswered = None
            self._speech.clear()
        self._speech.append(utterance)

    def add_words(self, text: str, now: float) -> None:
        """`now` is the time in the audio."""
        if not isinstance(text, str):
            raise ValTimingError(f"text must be one string, not {type(text).__name__}")
        if not self._speech and text.strip() and self._pause_before(now, now) > STALE:
            self._unanswered = None
        self._words = _joined(self._words, text)

    def forget(self, after: float, before: float) -> None:
        """Drop the utterances since the last end that ended between these times."""
        self._speech = deque((one for one in self._speech if not after < one.end < before), _UTTERANCES)

    def retract(self) -> None:
        """Drop all that was said since the last end."""
        self._speech.clear()
        self._words = ""

    def cancel(self) -> None:
        """Drop the whole turn, which spends no gap."""
        self._unanswered = None
        self.retract()

    def decision(self, guess: str = "") -> Decision | None:
        """What `end` would return now, if the words went on with `guess`."""
        return ending.given if (ending := self._ending(guess)) else None

    def end(self) -> Decision | None:
        """A reply is asked for. None if there is no speech, and no words that the model can read."""
        self._unanswered = ending = self._ending()
        self.retract()
        return ending.given if ending else None

    def spoken(self, hinted: bool | None = None) -> None:
        """The reply has begun. It spends the gap if it was `hinted`, which by default it was if the turn validated."""
        ending, self._unanswered = self._unanswered, None
        if ending and (ending.given.validate if hinted is None else hinted):
            self._policy.remember(ending.given, ending.clock)

    def _ending(self, guess: str = "") -> _Unanswered | None:
        before = self._unanswered
        speech = [*(before.speech if before else ()), *self._speech][-_UTTERANCES:]
        words = _joined(before.words if before else "", self._words, guess)
        reading = self._with_words(deciding_reading(speech) if speech else None, words)
        if reading is None:
            return None
        start, end = (speech[0].start, speech[-1].end) if speech else (self._latest[0],) * 2
        own = best = reading.at(0, start, end)
        if before:  # what the cancelled reply would have validated still calls for it
            carried = before.own if self._speech else before.given
            best = replace(max(own, carried, key=lambda one: one.probability), start=start, end=end)
        return _Unanswered(speech, words, own, self._policy.answer(best), time.monotonic())

    def _with_words(self, voice: Reading | None, words: str) -> Reading | None:
        """A framework asks several times a turn, and the model runs once."""
        if voice is not self._last_read[0] or words != self._last_read[1]:
            self._last_read = voice, words, self._backend.add_words(voice, words) if words else voice
        return self._last_read[2]

    def _pause_before(self, start: float, end: float) -> float:
        """Notes that something was said. The audio's time stands still while none is sent, so the clock counts too."""
        (audio, clock), self._latest = self._latest, (end, time.monotonic())
        return max(start - audio, self._latest[1] - clock - (end - start))


def _joined(*texts: str) -> str:
    return " ".join(filter(None, map(str.strip, texts)))[-_CHARACTERS:]
