"""`Stream.end_turn` and `Stream.peek`."""

import time
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import resample_poly

import valtiming
from scripted import calm, scripted_detector, upset, word
from speech import RATE, monologue, silence
from valtiming.inference.turn import Turns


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
        ([*[calm(1)] * 5, *[upset(1)] * 3], False),
        ([*[calm(1)] * 4, *[upset(1)] * 4], True),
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
        say(stream, upset()[:RATE])
        answers.append(stream.end_turn().validate)
    assert answers == [True, False, True]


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
    turns, utterance = Turns(0.5, 0), valtiming.Decision(0, 0, 1, 0, False)
    tracemalloc.start()
    for probability in np.random.default_rng(0).random(20_000):
        turns.add(replace(utterance, probability=float(probability)))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1e6
    assert turns.end().probability == pytest.approx(0.5, abs=0.02)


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
        eager._slack = 0
        heard += (decisions := eager.feed(chunk))
        assert lazy.feed(chunk) == decisions
    assert len(heard) >= 3
