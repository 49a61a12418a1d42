"""A visitor's recording or sentence, decided for the page and for the API alike."""

import filecmp
import logging
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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
from valtiming.space.settings import MAX_CHANNELS, MAX_CHARACTERS, Refusal, Settings
from valtiming.space.transcripts import read_transcript, words_of

# The loader's errors are in English, so the page has its own words for these causes.
_CAUSES = {"empty": "file is empty", "no_sound": "no audio track", "rate": "sampling rate", "channels": r"\d channels"}
_PADDING = 0.5  # seconds past the limit: a lossy encoder fills out its last frames with silence


@dataclass(frozen=True)
class Notice:
    """Something to know about a result. The page finds the Japanese by `kind`, under `damage` in words.yaml."""

    english: str
    kind: str | None = None
    values: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Analysis:
    voices: dict[int, Samples]  # by channel
    mixed: int  # the number of channels, if they were heard as one; else 0
    decisions: list[Decision]
    texts: list[str | None]  # each decision's words
    words_unread: bool  # there are words, and the model has no text branch
    notices: list[Notice]  # the readers', about damage and the like
    took: float  # seconds, for reading and deciding
    synthetic: bool

    @property
    def seconds(self) -> float:
        return len(self.voices[0]) / SAMPLE_RATE

    def lanes(self) -> dict[int, Prosody]:
        return {
            channel: measure(voice, [decision for decision in self.decisions if decision.channel == channel])
            for channel, voice in self.voices.items()
        }

    def clips(self) -> Iterator[bytes]:
        """Each decision's utterance as a WAV file, since browsers cannot play all that we can read."""
        for d in self.decisions:
            yield wav_bytes(self.voices[d.channel][round(d.start * SAMPLE_RATE) : round(d.end * SAMPLE_RATE)])


def analyse(detector: Detector, settings: Settings, audio: Path, transcript: Path | None = None) -> Analysis:
    started = time.perf_counter()
    with _notices(audio, transcript) as notices:
        samples = _read(audio, settings.max_minutes)
        segments = read_transcript(transcript, samples.shape[1] / SAMPLE_RATE, settings) if transcript else None
    try:
        decisions = detector.detect(samples, SAMPLE_RATE, silence=settings.silence, segments=segments)
    except ValTimingError as error:
        raise Refusal("transcript" if transcript else "unreadable", str(error)) from error
    took = time.perf_counter() - started
    routing = route(in_blocks(samples))
    voices = dict(zip(routing.channels, routing.voices(samples), strict=True))
    if any(segment.channel is not None for segment in segments or ()):  # the transcript tells the channels apart
        voices = dict(enumerate(samples))
    mixed = len(samples) if len(voices) < len(samples) else 0
    texts = words_of(decisions, segments or ())
    unread, synthetic = any(texts) and not detector.reads_words, filecmp.cmp(audio, EXAMPLE, shallow=False)
    return Analysis(voices, mixed, decisions, texts, unread, notices, took, synthetic)


def _read(path: Path, max_minutes: float) -> Samples:
    """Stops at the limit: a header's length may be missing or wrong."""
    blocks, length = [], 0
    try:
        for block in read_blocks(path):
            blocks.append(block)
            length += block.shape[1]
            if length > (max_minutes * 60 + _PADDING) * SAMPLE_RATE or len(block) > MAX_CHANNELS:
                break
        else:
            return np.concatenate(blocks, axis=1)
    except ValTimingError as error:
        cause = str(error).removeprefix(str(path))
        raise Refusal(next((key for key, sign in _CAUSES.items() if re.search(sign, cause)), "unreadable")) from error
    raise Refusal("channels" if len(block) > MAX_CHANNELS else "too_long")


@contextmanager
def _notices(*paths: Path | None) -> Iterator[list[Notice]]:
    """Collect what is logged about these files, which a visitor would otherwise never see."""
    notices: list[Notice] = []

    class Collector(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            name, _, message = record.getMessage().partition(": ")
            if name in map(str, paths):
                notices.append(Notice(message, getattr(record, "kind", None), getattr(record, "values", {})))

    logger, collector = logging.getLogger("valtiming"), Collector()
    logger.addHandler(collector)
    try:
        yield notices
    finally:
        logger.removeHandler(collector)


def score_sentence(detector: Detector, text: str) -> Decision:
    """From the words alone. It has no place in time."""
    if isinstance(text, str) and len(text) > MAX_CHARACTERS:
        raise Refusal("long_sentence")
    try:
        return detector.analyze(text=text).at(0, 0, 0)
    except ValTimingError as error:
        raise Refusal("no_words") from error
