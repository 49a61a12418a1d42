"""A Pipecat processor that says, when the user stops speaking, whether to answer with validation."""

import asyncio
import logging
import os
from collections import deque
from dataclasses import dataclass
from functools import partial

import numpy as np
from pipecat.frames.frames import (
    EndFrame,
    Frame,
    InputAudioRawFrame,
    LLMContextFrame,
    StartFrame,
    SystemFrame,
    UserStoppedSpeakingFrame,
    VADUserStartedSpeakingFrame,
    VADUserStoppedSpeakingFrame,
)
from pipecat.processors.frame_processor import FrameDirection, FrameProcessor

from valtiming.audio.channels import mono
from valtiming.audio.samples import SAMPLE_RATE, as_channels
from valtiming.errors import ValTimingError
from valtiming.inference.decision import Decision
from valtiming.inference.detector import Detector, load

logger = logging.getLogger(__name__)


@dataclass
class ValidationDecisionFrame(SystemFrame):
    """The decision on one of the user's utterances. Its times count the audio that the processor has heard."""

    decision: Decision


class ValidationTimingProcessor(FrameProcessor):
    """Passes every frame on unchanged, and adds a `ValidationDecisionFrame` when the user stops speaking.

    Put it between the user's context aggregator and the LLM. Pipecat calls the LLM before it announces the end of the
    turn, so only there can the call be held until the decision is out. Audio is never held.

    Args:
        model: A folder, a Hub id, or a loaded `Detector`, which calls can share without the wait for loading.
        threshold: In place of the model's own.
        min_gap: The fewest seconds between two "validate" decisions.
        max_wait: The most seconds that an LLM call is held. A decision that comes later is dropped.
    """

    def __init__(
        self,
        model: Detector | str | os.PathLike[str],
        *,
        threshold: float | None = None,
        min_gap: float = 0.0,
        max_wait: float = 1.0,
        name: str | None = None,
    ) -> None:
        if not model:
            raise ValTimingError("name a model: the starter was not trained on validation timing, so it is no default")
        super().__init__(name=name)
        detector = model if isinstance(model, Detector) else load(model)
        self._open = partial(detector.stream, threshold=threshold, min_gap=min_gap)
        self._rate, self._stream = SAMPLE_RATE, self._open(SAMPLE_RATE)
        self._max_wait = max_wait
        self._speaking = False
        self._decisions: deque[Decision] = deque(maxlen=64)  # made, and waiting for Pipecat to call a stop
        self._work: asyncio.Queue[Frame | asyncio.Event] = asyncio.Queue()  # an event is a stop, set once it is decided
        self._overdue: asyncio.Event | None = None
        self._worker: asyncio.Task | None = None

    async def process_frame(self, frame: Frame, direction: FrameDirection) -> None:
        await super().process_frame(frame, direction)
        match frame:
            case StartFrame():
                self._worker = self.create_task(self._listen())
            case InputAudioRawFrame():
                self._work.put_nowait(frame)
            case VADUserStartedSpeakingFrame():
                self._speaking = True
                self._work.put_nowait(frame)
            case VADUserStoppedSpeakingFrame():
                self._speaking = False
                self._stop()
            case UserStoppedSpeakingFrame() if not self._speaking:
                self._stop()
            case LLMContextFrame() | EndFrame() if not self._speaking:
                await self._wait(self._stop())
        await self.push_frame(frame, direction)

    async def cleanup(self) -> None:
        await super().cleanup()
        if self._worker:
            await self.cancel_task(self._worker)

    def _stop(self) -> asyncio.Event:
        self._work.put_nowait(decided := asyncio.Event())
        return decided

    async def _wait(self, decided: asyncio.Event) -> None:
        try:
            await asyncio.wait_for(decided.wait(), self._max_wait)
        except TimeoutError:
            self._overdue = decided
            logger.warning("%s: no decision within %g s, so this turn goes without one", self, self._max_wait)

    async def _listen(self) -> None:
        while True:
            item = await self._work.get()
            try:
                self._decisions += await asyncio.to_thread(self._hear, item)
            except Exception as error:  # the call must go on without hints
                await self.push_error(f"valtiming could not hear the audio: {error}", exception=error)
            if isinstance(item, asyncio.Event):
                if self._overdue is None or self._overdue.is_set():  # or it would be taken for the next turn's
                    for decision in self._decisions:
                        await self.push_frame(ValidationDecisionFrame(decision))
                item.set()
            if not isinstance(item, InputAudioRawFrame):  # at a start, they were of sounds that Pipecat ignored
                self._decisions.clear()

    def _hear(self, item: Frame | asyncio.Event) -> list[Decision]:
        """Runs in a thread, one item at a time."""
        if not isinstance(item, InputAudioRawFrame):
            return self._stream.flush() if isinstance(item, asyncio.Event) else []
        if item.sample_rate != self._rate:
            self._rate, self._stream = item.sample_rate, self._open(item.sample_rate)
        samples = np.frombuffer(item.audio, np.int16).reshape(-1, item.num_channels).T
        return self._stream.feed(mono(as_channels(samples, item.num_channels)))
