"""Whole calls through a real Pipecat pipeline."""

import asyncio
import runpy
import threading
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from pipecat.frames.frames import (
    InterimTranscriptionFrame,
    LLMRunFrame,
    ProposedUserStoppedSpeakingFrame,
    UserStoppedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.turns.user_start import MinWordsUserTurnStartStrategy

import calls
from calls import CALLS, HINT, hinted, page_code, the_starter_hears_bad_news_but_not_a_booking, turn, until
from pipecat_call import Call
from scripted import BAD_NEWS, calm, scripted_detector, upset
from speech import RATE, silence
from valtiming.pipecat import ValidationDecisionFrame, ValidationHintProcessor, ValidationTurnFrame

RELEASED = runpy.run_path(str(Path(__file__).parent / "released" / "pipecat_hint.py"))["validation_hint"]


def packaged(detector, **options):
    return [ValidationHintProcessor(detector, **options)]


def run(script, make=packaged, detector=None, params=None, **options):
    async def main():
        call = Call(**params or {})
        await call.run(call.pipeline(*make(detector or scripted_detector(), **{"max_wait": 30, **options})), script)
        return call

    return asyncio.run(main())


@pytest.mark.parametrize("script", CALLS, ids=lambda script: script.__name__)
def test_ordinary_conversation(script):
    run(script, **CALLS[script])


@pytest.mark.parametrize(
    "script",
    [
        calls.a_calm_word_does_not_cancel_the_hint_and_the_next_turn_has_none,
        calls.two_upset_sentences_in_a_turn_get_one_hint,
        calls.a_message_typed_after_an_upset_turn_has_no_hint,
    ],
    ids=lambda script: script.__name__,
)
def test_a_copy_of_the_released_example_works(script):
    run(script, RELEASED, **CALLS[script])


def test_the_clock_the_gap_and_the_utterance_outlast_a_change_of_rate():
    async def script(call):
        await call.send(np.concatenate([silence(1), upset(1)[:RATE]]), RATE)
        await call.send(calm(1)[RATE:], 24_000)
        await call.send(silence(0.7), RATE)
        await call.finish_turn()
        await call.send(silence(0.5), 8000)
        await turn(call, upset(2))

    call = run(script, min_gap=20)
    first, second = (frame.decision for frame in call.passed(ValidationTurnFrame))
    assert hinted(call) == [True, False] and second.probability == 0.9
    assert (first.start, first.end, second.start) == pytest.approx((1, 3.83, 5.03), abs=0.25)


def test_a_turn_is_decided_though_a_mute_swallows_the_vads_stop():
    async def script(call):
        await call.send(upset(1)[: 2 * RATE], RATE)
        await call.transcribe("words")
        await until(call.user.aggregation_string)
        async with call.muted():
            await call.send(silence(1), RATE)
        await call.send(silence(0.1), RATE)
        await call.reply_to(call.stt.push_frame(ProposedUserStoppedSpeakingFrame()))  # as an STT that ends turns does
        await until(lambda: call.passed(ValidationTurnFrame))

    call = run(script, params={"user_turn_stop_timeout": 1})
    assert not call.passed(VADUserStoppedSpeakingFrame)
    assert hinted(call) == [True] and len(call.passed(ValidationDecisionFrame)) == 1


def test_loud_sound_over_the_agent_counts_only_once_pipecat_takes_it_for_a_turn():
    async def script(call):
        async with call.agent_speaks():
            await call.send(np.concatenate([upset(1), silence(0.5)]), RATE)
        assert call.passed(VADUserStoppedSpeakingFrame)
        await turn(call, calm(2))
        async with call.agent_speaks():
            await call.send(np.concatenate([upset(2), silence(0.5)]), RATE)
            await call.reply_to(call.transcribe("enough words to interrupt"))

    assert hinted(run(script, params={"start": [MinWordsUserTurnStartStrategy(min_words=3)]})) == [False, True]


def test_without_a_vad_a_transcript_marks_the_turn():
    async def script(call):
        await call.send(np.concatenate([upset(1), silence(3), calm(2)]), RATE)
        await call.finish_turn()
        async with call.agent_speaks():
            await call.send(upset(2)[:RATE], RATE)
            await call.stt.push_frame(InterimTranscriptionFrame("words", "user", ""))
            await turn(call, calm(2)[RATE:])

    assert hinted(run(script, params={"vad_analyzer": None})) == [False, True]


def test_a_turn_without_words_leaves_no_hint_for_a_typed_message():
    async def script(call):
        await call.send(np.concatenate([upset(2), silence(0.7)]), RATE)
        await until(lambda: call.passed(UserStoppedSpeakingFrame))
        await call.type_message("typed")

    assert hinted(run(script, params={"user_turn_stop_timeout": 1, "empty_user_turn": None})) == [False]


def test_what_a_tool_adds_to_the_context_is_kept():
    call = run(calls.the_hint_lasts_through_two_tool_calls_and_no_longer)
    assert str(call.history).count("a tool's note") == 2
    assert call.prompts[0] == [{"role": "user", "content": "words"}, {"role": "developer", "content": HINT}]


def test_the_hint_outlasts_a_spoken_filler_but_not_the_answer():
    async def script(call):
        call.tool_calls, call.filler = 1, "Let me check."
        await turn(call, upset(2))
        await call.reply_to(call.input.push_frame(LLMRunFrame()))

    call = run(script)
    assert hinted(call) == [True, True, False] and call.filler in str(call.prompts[1])


def test_the_bots_voice_spends_the_gap_though_the_reply_is_cut_short():
    async def script(call):
        await calls.cancelled_turn(call, upset(2))
        async with call.agent_speaks():
            await turn(call, upset(2))

    assert hinted(run(script, min_gap=60)) == [True, False]


def test_the_turns_frame_says_what_the_voice_and_the_words_gave():
    (frame,) = run(lambda call: turn(call, calm(2), text=BAD_NEWS)).passed(ValidationTurnFrame)
    assert (frame.decision.voice_probability, frame.decision.words_probability) == (0.1, 0.9)


def test_a_late_decision_is_dropped_and_not_given_to_the_next_turn(monkeypatch):
    detector, released = scripted_detector(), threading.Event()
    read = detector._backend.read
    monkeypatch.setattr(detector._backend, "read", lambda clip: released.wait(30) and read(clip))

    async def script(call):
        await turn(call, upset(2))
        released.set()
        await turn(call, calm(2))

    assert hinted(run(script, detector=detector, max_wait=0.5)) == [False, False]


def test_the_pages_pipeline_runs_with_the_starter():
    async def main():
        call = Call()
        page = {"transport": Mock(input=lambda: call.input, output=lambda: call.output), "stt": call.stt}
        page |= {"user_aggregator": call.user, "llm": call.llm, "tts": call.tts, "assistant_aggregator": call.assistant}
        exec(page_code("valtiming.pipecat"), page)
        await call.run(page["pipeline"], the_starter_hears_bad_news_but_not_a_booking)
        return call

    assert [frame.decision.validate for frame in asyncio.run(main()).passed(ValidationTurnFrame)] == [False, True]
