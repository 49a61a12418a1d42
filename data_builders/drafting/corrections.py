"""What people changed in a table of drafts, carried over to the drafts that replace it."""

from collections.abc import Sequence
from pathlib import Path

from valtiming.data_builders.answers.makers import UNSIGNED, is_draft
from valtiming.data_builders.answers.matching import match_rows
from valtiming.data_builders.answers.merging import read_answers
from valtiming.data_builders.answers.sheets import Cells, is_sheet, read_sheet
from valtiming.data_builders.corpus import raise_problems
from valtiming.data_builders.drafting.labels import COLUMNS, JUDGE_SAID, NO_MATCH, NO_REPLY, Drafted
from valtiming.data_builders.paths import AudioFinder
from valtiming.data_builders.schema import Corpus, ReadOptions, Row
from valtiming.errors import ValTimingError


class Corrections:
    """Read from the table at `output`. There are none if it is missing, or if it names no label's maker."""

    def __init__(self, output: Path, encoding: str) -> None:
        self._folder = output.parent
        self._rows: list[Row] = []
        self._cells: list[Cells] = []
        if is_sheet(output, encoding):
            raise ValTimingError(f"{output} holds people's answers; choose another output")
        try:
            table = read_sheet(output, encoding)
        except ValTimingError:
            if output.is_file() and b"labelled_by" in output.read_bytes().replace(b"\0", b""):
                raise
            return
        if table.find("labelled_by"):
            found = Corpus()
            self._rows, self._cells = read_answers(table, found, ReadOptions())
            raise_problems(found.problems)

    def __bool__(self) -> bool:
        return bool(self._rows)

    def carry_over(self, drafts: list[Drafted]) -> int:
        """Put people's labels, the splits and any added columns into `drafts`. Returns how many labels were kept."""
        places = match_rows(self._rows, self._as_rows(drafts)) if self._rows else {}
        kept = 0
        for index, (row, cells) in enumerate(zip(self._rows, self._cells, strict=True)):
            correction = _correction(row, cells)
            kept += bool(correction)
            if index in places:
                drafts[places[index]] = drafts[places[index]] | _added(cells) | correction
            elif correction:
                drafts.append({name: cells.get(name) for name in COLUMNS} | _added(cells) | correction)
        return kept

    def _as_rows(self, drafts: Sequence[Drafted]) -> list[Row]:
        find_audio = AudioFinder(self._folder)
        return [Row(find_audio(d["file_name"]), "", d["start"], d["end"], channel=d["channel"]) for d in drafts]


def _added(cells: Cells) -> Drafted:
    return {name: cell for name, cell in cells.items() if cell and name not in COLUMNS}


def _correction(row: Row, cells: Cells) -> Drafted:
    if not is_draft(cells["labelled_by"]):
        return {"label": cells["label"], "labelled_by": cells["labelled_by"]}
    reason = cells.get("rule", "")
    drafted = not reason.startswith((NO_MATCH, NO_REPLY, JUDGE_SAID[False]))
    return {"label": cells["label"], "labelled_by": UNSIGNED} if reason and row.label != drafted else {}
