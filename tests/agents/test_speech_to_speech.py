"""Each framework's own client of OpenAI's Realtime API, against a stand-in for the service."""

import asyncio
import time

import aiohttp
import numpy as np
import pytest
from livekit import rtc
from livekit.agents import Agent, AgentSession, inference
from livekit.agents.llm._realtime.openai import RealtimeModel  # which livekit-plugins-openai only renames
from pipecat.frames import frames
from pipecat.services.openai.realtime import events
from pipecat.services.openai.realtime.llm import OpenAIRealtimeLLMService

import livekit_call
import pipecat_call
from calls import HINT, hinted, page_code, pcm_chunks, until
from realtime_service import RealtimeService
from scripted import BAD_NEWS, Scripted, calm, scripted_detector, upset
from speech import RATE, silence
from valtiming.livekit import ValidationHint
from valtiming.pipecat import ValidationHintProcessor, ValidationTurnFrame


class Call:
    """`detects` is whether the service finds the ends of turns, and not the framework."""

    def __init__(self, detects):
        self.service, self.detects = RealtimeService(), detects

    async def turn(self, speech, pause=0.7, text=None):
        before = len(self.service.prompts)
        if self.detects:
            await self.service.speech_started()
            await until(self.user_speaks)
        await self.send(np.concatenate([speech, silence(pause)]))
        if text:
            await self.service.transcribed(text)
        if self.detects:
            for _ in range(3):  # the audio came faster than real time, so give back the pause
                await self.background.start(lambda _: None)
                await self.service.socket.ping()
                await asyncio.sleep(0.05)
            await self.service.speech_stopped()
        await until(lambda: len(self.service.prompts) > before)
        await self.play_reply()


class Pipecat(Call):
    async def run(self, url, script, **options):
        audio = events.AudioConfiguration(input=events.AudioInput(turn_detection=None if self.detects else False))
        settings = OpenAIRealtimeLLMService.Settings(session_properties=events.SessionProperties(audio=audio))
        llm = OpenAIRealtimeLLMService(api_key="none", base_url=url, settings=settings)
        params = {"user_turn_strategies": None, "vad_analyzer": None} if self.detects else {}
        self.call, hint = pipecat_call.Call(llm=llm, **params), ValidationHintProcessor(scripted_detector(), **options)
        self.background = hint._background

        async def greet_first(call):
            await call.input.push_frame(frames.LLMRunFrame())
            await until(lambda: self.service.prompts)
            await self.play_reply()
            self.service.prompts.clear()
            await script(self)

        await self.call.run(self.call.pipeline(hint), greet_first)

    def user_speaks(self):
        return len(self.call.passed(frames.UserStartedSpeakingFrame)) > len(self.service.prompts)

    async def send(self, samples):
        await self.call.send(samples, RATE)

    async def play_reply(self):
        await until(lambda: self.call.passed(frames.TTSStoppedFrame))
        self.call.output.seen = [one for one in self.call.output.seen if not isinstance(one, frames.TTSStoppedFrame)]
        async with self.call.agent_speaks():
            pass


class Attached(Agent):
    def __init__(self, hint):
        super().__init__(instructions="Listen.")
        self.hint = hint

    async def on_enter(self):
        self.hint.attach(self.session)

    async def on_user_turn_completed(self, turn_ctx, new_message):
        await self.hint.add_to(turn_ctx)


class LiveKit(Call):
    async def run(self, url, script, agent=Attached, stt=None, mutable=True, **options):
        self.microphone, self.loudspeaker = livekit_call.Microphone(), livekit_call.Loudspeaker()
        agent = agent(ValidationHint(scripted_detector(), **options))
        self.background = agent.hint._background
        handling = {"turn_detection": "vad", "endpointing": {"min_delay": 0.01}}
        turns = {"vad": None} if self.detects else {"vad": inference.VAD(), "turn_handling": handling}
        async with aiohttp.ClientSession() as http:
            model = RealtimeModel(api_key="none", base_url=url, http_session=http)
            model.capabilities.mutable_instructions = mutable
            async with AgentSession(llm=model, stt=stt, aec_warmup_duration=None, **turns) as self.session:
                self.session.input.audio, self.session.output.audio = self.microphone, self.loudspeaker
                await self.session.start(agent)
                await until(lambda: self.service.instructions)
                self.stt = stt
                await script(self)
                assert HINT not in str([agent.instructions, self.session.history.to_dict()])

    def user_speaks(self):
        return self.session.user_state == "speaking"

    async def send(self, samples):
        for chunk in pcm_chunks(samples):
            self.microphone.frames.put_nowait(rtc.AudioFrame(chunk, RATE, 1, len(chunk) // 2))
            await asyncio.sleep(0.002)
            await until(lambda: self.detects or self.session._activity._audio_recognition._vad_ch.empty())
        if self.stt:
            self.stt.current.say("words")

    async def play_reply(self):
        await until(lambda: self.session.agent_state == "speaking")
        self.loudspeaker.finish()
        await until(lambda: self.session.agent_state == "listening")


def run(call, script, **options):
    async def main():
        async with call.service.listening() as url:
            await call.run(url, script, **{"max_wait": 30, **options})

    asyncio.run(main())
    return hinted(call.service)


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


async def upset_then_calm(call):
    await call.turn(upset(2))
    await call.turn(calm(2))


@pytest.mark.parametrize("detects", [True, False])
@pytest.mark.parametrize("framework", [Pipecat, LiveKit])
def test_the_hint_arrives_before_the_reply_and_spends_the_gap(framework, detects, caplog):
    async def script(call):
        await upset_then_calm(call)
        await call.turn(upset(2))

    assert run(framework(detects), script, min_gap=60) == [True, False, False]
    assert "valtiming:" not in caplog.text


@pytest.mark.parametrize("framework", [Pipecat, LiveKit])
def test_a_reply_that_begins_first_gets_one_warning_and_spends_no_gap(framework, caplog):
    async def script(call):
        for pause in (0, 0, 0.7):
            await call.turn(upset(2)[:RATE], pause)

    assert run(framework(True), script, min_gap=60) == [False, False, True]
    assert caplog.text.count("began its reply before") == 1


def test_a_decision_that_outlasts_the_whole_reply_is_not_given_to_the_next_turn(monkeypatch):
    read = Scripted.read
    monkeypatch.setattr(Scripted, "read", lambda *arguments: time.sleep(0.3) or read(*arguments))

    async def script(call):
        await call.turn(upset(2)[:RATE], 0)
        await call.turn(calm(2))

    assert run(Pipecat(True), script) == [False, False]


@pytest.mark.parametrize("framework", [Pipecat, LiveKit])
def test_the_services_transcript_counts_only_if_it_comes_before_the_reply(framework, caplog):
    async def script(call):
        await call.turn(calm(2), text=BAD_NEWS)
        await call.service.transcribed(BAD_NEWS)
        await until(lambda: "only the voice counted" in caplog.text)
        await call.turn(calm(2))

    assert run(framework(True), script) == [True, False]


@pytest.mark.parametrize("detects", [True, False])
def test_livekit_with_an_stt_needs_no_other_code(detects):
    assert run(LiveKit(detects), upset_then_calm, agent=livekit_call.Listener, stt=livekit_call.Stt()) == [True, False]


def test_the_pages_realtime_agent():
    page = {}
    exec(page_code("stt_node") + page_code("on_enter"), page)
    page["detector"] = scripted_detector()
    assert run(LiveKit(True), upset_then_calm, agent=lambda _: page["RealtimeListener"]()) == [True, False]


def test_livekit_warns_once_of_a_model_that_cannot_be_told(caplog):
    assert run(LiveKit(True), upset_then_calm, mutable=False) == [False, False]
    assert caplog.text.count("valtiming:") == caplog.text.count("cannot change its instructions") == 1


def test_pipecat_tries_an_unknown_service_that_announces_no_turns_and_warns_once(caplog):
    class Other(pipecat_call.Llm):
        def service_metadata_frame(self):
            return frames.LLMServiceMetadataFrame(service_name=self.name, is_realtime_service=True)

    async def script(call):
        await until(lambda: "valtiming:" in caplog.text)
        for turns, speech in enumerate([calm(2), upset(2), upset(2)]):
            await call.send(np.concatenate([speech, silence(0.5)]), RATE)
            await hint._background.start(lambda _: None)
            async with call.agent_speaks():
                await until(lambda turns=turns: len(call.passed(ValidationTurnFrame)) > turns)

    call = pipecat_call.Call(llm=Other(None), vad_analyzer=None)
    hint = ValidationHintProcessor(scripted_detector(), min_gap=60)
    asyncio.run(call.run(call.pipeline(hint), script))
    assert [frame.decision.validate for frame in call.passed(ValidationTurnFrame)] == [False, True, False]
    assert len(call.passed(frames.LLMMessagesAppendFrame)) == caplog.text.count("not known to take a message") == 1
