"""Turns valtiming's decision into a hint for a Pipecat agent's LLM.

Use: Pipeline([transport.input(), stt, user_aggregator, *validation_hint("runs/mine"), llm, ...])
"""

from pipecat.frames.frames import LLMContextFrame, VADUserStartedSpeakingFrame
from pipecat.processors.frame_processor import FrameProcessor

from valtiming.pipecat import ValidationDecisionFrame, ValidationTimingProcessor

HINT = {
    "role": "developer",
    "content": "From the user's voice, this may be a moment to acknowledge how they feel, briefly, before going on.",
}


class ValidationHint(FrameProcessor):
    """Adds the hint to one LLM call, if the user's last utterance called for validation."""

    def __init__(self):
        super().__init__()
        self._validate = False

    async def process_frame(self, frame, direction):
        await super().process_frame(frame, direction)
        if isinstance(frame, VADUserStartedSpeakingFrame):
            self._validate = False
        elif isinstance(frame, ValidationDecisionFrame):
            self._validate = frame.decision.validate
        elif isinstance(frame, LLMContextFrame):
            messages = [message for message in frame.context.get_messages() if message != HINT]
            frame.context.set_messages([*messages, HINT] if self._validate else messages)
            self._validate &= frame.speculation  # a speculative call may be made again
        await self.push_frame(frame, direction)


def validation_hint(model, **options):
    """The two processors that go between the user's context aggregator and the LLM."""
    return [ValidationTimingProcessor(model, **options), ValidationHint()]
