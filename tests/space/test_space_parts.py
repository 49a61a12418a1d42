import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from string import Formatter

import numpy as np
import pytest

import valtiming
from speech import DIALOGUE, RATE, monologue, silence, utterance, write
from valtiming import Decision
from valtiming.inference import output as formats
from valtiming.space import live
from valtiming.space.analysis import analyse, as_file
from valtiming.space.live import LiveStreams
from valtiming.space.prosody import measure
from valtiming.space.settings import MAX_STREAMS, Refusal, Settings
from valtiming.space.views import WORDS, render


@pytest.fixture(scope="module")
def detector(model_dir):
    return valtiming.load(model_dir, threads=1)


@pytest.fixture(scope="module")
def dialogue(detector):
    return analyse(detector, Settings(), DIALOGUE)


def pcm(samples):
    return (samples * 32767).astype("<i2")


def test_the_page_decides_as_detect_does(detector, dialogue):
    assert dialogue.decisions == detector.detect(DIALOGUE)
    assert list(dialogue.lanes) == [0, 1]


@pytest.mark.parametrize("format", formats.FORMATS)
def test_downloads_are_detects_and_name_no_folder(dialogue, format):
    file = as_file(dialogue, dialogue.decisions, format)
    assert file["name"] == f"dialogue{formats.FORMATS[format]}"
    assert str(Path.cwd()) not in file["text"]
    if format == "eaf":
        assert 'MEDIA_URL="file:///dialogue.opus"' in file["text"]
        assert file["text"].count("<ALIGNABLE_ANNOTATION ") == len(dialogue.decisions)
    elif format == "textgrid":
        assert float(re.search(r"xmax = (\S+)", file["text"])[1]) == pytest.approx(dialogue.seconds)
    else:
        assert file["text"] == formats.render("dialogue.opus", dialogue.decisions, format)


def test_a_file_name_stays_text(dialogue):
    html = render("result", replace(dialogue, name="<img src=x>.wav"), dialogue.decisions, 0.5)
    html += render("refusal", Refusal("unreadable", name="<img src=x>.wav", cause="{name}"))
    assert "<img" not in html
    assert html.count("&lt;img src=x&gt;.wav") == 3


@pytest.mark.parametrize("samples", [silence(2), silence(0.001), np.full(RATE, 0.5, np.float32)])
def test_a_recording_without_speech_is_drawn(detector, tmp_path, samples):
    analysis = analyse(detector, Settings(), write(tmp_path / "quiet.wav", samples))
    html = render("result", analysis, analysis.decisions, 0.5)
    assert "No speech was found" in html
    assert "nan" not in html


@pytest.mark.parametrize("samples", [silence(7), np.zeros((9, RATE), np.float32)])
def test_input_past_a_limit_never_reaches_the_model(tmp_path, samples):
    with pytest.raises(Refusal, match="too_long"):
        analyse(None, Settings(max_minutes=0.1), write(tmp_path / "long.wav", samples))


def test_pitch_and_loudness_are_measured():
    tone = 0.1 * np.sin(2 * np.pi * 220 * np.arange(RATE) / RATE)
    noise = np.random.default_rng(0).normal(0, 0.1, RATE)
    prosody = measure(np.concatenate([tone, noise]).astype(np.float32), [Decision(0, 0, 2, 0.5, False)])
    assert prosody.pitch[5:55] == pytest.approx(220, rel=0.01)
    assert np.isnan(prosody.pitch[70:]).all()
    assert prosody.loudness[5:55] == pytest.approx(-23, abs=0.5)


def test_both_languages_take_the_same_values():
    for key, pair in WORDS.items():
        english, japanese = ({field for _, field, _, _ in Formatter().parse(text or "") if field} for text in pair)
        assert english == japanese and not pair[1].isascii(), key


def test_only_the_starters_meaning_is_translated():
    japanese = WORDS["starter_meaning"][1]
    assert japanese in render("header", "starter", "It detects emotion.", True)
    assert japanese not in render("header", "mine", "It detects emotion.", False)


def test_eight_streams_at_once_are_kept_apart(detector):
    streams = LiveStreams(detector, Settings())
    voices = [pcm(np.concatenate([silence(0.1 * index), utterance(index)])) for index in range(8)]

    def speak(voice):
        token = streams.open(RATE)
        heard = [d for chunk in np.array_split(voice, 10) for d in streams.hear(token, chunk.tobytes(), False)[0]]
        return heard + streams.hear(token, b"", True)[0]

    with ThreadPoolExecutor(8) as pool:
        for voice, heard in zip(voices, pool.map(speak, voices), strict=True):
            alone = detector.detect(voice, RATE)
            assert [d.end for d in heard] == [d.end for d in alone] != []
            assert [d.probability for d in heard] == pytest.approx([d.probability for d in alone], abs=1e-4)


def test_a_stream_ends_at_the_limit(detector):
    streams = LiveStreams(detector, Settings(max_minutes=0.05))
    token = streams.open(RATE)
    decisions, full = streams.hear(token, pcm(monologue(3)).tobytes(), False)
    assert full and 0 < decisions[-1].end <= 3
    with pytest.raises(Refusal, match="lost"):
        streams.hear(token, b"", False)


def test_abandoned_streams_make_room(detector, monkeypatch):
    streams = LiveStreams(detector, Settings())
    tokens = [streams.open(RATE) for _ in range(MAX_STREAMS)]
    with pytest.raises(Refusal, match="busy"):
        streams.open(RATE)
    monkeypatch.setattr(live, "IDLE_SECONDS", -1)
    streams.open(RATE)
    with pytest.raises(Refusal, match="lost"):
        streams.hear(tokens[0], b"", False)
