"""The VAD that we carry, against the silero-vad package."""

import numpy as np
import silero_vad
import torch

from speech import RATE, monologue
from valtiming.audio.vad import FRAME, Vad


def test_our_vad_agrees_with_the_packages():
    samples = monologue(3)
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    frames = frames - frames.mean(axis=1, keepdims=True)
    theirs = silero_vad.load_silero_vad(onnx=True)
    expected = np.array([theirs(torch.from_numpy(frame), RATE).item() for frame in frames])
    assert expected.min() < 0.1 and expected.max() > 0.9
    np.testing.assert_allclose(Vad()(frames), expected, atol=1e-3)
