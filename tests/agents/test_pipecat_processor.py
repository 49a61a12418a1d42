import asyncio
import runpy
import threading

import numpy as np
import pytest
from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames.frames import (
    EndFrame,
    ErrorFrame,
    InputAudioRawFrame,
    LLMContextFrame,
    TranscriptionFrame,
    UserStoppedSpeakingFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.pipeline.pipeline import Pipeline
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair, LLMUserAggregatorParams
from pipecat.processors.frame_processor import FrameProcessor
from pipecat.tests.utils import run_test
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from scipy.signal import resample_poly

import valtiming
from speech import EXAMPLES, RATE, monologue, silence, utterance
from valtiming.inference.decision import Reading
from valtiming.inference.stream import Stream
from valtiming.pipecat import ValidationDecisionFrame, ValidationTimingProcessor

EXAMPLE = runpy.run_path(str(EXAMPLES / "pipecat_hint.py"))


@pytest.fixture(scope="module")
def detector(model_dir):
    return valtiming.load(model_dir, threads=1)


def audio(samples, rate=RATE, channels=1):
    pcm = (resample_poly(samples, rate, RATE) * 32767).astype(np.int16).repeat(channels)
    size = rate // 50 * channels
    return [InputAudioRawFrame(pcm[at : at + size].tobytes(), rate, channels) for at in range(0, len(pcm), size)]


def run(processors, frames, **options):
    return asyncio.run(run_test(Pipeline(processors), frames_to_send=frames, start_timeout=30, **options))


def of(kind, frames):
    return [frame for frame in frames if isinstance(frame, kind)]


class Caller(FrameProcessor):
    """Stands for the transport and the STT. It says each turn, then waits for the LLM to be called."""

    def __init__(self, turns, llm):
        super().__init__()
        self._turns, self._llm = turns, llm

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, VADUserStoppedSpeakingFrame):
            await self.push_frame(TranscriptionFrame("words", "user", "", finalized=True))
        if isinstance(frame, EndFrame):  # held until the call is over; no interruption cancels it
            for turn in self._turns:
                self._llm.called.clear()
                for chunk in audio(np.concatenate([silence(0.3), turn, silence(0.6)])):
                    await self.push_frame(chunk)
                    await asyncio.sleep(0.005)
                await asyncio.wait_for(self._llm.called.wait(), 30)
        await self.push_frame(frame, direction)


class Llm(FrameProcessor):
    def __init__(self):
        super().__init__()
        self.prompts, self.called = [], asyncio.Event()

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, LLMContextFrame):
            self.prompts.append(list(frame.context.get_messages()))
            self.called.set()
        await self.push_frame(frame, direction)


def test_the_hint_reaches_the_llm_for_that_turn_only_though_the_model_is_slow(model_dir, monkeypatch):
    detector, answers = valtiming.load(model_dir, threads=1), iter([0.9, 0.1])

    def slow(clip):
        return threading.Event().wait(0.5) or Reading(next(answers))

    monkeypatch.setattr(detector._backend, "read", slow)
    turns = UserTurnStrategies(stop=[SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=0.01)])
    params = LLMUserAggregatorParams(vad_analyzer=SileroVADAnalyzer(), user_turn_strategies=turns)
    user, llm = LLMContextAggregatorPair(LLMContext(), user_params=params).user(), Llm()
    hint = EXAMPLE["validation_hint"](detector, max_wait=30)
    run([Caller([utterance(0), utterance(2)], llm), user, *hint, llm], [])
    said = {"role": "user", "content": "words"}
    assert llm.prompts == [[said, EXAMPLE["HINT"]], [said, said]]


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
    released, flush = threading.Event(), Stream.flush
    monkeypatch.setattr(Stream, "flush", lambda stream: released.wait(30) and flush(stream))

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
