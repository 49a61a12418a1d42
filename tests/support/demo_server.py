"""The demo's server for tests, on a detector whose answers a test can set."""

import os
import socket
import time
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from scripted import Scripted
from speech import silence
from valtiming.inference.decision import Reading
from valtiming.inference.detector import Detector
from valtiming.inference.store import STARTER
from valtiming.space.server import running
from valtiming.space.settings import Settings


class ScriptedWords(Scripted):
    """Words with "died" in them give 0.8, other words 0.2, and the higher of the voice and the words stands."""

    reads_words = True

    def read(self, clip):
        reading = super().read(clip)
        return replace(reading, voice_probability=reading.probability)

    def add_words(self, reading, text):
        if not any(map(str.isalpha, text or "")):
            return reading
        words, reading = 0.8 if "died" in text else 0.2, reading or Reading(0)
        return replace(reading, probability=max(reading.probability, words), words_probability=words)


_CONFIG = {"threshold": 0.5, "label_meaning": "a whistle", "window_seconds": 20.0, "trim": True}
DETECTOR = Detector(ScriptedWords({"neutral": 0.3, "sadness": 0.7}), _CONFIG, "scripted", STARTER)
SETTINGS = Settings(max_minutes=1, min_gap=4)


class Demo(ExitStack):
    """It keeps its port when it is started again."""

    def __init__(self):
        super().__init__()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    def start(self):
        self.address = self.enter_context(running(DETECTOR, SETTINGS, port=self.port))
        self.folder = Path(os.environ["GRADIO_TEMP_DIR"])

    def kept(self):
        return [file for file in self.folder.rglob("*") if file.is_file()]


def spoken(*lines):
    return np.concatenate([silence(0.5), *(part for line in lines for part in (line, silence(0.7)))])


def transcribe(audio, path, *texts):
    """A table that gives each of the recording's utterances its words."""
    rows = [f"{d.start},{d.end},{text}" for d, text in zip(DETECTOR.detect(audio), texts, strict=True)]
    path.write_text("\n".join(["start,end,text", *rows]), encoding="utf-8")
    return path


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)
