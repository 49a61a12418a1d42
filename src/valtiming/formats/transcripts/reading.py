"""Telling transcripts apart, and reading any of them."""

import re
from collections.abc import Iterator
from pathlib import Path

from valtiming.audio.vad import DEFAULT_SILENCE
from valtiming.errors import ValTimingError
from valtiming.formats.annotations import is_annotation, read_tiers, split_choice
from valtiming.formats.tables import (
    FilePath,
    Table,
    as_text,
    names_no_table,
    parse_json,
    read_table,
    read_text,
    with_spans,
)
from valtiming.formats.transcripts.rttm import read_rttm
from valtiming.formats.transcripts.subtitles import read_subtitles
from valtiming.formats.transcripts.tiers import read_speakers_tiers
from valtiming.formats.transcripts.transcript import PAUSE_MARKS, TranscriptSegment, audible, from_words
from valtiming.formats.transcripts.whisper import is_whisper, read_whisper
from valtiming.formats.values import fold, parse_channel, parse_span

BACKCHANNELS = "backchannels"  # a column of drafts: the remarks that got no row, as a JSON list of rows

_READERS = {".srt": read_subtitles, ".vtt": read_subtitles, ".rttm": read_rttm}
_KNOWN = (
    "SRT, WebVTT, RTTM, TextGrid, ELAN and Audacity files, the JSON of Whisper, WhisperX, whisper.cpp or the "
    "transformers pipeline, and tables with the columns start and end"
)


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
        segments = read_rows(file, encoding, silence, dialogue=True)
    speakers = {fold(piece.speaker): piece.speaker for piece in segments if piece.speaker}
    if unknown := [name for name in chosen if fold(name) not in speakers]:
        raise ValTimingError(
            f"{file}: no speaker is called {unknown[0]!r}; it has {', '.join(speakers.values()) or 'none'}"
        )
    return audible([piece for piece in segments if not chosen or piece.voice[0] in map(fold, chosen)], file)


def read_rows(file: Path, encoding: str, silence: float, *, dialogue: bool) -> list[TranscriptSegment]:
    """A table's rows. In a `dialogue`, they need a column of words, and all or none of them say who speaks."""
    table = _table(file, encoding)
    start, end = table.need("start"), table.need("end")
    text = table.need("text") if dialogue else table.find("text") or ""
    keys = [table.find(key) or "" for key in ("speaker", "channel", "file_name", "pair")]
    voiced, named = (any(row.get(key) for row in table.rows for key in some) for some in (keys[:2], keys[2:3]))
    segments, problems = [], []
    drafts = dialogue and table.find("labelled_by")
    for source, row, backchannel in _with_backchannels(table) if drafts else ((*row, None) for row in table):
        if fold(words := row.get(text, "")) in PAUSE_MARKS:
            continue
        speaker, channel, recording, pair = (row.get(key) or None for key in keys)
        try:
            if not (span := parse_span(row[start], row[end], empty=bool(dialogue or words))):
                raise ValTimingError("the start and the end are empty")
            if named and not recording:
                raise ValTimingError("the file name is empty, where other rows have one")
            number = parse_channel(channel or "")
            if dialogue and voiced and not speaker and number is None:
                raise ValTimingError("the row has no speaker or channel, where other rows have one")
            segments.append(TranscriptSegment(*span, words, speaker, number, recording, pair, backchannel))
        except ValTimingError as error:
            problems.append(f"{source}: {error}")
    if problems:
        more = [f"and {len(problems) - 20:,} more"] if len(problems) > 20 else []
        raise ValTimingError("\n  ".join(problems[:20] + more))
    return from_words(segments, silence) if text == "word" else segments


def _with_backchannels(table: Table) -> Iterator[tuple[str, dict[str, str], bool | None]]:
    for source, row in table:
        yield source, row, False
        remarks = parse_json(row.get(BACKCHANNELS) or "[]", f"{source}: {BACKCHANNELS}")
        if not isinstance(remarks, list) or not all(isinstance(remark, dict) for remark in remarks):
            raise ValTimingError(f"{source}: {BACKCHANNELS} must be a JSON list of rows, or empty")
        for remark in remarks:
            yield source, dict.fromkeys(row, "") | {name: as_text(cell) for name, cell in remark.items()}, True


def _table(file: Path, encoding: str) -> Table:
    """Any other transcriber's JSON is one object, where a table is a list of them or has one on each line."""
    text = read_text(file, encoding).strip() if file.suffix.lower() == ".json" else ""
    one_object = text.startswith("{") and not re.search(r"\}\s*\n\s*\{", text)
    if not names_no_table(file) and not (one_object and "\n" in text):
        table = with_spans(read_table(file, encoding))
        if table.find("start") or not one_object:
            return table
    raise ValTimingError(f"{file}: not a kind of transcript that can be read. Those are {_KNOWN}")
