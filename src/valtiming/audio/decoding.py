"""The one audio loader. Everything leaves here as float32, shaped (channels, samples), at 16 kHz."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, zip_longest
from typing import Any

import av
import numpy as np

from valtiming.audio.containers import AUDIO_SUFFIXES, AudioPath, Recording, reading
from valtiming.audio.samples import (
    BLOCK_SAMPLES,
    LOUDEST,
    SAMPLE_RATE,
    Samples,
    checked_rate,
    from_frame,
    full_scale,
    peak,
)
from valtiming.audio.timeline import Timeline
from valtiming.interrupts import interrupt_held, interrupted_between

__all__ = ["AUDIO_SUFFIXES", "AudioInfo", "AudioPath", "probe", "read_blocks"]

_BATCH = 2**15  # samples resampled at once: each call costs as much as decoding several frames


@dataclass(frozen=True)
class AudioInfo:
    seconds: float
    channels: int
    sampling_rate: int


def probe(path: AudioPath) -> AudioInfo:
    """Describe a file as `read_blocks` gives it. It is decoded only if its packets do not settle its length."""
    with interrupt_held(), reading(path) as recording, recording.open() as container:
        tracks = recording.tracks(container)
        channels, rate = sum(track.channels for track in tracks), max(track.rate for track in tracks)
        ends = [Timeline(recording, tracks[0]).skim()]
        for track in tracks[1:]:
            with recording.open() as again:
                ends.append(Timeline(recording, again.streams[track.index]).skim())
    if None in ends:
        ends = [sum(block.shape[1] for block in read_blocks(path)) / SAMPLE_RATE]
    return AudioInfo(max(filter(None, ends)), channels, rate)


def read_blocks(path: AudioPath) -> Iterator[Samples]:
    """Decode a file a few seconds at a time, so that memory does not depend on its length.

    Every audio track gives its channels, and a sample's position is the time that a player shows for it.
    """
    return interrupted_between(_blocks(path))


def _blocks(path: AudioPath) -> Iterator[Samples]:
    with reading(path) as recording, ExitStack() as stack:
        first, *others = recording.tracks(stack.enter_context(recording.open()))
        # Each track has a reader of its own, so that none is held in memory while another catches up.
        tracks = [first, *(stack.enter_context(recording.open()).streams[track.index] for track in others)]
        if not others:
            yield from _track_blocks(recording, first)
            return
        nothing = [np.empty((track.channels, 0), np.float32) for track in tracks]
        for blocks in zip_longest(*(_track_blocks(recording, track) for track in tracks)):
            parts = [empty if block is None else block for block, empty in zip(blocks, nothing, strict=True)]
            length = max(part.shape[1] for part in parts)
            yield np.concatenate([np.pad(part, ((0, 0), (0, length - part.shape[1]))) for part in parts])


def _track_blocks(recording: Recording, track: Any) -> Iterator[Samples]:
    scale = _full_scale(recording, track.index) if track.codec_context.name.startswith("pcm_f") else 1.0
    if scale != 1:
        recording.notify("scaled", scale=scale)
    block, filled = np.empty((track.channels, BLOCK_SAMPLES), np.float32), 0
    for piece in _pieces(recording, track):
        if scale != 1 or peak(piece) > LOUDEST:
            piece = (piece / np.float32(scale)).clip(-LOUDEST, LOUDEST)
        while count := min(piece.shape[1], BLOCK_SAMPLES - filled):
            block[:, filled : filled + count], piece = piece[:, :count], piece[:, count:]
            filled += count
            if filled == BLOCK_SAMPLES:
                yield block
                block, filled = np.empty_like(block), 0
    if filled:
        yield block[:, :filled].copy()


@lru_cache(maxsize=64)
def _full_scale(recording: Recording, index: int) -> float:
    with recording.open() as container:
        frames = Timeline(recording, container.streams[index]).frames()
        return max(full_scale(np.asarray(frame.to_ndarray(), np.float32)) for frame in frames if frame is not None)


def _pieces(recording: Recording, track: Any) -> Iterator[Samples]:
    """A track at 16 kHz, in pieces of any length, with the channels that it starts with."""
    timeline, channels, layout = Timeline(recording, track), track.channels, track.layout.name
    given = 0
    for form, frames in groupby(timeline.frames(), _form):
        if form is None:
            for _ in frames:
                while (missing := min(round(timeline.position * SAMPLE_RATE) - given, BLOCK_SAMPLES)) > 0:
                    given += missing
                    yield np.zeros((channels, missing), np.float32)
            continue
        checked_rate(form[0])
        if form[1] > channels:
            recording.notify("mixed_down", before=channels, after=form[1])
        resampler = av.AudioResampler("flt", None if form[1] == channels else layout, SAMPLE_RATE)
        for batch in _batches(frames):
            for frame in resampler.resample(batch):
                if frame is not None:
                    given += frame.samples
                    yield from_frame(frame)


def _form(frame: av.AudioFrame | None) -> tuple[int, int, str, str] | None:
    if frame is None:
        return None
    layout = frame.layout
    return frame.sample_rate, layout.nb_channels, layout.name, frame.format.name


def _batches(frames: Iterator[Any]) -> Iterator[av.AudioFrame | None]:
    queue = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        queue.write(frame)
        if queue.samples >= _BATCH:
            yield queue.read()
    if queue.samples:
        yield queue.read()
    yield None  # drains the resampler
