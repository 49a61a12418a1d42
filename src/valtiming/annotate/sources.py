"""Filling the sheet with utterances to label, cut from recordings or copied from tables, and merged by utterance."""

import logging
import os
import re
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
from valtiming.data_builders.answers.merging import read_answers
from valtiming.data_builders.answers.sheets import (
    COLUMNS,
    OPINIONS,
    OWNER,
    Cells,
    SavedSheet,
    check_sheet_name,
    is_sheet,
    read_sheet,
    unanswered,
    write_sheet,
)
from valtiming.data_builders.folder import folder_split, listing_tables, read_labels
from valtiming.data_builders.paths import files_under, name_from, one_form, settled
from valtiming.data_builders.schema import Corpus, ReadOptions, Row
from valtiming.data_builders.speakers import Speakers, check_voices, speaker_of, warn_unused
from valtiming.errors import ValTimingError
from valtiming.formats.values import fold

_PLACE = ("start", "end", "channel")
_DRAFTED = ("draft_label", "drafted_by", "reply", "rule", "split")  # these follow the input; others are only filled
_SETTING = re.compile(r"channel (\w+), silence ([\d.]+)")  # a `cut_with` cell

logger = logging.getLogger(__name__)


class _Listing:
    """The sheet while it is being filled."""

    def __init__(self, folder: Path, utterances: list[Row], rows: list[Cells]) -> None:
        self.folder, self.utterances, self.rows = folder, utterances, rows
        self._by_recording: dict[str, list[int]] = defaultdict(list)
        for index, utterance in enumerate(utterances):
            self.rows_of(utterance.recording).append(index)

    def rows_of(self, recording: str | Path) -> list[int]:
        return self._by_recording[os.path.realpath(recording)]

    def add(self, utterance: Row, cells: Cells) -> None:
        self.rows_of(utterance.recording).append(len(self.rows))
        self.utterances.append(utterance)
        self.rows.append(
            dict.fromkeys(COLUMNS, "") | cells | {"file_name": name_from(self.folder, utterance.recording)}
        )

    def merge_table(self, utterances: list[Row], records: list[Cells]) -> None:
        """Add the utterances that are new, and bring the drafts of the others up to date. No answer is copied."""
        places = match_rows(utterances, self.utterances)
        for index, (utterance, cells) in enumerate(zip(utterances, map(unanswered, records), strict=True)):
            if index not in places:
                self.add(utterance, cells)
                continue
            row = self.rows[places[index]]
            cells.pop(OPINIONS, None)  # or the row's own answer would pass for a settled one
            row |= {name: cell for name, cell in cells.items() if cell and (name in _DRAFTED or not row.get(name))}
            if not row["label"]:  # so that the annotator hears what training will
                row |= {name: cells[name] or row[name] for name in _PLACE}
                self.utterances[places[index]] = utterance

    def borrow(self, sheet: SavedSheet, recordings: Sequence[Path]) -> set[str]:
        """Take another sheet's utterances in the recordings. Returns the real paths of those that it has any in."""
        wanted = set(map(os.path.realpath, recordings))
        utterances, records = read_answers(sheet.table, Corpus(), ReadOptions()) if wanted else ([], [])
        listed = match_rows(utterances, self.utterances)
        for index, (utterance, cells) in enumerate(zip(utterances, records, strict=True)):
            if index not in listed and os.path.realpath(utterance.recording) in wanted and not cells.get(OPINIONS):
                self.add(utterance, unanswered(cells))
        return wanted & set(map(os.path.realpath, {utterance.recording for utterance in utterances}))

    def merge_recording(self, recording: Path, channel: Channel, silence: float) -> None:
        """Add the speech that no row covers. `cut_with` saves cutting the recording the same way at each start."""
        setting = _setting(channel, silence)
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
        voices = [(settled(row.recording), row.channel, cells["speaker"] or None) for row, cells in pairs]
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
    owner: str = "",
    others: Sequence[SavedSheet] = (),
    encoding: str = "utf-8",
    channel: Channel | None = None,
    silence: float | None = None,
    speakers: Speakers | None = None,
) -> None:
    """Bring the inputs' utterances, drafts and speakers into `output`. Its rows and answers are all kept.

    Unless `channel` or `silence` is given, recordings keep the cut that they have in this sheet or in the `others`.
    """
    check_sheet_name(output)
    sheet = _Listing(output.parent, *_earlier_rows(output, encoding))
    before = [dict(row) for row in sheet.rows]
    listed = set(map(os.path.realpath, {utterance.recording for utterance in sheet.utterances}))
    as_before = channel is None and silence is None
    asked = silence is not None or channel in ("mix", "separate")
    if as_before and all(path.is_dir() or path.suffix.lower() in AUDIO_SUFFIXES for path in inputs):
        channel, silence = _earlier_setting(sheet.rows or [row for other in others for row in other.table.rows])
    channel, silence = "auto" if channel is None else channel, DEFAULT_SILENCE if silence is None else silence
    recordings = [recording for path in inputs for recording in _merge_tables(path, sheet, output, encoding, channel)]
    if asked and not recordings:
        logger.warning("--channel and --silence cut nothing here, since a table gives the utterances")
    if as_before:
        recordings = [file for file in recordings if os.path.realpath(file) not in listed]
        for other in others:
            borrowed = sheet.borrow(other, recordings)
            recordings = [file for file in recordings if os.path.realpath(file) not in borrowed]
    for recording in tqdm(dict.fromkeys(recordings), "finding utterances", leave=False, delay=2, disable=None):
        sheet.merge_recording(recording, channel, silence)
    if not sheet.rows:
        raise ValTimingError(f"{', '.join(map(str, inputs))}: no speech found, so nothing to label")
    if not any(os.path.isfile(utterance.recording) for utterance in sheet.utterances):
        raise ValTimingError(f"{sheet.utterances[0].source}: missing audio: {sheet.utterances[0].recording}")
    if speakers:
        sheet.name_speakers(speakers)
    if owner := next((row[OWNER] for row in sheet.rows if row.get(OWNER)), owner):
        for row in sheet.rows:
            row[OWNER] = owner
    if 0 < len(before) < len(sheet.rows):
        logger.info("%s: its %d rows are kept, and %d added", output, len(before), len(sheet.rows) - len(before))
    if sheet.rows != before:
        write_sheet(output, sheet.rows)


def _setting(channel: Channel, silence: float = DEFAULT_SILENCE) -> str:
    return f"channel {channel}, silence {silence:g}"


def _earlier_setting(rows: Sequence[Cells]) -> tuple[Channel | None, float | None]:
    """The channel and the silence that the rows were cut with, if they were all cut in one way."""
    settings = {row.get("cut_with", "") for row in rows}
    if len(settings) != 1 or not (setting := _SETTING.fullmatch(settings.pop())):
        return None, None
    if setting[0] != _setting("auto"):
        logger.info("Keeping to the earlier cut (%s). --channel and --silence choose another.", setting[0])
    return int(setting[1]) if setting[1].isdecimal() else setting[1], float(setting[2])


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
    found = Corpus()
    recordings = one_form(list(map(settled, files_under(path, AUDIO_SUFFIXES))), found)
    for notice in found.notices():
        logger.warning("%s", notice)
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
    drafts = not is_sheet(table, options.encoding)
    for cells in records:
        if drafts and cells["label"]:  # so that `label` holds only what was answered by ear
            cells |= {"draft_label": cells["label"], "drafted_by": cells["labelled_by"]}
        if split and not cells.get("split"):
            cells["split"] = split
        if isinstance(channel, int) and not cells.get("cut_with"):
            cells["cut_with"] = _setting(channel)
    if table.resolve() != output.resolve():
        sheet.merge_table([utterances[index] for index in chosen], [records[index] for index in chosen])
    return sorted(map(Path, {row.recording for row in utterances} - {utterances[index].recording for index in chosen}))


def _cut(recording: Path, channel: Channel, silence: float) -> list[Row]:
    try:
        segments = find_utterances(recording, channel, silence)
    except ValTimingError as error:
        raise ValTimingError(f"{recording}: {str(error).removeprefix(f'{recording}: ')}") from error
    if not segments:
        logger.warning("%s: no speech found", recording)
    return [Row(str(recording), "", part.start, part.end, channel=part.channel) for part in segments]
