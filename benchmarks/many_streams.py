"""What it costs to find utterances in many live streams: CPU time to convert, resample and run the VAD on 20 ms chunks.

The model's own work is not included. Run: python benchmarks/many_streams.py
"""

import argparse
import time

import numpy as np
from common import DIALOGUE
from scipy.signal import resample_poly

from valtiming.audio.channels import route
from valtiming.audio.samples import SAMPLE_RATE, Resampler, as_channels
from valtiming.audio.utterances import Cutter, feed_together

SECONDS = 5
CHUNKS_A_SECOND = 50


def share_of_a_core(streams: int, rate: int, together: bool) -> float:
    samples = (resample_poly(DIALOGUE[0], rate, SAMPLE_RATE) * 32767).astype(np.int16)
    size = rate // CHUNKS_A_SECOND
    starts = np.random.default_rng(0).integers(len(samples) - (SECONDS + 1) * rate, size=streams)
    resamplers = [Resampler(rate, 1) for _ in starts]
    cutters = [Cutter(route([DIALOGUE[:1]])) for _ in starts]
    for number, cutter in enumerate(cutters):  # callers do not fill their frames in step
        cutter.feed(DIALOGUE[:1, : 37 * number])
    began = time.process_time()
    for offset in range(0, SECONDS * rate, size):
        chunks = (as_channels(samples[start : start + size], 1) for start in starts + offset)
        blocks = [resampler.feed(chunk) for resampler, chunk in zip(resamplers, chunks, strict=True)]
        if together:
            feed_together(cutters, blocks)
        else:
            for cutter, block in zip(cutters, blocks, strict=True):
                cutter.feed(block)
    return (time.process_time() - began) / SECONDS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=100)
    streams = parser.parse_args().streams
    for rate in (16_000, 48_000):
        alone, together = (share_of_a_core(streams, rate, mode) for mode in (False, True))
        print(f"{streams} streams at {rate} Hz: {alone:.0%} of a core one by one, {together:.0%} with feed_together")


if __name__ == "__main__":
    main()
