"""The user's side of a call with an agent. Pipecat and LiveKit say who is speaking; this decides on each turn."""

import math
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from valtiming.audio.channels import mono
from valtiming.audio.samples import SAMPLE_RATE, Resampler, Samples, as_channels
from valtiming.inference.decision import Decision
from valtiming.inference.detector import Detector
from valtiming.inference.turn import Turns

_EARLY = 0.25  # seconds: speech begins this much before a framework's VAD says that it did
_UNMARKED = 2.0  # seconds that a claim reaches back where no VAD marked the start, as when a transcript makes it
_HELD = 10.0  # the most seconds that wait for a claim
_GRACE = 2.0  # seconds that speech outside any turn waits to become part of one


class Heard(NamedTuple):
    utterances: list[Decision]  # since the last stop: each with its own probability, and the turn's answer so far
    turn: Decision | None = None  # if one ended, and held speech


class Conversation:
    """Use it from one thread at a time. Times count the audio given to `hear`.

    A framework first notices speech (`user_started`), and then may take it for a turn (`claim`). Until that claim,
    sound during the agent's speech may be the agent's echo, so it is held back, and dropped if no claim comes.
    """

    def __init__(self, detector: Detector, threshold: float | None, min_gap: float) -> None:
        self._stream = detector.stream(SAMPLE_RATE, threshold=threshold)
        self._turns = Turns(detector.threshold if threshold is None else threshold, min_gap)
        self._rate, self._resampler = SAMPLE_RATE, Resampler(SAMPLE_RATE, 1)
        self._now = 0.0
        self._held: deque[Samples] = deque()
        self._held_from = 0.0
        self._dropped = 0.0  # seconds that the stream never heard
        self._agent_speaks = self._user_speaks = self._claimed = False
        self._began: float | None = None  # the latest speech that the framework noticed
        self._stopped = -math.inf
        self._unconfirmed: deque[Decision] = deque(maxlen=64)  # utterances since the framework last heard a stop
        self._last_turn: Decision | None = None

    def hear(self, pcm: bytes, sampling_rate: int, channels: int) -> None:
        """16-bit audio, whose rate may change from one call to the next."""
        samples = mono(as_channels(np.frombuffer(pcm, np.int16).reshape(-1, channels).T, channels))
        if sampling_rate != self._rate:
            old, self._resampler, self._rate = self._resampler, Resampler(sampling_rate, 1), sampling_rate
            self._take(old.flush()[0])
        self._take(self._resampler.feed(samples[None])[0])

    def agent_started(self) -> None:
        self._agent_speaks = True

    def agent_stopped(self) -> None:
        self._agent_speaks = False
        self._drop_held(until=math.inf)

    def user_started(self, ago: float, claims: bool = True) -> None:
        """The framework's VAD noticed speech that began `ago` seconds back, and ignored any since its last stop.

        If the framework `claims` no turns, a long pause ends one.
        """
        self._user_speaks, self._began = True, self._now - ago - _EARLY
        self._unconfirmed.clear()
        if self._claimed:
            self._release_held()
        elif self._began - self._stopped > _GRACE:
            (self._turns.discard if claims else self._turns.end)()

    def user_stopped(self) -> Heard:
        self._user_speaks, self._stopped = False, self._now
        return Heard(self._confirm())

    def claim(self) -> None:
        """The framework takes the latest speech for a turn of the user's, even over the agent's voice."""
        if self._claimed:
            return
        self._claimed, self._last_turn = True, None
        if self._began is None or (not self._user_speaks and self._now - self._stopped > _GRACE):
            self._user_speaks, self._began = True, self._now - _UNMARKED
            while self._unconfirmed and self._unconfirmed[0].end < self._began:
                self._unconfirmed.popleft()
        self._release_held()

    def retract(self) -> None:
        """The framework's claim was false."""
        self._confirm()
        self._turns.discard()
        self._claimed = False

    def latest(self) -> Decision | None:
        """The decision on the turn that a reply would answer: this one up to its last stop, or else the one before."""
        return self._turns.so_far() or self._last_turn

    def end_turn(self) -> Heard:
        utterances, turn = self.user_stopped().utterances, self._turns.end()
        self._claimed, self._began, self._last_turn = False, None, turn or self._last_turn
        return Heard(utterances, turn)

    def _take(self, samples: Samples) -> None:
        if self._agent_speaks and not (self._claimed and self._user_speaks):
            if not self._held:
                self._held_from = self._now
            self._held.append(samples)
            self._drop_held(until=self._now - _HELD)
        else:
            self._note(self._stream.feed(samples))
        self._now += len(samples) / SAMPLE_RATE

    def _drop_held(self, until: float) -> None:
        if self._held and self._held_from < until:
            self._note(self._stream.end_utterance())  # no utterance may span the hole
        while self._held and self._held_from < until:
            seconds = len(self._held.popleft()) / SAMPLE_RATE
            self._held_from += seconds
            self._dropped += seconds

    def _release_held(self) -> None:
        self._drop_held(until=self._began or 0.0)
        while self._held:
            self._note(self._stream.feed(self._held.popleft()))

    def _note(self, utterances: list[Decision]) -> None:
        self._unconfirmed += (replace(u, start=u.start + self._dropped, end=u.end + self._dropped) for u in utterances)

    def _confirm(self) -> list[Decision]:
        self._note(self._stream.end_utterance())
        utterances = []
        while self._unconfirmed:
            self._turns.add(utterance := self._unconfirmed.popleft())
            turn = self._turns.so_far() or utterance
            utterances.append(replace(utterance, validate=turn.validate))
        return utterances
