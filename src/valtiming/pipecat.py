"""Pipecat processors that decide, for each of the user's turns, whether to answer with validation."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from pipecat.frames.frames import (
    BotStartedSpeakingFrame,
    BotStoppedSpeakingFrame,
    EndFrame,
    Frame,
    InputAudioRawFrame,
    LLMContextFrame,
    LLMContextUserTurnFrame,
    StartFrame,
    SystemFrame,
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
from valtiming.inference.hints import SURE, Hints, Wording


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
    turn, so only there can the call be held until the decision is out. Audio is never held.

    Args:
        model: A folder, a Hub id, or a loaded `Detector`, which calls can share without the wait for loading.
        threshold: In place of the model's own.
        min_gap: The fewest seconds between two turns that validate.
        max_wait: The most seconds that an LLM call is held. A decision that comes later is dropped.
    """

    def __init__(
        self,
        model: Model,
        *,
        threshold: float | None = None,
        min_gap: float = 0.0,
        max_wait: float = 1.0,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        self._background = Background(model, threshold, min_gap, max_wait, self._report)
        self._has_turns = self._in_turn = False  # whether the pipeline announces turns, and whether one is open
        self._announcing: set[asyncio.Task] = set()

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        start = self._background.start
        match frame:
            case InputAudioRawFrame():
                start(Conversation.hear, frame.audio, frame.sample_rate, frame.num_channels)
            case BotStartedSpeakingFrame():
                start(Conversation.agent_started)
            case BotStoppedSpeakingFrame():
                start(Conversation.agent_stopped)
            case VADUserStartedSpeakingFrame():
                start(Conversation.user_started, frame.start_secs, self._has_turns)
            case VADUserStoppedSpeakingFrame():
                self._announce(Conversation.user_stopped)
            case UserMuteStartedFrame() if self._in_turn:  # a mute swallows the VAD's stop
                self._announce(Conversation.user_stopped)
            case UserStartedSpeakingFrame():
                self._has_turns = self._in_turn = True
                start(Conversation.claim)
            case UserStoppedSpeakingFrame():
                self._in_turn = False
                self._announce(Conversation.end_turn)
            case LLMContextFrame() if direction is FrameDirection.DOWNSTREAM:
                if self._in_turn or frame.speculation:
                    self._announce(Conversation.user_stopped)
                elif not self._has_turns:
                    self._announce(Conversation.end_turn)
                self._before_llm(frame, await self._wait())
            case EndFrame():
                self._announce(Conversation.end_turn)
                await self._wait()
        await self.push_frame(frame, direction)

    async def cleanup(self) -> None:
        await super().cleanup()
        await self._drop_announcements()

    def _before_llm(self, frame: LLMContextFrame, turn: Decision | None) -> None:
        """For a subclass to act on the latest turn's decision."""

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

    async def _wait(self) -> Decision | None:
        """The latest turn's decision, once the frames for it are out."""
        results = await self._background.in_time(
            asyncio.gather(self._background.start(Conversation.latest), *self._announcing, return_exceptions=True)
        )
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
        sure: float = SURE,
        **options: Any,
    ) -> None:
        self._hints = Hints(language, wording, sure)
        super().__init__(model, **options)
        self._said: str | None = None  # the transcript that the next LLM call should answer
        self._hint: _Hint | None = None

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        if isinstance(frame, LLMContextUserTurnFrame):
            self._said = frame.text
        elif isinstance(frame, StartFrame):
            # The calls that follow a tool's result reach the LLM from its other side.
            llm = self.next
            while llm and not isinstance(llm, LLMService | LLMSwitcher):
                llm = llm.next
            if llm:
                llm.add_event_handler("on_before_process_frame", lambda _, frame: self._show_hint(frame))
        await super().process_frame(frame, direction)

    def _before_llm(self, frame: LLMContextFrame, turn: Decision | None) -> None:
        said, self._said = self._said, None
        question = next((m for m in reversed(frame.context.messages) if _field(m, "role") == "user"), None)
        spoken = said is not None and said in str(_field(question, "content"))  # and not typed
        text = self._hints(turn) if spoken else None
        self._hint = _Hint({"role": "developer", "content": text}, question) if text else None
        self._show_hint(frame)

    def _show_hint(self, frame: Frame) -> None:
        if self._hint and isinstance(frame, LLMContextFrame) and self._hint.place(frame.context.messages):
            frame.context = _HintedContext(frame.context, self._hint)


@dataclass
class _Hint:
    message: Any
    question: Any  # the user's message that it is about

    def place(self, messages: list[Any]) -> int | None:
        """Just after the question, until the LLM has said something or the user has spoken again."""
        for index in reversed(range(len(messages))):
            if messages[index] is self.question:
                return index + 1
            if _field(messages[index], "role") in ("user", "assistant") and _field(messages[index], "content"):
                break
        return None


class _HintedContext(LLMContext):
    """A view of a context that shows the hint and never stores it. A tool's changes reach the context itself."""

    __slots__ = ("_hint",)

    def __init__(self, context: LLMContext, hint: _Hint) -> None:
        self.__dict__, self._hint = context.__dict__, hint

    def get_messages(self, *arguments: Any, **options: Any) -> list[Any]:
        messages = list(super().get_messages(*arguments, **options))
        if place := self._hint.place(messages):
            messages.insert(place, self._hint.message)
        return messages

    def set_messages(self, messages: list[Any]) -> None:
        super().set_messages([message for message in messages if message is not self._hint.message])


def _field(message: Any, name: str) -> Any:
    """A message in one provider's own format has no fields that we know."""
    return message.get(name) if isinstance(message, dict) else None
