"""For LiveKit Agents: hear the user, and hint to the LLM when a turn calls for validation."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable, Coroutine
from functools import cache
from typing import Any

from livekit import rtc
from livekit.agents import AgentSession, llm
from livekit.agents.llm.chat_context import Instructions
from livekit.agents.voice import (
    AgentStateChangedEvent,
    ConversationItemAddedEvent,
    SpeechCreatedEvent,
    UserInputTranscribedEvent,
    UserStateChangedEvent,
)
from livekit.agents.voice.io import AudioInput, PlaybackFinishedEvent

from valtiming.errors import ValTimingError
from valtiming.inference.background import Background, Model
from valtiming.inference.conversation import Conversation
from valtiming.inference.decision import Decision
from valtiming.inference.hints import TOO_LATE, Hints, Wording

logger = logging.getLogger(__name__)


class ValidationHint:
    """Call `hear` from an `Agent`'s `stt_node`, and `add_to` from its `on_user_turn_completed`.

    A session with no STT never runs that node, so call `attach` from `on_enter` in place of `hear`. Make one for each
    session. Its agents may share it, so that `min_gap` outlasts a handoff.

    Args:
        model: A folder, a Hub id, or a loaded `Detector`, which sessions can share without the wait for loading.
        threshold: In place of the model's own.
        min_gap: The fewest seconds between two turns that validate. A reply that is never spoken starts no gap.
        words: Whether a model with a text branch reads the transcript.
        max_wait: The most seconds that a reply is held. A decision that comes later is dropped.
        language, wording, sure: Those of `Hints`.
    """

    def __init__(
        self,
        model: Model,
        *,
        threshold: float | None = None,
        min_gap: float = 0.0,
        words: bool = True,
        max_wait: float = 1.0,
        language: str | None = None,
        wording: str | Wording | None = None,
        sure: float | None = None,
    ) -> None:
        self._hints = Hints(language, wording, sure)
        self._background = Background(model, threshold, min_gap, words, max_wait, _report)
        self._session: AgentSession | None = None
        self._tap: _Tap | None = None
        self._realtime: _Realtime | None = None
        self._playing = False
        self._hinted = False  # whether the awaited reply has the hint
        self._said = ""  # the latest transcript since `add_to`
        self._unrecorded = False  # whether the turn that `add_to` ended has yet to enter the conversation
        self._tasks: set[asyncio.Task] = set()
        self._warn_once = cache(logger.warning)

    def hear(self, audio: AsyncIterable[rtc.AudioFrame], session: AgentSession) -> AsyncIterator[rtc.AudioFrame]:
        """The same frames, at once. The model hears them in a thread."""
        self._follow(session)
        self._retract()  # LiveKit opens the node anew when it clears the user's turn
        return self._passing(audio)

    def attach(self, session: AgentSession) -> None:
        """Hear the session's audio input itself."""
        self._follow(session)
        if session.input.audio is None:
            self._warn_once("valtiming: the session has no audio input, so no turn will get a hint")
        elif session.input.audio is not self._tap:
            session.input.audio = self._tap = _Tap(session.input.audio, self._hear_from)

    async def add_to(self, turn_ctx: llm.ChatContext) -> Decision | None:
        """End the turn, give the LLM the hint if it calls for one, and return its decision."""
        if self._session is None:
            raise ValTimingError(
                "no audio has been heard: call hear from the agent's stt_node, or with no STT, attach from its on_enter"
            )
        if self._unrecorded:  # the agent raised StopResponse, so the LLM will never see that turn
            self._tell(Conversation.reply_spoken, False)
        self._tell(Conversation.end_turn)
        self._said, self._unrecorded = "", self._realtime is None
        turn = await self._background.in_time(self._background.start(Conversation.latest))
        text = self._hints(turn)
        if self._realtime:
            await self._background.in_time(self._spawn(self._realtime.show(text)))
        else:
            self._hinted = bool(text)
            if text:
                turn_ctx.add_message(role="system", content=text)
        return turn

    def cancel_turn(self) -> None:
        """Forget the turn. With no STT, LiveKit gives no sign of `clear_user_turn`, so call this beside it."""
        self._tell(Conversation.cancel_turn)
        self._refresh()

    def _follow(self, session: AgentSession) -> None:
        if self._session is None:
            self._session = session
            session.on("user_state_changed", self._on_user_state)
            session.on("agent_state_changed", lambda event: self._on_agent_state(session, event))
            session.on("user_input_transcribed", self._on_transcript)
            session.on("conversation_item_added", self._on_item)
            session.on("speech_created", self._on_speech_created)
            session.on("agent_false_interruption", lambda _: self._retract())
        elif session is not self._session:
            raise ValTimingError("a ValidationHint hears one session; make one for each, from the same detector")

    def _find_realtime(self) -> None:
        """A handoff may bring another model."""
        assert self._session
        try:
            model = self._session.current_agent.realtime_llm_session
        except RuntimeError:  # the agent has an ordinary LLM, or is between two
            model = None
        if model is (self._realtime and self._realtime.model):
            return
        self._realtime = _Realtime(self._session, model) if model else None
        self._background.watch(self._on_speech if model else None)
        if model and not model.capabilities.mutable_instructions:
            self._warn_once(
                "valtiming: %s cannot change its instructions during a call, so it gets no hint",
                model.realtime_model.label,
            )

    async def _passing(self, audio: AsyncIterable[rtc.AudioFrame]) -> AsyncIterator[rtc.AudioFrame]:
        async for frame in audio:
            self._hear_from(None, frame)
            yield frame

    def _hear_from(self, tap: "_Tap | None", frame: rtc.AudioFrame) -> None:
        if tap is self._tap:  # so that no frame is heard twice
            self._find_realtime()
            self._tell(Conversation.hear, bytes(frame.data), frame.sample_rate, frame.num_channels)

    def _tell(self, method: Callable[..., Any], *arguments: Any) -> None:
        self._background.start(method, *arguments)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)
        return task

    def _retract(self) -> None:
        self._said = ""
        self._tell(Conversation.retract)
        self._refresh()

    def _on_user_state(self, event: UserStateChangedEvent) -> None:
        if event.new_state == "speaking":
            self._tell(Conversation.user_started, max(time.time() - event.created_at, 0.0))
            if self._realtime:
                self._realtime.replying = False
        elif event.old_state == "speaking":
            self._tell(Conversation.user_stopped)

    def _on_transcript(self, event: UserInputTranscribedEvent) -> None:
        if not (text := event.transcript.strip()):
            return
        if not (self._realtime and self._realtime.model.capabilities.user_transcription):  # whose own come late
            self._tell(Conversation.claim)
            self._said = text
        if event.is_final:
            self._tell(Conversation.transcribed, text)

    def _on_item(self, event: ConversationItemAddedEvent) -> None:
        if event.item.type != "message" or event.item.role != "user":
            return
        if self._said and self._said in (event.item.text_content or ""):
            self._retract()  # it was recorded without `add_to`, so its reply was skipped
        self._unrecorded = False

    def _on_agent_state(self, session: AgentSession, event: AgentStateChangedEvent) -> None:
        if event.new_state == "speaking":
            self._playing, self._unrecorded = True, False
            self._tell(Conversation.agent_started, bool(self._realtime.hint) if self._realtime else self._hinted)
            if session.output.audio:
                session.output.audio.once("playback_finished", self._on_playback_finished)
        elif event.old_state == "speaking":
            if self._playing and session.user_state == "speaking":  # the agent was cut short, or paused, for the user
                self._tell(Conversation.claim)
            self._tell(Conversation.agent_stopped)
        if event.new_state == "listening" and self._realtime:
            self._realtime.replying = False
            self._refresh()

    def _on_playback_finished(self, event: PlaybackFinishedEvent) -> None:
        self._playing = event.interrupted

    def _on_speech(self, turn: Decision | None) -> None:
        """A realtime model may reply at any pause, so its instructions follow the turn so far."""
        if self._realtime and not self._realtime.replying:
            self._spawn(self._realtime.show(self._hints(turn)))

    def _refresh(self) -> None:
        if self._realtime:
            self._background.start(Conversation.latest).add_done_callback(lambda done: self._on_speech(done.result()))

    def _on_speech_created(self, event: SpeechCreatedEvent) -> None:
        realtime = self._realtime
        if not realtime or event.source != "generate_reply" or event.speech_handle.input_details.modality != "audio":
            return
        realtime.replying, self._said = True, ""
        missed = realtime.model.capabilities.mutable_instructions and not realtime.hint
        self._tell(Conversation.end_turn)
        if missed:
            self._background.start(Conversation.latest).add_done_callback(
                lambda done: self._hints(done.result()) and self._warn_once(TOO_LATE)
            )


class _Realtime:
    """A realtime model ignores the turn's context, so the hint goes after its instructions for as long as it holds."""

    def __init__(self, session: AgentSession, model: llm.RealtimeSession) -> None:
        self.model, self._session = model, session
        self.hint: str | None = None
        self.replying = False
        self._lock = asyncio.Lock()
        model.on("input_speech_stopped", self._on_turn_ended)

    async def show(self, hint: str | None) -> None:
        async with self._lock:
            if hint == self.hint or not self.model.capabilities.mutable_instructions:
                return
            try:
                own = self._session.current_agent.instructions
                if isinstance(own, Instructions):
                    own = own.render(modality="audio" if self.model.capabilities.audio_output else "text")
                await self.model.update_instructions(f"{own}\n\n{hint}" if hint else own)
                self.hint = hint
            except Exception as error:  # the user must still get a reply
                logger.error("valtiming could not update the realtime model's instructions: %s", error)

    def _on_turn_ended(self, _: llm.InputSpeechStoppedEvent) -> None:
        self.replying = True


class _Tap(AudioInput):
    def __init__(self, source: AudioInput, hear: Callable[["_Tap", rtc.AudioFrame], None]) -> None:
        super().__init__(label="valtiming", source=source)
        self._hear = hear

    async def __anext__(self) -> rtc.AudioFrame:
        self._hear(self, frame := await super().__anext__())
        return frame


def _report(error: Exception) -> None:
    logger.error("valtiming could not hear the audio: %s", error, exc_info=error)
