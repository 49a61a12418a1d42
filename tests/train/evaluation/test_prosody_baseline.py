import numpy as np
import pytest

from speech import RATE, write
from valtiming.data_builders.schema import Row
from valtiming.train.evaluation.baselines import fit_baselines
from valtiming.train.evaluation.prosody import measure


def voice(pitch=150.0, loudness=0.1, rate=3.0):
    """Two seconds of syllables."""
    time = np.arange(2 * RATE) / RATE
    return (loudness * np.sin(np.pi * rate * time) ** 2 * np.sin(2 * np.pi * pitch * time)).astype(np.float32)


@pytest.mark.parametrize("cue", [{"pitch": 220}, {"loudness": 0.3}, {"rate": 6}], ids=str)
def test_each_cue_is_learned_from_the_training_rows(tmp_path, cue):
    def row(name, label, cued):
        rng = np.random.default_rng(name)
        settings = {"pitch": 150, "loudness": 0.1, "rate": 3, **(cue if cued else {})}
        samples = voice(**{key: value * rng.uniform(0.95, 1.05) for key, value in settings.items()})
        return Row(str(write(tmp_path / f"{name}.wav", samples)), "", label=label)

    training = [row(n, n % 2, n % 2) for n in range(30)]
    test = [row(n, 0, n % 2) for n in range(30, 50)]
    assert np.mean(fit_baselines(test, training)["prosody"].validate == np.arange(20) % 2) >= 0.9


@pytest.mark.parametrize("samples", [np.zeros(RATE, np.float32), voice()[500:501]], ids=["silence", "one sample"])
def test_any_clip_can_be_measured(samples):
    assert np.isfinite(measure(samples)).all()
