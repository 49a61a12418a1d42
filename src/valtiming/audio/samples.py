"""Audio in memory: float32, shaped (channels, samples), at 16 kHz."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from typing import cast

import av
import av.filter
import numpy as np
from numpy.typing import ArrayLike, NDArray

from valtiming.errors import ValTimingError
from valtiming.interrupts import interrupt_held

SAMPLE_RATE = 16_000
MIN_RATE, MAX_RATE = 4_000, 768_000
MAX_CHANNELS = 16
BLOCK_SAMPLES = 10 * SAMPLE_RATE
LOUDEST = 16.0  # 24 dB over full scale: floats beyond it were copied from integers without scaling
_CLICK = 64  # samples
Samples = NDArray[np.float32]


def as_channels(samples: ArrayLike, channels: int | None = None) -> Samples:
    """Turn a caller's array into (channels, samples) floats. Integers are scaled by their type's full range.

    Stereo may be (2, n) or (n, 2): the channel axis is the one of length `channels`, or else the shorter. Floats in an
    integer type's range are scaled too. They are refused if `channels` is given, as it is for a chunk of a stream,
    since the quiet chunks could not be told from ordinary floats.
    """
    if isinstance(samples, bytes | bytearray | memoryview | str | os.PathLike):
        raise ValTimingError(
            f"expected an array of samples, not {type(samples).__name__}; "
            "for 16-bit PCM bytes pass numpy.frombuffer(data, numpy.int16), and for a file call detect"
        )
    array = np.asarray(samples)
    integers = array.dtype.kind == "i" and array.dtype.itemsize in (2, 4)
    if not integers and array.dtype.kind != "f":
        raise ValTimingError(f"samples must be int16, int32 or float, not {array.dtype}")
    if array.ndim not in (1, 2):
        raise ValTimingError(f"samples must have one or two dimensions, not the shape {array.shape}")
    if array.ndim == 1:
        array = array[None]
    elif array.shape[0] != (channels or min(array.shape) or max(array.shape)):
        array = array.T
    if len(array) != (channels or len(array)) or not 1 <= len(array) <= MAX_CHANNELS:
        raise ValTimingError(f"expected {channels or f'1 to {MAX_CHANNELS}'} channel(s), but got {len(array)}")
    if integers:
        return array.astype(np.float32) * np.float32(2.0 ** (1 - 8 * array.dtype.itemsize))
    array = array.astype(np.float32, copy=False)
    if (highest := peak(array)) <= LOUDEST:
        return array
    if channels:
        raise ValTimingError(
            f"float samples must lie between -1 and 1, but these reach {highest:g}; pass integers, or divide by 32768"
        )
    return (array / np.float32(full_scale(array))).clip(-LOUDEST, LOUDEST)


def peak(samples: Samples) -> float:
    highest = float(np.abs(samples).max(initial=0))
    if not math.isfinite(highest):
        raise ValTimingError("the audio holds NaN or infinite samples")
    return highest


def full_scale(samples: Samples) -> float:
    """1 for ordinary floats, and else the range of the integers that they were copied from. A lone click is ignored."""
    if peak(samples) <= LOUDEST or np.count_nonzero(np.abs(samples) > LOUDEST) < _CLICK:
        return 1.0
    highest = np.partition(np.abs(samples), -_CLICK, axis=None)[-_CLICK]
    for bits in (7, 15, 23, 31):
        if highest <= 2 ** (bits + 1):  # resampling overshoots a little
            return 2.0**bits
    raise ValTimingError(f"float samples must lie between -1 and 1, but these reach {highest:g}")


class Resampler:
    """Brings a stream to 16 kHz. The output does not depend on how the input is cut into chunks."""

    def __init__(self, sampling_rate: int, channels: int) -> None:
        self._rate, self._layout = checked_rate(sampling_rate), f"{channels} channels"
        self._nothing = np.empty((channels, 0), np.float32)
        if self._rate == SAMPLE_RATE:
            return
        # PyAV's own resampler asks for output until an exception says that there is none, which costs more than
        # resampling a short chunk. These are the filters that it wraps.
        self._graph = av.filter.Graph()
        with suppress(AttributeError):  # older PyAV starts an idle thread for each core, in each stream
            self._graph.threads = 1
        self._source = self._graph.add(
            "abuffer", sample_rate=str(self._rate), sample_fmt="flt", channel_layout=self._layout
        )
        converter = self._graph.add("aformat", sample_rates=str(SAMPLE_RATE), sample_fmts="flt")
        self._sink = self._graph.add("abuffersink")
        self._source.link_to(converter)
        converter.link_to(self._sink)
        self._graph.configure()

    def feed(self, samples: Samples) -> Samples:
        if self._rate == SAMPLE_RATE or not samples.size:
            return samples
        packed = np.ascontiguousarray(samples.T).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=self._layout)
        frame.sample_rate = self._rate
        self._source.push(frame)
        # 10 ms outlasts the filter's delay, so it always gives one frame.
        return self._pull() if 100 * frame.samples >= self._rate else self._drain()

    def flush(self) -> Samples:
        if self._rate == SAMPLE_RATE:
            return self._nothing
        self._source.push(None)
        return self._drain()

    def _pull(self) -> Samples:
        return from_frame(cast(av.AudioFrame, self._sink.pull()))

    def _drain(self) -> Samples:
        parts = [self._nothing]
        with interrupt_held(), suppress(BlockingIOError, EOFError):
            while True:
                parts.append(self._pull())
        return np.concatenate(parts, axis=1)


def resample(samples: Samples, sampling_rate: int) -> Samples:
    resampler = Resampler(sampling_rate, len(samples))
    return np.concatenate([resampler.feed(samples), resampler.flush()], axis=1)


def checked_rate(rate: int) -> int:
    if not isinstance(rate, Real) or not MIN_RATE <= rate <= MAX_RATE or rate != int(rate):
        raise ValTimingError(f"the sampling rate must be a whole number from {MIN_RATE} to {MAX_RATE}, not {rate!r}")
    return int(rate)


def from_frame(frame: av.AudioFrame) -> Samples:
    """A frame of interleaved float32, without a copy."""
    count = frame.samples * frame.layout.nb_channels
    return np.frombuffer(cast(memoryview, frame.planes[0]), np.float32, count).reshape(frame.samples, -1).T


def in_blocks(samples: Samples) -> Iterator[Samples]:
    """An array in the pieces that `read_blocks` would give; always at least one."""
    for start in range(0, max(samples.shape[1], 1), BLOCK_SAMPLES):
        yield samples[:, start : start + BLOCK_SAMPLES]
