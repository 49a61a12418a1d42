"""Compressed and multi-track recordings for tests, written by PyAV."""

from fractions import Fraction

import av
import numpy as np
from scipy.signal import resample_poly

from speech import RATE


def encode(path, codec, *tracks, rate=RATE, times=None, video=False, bit_rate=None, **options):
    """Save each of `tracks`, 16 kHz samples shaped (n,) or (channels, n). `times` moves each packet's time."""
    with av.open(str(path), "w", options=options) as file:
        tracks = [np.atleast_2d(track) for track in tracks]
        streams = [file.add_stream(codec, rate=rate, layout=("mono", "stereo")[len(track) - 1]) for track in tracks]
        for stream in streams if bit_rate else ():
            stream.bit_rate = bit_rate
        if video:
            _add_picture(file)
        for stream, track in zip(streams, tracks, strict=True):
            samples = np.ascontiguousarray(resample_poly(track, rate, RATE, axis=1), np.float32)
            frame = av.AudioFrame.from_ndarray(samples, format="fltp", layout=stream.layout.name)
            frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
            for packet in [*stream.encode(frame), *stream.encode(None)]:
                if times:
                    packet.pts = packet.dts = round(times(float(packet.pts * packet.time_base)) / packet.time_base)
                file.mux(packet)
    return path


def _add_picture(file):
    stream = file.add_stream("mpeg4", rate=2, width=32, height=32)
    frame = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), format="rgb24")
    for number in range(8):
        frame.pts = number
        file.mux(stream.encode(frame))
    file.mux(stream.encode(None))
