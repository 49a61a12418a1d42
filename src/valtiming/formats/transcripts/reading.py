"""Telling transcripts apart, and reading any of them."""

from valtiming.audio.vad import DEFAULT_SILENCE
from valtiming.errors import ValTimingError
from valtiming.formats.annotations import is_annotation, read_tiers, split_choice
from valtiming.formats.tables import FilePath, Table, read_table
from valtiming.formats.transcripts.rttm import read_rttm
from valtiming.formats.transcripts.subtitles import read_subtitles
from valtiming.formats.transcripts.tiers import read_speakers_tiers
from valtiming.formats.transcripts.transcript import PAUSE_MARKS, TranscriptSegment, audible, from_words
from valtiming.formats.transcripts.whisper import is_whisper, read_whisper
from valtiming.formats.values import fold, parse_channel, parse_span

_READERS = {".srt": read_subtitles, ".vtt": read_subtitles, ".rttm": read_rttm}


def is_tool_output(path: FilePath, encoding: str = "utf-8") -> bool:
    """Subtitles, RTTM or Whisper's JSON."""
    file = split_choice(path)[0]
    return file.suffix.lower() in _READERS or is_whisper(file, encoding)


def read_transcript(
    path: FilePath, encoding: str = "utf-8", silence: float = DEFAULT_SILENCE
) -> list[TranscriptSegment]:
    """A transcript of any kind. "talk.rttm#A,B" chooses speakers, or in an annotation file tiers.

    Words that come one by one are joined into utterances, which pauses of `silence` seconds part.
    """
    file, chosen = split_choice(path)
    if is_annotation(path, encoding):
        return audible(read_speakers_tiers(file, read_tiers(path, encoding), bool(chosen), silence), file)
    if read := _READERS.get(file.suffix.lower()):
        segments = read(file, encoding)
    elif is_whisper(file, encoding):
        segments = read_whisper(file, encoding, silence)
    else:
        segments = _from_table(read_table(file, encoding), silence)
    speakers = {fold(piece.speaker): piece.speaker for piece in segments if piece.speaker}
    if unknown := [name for name in chosen if fold(name) not in speakers]:
        raise ValTimingError(
            f"{file}: no speaker is called {unknown[0]!r}; it has {', '.join(speakers.values()) or 'none'}"
        )
    return audible([piece for piece in segments if not chosen or piece.voice[0] in map(fold, chosen)], file)


def _from_table(table: Table, silence: float) -> list[TranscriptSegment]:
    start, end, text = map(table.need, ("start", "end", "text"))
    speaker, channel, name, pair = (table.find(key) or "" for key in ("speaker", "channel", "file_name", "pair"))
    named = any(row.get(speaker) or row.get(channel) for row in table.rows)
    segments, problems = [], []
    for source, row in table:
        if fold(row[text]) in PAUSE_MARKS:
            continue
        try:
            span, number = parse_span(row[start], row[end], empty=True), parse_channel(row.get(channel, ""))
            if not span or (name and not row[name]) or (named and not row.get(speaker) and number is None):
                raise ValTimingError("a transcript's row needs its recording, its times, and a speaker or a channel")
            segments.append(
                TranscriptSegment(
                    *span, row[text], row.get(speaker) or None, number, row.get(name), row.get(pair) or None
                )
            )
        except ValTimingError as error:
            problems.append(f"{source}: {error}")
    if problems:
        raise ValTimingError("\n  ".join(problems[:20] + [f"and {len(problems) - 20:,} more"] * (len(problems) > 20)))
    return from_words(segments, silence) if text == "word" else segments
