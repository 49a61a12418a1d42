"""Anyone's corpus: clips, long recordings or typed turns, labelled in a table, a file or a folder's name."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.data_builders import values
from valtiming.data_builders.answers.sheets import is_sheet, read_sheet, sheets_among
from valtiming.data_builders.paths import AudioFinder, files_in, files_under, one_form, settled
from valtiming.data_builders.schema import SPLITS, Corpus, ReadOptions, Row
from valtiming.errors import ValTimingError
from valtiming.formats.annotations import ANNOTATION_SUFFIXES, is_annotation, read_tiers, split_choice
from valtiming.formats.tables import TABLE_SUFFIXES, Table, column_key, read_table, with_spans
from valtiming.formats.tiers import Tier
from valtiming.formats.values import fold, parse_channel, parse_span

NO_LABEL, SKIPPED = "rows with no label, left out", "rows labelled skip, left out"
_MOST_ROLES = 4
_SCORE = re.compile(r"\s*\([01]\.\d+(?:, \w+)?\)$")  # `valtiming detect` writes "validate (0.830, sadness)"


def read_folder(path: Path, options: ReadOptions, corpus: Corpus) -> None:
    """Add the rows of a folder, a table or one annotation file to `corpus`."""
    if not path.is_dir():
        if is_annotation(path, options.encoding):
            _read_annotation(path, recording_beside(split_choice(path)[0]), options, corpus)
        else:
            read_rows(read_labels(path, options), options, corpus)
        return
    recordings = files_under(path, AUDIO_SUFFIXES)
    beside = files_beside(recordings, (*ANNOTATION_SUFFIXES, *TABLE_SUFFIXES))
    tables = _metadata_tables(path, {file for files in beside.values() for file in files}, options)
    unlisted = not any(beside.values()) and all(is_sheet(table, options.encoding) for table in tables)
    if unlisted and _read_class_folders(recordings, options, corpus):
        return
    for table in tables:
        with collecting(corpus):
            split = folder_split(table.parent) if table.parent != path else None
            read_rows(read_labels(table, options), options, corpus, split=split)
    if tables:
        return
    if not recordings:
        raise ValTimingError(f"{path}: the folder holds no metadata.csv and no audio")
    if options.require and not any(beside.values()):
        raise ValTimingError(
            f"{path}: no labels found. Add a metadata.csv with the columns file_name and {options.require[0]}, or a "
            "TextGrid, ELAN or Audacity file beside each recording, or put every clip in a folder named for its class, "
            "such as validate or non-validate. `valtiming data label` drafts labels for dialogues"
        )
    for recording in one_form(recordings, corpus):
        with collecting(corpus):
            _read_recording(recording, beside[recording], options, corpus)


def read_labels(table: Path, options: ReadOptions) -> Table:
    if is_sheet(table, options.encoding):
        return read_sheet(table, options.encoding)
    return with_spans(read_table(table, options.encoding, expect=[options.label_column]))


def dialogue_column(table: Table) -> str:
    """Its other names count only in a chat between a few roles: MELD's `Dialogue_ID` would tie its whole cast."""
    speaker = table.find("speaker") or ""
    chat = not table.find("file_name") and len({row.get(speaker) for row in table.rows}) <= _MOST_ROLES
    return (table.find("dialogue") or "") if chat or "dialogue" in table.columns else ""


def unnamed_dialogues(table: Table) -> list[str]:
    """Merged cells leave a dialogue's name on its first row alone, and the others would be split apart from it."""
    dialogue, file, text = dialogue_column(table), table.find("file_name") or "", table.find("text") or ""
    typed = [(source, row.get(dialogue)) for source, row in table if row.get(text) and not row.get(file)]
    named = any(name for _, name in typed)
    return [
        f"{source}: the dialogue is empty, where other rows have one" for source, name in typed if named and not name
    ]


def read_rows(
    table: Table, options: ReadOptions, corpus: Corpus, *, audio: Path | None = None, split: str | None = None
) -> None:
    """Add a table's rows. `audio` and `split` stand in where the table has no such column."""
    names = {"label": options.label_column}
    if "label" in options.require and table.find("emotion") and not table.find(options.label_column):
        corpus.emotions_only = True
    for name in options.require:
        table.need(names.get(name, name))
    if not audio and not table.find("file_name"):
        typed = options.typed and not table.find("start") and (table.find("text") or table.find("dialogue"))
        table.need("text" if typed else "file_name")
    if audio or table.find("start") or table.find("end"):
        table.need("start"), table.need("end")
    if not table.rows:
        raise ValTimingError(f"{table.path}: the table has a header and no rows")
    fields = (
        "file_name",
        "start",
        "end",
        "channel",
        "speaker",
        "pair",
        "label",
        "emotion",
        "sentiment",
        "text",
        "split",
        "labelled_by",
    )
    keys = {field: table.find(names.get(field, field)) or "" for field in fields}
    keys["dialogue"] = dialogue_column(table)
    if table.find("label") not in (None, keys["label"]):
        keys["labelled_by"] = ""  # it speaks of the `label` column, and another is being read
    find_audio = AudioFinder(table.path.parent)
    corpus.problems += unnamed_dialogues(table)
    for source, cells in table:
        cell = {field: cells.get(key, "") for field, key in keys.items()}
        recording = str(audio) if audio else cell["file_name"] and find_audio(cell["file_name"])
        if not (audio or keys["file_name"] or cell["text"]):
            corpus.note("typed rows with no text, left out", source)
            continue
        if not recording and not (options.typed and cell["text"] and not cell["start"]):
            corpus.problems.append(f"{source}: the file name is empty")
            continue
        if not recording and keys["file_name"]:
            corpus.note("rows with text and no file name, read as typed", source)
        row = Row(recording or None, source, split=split, dialogue=cell["dialogue"] or None)
        row.speaker, row.pair, row.text = cell["speaker"] or None, cell["pair"] or None, cell["text"] or None
        with collecting(corpus, source):
            row.channel = parse_channel(cell["channel"])
        with collecting(corpus, source):
            row.split = values.parse_split(cell["split"]) or split
        parse_targets(row, cell, options, corpus)
        if row.label is not None and cell["labelled_by"]:
            row.labelled_by = cell["labelled_by"]
        with collecting(corpus, source):
            row.start, row.end = parse_span(cell["start"], cell["end"]) or (None, None)
            corpus.rows.append(row)


def parse_targets(row: Row, cells: dict[str, str], options: ReadOptions, corpus: Corpus) -> None:
    """Fill in the label, emotion and sentiment. One that is unknown is a problem only if it would be trained on."""
    parsers: dict[str, Callable[[str], int | None]] = {
        "label": values.parse_label,
        "emotion": values.parse_emotion,
        "sentiment": values.parse_sentiment,
    }
    for field, parse in parsers.items():
        text = cells.get(field, "")
        try:
            setattr(row, field, parse(text) if text else None)
        except ValTimingError as error:
            if field in options.require or (field == "sentiment" and "emotion" in options.require):
                corpus.problems.append(f"{row.source}: {error}")
            else:
                corpus.note(f"rows whose unknown {field} is not needed and was ignored", row.source)
        else:
            if field == "label" and row.label is None and field in options.require:
                corpus.note(SKIPPED if fold(text) == values.SKIP else NO_LABEL, row.source)


@contextmanager
def collecting(corpus: Corpus, source: str | None = None) -> Iterator[None]:
    """Record bad input as a problem and go on, so that the user sees all of them at once."""
    try:
        yield
    except ValTimingError as error:
        corpus.problems.append(f"{source}: {error}" if source else str(error))


def files_beside(recordings: list[Path], suffixes: tuple[str, ...]) -> dict[Path, list[Path]]:
    """For each recording, the files in its folder with its stem and one of the suffixes."""
    by_stem = defaultdict(list)
    for folder in {recording.parent for recording in recordings}:
        for file in files_in(folder, suffixes):
            by_stem[folder, fold(file.stem)].append(file)
    return {recording: by_stem[recording.parent, fold(recording.stem)] for recording in recordings}


def recording_beside(file: Path) -> Path:
    found = one_form([path for path in files_in(file.parent, AUDIO_SUFFIXES) if fold(path.stem) == fold(file.stem)])
    if len(found) != 1:
        raise ValTimingError(f"{file}: expected one recording beside it, such as {file.stem}.wav; found {len(found)}")
    return found[0]


def listing_tables(folder: Path, options: ReadOptions) -> list[Path]:
    """metadata.*, here or in the folders just below; or else the one table of labels here that is no sheet."""
    return _named_metadata(folder) or _only_draft(files_in(folder, TABLE_SUFFIXES), options)


def _metadata_tables(folder: Path, beside: set[Path], options: ReadOptions) -> list[Path]:
    """The tables that list a folder's utterances. Where only sheets of answers do, the others add to the first."""
    if tables := _named_metadata(folder):
        return tables
    others = [table for table in files_in(folder, TABLE_SUFFIXES) if table not in beside]
    if sheets := sheets_among(others, options.encoding):
        return _only_draft(others, options) or sheets[:1]
    listing = [table for table in others if options.require or _has_columns(table, options, "file_name")]
    lists_audio = not beside or any(_has_columns(table, options, "file_name") for table in listing)
    return [_only(listing)] if listing and lists_audio else []


def _named_metadata(folder: Path) -> list[Path]:
    for folders in ([folder], sorted(filter(Path.is_dir, folder.iterdir()))):
        found = [[t for t in files_in(inner, TABLE_SUFFIXES) if t.stem.lower() == "metadata"] for inner in folders]
        if any(found):
            return [_only(tables) for tables in found if tables]
    return []


def _only_draft(tables: list[Path], options: ReadOptions) -> list[Path]:
    labelled = [table for table in tables if _has_columns(table, options, "file_name", options.label_column)]
    drafts = [table for table in labelled if not is_sheet(table, options.encoding)]
    return [_only(drafts)] if drafts else []


def _has_columns(table: Path, options: ReadOptions, *names: str) -> bool:
    with suppress(ValTimingError):
        return all(map(read_labels(table, options).find, names))
    return False


def _only(files: list[Path]) -> Path:
    if len(files) > 1:
        names = " and ".join(file.name for file in files)
        raise ValTimingError(
            f"{files[0].parent}: {names} could each hold the labels; name the one to read, or keep one"
        )
    return files[0]


def folder_split(folder: Path) -> str | None:
    with suppress(ValTimingError):
        return values.parse_split(folder.name)
    return None


def _read_class_folders(recordings: list[Path], options: ReadOptions, corpus: Corpus) -> bool:
    """Add the clips, if each lies in a folder named for its label or emotion, as in train/validate/1.wav."""
    recordings = one_form(recordings)
    root = os.path.commonpath([recording.parent for recording in recordings]) if recordings else ""
    folders = {recording.parent: recording.parent.relative_to(root).parts for recording in recordings}
    parsers = {"label": values.parse_label, "emotion": values.parse_emotion}
    for field in parsers:
        classes = {folder: _last_known(names, parsers[field]) for folder, names in folders.items()}
        if len(classes) > 1 and all(classes.values()):
            break
    else:
        return False
    if lacking := {"label", "emotion"} & set(options.require) - {field}:
        corpus.emotions_only = field == "emotion"
        raise ValTimingError(f"{root}: its folders give each clip its {field}, but no {lacking.pop()}")
    places = {}
    for folder, names in folders.items():
        others = list(names)
        others.remove(classes[folder])
        split = _last_known(others, values.parse_split)
        places[folder] = values.parse_split(split), "/".join(name for name in others if name != split)
    # Any further folders may be speakers' or sessions', so each stays whole, if there are enough to fill the splits.
    whole = len({name for _, name in places.values()}) >= len(SPLITS)
    for recording in recordings:
        split_name, name = places[recording.parent]
        row = Row(str(settled(recording)), str(recording), split=split_name, pair=name if whole and name else None)
        parse_targets(row, {field: classes[recording.parent]}, options, corpus)
        corpus.rows.append(row)
    return True


def _last_known(names: Sequence[str], parse: Callable[[str], object]) -> str:
    for name in reversed(names):
        with suppress(ValTimingError):
            parse(name)
            return name
    return ""


def _read_recording(recording: Path, beside: list[Path], options: ReadOptions, corpus: Corpus) -> None:
    audio = recording.parent.resolve() / recording.name
    found = Corpus()
    with collecting(found):
        files = [file for file in beside if file.suffix.lower() != ".txt" or is_annotation(file, options.encoding)]
        if files and _only(files).suffix.lower() in TABLE_SUFFIXES:
            read_rows(read_labels(files[0], options), options, found, audio=audio)
        elif files:
            _read_annotation(files[0], audio, options, found)
    if not options.require and (found.problems or not found.rows):
        corpus.rows.append(Row(str(audio), str(recording)))  # what lies beside it is not labels, and none are needed
        return
    if not found.rows and not found.problems:
        corpus.note("recordings with no labels beside them, left out", str(recording))
    corpus.rows += found.rows
    corpus.problems += found.problems
    for what, sources in found.notes.items():
        corpus.notes.setdefault(what, []).extend(sources)


def _read_annotation(path: Path, audio: Path, options: ReadOptions, corpus: Corpus) -> None:
    tiers = read_tiers(path, options.encoding)
    labelled = tiers if split_choice(path)[1] else [tier for tier in tiers if _holds_labels(tier, options)]
    if tiers and not labelled:
        raise ValTimingError(
            f"{path}: none of the tiers ({', '.join(tier.name for tier in tiers)}) holds labels such as validate and "
            "non-validate. If this is a transcript, `valtiming data label` drafts labels from it"
        )
    for tier in tiers:
        if tier not in labelled:
            corpus.note("tiers that hold no labels, ignored", f"{path}:{tier.name}")
    for tier in labelled:
        for interval in tier.intervals:
            row = Row(str(audio.parent.resolve() / audio.name), interval.source, interval.start, interval.end)
            row.channel, row.speaker = tier.channel, tier.speaker
            parse_targets(row, {"label": _SCORE.sub("", interval.text)}, options, corpus)
            corpus.rows.append(row)


def _holds_labels(tier: Tier, options: ReadOptions) -> bool:
    """By its name, or because labels fill at least half of it."""
    if column_key(options.label_column) in column_key(tier.name):
        return True
    texts = [_SCORE.sub("", interval.text) for interval in tier.intervals if interval.text]
    hits = 0
    for text in texts:
        with suppress(ValTimingError):
            values.parse_label(text)
            hits += 1
    return 2 * hits >= len(texts) > 0
