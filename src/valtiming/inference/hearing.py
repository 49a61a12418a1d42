"""The remote code's rule for what a model hears, applied to a caller's clip and to a voice that is still speaking."""

import numpy as np

from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.audio.vad import FRAME, Span
from valtiming.errors import ValTimingError
from valtiming.hearing_valtiming import WINDOW_SAMPLES, Hearing, is_silent, sounds
from valtiming.inference.backends import Clip

_BEFORE, _AFTER = round(0.75 * SAMPLE_RATE), round(0.2 * SAMPLE_RATE)  # how far from speech a sigh still belongs to it
_GAP = round(0.3 * SAMPLE_RATE)  # and the longest silence between the two
_FAINT = 2e-3  # of the speech's mean energy: sound has died away once it is this far down
_SPARE = 12 * SAMPLE_RATE  # the least that is kept of a long utterance, beyond the window
_STEP = 6 * SAMPLE_RATE  # what is dropped of it at a time


def heard_part(hearing: Hearing, clip: Samples) -> Samples:
    if len(clip) < WINDOW_SAMPLES:
        raise ValTimingError(f"the clip is too short: {len(clip)} samples at 16 kHz, where {WINDOW_SAMPLES} is least")
    if is_silent(clip):
        raise ValTimingError("the clip is silent")
    return hearing.crop(clip)


class Voice:
    """One speaker's recent audio. Positions count samples from the start of the stream."""

    def __init__(self, hearing: Hearing, silence: float) -> None:
        self.position = 0
        # An utterance is heard to here past its speech, which leaves time to score it before `silence` has passed.
        self.after = max(min(_AFTER, round(silence * SAMPLE_RATE) - 2 * FRAME), 0) if hearing.trim else 0
        self._hearing = hearing
        self._chunks: list[Samples] = [np.empty(0, np.float32)]
        self._offset = 0  # of the first chunk
        self._opened = 0  # where listening began, or began again
        self._floor = 0  # where the last utterance ended
        self._encoded: dict[bytes, np.ndarray] = {}

    def append(self, samples: Samples) -> None:
        self._chunks.append(samples.copy())
        self.position += len(samples)

    def utterance(self, speech: Span) -> tuple[Span, Clip]:
        """The VAD's span, widened to the sound around it, and what the model hears of that.

        Sound that never dies away is the room's, and widens nothing. Nor does sound beyond a silence.
        """
        (start, end), first, last = speech, self._first(speech), min(speech[1] + self.after, self.position)
        if self._hearing.trim:
            around, faint = self._between(first, last), _FAINT * self._between(max(start, first), end).var()
            quiet_before, quiet_after = (
                edge.var() < faint for edge in (around[:WINDOW_SAMPLES], around[-WINDOW_SAMPLES:])
            )
            found = [(first + a, first + b) for a, b in sounds(around)] if quiet_before or quiet_after else []
            # Where the audio itself begins or stops close by, the other side shows whether the room is quiet.
            for begins, ends in reversed(found):
                if ends >= start - _GAP and (quiet_before or first == self._opened):
                    start = min(start, max(begins, first))
                if quiet_after or last < speech[1] + self.after:
                    end = max(end, min(ends, last))
        start = max(start, self._floor)
        return (start, end), Clip(self._hearing.crop(self._between(max(start, first), end)), self._encoded)

    def ended(self, end: int) -> None:
        self._floor = end
        self._encoded.clear()

    def reopen(self) -> None:
        self._opened = self._floor = self.position

    def forget(self, speech: Span) -> None:
        """Drop the audio that neither this speech nor any later will need."""
        first = self._first(speech)
        if first - self._offset > SAMPLE_RATE:  # not at every chunk
            self._chunks, self._offset = [self._between(first, self.position).copy()], first

    def _first(self, speech: Span) -> int:
        """It depends on the span alone, so that the size of the chunks changes no decision."""
        first = max(speech[0] - _BEFORE * self._hearing.trim, self._floor)
        excess = max(speech[1] - first - round(self._hearing.window_seconds * SAMPLE_RATE) - _SPARE, 0)
        step = _STEP + -_STEP % (self._hearing.block_samples or 1)
        return first + excess // step * step

    def _between(self, start: int, end: int) -> Samples:
        if len(self._chunks) > 1:
            self._chunks = [np.concatenate(self._chunks)]
        return self._chunks[0][start - self._offset : end - self._offset]
