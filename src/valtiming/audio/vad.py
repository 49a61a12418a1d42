"""Silero VAD, and the rule that turns its frame probabilities into utterances. Positions are in 16 kHz samples."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.errors import ValTimingError
from valtiming.runtime import onnx_session

# From silero-vad 6.3, unchanged. The package itself would bring torch.
MODEL = Path(__file__).parent / "silero" / "silero_vad_16k_sequence.onnx"
FRAME = 512  # 32 ms
DEFAULT_SILENCE = 0.3
MAX_SILENCE = 10.0
_CONTEXT = 64  # Silero hears each frame with the end of the one before
_ONSET, _OFFSET = 0.5, 0.35  # Silero's own thresholds for entering and leaving speech
_LEAD = 2 * FRAME  # kept before an onset, which the VAD notices late
_SHORTEST = 4 * FRAME  # anything briefer is a click or a breath

Span = tuple[int, int]


class Vad:
    """The probability of speech in each frame of one channel."""

    def __init__(self) -> None:
        self._session = _session()
        self._context = np.zeros((1, _CONTEXT), np.float32)
        self._hidden = self._cell = np.zeros((1, 1, 128), np.float32)

    def __call__(self, frames: Samples) -> Samples:
        """(frames, FRAME) -> (frames,)"""
        frames = frames - frames.mean(axis=1, keepdims=True)  # a DC offset would deafen it
        contexts = np.concatenate([self._context, frames[:, -_CONTEXT:]])
        self._context = contexts[-1:]
        inputs = {"input": np.concatenate([contexts[:-1], frames], axis=1), "h": self._hidden, "c": self._cell}
        probabilities, self._hidden, self._cell = self._session.run(["speech_probs", "hn", "cn"], inputs)
        return probabilities.reshape(-1)


class Segmenter:
    """Follows one channel's probabilities; an utterance ends once `silence` seconds have passed without speech."""

    def __init__(self, silence: float = DEFAULT_SILENCE, position: int = 0) -> None:
        if not 0 < silence <= MAX_SILENCE:
            raise ValTimingError(f"the silence must be above 0 and at most {MAX_SILENCE:g} seconds, not {silence}")
        self._silence = max(round(silence * SAMPLE_RATE / FRAME), 1) * FRAME
        self._position = self._end = position
        self._start: int | None = None

    @property
    def current(self) -> Span | None:
        """The utterance in progress, as far as it is known to reach."""
        return None if self._start is None else (self._start, self._end)

    @property
    def earliest(self) -> int:
        """No utterance that has yet to begin will start before this."""
        return max(self._position - _LEAD, self._end)

    def feed(self, probabilities: Samples) -> list[Span]:
        spans = []
        for probability in probabilities.tolist():
            speaking = self._start is not None and self._end == self._position
            if probability >= (_OFFSET if speaking else _ONSET):
                if self._start is None:
                    self._start = self.earliest
                self._end = self._position + FRAME
            self._position += FRAME
            if self._start is not None and self._position - self._end >= self._silence:
                spans += self.close()
        return spans

    def close(self) -> list[Span]:
        """End the utterance in progress, if there is one."""
        span, self._start = self.current, None
        return [span] if span and span[1] - span[0] >= _LEAD + _SHORTEST else []


@cache
def _session() -> Any:
    return onnx_session(MODEL, threads=1)
