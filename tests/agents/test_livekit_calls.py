"""Whole calls through a real AgentSession, with its own VAD, and a mock STT, LLM and loudspeaker."""

import asyncio
import time
from contextlib import asynccontextmanager

import numpy as np
import pytest
from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, Agent, AgentSession, function_tool, inference, llm, stt
from livekit.agents.voice import io

import valtiming
from calls import CALLS, HINT, hinted, page_code, pcm_chunks, turn, until
from scripted import calm, scripted_detector, upset
from speech import RATE, silence
from valtiming.livekit import ValidationHint


class Microphone(io.AudioInput):
    def __init__(self):
        super().__init__(label="scripted")
        self.frames = asyncio.Queue()

    async def __anext__(self):
        return await self.frames.get()


class Loudspeaker(io.AudioOutput):
    """Plays until it is told to finish, or is interrupted."""

    def __init__(self):
        super().__init__(label="mock", capabilities=io.AudioOutputCapabilities(pause=False))
        self._playing = False

    async def capture_frame(self, frame):
        await super().capture_frame(frame)
        self._playing = True
        self.on_playback_started(created_at=time.time())

    def flush(self):
        super().flush()

    def clear_buffer(self):
        self.finish(interrupted=True)

    def finish(self, interrupted=False):
        if self._playing:
            self._playing = False
            self.on_playback_finished(playback_position=1.0, interrupted=interrupted)


class Stt(stt.STT):
    def __init__(self):
        super().__init__(capabilities=stt.STTCapabilities(streaming=True, interim_results=False))
        self.current = None

    async def _recognize_impl(self, buffer, **options):
        raise NotImplementedError

    def stream(self, *, conn_options=DEFAULT_API_CONNECT_OPTIONS, **options):
        self.current = SttStream(stt=self, conn_options=conn_options)
        return self.current


class SttStream(stt.RecognizeStream):
    async def _run(self):
        async for _ in self._input_ch:
            pass

    def say(self, text):
        self._event_ch.send_nowait(
            stt.SpeechEvent(stt.SpeechEventType.FINAL_TRANSCRIPT, alternatives=[stt.SpeechData("en", text)])
        )


class Llm(llm.LLM):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def chat(self, *, chat_ctx, tools=None, conn_options=DEFAULT_API_CONNECT_OPTIONS, **options):
        return LlmStream(self, chat_ctx=chat_ctx, tools=tools or [], conn_options=conn_options)


class LlmStream(llm.LLMStream):
    async def _run(self):
        call, delta = self._llm.call, llm.ChoiceDelta(role="assistant", content="reply")
        call.prompts.append(self._chat_ctx.to_provider_format("openai")[0])
        if call.tool_calls:
            call.tool_calls -= 1
            wanted = llm.FunctionToolCall(name="look_up", arguments="{}", call_id=f"call-{call.tool_calls}")
            delta = llm.ChoiceDelta(role="assistant", tool_calls=[wanted])
        self._event_ch.send_nowait(llm.ChatChunk(id="chunk", delta=delta))


@function_tool
async def look_up():
    """Look something up."""
    return "found"


class Listener(Agent):
    def __init__(self, hint):
        super().__init__(instructions="Listen.")
        self.hint = hint

    def stt_node(self, audio, model_settings):
        return Agent.default.stt_node(self, self.hint.hear(audio, self.session), model_settings)

    async def on_user_turn_completed(self, turn_ctx, new_message):
        await self.hint.add_to(turn_ctx)


class Call:
    def __init__(self, interruption, preemptive):
        self.prompts, self.tool_calls = [], 0
        self.microphone, self.loudspeaker, self.stt, vad = Microphone(), Loudspeaker(), Stt(), inference.VAD()
        handling = {
            "turn_detection": "vad",
            "endpointing": {"min_delay": 0.01},
            "interruption": {"mode": "vad", "resume_false_interruption": False, **interruption},
            "preemptive_generation": {"enabled": preemptive},
        }
        self.session = AgentSession(
            stt=self.stt, llm=Llm(self), vad=vad, tools=[look_up], turn_handling=handling, aec_warmup_duration=None
        )
        self.session.input.audio, self.session.output.audio = self.microphone, self.loudspeaker
        self.session.output.set_audio_enabled(False)

    @property
    def history(self):
        return [self.session.history.to_dict(), self.session.current_agent.chat_ctx.to_dict()]

    async def send(self, samples, rate):
        """Each frame waits for the VAD, so that its events fall among the audio as they do in real time."""
        for chunk in pcm_chunks(samples, rate):
            self.microphone.frames.put_nowait(rtc.AudioFrame(chunk, rate, 1, len(chunk) // 2))
            await asyncio.sleep(0.002)
            await until(lambda: self.session._activity._audio_recognition._vad_ch.empty())

    async def finish_turn(self):
        await self._reply_to(lambda: self.stt.current.say("words"))

    async def type_message(self, text):
        await self._reply_to(lambda: self.session.generate_reply(user_input=text))

    async def _reply_to(self, action):
        before = self._replies()
        action()
        await until(lambda: self._replies() > before and self.session.agent_state == "listening")

    def _replies(self):
        return sum(item.type == "message" and item.text_content == "reply" for item in self.session.history.items)

    @asynccontextmanager
    async def agent_speaks(self):
        async def voice():
            yield rtc.AudioFrame.create(RATE, 1, RATE)

        self.session.output.set_audio_enabled(True)
        speech = self.session.say("news", audio=voice())
        await until(lambda: self.session.agent_state == "speaking")
        self.session.output.set_audio_enabled(False)
        yield speech
        self.loudspeaker.finish()
        await speech

    @asynccontextmanager
    async def muted(self):
        self.session.input.set_audio_enabled(False)
        yield
        self.session.input.set_audio_enabled(True)


def run(script, agent=None, interruption=None, preemptive=False, **options):
    async def main():
        call = Call(interruption or {}, preemptive)
        async with call.session:
            await call.session.start(agent or Listener(ValidationHint(scripted_detector(), max_wait=30, **options)))
            await script(call)
        return call

    return asyncio.run(main())


@pytest.mark.parametrize("script", CALLS, ids=lambda script: script.__name__)
def test_ordinary_conversation(script):
    run(script, **CALLS[script])


def test_loud_sound_over_the_agent_does_not_count_if_livekit_lets_the_agent_go_on():
    async def script(call):
        async with call.agent_speaks() as speech:
            await call.send(upset(1)[: 2 * RATE], RATE)
            assert call.session.user_state == "speaking" and not speech.interrupted
        await turn(call, calm(2))

    assert hinted(run(script, interruption={"min_words": 1})) == [False]


def test_a_barge_in_is_heard_from_its_start():
    async def script(call):
        async with call.agent_speaks() as speech:
            await turn(call, np.concatenate([upset(2)[: RATE // 3], calm(2)[RATE // 3 :]]))
            assert speech.interrupted

    assert hinted(run(script)) == [True]


def test_a_preemptive_reply_is_made_again_with_the_hint():
    call = run(lambda call: turn(call, upset(2)), preemptive=True)
    assert [(message["role"], message["content"]) for message in call.prompts[-1][-2:]] == [
        ("user", "words"),
        ("system", HINT),
    ]


def test_a_turn_is_decided_though_a_mute_cuts_it_off():
    async def script(call):
        await call.send(upset(1)[: 2 * RATE], RATE)
        async with call.muted():
            call.stt.current.say("words")
            await call._reply_to(lambda: call.session.commit_user_turn(transcript_timeout=0.1))

    assert hinted(run(script)) == [True]


def test_a_turn_that_is_cleared_gives_no_hint_and_uses_no_gap():
    async def script(call):
        await call.send(np.concatenate([upset(1), silence(0.5)]), RATE)
        call.session.clear_user_turn()
        await turn(call, calm(2))
        await turn(call, upset(2))

    assert hinted(run(script, min_gap=20)) == [False, True]


def test_the_gap_outlasts_a_handoff():
    async def script(call):
        await turn(call, upset(2))
        before = call.stt.current
        call.session.update_agent(Listener(call.session.current_agent.hint))
        await until(lambda: call.stt.current is not before)
        await turn(call, upset(2))
        await call.send(silence(6), RATE)
        await turn(call, upset(2))

    assert hinted(run(script, min_gap=8)) == [True, False, True]


def test_a_hint_that_hears_nothing_says_so():
    with pytest.raises(valtiming.ValTimingError, match="stt_node"):
        asyncio.run(ValidationHint(scripted_detector()).add_to(llm.ChatContext()))


def test_the_pages_agent_runs_with_the_starter():
    page = {}
    exec(page_code("livekit.agents"), page)
    page["detector"].threshold = 0
    assert hinted(run(lambda call: turn(call, calm(2)), page["Listener"]())) == [True]
