"""The part of an utterance that a model hears. Files, streams and training share it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from valtiming.audio.channels import route
from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.audio.utterances import Cutter
from valtiming.errors import ValTimingError

MIN_SAMPLES = 400  # 25 ms: one frame of an encoder
MAX_WINDOW_SECONDS = 120.0  # the most that any model hears of one utterance


@dataclass(frozen=True)
class Hearing:
    """What part of an utterance a model hears."""

    window_seconds: float
    trim: bool = True
    block_samples: int | None = None

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Hearing":
        return cls(config["window_seconds"], config["trim"], config.get("block_samples"))

    def window_start(self, start: int, end: int) -> int:
        """Where the heard part begins. Blocks are counted from the utterance's start, as a live stream must."""
        excess = max(end - start - round(self.window_seconds * SAMPLE_RATE), 0)
        return start + excess + -excess % (self.block_samples or 1)

    def crop(self, clip: Samples) -> Samples:
        if len(clip) < MIN_SAMPLES:
            raise ValTimingError(f"the clip is too short: {len(clip)} samples at 16 kHz, where {MIN_SAMPLES} is least")
        if clip.min() == clip.max():
            raise ValTimingError("the clip is silent")
        if self.trim:
            clip = trim(clip)
        return clip[self.window_start(0, len(clip)) :]


def trim(clip: Samples) -> Samples:
    """From the first speech to the last. A clip in which the VAD finds none, a sob for one, is kept."""
    # Neither digital silence around the clip nor its gain should move the cut.
    sounding = clip != 0
    first, last = int(sounding.argmax()), len(clip) - int(sounding[::-1].argmax())
    if last - first >= MIN_SAMPLES:
        clip = clip[first:last]
    spans = [span for _, span in Cutter(route([clip[None]])).cut([clip[None] / max(float(np.ptp(clip)), 1e-6)])]
    return clip[spans[0][0] : spans[-1][1]] if spans else clip
