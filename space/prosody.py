"""One voice's waveform, pitch and loudness, for drawing. The model does not use them."""

from collections.abc import Sequence
from dataclasses import dataclass

import librosa
import numpy as np

from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.inference.decision import Decision

_FRAME = 512  # two periods of the lowest pitch
_LOWEST, _HIGHEST = 65.0, 600.0  # Hz
_VOICED = 0.6  # the least correlation of a frame with itself one period later
_MOST_STEPS = 3000


@dataclass(frozen=True)
class Prosody:
    """Values at equal steps from the recording's start to its end."""

    peaks: Samples
    pitch: Samples  # Hz; NaN outside voiced speech
    loudness: Samples  # dB under full scale


def measure(voice: Samples, utterances: Sequence[Decision]) -> Prosody:
    hop = max(_FRAME // 2, len(voice) // _MOST_STEPS)
    frames = librosa.util.frame(np.pad(voice, _FRAME // 2), frame_length=_FRAME, hop_length=hop, axis=0)
    times = np.arange(len(frames)) * hop / SAMPLE_RATE
    spoken = np.zeros(len(frames), bool)
    for utterance in utterances:
        spoken |= (utterance.start <= times) & (times <= utterance.end)
    pitch = np.full(len(frames), np.nan, np.float32)
    if spoken.any():
        pitch[spoken] = _pitch(frames[spoken])
    rms = librosa.feature.rms(y=voice, frame_length=_FRAME, hop_length=hop)[0]
    peaks = np.maximum.reduceat(np.abs(voice), np.arange(0, len(voice), hop))
    return Prosody(peaks, pitch, librosa.amplitude_to_db(rms, top_db=None))


def _pitch(frames: Samples) -> Samples:
    """YIN, which names a pitch even for noise; pYIN would not, but is far slower."""
    hertz = librosa.yin(frames, fmin=_LOWEST, fmax=_HIGHEST, sr=SAMPLE_RATE, frame_length=_FRAME, center=False)[:, 0]
    frames = frames - frames.mean(axis=1, keepdims=True)
    now = frames[:, : _FRAME // 2]
    later = np.take_along_axis(frames, (SAMPLE_RATE / hertz).round().astype(int)[:, None] + np.arange(_FRAME // 2), 1)
    voiced = (now * later).sum(axis=1) > _VOICED * np.linalg.norm(now, axis=1) * np.linalg.norm(later, axis=1)
    return np.where(voiced, hertz, np.nan)
