"""The one audio loader. Everything leaves here as float32, shaped (channels, samples), at 16 kHz."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, BinaryIO

import av

from valtiming.audio.samples import (
    BLOCK_SAMPLES,
    MAX_CHANNELS,
    SAMPLE_RATE,
    Samples,
    checked_rate,
    finite,
    from_frame,
)
from valtiming.errors import ValTimingError
from valtiming.interrupts import interrupted_between

AUDIO_SUFFIXES = (".wav", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".mp4", ".aac", ".webm", ".aif", ".aiff")

# Playlists are left out: FFmpeg would open the files and URLs that they name.
_CONTAINERS = "wav,w64,flac,mp3,ogg,mov,aac,matroska,aiff,au,caf,nistsphere"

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
    return interrupted_between(_blocks(path))


def _blocks(path: AudioPath) -> Iterator[Samples]:
    with _open(path) as stream:
        resampler = av.AudioResampler("flt", rate=SAMPLE_RATE, frame_size=BLOCK_SAMPLES)
        empty = True
        for frame in _then_none(stream.container.decode(stream)):
            for block in resampler.resample(frame):
                empty = False
                yield finite(from_frame(block))
        if empty:
            raise ValTimingError("the file holds no samples")


@contextmanager
def _open(path: AudioPath) -> Iterator[Any]:
    """Yield the file's first audio stream. Any failure, then or while it is decoded, names the file."""
    try:
        with open(path, "rb") as file:
            if not file.peek(1):
                raise ValTimingError("the file is empty")
            options = {"format_whitelist": _CONTAINERS, "ignore_length": str(int(_outgrew_header(file)))}
        # FFmpeg reads the file itself: its calls into a Python file object would swallow Ctrl-C.
        # The prefix keeps it from taking a name such as "http:talk.wav" for an address.
        with av.open(f"file:{os.fspath(path)}", "r", container_options=options, metadata_errors="replace") as container:
            if not container.streams.audio or container.streams.audio[0].codec_context is None:
                raise ValTimingError("the file has no audio track")
            stream = container.streams.audio[0]
            if not 1 <= stream.channels <= MAX_CHANNELS:
                raise ValTimingError(f"not audio with 1 to {MAX_CHANNELS} channels: found {stream.channels}")
            checked_rate(stream.rate)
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
    return header[:4] == b"RIFF" and int.from_bytes(header[4:], "little") + 4096 < size


def _then_none(frames: Iterator[av.AudioFrame]) -> Iterator[av.AudioFrame | None]:
    yield from frames
    yield None  # drains the resampler
