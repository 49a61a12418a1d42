"""The JSON of Whisper and WhisperX, and of whisper.cpp and the transformers pipeline."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby, pairwise
from pathlib import Path
from statistics import median
from typing import Any

from valtiming.errors import ValTimingError
from valtiming.formats.tables import as_text, parse_json, read_table, read_text
from valtiming.formats.transcripts.transcript import TranscriptSegment, from_words, part_of
from valtiming.formats.values import fold, parse_span, parse_time

_WORD = 0.6  # seconds: most words are shorter, and most sentences longer, in languages with no spaces too
_LISTS = ("segments", "transcription", "chunks")
_OPENS_LIST = re.compile(rf'"(?:{"|".join(_LISTS)})"\s*:\s*\[')


def is_whisper(path: Path, encoding: str) -> bool:
    """Other JSON may be a table. So is a bare list of segments, unless it has words and says no more than Whisper."""
    if path.suffix.lower() != ".json":
        return False
    text = read_text(path, encoding)
    if not text.lstrip().startswith("["):
        return bool(_OPENS_LIST.search(text))
    with suppress(ValTimingError):
        table = read_table(path, encoding)
        return {"words", "text"} <= set(table.columns) and not any(map(table.find, ("file_name", "channel", "pair")))
    return False


def read_whisper(path: Path, encoding: str, silence: float) -> list[TranscriptSegment]:
    items = parse_json(read_text(path, encoding), path)
    if isinstance(items, dict):
        items = next((items[key] for key in _LISTS if isinstance(items.get(key), list)), None)
    if not isinstance(items, list):
        raise ValTimingError(f"{path}: expected Whisper's list of 'segments'")
    segments = []
    for number, item in enumerate(items, 1):
        try:
            if not (found := _segment(item, "text")):
                raise ValTimingError("it has no start and end")
        except ValTimingError as error:
            raise ValTimingError(f"{path}: segment {number}: {error}") from error
        segments.append(replace(found, words=_words(item.get("words"), found)))
    for index, (segment, following) in enumerate(pairwise(segments)):
        if segment.end == math.inf:
            segments[index] = replace(segment, end=max(segment.start, following.start))
    if segments and not any(" " in s.text for s in segments) and median(s.end - s.start for s in segments) < _WORD:
        return from_words(segments, silence)  # the pipeline and whisper.cpp give a segment for each word, if asked to
    speakers = {piece.speaker for piece in segments}
    return [part for piece in segments for part in _by_speaker(piece, speakers)]


def _segment(item: Any, text: str) -> TranscriptSegment | None:
    if not isinstance(item, dict) or not isinstance(item.get(text), str):
        raise ValTimingError(f"expected an object with 'start', 'end' and '{text}'")
    match item:
        case {"offsets": {"from": int(start), "to": int(end)}}:
            span = parse_span(f"{start}e-3", f"{end}e-3", empty=True)
        case {"timestamp": [start, None]}:  # the pipeline's, where Whisper marked no end
            span = None if (time := parse_time(as_text(start))) is None else (time, math.inf)
        case {"timestamp": [start, end]}:
            span = parse_span(as_text(start), as_text(end), empty=True)
        case _:
            span = parse_span(as_text(item.get("start")), as_text(item.get("end")), empty=True)
    speaker = as_text(item.get("speaker")) or None
    return TranscriptSegment(*span, " ".join(item[text].split()), speaker) if span else None


def _words(items: Any, segment: TranscriptSegment) -> tuple[TranscriptSegment, ...]:
    """None, unless they are sound and spell the segment's text, which the user may have corrected."""
    words: list[TranscriptSegment] = []
    with suppress(ValTimingError):
        for item in items if isinstance(items, list) else ():
            before = words[-1] if words else replace(segment, end=segment.start)
            # WhisperX cannot align numerals, and gives them neither times nor a speaker.
            word = _segment(item, "word") or TranscriptSegment(before.end, before.end, item["word"].strip())
            words.append(replace(word, speaker=word.speaker or before.speaker))
        ordered = all(word.start <= following.start for word, following in pairwise(words))
        if ordered and _letters(words) == _letters([segment]):
            return tuple(words)
    return ()


def _letters(segments: Sequence[TranscriptSegment]) -> str:
    return fold("".join(piece.text for piece in segments)).replace(" ", "")


def _by_speaker(segment: TranscriptSegment, speakers: set[str | None]) -> list[TranscriptSegment]:
    """A segment can run on into the reply. One word alone under another name is the diariser's noise."""
    words: list[TranscriptSegment] = []
    for speaker, group in groupby(segment.words, lambda word: word.speaker):
        run = list(group)
        believed = len(run) > 1 and speaker in speakers
        words += run if believed else (replace(word, speaker=segment.speaker) for word in run)
    runs = [list(run) for _, run in groupby(words, lambda word: word.speaker)]
    return [part_of(segment, run) for run in runs] if len(runs) > 1 else [segment]
