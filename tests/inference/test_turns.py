"""A stream's turns, its echo guard, and `peek`."""

import time
import tracemalloc

import numpy as np
import pytest
from scipy.signal import resample_poly

import valtiming
from scripted import BAD_NEWS, calm, scripted_detector, upset, word
from speech import RATE, monologue, silence
from valtiming.inference.decision import Reading
from valtiming.inference.scorer import Utterance


@pytest.fixture(scope="module")
def starter():
    return valtiming.load()


def say(stream, *parts):
    return [decision for part in parts for decision in stream.feed(np.concatenate([part, silence(0.5)]))]


@pytest.mark.parametrize(
    ("parts", "validate"),
    [
        ([upset()], True),
        ([upset(), word()], True),
        ([word(), upset(), word()], True),
        ([calm(0), upset(0)], True),
        ([calm(), word()], False),
        ([*[calm(1)] * 8, upset(0)], True),
        ([*[calm(1)] * 8, upset(0), word()], True),
        ([calm(1), calm(1), upset(1)[: RATE // 3]], False),
        ([*[upset(1)] * 3, *[calm(1)] * 5], False),
        ([*[upset(1)] * 4, *[calm(1)] * 4], True),
        ([*map(calm, range(4)), upset(0), *map(calm, range(4))], False),
    ],
)
def test_a_turn_gets_one_decision_on_all_its_speech(parts, validate):
    stream = scripted_detector().stream(RATE)
    utterances, turn = say(stream, *parts), stream.end_turn()
    assert len(utterances) == len(parts)
    assert (turn.start, turn.end, turn.validate) == (utterances[0].start, utterances[-1].end, validate)
    assert stream.end_turn() is None


def test_a_turn_of_one_utterance_is_that_utterance_even_if_it_is_in_progress(starter):
    stream = starter.stream(RATE)
    assert stream.feed(calm(1)) == []
    assert [stream.end_turn()] == starter.detect(calm(1), RATE)
    assert say(stream, silence(1)) == [] and stream.end_turn() is None


def test_min_gap_counts_between_turns():
    stream, answers = scripted_detector().stream(RATE, min_gap=20), []
    for turn in ([upset(0), upset(1)], [upset(0)], [silence(20), upset(0)]):
        say(stream, *turn)
        answers.append(stream.end_turn().validate)
    assert answers == [True, False, True]


def test_min_gap_counts_the_time_in_which_no_audio_came(monkeypatch):
    stream, answers, start = scripted_detector().stream(RATE, min_gap=8), [], time.monotonic()
    for now in (0, 4, 10):
        monkeypatch.setattr(time, "monotonic", lambda now=now: start + now)
        (utterance,) = say(stream, upset()[:RATE])
        answers.append((utterance.validate, stream.end_turn().validate))
    assert answers == [(True, True), (False, False), (True, True)]


@pytest.mark.parametrize(
    ("sent", "unsent", "validate"), [(5, 0, True), (0, 5, True), (60, 0, False), (0, 60, False)], ids=str
)
def test_a_long_pause_leaves_earlier_speech_out_of_the_turn(monkeypatch, sent, unsent, validate):
    stream, start = scripted_detector().stream(RATE), time.monotonic()
    monkeypatch.setattr(time, "monotonic", lambda: start)
    say(stream, upset(1), silence(sent))
    monkeypatch.setattr(time, "monotonic", lambda: start + unsent)
    (last,), turn = say(stream, calm(2)), stream.end_turn()
    assert turn.validate == validate and (turn == last) != validate


def test_a_turn_may_have_words_a_voice_or_both():
    stream, turns = scripted_detector().stream(RATE), []
    for parts, text in [([calm()], BAD_NEWS), ([], BAD_NEWS), ([calm()], " "), ([upset()], "Two, please.")]:
        say(stream, *parts)
        turns.append(stream.end_turn(text=text))
    found = [(turn.voice_probability, turn.words_probability, turn.validate) for turn in turns]
    assert found == [(0.1, 0.9, True), (None, 0.9, True), (0.1, None, False), (0.9, 0.1, True)]
    assert turns[1].start == turns[1].end > turns[0].end and stream.end_turn(text="") is None
    with pytest.raises(valtiming.ValTimingError, match="one string"):
        stream.end_turn(text=["two", "lines"])


def test_once_told_when_the_agent_speaks_a_turn_lasts_until_it_does():
    stream, answers = scripted_detector().stream(RATE, min_gap=60), []
    stream.agent_stopped()
    for speech, spoken in [(upset(0), False), (calm(1), True), (calm(2), True), (upset(0), True)]:
        say(stream, speech)
        answers.append(stream.end_turn())
        if spoken:
            stream.agent_started()
            stream.agent_stopped()
    assert [(turn.probability, turn.validate) for turn in answers] == [(0.9, True)] * 2 + [(0.1, False), (0.9, False)]
    assert answers[0].start == answers[1].start < answers[2].start


def test_a_cancelled_turn_leaves_nothing_and_spends_no_gap():
    stream = scripted_detector().stream(RATE, min_gap=60)
    stream.agent_stopped()
    say(stream, upset())
    assert stream.end_turn(text=BAD_NEWS).validate
    stream.feed(upset())
    stream.cancel_turn()
    stream.agent_started()
    assert stream.end_turn() is None and stream.end_turn(text=BAD_NEWS).validate


@pytest.mark.parametrize("size", [320, 10**6])
def test_the_agents_echo_is_dropped_and_a_barge_in_is_heard_from_its_start(size):
    stream, echo, speech = scripted_detector().stream(RATE), np.tile(upset(1), 5), calm(2)
    stream.agent_started()
    audio = np.concatenate([echo, silence(0.5), speech[:RATE]])
    assert not any(stream.feed(audio[at : at + size]) for at in range(0, len(audio), size))
    assert stream.peek() is None and stream.user_started(ago=1.3) == []
    (heard,) = say(stream, speech[RATE:])
    assert heard.start == pytest.approx(len(echo) / RATE + 0.5, abs=0.15) and not heard.validate
    assert stream.end_turn() == heard
    assert say(stream, upset()) + stream.agent_stopped() == [] and stream.end_turn() == heard


def test_peek_is_what_a_flush_would_give(starter):
    stream = starter.stream(RATE)
    assert stream.peek() is None
    stream.feed(calm(1)[: 48 * 512])
    assert [stream.peek()] == stream.flush()
    assert stream.peek() is None


@pytest.mark.parametrize("rate", [8000, RATE, 44_100])
def test_peeking_and_ending_turns_in_pauses_change_no_decision(starter, rate):
    samples, size = resample_poly(monologue(3), rate, RATE).astype(np.float32), rate // 50
    options = {"threshold": 0, "min_gap": 5}
    quiet, busy = starter.stream(rate, **options), starter.stream(rate, **options)
    heard, peeks = [], []
    for start in range(0, len(samples), size):
        decisions = quiet.feed(samples[start : start + size])
        assert busy.feed(samples[start : start + size]) == decisions
        heard += decisions
        if decisions:
            assert busy.end_turn() == decisions[0]
        elif start % (10 * size) == 0:
            peeks.append(busy.peek())
    assert heard == starter.detect(samples, rate, **options) and len(heard) == 3
    assert sum(peek is not None for peek in peeks) > 15


def test_a_caller_may_reuse_its_buffer(starter):
    stream, buffer, heard = starter.stream(RATE), silence(0.02), []
    speech = monologue(1)[: -(len(monologue(1)) % len(buffer)) or None]
    for chunk in speech.reshape(-1, len(buffer)):
        buffer[:] = chunk
        heard += stream.feed(buffer)
    assert heard == starter.detect(speech, RATE)


def test_a_turn_that_never_ends_takes_bounded_memory():
    turn = scripted_detector().stream(RATE).turn
    tracemalloc.start()
    for second in range(5000):
        turn.add(Utterance(0, second, second + 1, Reading(0.1)))
        turn.add_words("word " * 200, second)
        if second % 100 == 0:
            turn.end()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 3e5


@pytest.mark.parametrize("wait", [0.03, 0.15, 0.3, 0.6])
@pytest.mark.parametrize("rate", [8000, 44_100])
def test_keeping_chunks_delays_no_decision(rate, wait):
    rng = np.random.default_rng(0)
    bursts = [calm(1)[: rng.integers(1000, 12_000)] for _ in range(12)]
    speech = np.concatenate([part for burst in bursts for part in (burst, silence(rng.uniform(0.05, 0.9)))])
    chunks = np.array_split(resample_poly(speech, rate, RATE).astype(np.float32), len(speech) // 80)
    lazy, eager = (scripted_detector().stream(rate, silence=wait) for _ in range(2))
    heard = []
    for chunk in chunks:
        eager._scorer._idle, slack = 0, lazy.slack
        heard += (decisions := eager.feed(chunk))
        assert lazy.feed(chunk) == decisions and not (decisions and len(chunk) <= slack)
    assert len(heard) >= 3
