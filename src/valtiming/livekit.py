"""For LiveKit Agents: hear the user, and hint to the LLM when a turn calls for validation."""

import logging
import time
from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import Any

from livekit import rtc
from livekit.agents import AgentSession, llm
from livekit.agents.voice import AgentStateChangedEvent, UserInputTranscribedEvent, UserStateChangedEvent
from livekit.agents.voice.io import PlaybackFinishedEvent

from valtiming.errors import ValTimingError
from valtiming.inference.background import Background, Model
from valtiming.inference.conversation import Conversation
from valtiming.inference.decision import Decision
from valtiming.inference.hints import SURE, Hints, Wording

logger = logging.getLogger(__name__)


class ValidationHint:
    """Call `hear` from an `Agent`'s `stt_node`, and `add_to` from its `on_user_turn_completed`.

    Make one for each session. Its agents may share it, so that `min_gap` outlasts a handoff.

    Args:
        model: A folder, a Hub id, or a loaded `Detector`, which sessions can share without the wait for loading.
        threshold: In place of the model's own.
        min_gap: The fewest seconds between two turns that validate.
        max_wait: The most seconds that a reply is held. A decision that comes later is dropped.
        language, wording, sure: Those of `Hints`.
    """

    def __init__(
        self,
        model: Model,
        *,
        threshold: float | None = None,
        min_gap: float = 0.0,
        max_wait: float = 1.0,
        language: str | None = None,
        wording: str | Wording | None = None,
        sure: float = SURE,
    ) -> None:
        self._hints = Hints(language, wording, sure)
        self._background = Background(model, threshold, min_gap, max_wait, _report)
        self._session: AgentSession | None = None
        self._playing = False

    def hear(self, audio: AsyncIterable[rtc.AudioFrame], session: AgentSession) -> AsyncIterator[rtc.AudioFrame]:
        """The same frames, at once. The model hears them in a thread."""
        if self._session is None:
            self._session = session
            session.on("user_state_changed", self._on_user_state)
            session.on("agent_state_changed", lambda event: self._on_agent_state(session, event))
            session.on("user_input_transcribed", self._on_transcript)
            session.on("agent_false_interruption", lambda _: self._tell(Conversation.retract))
        elif session is not self._session:
            raise ValTimingError("a ValidationHint hears one session; make one for each, from the same detector")
        self._tell(Conversation.retract)  # LiveKit opens the node anew when it clears the user's turn
        return self._passing(audio)

    async def add_to(self, turn_ctx: llm.ChatContext) -> Decision | None:
        """End the turn, add the hint to its context if it calls for one, and return its decision."""
        if self._session is None:
            raise ValTimingError(
                "no audio has been heard: call hear from the agent's stt_node, in a session with an STT"
            )
        heard = await self._background.in_time(self._background.start(Conversation.end_turn))
        turn = heard.turn if heard else None
        if text := self._hints(turn):
            turn_ctx.add_message(role="system", content=text)
        return turn

    async def _passing(self, audio: AsyncIterable[rtc.AudioFrame]) -> AsyncIterator[rtc.AudioFrame]:
        async for frame in audio:
            self._tell(Conversation.hear, bytes(frame.data), frame.sample_rate, frame.num_channels)
            yield frame

    def _tell(self, method: Callable[..., Any], *arguments: Any) -> None:
        self._background.start(method, *arguments)

    def _on_user_state(self, event: UserStateChangedEvent) -> None:
        if event.new_state == "speaking":
            self._tell(Conversation.user_started, max(time.time() - event.created_at, 0.0))
        elif event.old_state == "speaking":
            self._tell(Conversation.user_stopped)

    def _on_transcript(self, event: UserInputTranscribedEvent) -> None:
        if event.transcript.strip():
            self._tell(Conversation.claim)

    def _on_agent_state(self, session: AgentSession, event: AgentStateChangedEvent) -> None:
        if event.new_state == "speaking":
            self._playing = True
            self._tell(Conversation.agent_started)
            if session.output.audio:
                session.output.audio.once("playback_finished", self._on_playback_finished)
        elif event.old_state == "speaking":
            if self._playing and session.user_state == "speaking":  # the agent was cut short, or paused, for the user
                self._tell(Conversation.claim)
            self._tell(Conversation.agent_stopped)

    def _on_playback_finished(self, event: PlaybackFinishedEvent) -> None:
        self._playing = event.interrupted


def _report(error: Exception) -> None:
    logger.error("valtiming could not hear the audio: %s", error, exc_info=error)
