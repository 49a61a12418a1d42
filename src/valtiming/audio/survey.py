"""How a recording's channels stand to each other while someone speaks. Levels are in dB."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from valtiming.audio.samples import Samples
from valtiming.audio.vad import FRAME, Vad

LEAD_DB = 9.0  # a channel this much louder than another has a voice of its own
_MARGIN_DB = 12.0  # how far a pair's balance is kept from each speaker's usual lead, where there is room
_STRETCH = 4 * FRAME  # levels are compared over 128 ms
_ACTIVE_DB = 20.0  # stretches this far under a channel's loudest in a block are pauses
_RISE_DB = 10.0  # a channel that stays closer than this to its quietest holds a steady noise
_ENOUGH = 200  # stretches: 25 s of speech
_SHARE = 0.15  # of the speech, that a channel must lead in
_FEWEST = 5  # stretches that stand for a channel's loudest


@dataclass(frozen=True)
class Survey:
    """Each matrix is [channel, other channel], and each level is the first's less the other's."""

    signs: np.ndarray  # -1 for a channel in opposite phase
    balance: np.ndarray  # the level that divides one's speaker from the other's: 0 unless their gains differ
    distinct: np.ndarray  # whether the two carry different voices
    leakage: np.ndarray  # the usual level while the other leads; -inf if it never does
    settled: bool  # every voice leads often, so more audio would not change this


def survey(blocks: Iterable[Samples]) -> Survey:
    """Listen until the speakers are plain, or else to the end. Music and noise are left out, unless that is all."""
    products, vad = np.zeros(()), Vad()
    spoken, sounding = [], []
    recent: np.ndarray | None = None
    heard = 0
    for block in blocks:
        products = products + covariance(block)
        level = levels(block, _STRETCH)
        loudest, quietest = level.max(axis=1, initial=-np.inf), level.min(axis=1, initial=np.inf)
        active = level > np.maximum(loudest - _ACTIVE_DB, quietest + _RISE_DB)[:, None]
        stretches, kept = np.stack([level, active]), active.any(axis=0)
        if not heard:
            sounding.append(stretches[..., level.max(axis=0) > loudest.max() - _ACTIVE_DB])
        # Ordinary stereo is read to its end, so the VAD is spared the blocks that can tell nothing new.
        if kept.any() and (heard < _ENOUGH or np.ptp(level[:, kept], axis=0).max() > LEAD_DB):
            mixed = signs(products) @ block[:, : len(kept) * _STRETCH]
            kept &= vad(mixed.reshape(-1, FRAME)).reshape(len(kept), -1).mean(axis=1) > 0.5
        spoken.append(stretches[..., kept])
        heard += spoken[-1].shape[2]
        recent = spoken[-1] if recent is None else np.concatenate([recent[..., -2 * _ENOUGH :], spoken[-1]], axis=2)
        if heard >= _ENOUGH and kept.any() and (found := _compare(recent, products)).settled:
            return found
    return _compare(np.concatenate(spoken if heard else sounding, axis=2), products)


def covariance(block: Samples) -> np.ndarray:
    centred = block - block.mean(axis=1, keepdims=True) if block.size else block
    return centred @ centred.T


def signs(products: np.ndarray) -> Samples:
    """What to multiply each channel by before mixing, since opposite phases would cancel."""
    return np.where(products[products.diagonal().argmax()] < 0, -1, 1).astype(np.float32)


def levels(block: Samples, size: int) -> np.ndarray:
    """(channels, samples) -> (channels, whole stretches of `size`)"""
    pieces = block[:, : block.shape[1] // size * size].reshape(len(block), block.shape[1] // size, size)
    return decibels(pieces.var(axis=2))


def decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + 1e-12)


def _compare(stretches: np.ndarray, products: np.ndarray) -> Survey:
    level, active = stretches[0], stretches[1] > 0
    count = len(level)
    balance, distinct = np.zeros((count, count)), np.zeros((count, count), bool)
    for one, other in combinations(range(count), 2):
        pair = [one, other]
        gaps = level[one] - level[other]
        middle = _balance(gaps, level[pair], active[pair])
        gaps = gaps[active[pair].any(axis=0)] if active.any() else gaps
        distinct[pair, pair[::-1]] = apart = (np.abs(gaps - middle) > LEAD_DB).sum() > _SHARE * len(gaps)
        middle = middle if apart or not len(gaps) else np.median(gaps)
        balance[pair, pair[::-1]] = middle, -middle
    leakage, shares = np.full((count, count), -np.inf), []
    for source in range(count):
        if not (others := distinct[source]).any():
            continue
        gaps = level[others] - level[source]
        leads = (gaps < balance[others, source, None] - LEAD_DB).all(axis=0)
        shares.append(leads.mean())
        if leads.any():
            leakage[others, source] = np.median(gaps[:, leads], axis=1)
    return Survey(signs(products), balance, distinct, leakage, len(shares) == count and min(shares) >= _SHARE)


def _balance(gaps: np.ndarray, level: np.ndarray, active: np.ndarray) -> float:
    """Whatever the gains, a microphone's own speaker is among the loudest things that it hears, and there the gap is
    most in its favour. The balance lies between the two such gaps, as near to 0 as it can. If they are much alike,
    both microphones hear one voice.
    """
    loudest = max(len(gaps) // 8, _FEWEST)
    if active.sum(axis=1).min() < _FEWEST:
        return 0.0
    first, second = (gaps[on][np.argsort(own[on])[-loudest:]] for own, on in zip(level, active, strict=True))
    high, low = np.quantile(first, 0.8), np.quantile(second, 0.2)
    margin = min((high - low) / 2, _MARGIN_DB)
    return float(np.clip(0, low + margin, high - margin)) if margin > LEAD_DB else 0.0
