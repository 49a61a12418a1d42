"""One track's frames on the clock that a player shows, across gaps, damage and a late start. Times are in seconds."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

import av

from valtiming.audio.containers import Recording
from valtiming.errors import ValTimingError

MAX_GAP_HOURS = 12  # in all: a small damaged file could otherwise stand for years of silence

# Formats that store each packet's time. In the others, FFmpeg's times only count the packets that it has found.
_INTERLEAVED = ("mov", "matroska", "asf", "avi", "flv", "mpeg", "mpegts", "ogg")
_TIMED = (*_INTERLEAVED, "flac", "wv")
_UNFRAMED = ("mp3", "aac", "ac3")  # only the number of bytes says how long a damaged stretch was
_TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICS", b"Opus")  # found between files that were joined end to end
_OGG_START = b"OggS\x00\x02"
_LARGEST_FRAME = 3840  # bytes, in MP3 and AC-3
_JITTER = 0.05  # times are rounded, or taken from a recorder's wall clock
_AHEAD = 16  # frames that must bear out a jump in time before it is believed
_RESTART = 0.25  # a step back of more than this is a new clock, as where recordings were joined
_LATEST_START = 600  # a file that starts later was cut from a broadcast, and kept its clock
_SHORTFALL = 0.5  # headers are this inexact
_NOTICES = 3  # stretches that are named, for each track


class _Decoded(NamedTuple):
    frame: av.AudioFrame | None  # None for a pause that the codec marks
    seconds: float
    lead: float  # how far its stored time is ahead of the audio before it
    lost: float  # the length of the damage just before it


class Timeline:
    """Reads one audio stream, once."""

    def __init__(self, recording: Recording, stream: Any) -> None:
        self._recording, self._stream, self._container = recording, stream, stream.container
        self._format = self._container.format.name.split(",")[0]
        self._tick = float(stream.time_base)
        tracks = [track.index for track in self._container.streams.audio]
        self._track = tracks.index(stream.index) + 1 if len(tracks) > 1 else None
        self._notices = 0
        self._ends_badly = False
        self.position = 0.0

    def frames(self) -> Iterator[av.AudioFrame | None]:
        """The frames in order. `None` stands for silence up to `position`."""
        followed = silence = 0.0
        for ahead in _windows(self._decode()):
            frame, seconds, lead, lost = ahead[0]
            jump = 0.0
            if abs(lead - followed - lost) > _JITTER:
                jumps = [later.lead - followed - lost for later in ahead]
                jump = min(jumps) if min(jumps) > _JITTER else max(jumps) if max(jumps) < -_JITTER else 0.0
            if jump < -_RESTART - lost:
                followed, jump = followed + jump, 0.0
            if (gap := lost + jump) > 0:
                followed, silence = followed + gap, silence + gap
                if silence > MAX_GAP_HOURS * 3600:
                    raise ValTimingError(f"its times leave over {MAX_GAP_HOURS} hours without audio, so it is corrupt")
                if lost or (self.position and gap > 2 * _JITTER):
                    self._report(gap, damaged=bool(lost))
                self.position += gap
                yield None
            elif gap < -seconds / 2:  # the sound card ran faster than the file's clock
                followed -= seconds
                continue
            self.position += seconds
            yield frame
        if not self.position:
            raise ValTimingError("the audio is corrupt" if self._ends_badly else "the file holds no samples")
        if self._ends_badly or self._falls_short(self.position):
            self._recording.notify("cut_short", self._track, end=self.position)

    def skim(self) -> float | None:
        """Where the track ends, from its first and last packets. `None` if only decoding all of it can tell."""
        stream = self._stream
        if self._format == "aac":  # its packets have no times
            return None
        intact_wav = self._format == "wav" and self._recording.claimed_size == self._recording.size
        if intact_wav and stream.codec_context.name.startswith("pcm_") and stream.duration:
            return float(stream.duration * stream.time_base)
        packets = _demux(stream)
        last: deque[Any] = deque(maxlen=4)
        try:
            frames = [frame for packet in islice(packets, 4) for frame in packet.decode()]
            for packet in packets:
                if packet.size:
                    if packet.pts is None or (last and packet.pts < last[-1].pts):
                        return None
                    if self._format in _UNFRAMED and not self._is_one_frame(packet):
                        return None
                last.append(packet)
            ending = [frame for packet in last for frame in packet.decode()]
        except av.FFmpegError:
            return None
        stamped = [index for index, frame in enumerate(ending) if frame.pts is not None]
        if not frames or not stamped or frames[0].pts is None:
            return None
        first = frames[0].pts * self._tick
        origin = self._origin(first)
        origin = first if abs(first - origin) <= _JITTER else origin
        ending = ending[stamped[-1] :]
        end = ending[0].pts * self._tick + sum(frame.samples / frame.sample_rate for frame in ending) - origin
        return None if self._falls_short(end) or not 0 < end < MAX_GAP_HOURS * 3600 else end

    def _decode(self) -> Iterator[_Decoded]:
        timed, unframed = self._format in _TIMED, self._format in _UNFRAMED
        rate, pauses = self._stream.rate, self._stream.codec_context.name.startswith("amr")
        origin, lead, lost, heard, clock = None, 0.0, 0.0, 0.0, 0.0
        good_bytes = bad_bytes = reached = 0
        for packet in self._packets():
            size = packet.size
            try:
                frames = packet.decode()
            except av.FFmpegError:
                frames, length = [], (packet.duration or 0) * self._tick
                if pauses and size <= 6:  # AMR sends a few bytes in place of each silent frame
                    yield _Decoded(None, length, lead, 0.0)
                    clock += length
                elif bytes(packet).startswith(_TAGS):
                    continue
                elif unframed:
                    bad_bytes += size
                else:
                    lost += length if 0 < length < 1 else 1e-3
            if self._format == "aac" and size:
                bad_bytes += self._skipped(reached, packet.pos) if reached else 0
                reached = packet.pos + size
            for frame in frames:
                if bad_bytes:
                    lost, bad_bytes = bad_bytes * heard / max(good_bytes, 1), 0
                if self._format == "ogg" and frame.sample_rate != rate:
                    timed = False  # another stream has followed, whose times are in other units
                if timed and frame.pts is not None:
                    time = frame.pts * self._tick
                    origin = self._origin(time - clock - lost) if origin is None else origin
                    lead = time - origin - clock
                else:
                    lead += lost
                seconds = frame.samples / frame.sample_rate
                yield _Decoded(frame, seconds, lead, lost)
                lost, heard, clock, good_bytes = 0.0, heard + seconds, clock + seconds, good_bytes + size
        self._ends_badly |= bool(lost or bad_bytes)

    def _packets(self) -> Iterator[Any]:
        """Every packet that can be reached, and then the empty one that drains the decoder."""
        reached = 0
        try:
            for packet in _demux(self._stream):
                reached = packet.pos or reached
                yield packet
            return
        except av.FFmpegError:
            pass
        # FFmpeg stops where one Ogg stream follows another of a different rate or layout.
        while self._format == "ogg" and (reached := self._recording.find(_OGG_START, reached + 1)) > 0:
            try:
                with self._recording.open(reached) as container:
                    stream = self._recording.tracks(container)[0]
                    for packet in _demux(stream):
                        reached = packet.pos or reached
                        packet.pts = None  # it has a clock of its own
                        yield packet
                return
            except av.FFmpegError:
                continue
        self._ends_badly = True

    def _origin(self, first: float) -> float:
        """The stored time that a player shows as 0, given that of the first frame."""
        if self._format not in _INTERLEAVED or self._container.start_time is None:
            return first
        start = self._container.start_time / av.time_base
        return 0.0 if self._format in ("mov", "matroska") and start < _LATEST_START else min(start, first)

    def _skipped(self, start: int, end: int) -> int:
        """The bytes between two packets, unless they are a tag."""
        return 0 if end <= start or any(self._recording.find(tag, start) == start for tag in _TAGS) else end - start

    @staticmethod
    def _is_one_frame(packet: Any) -> bool:
        return packet.size <= _LARGEST_FRAME and memoryview(packet)[0] in (0xFF, 0x0B)  # how their sync words begin

    def _falls_short(self, end: float) -> bool:
        """Whether the header promises more. An MP3's length may be a guess, unless it implies more bytes than exist."""
        stream, container = self._stream, self._container
        promised = (stream.duration or 0) * self._tick
        if self._format == "mp3":
            promised *= promised * (stream.bit_rate or 0) / 8 > 1.01 * self._recording.size
        elif self._format == "matroska" and len(container.streams) == 1:
            promised = (container.duration or 0) / av.time_base - self._origin(float("inf"))
        elif self._format not in ("flac", "aiff", "wv", "mov"):
            return self._recording.cut_short
        return end < promised - _SHORTFALL

    def _report(self, gap: float, damaged: bool) -> None:
        self._notices += 1
        if self._notices <= _NOTICES:
            kind = "gap" if not damaged else "damaged_estimate" if self._format in _UNFRAMED else "damaged"
            self._recording.notify(kind, self._track, start=self.position, end=self.position + gap)
        elif self._notices == _NOTICES + 1:
            self._recording.notify("more_gaps", self._track, start=self.position)


def _demux(stream: Any) -> Iterator[Any]:
    """PyAV may raise an IndexError for a packet of a stream that the header did not list. Reading goes on after it."""
    drained = False
    while not drained:
        with suppress(IndexError):
            for packet in stream.container.demux(stream):
                drained = not packet.size and packet.pos is None
                yield packet
            return


def _windows(items: Iterator[_Decoded]) -> Iterator[deque[_Decoded]]:
    """Each item in turn, at the head of those that follow it."""
    window: deque[_Decoded] = deque()
    for item in items:
        window.append(item)
        if len(window) == _AHEAD:
            yield window
            window.popleft()
    while window:
        yield window
        window.popleft()
