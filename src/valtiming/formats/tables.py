"""The one table reader and writer: CSV, TSV, JSON and xlsx, as people and spreadsheets save them."""

import codecs
import csv
import io
import json
import mimetypes
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

from valtiming.errors import ValTimingError
from valtiming.files import write_json, write_text
from valtiming.formats.values import fold, parse_time
from valtiming.formats.workbooks import read_sheets, write_sheet

TABLE_SUFFIXES = (".csv", ".tsv", ".jsonl", ".xlsx")
JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
HEADER_WITHIN = 50  # rows

_OTHER_SHEETS = (".xls", ".xlsm", ".ods", ".numbers")
_PACKED = (".zip", ".gz", ".xz", ".bz2")
_OTHER_FORMATS = (*_OTHER_SHEETS, ".textgrid", ".eaf", ".srt", ".vtt", ".rttm", ".parquet", ".docx", ".yaml")

# Other names that a column goes by, best first. Underscores do not count when names are compared.
ALIASES = {
    "file_name": "file audio audio_file audio_path audio_filepath file_path path wav",
    "start": "start_time start_s start_sec start_seconds begin begin_time onset tmin",
    "end": "end_time end_s end_sec end_seconds stop tmax",
    "speaker": "speaker_id speaker_name spk participant 話者 client_id spk_id speaker_label actor actor_id subject_id "
    "participant_id talker reader_id user_id subject",
    "pair": "pair_id dyad",
    "dialogue": "dialogue_id dialog dialog_id conversation_id conv_id conversation",
    "text": "transcript transcription utterance sentence message word",
}
_USUAL_COLUMNS = (*ALIASES, "label", "channel", "split", "emotion", "probability")

# A spreadsheet runs a cell that starts like this. Leading apostrophes match too, so that guarding can be undone.
_FORMULA = re.compile(r"'*(?:[\t\r]|\s*[-=+@＝＋－＠])")
_NUMBER = re.compile(r"[-+]?\d+(?:[.,]\d+)?(?:[eE][-+]?\d+)?")

FilePath = str | os.PathLike[str]
_Lines = Iterable[tuple[int, list[str]]]


@dataclass(frozen=True)
class Table:
    """Every cell is stripped text, "" when empty. Rows are keyed by `column_key` of the header."""

    path: Path
    columns: dict[str, str]  # key -> the header as written
    rows: list[dict[str, str]]
    lines: list[int]  # each row's number as an editor or a spreadsheet shows it
    header_line: int = 0
    separator: str = ""  # in a table of text
    records: list[dict[str, Any]] = field(default_factory=list)  # in JSON, each row with its own keys and types

    def __iter__(self) -> Iterator[tuple[str, dict[str, str]]]:
        """Each row with its "file:row", for messages."""
        return ((f"{self.path}:{line}", row) for line, row in zip(self.lines, self.rows, strict=True))

    def find(self, name: str) -> str | None:
        """The key of the column called `name`, or else by one of its other names."""
        if column_key(name) in self.columns:
            return column_key(name)
        keys = {key.replace("_", ""): key for key in self.columns}
        return next((keys[spelling] for spelling in _spellings(name) if spelling in keys), None)

    def need(self, name: str) -> str:
        if key := self.find(name):
            return key
        raise ValTimingError(f"{self.path}: no {name!r} column; the columns are {', '.join(self.columns.values())}")


def column_key(name: str) -> str:
    """ "File Name" -> "file_name"."""
    return re.sub(r"[\W_]+", "_", fold(name)).strip("_") or name


def read_table(path: FilePath, encoding: str = "utf-8", *, expect: Sequence[str] = ()) -> Table:
    """Read a table. Its header is the row that names most of the usual columns and of those in `expect`."""
    path = Path(path)
    known = {spelling for name in (*_USUAL_COLUMNS, *expect) for spelling in _spellings(name)}
    if path.suffix.lower() in _OTHER_SHEETS:
        raise ValTimingError(f"{path}: {path.suffix} files are not read; save it as .xlsx or .csv")
    if path.suffix.lower() in _PACKED:
        raise ValTimingError(f"{path}: the file is compressed; unpack it first")
    if path.suffix.lower() == ".xlsx":
        return _from_lines(path, _sheet_lines(path, known), known, ragged=True)
    text = read_text(path, encoding)
    if path.suffix.lower() in JSON_SUFFIXES:
        return _from_json(path, text)
    separator = max(",\t;|", key=lambda mark: _header(_first_lines(text, mark), known)[0])
    return replace(_from_lines(path, text_lines(path, text, separator), known), separator=separator)


def with_spans(table: Table) -> Table:
    """The table with a `start` and an `end`, where it gives a start and a duration, or an onset and an offset."""
    start, offset, duration = map(table.find, ("start", "offset", "duration"))
    first = start or offset or ""
    if table.find("end") or not (offset or duration) or not any(row.get(first) for row in table.rows):
        return table
    if start and offset:
        ends = [row[offset] for row in table.rows]
    else:
        duration = duration or table.need("duration")
        ends = [_end(row[first], row[duration]) for row in table.rows]
    rows = [row | {"start": row[first], "end": end} for row, end in zip(table.rows, ends, strict=True)]
    return replace(table, columns=table.columns | {"start": "start", "end": "end"}, rows=rows)


def _end(start: str, duration: str) -> str:
    """A cell that is no time is passed on, to be named with its row."""
    with suppress(ValTimingError):
        begins, lasts = parse_time(start), parse_time(duration)
        if begins is not None and lasts is not None:
            return str(round(begins + lasts, 6))
    return duration


def read_text(path: FilePath, encoding: str = "utf-8") -> str:
    try:
        text = Path(path).read_bytes().decode("utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding)
    except OSError as error:
        raise ValTimingError(f"{path}: {error.strerror}") from error
    except LookupError as error:
        raise ValTimingError(f"unknown encoding {encoding!r}; try utf-8, cp932, cp1252 or utf-16") from error
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise ValTimingError(
            f"{path}: not {encoding} text. Save it as UTF-8, or set the encoding (--encoding, or `encoding` in a "
            "recipe): cp932 for Japanese Excel, cp1252 for Western Excel, utf-16 for Excel's Unicode text"
        )
    return text


def parse_json(text: str, source: object) -> Any:
    try:
        value = json.loads(text)
        if "\\ud" in text.lower():
            json.dumps(value, ensure_ascii=False).encode()  # half of a surrogate pair could never be written out
    except (ValueError, RecursionError) as error:
        raise ValTimingError(f"{source}: not valid JSON ({error})") from error
    return value


def names_a_format(path: FilePath) -> bool:
    """Whether a file's suffix promises more than plain text."""
    suffix = Path(path).suffix.lower()
    known = suffix in (*TABLE_SUFFIXES, *JSON_SUFFIXES, *_OTHER_FORMATS)
    return known or mimetypes.types_map.get(suffix, "text/plain") != "text/plain"


def names_no_table(path: FilePath) -> bool:
    """Whether a file's suffix promises something that no spreadsheet saves."""
    tables = (*TABLE_SUFFIXES, *JSON_SUFFIXES, *_OTHER_SHEETS, *_PACKED)
    return names_a_format(path) and Path(path).suffix.lower() not in tables


def check_table_name(path: FilePath) -> None:
    """Refuse to put a table in a file whose name promises something else."""
    if Path(path).suffix.lower() not in (*TABLE_SUFFIXES, *JSON_SUFFIXES) and names_a_format(path):
        raise ValTimingError(f"{path}: a table is written as {', '.join(TABLE_SUFFIXES)} or .json; name such a file")


def write_table(path: FilePath, rows: Iterable[Mapping[str, object]], columns: Sequence[str] | None = None) -> None:
    """Write rows in the format of `path`'s suffix, atomically. Text is never left for a spreadsheet to run."""
    check_table_name(path)
    rows = list(rows)
    columns = columns or list(dict.fromkeys(column for row in rows for column in row))
    records = ({column: row.get(column) for column in columns} for row in rows)
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx":
        write_sheet(Path(path), [columns, *([*record.values()] for record in records)])
    elif suffix == ".json":
        write_json(path, list(records))
    elif suffix in JSON_SUFFIXES:
        write_text(path, "".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))
    else:
        text = table_text(rows, columns, separator="\t" if suffix == ".tsv" else ",")
        write_text(path, text if text.isascii() else "\ufeff" + text)  # without the mark, Excel garbles UTF-8


def table_text(
    rows: Iterable[Mapping[str, object]], columns: Sequence[str], *, separator: str = ",", header: bool = True
) -> str:
    out = io.StringIO()
    writer = csv.writer(out, delimiter=separator, lineterminator="\n")
    if header:
        writer.writerow(map(_guard, columns))
    writer.writerows([_guard(row.get(column)) for column in columns] for row in rows)
    return out.getvalue()


def _guard(value: object) -> object:
    runs = isinstance(value, str) and _FORMULA.match(value) and not _NUMBER.fullmatch(value)
    return f"'{value}" if runs else value


def _unguard(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def _spellings(name: str) -> list[str]:
    key = column_key(name)
    return [spelling.replace("_", "") for spelling in (key, *ALIASES.get(key, "").split())]


def _header(lines: _Lines, known: set[str]) -> tuple[tuple[int, int], int]:
    """How well the best row would do as a header, as (known names, filled cells), and its number."""
    scores = [
        ((len({column_key(cell).replace("_", "") for cell in cells} & known), sum(map(bool, cells))), number)
        for number, cells in islice(lines, HEADER_WITHIN)
    ]
    best = max((score[0] for score, _ in scores), default=0)
    # One known word may be a title, and then a fuller row is the header. With more, the first such row is.
    rivals = [entry for entry in scores if entry[0][0] == best]
    return max(rivals if best < 2 else rivals[:1], key=lambda entry: min(entry[0][1], 2), default=((0, 0), 0))


def _first_lines(text: str, separator: str) -> _Lines:
    with suppress(csv.Error):
        for number, cells in enumerate(csv.reader(io.StringIO(text[:65_536], newline=""), delimiter=separator)):
            yield number, [cell.strip() for cell in cells]


def text_lines(path: Path, text: str, separator: str) -> _Lines:
    """Each row's cells, with the number of the line that it starts on."""
    if separator != "\t":
        return _quoted_lines(path, text, separator)
    # Spreadsheets quote a TSV's cells, and scripts do not. There, a stray mark is unclosed or swallows whole rows.
    with suppress(ValTimingError):
        lines = list(_quoted_lines(path, text, separator))
        if not any("\n" in cell and cell.count("\t") >= len(cells) - 1 > 1 for _, cells in lines for cell in cells):
            return lines
    return [
        (number, [_unguard(_unquoted(cell.strip())) for cell in line.split("\t")])
        for number, line in enumerate(io.StringIO(text, newline=""), 1)
    ]


def _quoted_lines(path: Path, text: str, separator: str) -> _Lines:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True, strict=True)
    number = 1
    try:
        for cells in reader:
            yield number, [_unguard(cell.strip()) for cell in cells]
            number = reader.line_num + 1
    except csv.Error as error:
        raise ValTimingError(f"{path}:{number}: a quotation mark is unclosed or misplaced ({error})") from error


def _unquoted(cell: str) -> str:
    return cell[1:-1].replace('""', '"').strip() if re.fullmatch(r'"(?:[^"]|"")*"', cell) else cell


def _sheet_lines(path: Path, known: set[str]) -> _Lines:
    sheets = {
        title: [(number, [as_text(value) for value in values]) for number, values in rows.items()]
        for title, rows in read_sheets(path).items()
    }
    scores = {title: _header(lines, known)[0] for title, lines in sheets.items()}
    best = [title for title, score in scores.items() if score == max(scores.values())]
    if len(best) > 1 and scores[best[0]][1]:
        raise ValTimingError(f"{path}: the sheets {', '.join(best)} each hold a table; save one a file")
    return sheets[best[0]] if best else []


def as_text(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False)
    return "" if value is None else str(value).strip()


def _from_lines(path: Path, lines: _Lines, known: set[str], ragged: bool = False) -> Table:
    """In a `ragged` table, cells may stand beyond the header's last name."""
    filled = [(number, cells) for number, cells in lines if any(cells)]
    if not filled:
        raise ValTimingError(f"{path}: the table is empty")
    first = _header(filled, known)[1]
    header = next(cells for number, cells in filled if number == first)
    body = [(number, cells) for number, cells in filled if number > first and cells != header]
    if ragged:
        header = header + [""] * (max((len(cells) for _, cells in body), default=0) - len(header))
    used = {index for _, cells in body for index, cell in enumerate(cells[: len(header)]) if cell}
    names = {index: name or f"column {index + 1}" for index, name in enumerate(header) if name or index in used}
    keys = {index: column_key(name) for index, name in names.items()}
    columns = {keys[index]: name for index, name in names.items()}
    if len(columns) < len(names):
        twice = next(name for index, name in names.items() if list(keys.values()).count(keys[index]) > 1)
        raise ValTimingError(f"{path}:{first}: two columns are called {twice!r}; is the header row missing?")
    for number, cells in body:
        if any(cells[len(header) :]):
            raise ValTimingError(
                f"{path}:{number}: {len(cells)} cells under a header of {len(header)}; "
                "put quotation marks round a cell that holds the separator, such as a decimal comma"
            )
        cells += [""] * (len(header) - len(cells))
    rows = [{key: cells[index] for index, key in keys.items()} for _, cells in body]
    return Table(path, columns, rows, [number for number, _ in body], first)


def _from_json(path: Path, text: str) -> Table:
    """JSON Lines, or one JSON list of objects, whose rows are then numbered by their place in it."""
    whole = text.lstrip().startswith("[")
    records: dict[int, Any] = {}
    for number, line in enumerate([text] if whole else io.StringIO(text, newline=None), 1):
        if line.strip():
            value = parse_json(line, f"{path}:{number}")
            records.update(enumerate(value, 1) if whole else [(number, value)])
    for number, record in records.items():
        if not isinstance(record, dict):
            raise ValTimingError(f'{path}:{number}: expected an object, such as {{"file_name": "a.wav", "label": 1}}')
    if not records:
        raise ValTimingError(f"{path}: the table is empty")
    keys = {name: column_key(name) for name in dict.fromkeys(name for record in records.values() for name in record)}
    empty = dict.fromkeys(keys.values(), "")
    rows = [empty | {keys[name]: as_text(value) for name, value in record.items()} for record in records.values()]
    return Table(path, {key: name for name, key in keys.items()}, rows, list(records), records=list(records.values()))
