"""Filling the table of answers with utterances to label: cut from recordings, or copied from a drafted table."""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from tqdm import tqdm

from valtiming.annotate.sheet import ANSWER_COLUMNS, COLUMNS, Cells, read_utterances
from valtiming.audio.channels import Channel
from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.audio.utterances import find_utterances
from valtiming.audio.vad import DEFAULT_SILENCE
from valtiming.data_builders.paths import files_in, files_under, name_from
from valtiming.data_builders.speakers import Speakers
from valtiming.errors import ValTimingError
from valtiming.formats.tables import TABLE_SUFFIXES, read_table, write_table

OUTPUT_SUFFIXES = (".csv", ".tsv", ".jsonl")  # saving a workbook would drop its other sheets and its formatting

logger = logging.getLogger(__name__)


def default_output(first: Path, encoding: str = "utf-8") -> Path:
    """A table of answers is continued in place. Anything else gets labels.csv in it, or beside it."""
    if not first.exists():
        raise ValTimingError(f"{first}: no such file or folder")
    if first.is_file() and first.suffix.lower() in OUTPUT_SUFFIXES and _holds_answers(first, encoding):
        return first
    return (first if first.is_dir() else first.parent) / "labels.csv"


def prepare(
    inputs: Sequence[Path],
    output: Path,
    *,
    encoding: str = "utf-8",
    channel: Channel = "auto",
    silence: float = DEFAULT_SILENCE,
    speakers: Speakers | None = None,
) -> None:
    """Add to `output` the utterances of each recording that it does not list yet, and leave it in UTF-8."""
    if output.suffix.lower() not in OUTPUT_SUFFIXES:
        raise ValTimingError(f"{output}: the answers are saved as {', '.join(OUTPUT_SUFFIXES)}; name such a file")
    files = list(dict.fromkeys(file.parent.resolve() / file.name for path in inputs for file in _files(path)))
    others = [file for file in files if file.resolve() != output.resolve()]
    earlier_encoding = encoding if others != files else "utf-8"
    known: set[Path] = set()
    rows: list[Cells] = []
    if output.exists():
        if not _holds_answers(output, earlier_encoding):
            raise ValTimingError(f"{output} is not a table of answers, and is left as it is; choose another --output")
        utterances, rows = read_utterances(read_table(output, earlier_encoding))
        known = {Path(utterance.audio).resolve() for utterance in utterances}
    count = len(rows)
    for file in tqdm(others, "finding utterances", leave=False, delay=2, disable=None):
        if file.suffix.lower() in AUDIO_SUFFIXES:
            found = [] if file.resolve() in known else _cut(file, channel, silence, speakers or {})
        else:
            found = [(audio, cells) for audio, cells in _drafts(file, encoding) if audio.resolve() not in known]
        rows += (cells | {"file_name": name_from(output.parent, audio)} for audio, cells in found)
        known |= {audio.resolve() for audio, _ in found}
    if not rows:
        raise ValTimingError(f"{', '.join(map(str, inputs))}: no speech found, so nothing to label")
    if count and others:
        logger.info("%s: its %d rows are kept, and %d added for new recordings", output, count, len(rows) - count)
    if len(rows) > count or earlier_encoding != "utf-8":
        write_table(output, rows)


def _holds_answers(path: Path, encoding: str) -> bool:
    return bool(read_table(path, encoding).find("labelled_at"))


def _files(path: Path) -> list[Path]:
    """A folder stands for its metadata table, which knows the speakers, or else for its recordings."""
    if not path.exists():
        raise ValTimingError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    tables = [table for table in files_in(path, TABLE_SUFFIXES) if table.stem.lower() == "metadata"]
    if files := tables or files_under(path, AUDIO_SUFFIXES):
        return files
    raise ValTimingError(f"{path}: the folder holds no metadata.csv and no audio")


def _cut(recording: Path, channel: Channel, silence: float, speakers: Speakers) -> list[tuple[Path, Cells]]:
    try:
        segments = find_utterances(recording, channel, silence)
    except ValTimingError as error:
        raise ValTimingError(f"{recording}: {str(error).removeprefix(f'{recording}: ')}") from error
    if not segments:
        logger.warning("%s: no speech found", recording)
    return [
        (
            recording,
            dict.fromkeys(COLUMNS, "")
            | {
                "start": f"{segment.start:.3f}",
                "end": f"{segment.end:.3f}",
                "channel": "" if segment.channel is None else str(segment.channel),
                "speaker": speakers.get((str(recording), segment.channel), ""),
            },
        )
        for segment in segments
    ]


def _drafts(table: Path, encoding: str) -> Iterator[tuple[Path, Cells]]:
    """The table's own labels become drafts, so that `label` holds only what was answered by ear."""
    for utterance, cells in zip(*read_utterances(read_table(table, encoding)), strict=True):
        draft = {"draft_label": cells["label"], "drafted_by": cells["labelled_by"]} if cells["label"] else {}
        yield Path(utterance.audio), cells | draft | dict.fromkeys(ANSWER_COLUMNS, "")
