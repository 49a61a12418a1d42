import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from pathlib import Path
from string import Formatter
from unittest.mock import Mock

import numpy as np
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

import valtiming
from scripted import scripted_detector
from speech import DIALOGUE, RATE, monologue, silence, utterance, write
from valtiming import Decision
from valtiming.audio.containers import NOTICES
from valtiming.inference import output as formats
from valtiming.inference.decision import EMOTIONS, decide
from valtiming.space import live, server
from valtiming.space.analysis import analyse
from valtiming.space.answers import as_file, explain
from valtiming.space.live import LiveStreams
from valtiming.space.prosody import measure
from valtiming.space.routes import add_page
from valtiming.space.settings import MAX_STREAMS, Refusal, Settings
from valtiming.space.views import DAMAGE, FORMAT_NAMES, WORDS, clock, render, render_card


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
    assert list(dialogue.lanes()) == [0, 1]


@pytest.mark.parametrize("format", formats.FORMATS)
def test_downloads_are_detects_and_name_no_folder(dialogue, format):
    file = as_file("dialogue.opus", dialogue.seconds, dialogue.decisions, format)
    assert format in FORMAT_NAMES
    assert file["name"] == f"dialogue{formats.FORMATS[format]}"
    assert str(Path.cwd()) not in file["text"]
    if format == "eaf":
        assert 'MEDIA_URL="file:///dialogue.opus"' in file["text"]
        assert file["text"].count("<ALIGNABLE_ANNOTATION ") == len(dialogue.decisions)
    elif format == "textgrid":
        assert float(re.search(r"xmax = (\S+)", file["text"])[1]) == pytest.approx(dialogue.seconds)
    else:
        assert file["text"] == formats.render("dialogue.opus", dialogue.decisions, format)


def test_excel_can_read_a_csv_with_a_japanese_name(dialogue):
    assert as_file("会話.wav", dialogue.seconds, dialogue.decisions, "csv")["text"].startswith("\ufefffile,")


def test_each_figure_shown_bears_out_the_threshold_shown():
    rng = np.random.default_rng(0)
    for threshold in (0, 1, 0.5, 0.4996, *rng.random(50).tolist()):
        near = np.clip(threshold + rng.choice([-1, 0, 1], 6) * 10 ** rng.uniform(-9, -2, 6), 0, 1)
        shown, answers = explain(decide([Decision(0, 0, 1, p, False) for p in near.tolist()], threshold), threshold)
        assert [float(a.figure) >= float(shown) for a in answers] == [a.decision.validate for a in answers]
    shown, (answer,) = explain([Decision(0, 0, 1, 0.87654, True)], 0.123456789)
    assert (shown, answer.figure) == ("0.123", "0.877")


def test_times_are_written_as_a_player_writes_them():
    assert [clock(seconds) for seconds in (0, 8.94, 59.97, 3725.3)] == ["0:00.0", "0:08.9", "1:00.0", "62:05.3"]


@pytest.mark.parametrize("samples", [silence(2), silence(0.001), np.full(RATE, 0.5, np.float32)])
def test_a_recording_without_speech_is_drawn(detector, tmp_path, samples):
    analysis = analyse(detector, Settings(), write(tmp_path / "quiet.wav", samples))
    assert analysis.decisions == []
    assert "nan" not in render("recording", analysis)


@pytest.mark.parametrize(
    ("samples", "key"),
    [(silence(7), "too_long"), *((np.zeros((count, RATE), np.float32), "channels") for count in (9, 17))],
)
def test_input_past_a_limit_never_reaches_the_model(tmp_path, samples, key):
    with pytest.raises(Refusal, match=key):
        analyse(None, Settings(max_minutes=0.1), write(tmp_path / "long.wav", samples))


@pytest.mark.parametrize("rows", [[f"1,{1.5 + n / 100}" for n in range(21)], [f"0,{5 + n / 20}" for n in range(12)]])
def test_a_transcript_with_too_many_rows_or_seconds_never_reaches_the_model(tmp_path, rows):
    (tmp_path / "talk.csv").write_text("\n".join(["start,end", *rows]))
    with pytest.raises(Refusal, match="long_transcript"):
        analyse(None, Settings(max_minutes=0.1), write(tmp_path / "talk.wav", silence(6)), tmp_path / "talk.csv")


def test_a_transcripts_channels_get_lanes_and_a_model_without_words_says_so(tmp_path, model_dir):
    audio = write(tmp_path / "same.wav", np.stack([utterance(0)] * 2))
    (tmp_path / "same.csv").write_text("start,end,channel,text\n0,1,0,left\n0,1,1,right\n")
    analysis = analyse(valtiming.load(model_dir), Settings(), audio, tmp_path / "same.csv")
    assert (analysis.texts, list(analysis.lanes()), analysis.mixed) == (["left", "right"], [0, 1], 0)
    assert "reads no words" in render("recording", analysis)


def test_a_card_loads_and_runs_nothing(tmp_path):
    assert render_card(tmp_path) is None
    (tmp_path / "README.md").write_text("# Mine\n<script>alert(1)</script> ![plot](plot.png) [a](javascript:alert(1))")
    card = render_card(tmp_path)
    assert "<h1>Mine</h1>" in card and not re.search('<script|<img|href="javascript', card)


def test_pitch_and_loudness_are_measured():
    tone = 0.1 * np.sin(2 * np.pi * 220 * np.arange(RATE) / RATE)
    noise = np.random.default_rng(0).normal(0, 0.1, RATE)
    prosody = measure(np.concatenate([tone, noise]).astype(np.float32), [Decision(0, 0, 2, 0.5, False)])
    assert prosody.pitch[5:55] == pytest.approx(220, rel=0.01)
    assert np.isnan(prosody.pitch[70:]).all()
    assert prosody.loudness[5:55] == pytest.approx(-23, abs=0.5)


def test_both_languages_take_the_same_values():
    assert tuple(WORDS["emotions"]) == EMOTIONS
    assert DAMAGE.keys() == NOTICES.keys()
    damage = {kind: (NOTICES[kind], DAMAGE[kind]) for kind in NOTICES}
    for key, pair in (item for group in (*WORDS.values(), damage) for item in group.items()):
        english, japanese = ({field for _, field, _, _ in Formatter().parse(text or "") if field} for text in pair)
        assert english == japanese and pair[0] != pair[1], key


@pytest.mark.parametrize("is_starter", [True, False])
def test_the_model_is_named_without_its_path_and_only_the_starters_meaning_is_translated(model_dir, is_starter):
    detector, app = scripted_detector(), FastAPI()
    detector.name, detector.is_starter = str(model_dir), is_starter
    add_page(app, detector, Settings())
    page = TestClient(app).get("/").text
    assert detector.label_meaning in page and str(model_dir) not in page
    assert (WORDS["page"]["starter_meaning"][1] in page) == is_starter


def test_the_wait_for_ctrl_c_is_a_sleep_which_windows_can_interrupt(monkeypatch):
    monkeypatch.setattr(server, "running", lambda *_: nullcontext("address"))
    monkeypatch.setattr(server, "signal", Mock())
    monkeypatch.setattr(server, "time", Mock(**{"sleep.side_effect": [None, KeyboardInterrupt]}))
    server.serve(None)
    assert server.time.sleep.call_count == 2


def test_eight_streams_at_once_are_kept_apart(detector):
    streams = LiveStreams(detector, Settings())
    voices = [pcm(np.concatenate([silence(0.1 * index), utterance(index)])) for index in range(8)]

    def speak(voice):
        token = streams.open(RATE)
        pieces = enumerate(np.array_split(voice, 10))
        return [d for number, piece in pieces for d in streams.hear(token, number, piece.tobytes(), number == 9)[0]]

    with ThreadPoolExecutor(8) as pool:
        for voice, heard in zip(voices, pool.map(speak, voices), strict=True):
            alone = detector.detect(voice, RATE)
            assert [d.end for d in heard] == [d.end for d in alone] != []
            assert [d.probability for d in heard] == pytest.approx([d.probability for d in alone], abs=1e-4)


def test_a_stream_ends_at_the_limit(detector):
    streams = LiveStreams(detector, Settings(max_minutes=0.05))
    token = streams.open(RATE)
    decisions, full = streams.hear(token, 0, pcm(monologue(3)).tobytes(), False)
    assert full and 0 < decisions[-1].end <= 3
    assert streams.hear(token, 0, b"", False) == (decisions, full)  # asked again, as when the answer was lost
    with pytest.raises(Refusal, match="lost"):
        streams.hear(token, 1, b"", False)


def test_abandoned_streams_make_room(detector, monkeypatch):
    streams = LiveStreams(detector, Settings())
    tokens = [streams.open(RATE) for _ in range(MAX_STREAMS)]
    with pytest.raises(Refusal, match="busy"):
        streams.open(RATE)
    monkeypatch.setattr(live, "IDLE_SECONDS", -1)
    streams.open(RATE)
    with pytest.raises(Refusal, match="lost"):
        streams.hear(tokens[0], 0, b"", False)
