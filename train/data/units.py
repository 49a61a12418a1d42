"""The pseudo-targets of section 2.2: k-means clusters of MFCC frames."""

from collections.abc import Sequence

import numpy as np

from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.encoders_valtiming import FRAME_SAMPLES
from valtiming.errors import ValTimingError
from valtiming.hearing_valtiming import WINDOW_SAMPLES
from valtiming.train.data.cache import Cache, key_of
from valtiming.train.data.clips import Example


def mfcc(samples: Samples) -> Samples:
    """(frames, 39): 13 coefficients with two orders of deltas. Frame `t` covers the samples of HuBERT's frame `t`."""
    import librosa

    samples = (samples - samples.mean()) / (
        samples.std() + 1e-7
    )  # the encoder cannot hear gain, so nor may its targets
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


def fit_centroids(examples: Sequence[Example], cache: Cache, units: int, frames: int, seed: int) -> np.ndarray:
    """Cluster about `frames` frames, an equal share of each clip's."""
    from sklearn.cluster import MiniBatchKMeans

    rng = np.random.default_rng(seed)
    share = frames * FRAME_SAMPLES / sum(example.samples - WINDOW_SAMPLES + 1 for example in examples)
    features = (_cached_mfcc(example, cache) for example in examples)
    sample = np.concatenate([rng.permutation(clip)[: int(np.ceil(share * len(clip)))].copy() for clip in features])
    if len(sample) < units:
        raise ValTimingError(f"paralinguistic: {len(sample)} frames of training audio are too few for {units} units")
    kmeans = MiniBatchKMeans(units, batch_size=10_000, n_init=3, random_state=seed)
    return kmeans.fit(rng.permutation(sample)[:frames]).cluster_centers_


def units_of(example: Example, cache: Cache, centroids: np.ndarray, frames: int) -> np.ndarray:
    """The nearest centroid for each of the encoder's `frames`. Whisper pads, and so has a frame or two more."""
    distances = np.square(centroids).sum(1) - 2 * _cached_mfcc(example, cache) @ centroids.T
    return distances.argmin(1).take(np.arange(frames), mode="clip")


def _cached_mfcc(example: Example, cache: Cache) -> np.ndarray:
    return cache.get(key_of(example.key, "mfcc"), lambda: mfcc(cache.read(example.key)))
