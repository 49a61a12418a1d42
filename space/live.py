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
    stream: Stream
    samples_left: float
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
            if len(self._visitors) >= MAX_STREAMS:
                raise Refusal("busy")
            self._visitors[token] = _Visitor(stream, self._settings.max_minutes * 60 * sampling_rate)
        return token

    def hear(self, token: str, pcm: bytes, last: bool) -> tuple[list[Decision], bool]:
        """The decisions that this 16-bit audio completes, and whether the stream has reached its limit."""
        visitor = self._visitors.get(token)
        if visitor is None:
            raise Refusal("lost")
        with visitor.lock:
            samples = np.frombuffer(pcm, "<i2", len(pcm) // 2)[: max(int(visitor.samples_left), 0)]
            visitor.samples_left -= len(samples)
            decisions = visitor.stream.feed(samples)
            visitor.seen, full = time.monotonic(), visitor.samples_left < 1
            if last or full:
                self._visitors.pop(token, None)
                decisions += visitor.stream.flush()
        return decisions, full

    def forget_idle(self) -> None:
        """Drop the streams of visitors who left without stopping, and with them their last seconds of audio."""
        for token, visitor in list(self._visitors.items()):
            if time.monotonic() - visitor.seen > IDLE_SECONDS and not visitor.lock.locked():
                self._visitors.pop(token, None)
