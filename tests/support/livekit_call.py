"""A real AgentSession, with its own VAD, and a mock STT, LLM and loudspeaker."""

import asyncio
import time
from contextlib import asynccontextmanager

from livekit import rtc
from livekit.agents import DEFAULT_API_CONNECT_OPTIONS, Agent, AgentSession, function_tool, inference, llm, stt
from livekit.agents.voice import io

from calls import pcm_chunks, until
from speech import RATE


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
        if call.stalls:
            await asyncio.Event().wait()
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
    def __init__(self, interruption=None, preemptive=False):
        self.prompts, self.tool_calls, self.stalls = [], 0, False
        self.microphone, self.loudspeaker, self.stt, vad = Microphone(), Loudspeaker(), Stt(), inference.VAD()
        handling = {
            "turn_detection": "vad",
            "endpointing": {"min_delay": 0.01},
            "interruption": {"mode": "vad", "resume_false_interruption": False, **(interruption or {})},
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

    async def finish_turn(self, text="words"):
        await self.reply_to(lambda: self.stt.current.say(text))

    async def type_message(self, text):
        await self.reply_to(lambda: self.session.generate_reply(user_input=text))

    async def reply_to(self, action):
        before = self._replies()
        action()
        await until(lambda: self._replies() > before and (self.stalls or self.session.agent_state == "listening"))

    def _replies(self):
        if self.stalls:
            return len(self.prompts)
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
