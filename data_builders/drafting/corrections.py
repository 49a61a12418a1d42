"""What people changed in a table of drafts, carried over to the drafts that replace it.

A hidden record beside the table holds its rows as they were drafted. Whatever differs from the record is a person's
work: a changed cell, an added row or a deleted one.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from valtiming.data_builders.answers.makers import UNSIGNED, is_draft
from valtiming.data_builders.answers.matching import match_rows
from valtiming.data_builders.answers.sheets import Cells, read_sheet
from valtiming.data_builders.corpus import raise_problems
from valtiming.data_builders.drafting.labels import JUDGE_SAID, NO_MATCH, NO_REPLY, Drafted
from valtiming.data_builders.folder import collecting
from valtiming.data_builders.paths import AudioFinder
from valtiming.data_builders.schema import Corpus, Row
from valtiming.data_builders.values import parse_label
from valtiming.errors import ValTimingError
from valtiming.files import refuse_sheet
from valtiming.formats.tables import FilePath, Table, as_text, read_table, write_table
from valtiming.formats.values import parse_channel, parse_span, parse_time

_VERDICT = ("label", "labelled_by", "rule")
_NUMBERS = {"start": parse_time, "end": parse_time, "channel": parse_channel}  # a spreadsheet respells these
_KNOWN = ("file_name", *_NUMBERS, "dialogue", "turn", "speaker", "pair", "text", "reply", "split", *_VERDICT)

logger = logging.getLogger(__name__)


class Corrections:
    """Read from the table at `output`. There are none if it is missing, or if it names no label's maker."""

    def __init__(self, output: Path, encoding: str, inputs: Sequence[FilePath] = ()) -> None:
        refuse_sheet(output)
        self._output, self._encoding, real = output, encoding, output.resolve()
        self._record = real.with_name(f".{real.name}.drafts.jsonl")
        self._find_audio = AudioFinder(output.parent)
        self._is_transcript = any(Path(path).resolve() == real for path in inputs)
        self._rows = _read_drafts(real, encoding)

    def __bool__(self) -> bool:
        return bool(self._rows)

    def save(self, drafts: Sequence[Drafted]) -> list[Drafted]:
        """Write the drafts, with people's changes in them, and return the rows written."""
        table = _read_drafts(self._output.resolve(), self._encoding)  # again, as transcribing may have taken hours
        recorded = not table or self._record.is_file()
        new = [{name: as_text(cell) for name, cell in draft.items()} for draft in drafts]
        record = _cells(read_table(self._record)) if table and recorded else self._as_if_recorded(table, new)
        origins, places = self._match(table, record), self._match(table, new)
        deleted = [record[index] for index in sorted(set(range(len(record))) - set(origins.values()))]
        gone = set(self._match(deleted, new).values()) - set(places.values())

        rows: dict[tuple[int, int], Drafted] = {(at, -1): dict(drafts[at]) for at in range(len(new)) if at not in gone}
        next_record = {(at, -1): new[at] for at, _ in rows}
        kept = Counter({"deleted rows": len(gone)})
        at = -1
        for index, cells in enumerate(table):
            origin = record[origins[index]] if index in origins else None
            edits, label = self._edits(cells, origin or {}, recorded), _own_label(cells)
            if index in places:
                at = places[index]
                key = at, -1
                rows[key] |= edits | ({name: cells.get(name) for name in _VERDICT} if "reply" in edits else {}) | label
            elif label or edits.keys() - {"split"}:
                key = at, index  # after the row that it followed
                rows[key] = cells | label
            else:
                continue
            if origin is None:
                next_record.pop(key, None)
            else:  # an edit stays one, even where the table was the new drafts' transcript
                next_record[key] = next_record.get(key, origin) | {name: origin.get(name, "") for name in edits}
            kept.update({"labels": bool(label), "rows with other changes": bool(edits.keys() - {"split"})})

        merged = [rows[key] for key in sorted(rows)]
        write_table(self._output, merged, list(dict.fromkeys(name for row in (*drafts, *merged) for name in row)))
        if self._output.is_file() and (recorded or not self._is_transcript):
            write_table(self._record, [*next_record.values(), *deleted] or new)
        self._report(+kept, recorded)
        return merged

    def _as_if_recorded(self, table: list[Cells], new: list[Cells]) -> list[Cells]:
        """With no record, any way in which the table differs from its speakers' new drafts may be a person's work."""

        def voice(cells: Cells) -> tuple[str | None, str]:
            return cells.get("file_name") or cells.get("dialogue"), cells.get("channel") or cells.get("speaker", "")

        voices = set(map(voice, table))
        return [cells for cells in new if voice(cells) in voices]

    def _edits(self, cells: Cells, origin: Cells, recorded: bool) -> Cells:
        """The cells that differ from the row as it was drafted, other than its label."""
        ignored = {"file_name", *_VERDICT}
        if self._is_transcript and not recorded:  # the reply then follows from the table's own text
            ignored.add("reply")
        return {
            name: cell
            for name, cell in cells.items()
            if name not in ignored and _NUMBERS.get(name, str)(cell) != _NUMBERS.get(name, str)(origin.get(name, ""))
        }

    def _match(self, rows: Sequence[Cells], known: Sequence[Cells]) -> dict[int, int]:
        """Spoken rows match by their times. Typed ones match by their words, or else by the reply to them."""
        spoken, known_spoken = ([n for n, cells in enumerate(side) if cells.get("file_name")] for side in (rows, known))
        pairs = match_rows([self._spoken(rows[n]) for n in spoken], [self._spoken(known[n]) for n in known_spoken])
        matches = {spoken[index]: known_spoken[other] for index, other in pairs.items()}
        for names in (("turn", "text"), ("text", "reply"), ("text",), ("turn", "reply"), ("speaker", "reply")):
            free = defaultdict(list)
            for other in sorted(set(range(len(known))) - {*known_spoken, *matches.values()}, reverse=True):
                free[tuple(map(known[other].get, ("dialogue", *names)))].append(other)
            for index in sorted(set(range(len(rows))) - {*spoken, *matches}):
                if same := free[tuple(map(rows[index].get, ("dialogue", *names)))]:
                    matches[index] = same.pop()
        return matches

    def _spoken(self, cells: Cells) -> Row:
        start, end = parse_span(cells.get("start", ""), cells.get("end", ""), empty=True) or (None, None)
        audio = self._find_audio(cells["file_name"])
        return Row(audio, "", start, end, channel=parse_channel(cells.get("channel", "")))

    def _report(self, kept: Counter[str], recorded: bool) -> None:
        if kept:
            counts = ", ".join(f"{what}: {count:,}" for what, count in kept.items())
            logger.warning("Kept from the earlier table, in place of the drafts: %s", counts)
        if kept.keys() - {"labels"} and not recorded:
            logger.warning(
                "%s has no record of its drafts, so every row that differs was taken for a correction. "
                "For fresh drafts, choose another --output",
                self._output,
            )


def _read_drafts(path: Path, encoding: str) -> list[Cells]:
    """A table that seems to hold drafts is read without a fault, or else refused."""
    if not path.is_file():
        return []
    try:
        table = read_sheet(path, encoding)
    except ValTimingError:
        if b"labelled_by" in path.read_bytes().replace(b"\0", b""):
            raise
        return []
    if not table.find("labelled_by"):
        return []
    table.need("label")
    rows, found = _cells(table), Corpus()
    for (source, _), cells in zip(table, rows, strict=True):
        with collecting(found, source):
            parse_label(cells["label"])
            parse_span(cells.get("start", ""), cells.get("end", ""))
            parse_channel(cells.get("channel", ""))
    raise_problems(found.problems)
    return rows


def _cells(table: Table) -> list[Cells]:
    """The rows, with the drafts' columns under their usual names and any other under its own header."""
    names = table.columns | {key: name for name in _KNOWN if (key := table.find(name))}
    return [{names[key]: cell for key, cell in row.items()} for row in table.rows]


def _own_label(cells: Cells) -> Cells:
    """A label that bears a person's name, or that no longer fits the reason drafted with it."""
    if not is_draft(cells["labelled_by"]):
        return {"label": cells["label"], "labelled_by": cells["labelled_by"]}
    reason = cells.get("rule", "")
    drafted = not reason.startswith((NO_MATCH, NO_REPLY, JUDGE_SAID[False]))
    changed = reason and parse_label(cells["label"]) != drafted
    return {"label": cells["label"], "labelled_by": UNSIGNED} if changed else {}
