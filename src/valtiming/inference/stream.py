"""Decisions on audio that is still arriving."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from valtiming.audio.channels import Routing
from valtiming.audio.hearing import Hearing
from valtiming.audio.samples import SAMPLE_RATE, Resampler, Samples, as_channels, in_blocks
from valtiming.audio.utterances import Cutter
from valtiming.audio.vad import Span
from valtiming.inference.backends import Backend, Clip
from valtiming.inference.decision import Decision, Policy


@dataclass
class _Voice:
    """The audio that a decision may still need, and the blocks of it that are already encoded."""

    samples: Samples = field(default_factory=lambda: np.empty(0, np.float32))
    offset: int = 0
    encoded: dict[int, np.ndarray] = field(default_factory=dict)

    def forget(self, before: int) -> None:
        self.samples, self.offset = self.samples[before - self.offset :], before
        self.encoded = {start: sums for start, sums in self.encoded.items() if start >= before}


class Stream:
    """One speaker's live audio; made by `Detector.stream`. Use each stream from one thread at a time."""

    def __init__(
        self, backend: Backend, hearing: Hearing, routing: Routing, policy: Policy, sampling_rate: int, silence: float
    ) -> None:
        self._backend, self._hearing, self._routing, self._policy = backend, hearing, routing, policy
        self._rate, self._channels = sampling_rate, routing.weights.shape[1]
        self._resampler = Resampler(sampling_rate, self._channels)
        self._cutter = Cutter(routing, silence)
        self._voices = [_Voice() for _ in routing.channels]

    def feed(self, chunk: ArrayLike) -> list[Decision]:
        """Hear a chunk of any length. Returns the decisions for the utterances that just ended."""
        samples = self._resampler.feed(as_channels(chunk, self._channels))
        return [decision for block in in_blocks(samples) for decision in self._decide(self._hear(block))]

    def flush(self) -> list[Decision]:
        """End the utterance in progress, and decide on it. The stream can be fed again afterwards."""
        ended = self._hear(self._resampler.flush())
        self._resampler = Resampler(self._rate, self._channels)
        return self._decide(ended + self._cutter.flush())

    def _hear(self, block: Samples) -> list[tuple[int, Span]]:
        for voice, samples in zip(self._voices, self._routing.voices(block), strict=True):
            voice.samples = np.concatenate([voice.samples, samples])
        return self._cutter.feed(block)

    def _decide(self, ended: list[tuple[int, Span]]) -> list[Decision]:
        ended.sort(key=lambda found: (found[1][1], found[0]))
        readings = self._backend.read([self._clip(self._voices[voice], span) for voice, span in ended])
        for voice, segmenter in zip(self._voices, self._cutter.segmenters, strict=True):
            if segmenter.current is None:
                voice.forget(segmenter.earliest)
            else:
                clip = self._clip(voice, segmenter.current)
                self._backend.encode_ahead(clip)
                voice.forget(clip.start)
        return [
            self._policy.decide(
                self._routing.channels[voice], start / SAMPLE_RATE, end / SAMPLE_RATE, reading.probability
            )
            for (voice, (start, end)), reading in zip(ended, readings, strict=True)
        ]

    def _clip(self, voice: _Voice, span: Span) -> Clip:
        start = self._hearing.window_start(*span)
        return Clip(voice.samples[start - voice.offset : span[1] - voice.offset], start, voice.encoded)
