"""The processor alone, given frames."""

import asyncio
import threading

import numpy as np
import pytest
from pipecat.frames.frames import (
    ErrorFrame,
    InputAudioRawFrame,
    LLMContextFrame,
    LLMContextUserTurnFrame,
    UserStartedSpeakingFrame,
    UserStoppedSpeakingFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.pipeline.pipeline import Pipeline
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.tests.utils import run_test

import valtiming
from calls import pcm_chunks
from scripted import scripted_detector, upset
from speech import RATE, monologue, silence, utterance
from valtiming.inference.scorer import UtteranceScorer
from valtiming.pipecat import ValidationDecisionFrame, ValidationHintProcessor, ValidationTimingProcessor


@pytest.fixture(scope="module")
def detector(model_dir):
    return valtiming.load(model_dir, threads=1)


def audio(samples, rate=RATE, channels=1):
    return [InputAudioRawFrame(chunk, rate, channels) for chunk in pcm_chunks(samples, rate, channels)]


def run(processors, frames, **options):
    return asyncio.run(run_test(Pipeline(processors), frames_to_send=frames, start_timeout=30, **options))


def of(kind, frames):
    return [frame for frame in frames if isinstance(frame, kind)]


@pytest.mark.parametrize(
    ("rate", "channels", "stop"), [(RATE, 1, VADUserStoppedSpeakingFrame), (48_000, 2, UserStoppedSpeakingFrame)]
)
def test_audio_is_unchanged_and_decisions_are_the_detectors(detector, rate, channels, stop):
    sent = audio(monologue(2), rate, channels)
    original = [frame.audio for frame in sent]
    frames, _ = run([ValidationTimingProcessor(detector, max_wait=30)], [*sent, stop(), UserStoppedSpeakingFrame()])
    assert [frame.audio for frame in of(InputAudioRawFrame, frames)] == original
    expected = detector.detect(np.frombuffer(b"".join(original), np.int16).reshape(-1, channels), rate)
    decisions = [frame.decision for frame in of(ValidationDecisionFrame, frames)]
    assert [d.end for d in decisions] == [d.end for d in expected] and len(expected) == 2
    assert [d.probability for d in decisions] == pytest.approx([d.probability for d in expected], abs=1e-4)
    assert frames.index(of(stop, frames)[0]) < frames.index(of(ValidationDecisionFrame, frames)[0])


def test_a_stuck_model_holds_neither_audio_nor_the_llm(detector, monkeypatch):
    released, flush = threading.Event(), UtteranceScorer.flush
    monkeypatch.setattr(UtteranceScorer, "flush", lambda stream: released.wait(30) and flush(stream))

    class Release(FrameProcessor):
        async def process_frame(self, frame, direction):
            await super().process_frame(frame, direction)
            if isinstance(frame, LLMContextFrame):
                released.set()
            await self.push_frame(frame, direction)

    sent = [*audio(utterance()), VADUserStoppedSpeakingFrame(), *audio(silence(0.2)), LLMContextFrame(LLMContext())]
    frames, _ = run([ValidationTimingProcessor(detector, max_wait=0.3), Release()], sent)
    assert [frame.id for frame in frames] == [frame.id for frame in sent]  # and the late decision is dropped


def test_sounds_that_pipecat_ignored_give_no_decision(detector):
    sent = [*audio(monologue(1)), VADUserStartedSpeakingFrame(), *audio(utterance(1)), VADUserStoppedSpeakingFrame()]
    frames, _ = run([ValidationTimingProcessor(detector, max_wait=30)], sent)
    (frame,) = of(ValidationDecisionFrame, frames)
    assert frame.decision.start > 2.5


def test_bad_audio_is_reported_and_the_call_goes_on(detector):
    sent = [InputAudioRawFrame(b"odd", RATE, 1), *audio(utterance()), UserStoppedSpeakingFrame()]
    frames, upstream = run([ValidationTimingProcessor(detector, max_wait=30)], sent)
    assert len(of(ValidationDecisionFrame, frames)) == 1
    assert [error.fatal for error in of(ErrorFrame, upstream)] == [False]


@pytest.mark.parametrize("model", [None, ""])
def test_the_starter_is_no_default(model):
    with pytest.raises(valtiming.ValTimingError, match="name a model"):
        ValidationTimingProcessor(model)


def test_min_gap_holds_in_a_pipeline_that_announces_no_turns():
    spoken = [np.concatenate([upset(2), silence(4)])] * 2
    sent = [
        f
        for one in spoken
        for f in (
            VADUserStartedSpeakingFrame(),
            *audio(one[:40_000]),
            VADUserStoppedSpeakingFrame(),
            *audio(one[40_000:]),
        )
    ]
    frames, _ = run([ValidationTimingProcessor(scripted_detector(), min_gap=20, max_wait=30)], sent)
    assert [frame.decision.validate for frame in of(ValidationDecisionFrame, frames)] == [True, False]


def test_a_speculative_call_has_the_hint_and_leaves_it_for_the_real_one():
    def call(speculation):
        context = LLMContext([{"role": "user", "content": "words"}])
        return LLMContextUserTurnFrame("words", "", speculation=speculation), LLMContextFrame(context, speculation)

    hint = ValidationHintProcessor(scripted_detector({"anger": 0.9}), min_gap=20, max_wait=30, language="ja", sure=0.8)
    frames, _ = run([hint], [UserStartedSpeakingFrame(), *audio(upset(2)), *call(True), *call(False)])
    assert ["怒り" in str(frame.context.messages) for frame in of(LLMContextFrame, frames)] == [True, True]
