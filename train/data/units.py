"""The pseudo-targets of section 2.2: k-means clusters of MFCC frames."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.encoders_valtiming import FRAME_SAMPLES
from valtiming.errors import ValTimingError
from valtiming.hearing_valtiming import WINDOW_SAMPLES
from valtiming.train.data.cache import Cache, key_of
from valtiming.train.data.clips import Each, Example


def mfcc(samples: Samples) -> Samples:
    """(frames, 39): 13 coefficients with two orders of deltas. Frame `t` covers the samples of HuBERT's frame `t`."""
    import librosa

    # The encoder cannot hear gain, so nor may its targets.
    samples = (samples - samples.mean()) / (samples.std() + 1e-7)
    static = librosa.feature.mfcc(
        y=samples,
        sr=SAMPLE_RATE,
        n_mfcc=13,
        n_mels=40,
        n_fft=WINDOW_SAMPLES,
        hop_length=FRAME_SAMPLES // 2,
        center=False,
    )
    deltas = [librosa.feature.delta(static, width=5, order=order, mode="nearest") for order in (1, 2)]
    return np.concatenate([static, *deltas]).T[::2].astype(np.float32)


def sample_frames(examples: Sequence[Example], cache: Cache, frames: int, seed: int, each: Each) -> np.ndarray:
    """At most `frames` MFCC frames, an equal share of each clip's."""
    share = frames * FRAME_SAMPLES / sum(example.samples - WINDOW_SAMPLES + 1 for example in examples)
    clips = each(partial(_some_frames, cache, share, seed), list(enumerate(examples)), "MFCCs")
    return np.random.default_rng(seed).permutation(np.concatenate(clips))[:frames]


def fit_centroids(sample: np.ndarray, units: int, seed: int) -> np.ndarray:
    from sklearn.cluster import MiniBatchKMeans

    if len(sample) < units:
        raise ValTimingError(f"paralinguistic: {len(sample)} frames of training audio are too few for {units} units")
    return MiniBatchKMeans(units, batch_size=10_000, n_init=3, random_state=seed).fit(sample).cluster_centers_


def units_of(cache: Cache, centroids: np.ndarray, example: Example) -> np.ndarray:
    """The nearest centroid for each frame, in the smallest type that holds it: a corpus's units stay in memory."""
    distances = np.square(centroids).sum(1) - 2 * _cached_mfcc(example, cache) @ centroids.T
    return distances.argmin(1).astype(np.min_scalar_type(len(centroids)))


def _some_frames(cache: Cache, share: float, seed: int, numbered: tuple[int, Example]) -> np.ndarray:
    clip = _cached_mfcc(numbered[1], cache)
    return np.random.default_rng([seed, numbered[0]]).permutation(clip)[: int(np.ceil(share * len(clip)))].copy()


def _cached_mfcc(example: Example, cache: Cache) -> np.ndarray:
    return cache.get(key_of(example.key, "mfcc"), lambda: mfcc(cache.read(example.key)))
