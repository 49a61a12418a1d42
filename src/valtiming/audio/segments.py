"""Given stretches of a recording, cut out in one pass over it."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from valtiming.audio.channels import mono
from valtiming.audio.decoding import AudioPath, read_blocks
from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.errors import ValTimingError


@dataclass(frozen=True)
class Segment:
    """A stretch of a recording. `None` means no particular channel, the recording's start, or its end."""

    channel: int | None
    start: float | None
    end: float | None
    speaker: str | None = None
    text: str | None = field(default=None, repr=False)  # its words, kept out of logs


_OVERRUN = SAMPLE_RATE // 2  # annotation tools and decoders disagree slightly on where a recording ends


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
