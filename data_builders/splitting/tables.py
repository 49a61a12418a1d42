"""`valtiming data split`: add a `split` column to tables. No audio is needed."""

import hashlib
import logging
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from valtiming.data_builders.checking.checks import find_leaks
from valtiming.data_builders.checking.report import grid_text, share_text
from valtiming.data_builders.corpus import raise_problems, too_few_speakers
from valtiming.data_builders.folder import collecting, dialogue_column, unnamed_dialogues
from valtiming.data_builders.meld_st import several_speakers
from valtiming.data_builders.paths import AudioFinder, name_from
from valtiming.data_builders.schema import LABELS, SPLITS, Corpus, Row, SplitBy
from valtiming.data_builders.splitting.assigning import MAX_CLASSES, TooFewGroups, assign_splits
from valtiming.data_builders.splitting.grouping import find_groups, note_lookalikes, set_roles_apart
from valtiming.data_builders.values import parse_label, parse_split
from valtiming.errors import ValTimingError
from valtiming.formats.editing import fill_column
from valtiming.formats.tables import (
    JSON_SUFFIXES,
    FilePath,
    Table,
    as_text,
    check_table_name,
    column_key,
    read_table,
    write_table,
)
from valtiming.formats.values import fold

logger = logging.getLogger(__name__)


def split_tables(
    paths: Sequence[FilePath],
    output: FilePath,
    *,
    ratios: Sequence[float] = (0.7, 0.15, 0.15),
    stratify: str | None = None,
    speaker_column: str | None = None,
    split_by: SplitBy = "group",
    seed: int = 42,
    encoding: str = "utf-8",
    resplit: bool = False,
    drop_shared: bool = False,
) -> str:
    """Write the tables' rows, in order, as one table with a `split` column, and return a summary to print.

    If the output is the one table given, only that column of it changes.
    """
    output = Path(output)
    check_table_name(output)
    if output.suffix.lower() == ".xlsx" and any(in_place([path], output) for path in paths):
        raise ValTimingError(f"{output}: writing over a workbook would lose its formatting; choose another output")
    corpus = Corpus()
    headers: dict[str, str] = {}
    records, strata, lines = [], [], []
    for path in paths:
        table = read_table(path, encoding, expect=[name for name in (stratify, speaker_column) if name])
        corpus.problems += unnamed_dialogues(table)
        headers = {key: headers.get(key) or table.columns[key] for key in headers | table.columns}
        stratum = table.need(stratify) if stratify else table.find("label") or table.find("emotion") or ""
        for line, (row, cells) in zip(table.lines, _rows(table, speaker_column, split_by, output), strict=True):
            if row.speaker and several_speakers(row.speaker):
                action = "left out" if drop_shared else "kept as speakers of their own (--drop-shared leaves them out)"
                corpus.note(f"rows that seem to name several speakers, {action}", row.source)
                if drop_shared:
                    continue
            if not (row.speaker or row.pair or (row.dialogue and not row.audio)) and split_by in ("group", "speaker"):
                corpus.note("rows with no speaker, whose voice may be in two splits", row.source)
            with collecting(corpus, row.source):
                row.split = None if resplit else parse_split(as_text(cells.get("split")))
            if row.split:
                corpus.note("rows that keep the split they had (--resplit chooses anew)", row.source)
            corpus.rows.append(row)
            records.append(cells)
            strata.append(_class_name(as_text(cells.get(stratum)), stratum))
            lines.append(line)
    where = ", ".join(map(str, paths))
    if not records:
        raise ValTimingError(f"{where}: no rows to split")
    set_roles_apart(corpus, split_by)
    raise_problems(corpus.problems + find_leaks(corpus.rows, split_by))
    note_lookalikes(corpus, split_by)
    groups = find_groups(corpus.rows, split_by)
    try:
        splits = assign_splits(groups, strata, ratios, seed, [row.split for row in corpus.rows])
    except TooFewGroups as error:
        raise ValTimingError(f"{where}: {too_few_speakers(error)}") from error
    if in_place(paths, output):
        chosen = {line: split for line, row, split in zip(lines, corpus.rows, splits, strict=True) if not row.split}
        dropped = dict.fromkeys(set(table.lines) - set(lines))
        fill_column(replace(table, path=output), "split", dropped | chosen, encoding)
    else:
        headers.setdefault("split", "split")
        filled = (cells | {"split": split} for cells, split in zip(records, splits, strict=True))
        write_table(output, ({headers[key]: cell for key, cell in row.items()} for row in filled), [*headers.values()])
    for notice in corpus.notices():
        logger.warning("%s", notice)
    return _summary(corpus.rows, strata, splits)


def in_place(paths: Sequence[FilePath], output: FilePath) -> bool:
    return (
        len(paths) == 1 and os.path.exists(paths[0]) and os.path.exists(output) and os.path.samefile(paths[0], output)
    )


def _rows(
    table: Table, speaker_column: str | None, split_by: SplitBy, output: Path
) -> list[tuple[Row, dict[str, Any]]]:
    """Each row as the splitter sees it, and its cells for `output`: JSON keeps its types, and file names stay right."""
    destination = output.parent
    speaker = table.need(speaker_column) if speaker_column else table.find("speaker") or ""
    pair = table.find("pair") or ""
    dialogue, text = dialogue_column(table), table.find("text") or ""
    if split_by in ("recording", "dialogue") and not (dialogue or table.find("file_name")):
        table.need("dialogue" if split_by == "dialogue" else "file_name")
    file = table.find("file_name") or ""
    if split_by != "utterance" and not (speaker or pair or file or dialogue):
        raise ValTimingError(
            f"{table.path}: no 'speaker' or 'dialogue' column; name one of {', '.join(table.columns.values())} "
            "with --speaker-column"
        )
    find_audio = AudioFinder(table.path.parent)
    moved = table.path.parent.resolve() != destination.resolve()
    rows = []
    for index, (source, cells) in enumerate(table):
        name = cells.get(file, "")
        if cells.get(dialogue) and not name:
            identity = None
        elif name and split_by != "utterance":
            identity = find_audio(name)
        else:  # its content, as its place in the table must not count
            content = sorted(item for item in cells.items() if item[0] != "split")
            identity = os.path.abspath(os.sep + hashlib.sha256(ascii(content).encode()).hexdigest())
        written: dict[str, Any] = cells
        if table.records and output.suffix.lower() in JSON_SUFFIXES:
            written = {column_key(key): value for key, value in table.records[index].items()}
        if name and moved and not os.path.isabs(name) and os.path.isfile(find_audio(name)):
            written = written | {file: name_from(destination, find_audio(name))}
        row = Row(identity, source, speaker=cells.get(speaker) or None, pair=cells.get(pair) or None)
        row.dialogue, row.text = cells.get(dialogue) or None, cells.get(text)
        rows.append((row, written))
    return rows


def _class_name(cell: str, column: str) -> str:
    if column == "label":  # 1, true and validate are one class
        with suppress(ValTimingError):
            label = parse_label(cell)
            return "" if label is None else LABELS[label]
    return fold(cell)


def _summary(rows: Sequence[Row], strata: Sequence[str], splits: Sequence[str]) -> str:
    parts = {name: [index for index, split in enumerate(splits) if split == name] for name in SPLITS}
    parts = {name: part for name, part in parts.items() if part} | {"all": list(range(len(rows)))}
    counts = [Counter(strata[index] for index in part) for part in parts.values()]
    lines = {
        "rows": [share_text(len(part), len(rows)) for part in parts.values()],
    }
    for kind in ("speaker", "dialogue"):
        if any(names := [fold(getattr(row, kind) or "") for row in rows]):
            lines[f"{kind}s"] = [f"{len({names[i] for i in part} - {''}):,}" for part in parts.values()]
    for name in sorted(name for name, _ in counts[-1].most_common(MAX_CLASSES) if name):
        lines[f"  {name}"] = [share_text(count[name], count.total()) for count in counts]
    return grid_text(list(parts), lines)
