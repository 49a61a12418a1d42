"""A detector whose answers a test can set by what it says: speech that carries a whistle is upset."""

import numpy as np

from speech import RATE, utterance
from valtiming.inference.backends import Backend
from valtiming.inference.decision import Reading
from valtiming.inference.detector import Detector

_WHISTLE = 3000  # Hz: low enough for a telephone


class Scripted(Backend):
    name = "scripted"

    def __init__(self, emotions=None):
        self.emotions = emotions

    def read(self, clip):
        """Any 0.25 s of whistle is heard, however faint, so a trace of another's voice in a clip shows."""
        pieces = np.pad(clip.samples, (0, -len(clip.samples) % 4000)).reshape(-1, 4000)
        powers = np.abs(np.fft.rfft(pieces)) ** 2
        whistled = (powers[:, _WHISTLE // 4] > 0.02 * powers.sum(axis=1)).any()
        return Reading(0.9 if whistled else 0.1, self.emotions)


def scripted_detector(emotions=None):
    config = {"threshold": 0.5, "label_meaning": "a whistle", "window_seconds": 20.0, "trim": True}
    return Detector(Scripted(emotions), config, "scripted")


def calm(index=0):
    return utterance(index)


def upset(index=0):
    speech = utterance(index)
    return speech + 0.2 * speech.std() * np.sin(np.arange(len(speech)) * 2 * np.pi * _WHISTLE / RATE, dtype=np.float32)


def word():
    """Half a second of calm speech."""
    return utterance(1)[: RATE // 2]
