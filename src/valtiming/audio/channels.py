"""Which voices a recording's channels carry: one to a channel, or the same in all."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from valtiming.audio.samples import Samples
from valtiming.audio.vad import FRAME
from valtiming.errors import ValTimingError

Channel = int | str  # an index, or one of CHANNEL_MODES
CHANNEL_MODES = ("auto", "mix", "separate")

_STRETCH = 4 * FRAME  # levels are compared over 128 ms
_LEAD_DB = 9.0  # a channel this much louder than the rest has a voice of its own
_ACTIVE_DB = 20.0  # stretches this far under a block's loudest are pauses
_FLOOR_DB = -65.0
_ENOUGH = 200  # stretches: 25 s of speech
_ECHO_DB = 8.0  # how far cross-talk strays above its usual level
_DECAY_DB = 2.0  # a frame: how fast an echo dies away


@dataclass(frozen=True)
class Routing:
    """How channels become voices."""

    channels: tuple[int, ...]  # each voice's channel number in the decisions
    weights: Samples  # (voices, channels)
    leakage: Samples | None = None  # [voice, other channel]: the usual level of cross-talk, in dB under its source

    def voices(self, block: Samples) -> Samples:
        return block if len(block) == 1 else self.weights @ block


def route(blocks: Iterable[Samples], channel: Channel = "auto") -> Routing:
    """Listen to as many blocks as it takes to settle how the recording is to be heard."""
    blocks = iter(blocks)
    first = next(blocks)
    count = len(first)
    if channel not in (*CHANNEL_MODES, *range(count)):
        raise ValTimingError(
            f"no channel {channel!r}: the audio has {count}, counted from 0 (or choose {', '.join(CHANNEL_MODES)})"
        )
    if count == 1:
        return Routing((0,), np.ones((1, 1), np.float32))
    levels, products = _survey(chain([first], blocks))
    leaders = _leaders(levels)
    if channel == "mix" or (channel == "auto" and (leaders >= 0).sum() <= 0.15 * len(leaders)):
        signs = np.where(products[products.diagonal().argmax()] < 0, -1, 1)  # opposite phases would cancel
        return Routing((0,), (signs / count).astype(np.float32)[None])
    leakage = np.full((count, count), -np.inf, np.float32)
    for source in np.unique(leaders[leaders >= 0]):
        others = np.arange(count) != source
        heard = levels[:, leaders == source]
        leakage[others, source] = np.median(heard[others] - heard[source], axis=1)
    chosen = list(range(count)) if isinstance(channel, str) else [int(channel)]
    return Routing(tuple(chosen), np.eye(count, dtype=np.float32)[chosen], leakage[chosen])


def mono(samples: Samples) -> Samples:
    """One utterance in several channels, as one."""
    return samples[0] if len(samples) == 1 else route([samples], "mix").voices(samples)[0]


class CrossTalk:
    """Finds the frames in which a voice's channel holds no more than the other channels leak into it."""

    def __init__(self, routing: Routing) -> None:
        self._routing = routing
        self._held = np.full((routing.weights.shape[1], 1), -np.inf)

    def __call__(self, block: Samples) -> np.ndarray:
        """(channels, whole frames of samples) -> (voices, frames) of bool"""
        if self._routing.leakage is None:
            return np.zeros((len(self._routing.channels), block.shape[1] // FRAME), bool)
        levels = _levels(block, FRAME)
        ramp = _DECAY_DB * np.arange(levels.shape[1] + 1)
        held = (np.maximum.accumulate(np.concatenate([self._held, levels], axis=1) + ramp, axis=1) - ramp)[:, 1:]
        self._held = held[:, -1:]
        ceiling = np.minimum(self._routing.leakage + _ECHO_DB, -_LEAD_DB / 2)
        return held[list(self._routing.channels)] < (ceiling[..., None] + held).max(axis=1)


def _survey(blocks: Iterable[Samples]) -> tuple[np.ndarray, np.ndarray]:
    """The channels' levels in each stretch that holds sound, and their covariance."""
    levels, products = [], np.zeros(())
    heard = 0
    for block in blocks:
        centred = block - block.mean(axis=1, keepdims=True) if block.size else block
        products = products + centred @ centred.T
        level = _levels(block, _STRETCH)
        loudest = level.max(axis=0)
        levels.append(level[:, loudest > max(loudest.max(initial=-np.inf) - _ACTIVE_DB, _FLOOR_DB)])
        heard += levels[-1].shape[1]
        if heard >= _ENOUGH and len(levels) & (len(levels) - 1) == 0:  # at doubling intervals, to stay linear
            leads = np.bincount(_leaders(np.concatenate(levels, axis=1)) + 1, minlength=len(block) + 1)
            if leads[1:].min() >= 0.15 * heard:  # plainly a dialogue: the rest cannot change that
                break
    return np.concatenate(levels, axis=1), products


def _leaders(levels: np.ndarray) -> np.ndarray:
    """For each stretch, the channel that stands out, or -1."""
    runner_up, loudest = np.sort(levels, axis=0)[-2:]
    return np.where(loudest - runner_up > _LEAD_DB, levels.argmax(axis=0), -1)


def _levels(block: Samples, size: int) -> np.ndarray:
    count = block.shape[1] // size
    pieces = np.ascontiguousarray(block[:, : count * size]).reshape(len(block), count, size)
    return 10 * np.log10(pieces.var(axis=2) + 1e-12)
