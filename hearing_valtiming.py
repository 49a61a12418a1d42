"""The one rule for what a model hears of a clip. Hub remote code that needs only numpy, for ONNX users too."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

SAMPLE_RATE = 16_000
WINDOW_SAMPLES = 400  # 25 ms: what one frame hears, and so the shortest clip
MAX_WINDOW_SECONDS = 120.0
SOUND_RANGE = 1e-3  # in energy: whatever is within 30 dB of a clip's loudest moment is sound
SILENT_RANGE = 2e-4  # from trough to crest: six steps of 16-bit audio, which dither alone can reach


def is_silent(clip: np.ndarray) -> bool:
    return bool(np.ptp(clip) < SILENT_RANGE)


def sound_edges(clip: np.ndarray, least: float = SOUND_RANGE) -> tuple[int, int]:
    """From the first 25 ms that hold sound to the last. Words are not asked for, so a sob or a sigh counts.

    The clip is taken to lie in silence, so that adding silence to it changes nothing. The edges can therefore fall up
    to 25 ms outside it.
    """
    totals = np.zeros(len(clip) + 2 * WINDOW_SAMPLES - 1)
    np.square(clip, out=totals[WINDOW_SAMPLES:][: len(clip)])
    np.cumsum(totals, out=totals)
    energy = totals[WINDOW_SAMPLES:] - totals[:-WINDOW_SAMPLES]  # of the 25 ms that end at each sample
    sounding = energy >= least * energy.max()
    return int(sounding.argmax()) + 1 - WINDOW_SAMPLES, len(sounding) - int(sounding[::-1].argmax())


@dataclass(frozen=True)
class Hearing:
    """A model hears the last `window_seconds` of a clip; with `trim`, of the sound in it."""

    window_seconds: float
    trim: bool = True
    block_samples: int | None = None

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Hearing":
        return cls(config["window_seconds"], config["trim"], config.get("block_samples"))

    def crop(self, clip: np.ndarray) -> np.ndarray:
        """Blocks are counted from where the sound begins, so that the place of a cut does not move them."""
        start, end = sound_edges(clip) if self.trim else (0, len(clip))
        excess = max(end - start - round(self.window_seconds * SAMPLE_RATE), 0)
        start += excess + -excess % (self.block_samples or 1)
        heard = np.zeros(end - start, clip.dtype)
        inside = clip[max(start, 0) : end]
        heard[max(-start, 0) :][: len(inside)] = inside
        return heard
