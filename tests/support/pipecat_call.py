"""A real Pipecat pipeline, with its own VAD and aggregators, between a scripted caller and a mock LLM."""

import asyncio
from contextlib import asynccontextmanager

from pipecat.audio.vad.silero import SileroVADAnalyzer
from pipecat.frames import frames
from pipecat.pipeline.pipeline import Pipeline
from pipecat.pipeline.worker import PipelineWorker
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.aggregators.llm_response_universal import LLMContextAggregatorPair, LLMUserAggregatorParams
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.services.llm_service import LLMService
from pipecat.turns.user_mute import BaseUserMuteStrategy
from pipecat.turns.user_stop import SpeechTimeoutUserTurnStopStrategy
from pipecat.turns.user_turn_strategies import UserTurnStrategies
from pipecat.workers.runner import WorkerRunner

from calls import PATIENCE, pcm_chunks, until


class Relay(FrameProcessor):
    """Stands for a transport, an STT or a TTS, and keeps what passes through it."""

    def __init__(self):
        super().__init__()
        self.seen = []

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        self.seen.append(frame)
        await self.push_frame(frame, direction)


class Switch(BaseUserMuteStrategy):
    on, last = False, None

    async def process_frame(self, frame):
        await super().process_frame(frame)
        if isinstance(frame, frames.InputAudioRawFrame):
            self.last = frame
        return self.on


class Llm(LLMService):
    def __init__(self, call):
        super().__init__()
        self._call = call
        self.register_function("look_up", self._look_up)

    async def _look_up(self, params):
        await until(lambda: not self._call.filler or self._call.filler in str(self._call.history))
        params.context.add_message({"role": "developer", "content": "a tool's note"})
        await params.result_callback({"found": True})

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if not isinstance(frame, frames.LLMContextFrame):
            await self.push_frame(frame, direction)
            return
        call = self._call
        call.prompts.append(list(self.get_llm_adapter().get_messages(frame.context)))
        await self.push_frame(frames.LLMFullResponseStartFrame())
        if call.stalls:
            await asyncio.Event().wait()
        if call.tool_calls:
            if call.filler:
                await self.push_frame(frames.LLMTextFrame(call.filler))
            call.tool_calls -= 1
            name = f"call-{call.tool_calls}"
            await self.run_function_calls([frames.FunctionCallFromLLM("look_up", name, {}, frame.context)])
        else:
            await self.push_frame(frames.LLMTextFrame("reply"))
        await self.push_frame(frames.LLMFullResponseEndFrame())


class Call:
    def __init__(self, start=None, llm=None, **params):
        self.prompts, self.tool_calls, self.stalls, self.filler = [], 0, False, None
        self.context, self._mute = LLMContext(), Switch()
        stop = [SpeechTimeoutUserTurnStopStrategy(user_speech_timeout=0.01)]
        params = {"user_turn_stop_timeout": PATIENCE, "audio_idle_timeout": PATIENCE, **params}
        params.setdefault("vad_analyzer", SileroVADAnalyzer())
        params.setdefault("user_turn_strategies", UserTurnStrategies(start=start, stop=stop))
        params = LLMUserAggregatorParams(user_mute_strategies=[self._mute], **params)
        self.user, self.assistant = LLMContextAggregatorPair(self.context, user_params=params)
        self.input, self.stt, self.llm, self.tts, self.output = Relay(), Relay(), llm or Llm(self), Relay(), Relay()

    def pipeline(self, *processors):
        return Pipeline([self.input, self.stt, self.user, *processors, self.llm, self.tts, self.output, self.assistant])

    async def run(self, pipeline, script):
        worker, runner = PipelineWorker(pipeline, enable_rtvi=False), WorkerRunner(handle_sigint=False)
        await runner.add_workers(worker)
        running = asyncio.create_task(runner.run())
        try:
            await until(lambda: self.passed(frames.StartFrame))
            await script(self)
        finally:
            await worker.queue_frame(frames.EndFrame())
            await running

    @property
    def history(self):
        return self.context.get_messages()

    def passed(self, kind):
        return [frame for frame in self.output.seen if isinstance(frame, kind)]

    async def send(self, samples, rate):
        """One frame at a time, so that the VAD's frames fall among the audio as they do in real time."""
        for chunk in pcm_chunks(samples, rate):
            await self.input.push_frame(frame := frames.InputAudioRawFrame(chunk, rate, 1))
            while self._mute.last is not frame:
                await asyncio.sleep(0)

    async def transcribe(self, text):
        await self.stt.push_frame(frames.TranscriptionFrame(text, "user", "", finalized=True))

    async def finish_turn(self, text="words"):
        await self.reply_to(self.transcribe(text))

    async def type_message(self, text):
        message = frames.LLMMessagesAppendFrame([{"role": "user", "content": text}], run_llm=True)
        await self.reply_to(self.input.push_frame(message))

    async def reply_to(self, action):
        before = self._replies()
        await action
        await until(lambda: self._replies() > before)

    def _replies(self):
        return len(self.prompts) if self.stalls else self.history.count({"role": "assistant", "content": "reply"})

    @asynccontextmanager
    async def agent_speaks(self):
        await self._from_output(frames.BotStartedSpeakingFrame())
        yield
        await self._from_output(frames.BotStoppedSpeakingFrame())

    async def _from_output(self, frame):
        await self.output.push_frame(frame, FrameDirection.UPSTREAM)
        await until(lambda: any(seen is frame for seen in self.input.seen[-20:]))

    @asynccontextmanager
    async def muted(self):
        self._mute.on = True
        yield
        self._mute.on = False
