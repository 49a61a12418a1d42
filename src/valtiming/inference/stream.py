"""Decisions on audio that is still arriving."""

from numpy.typing import ArrayLike

from valtiming.audio.channels import Routing
from valtiming.audio.samples import SAMPLE_RATE, Resampler, Samples, as_channels, in_blocks
from valtiming.audio.utterances import Cutter
from valtiming.audio.vad import Span
from valtiming.hearing_valtiming import Hearing
from valtiming.inference.backends import Backend
from valtiming.inference.decision import Decision, Policy, Reading
from valtiming.inference.hearing import Voice

_PAUSE = SAMPLE_RATE // 8  # a shorter gap in speech is seldom its end


class Stream:
    """One speaker's live audio; made by `Detector.stream`. Use each stream from one thread at a time."""

    def __init__(
        self, backend: Backend, hearing: Hearing, routing: Routing, policy: Policy, sampling_rate: int, silence: float
    ) -> None:
        self._routing, self._policy = routing, policy
        self._rate, self._channels = sampling_rate, routing.weights.shape[1]
        self._resampler = Resampler(sampling_rate, self._channels)
        self._cutter = Cutter(routing, silence)
        self._listeners = [_Listener(backend, hearing, silence, channel) for channel in routing.channels]

    def feed(self, chunk: ArrayLike) -> list[Decision]:
        """Hear a chunk of any length. Returns the decisions for the utterances that just ended."""
        samples = self._resampler.feed(as_channels(chunk, self._channels))
        return [decision for block in in_blocks(samples) for decision in self._decide(self._hear(block))]

    def flush(self) -> list[Decision]:
        """End the utterance in progress, and decide on it. The stream can be fed again afterwards."""
        ended = self._hear(self._resampler.flush())
        self._resampler = Resampler(self._rate, self._channels)
        decisions = self._decide(ended + self._cutter.flush())
        for listener in self._listeners:
            listener.voice.reopen()
        return decisions

    def _hear(self, block: Samples) -> list[tuple[int, Span]]:
        for listener, samples in zip(self._listeners, self._routing.voices(block), strict=True):
            listener.voice.append(samples)
        return self._cutter.feed(block)

    def _decide(self, ended: list[tuple[int, Span]]) -> list[Decision]:
        heard = [self._listeners[voice].conclude(speech) for voice, speech in ended]
        for listener, segmenter in zip(self._listeners, self._cutter.segmenters, strict=True):
            if segmenter.current:
                listener.work_ahead(segmenter.current)
            listener.voice.forget(segmenter.current or (segmenter.earliest, segmenter.earliest))
        return [self._policy.decide(one) for one in sorted(heard, key=lambda one: (one.end, one.channel))]


class _Listener:
    """Scores one voice's utterances, as far as it can before they are known to have ended."""

    def __init__(self, backend: Backend, hearing: Hearing, silence: float, channel: int) -> None:
        self.voice = Voice(hearing, silence)
        self._backend, self._block, self._channel = backend, hearing.block_samples, channel
        self._encoded_to = 0
        self._ready: dict[Span, tuple[Span, Reading]] = {}

    def work_ahead(self, speech: Span) -> None:
        """A compact model encodes each block once it is spoken, and the rest in a pause that may be the end."""
        if not self._block or speech in self._ready:
            return
        if self.voice.position >= speech[1] + max(self.voice.after, _PAUSE):
            self._ready = {speech: self._read(speech)}
        elif speech[1] - max(self._encoded_to, speech[0]) > self._block:
            self._backend.encode_ahead(self.voice.utterance(speech)[1])
            self._encoded_to = speech[1]

    def conclude(self, speech: Span) -> Decision:
        (start, end), reading = self._ready.pop(speech, None) or self._read(speech)
        self.voice.ended(end)
        return reading.at(self._channel, start / SAMPLE_RATE, end / SAMPLE_RATE)

    def _read(self, speech: Span) -> tuple[Span, Reading]:
        span, clip = self.voice.utterance(speech)
        return span, self._backend.read(clip)
