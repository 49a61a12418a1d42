"""Sorting what a user names, and what their folders hold, into recordings, transcripts and typed dialogues."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.data_builders.folder import collecting, files_beside
from valtiming.data_builders.paths import files_under, settled
from valtiming.data_builders.schema import Corpus
from valtiming.errors import ValTimingError
from valtiming.formats.annotations import ANNOTATION_SUFFIXES, TOOL_SUFFIXES, is_annotation, split_choice
from valtiming.formats.tables import TABLE_SUFFIXES, FilePath, Table, read_table, with_spans
from valtiming.formats.transcripts.reading import is_tool_output

TRANSCRIPT_SUFFIXES = (*ANNOTATION_SUFFIXES, *TABLE_SUFFIXES, *TOOL_SUFFIXES)


@dataclass
class Inputs:
    recordings: list[Path] = field(default_factory=list)
    transcripts: list[Path] = field(default_factory=list)
    chats: list[Table] = field(default_factory=list)


def sort_inputs(paths: Sequence[FilePath], encoding: str, found: Corpus) -> Inputs:
    """A recording brings the transcripts beside it, and a transcript its RTTM."""
    recordings, named, nearby = [], [], []
    for path in map(Path, paths):
        file = split_choice(path)[0]
        if path.is_dir():
            recordings += files_under(path, AUDIO_SUFFIXES)
            nearby += files_under(path, TRANSCRIPT_SUFFIXES)
        elif not file.exists():
            raise ValTimingError(f"{path}: no such file or folder")
        elif path.suffix.lower() in AUDIO_SUFFIXES:
            recordings.append(path)
            nearby += files_beside([path], TRANSCRIPT_SUFFIXES)[path]
        else:
            named.append(settled(path))
            nearby += files_beside([file], (".rttm",))[file]
    named_files = {split_choice(path)[0] for path in named}
    inputs = Inputs(recordings=list(dict.fromkeys(map(settled, recordings))))
    for path in dict.fromkeys([*named, *(file for file in map(settled, nearby) if file not in named_files)]):
        with collecting(found):
            _add(path, path in named, inputs, encoding, found)
    return inputs


def _add(path: Path, named: bool, inputs: Inputs, encoding: str, found: Corpus) -> None:
    """A folder also holds notes, lists of speakers and earlier drafts. A file that was `named` is never passed over."""
    file, chosen = split_choice(path)
    if chosen or is_annotation(path, encoding) or is_tool_output(path, encoding):
        inputs.transcripts.append(path)
        return
    try:
        table = with_spans(read_table(file, encoding))
    except ValTimingError:
        if file.suffix.lower() in TABLE_SUFFIXES:
            raise
        table = None
    if not named and not (table and _holds_talk(table)):
        found.note("files that are not transcripts, ignored", str(file))
    elif table and _is_chat(table):
        inputs.chats.append(table)
    else:
        inputs.transcripts.append(path)


def _holds_talk(table: Table) -> bool:
    """A table with a recording's name and no times is taken, so that it is refused and not passed over."""
    placed = any(map(table.find, ("start", "end", "dialogue"))) or (table.path.suffix != ".txt" and _has_audio(table))
    return bool(placed and table.find("text") and not table.find("labelled_by"))


def _is_chat(table: Table) -> bool:
    """Typed dialogues have no recording. Any times in them are when each message was sent."""
    if table.find("file_name") or not any(map(table.find, ("text", "dialogue"))) or _has_audio(table):
        return False
    dialogue = table.find("dialogue") or ""
    return not table.find("start") or len({row.get(dialogue) for row in table.rows}) > 1


def _has_audio(table: Table) -> bool:
    return bool(files_beside([table.path], AUDIO_SUFFIXES)[table.path])
