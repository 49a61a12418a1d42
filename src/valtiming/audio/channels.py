"""Which voices a recording's channels carry: one to a channel, or the same in all."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain

import numpy as np

from valtiming.audio.samples import Samples
from valtiming.audio.survey import LEAD_DB, covariance, decibels, signs, survey
from valtiming.audio.vad import FRAME
from valtiming.errors import ValTimingError

Channel = int | str  # an index, or one of CHANNEL_MODES
CHANNEL_MODES = ("auto", "mix", "separate")

_ECHO_DB = 8.0  # how far cross-talk strays above its usual level
_DECAY_DB = 2.0  # a frame: how fast an echo dies away
_ALIKE = 0.9  # two channels that correlate this well hold one sound


@dataclass(frozen=True)
class Routing:
    """How channels become voices. The levels are [voice, other channel]: the voice's less the other's, in dB."""

    channels: tuple[int, ...]  # each voice's channel number in the decisions
    weights: Samples  # (voices, channels)
    leakage: Samples | None = None  # under this level, the voice holds only the other's cross-talk
    shared: Samples | None = None  # under this level, a sound that is the same in both is the other's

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
    if channel == "mix":
        return _mixed(signs(sum(map(covariance, blocks), covariance(first))))
    found = survey(chain([first], blocks))
    if channel == "auto" and not found.distinct.any():
        return _mixed(found.signs)
    # A sound that two channels hold about equally goes to the first of them.
    order = np.arange(count)
    shared = found.balance + np.sign(order[:, None] - order) * LEAD_DB / 2
    leakage = np.minimum(found.leakage + _ECHO_DB, found.balance - LEAD_DB / 2)
    if channel == "auto":  # and so does all of a voice that has two channels, as in a stereo track
        leakage = np.where(found.distinct | np.eye(count, dtype=bool), leakage, shared)
    shared = np.where(found.distinct, shared, -np.inf)
    chosen = list(range(count)) if isinstance(channel, str) else [int(channel)]
    return Routing(tuple(chosen), np.eye(count, dtype=np.float32)[chosen], leakage[chosen], shared[chosen])


def _mixed(phases: Samples) -> Routing:
    return Routing((0,), phases[None] / np.float32(len(phases)))


def mono(samples: Samples) -> Samples:
    """One utterance in several channels, as one."""
    return samples[0] if len(samples) == 1 else route([samples], "mix").voices(samples)[0]


class CrossTalk:
    """Finds the frames in which a voice's channel holds only what belongs to another."""

    def __init__(self, routing: Routing) -> None:
        self._routing = routing
        self._held = np.full((routing.weights.shape[1], 1), -np.inf)

    def __call__(self, block: Samples) -> np.ndarray:
        """(channels, whole frames of samples) -> (voices, frames) of bool"""
        voices, leakage, shared = list(self._routing.channels), self._routing.leakage, self._routing.shared
        if leakage is None or shared is None:
            return np.zeros((len(voices), block.shape[1] // FRAME), bool)
        frames = block.reshape(len(block), -1, FRAME)
        frames = frames - frames.mean(axis=2, keepdims=True)
        powers = np.vecdot(frames, frames).astype(np.float64)
        ramp = _DECAY_DB * np.arange(powers.shape[1] + 1)
        levels = np.concatenate([self._held, decibels(powers / FRAME)], axis=1)
        held = (np.maximum.accumulate(levels + ramp, axis=1) - ramp)[:, 1:]
        self._held = held[:, -1:]
        alike = np.vecdot(frames[voices, None], frames) ** 2 > _ALIKE**2 * powers[voices, None] * powers
        ceiling = np.where(alike, np.maximum(shared, leakage)[..., None], leakage[..., None])
        return held[voices] < (ceiling + held).max(axis=1)
