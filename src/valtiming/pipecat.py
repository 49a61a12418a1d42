"""Pipecat processors that decide, for each of the user's turns, whether to answer with validation."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from pipecat.frames.frames import (
    BotStartedSpeakingFrame,
    BotStoppedSpeakingFrame,
    EndFrame,
    Frame,
    FunctionCallResultFrame,
    FunctionCallsStartedFrame,
    InputAudioRawFrame,
    LLMContextFrame,
    LLMContextUserTurnFrame,
    LLMMessagesAppendFrame,
    LLMServiceMetadataFrame,
    ProposedUserStoppedSpeakingFrame,
    StartFrame,
    SystemFrame,
    TranscriptionFrame,
    UserMuteStartedFrame,
    UserStartedSpeakingFrame,
    UserStoppedSpeakingFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.pipeline.llm_switcher import LLMSwitcher
from pipecat.processors.aggregators.llm_context import LLMContext
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor
from pipecat.services.llm_service import LLMService

from valtiming.inference.background import Background, Model
from valtiming.inference.conversation import Conversation, Heard
from valtiming.inference.decision import Decision
from valtiming.inference.hints import TOO_LATE, Hints, Wording

# Speech-to-speech services go by name, since each one's module needs its own extra.
_REPLY_ON_REQUEST = {"OpenAIRealtimeLLMService", "GrokRealtimeLLMService"}  # where their turn detection is off
_TAKE_MESSAGES = {*_REPLY_ON_REQUEST, "GeminiLiveLLMService", "AWSNovaSonicLLMService"}
_UNDECLARED = {"OpenAILiveLLMService"}  # its metadata does not say that it is one

logger = logging.getLogger(__name__)


@dataclass
class ValidationDecisionFrame(SystemFrame):
    """One of the user's utterances. Its times and probability are its own; `validate` answers for the turn so far."""

    decision: Decision


@dataclass
class ValidationTurnFrame(SystemFrame):
    """The decision on a whole turn, when it ends. Times count the audio that has reached the processor."""

    decision: Decision


class ValidationTimingProcessor(FrameProcessor):
    """Passes every frame on unchanged, and adds decision frames when the user stops speaking.

    Put it between the user's context aggregator and the LLM. Pipecat calls the LLM before it announces the end of the
    turn, so only there can the call be held until the decision is out.

    Args:
        model: A folder, a Hub id, or a loaded `Detector`, which calls can share without the wait for loading.
        threshold: In place of the model's own.
        min_gap: The fewest seconds between two turns that validate. A reply that is never spoken starts no gap.
        words: Whether a model with a text branch reads the transcript.
        max_wait: The most seconds that an LLM call is held. A decision that comes later is dropped.
    """

    def __init__(
        self,
        model: Model,
        *,
        threshold: float | None = None,
        min_gap: float = 0.0,
        words: bool = True,
        max_wait: float = 1.0,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self._background = Background(model, threshold, min_gap, words, max_wait, self._report)
        self._has_turns = self._in_turn = False  # whether the pipeline announces turns, and whether one is open
        self._llms: list[LLMService] = []
        self._realtime: _Realtime | None = None
        self._context: LLMContext | None = None  # of the latest LLM call
        self._transcripts: list[str] = []  # on their way to `process_frame`
        self._guess = ""  # the transcript that a speculative call answers
        self._hinted: bool | None = None  # whether the awaited reply has a hint; None leaves that to the decision
        self._announcing: set[asyncio.Task] = set()

    async def queue_frame(self, frame: Frame, *arguments: Any, **options: Any) -> None:
        # In the queue, the frame that ends a turn overtakes the one with its words.
        if isinstance(frame, LLMContextUserTurnFrame) and not (frame.speculation or self._realtime):
            self._transcripts.append(frame.text)
        await super().queue_frame(frame, *arguments, **options)

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        await self._follow(frame, direction)
        await self.push_frame(frame, direction)

    async def cleanup(self) -> None:
        await super().cleanup()
        await self._drop_announcements()

    async def _follow(self, frame: Frame, direction: FrameDirection) -> None:
        start = self._background.start
        match frame:
            case InputAudioRawFrame():
                start(Conversation.hear, frame.audio, frame.sample_rate, frame.num_channels)
            case StartFrame():
                self._llms = _llms_after(self)
            case LLMServiceMetadataFrame():
                self._realtime = _Realtime.of(frame, self._llms)
                self._background.watch(self._on_speech if self._realtime else None)
            case BotStartedSpeakingFrame():
                if self._realtime:  # it need not announce turns, or wait for their end
                    self._announce(Conversation.end_turn)
                self._reply_spoken(Conversation.agent_started)
            case BotStoppedSpeakingFrame():
                start(Conversation.agent_stopped)
            case VADUserStartedSpeakingFrame():
                start(Conversation.user_started, frame.start_secs, self._has_turns)
                self._note_silent_reply()
            case VADUserStoppedSpeakingFrame():
                self._announce(Conversation.user_stopped)
            case UserMuteStartedFrame() if self._in_turn:  # a mute swallows the VAD's stop
                self._announce(Conversation.user_stopped)
            case UserStartedSpeakingFrame():
                self._has_turns = self._in_turn = True
                self._note_silent_reply()
                start(Conversation.claim)
            case UserStoppedSpeakingFrame():
                self._in_turn = False
                self._pass_transcripts()
                self._announce(Conversation.end_turn)
            case TranscriptionFrame() if self._realtime:  # the service's own, on its way upstream
                start(Conversation.transcribed, frame.text)
            case LLMContextUserTurnFrame():
                self._guess = frame.text if frame.speculation else ""
                self._pass_transcripts()
            case LLMContextFrame() if direction is FrameDirection.DOWNSTREAM and not self._realtime:
                self._context = frame.context
                if self._in_turn or frame.speculation:
                    self._announce(Conversation.user_stopped)
                elif not self._has_turns:
                    self._announce(Conversation.end_turn)
                self._before_llm(frame, await self._wait(self._guess if frame.speculation else ""))
            case EndFrame():
                self._announce(Conversation.end_turn)
                await self._wait()

    def _before_llm(self, frame: LLMContextFrame, turn: Decision | None) -> None:
        self._hinted = bool(turn and turn.validate)

    def _on_speech(self, turn: Decision | None) -> None:
        """With a speech-to-speech service, whenever the user has said more."""

    def _pass_transcripts(self) -> None:
        while self._transcripts:
            self._background.start(Conversation.transcribed, self._transcripts.pop(0))

    def _reply_spoken(self, method: Callable[[Conversation, bool | None], None]) -> None:
        self._background.start(method, self._hinted)
        if self._hinted:
            self._hinted = False

    def _note_silent_reply(self) -> None:
        """A bot with no voice leaves its reply only in the context. With no LLM either, no reply is awaited."""
        if self._realtime:
            return
        if self._context is None or _field(_last_said(self._context.messages), "role") == "assistant":
            self._reply_spoken(Conversation.reply_spoken)

    def _announce(self, method: Callable[[Conversation], Heard]) -> None:
        result = self._background.start(method)

        async def announce() -> None:
            heard = await asyncio.shield(result)
            utterances, turn = heard or Heard([])
            for utterance in utterances:
                await self.push_frame(ValidationDecisionFrame(utterance))
            if turn:
                await self.push_frame(ValidationTurnFrame(turn))

        task = self.create_task(announce())
        self._announcing.add(task)
        task.add_done_callback(self._announcing.discard)

    async def _wait(self, guess: str = "") -> Decision | None:
        """The turn's decision, once the frames for it are out."""
        latest = self._background.start(Conversation.latest, guess)
        results = await self._background.in_time(asyncio.gather(latest, *self._announcing, return_exceptions=True))
        if results is None:
            await self._drop_announcements()  # or they would be taken for the next turn's
        return results[0] if results and isinstance(results[0], Decision) else None

    async def _drop_announcements(self) -> None:
        for task in list(self._announcing):
            await self.cancel_task(task)

    def _report(self, error: Exception) -> None:
        self.create_task(self.push_error(f"valtiming could not hear the audio: {error}", exception=error))


class ValidationHintProcessor(ValidationTimingProcessor):
    """Also shows the LLM a hint, while it answers a spoken turn that calls for validation.

    `language`, `wording` and `sure` are those of `Hints`. The other arguments are its parent's.
    """

    def __init__(
        self,
        model: Model,
        *,
        language: str | None = None,
        wording: str | Wording | None = None,
        sure: float | None = None,
        **options: Any,
    ) -> None:
        self._hints = Hints(language, wording, sure)
        super().__init__(model, **options)
        self._hinted = False
        self._said: str | None = None  # the transcript that the next LLM call should answer
        self._hint: _Hint | None = None
        self._appended: asyncio.Event | None = None  # this turn's hint to a speech-to-speech service; set once it is in
        self._replies = self._replies_over = 0  # that service's; while they differ, a hint would come too late
        self._warn_once = cache(logger.warning)

    async def _follow(self, frame: Frame, direction: FrameDirection) -> None:
        await super()._follow(frame, direction)
        match frame:
            case StartFrame():
                for llm in self._llms:  # the calls that follow a tool's result reach it from its other side
                    llm.add_event_handler("on_before_process_frame", lambda _, frame: self._show_hint(frame))
                    llm.add_event_handler("on_after_process_frame", lambda _, frame: self._note_appended(frame))
            case LLMServiceMetadataFrame() if self._realtime and not self._realtime.takes_messages:
                self._warn_once(
                    "valtiming: %s is not known to take a message during a call, so the hint may never reach it",
                    frame.service_name,
                )
            case LLMContextUserTurnFrame():
                self._said = frame.text
            case FunctionCallsStartedFrame() | FunctionCallResultFrame() if self._hint:
                self._hint.awaits_tool = True
            case ProposedUserStoppedSpeakingFrame() | BotStartedSpeakingFrame():
                self._replies += 1
            case UserStartedSpeakingFrame() | VADUserStartedSpeakingFrame() | BotStoppedSpeakingFrame():
                # Only after any decision that is still on its way, which would otherwise go to the next turn.
                call, count = asyncio.get_running_loop().call_soon_threadsafe, self._replies
                self._background.start(lambda _: call(setattr, self, "_replies_over", count))
                if not self._hinted:
                    self._appended = None
            case UserStoppedSpeakingFrame() if self._realtime and self._realtime.waits:
                # This frame asks for the reply, and would overtake the hint.
                self._append(await self._wait())
                if self._appended:
                    await self._background.in_time(asyncio.ensure_future(self._appended.wait()))

    def _before_llm(self, frame: LLMContextFrame, turn: Decision | None) -> None:
        said, self._said = self._said, None
        question = next((m for m in reversed(frame.context.messages) if _field(m, "role") == "user"), None)
        if said is not None and said in str(_field(question, "content")):  # and not typed
            text = self._hints(turn)
            self._hint = _Hint({"role": "developer", "content": text}, question) if text else None
        self._hinted = self._show_hint(frame)

    def _show_hint(self, frame: Frame) -> bool:
        if not (self._hint and isinstance(frame, LLMContextFrame)) or isinstance(frame.context, _HintedContext):
            return False
        if shown := self._hint.applies(frame.context.messages):
            frame.context = _HintedContext(frame.context, self._hint)
        return shown

    def _on_speech(self, turn: Decision | None) -> None:
        if self._realtime and not self._realtime.waits:
            self._append(turn)

    def _append(self, turn: Decision | None) -> None:
        if self._appended or not (text := self._hints(turn)):
            return
        if self._replies > self._replies_over and self._realtime and not self._realtime.waits:
            self._warn_once(TOO_LATE)
            return
        self._appended, self._hinted = asyncio.Event(), True
        self.create_task(self.push_frame(_HintFrame([{"role": "developer", "content": text}], run_llm=False)))

    def _note_appended(self, frame: Frame) -> None:
        if self._appended and isinstance(frame, _HintFrame):
            self._appended.set()


@dataclass
class _HintFrame(LLMMessagesAppendFrame):
    """The hint, for a speech-to-speech service. The turn outlasts an interruption, so this does too."""

    interruptible: bool = field(default=False, init=False)


@dataclass
class _Realtime:
    """A speech-to-speech service. It hears the audio itself, and replies without a context frame."""

    takes_messages: bool
    waits: bool  # for the pipeline to end the turn; otherwise it may reply at any pause

    @classmethod
    def of(cls, metadata: LLMServiceMetadataFrame, llms: list[LLMService]) -> "_Realtime | None":
        kinds = {kind.__name__ for llm in llms if llm.name == metadata.service_name for kind in type(llm).__mro__}
        if not (metadata.is_realtime_service or kinds & _UNDECLARED):
            return None
        return cls(bool(kinds & _TAKE_MESSAGES), bool(kinds & _REPLY_ON_REQUEST) and not metadata.user_turn_strategies)


@dataclass
class _Hint:
    message: Any
    question: Any  # the user's message that it is about
    awaits_tool: bool = False  # so whatever the bot has said since was only a filler

    def applies(self, messages: list[Any]) -> bool:
        """To one LLM call: until the bot has answered the question, or the user has said something else."""
        after_tool, self.awaits_tool = self.awaits_tool, False
        return _last_said(messages, ("user",) if after_tool else ("user", "assistant")) is self.question


class _HintedContext(LLMContext):
    """A view of a context that shows the hint and never stores it. A tool's changes reach the context itself."""

    __slots__ = ("_hint",)

    def __init__(self, context: LLMContext, hint: _Hint) -> None:
        self.__dict__, self._hint = context.__dict__, hint

    def get_messages(self, *arguments: Any, **options: Any) -> list[Any]:
        messages = []
        for message in super().get_messages(*arguments, **options):
            messages += [message, self._hint.message] if message is self._hint.question else [message]
        return messages

    def set_messages(self, messages: list[Any]) -> None:
        super().set_messages([message for message in messages if message is not self._hint.message])


def _llms_after(processor: FrameProcessor | None) -> list[LLMService]:
    while processor:
        if isinstance(processor, LLMSwitcher):
            return processor.llms
        if isinstance(processor, LLMService):
            return [processor]
        processor = processor.next
    return []


def _last_said(messages: list[Any], roles: tuple[str, ...] = ("user", "assistant")) -> Any:
    return next((one for one in reversed(messages) if _field(one, "role") in roles and _field(one, "content")), None)


def _field(message: Any, name: str) -> Any:
    """A message in one provider's own format has no fields that we know."""
    return message.get(name) if isinstance(message, dict) else None
