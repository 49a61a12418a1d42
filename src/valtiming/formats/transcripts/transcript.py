"""The one shape of every transcript."""

import logging
import math
import os
import re
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from valtiming.audio.decoding import probe
from valtiming.errors import ValTimingError
from valtiming.formats.values import fold

PAUSE_MARKS = frozenset(["sp", "sil", "pau", "silb", "sile", "<sil>", "[sil]", "<eps>", "<p>", "<p:>", "#"])
SHORTEST = 0.03  # seconds: a diariser's slivers are shorter, and hold nothing that a model can hear

_SENTENCE_END = re.compile(r"[.?!。？！…][\"'”’」』)）]*$")

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class TranscriptSegment:
    start: float
    end: float  # infinite if it runs to the recording's end
    text: str
    speaker: str | None = None
    channel: int | None = None
    recording: str | None = None  # as the file names it
    pair: str | None = None
    backchannel: bool | None = None  # only a table of drafts says
    words: tuple["TranscriptSegment", ...] = ()  # where each has times of its own

    @property
    def voice(self) -> tuple[str, int | None]:
        return fold(self.speaker or ""), self.channel

    @property
    def ends_sentence(self) -> bool:
        return bool(_SENTENCE_END.search(self.text[-8:]))


def joined(
    segments: Iterable[TranscriptSegment],
    gap: float,
    goes_on: Callable[[TranscriptSegment, TranscriptSegment], bool] = lambda *_: True,
) -> list[TranscriptSegment]:
    """Join what one voice says with pauses under `gap` seconds, where the one piece `goes_on` in the next."""
    runs: dict[tuple, list[list[TranscriptSegment]]] = defaultdict(list)
    reached: dict[tuple, float] = {}
    for piece in sorted(segments, key=lambda piece: piece.start):
        key = piece.recording, piece.voice
        if runs[key] and piece.start - reached[key] < gap and goes_on(runs[key][-1][-1], piece):
            runs[key][-1].append(piece)
        else:
            runs[key].append([piece])
        reached[key] = max(piece.end, reached.get(key, 0))
    return sorted((_as_one(run) for voice in runs.values() for run in voice), key=lambda piece: piece.start)


def from_words(words: Iterable[TranscriptSegment], silence: float) -> list[TranscriptSegment]:
    """Utterances, which pauses of `silence` seconds part. Each keeps its words, in case they change speaker."""
    return joined((replace(word, words=(word,)) for word in words), silence)


def part_of(whole: TranscriptSegment, words: Sequence[TranscriptSegment]) -> TranscriptSegment:
    """A run of an utterance's words, as an utterance of the speaker of the first."""
    text = (" " if " " in whole.text else "").join(word.text for word in words)
    end = max(word.end for word in words)
    return replace(whole, start=words[0].start, end=end, text=text, speaker=words[0].speaker, words=tuple(words))


def audible(segments: Sequence[TranscriptSegment], path: Path) -> list[TranscriptSegment]:
    """Leave out what has no length, with a notice unless it holds nothing else either."""
    if lost := [
        piece for piece in segments if piece.end - piece.start < SHORTEST and (piece.text or piece.end > piece.start)
    ]:
        logger.warning("%s: segments too short to hear, left out: %d (first at %g s)", path, len(lost), lost[0].start)
    return [piece for piece in segments if piece.end - piece.start >= SHORTEST]


def check_seconds(spans: Sequence[tuple[float, float]], path: Path, recording: Path | None) -> None:
    """Refuse times that are milliseconds: utterances of minutes each, which the recording has no room for."""
    spans = [span for span in spans if span[1] < math.inf]
    if not spans or statistics.median(end - start for start, end in spans) < 60:
        return
    last = max(end for _, end in spans)
    if recording and os.path.isfile(recording):
        seconds = probe(recording).seconds
        wrong = last / 1000 <= seconds + 1 < last
    else:
        wrong = all(time.is_integer() for span in spans for time in span)
    if wrong:
        raise ValTimingError(
            f"{path}: the times seem to be milliseconds (the last is {last:,.0f}); give them in seconds"
        )


def _as_one(run: Sequence[TranscriptSegment]) -> TranscriptSegment:
    words = tuple(word for piece in run for word in piece.words) if all(piece.words for piece in run) else ()
    text = " ".join(piece.text for piece in run if piece.text)
    return replace(run[0], end=max(piece.end for piece in run), text=text, words=words)
