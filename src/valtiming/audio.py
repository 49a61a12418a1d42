"""The one audio loader. Everything leaves here as float32, shaped (channels, samples), at 16 kHz."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Real
from typing import Any, BinaryIO

import av
import numpy as np
from numpy.typing import ArrayLike, NDArray

from valtiming.errors import ValTimingError

SAMPLE_RATE = 16_000
MIN_RATE, MAX_RATE = 4_000, 768_000
MAX_CHANNELS = 16
BLOCK_SAMPLES = 10 * SAMPLE_RATE
AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".mp4", ".aac", ".webm", ".aif", ".aiff")

# Playlists are left out: FFmpeg would open the files and URLs that they name.
_CONTAINERS = "wav,w64,flac,mp3,ogg,mov,aac,matroska,aiff,au,caf,nistsphere"

Samples = NDArray[np.float32]
AudioPath = str | os.PathLike[str]


@dataclass(frozen=True)
class AudioInfo:
    seconds: float
    channels: int
    sampling_rate: int


def probe(path: AudioPath) -> AudioInfo:
    """Describe a file from its header, decoding it only if the header gives no length."""
    with _open(path) as stream:
        if stream.duration and stream.time_base:
            seconds = float(stream.duration * stream.time_base)
        else:
            seconds = sum(block.shape[1] for block in read_blocks(path)) / SAMPLE_RATE
        return AudioInfo(seconds, stream.channels, stream.rate)


def read_blocks(path: AudioPath) -> Iterator[Samples]:
    """Decode a file a few seconds at a time, so that memory does not depend on its length."""
    with _open(path) as stream:
        resampler = av.AudioResampler("flt", rate=SAMPLE_RATE, frame_size=BLOCK_SAMPLES)
        empty = True
        for frame in _then_none(stream.container.decode(stream)):
            for block in resampler.resample(frame):
                empty = False
                yield _finite(_from_frame(block))
        if empty:
            raise ValTimingError("the file holds no samples")


def load_audio(path: AudioPath) -> Samples:
    return np.concatenate(list(read_blocks(path)), axis=1)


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
    return _finite(array.astype(np.float32, copy=False))


class Resampler:
    """Brings a stream to 16 kHz. The output does not depend on how the input is cut into chunks."""

    def __init__(self, sampling_rate: int, channels: int) -> None:
        self._rate = _checked_rate(sampling_rate)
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
        return np.concatenate([self._nothing, *map(_from_frame, self._resampler.resample(frame))], axis=1)


def resample(samples: Samples, sampling_rate: int) -> Samples:
    resampler = Resampler(sampling_rate, len(samples))
    return np.concatenate([resampler.feed(samples), resampler.flush()], axis=1)


@contextmanager
def _open(path: AudioPath) -> Iterator[Any]:
    """Yield the file's first audio stream. Any failure, then or while it is decoded, names the file."""
    try:
        with open(path, "rb") as file:
            if not file.peek(1):
                raise ValTimingError("the file is empty")
            options = {"format_whitelist": _CONTAINERS, "ignore_length": str(int(_outgrew_header(file)))}
            with av.open(file, "r", container_options=options, metadata_errors="replace") as container:
                if not container.streams.audio or container.streams.audio[0].codec_context is None:
                    raise ValTimingError("the file has no audio track")
                stream = container.streams.audio[0]
                if not 1 <= stream.channels <= MAX_CHANNELS:
                    raise ValTimingError(f"not audio with 1 to {MAX_CHANNELS} channels: found {stream.channels}")
                _checked_rate(stream.rate)
                yield stream
    except av.FFmpegError as error:
        raise ValTimingError(f"{path}: not audio, or corrupt ({error.strerror})") from error
    except OSError as error:
        raise ValTimingError(f"{path}: {error.strerror or error}") from error
    except ValueError as error:
        raise ValTimingError(f"{path}: {error}") from error


def _outgrew_header(file: BinaryIO) -> bool:
    """A recorder that is stopped abruptly leaves a WAV header that counts only part of the audio."""
    header = file.read(8)
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    return header[:4] == b"RIFF" and int.from_bytes(header[4:], "little") + 4096 < size


def _checked_rate(rate: int) -> int:
    if not isinstance(rate, Real) or not MIN_RATE <= rate <= MAX_RATE or rate != int(rate):
        raise ValTimingError(f"the sampling rate must be a whole number from {MIN_RATE} to {MAX_RATE}, not {rate!r}")
    return int(rate)


def _then_none(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame | None]:
    yield from frames
    yield None  # drains the resampler


def _from_frame(frame: av.AudioFrame) -> Samples:
    return frame.to_ndarray().reshape(frame.samples, -1).T.astype(np.float32, copy=False)


def _finite(samples: Samples) -> Samples:
    if not np.isfinite(samples).all():
        raise ValTimingError("the audio holds NaN or infinite samples")
    return samples
