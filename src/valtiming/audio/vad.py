"""Silero VAD, and the rule that turns its frame probabilities into utterances. Positions are in 16 kHz samples."""

import math
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.errors import ValTimingError
from valtiming.runtime import onnx_session

# The weights of silero-vad 6.3, laid out by silero/convert.py. The package itself would bring torch.
MODEL = Path(__file__).parent / "silero" / "silero_vad.onnx"
FRAME = 512  # 32 ms
DEFAULT_SILENCE = 0.3
MAX_SILENCE = 10.0
_CONTEXT = 64  # Silero hears each frame with the end of the one before
_HIDDEN = 128
_AT_ONCE = 128  # frames in a run of the model: more take more memory, and hardly less time
_ONSET, _OFFSET = 0.5, 0.35  # Silero's own thresholds for entering and leaving speech
_LEAD = 2 * FRAME  # kept before an onset, which the VAD notices late
_SHORTEST = 4 * FRAME  # anything briefer is a click or a breath

# Silero is less sure of quiet speech, so each frame is scaled by the loudest that came before it. These are powers.
_TARGET = 10 ** (-15 / 10)  # what that loudest frame is brought to
_FAINTEST = 10 ** (-80 / 10)  # a few steps of 16-bit audio: nothing is raised further than this is
_FADE = 10 ** (-0.1 / 10 * FRAME / SAMPLE_RATE)  # it is forgotten at 0.1 dB a second,
_RELEASE = 10 ** (-2 / 10 * FRAME / SAMPLE_RATE)  # or at 2 dB a second, as after a bang or loud music,
_NEAR, _PATIENCE = 10 ** (-20 / 10), 10 * SAMPLE_RATE // FRAME  # once nothing has come within 20 dB of it for 10 s
_ECHO = 10 ** (-35 / 10)  # of the loudest recent speech
_SPEECH_FADE = 10 ** (-0.2 / 10 * FRAME / SAMPLE_RATE)

Span = tuple[int, int]


class Vad:
    """The probability of speech in each frame of one channel, whatever the level at which it was recorded."""

    def __init__(self) -> None:
        self._context = np.zeros(_CONTEXT, np.float32)
        self._hidden = self._cell = np.zeros((1, 1, _HIDDEN), np.float32)
        self._loudest = _FAINTEST  # the power of the loudest recent frame
        self._lull = 0  # frames since one came near it
        self._loudest_speech = 0.0

    def __call__(self, frames: Samples) -> Samples:
        """(frames, FRAME) -> (frames,)"""
        if len(frames) > _AT_ONCE:
            return np.concatenate([self(frames[start : start + _AT_ONCE]) for start in range(0, len(frames), _AT_ONCE)])
        rows = np.empty((len(frames), _CONTEXT + FRAME), np.float32)
        # A DC offset would deafen it.
        centred = np.subtract(frames, np.add.reduce(frames, axis=1, keepdims=True) / FRAME, out=rows[:, _CONTEXT:])
        rows[0, :_CONTEXT], rows[1:, :_CONTEXT] = self._context, centred[:-1, -_CONTEXT:]
        self._context = centred[-1, -_CONTEXT:].copy()
        powers = (np.vecdot(centred, centred) / FRAME).tolist()
        rows *= np.array(self._gains(powers), np.float32)[:, None]
        speech, self._hidden, self._cell = silero(rows[:, None], self._hidden, self._cell)
        return np.array(self._without_echoes(speech[:, 0].tolist(), powers), np.float32)

    def _gains(self, powers: list[float]) -> list[float]:
        gains, loudest, lull = [], self._loudest, self._lull
        for power in powers:
            lull = 0 if power > loudest * _NEAR else lull + 1
            loudest = max(power, loudest * (_FADE if lull < _PATIENCE else _RELEASE), _FAINTEST)
            gains.append(math.sqrt(_TARGET / loudest))
        self._loudest, self._lull = loudest, lull
        return gains

    def _without_echoes(self, probabilities: list[float], powers: list[float]) -> list[float]:
        """A sound far below the recent speech may carry an utterance on, but not begin one."""
        loudest = self._loudest_speech
        for index, power in enumerate(powers):
            loudest *= _SPEECH_FADE
            if probabilities[index] >= _ONSET:
                if power < loudest * _ECHO:
                    probabilities[index] = (_ONSET + _OFFSET) / 2
                elif power > loudest:
                    loudest = power
        self._loudest_speech = loudest
        return probabilities


def silero(rows: Samples, hidden: Samples, cell: Samples) -> list[Samples]:
    """The model alone: (frames, streams, context + FRAME) -> (frames, streams), and its new state."""
    return _session().run(["speech", "hn", "cn"], {"input": rows, "h": hidden, "c": cell})


class Segmenter:
    """Follows one channel's probabilities; an utterance ends once `silence` seconds have passed without speech."""

    def __init__(self, silence: float = DEFAULT_SILENCE, position: int = 0) -> None:
        if not 0 < silence <= MAX_SILENCE:
            raise ValTimingError(f"the silence must be above 0 and at most {MAX_SILENCE:g} seconds, not {silence}")
        self.silence = max(round(silence * SAMPLE_RATE / FRAME), 1) * FRAME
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

    @property
    def soonest_end(self) -> int:
        """The speech of the next utterance that `feed` returns will reach at least this far."""
        start, end = self.current or (self.earliest, self.earliest)
        return max(end, start + _LEAD + _SHORTEST)

    def feed(self, probabilities: Samples) -> list[Span]:
        spans = []
        for probability in probabilities.tolist():
            speaking = self._start is not None and self._end == self._position
            if probability >= (_OFFSET if speaking else _ONSET):
                if self._start is None:
                    self._start = self.earliest
                self._end = self._position + FRAME
            self._position += FRAME
            if self._start is not None and self._position - self._end >= self.silence:
                spans += self.close()
        return spans

    def close(self) -> list[Span]:
        """End the utterance in progress, if there is one."""
        span, self._start = self.current, None
        return [span] if span and span[1] - span[0] >= _LEAD + _SHORTEST else []


@cache
def _session() -> Any:
    return onnx_session(MODEL, threads=1)
