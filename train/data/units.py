"""The pseudo-targets of section 2.2: k-means clusters of MFCC frames."""

from collections.abc import Sequence

import numpy as np

from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.data_builders.schema import Row
from valtiming.encoders_valtiming import FRAME_SAMPLES
from valtiming.hearing_valtiming import WINDOW_SAMPLES
from valtiming.train.data.cache import key_of
from valtiming.train.data.clips import ClipReader
from valtiming.train.data.processes import map_across_processes, on_main_process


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


def fit_centroids(rows: Sequence[Row], reader: ClipReader, units: int, frames: int, seed: int) -> np.ndarray:
    """k-means on at most `frames` MFCC frames, an equal share of each clip's."""
    from sklearn.cluster import MiniBatchKMeans

    share = 1.1 * frames * FRAME_SAMPLES / SAMPLE_RATE / sum(row.seconds for row in rows)  # cropping takes some

    def some_frames(index: int) -> np.ndarray:
        clip = _cached_mfcc(rows[index], reader)
        return np.random.default_rng([seed, index]).permutation(clip)[: int(np.ceil(share * len(clip)))].copy()

    clips = map_across_processes(some_frames, range(len(rows)), "MFCCs")
    sample = np.random.default_rng(seed).permutation(np.concatenate(clips))[:frames]
    kmeans = MiniBatchKMeans(units, batch_size=10_000, n_init=3, random_state=seed)
    return on_main_process(lambda: kmeans.fit(sample).cluster_centers_)


def units_of(row: Row, reader: ClipReader, centroids: np.ndarray) -> np.ndarray:
    """The nearest centroid for each frame."""
    return (np.square(centroids).sum(1) - 2 * _cached_mfcc(row, reader) @ centroids.T).argmin(1)


def _cached_mfcc(row: Row, reader: ClipReader) -> np.ndarray:
    return reader.cache.get(key_of(reader.key(row), "mfcc"), lambda: mfcc(reader(row)))
