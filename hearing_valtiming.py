"""The one rule for what a model hears of a clip. Hub remote code that needs only numpy, for ONNX users too."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

SAMPLE_RATE = 16_000
WINDOW_SAMPLES = 400  # 25 ms: what one frame hears, and so the shortest clip
MAX_WINDOW_SECONDS = 120.0
SOUND_RANGE = 1e-3  # in energy: whatever is within 30 dB of a clip's level is sound
SILENT_RANGE = 2e-4  # from trough to crest: six steps of 16-bit audio, which dither alone can reach
_ATTACK, _KNOCK = 640, 9600  # a knock is loudest within its first 40 ms, and is over in 0.6 s
_MOST_KNOCKS = 8


def is_silent(clip: np.ndarray) -> bool:
    return bool(np.ptp(clip) < SILENT_RANGE)


def sounds(clip: np.ndarray) -> list[tuple[int, int]]:
    """The stretches of a clip that hold sound. A sob or a sigh counts, but a knock does not.

    The clip is taken to lie in silence, so that adding silence to it changes nothing. A stretch can therefore reach up
    to 25 ms outside it.
    """
    first, last = _nonzero(clip)
    energy = _energy(clip[first:last])
    found = [[0, len(energy)]]
    for _ in range(1 + _MOST_KNOCKS):
        # The level is the highest that lasts for 100 ms. A click does not.
        held = np.minimum(energy[:-WINDOW_SAMPLES], energy[WINDOW_SAMPLES:])
        held = np.minimum(held[: -2 * WINDOW_SAMPLES], held[2 * WINDOW_SAMPLES :])
        if not held.any():
            break
        peak = int(held.argmax())
        edges = np.flatnonzero(np.diff(energy >= SOUND_RANGE * held[peak], prepend=False, append=False))
        stretches = edges.reshape(-1, 2)[edges[1::2] - edges[::2] > _ATTACK].tolist()
        kept = [[a, b] for a, b in stretches if b - a > _KNOCK or energy[a:b].argmax() > _ATTACK]
        found = kept or stretches or found
        loudest = next(([a, b] for a, b in stretches if a <= peak < b), None)
        if loudest is None or loudest in kept:
            break
        energy[slice(*loudest)] = 0  # a knock set the level, and may have hidden quiet speech
    return [(first + start + 1 - WINDOW_SAMPLES, first + end) for start, end in found]


def sound_edges(clip: np.ndarray) -> tuple[int, int]:
    found = sounds(clip)
    return found[0][0], found[-1][1]


def add_block(earlier: Any, sums: Any) -> Any:
    """The frame sums of a clip's earlier blocks, with one more block's. The rows that favour recent frames fade."""
    total = earlier + sums
    if sums.shape[-2] > 3:
        total[..., 3:, :] -= earlier[..., 3:, :] * sums[..., 3:4, :]
    return total


def _nonzero(clip: np.ndarray) -> tuple[int, int]:
    """Where the clip lies, within any zeros that pad it."""
    nonzero = clip != 0
    return int(nonzero.argmax()), len(clip) - int(nonzero[::-1].argmax())


def _energy(clip: np.ndarray) -> np.ndarray:
    """The variance of the 25 ms that end at each sample, which a DC offset does not change."""
    totals = np.zeros(len(clip) + 2 * WINDOW_SAMPLES - 1, complex)  # one pass adds up the samples and their squares
    inside = totals[WINDOW_SAMPLES:][: len(clip)]
    np.square(np.subtract(clip, clip.mean(), out=inside.real), out=inside.imag)
    np.cumsum(totals, out=totals)
    total = (totals.real[WINDOW_SAMPLES:] - totals.real[:-WINDOW_SAMPLES]).astype(np.float32)
    squares = (totals.imag[WINDOW_SAMPLES:] - totals.imag[:-WINDOW_SAMPLES]).astype(np.float32)
    return squares - total * total / WINDOW_SAMPLES


@dataclass(frozen=True)
class Hearing:
    """A model hears the last `window_seconds` of a clip; with `trim`, of the sound in it."""

    window_seconds: float
    trim: bool = True
    block_samples: int | None = None

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Hearing":
        return cls(config["window_seconds"], config["trim"], config.get("block_samples"))

    def span(self, clip: np.ndarray) -> tuple[int, int]:
        """Blocks are counted from where the sound begins, so that the place of a cut does not move them."""
        start, end = sound_edges(clip) if self.trim else (0, len(clip))
        excess = max(end - start - round(self.window_seconds * SAMPLE_RATE), 0)
        return start + excess + -excess % (self.block_samples or 1), end

    def crop(self, clip: np.ndarray) -> np.ndarray:
        start, end = self.span(clip)
        first, last = _nonzero(clip) if self.trim else (0, len(clip))
        if first <= start and end <= last:
            return clip[start:end].copy()
        heard = np.full(end - start, clip[first:last].mean(), clip.dtype)  # zeros would make a step of a DC offset
        inside = clip[max(start, first) : min(end, last)]
        heard[max(first - start, 0) :][: len(inside)] = inside
        return heard
