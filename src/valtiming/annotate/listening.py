"""What the annotator hears of one utterance."""

import threading
from functools import lru_cache

import numpy as np

from valtiming.audio.channels import mono
from valtiming.audio.decoding import read_blocks
from valtiming.audio.samples import SAMPLE_RATE, Samples, as_channels
from valtiming.data_builders.schema import Row
from valtiming.errors import ValTimingError

_decoding = threading.Lock()


def lead_seconds(utterance: Row, context: float) -> float:
    return min(utterance.start or 0.0, context)


def excerpt(utterance: Row, context: float) -> Samples:
    """Up to `context` seconds of everyone, then the speaker alone: the listener's reply would give the label away."""
    with _decoding:
        recording = _decode(utterance.recording)
    start = round((utterance.start or 0.0) * SAMPLE_RATE)
    lead = round(lead_seconds(utterance, context) * SAMPLE_RATE)
    end = None if utterance.end is None else round(utterance.end * SAMPLE_RATE)
    if start >= recording.shape[1] or (end or 0) > recording.shape[1] + SAMPLE_RATE:  # its header promised more
        raise ValTimingError(f"{utterance.recording} breaks off at {recording.shape[1] / SAMPLE_RATE:.2f} s")
    samples = as_channels(recording[:, start - lead : end], len(recording))
    if utterance.channel is None:
        return mono(samples)
    return np.concatenate([samples[:, :lead].sum(axis=0), samples[utterance.channel, lead:]])


@lru_cache(maxsize=2)  # the two sides of a dialogue may be two files
def _decode(path: str) -> np.ndarray:
    """Decoded once, as 16-bit: seeking in compressed audio is not exact, and reading up to each utterance is slow."""
    return np.concatenate([(32767 * block.clip(-1, 1)).astype(np.int16) for block in read_blocks(path)], axis=1)
