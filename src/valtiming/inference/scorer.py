"""Finds and scores the utterances in audio that comes in chunks, from a file or live."""

from typing import NamedTuple

import numpy as np

from valtiming.audio.channels import Routing
from valtiming.audio.samples import SAMPLE_RATE, Resampler, Samples, in_blocks
from valtiming.audio.utterances import Cutter
from valtiming.audio.vad import Segmenter, Span
from valtiming.hearing_valtiming import Hearing
from valtiming.inference.backends import Backend
from valtiming.inference.decision import Decision, Reading
from valtiming.inference.hearing import Voice

_PAUSE = SAMPLE_RATE // 8  # a shorter gap in speech is seldom its end
_ROUNDING = 8  # samples: the resampler may give a few more than its share of a chunk


class Utterance(NamedTuple):
    """What the model made of a stretch of one channel. Times are in seconds."""

    channel: int
    start: float
    end: float
    reading: Reading

    def decision(self) -> Decision:
        """For a `Policy` to answer."""
        return self.reading.at(self.channel, self.start, self.end)


class UtteranceScorer:
    """The size of the chunks changes no result. Use it from one thread at a time."""

    def __init__(
        self, backend: Backend, hearing: Hearing, routing: Routing, sampling_rate: int, silence: float
    ) -> None:
        self._routing = routing
        self._rate, self._channels = sampling_rate, routing.weights.shape[1]
        self._resampler = Resampler(sampling_rate, self._channels)
        self._cutter = Cutter(routing, silence)
        self._listeners = [_Listener(backend, hearing, silence, channel) for channel in routing.channels]
        self._waiting: list[Samples] = []
        self.slack = 0  # no utterance can end within this many more samples
        self._idle = 0  # nor pause for long enough to be scored ahead, so `feed` only keeps them

    def feed(self, samples: Samples) -> list[Utterance]:
        """The utterances that ended in this chunk."""
        self.slack -= samples.shape[1]
        self._idle -= samples.shape[1]
        if self._idle >= 0:
            self._waiting.append(samples.copy())
            return []
        self._waiting.append(samples)
        return self._catch_up()

    def peek(self) -> Utterance | None:
        """The first voice's utterance in progress, as if it ended now. It changes no later result."""
        self._catch_up()
        speech = self._cutter.segmenters[0].current
        return self._listeners[0].judge(speech)[1] if speech else None

    def end_utterance(self) -> list[Utterance]:
        """`flush` during speech. In a pause it does nothing, so later results stay those of an unbroken recording."""
        self._catch_up()
        return self.flush() if any(segmenter.current for segmenter in self._cutter.segmenters) else []

    def flush(self) -> list[Utterance]:
        """End the utterance in progress, and score it. More audio may follow."""
        self._catch_up()
        ended = self._hear(self._resampler.flush())
        self._resampler = Resampler(self._rate, self._channels)
        utterances = self._score(ended + self._cutter.flush())
        for listener in self._listeners:
            listener.voice.reopen()
        self.slack = self._idle = 0
        return utterances

    def _catch_up(self) -> list[Utterance]:
        """The resampler and the VAD cost little more for several short chunks than for one."""
        if not self._waiting:
            return []
        samples = self._waiting[0] if len(self._waiting) == 1 else np.concatenate(self._waiting, axis=1)
        self._waiting, self.slack, self._idle = [], 0, 0
        blocks = in_blocks(self._resampler.feed(samples))
        utterances = [utterance for block in blocks for utterance in self._score(self._hear(block))]
        ends, pauses = zip(*map(_Listener.soonest, self._listeners, self._cutter.segmenters), strict=True)
        self.slack, self._idle = (
            max((min(samples) - _ROUNDING) * int(self._rate) // SAMPLE_RATE, 0) for samples in (ends, pauses)
        )
        return utterances

    def _hear(self, block: Samples) -> list[tuple[int, Span]]:
        for listener, samples in zip(self._listeners, self._routing.voices(block), strict=True):
            listener.voice.append(samples)
        return self._cutter.feed(block)

    def _score(self, ended: list[tuple[int, Span]]) -> list[Utterance]:
        heard = [self._listeners[voice].conclude(speech) for voice, speech in ended]
        for listener, segmenter in zip(self._listeners, self._cutter.segmenters, strict=True):
            if segmenter.current:
                listener.work_ahead(segmenter.current)
            listener.voice.forget(segmenter.current or (segmenter.earliest, segmenter.earliest))
        return heard


class _Listener:
    """Scores one voice's utterances, as far as it can before they are known to have ended."""

    def __init__(self, backend: Backend, hearing: Hearing, silence: float, channel: int) -> None:
        self.voice = Voice(hearing, silence)
        self._backend, self._block, self._channel = backend, hearing.block_samples, channel
        self._pause = max(self.voice.after, _PAUSE)
        self._encoded_to = 0
        self._ready: dict[Span, tuple[Span, Reading]] = {}

    def soonest(self, segmenter: Segmenter) -> tuple[int, int]:
        """The fewest samples before an utterance can end, and before it can either end or be scored ahead."""
        passed = self.voice.position - segmenter.soonest_end
        end = segmenter.silence - passed
        return end, end if passed >= self._pause else min(self._pause - passed, end)

    def work_ahead(self, speech: Span) -> None:
        """A compact model encodes each block once it is spoken, and the rest in a pause that may be the end."""
        if not self._block or speech in self._ready:
            return
        if self.voice.position >= speech[1] + self._pause:
            self._ready = {speech: self._read(speech)}
        elif speech[1] - max(self._encoded_to, speech[0]) > self._block:
            self._backend.encode_ahead(self.voice.utterance(speech)[1])
            self._encoded_to = speech[1]

    def conclude(self, speech: Span) -> Utterance:
        end, utterance = self.judge(speech)
        self._ready.pop(speech, None)
        self.voice.ended(end)
        return utterance

    def judge(self, speech: Span) -> tuple[int, Utterance]:
        """Where the utterance's sound ends, and what the model makes of it."""
        (start, end), reading = self._ready.get(speech) or self._read(speech)
        return end, Utterance(self._channel, start / SAMPLE_RATE, end / SAMPLE_RATE, reading)

    def _read(self, speech: Span) -> tuple[Span, Reading]:
        span, clip = self.voice.utterance(speech)
        return span, self._backend.read(clip)
