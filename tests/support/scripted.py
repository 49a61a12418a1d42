"""A detector whose answers a test can set by what it says: speech that carries a whistle is upset.

It reads words too: any text with "died" in it is bad news.
"""

from dataclasses import replace

import numpy as np

from speech import RATE, utterance
from valtiming.inference.backends import Backend
from valtiming.inference.decision import Reading
from valtiming.inference.detector import Detector

BAD_NEWS = "My mother died last week."
_WHISTLE = 3000  # Hz: low enough for a telephone


class Scripted(Backend):
    name = "scripted"
    reads_words = True

    def __init__(self, emotions=None):
        self.emotions = emotions

    def read(self, clip):
        """Any 0.25 s of whistle is heard, however faint, so a trace of another's voice in a clip shows."""
        pieces = np.pad(clip.samples, (0, -len(clip.samples) % 4000)).reshape(-1, 4000)
        powers = np.abs(np.fft.rfft(pieces)) ** 2
        whistled = (powers[:, _WHISTLE // 4] > 0.02 * powers.sum(axis=1)).any()
        probability = 0.9 if whistled else 0.1
        return Reading(probability, self.emotions, voice_probability=probability)

    def add_words(self, reading, text):
        if not (text and text.strip()):
            return reading
        words, reading = 0.9 if "died" in text else 0.1, reading or Reading(0.0)
        return replace(reading, probability=max(reading.probability, words), words_probability=words)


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
