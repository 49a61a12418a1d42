"""A visitor's recording, turned into all that the page needs. No audio is kept."""

import filecmp
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from valtiming.audio.channels import route
from valtiming.audio.decoding import read_blocks
from valtiming.audio.samples import SAMPLE_RATE, Samples, in_blocks
from valtiming.errors import ValTimingError
from valtiming.inference.decision import Decision
from valtiming.inference.detector import Detector
from valtiming.inference.output import FORMATS, render
from valtiming.inference.store import EXAMPLE
from valtiming.space.prosody import Prosody, measure
from valtiming.space.settings import MAX_CHANNELS, Refusal, Settings


@dataclass(frozen=True)
class Analysis:
    name: str
    seconds: float
    decisions: list[Decision]
    lanes: dict[int, Prosody]  # by channel
    took: float  # seconds, for reading and deciding
    synthetic: bool


def analyse(detector: Detector, settings: Settings, path: Path) -> Analysis:
    if not path.exists():
        raise Refusal("expired")
    started, synthetic = time.perf_counter(), filecmp.cmp(path, EXAMPLE, shallow=False)
    samples = _read(path, settings.max_minutes)
    decisions = detector.detect(samples, SAMPLE_RATE, silence=settings.silence)
    took = time.perf_counter() - started
    routing = route(in_blocks(samples))
    lanes = {
        channel: measure(voice, [decision for decision in decisions if decision.channel == channel])
        for channel, voice in zip(routing.channels, routing.voices(samples), strict=True)
    }
    return Analysis(path.name, samples.shape[1] / SAMPLE_RATE, decisions, lanes, took, synthetic)


def as_file(analysis: Analysis, decisions: Sequence[Decision], format: str) -> dict[str, str]:
    """The name and text of what `valtiming detect` would write."""
    # An ELAN file holds the recording's full path, and ours is no business of the visitor's.
    recording = f"/{analysis.name}" if format == "eaf" else analysis.name
    text = render(recording, decisions, format, seconds=analysis.seconds)
    return {"name": Path(analysis.name).stem + FORMATS[format], "text": text}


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
        raise Refusal("unreadable", name=path.name, cause=str(error).removeprefix(f"{path}: ")) from error
    raise Refusal("too_long", name=path.name, minutes=max_minutes, channels=MAX_CHANNELS)
