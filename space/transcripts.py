"""The words that come with a recording, and the example's English gloss."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from valtiming.audio.segments import Segment
from valtiming.errors import ValTimingError
from valtiming.formats.annotations import ANNOTATION_SUFFIXES, TOOL_SUFFIXES
from valtiming.formats.segments import load_segments
from valtiming.formats.tables import TABLE_SUFFIXES, read_table
from valtiming.inference.decision import Decision
from valtiming.inference.store import EXAMPLE_TRANSCRIPT
from valtiming.space.settings import MAX_CHANNELS, TRANSCRIPT_MEGABYTES, Refusal, Settings

TRANSCRIPT_SUFFIXES = (*TABLE_SUFFIXES, *TOOL_SUFFIXES, *ANNOTATION_SUFFIXES)


def read_transcript(path: Path, seconds: float, settings: Settings) -> list[Segment]:
    """As `detect --segments` reads it, for `seconds` of audio. Rows may overlap, so their total has a limit."""
    if path.stat().st_size > TRANSCRIPT_MEGABYTES * 2**20:
        raise Refusal("long_transcript")
    try:
        segments = load_segments(path, silence=settings.silence)
    except ValTimingError as error:
        raise Refusal("transcript", str(error).replace(str(path), f"transcript{path.suffix}")) from error
    segments = [replace(segment, start=segment.start or 0, end=segment.end or seconds) for segment in segments]
    total = sum(min(segment.end or 0, seconds) - min(segment.start or 0, seconds) for segment in segments)
    if len(segments) > settings.max_rows or total > MAX_CHANNELS * seconds:
        raise Refusal("long_transcript")
    return segments


def words_of(decisions: Sequence[Decision], segments: Sequence[Segment]) -> list[str | None]:
    """Each decision's words, which a decision does not hold. A segment with no channel was given one."""
    texts = {(segment.start, segment.end, segment.speaker, segment.channel): segment.text for segment in segments}
    return [
        texts.get((d.start, d.end, d.speaker, d.channel), texts.get((d.start, d.end, d.speaker, None)))
        for d in decisions
    ]


@cache
def glosses() -> dict[str, str]:
    """The English for each line of the example."""
    return {row["text"]: row["english"] for row in read_table(EXAMPLE_TRANSCRIPT).rows}
