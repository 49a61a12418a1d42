"""The baseline that hears only pitch, loudness and speaking rate."""

from collections.abc import Sequence

import librosa
import numpy as np
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from tqdm import tqdm

from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.data_builders.schema import Row
from valtiming.train.data.cache import Cache
from valtiming.train.data.clips import clip_key, read_clips
from valtiming.train.evaluation.metrics import Flags, Floats

_SECONDS = 10  # of an utterance's end
_FRAME, _HOP = 512, 320
_SPOKEN = 25  # dB under the loudest frame
_ENDING = SAMPLE_RATE // 2 // _HOP  # frames

_measured: dict[str, list[float]] = {}  # each split, seed and fold asks about the same rows


def measure_rows(rows: Sequence[Row], cache: Cache | None = None) -> Floats:
    keys = list(map(clip_key, rows))
    new = [(key, row) for key, row in zip(keys, rows, strict=True) if key not in _measured]
    clips = read_clips((row for _, row in new), cache)
    for index, samples in tqdm(clips, "Prosody", len(new), disable=None, leave=False):
        _measured[new[index][0]] = measure(samples)
    return np.array([_measured[key] for key in keys])


def measure(samples: Samples) -> list[float]:
    """The level, spread, slope and last half second of pitch and of loudness, and onsets a second."""
    clip = np.pad(samples[-_SECONDS * SAMPLE_RATE :], _FRAME // 2)
    framing: dict = {"frame_length": _FRAME, "hop_length": _HOP, "center": False}
    loudness = librosa.amplitude_to_db(librosa.feature.rms(y=clip, **framing)[0], top_db=60)
    semitones = librosa.hz_to_midi(librosa.yin(clip, fmin=65, fmax=600, sr=SAMPLE_RATE, **framing))
    spoken = np.flatnonzero(loudness >= loudness.max() - _SPOKEN)
    rises = np.diff(loudness, prepend=loudness[0]).clip(0)
    onsets = librosa.onset.onset_detect(onset_envelope=rises, sr=SAMPLE_RATE, hop_length=_HOP)
    rate = len(onsets) * SAMPLE_RATE / _HOP / (np.ptp(spoken) + 1)
    return [*_contour(semitones[spoken]), *_contour(loudness[spoken]), rate]


def _contour(values: Floats) -> list[float]:
    low, middle, high = np.percentile(values, [10, 50, 90])
    slope = np.mean((values - middle) * np.linspace(-1, 1, len(values)))
    return [middle, high - low, slope, np.median(values[-_ENDING:]) - middle]


def regress(features: Floats, known: Flags, labels: Flags) -> Floats:
    if labels.all() or not labels.any():
        return np.full(len(features), labels.mean())
    standard = StandardScaler().fit(features[known]).transform(features)
    return LogisticRegression().fit(standard[known], labels).predict_proba(standard)[:, 1]
