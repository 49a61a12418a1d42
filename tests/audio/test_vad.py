"""The VAD: Silero's own results, at any level, in any chunks, and for many streams at once."""

import numpy as np
import pytest
import silero_vad
import torch

from speech import RATE, monologue, silence, utterance, write
from valtiming.audio.channels import route
from valtiming.audio.utterances import Cutter, find_utterances
from valtiming.audio.vad import FRAME, Vad, silero

SPEECH = monologue(4)


def cutter(samples=SPEECH):
    return Cutter(route([np.atleast_2d(samples)]))


def spans(*parts):
    samples = np.concatenate(parts).astype(np.float32)[None]
    return [(start / RATE, end / RATE) for _, (start, end) in cutter().cut([samples])]


def framed(samples):
    return samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)


def test_our_layout_of_the_model_agrees_with_the_packages():
    streams = np.stack([framed(SPEECH), framed(SPEECH[::-1].copy())], axis=1)
    theirs = silero_vad.load_silero_vad(onnx=True)
    expected = np.array([theirs(torch.from_numpy(frames), RATE)[:, 0].numpy() for frames in streams])
    assert expected.min() < 0.1 and expected.max() > 0.9
    contexts = np.concatenate([0 * streams[:1], streams[:-1]])[..., -64:]
    state = np.zeros((1, 2, 128), np.float32)
    np.testing.assert_allclose(
        silero(np.concatenate([contexts, streams], axis=2), state, state)[0], expected, atol=1e-3
    )


@pytest.mark.parametrize(("peak_db", "subtype"), [(6, "FLOAT"), (-30, "PCM_16"), (-50, "PCM_16"), (-60, "PCM_24")])
def test_the_level_of_a_recording_moves_no_utterance(tmp_path, peak_db, subtype):
    path = write(tmp_path / "a.wav", SPEECH / np.abs(SPEECH).max() * 10 ** (peak_db / 20), subtype=subtype)
    found = [(segment.start, segment.end) for segment in find_utterances(path)]
    assert len(found) == 4
    np.testing.assert_allclose(found, spans(SPEECH), atol=0.1)


def test_quiet_speech_is_found_again_after_a_bang():
    bang = np.random.default_rng(0).uniform(-1, 1, RATE // 5)
    found = spans(bang, silence(29.8), SPEECH / 300)
    np.testing.assert_allclose(np.array(found) - 30, spans(SPEECH), atol=0.1)


@pytest.mark.parametrize("level", [1e-5, 1e-4, 1e-3])
@pytest.mark.parametrize("smoothing", [1, 8])
def test_faint_hiss_is_not_raised_into_speech(level, smoothing):
    hiss = np.convolve(np.random.default_rng(0).normal(0, level, 30 * RATE), np.ones(smoothing) / smoothing, "same")
    assert spans(hiss) == []
    hiss[3 * RATE : 3 * RATE + len(SPEECH)] += SPEECH
    assert len(spans(hiss)) == 4


def test_a_faint_echo_is_no_utterance_but_a_soft_voice_is():
    assert len(spans(utterance(0), silence(1), utterance(0) / 100, silence(1))) == 1
    assert len(spans(utterance(0), silence(1), utterance(1) / 15, silence(1))) == 2


def test_each_probability_depends_only_on_what_came_before():
    frames = framed(np.concatenate([SPEECH / 100, SPEECH, silence(12), SPEECH / 100]))
    whole, vad = Vad()(frames), Vad()
    cuts = np.unique(np.random.default_rng(0).integers(1, len(frames), 300))
    np.testing.assert_allclose(np.concatenate([vad(part) for part in np.split(frames, cuts)]), whole, atol=1e-4)


def test_utterances_do_not_depend_on_the_size_of_the_chunks():
    rng = np.random.default_rng(0)
    for recording in (SPEECH[None], SPEECH[None] / 200, np.stack([SPEECH, SPEECH[::-1]])):
        chunks = np.split(recording, np.sort(rng.integers(len(SPEECH), size=400)), axis=1)
        found = sorted(cutter(recording).cut(chunks))
        assert found == sorted(cutter(recording).cut([recording])) and len(found) >= 4
