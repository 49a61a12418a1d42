"""The user's side of a call with an agent. Pipecat and LiveKit say who is speaking; this tells a `Stream`."""

import logging
import math
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from valtiming.audio.channels import mono
from valtiming.audio.samples import SAMPLE_RATE, Resampler, as_channels
from valtiming.inference.decision import Decision
from valtiming.inference.detector import Detector

_EARLY = 0.25  # seconds: speech begins this much before a framework's VAD says that it did
_UNMARKED = 2.0  # seconds that a claim reaches back where no VAD marked the start, as when a transcript makes it
_GRACE = 2.0  # seconds that speech outside any turn waits to become part of one

logger = logging.getLogger(__name__)


class Heard(NamedTuple):
    utterances: list[Decision]  # since the last stop: each with its own probability, and the turn's answer so far
    turn: Decision | None = None  # if one ended, and something was said in it


class Conversation:
    """Use it from one thread at a time. Times count the audio given to `hear`.

    A framework first notices speech (`user_started`), and then may take it for a turn (`claim`). Only then is it heard
    over the agent's voice. Sound that the framework never notices, or never claims, is no part of a turn.
    """

    def __init__(self, detector: Detector, threshold: float | None, min_gap: float, words: bool) -> None:
        self._stream = detector.stream(SAMPLE_RATE, threshold=threshold, min_gap=min_gap)
        self._turn = self._stream.turn
        self._reads_words = words and detector.reads_words
        self._rate, self._resampler = SAMPLE_RATE, Resampler(SAMPLE_RATE, 1)
        self._user_speaks = self._claimed = False
        self._began: float | None = None  # the latest speech that the framework noticed
        self._stopped = -math.inf
        self._unconfirmed: deque[Decision] = deque(maxlen=64)  # utterances since the framework last heard a stop
        self._listener: Callable[[Decision | None], Any] | None = None
        self._warn_once = cache(logger.warning)

    def watch(self, listener: Callable[[Decision | None], Any] | None) -> None:
        """For a speech-to-speech model, which hears every sound and may reply at any pause.

        All speech then counts, and the listener gets the decision on the turn so far whenever more is said.
        """
        self._listener = listener

    def hear(self, pcm: bytes, sampling_rate: int, channels: int) -> None:
        """16-bit audio, whose rate may change from one call to the next."""
        samples = mono(as_channels(np.frombuffer(pcm, np.int16).reshape(-1, channels).T, channels))
        if sampling_rate != self._rate:
            old, self._resampler, self._rate = self._resampler, Resampler(sampling_rate, 1), sampling_rate
            self._note(self._stream.feed(old.flush()))
        self._note(self._stream.feed(self._resampler.feed(samples[None])))

    def transcribed(self, text: str) -> None:
        """More of the user's words. If the framework has just ended the turn, they still belong to it."""
        if not self._reads_words:
            return
        if self._listener and not (self._user_speaks or self._turn.is_open):
            self._warn_once("valtiming: the transcript came after the reply had begun, so only the voice counted")
            return
        self._turn.add_words(text, self._stream.time)
        if self._listener:
            self._listener(self.latest())
        elif not self._claimed:
            self._turn.end()

    def reply_spoken(self, hinted: bool | None) -> None:
        self._turn.spoken(hinted)

    def agent_started(self, hinted: bool | None) -> None:
        self.reply_spoken(hinted)
        self._stream.agent_started()

    def agent_stopped(self) -> None:
        self._note(self._stream.agent_stopped())

    def user_started(self, ago: float, claims: bool = True) -> None:
        """The framework's VAD noticed speech that began `ago` seconds back, and ignored any since its last stop.

        If the framework `claims` no turns, a long pause ends one.
        """
        self._user_speaks, self._began = True, self._stream.time - ago - _EARLY
        self._ignore(before=math.inf)
        if self._claimed:
            self._barge_in()
        elif self._began - self._stopped > _GRACE and not self._listener:
            (self._turn.retract if claims else self._turn.end)()

    def user_stopped(self) -> Heard:
        self._note(self._stream.user_stopped())
        self._user_speaks, self._stopped = False, self._stream.time
        turn = self.latest() if self._unconfirmed else None
        utterances = [replace(one, validate=bool(turn and turn.validate)) for one in self._unconfirmed]
        self._unconfirmed.clear()
        return Heard(utterances)

    def claim(self) -> None:
        """The framework takes the latest speech for a turn of the user's, even over the agent's voice."""
        if self._claimed:
            return
        self._claimed = True
        if self._began is None or (not self._user_speaks and self._stream.time - self._stopped > _GRACE):
            self._user_speaks, self._began = True, self._stream.time - _UNMARKED
            self._ignore(before=self._began)
        self._barge_in()

    def retract(self) -> None:
        """No reply will answer what was said since the last turn ended."""
        self._stream.user_stopped()
        self._turn.retract()
        self._unconfirmed.clear()
        self._claimed = False

    def cancel_turn(self) -> None:
        """Nor will any answer that turn."""
        self.retract()
        self._turn.cancel()

    def latest(self, guess: str = "") -> Decision | None:
        """The decision on the turn that a reply would answer, if its transcript went on with `guess`."""
        return self._turn.decision(guess if self._reads_words else "")

    def end_turn(self) -> Heard:
        utterances = self.user_stopped().utterances
        self._claimed, self._began = False, None
        return Heard(utterances, self._turn.end() if self._turn.is_open else None)

    def _barge_in(self) -> None:
        self._note(self._stream.user_started(self._stream.time - (self._began or 0.0)))
        if not self._user_speaks:  # the claim came after the speech
            self._note(self._stream.user_stopped())

    def _ignore(self, before: float) -> None:
        """The framework noticed no speech from its last stop until then."""
        if self._unconfirmed and not self._listener:
            self._turn.forget(self._unconfirmed[0].start, before)
            while self._unconfirmed and self._unconfirmed[0].end < before:
                self._unconfirmed.popleft()

    def _note(self, utterances: list[Decision]) -> None:
        self._unconfirmed += utterances
        if utterances and self._listener:
            self._listener(self.latest())
