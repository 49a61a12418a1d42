"""Visitors' live streams, each behind a token of its own. Their audio never reaches the disk."""

import secrets
import threading
import time
from dataclasses import dataclass, field

import numpy as np

from valtiming.inference.decision import Decision
from valtiming.inference.detector import Detector
from valtiming.inference.stream import Stream
from valtiming.space.settings import MAX_STREAMS, Refusal, Settings

IDLE_SECONDS = 30.0


@dataclass
class _Visitor:
    stream: Stream | None  # None once it has ended
    samples_left: float
    answered: int = -1  # the number of the last piece of audio, whose answer is kept in case it never arrived
    answer: tuple[list[Decision], bool] = field(default_factory=lambda: ([], False))
    seen: float = field(default_factory=time.monotonic)
    lock: threading.Lock = field(default_factory=threading.Lock)


class LiveStreams:
    def __init__(self, detector: Detector, settings: Settings) -> None:
        self._detector, self._settings = detector, settings
        self._visitors: dict[str, _Visitor] = {}
        self._lock = threading.Lock()

    def open(self, sampling_rate: int) -> str:
        self.forget_idle()
        stream = self._detector.stream(sampling_rate, silence=self._settings.silence)
        token = secrets.token_urlsafe()
        with self._lock:
            if sum(visitor.stream is not None for visitor in list(self._visitors.values())) >= MAX_STREAMS:
                raise Refusal("busy")
            self._visitors[token] = _Visitor(stream, self._settings.max_minutes * 60 * sampling_rate)
        return token

    def hear(self, token: str, number: int, pcm: bytes, last: bool) -> tuple[list[Decision], bool]:
        """The decisions that this piece of 16-bit audio completes, and whether the stream has reached its limit.

        Pieces are numbered from 0, so that one which is sent again after a dropped connection is heard once.
        """
        visitor = self._visitors.get(token)
        if visitor is None:
            raise Refusal("lost")
        with visitor.lock:
            visitor.seen = time.monotonic()
            if number == visitor.answered:
                return visitor.answer
            if visitor.stream is None or number != visitor.answered + 1:
                raise Refusal("lost")
            samples = np.frombuffer(pcm, "<i2", len(pcm) // 2)[: max(int(visitor.samples_left), 0)]
            visitor.samples_left -= len(samples)
            decisions, full = visitor.stream.feed(samples), visitor.samples_left < 1
            if last or full:
                decisions += visitor.stream.flush()
                visitor.stream = None
            visitor.answered, visitor.answer, visitor.seen = number, (decisions, full), time.monotonic()
            return visitor.answer

    def forget_idle(self) -> None:
        """Drop ended streams, and those of visitors who left without stopping, with their last seconds of audio."""
        for token, visitor in list(self._visitors.items()):
            if time.monotonic() - visitor.seen > IDLE_SECONDS and not visitor.lock.locked():
                self._visitors.pop(token, None)
