"""Raw mono audio, as it comes down a pipe or a socket."""

import re
from functools import cache
from typing import cast

import av
import numpy as np

from valtiming.errors import ValTimingError

G711 = ("mulaw", "alaw")  # a telephone's formats, at 8 kHz
_TYPES = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4", **dict.fromkeys(G711, "u1")}
# How WAV, FLAC, Ogg, WebM, MP4, AIFF, CAF, AU, AMR and tagged MP3 begin.
_FILE = re.compile(rb"RIFF|RF64|fLaC|OggS|\x1a\x45\xdf\xa3|....ftyp|FORM|caff|\.snd|#!AMR|ID3[\2-\4]\0", re.DOTALL)
_HEAD = 8  # bytes that show it. A browser's recorder may send the first of them alone.


class PcmBuffer:
    """Takes bytes in pieces that may split a sample, and gives whole samples. Its length is the samples waiting."""

    def __init__(self, sample_format: str) -> None:
        if sample_format not in _TYPES:
            raise ValTimingError(f"the sample format must be one of {', '.join(_TYPES)}, not {sample_format!r}")
        self._format, self._type = sample_format, np.dtype(_TYPES[sample_format])
        self.width = self._type.itemsize  # bytes in a sample
        self._data = bytearray()
        self._head = b""

    def __len__(self) -> int:
        return len(self._data) // self.width

    def add(self, data: bytes | bytearray) -> None:
        if len(self._head) < _HEAD:
            self._head += data[:_HEAD]
            if _FILE.match(self._head):
                raise ValTimingError("the input is an audio file, not raw PCM; `valtiming detect` reads files")
        self._data += data

    def take(self, count: int) -> np.ndarray:
        """At most `count` samples."""
        size = min(count, len(self)) * self.width
        samples = np.frombuffer(self._data[:size], self._type)
        del self._data[:size]
        return _g711_values(self._format)[samples] if self._format in G711 else samples


@cache
def _g711_values(law: str) -> np.ndarray:
    """The 16-bit sample for each byte."""
    decoder = cast(av.AudioCodecContext, av.CodecContext.create(f"pcm_{law}", "r"))
    decoder.sample_rate, decoder.layout = 8000, "mono"
    (frame,) = decoder.decode(av.Packet(bytes(range(256))))
    return frame.to_ndarray()[0].copy()
