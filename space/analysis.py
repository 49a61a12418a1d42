"""A visitor's recording, turned into all that the page needs."""

import filecmp
import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from valtiming.audio.channels import route
from valtiming.audio.decoding import read_blocks
from valtiming.audio.samples import SAMPLE_RATE, Samples, in_blocks
from valtiming.audio.wav import wav_bytes
from valtiming.errors import ValTimingError
from valtiming.inference.decision import Decision
from valtiming.inference.detector import Detector
from valtiming.inference.store import EXAMPLE
from valtiming.space.prosody import Prosody, measure
from valtiming.space.settings import MAX_CHANNELS, Refusal, Settings

# The loader speaks only English, so the page has its own words for these causes.
_CAUSES = {"empty": "file is empty", "no_sound": "no audio track", "rate": "sampling rate", "channels": r"\d channels"}


@dataclass(frozen=True)
class Analysis:
    seconds: float
    decisions: list[Decision]
    clips: list[bytes]  # each decision's utterance as a WAV file, since browsers cannot play all that we can read
    lanes: dict[int, Prosody]  # by channel
    notices: list[str]  # the loader's, about damage and the like
    took: float  # seconds, for reading and deciding
    synthetic: bool


def analyse(detector: Detector, settings: Settings, path: Path) -> Analysis:
    started = time.perf_counter()
    with _notices(path) as notices:
        samples = _read(path, settings.max_minutes)
    decisions = detector.detect(samples, SAMPLE_RATE, silence=settings.silence)
    took = time.perf_counter() - started
    routing = route(in_blocks(samples))
    voices = dict(zip(routing.channels, routing.voices(samples), strict=True))
    lanes = {
        channel: measure(voice, [decision for decision in decisions if decision.channel == channel])
        for channel, voice in voices.items()
    }
    clips = [wav_bytes(voices[d.channel][round(d.start * SAMPLE_RATE) : round(d.end * SAMPLE_RATE)]) for d in decisions]
    synthetic = filecmp.cmp(path, EXAMPLE, shallow=False)
    return Analysis(samples.shape[1] / SAMPLE_RATE, decisions, clips, lanes, notices, took, synthetic)


def _read(path: Path, max_minutes: float) -> Samples:
    """Stops at the limit: a header's length may be missing or wrong."""
    blocks, length = [], 0
    try:
        for block in read_blocks(path):
            blocks.append(block)
            length += block.shape[1]
            if length > max_minutes * 60 * SAMPLE_RATE or len(block) > MAX_CHANNELS:
                break
        else:
            return np.concatenate(blocks, axis=1)
    except ValTimingError as error:
        cause = str(error).removeprefix(str(path))
        raise Refusal(next((key for key, sign in _CAUSES.items() if re.search(sign, cause)), "unreadable")) from error
    raise Refusal("channels" if len(block) > MAX_CHANNELS else "too_long")


@contextmanager
def _notices(path: Path) -> Iterator[list[str]]:
    """Collect what is logged about one file, which a visitor would otherwise never see."""
    notices: list[str] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            if (message := record.getMessage()).startswith(f"{path}: "):
                notices.append(message.removeprefix(f"{path}: "))

    logger, collector = logging.getLogger("valtiming.audio"), Collector()
    logger.addHandler(collector)
    try:
        yield notices
    finally:
        logger.removeHandler(collector)
