import json
import shutil
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from scipy.signal import resample_poly

import valtiming
from speech import DIALOGUE, LINES, RATE, monologue, silence, utterance, write
from valtiming import Segment, ValTimingError
from valtiming.audio import load_audio
from valtiming.formats.segments import load_segments
from valtiming.inference.store import EXAMPLE, EXAMPLE_TRANSCRIPT


@pytest.fixture(scope="module")
def starter():
    return valtiming.load()


@pytest.fixture(scope="module", params=["starter", "torch"])
def detector(request):
    return valtiming.load(request.getfixturevalue("model_dir") if request.param == "torch" else None)


def assert_same(decisions, expected, tolerance=1e-4):
    assert [(d.channel, d.start, d.end) for d in decisions] == [(d.channel, d.start, d.end) for d in expected]
    assert [d.probability for d in decisions] == pytest.approx([d.probability for d in expected], abs=tolerance)


def assert_follows_the_dialogue(decisions):
    assert [decision.channel for decision in decisions] == [int(line["channel"]) for line in LINES]
    assert [decision.end for decision in decisions] == pytest.approx([float(line["end"]) for line in LINES], abs=0.25)


def streamed(detector, samples, rate, cuts):
    stream = detector.stream(rate)
    return [decision for chunk in np.split(samples, cuts) for decision in stream.feed(chunk)] + stream.flush()


def test_each_speaker_is_judged_on_their_own_channel(detector):
    decisions = detector.detect(DIALOGUE)
    assert_follows_the_dialogue(decisions)
    assert all(decision.validate == (decision.probability >= detector.threshold) for decision in decisions)
    assert_same(detector.detect(DIALOGUE, channel=1), [decision for decision in decisions if decision.channel == 1])
    assert [decision.channel for decision in detector.detect(DIALOGUE, channel="mix")] == [0] * len(LINES)


@pytest.mark.parametrize(("leak", "delay", "gain"), [(0.25, 50, 1), (0.05, 800, 1), (0.02, 50, 0.2)])
def test_cross_talk_is_not_taken_for_speech(starter, leak, delay, gain):
    dialogue = load_audio(DIALOGUE)
    heard = (dialogue + leak * np.roll(dialogue[::-1], delay, axis=1)) * np.float32([[1], [gain]])
    assert_follows_the_dialogue(starter.detect(heard, RATE))


@pytest.mark.parametrize("right", [1.0, 0.6, -1.0])
def test_ordinary_stereo_is_one_voice_in_either_phase(starter, right):
    speech = monologue()
    expected, stereo = starter.detect(speech, RATE), np.stack([speech, right * speech])
    for layout in (stereo, stereo.T):
        decisions = starter.detect(layout, RATE)
        assert [decision.channel for decision in decisions] == [0, 0, 0]
        assert [decision.end for decision in decisions] == pytest.approx([d.end for d in expected], abs=0.04)
    clip = utterance(1)
    assert starter.score(np.stack([clip, right * clip]), RATE) == pytest.approx(starter.score(clip, RATE), abs=0.02)


def test_one_silent_channel(starter):
    speech = monologue()
    decisions = starter.detect(np.stack([0 * speech, speech]), RATE)
    assert [(d.channel, d.end) for d in decisions] == [(1, d.end) for d in starter.detect(speech, RATE)]


def test_speech_that_runs_to_the_end_gets_its_decision(detector):
    assert [decision.end for decision in detector.detect(utterance(1)[:30_001], RATE)] == [30_001 / RATE]


def test_silence_noise_and_music_give_no_decisions(starter):
    time = np.arange(4 * RATE) / RATE
    notes = 220 * 2 ** (np.array([0, 4, 7, 12, 7, 4, 0, 5])[(time * 2).astype(int)] / 12)
    music = sum(np.sin(2 * np.pi * k * notes * time) / k for k in (1, 2, 3, 4)) * np.exp(-6 * (time % 0.5)) / 4
    noise = np.random.default_rng(0).normal(0, 0.1, 4 * RATE)
    for samples in (silence(4), noise, music, *(utterance()[5000:][:length] for length in (0, 10, 400))):
        assert starter.detect(samples, RATE) == []


def test_score_needs_25_ms_of_sound(detector):
    for length in (0, 10, 399):
        with pytest.raises(ValTimingError, match="too short"):
            detector.score(utterance()[5000:][:length], RATE)
    with pytest.raises(ValTimingError, match="silent"):
        detector.score(silence(1), RATE)
    assert 0 < detector.score(utterance()[5000:5400], RATE) < 1


def test_score_ignores_gain_type_and_surrounding_silence(detector):
    clip = np.trunc(utterance(3) * 32767) / 32768
    variants = [clip / 4, (clip * 32768).astype(np.int16), np.concatenate([silence(2), clip, silence(2)])]
    assert [detector.score(v, RATE) for v in variants] == pytest.approx([detector.score(clip, RATE)] * 3, abs=0.03)


def test_min_gap_spaces_out_each_speakers_validations(starter):
    decisions = starter.detect(DIALOGUE, threshold=0, min_gap=8)
    for channel in (0, 1):
        assert [decision.validate for decision in decisions if decision.channel == channel] == [True, False] * 2


def test_segments_replace_the_vad(detector):
    segments = [Segment(None, float(line["start"]), float(line["end"])) for line in LINES]
    decisions = detector.detect(DIALOGUE, segments=segments[::-1])
    assert_follows_the_dialogue(decisions)
    assert decisions[3].probability == pytest.approx(detector.score(utterance(3), RATE), abs=0.02)
    with pytest.raises(ValTimingError, match=r"dialogue\.opus: the segment from 20 s to 99 s lies past the end"):
        detector.detect(DIALOGUE, segments=[Segment(0, 20, 99)])


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
@pytest.mark.parametrize("seed", range(3))
def test_streamed_equals_offline(detector, tmp_path, rate, seed):
    speech = np.concatenate([monologue(2), *(utterance(i)[800:-2400] for i in (1, 3, 5))])  # ends past the window
    samples = resample_poly(speech, rate, RATE).astype(np.float32)
    cuts = np.sort(np.random.default_rng(seed).integers(len(samples), size=[3, 60, 900][seed]))
    expected = detector.detect(write(tmp_path / "a.wav", speech, rate, subtype="FLOAT"))
    assert len(expected) == 3
    assert_same(streamed(detector, samples, rate, cuts), expected)


def test_a_decision_comes_as_soon_as_the_silence_has_passed(starter):
    stream, speech = starter.stream(RATE, silence=0.2), monologue()
    waits = [end / RATE - d.end for end in range(160, len(speech), 160) for d in stream.feed(speech[end - 160 : end])]
    assert waits == pytest.approx([0.2] * 3, abs=0.011)


def test_a_stream_goes_on_after_a_flush(starter):
    stream, clip = starter.stream(RATE), utterance(1)[:20_001]
    first, second = (stream.feed(clip) + stream.flush() for _ in range(2))
    assert second[0].end == pytest.approx(first[0].end + len(clip) / RATE)
    assert second[0].probability == first[0].probability
    assert stream.flush() == []


def test_streams_on_threads_do_not_mix(detector):
    speeches = [np.concatenate([utterance(i), silence(0.5), utterance(i + 1)]) for i in range(6)]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda speech: streamed(detector, speech, RATE, range(0, len(speech), 999)), speeches))
    for speech, result in zip(speeches, results, strict=True):
        assert_same(result, detector.detect(speech, RATE))


def test_ten_minutes_without_a_pause_take_bounded_memory(starter):
    chunk, stream = np.tile(utterance(3)[800:-2400], 10), starter.stream(RATE)
    repeats = 600 * RATE // len(chunk) + 1
    tracemalloc.start()
    early = [decision for _ in range(repeats) for decision in stream.feed(chunk)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16e6  # the audio is 38 MB
    assert early == []
    assert [decision.end - decision.start > 599 for decision in stream.flush()] == [True]


def test_decisions_never_overlap_on_a_channel(starter):
    decisions = starter.detect(monologue(6, pause=0.1), RATE, silence=0.03)
    assert len(decisions) > 2
    assert all(first.end <= second.start for first, second in pairwise(decisions))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 50}, "from 0 to 1"),
        ({"min_gap": -1}, "gap"),
        ({"silence": 300}, "at most 10 seconds"),
        ({"channel": 2}, "no channel 2"),
        ({"sampling_rate": None}, "needs its sampling_rate"),
        ({"sampling_rate": 16}, "sampling rate"),
    ],
)
def test_bad_options_are_refused(starter, options, message):
    with pytest.raises(ValTimingError, match=message):
        starter.detect(utterance(), **{"sampling_rate": RATE, **options})


def test_a_model_that_is_missing_or_damaged_is_named(tmp_path, model_dir):
    with pytest.raises(ValTimingError, match="no such model folder"):
        valtiming.load(tmp_path / "nothing")
    with pytest.raises(ValTimingError, match="not a model folder"):
        valtiming.load(tmp_path)
    folder = shutil.copytree(model_dir, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    for change, message in (({"format_version": 99}, "newer valtiming"), ({"fusion": "gated"}, "cannot load|lack")):
        (folder / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(ValTimingError, match=message):
            valtiming.load(folder)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("threshold", "0.5"),
        ("threshold", None),
        ("threshold", ...),
        ("threshold", 50),
        ("window_seconds", 0),
        ("trim", "no"),
    ],
)
def test_an_edited_config_is_checked(tmp_path, model_dir, key, value):
    config = json.loads((model_dir / "config.json").read_text()) | {key: value}
    (tmp_path / "config.json").write_text(json.dumps({name: kept for name, kept in config.items() if kept is not ...}))
    with pytest.raises(ValTimingError, match=f"config.json: {key} must be"):
        valtiming.load(tmp_path)


def test_the_starters_words_find_the_bad_news_in_the_japanese_example(starter):
    decisions = starter.detect(EXAMPLE, segments=load_segments(EXAMPLE_TRANSCRIPT))
    assert [decision.validate for decision in decisions if decision.channel == 0] == [False, True, True, False]


def test_the_starter_adds_the_odds_of_the_voice_and_the_words(starter):
    for text in ("My mother died last week.", "The station is five minutes from here."):
        reading = starter.analyze(utterance(3), RATE, text)
        both, voice, words = (
            p / (1 - p) for p in (reading.probability, reading.voice_probability, reading.words_probability)
        )
        assert both == pytest.approx(words + 0.75 * voice, rel=0.1)


def test_the_starter_takes_no_account_of_how_a_recogniser_writes(starter):
    for ways in (
        ("My dog's dead.", "my dogs  dead", "MY DOG’S DEAD!"),
        ("先週、母が亡くなりました。", "先週 母 が 亡くなり まし た"),
    ):
        assert len({starter.score(text=text) for text in ways}) == 1


def test_the_starter_says_once_that_it_is_a_stand_in(caplog):
    valtiming.load().detect(DIALOGUE)
    assert caplog.text.count("stand-in") == 1


def test_load_runs_no_code_and_no_pickle_from_the_folder(tmp_path, model_dir):
    import torch
    from safetensors.torch import load_file

    folder = shutil.copytree(model_dir, tmp_path / "model")
    for path in folder.glob("*.py"):
        path.write_text("raise SystemExit('ran')")
    assert valtiming.load(folder).score(utterance(), RATE) == valtiming.load(model_dir).score(utterance(), RATE)
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(ValTimingError, match="cannot load"):
        valtiming.load(folder)
