"""Cutting audio into utterances, and an utterance down to what a model hears. Files, streams and training share it."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from valtiming.audio import BLOCK_SAMPLES, SAMPLE_RATE, AudioPath, Samples, read_blocks
from valtiming.channels import Channel, CrossTalk, Routing, mono, route
from valtiming.decision import Segment
from valtiming.errors import ValTimingError
from valtiming.vad import DEFAULT_SILENCE, FRAME, Segmenter, Span, Vad

MIN_SAMPLES = 400  # 25 ms: one frame of an encoder
MAX_WINDOW_SECONDS = 120.0  # the most that any model hears of one utterance
_OVERRUN = SAMPLE_RATE // 2  # annotation tools and decoders disagree slightly on where a recording ends


@dataclass(frozen=True)
class Hearing:
    """What part of an utterance a model hears."""

    window_seconds: float
    trim: bool = True
    block_samples: int | None = None

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Hearing":
        return cls(config["window_seconds"], config["trim"], config.get("block_samples"))

    def window_start(self, start: int, end: int) -> int:
        """Where the heard part begins. Blocks are counted from the utterance's start, as a live stream must."""
        excess = max(end - start - round(self.window_seconds * SAMPLE_RATE), 0)
        return start + excess + -excess % (self.block_samples or 1)

    def crop(self, clip: Samples) -> Samples:
        if len(clip) < MIN_SAMPLES:
            raise ValTimingError(f"the clip is too short: {len(clip)} samples at 16 kHz, where {MIN_SAMPLES} is least")
        if clip.min() == clip.max():
            raise ValTimingError("the clip is silent")
        if self.trim:
            clip = trim(clip)
        return clip[self.window_start(0, len(clip)) :]


def trim(clip: Samples) -> Samples:
    """From the first speech to the last. A clip in which the VAD finds none, a sob for one, is kept."""
    # Neither digital silence around the clip nor its gain should move the cut.
    sounding = clip != 0
    first, last = int(sounding.argmax()), len(clip) - int(sounding[::-1].argmax())
    if last - first >= MIN_SAMPLES:
        clip = clip[first:last]
    spans = [span for _, span in Cutter(route([clip[None]])).cut([clip[None] / max(float(np.ptp(clip)), 1e-6)])]
    return clip[spans[0][0] : spans[-1][1]] if spans else clip


class Cutter:
    """Finds each voice's utterances in audio that arrives in chunks of any size."""

    _rest: Samples  # less than a frame, waiting for more

    def __init__(self, routing: Routing, silence: float = DEFAULT_SILENCE) -> None:
        self._routing, self._silence = routing, silence
        self._position = 0
        self._restart()

    def feed(self, block: Samples) -> list[tuple[int, Span]]:
        """The utterances that ended in this block, each with the index of its voice."""
        self._position += block.shape[1]
        block = np.concatenate([self._rest, block], axis=1)
        whole = block.shape[1] // FRAME * FRAME
        self._rest = block[:, whole:].copy()
        return self._listen(block[:, :whole]) if whole else []

    def flush(self) -> list[tuple[int, Span]]:
        """End the utterances in progress. Audio fed later is heard afresh, on the same clock."""
        rest = self._rest.shape[1]
        ended = self._listen(np.pad(self._rest, ((0, 0), (0, FRAME - rest)), "edge")) if rest else []
        ended += [(voice, span) for voice, segmenter in enumerate(self.segmenters) for span in segmenter.close()]
        self._restart()
        return [(voice, (start, min(end, self._position))) for voice, (start, end) in ended]

    def cut(self, blocks: Iterable[Samples]) -> Iterator[tuple[int, Span]]:
        for block in blocks:
            for part in in_blocks(block):
                yield from self.feed(part)
        yield from self.flush()

    def _restart(self) -> None:
        self.segmenters = [Segmenter(self._silence, self._position) for _ in self._routing.channels]
        self._vads = [Vad() for _ in self._routing.channels]
        self._cross_talk = CrossTalk(self._routing)
        self._rest = np.empty((self._routing.weights.shape[1], 0), np.float32)

    def _listen(self, block: Samples) -> list[tuple[int, Span]]:
        ended = []
        for voice, (samples, leaked) in enumerate(
            zip(self._routing.voices(block), self._cross_talk(block), strict=True)
        ):
            probabilities = self._vads[voice](samples.reshape(-1, FRAME)) * ~leaked
            ended += [(voice, span) for span in self.segmenters[voice].feed(probabilities)]
        return ended


def in_blocks(samples: Samples) -> Iterator[Samples]:
    """An array in the pieces that `read_blocks` would give; always at least one."""
    for start in range(0, max(samples.shape[1], 1), BLOCK_SAMPLES):
        yield samples[:, start : start + BLOCK_SAMPLES]


def find_utterances(path: AudioPath, channel: Channel = "auto", silence: float = DEFAULT_SILENCE) -> list[Segment]:
    """A recording's utterances, ordered by their ends. The channel is `None` where several were mixed into one."""
    routing = route(read_blocks(path), channel)
    mixed = np.count_nonzero(routing.weights[0]) > 1
    spans = sorted(Cutter(routing, silence).cut(read_blocks(path)), key=lambda found: (found[1][1], found[0]))
    return [
        Segment(None if mixed else routing.channels[voice], start / SAMPLE_RATE, end / SAMPLE_RATE)
        for voice, (start, end) in spans
    ]


def read_segments(path: AudioPath, segments: Sequence[Segment]) -> Iterator[tuple[int, Samples]]:
    """Each segment's index and mono samples, from one pass over the file."""
    return cut_segments(read_blocks(path), segments, f"{path}: ")


def cut_segments(
    blocks: Iterable[Samples], segments: Sequence[Segment], name: str = ""
) -> Iterator[tuple[int, Samples]]:
    """Each segment's index and mono samples, as soon as the blocks have passed its end."""
    bounds = [_bounds(segment, name) for segment in segments]
    waiting = sorted(range(len(segments)), key=bounds.__getitem__, reverse=True)
    parts: dict[int, list[Samples]] = {}

    def finished(index: int) -> tuple[int, Samples]:
        samples, channel = np.concatenate(parts.pop(index), axis=1), segments[index].channel
        if channel is not None and not 0 <= channel < len(samples):
            raise ValTimingError(f"{name}no channel {channel}: the audio has {len(samples)}, counted from 0")
        return index, np.ascontiguousarray(mono(samples) if channel is None else samples[channel])

    position = 0
    for block in blocks:
        while waiting and bounds[waiting[-1]][0] < position + block.shape[1]:
            parts[waiting.pop()] = []
        for index in list(parts):
            start, end = bounds[index]
            parts[index].append(block[:, max(start - position, 0) : int(min(end - position, block.shape[1]))])
            if end <= position + block.shape[1]:
                yield finished(index)
        position += block.shape[1]
        if not waiting and not parts:
            return
    for index in [*waiting, *parts]:
        if index not in parts or position + _OVERRUN < bounds[index][1] < math.inf:
            raise ValTimingError(f"{name}{_describe(segments[index])} lies past the end, {position / SAMPLE_RATE:g} s")
        yield finished(index)


def _bounds(segment: Segment, name: str) -> tuple[int, float]:
    start, end = segment.start or 0.0, math.inf if segment.end is None else segment.end
    if not 0 <= start < end:
        raise ValTimingError(f"{name}{_describe(segment)} must start at 0 or later, and before it ends")
    return round(start * SAMPLE_RATE), end if math.isinf(end) else round(end * SAMPLE_RATE)


def _describe(segment: Segment) -> str:
    return f"the segment from {segment.start or 0:g} s to {'the end' if segment.end is None else f'{segment.end:g} s'}"
