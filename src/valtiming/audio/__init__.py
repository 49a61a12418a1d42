"""Decoding, channels, voice activity and utterances."""

import numpy as np

from valtiming.audio.decoding import AudioPath, read_blocks
from valtiming.audio.samples import Samples


def load_audio(path: AudioPath) -> Samples:
    """A whole recording as float32, shaped (channels, samples), at 16 kHz."""
    return np.concatenate(list(read_blocks(path)), axis=1)
