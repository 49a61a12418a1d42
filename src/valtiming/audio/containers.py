"""Opening a recording: the formats that are read, its tracks, and how its faults are reported."""

import errno
import logging
import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import av

from valtiming.audio.samples import MAX_CHANNELS, checked_rate
from valtiming.errors import ValTimingError

# FFmpeg's name for each format, and its suffixes. Playlists and edit scripts are left out: FFmpeg would open the files
# and addresses that they name. Where several files share a name, callers take the first suffix, so video comes last.
_FORMATS = {
    "wav": ".wav .wave .bwf .rf64",
    "flac": ".flac",
    "mp3": ".mp3 .mp2",
    "ogg": ".ogg .oga .opus .spx .ogv",
    "aac": ".aac",
    "aiff": ".aif .aiff .aifc",
    "w64": ".w64",
    "au": ".au",
    "caf": ".caf",
    "nistsphere": ".sph",
    "amr": ".amr .awb",
    "wv": ".wv",
    "ac3": ".ac3",
    "mov": ".m4a .m4b .3ga .mp4 .m4v .mov .3gp .3g2",
    "matroska": ".mka .weba .webm .mkv",
    "asf": ".wma .wmv .asf",
    "avi": ".avi",
    "flv": ".flv",
    "mpeg": ".mpg .mpeg",
    "mpegts": ".ts .mts .m2ts",
}
AUDIO_SUFFIXES = tuple(" ".join(_FORMATS.values()).split())
_CONVERT = "convert it to WAV or FLAC"
# Each log record carries its `kind` and `values`, so that a page can word it in another language.
NOTICES = {
    "unsupported_track": "{subject} is left out: its codec is unsupported; " + _CONVERT,
    "empty_track": "{subject} is left out: it is empty or corrupt",
    "too_many_channels": "{subject} is left out: it makes {channels} channels, of {most} at most",
    "damaged": "{subject} is damaged from {start:.2f} s to {end:.2f} s, which is read as silence",
    "damaged_estimate": "{subject} is damaged from {start:.2f} s to about {end:.2f} s, which is read as silence; that "
    "length is estimated from the bytes lost",
    "gap": "{subject} has no audio from {start:.2f} s to {end:.2f} s, which is read as silence",
    "more_gaps": "{subject} has more such stretches, from {start:.2f} s on",
    "cut_short": "{subject} is cut short or damaged, and ends at {end:.1f} s",
    "scaled": "its floats lie far outside -1 to 1, so they are divided by {scale:.0f}",
    "mixed_down": "{subject} changes from {before} to {after} channels, which are mixed down to {before}",
}
_RIFF_SLACK = 4096  # bytes: a tag may follow the audio
_RIFF_UNKNOWN = 2**31 - 2**20  # a program that writes to a pipe claims about 2 or 4 GB

AudioPath = str | os.PathLike[str]

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recording:
    """One file as it is now: it compares unequal once the file has changed."""

    path: str
    size: int
    identity: tuple[int, ...]
    claimed_size: int | None  # by a WAV header

    @property
    def cut_short(self) -> bool:
        return self.claimed_size is not None and self.size + _RIFF_SLACK < self.claimed_size < _RIFF_UNKNOWN

    def open(self, offset: int = 0) -> Any:
        # A recorder that is stopped abruptly leaves a WAV header that counts only part of the audio.
        outgrown = self.claimed_size is not None and self.claimed_size + _RIFF_SLACK < self.size
        options = {"ignore_length": str(int(outgrown)), "skip_initial_bytes": str(offset)}
        if self.claimed_size is not None:  # FFmpeg would spend 10 ms searching plain PCM for a hidden codec
            options["max_probe_packets"] = "1"
        try:
            container = self._open(**options)
        except av.FFmpegError as error:
            refused = error.errno == errno.EINVAL or isinstance(error, av.error.PatchWelcomeError)
            if refused or not self.path.lower().endswith(AUDIO_SUFFIXES):
                raise ValTimingError(f"not audio, or an unsupported format; {_CONVERT}") from error
            raise
        if container.format.name == "aac":  # its parser would hide where damaged bytes were skipped
            container.close()
            return self._open(fflags="+noparse+nofillin")
        return container

    def _open(self, **options: str) -> Any:
        # FFmpeg reads the file itself: its calls into a Python file object would swallow Ctrl-C.
        # The prefix keeps it from taking a name such as "http:talk.wav" for an address.
        options |= {"format_whitelist": ",".join(_FORMATS), "protocol_whitelist": "file"}
        return av.open(f"file:{self.path}", "r", container_options=options, metadata_errors="replace")

    def tracks(self, container: Any) -> list[Any]:
        """The audio streams that are read. Their channels, in order, are the recording's."""
        tracks, channels = [], 0
        left_out: list[tuple[str, dict[str, Any]]] = []
        for number, stream in enumerate(container.streams.audio, 1):
            if stream.codec_context is None:
                left_out.append(("unsupported_track", {"track": number}))
            elif not stream.channels:
                left_out.append(("empty_track", {"track": number}))
            elif (total := channels + stream.channels) > MAX_CHANNELS:
                left_out.append(("too_many_channels", {"track": number, "channels": total, "most": MAX_CHANNELS}))
            else:
                checked_rate(stream.rate)
                tracks.append(stream)
                channels = total
        if not tracks and not left_out:
            raise ValTimingError("no audio track")
        if not tracks:
            raise ValTimingError(f"the audio cannot be read: {_worded(*left_out[0]).partition(': ')[2]}")
        for kind, values in left_out:
            self.notify(kind, **values)
        return tracks

    def find(self, marker: bytes, start: int) -> int:
        """The first offset from `start` at which the file holds `marker`, or -1."""
        with open(self.path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return data.find(marker, start)

    def notify(self, kind: str, track: int | None = None, **values: float) -> None:
        """Give one of NOTICES once, however often the file is read. `track` counts from 1, where there are several."""
        _notify(self, kind, track=track, **values)


@contextmanager
def reading(path: AudioPath) -> Iterator[Recording]:
    """Any failure inside the block names the file."""
    try:
        with open(path, "rb") as file:
            if not file.seekable():
                raise ValTimingError("a pipe can be read only once; save it as a file, or give `listen` raw PCM")
            header, status = file.read(12), os.fstat(file.fileno())
        if not header:
            raise ValTimingError("the file is empty")
        claimed = 8 + int.from_bytes(header[4:8], "little") if header[:4] + header[8:] == b"RIFFWAVE" else None
        yield Recording(os.fspath(path), status.st_size, (status.st_ino, status.st_mtime_ns), claimed)
    except av.FFmpegError as error:
        raise ValTimingError(f"{path}: not audio, or corrupt ({error.strerror})") from error
    except OSError as error:
        raise ValTimingError(f"{path}: {error.strerror or error}") from error
    except ValueError as error:
        raise ValTimingError(f"{path}: {error}") from error


@lru_cache(maxsize=4096)
def _notify(recording: Recording, kind: str, **values: float | None) -> None:
    logger.warning("%s: %s", recording.path, _worded(kind, values), extra={"kind": kind, "values": values})


def _worded(kind: str, values: dict[str, Any]) -> str:
    return NOTICES[kind].format(subject=f"audio track {values['track']}" if values["track"] else "it", **values)
