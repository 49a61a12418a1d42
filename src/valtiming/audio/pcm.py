"""Raw mono audio, as it comes down a pipe or a socket."""

from functools import cache

import av
import numpy as np

from valtiming.errors import ValTimingError

_TYPES = {"s16le": "<i2", "s32le": "<i4", "f32le": "<f4", "mulaw": "u1"}


class PcmBuffer:
    """Takes bytes in pieces that may split a sample, and gives whole samples. Its length is the samples waiting."""

    def __init__(self, sample_format: str) -> None:
        if sample_format not in _TYPES:
            raise ValTimingError(f"the sample format must be one of {', '.join(_TYPES)}, not {sample_format!r}")
        self._type, self._mulaw = np.dtype(_TYPES[sample_format]), sample_format == "mulaw"
        self._data = bytearray()
        self._begun = False

    def __len__(self) -> int:
        return len(self._data) // self._type.itemsize

    def add(self, data: bytes) -> None:
        if not self._begun and data[:4] in (b"RIFF", b"fLaC", b"OggS"):
            raise ValTimingError("the input is an audio file, not raw PCM; `valtiming detect` reads files")
        self._begun = True
        self._data += data

    def take(self, count: int) -> np.ndarray:
        """At most `count` samples."""
        size = min(count, len(self)) * self._type.itemsize
        samples = np.frombuffer(self._data[:size], self._type)
        del self._data[:size]
        return _mulaw_values()[samples] if self._mulaw else samples


@cache
def _mulaw_values() -> np.ndarray:
    """The 16-bit sample for each byte of G.711 mu-law."""
    decoder = av.AudioCodecContext.create("pcm_mulaw", "r")
    decoder.sample_rate, decoder.layout = 8000, "mono"
    (frame,) = decoder.decode(av.Packet(bytes(range(256))))
    return frame.to_ndarray()[0].copy()
