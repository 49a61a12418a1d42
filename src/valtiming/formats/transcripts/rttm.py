"""A diariser's RTTM: who speaks when, and no words."""

import re
from itertools import takewhile
from pathlib import Path

from valtiming.errors import ValTimingError
from valtiming.formats.tables import read_text
from valtiming.formats.transcripts.transcript import TranscriptSegment
from valtiming.formats.values import parse_time

_OTHER_TYPES = re.compile(r"[;#].*|SPKR-INFO|SEGMENT|NOSCORE|NO_RT_METADATA|LEXEME|NON-\w+|FILLER|EDIT|IP|SU|CB|A/P")
_NO_NAME = ("<NA>", "waveform", "stream")  # what diarisers call audio that came from no file


def read_rttm(path: Path, encoding: str) -> list[TranscriptSegment]:
    """The channel field is not read: diarisers write 1 there, or 0, whatever they heard."""
    segments = []
    for number, line in enumerate(read_text(path, encoding).splitlines(), 1):
        fields = line.lstrip("\ufeff").split()
        if not fields or _OTHER_TYPES.fullmatch(fields[0]):
            continue
        try:
            segments.append(_turn(fields))
        except ValTimingError as error:
            raise ValTimingError(f"{path}:{number}: {error}") from error
    return segments


def _turn(fields: list[str]) -> TranscriptSegment:
    """Names should hold no spaces, and do. So the fields are found from the two <NA> before the speaker."""
    mark = next((at for at in range(5, len(fields) - 2) if fields[at].upper() == fields[at + 1].upper() == "<NA>"), 5)
    named = fields[mark + 2 : max(mark + 3, len(fields) - 2)]
    speaker = list(takewhile(lambda word: word.upper() != "<NA>", named))
    if fields[0].upper() != "SPEAKER" or not speaker:
        raise ValTimingError("expected a line of RTTM, such as: SPEAKER talk 1 0.50 1.50 <NA> <NA> A <NA> <NA>")
    start, length = map(parse_time, fields[mark - 2 : mark])
    if start is None or length is None:
        raise ValTimingError("a turn needs its start and its length")
    recording = " ".join(fields[1 : mark - 3])
    return TranscriptSegment(
        start, round(start + length, 6), "", " ".join(speaker), None, None if recording in _NO_NAME else recording
    )
