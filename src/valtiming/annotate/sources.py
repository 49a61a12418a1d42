"""Filling the sheet with utterances to label, cut from recordings or copied from tables, and merged by utterance."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from valtiming.annotate.sheet import read_utterances
from valtiming.audio.channels import Channel
from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.audio.utterances import find_utterances
from valtiming.audio.vad import DEFAULT_SILENCE
from valtiming.data_builders.answers.matching import match_rows, overlaps
from valtiming.data_builders.answers.sheets import (
    ANSWER_COLUMNS,
    COLUMNS,
    Cells,
    check_sheet_name,
    is_sheet,
    read_sheet,
)
from valtiming.data_builders.folder import folder_split, listing_tables, read_labels
from valtiming.data_builders.paths import files_under, name_from, one_form, settled
from valtiming.data_builders.schema import ReadOptions, Row
from valtiming.data_builders.speakers import Speakers, check_voices, speaker_of, warn_unused
from valtiming.errors import ValTimingError
from valtiming.formats.tables import write_table
from valtiming.formats.values import fold

_PLACE = ("start", "end", "channel")
_DRAFTED = (
    "draft_label",
    "drafted_by",
    "reply",
    "rule",
    "split",
)  # these follow the input; other cells are only filled

logger = logging.getLogger(__name__)


class _Listing:
    """The sheet while it is being filled."""

    def __init__(self, folder: Path, utterances: list[Row], rows: list[Cells]) -> None:
        self.folder, self.utterances, self.rows = folder, utterances, rows
        self._by_recording: dict[str, list[int]] = defaultdict(list)
        for index, utterance in enumerate(utterances):
            self.rows_of(utterance.audio).append(index)

    def rows_of(self, recording: str | Path) -> list[int]:
        return self._by_recording[os.path.realpath(recording)]

    def add(self, utterance: Row, cells: Cells) -> None:
        self.rows_of(utterance.audio).append(len(self.rows))
        self.utterances.append(utterance)
        self.rows.append(dict.fromkeys(COLUMNS, "") | cells | {"file_name": name_from(self.folder, utterance.audio)})

    def merge_table(self, utterances: list[Row], records: list[Cells]) -> None:
        """The table's own labels become drafts, so that `label` holds only what was answered by ear."""
        places = match_rows(utterances, self.utterances)
        for index, (utterance, cells) in enumerate(zip(utterances, records, strict=True)):
            draft = {"draft_label": cells["label"], "drafted_by": cells["labelled_by"]} if cells["label"] else {}
            cells = cells | draft | dict.fromkeys(ANSWER_COLUMNS, "")
            if index not in places:
                self.add(utterance, cells)
                continue
            row = self.rows[places[index]]
            row |= {name: cell for name, cell in cells.items() if cell and (name in _DRAFTED or not row.get(name))}
            if not row["label"]:  # so that the annotator hears what training will
                row |= {name: cells[name] or row[name] for name in _PLACE}
                self.utterances[places[index]] = utterance

    def merge_recording(self, recording: Path, channel: Channel, silence: float) -> None:
        """Add the speech that no row covers. `cut_with` saves cutting the recording the same way at each start."""
        setting = f"channel {channel}, silence {silence:g}"
        own = self.rows_of(recording)
        if any(self.rows[index].get("cut_with") == setting or not self.rows[index]["start"] for index in own):
            return
        found = _cut(recording, channel, silence)
        covered = list(overlaps(found, [self.utterances[index] for index in own]))
        for _, index in covered:
            self.rows[own[index]]["cut_with"] = setting
        for index in sorted(set(range(len(found))) - {index for index, _ in covered}):
            row = found[index]
            place = f"{row.start:.3f}", f"{row.end:.3f}", "" if row.channel is None else str(row.channel)
            self.add(row, dict(zip(_PLACE, place, strict=True)) | {"cut_with": setting})

    def name_speakers(self, speakers: Speakers) -> None:
        pairs = zip(self.utterances, self.rows, strict=True)
        voices = [(settled(row.audio), row.channel, cells["speaker"] or None) for row, cells in pairs]
        warn_unused(speakers, {audio for audio, _, _ in voices})
        # The sheet may hold one side of a dialogue, so a spare name is a fault only where a voice goes without.
        unnamed = {voice[0] for voice in set(voices) if speaker_of(speakers, *voice) not in speakers.values()}
        check_voices(speakers, {voice for voice in voices if voice[0] in unnamed})
        renamed = 0
        for voice, row in zip(voices, self.rows, strict=True):
            name = speaker_of(speakers, *voice) or ""
            renamed += bool(row.get("draft_label") and row["speaker"]) and fold(name) != fold(row["speaker"])
            row["speaker"] = name
        if renamed:
            logger.warning(
                "--speakers renames %d drafted rows in the sheet only. Training takes their speakers from the draft, "
                "so give --speakers to `valtiming data label` too",
                renamed,
            )


def prepare(
    inputs: Sequence[Path],
    output: Path,
    *,
    encoding: str = "utf-8",
    channel: Channel = "auto",
    silence: float = DEFAULT_SILENCE,
    speakers: Speakers | None = None,
) -> None:
    """Bring the inputs' utterances, drafts and speakers into `output`. Its rows and answers are all kept."""
    check_sheet_name(output)
    sheet = _Listing(output.parent, *_earlier_rows(output, encoding))
    before = [dict(row) for row in sheet.rows]
    recordings = [recording for path in inputs for recording in _merge_tables(path, sheet, output, encoding, channel)]
    for recording in tqdm(dict.fromkeys(recordings), "finding utterances", leave=False, delay=2, disable=None):
        sheet.merge_recording(recording, channel, silence)
    if not recordings and (silence != DEFAULT_SILENCE or channel in ("mix", "separate")):
        logger.warning("--channel and --silence cut nothing here, since a table gives the utterances")
    if not sheet.rows:
        raise ValTimingError(f"{', '.join(map(str, inputs))}: no speech found, so nothing to label")
    if speakers:
        sheet.name_speakers(speakers)
    if 0 < len(before) < len(sheet.rows):
        logger.info("%s: its %d rows are kept, and %d added", output, len(before), len(sheet.rows) - len(before))
    if sheet.rows != before:
        write_table(output, sheet.rows)


def _earlier_rows(output: Path, encoding: str) -> tuple[list[Row], list[Cells]]:
    if not output.exists() or not output.stat().st_size:
        return [], []
    if not is_sheet(output, encoding):
        raise ValTimingError(f"{output} is not a table of answers, and is left as it is; choose another --output")
    table = read_sheet(output, encoding)
    return read_utterances(table) if table.rows else ([], [])


def _merge_tables(path: Path, sheet: _Listing, output: Path, encoding: str, channel: Channel) -> list[Path]:
    """Merge the tables that `path` stands for, and return the recordings that are left to cut."""
    if not path.exists():
        raise ValTimingError(f"{path}: no such file or folder")
    options = ReadOptions(encoding=encoding)
    if not path.is_dir():
        is_audio = path.suffix.lower() in AUDIO_SUFFIXES
        return [settled(path)] if is_audio else _merge_table(path, sheet, output, options, channel)
    recordings, again = one_form(list(map(settled, files_under(path, AUDIO_SUFFIXES))))
    if again:
        logger.warning("other forms of a recording, such as its video, ignored: %d (first %s)", len(again), again[0])
    tables = [table for table in listing_tables(path, options) if table.resolve() != output.resolve()]
    if not tables and not recordings:
        raise ValTimingError(f"{path}: the folder holds no metadata.csv and no audio")
    uncut = []
    for table in tables:
        split = folder_split(table.parent) if table.parent != path else None
        uncut += _merge_table(table, sheet, output, options, channel, split)
    if tables and (unlisted := [file for file in recordings if not sheet.rows_of(file) and file not in uncut]):
        what = f"recordings that {tables[0]} does not list, left out unless you name them"
        logger.warning("%s: %d (first %s)", what, len(unlisted), unlisted[0])
    return uncut if tables else recordings


def _merge_table(
    table: Path, sheet: _Listing, output: Path, options: ReadOptions, channel: Channel, split: str | None = None
) -> list[Path]:
    """If one channel is asked for, take only its rows, and return the recordings in which the table lacks it."""
    utterances, records = read_utterances(read_labels(table, options))
    chosen = [i for i, row in enumerate(utterances) if not isinstance(channel, int) or row.channel in (channel, None)]
    if split:
        records = [cells | {"split": cells.get("split") or split} for cells in records]
    if table.resolve() != output.resolve():
        sheet.merge_table([utterances[index] for index in chosen], [records[index] for index in chosen])
    return sorted(map(Path, {row.audio for row in utterances} - {utterances[index].audio for index in chosen}))


def _cut(recording: Path, channel: Channel, silence: float) -> list[Row]:
    try:
        segments = find_utterances(recording, channel, silence)
    except ValTimingError as error:
        raise ValTimingError(f"{recording}: {str(error).removeprefix(f'{recording}: ')}") from error
    if not segments:
        logger.warning("%s: no speech found", recording)
    return [Row(str(recording), "", part.start, part.end, channel=part.channel) for part in segments]
