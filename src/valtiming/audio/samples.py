"""Audio in memory: float32, shaped (channels, samples), at 16 kHz."""

import os
from collections.abc import Iterator
from numbers import Real

import av
import numpy as np
from numpy.typing import ArrayLike, NDArray

from valtiming.errors import ValTimingError
from valtiming.interrupts import interrupt_held

SAMPLE_RATE = 16_000
MIN_RATE, MAX_RATE = 4_000, 768_000
MAX_CHANNELS = 16
BLOCK_SAMPLES = 10 * SAMPLE_RATE
Samples = NDArray[np.float32]


def as_channels(samples: ArrayLike, channels: int | None = None) -> Samples:
    """Turn a caller's array into (channels, samples) floats. Integers are scaled by their type's full range.

    Stereo may be (2, n) or (n, 2): the channel axis is the one of length `channels`, or else the shorter.
    """
    if isinstance(samples, bytes | bytearray | memoryview | str | os.PathLike):
        raise ValTimingError(
            f"expected an array of samples, not {type(samples).__name__}; "
            "for 16-bit PCM bytes pass numpy.frombuffer(data, numpy.int16), and for a file call detect"
        )
    array = np.asarray(samples)
    if array.dtype.kind == "i" and array.dtype.itemsize in (2, 4):
        array = array.astype(np.float32) / np.float32(2 ** (8 * array.dtype.itemsize - 1))
    elif array.dtype.kind != "f":
        raise ValTimingError(f"samples must be int16, int32 or float, not {array.dtype}")
    if array.ndim not in (1, 2):
        raise ValTimingError(f"samples must have one or two dimensions, not the shape {array.shape}")
    if array.ndim == 1:
        array = array[None]
    elif array.shape[0] != (channels or min(array.shape) or max(array.shape)):
        array = array.T
    if len(array) != (channels or len(array)) or not 1 <= len(array) <= MAX_CHANNELS:
        raise ValTimingError(f"expected {channels or f'1 to {MAX_CHANNELS}'} channel(s), but got {len(array)}")
    return finite(array.astype(np.float32, copy=False))


class Resampler:
    """Brings a stream to 16 kHz. The output does not depend on how the input is cut into chunks."""

    def __init__(self, sampling_rate: int, channels: int) -> None:
        self._rate = checked_rate(sampling_rate)
        self._nothing = np.empty((channels, 0), np.float32)
        self._resampler = av.AudioResampler("flt", rate=SAMPLE_RATE)

    def feed(self, samples: Samples) -> Samples:
        if self._rate == SAMPLE_RATE or not samples.size:
            return samples
        packed = np.ascontiguousarray(samples.T).reshape(1, -1)
        frame = av.AudioFrame.from_ndarray(packed, format="flt", layout=f"{len(samples)} channels")
        frame.sample_rate = self._rate
        return self._convert(frame)

    def flush(self) -> Samples:
        return self._convert(None)

    def _convert(self, frame: av.AudioFrame | None) -> Samples:
        with interrupt_held():
            frames = self._resampler.resample(frame)
        return np.concatenate([self._nothing, *map(from_frame, frames)], axis=1)


def resample(samples: Samples, sampling_rate: int) -> Samples:
    resampler = Resampler(sampling_rate, len(samples))
    return np.concatenate([resampler.feed(samples), resampler.flush()], axis=1)


def checked_rate(rate: int) -> int:
    if not isinstance(rate, Real) or not MIN_RATE <= rate <= MAX_RATE or rate != int(rate):
        raise ValTimingError(f"the sampling rate must be a whole number from {MIN_RATE} to {MAX_RATE}, not {rate!r}")
    return int(rate)


def from_frame(frame: av.AudioFrame) -> Samples:
    return frame.to_ndarray().reshape(frame.samples, -1).T.astype(np.float32, copy=False)


def finite(samples: Samples) -> Samples:
    if not np.isfinite(samples).all():
        raise ValTimingError("the audio holds NaN or infinite samples")
    return samples


def in_blocks(samples: Samples) -> Iterator[Samples]:
    """An array in the pieces that `read_blocks` would give; always at least one."""
    for start in range(0, max(samples.shape[1], 1), BLOCK_SAMPLES):
        yield samples[:, start : start + BLOCK_SAMPLES]
