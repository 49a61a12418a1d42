"""The same speech gets the same answer, whichever way it comes in and wherever it was cut."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch

import valtiming
from speech import EMOTIONS, RATE, monologue, silence, utterance
from tiny import tiny_model
from valtiming import Segment
from valtiming.hearing_valtiming import Hearing, sound_edges
from valtiming.inference.backends import load_torch_model

REMOTE = """
import json, sys
sys.modules["valtiming"] = None
import numpy as np
from transformers import pipeline
clips = list(np.load(sys.argv[1]).values())
pipelines = [pipeline("audio-classification", folder, trust_remote_code=True) for folder in sys.argv[2:]]
print(json.dumps([classify(clips, batch_size=3) for classify in pipelines]))
"""
RNG = np.random.default_rng(0)


def hiss(seconds, level=1e-4):
    return RNG.normal(0, level, int(seconds * RATE)).astype(np.float32)


def sigh(seconds=0.25):
    """Breath noise, about 20 dB under the loudest of the speech."""
    return hiss(seconds, 0.02) * np.hanning(int(seconds * RATE)).astype(np.float32)


CLIPS = [np.concatenate([hiss(RNG.uniform(0, 2)), utterance(i), silence(RNG.uniform(0, 2))]) for i in range(6)]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """A compact and a full model, each with a threshold that divides CLIPS and is not 0.5."""
    folders = {}
    for kind, names in (("whisper", ["compact"]), ("hubert-layer", ["emotion", "paralinguistic"])):
        model = tiny_model(kind, names, window_seconds=2.0, emotions=list(EMOTIONS))
        with torch.no_grad():
            scores = [model(torch.from_numpy(clip)[None]).logits.softmax(-1)[0, 1].item() for clip in CLIPS]
        model.config.threshold = float(np.median(scores))
        folders[kind] = tmp_path_factory.mktemp(kind)
        model.save_pretrained(folders[kind])
    return folders


@pytest.fixture(scope="module", params=["whisper", "hubert-layer", "starter"])
def detector(request, folders):
    return valtiming.load(folders.get(request.param))


def test_the_pipeline_gives_the_detectors_answers(folders, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_MODULES_CACHE", str(tmp_path / "modules"))
    np.savez(tmp_path / "clips.npz", *CLIPS, silence(2))
    command = [sys.executable, "-c", REMOTE, tmp_path / "clips.npz", *folders.values()]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    against_the_odds = 0
    for folder, (*answers, silent) in zip(folders.values(), json.loads(result.stdout), strict=True):
        detector = valtiming.load(folder)
        assert silent[0]["label"] == "non-validate" and silent[0]["score"] > 0.999
        for clip, answer in zip(CLIPS, answers, strict=True):
            reading = detector.analyze(clip, RATE)
            assert {a["label"]: a["score"] for a in answer}["validate"] == pytest.approx(reading.probability, abs=1e-3)
            assert (answer[0]["label"] == "validate") == (reading.probability >= detector.threshold)
            assert answer[0]["emotion"] == reading.emotion
            assert answer[0]["emotions"] == pytest.approx(reading.emotions, abs=1e-3)
            against_the_odds += answer[0]["score"] < 0.5
    assert against_the_odds


@pytest.mark.parametrize("clip", [silence(2), hiss(2, 1e-5), silence(1) + 0.2], ids=["zeros", "dither", "offset"])
def test_silence_is_never_validate(folders, clip):
    model = load_torch_model(folders["whisper"])
    model.config.threshold = 0.0
    output = model(torch.from_numpy(clip)[None])
    assert not output.validate.item() and output.logits.softmax(-1)[0, 1] < 1e-6


@pytest.mark.parametrize("milliseconds", [1, 4, 8, 24, 64, 5000])
def test_silence_around_a_clip_changes_nothing(detector, milliseconds):
    clip, gap = utterance(3)[4000:-4000], silence(milliseconds / 1000)  # cut in the middle of a word
    assert detector.analyze(np.concatenate([gap, clip, gap]), RATE) == detector.analyze(clip, RATE)


def test_detect_its_own_spans_and_score_agree(detector):
    speech = monologue(4)
    decisions = detector.detect(speech, RATE)
    again = detector.detect(speech, RATE, segments=[Segment(0, d.start, d.end) for d in decisions])
    assert len(decisions) == 4 and again == decisions
    expected = [detector.score(utterance(i), RATE) for i in range(4)]
    assert [decision.probability for decision in decisions] == pytest.approx(expected, abs=0.02)


def test_a_sigh_at_the_edge_is_heard(detector):
    words = utterance(0)
    words = words[max(sound_edges(words)[0], 0) :]
    clip = np.concatenate([silence(1), sigh(), words, silence(1)])
    assert RATE < sound_edges(clip)[0] < 1.1 * RATE
    (decision,) = detector.detect(clip, RATE)
    assert decision.start < 1.1
    assert decision.probability == detector.score(clip, RATE) != detector.score(words, RATE)


@pytest.mark.parametrize("decay", [0.001, 0.03, 0.06], ids=["click", "bang", "door"])
@pytest.mark.parametrize("place", [0.5, -1], ids=["before", "after"])
def test_a_knock_beside_quiet_speech_changes_nothing(detector, decay, place):
    words = utterance(0)
    quiet = np.concatenate([hiss(1.5, 1e-5), words * (0.02 / np.abs(words).max()), hiss(1.5, 1e-5)])
    knocked = quiet.copy()
    knocked[int(place * RATE) :][: RATE // 2] += hiss(0.5, 0.3) * np.exp(-np.arange(RATE // 2) / RATE / decay)
    assert detector.score(knocked, RATE) == pytest.approx(detector.score(quiet, RATE), abs=1e-4)


def test_a_click_within_quiet_speech_trims_none_of_it():
    quiet = 0.02 * CLIPS[0]
    clicked = quiet.copy()
    clicked[sum(sound_edges(quiet)) // 2] = 1
    assert sound_edges(clicked) == pytest.approx(sound_edges(quiet), abs=160)


@pytest.mark.parametrize("clip", [CLIPS[0], utterance(3)[4000:-4000]], ids=["in silence", "cut in a word"])
def test_a_dc_offset_changes_nothing(detector, clip):
    shifted = np.pad(clip + np.float32(0.05), RATE)  # as a line that is muted before and after
    assert sound_edges(shifted) == pytest.approx(np.add(sound_edges(clip), RATE), abs=1)
    assert detector.score(shifted, RATE) == pytest.approx(detector.score(clip, RATE), abs=0.01)


@pytest.mark.parametrize("length", [1, 100, 900])
def test_the_briefest_sound_still_fills_a_frame(length):
    assert len(Hearing(6).crop(np.pad(hiss(1, 0.1)[:length], RATE))) >= 400


def test_sound_beyond_a_silence_does_not_widen_an_utterance(detector):
    words = utterance(0)
    words = words[max(sound_edges(words)[0], 0) :]
    (decision,) = detector.detect(np.concatenate([silence(1), sigh(), silence(0.45), words, silence(1)]), RATE)
    assert decision.start > 1.55


def test_steady_noise_does_not_widen_an_utterance(detector):
    speech = np.concatenate([silence(2), utterance(3), silence(2)])
    (clean,), (noisy,) = (detector.detect(clip, RATE) for clip in (speech, speech + hiss(9, 0.015)[: len(speech)]))
    assert (noisy.start, noisy.end) == pytest.approx((clean.start, clean.end), abs=0.15)


def test_the_window_drops_whole_blocks_and_an_untrimmed_model_keeps_silence():
    clip = np.concatenate([silence(1), np.resize(np.float32([1, -1]), 40_000), silence(1)])
    whole = Hearing(10).crop(clip)
    assert len(whole) == 40_000 + 2 * 399
    np.testing.assert_array_equal(Hearing(2, True, 8000).crop(clip), whole[16_000:])
    np.testing.assert_array_equal(Hearing(10, False).crop(clip), clip)


def test_emotions_and_the_embedding_are_the_models(folders, model_dir):
    reading = valtiming.load(folders["whisper"]).analyze(CLIPS[0], RATE)
    with torch.no_grad():
        output = load_torch_model(folders["whisper"])(torch.from_numpy(CLIPS[0])[None])
    assert list(reading.emotions) == list(EMOTIONS)
    np.testing.assert_allclose(list(reading.emotions.values()), output.emotion_logits.softmax(-1)[0], atol=1e-5)
    np.testing.assert_allclose(reading.embedding, output.embedding[0], atol=1e-5)
    headless = valtiming.load(model_dir).detect(CLIPS[0], RATE)[0]
    assert headless.emotion is headless.emotions is None
