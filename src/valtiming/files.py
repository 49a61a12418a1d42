"""Writing files so that a reader, or a crash, never meets half of one, and no sheet of answers is ever replaced."""

import json
import os
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from valtiming.errors import ValTimingError

_HEAD = 65_536  # bytes in which a table's header lies
# `labelled_at` as a whole cell of text, a key in JSON or a string in a workbook, however a person has spelled it.
_SHEET_COLUMN = re.compile(rb'(?im)(?:^|[,;|\t">]|\xef\xbb\xbf|\xff\xfe) *labelled[-_. ]*at *(?:[,;|\t"<\r]|$)')


@contextmanager
def replacing(target: str | os.PathLike[str], *, revising: bool = False) -> Iterator[Path]:
    """Yield a scratch path with `target`'s name; the file or folder written there then takes `target`'s place.

    If the block raises, `target` is left as it was. A folder can only take the place of nothing, or of an empty one.
    A sheet of answers is refused, unless the caller is `revising` it: it has read the sheet, and keeps its answers.
    """
    if Path(target).is_char_device() or Path(target).is_fifo():  # /dev/null and the like are written in place
        yield Path(target)
        return
    target = Path(target).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=".partial-", dir=target.parent))
    try:
        yield scratch / target.name
        if not revising:
            refuse_sheet(target)
        if target.is_file():
            shutil.copymode(target, scratch / target.name)
        elif target.is_dir() and (scratch / target.name).is_dir():
            target.rmdir()  # Windows renames nothing onto a folder, even an empty one
        os.replace(scratch / target.name, target)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def write_text(target: str | os.PathLike[str], text: str) -> None:
    with replacing(target) as path:
        path.write_text(text, encoding="utf-8", newline="")


def write_json(target: str | os.PathLike[str], value: object) -> None:
    write_text(target, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def refuse_sheet(target: Path) -> None:
    if holds_answers(target):
        raise ValTimingError(f"{target} holds people's answers, and is never replaced; choose another output")


def holds_answers(path: Path) -> bool:
    """Whether a file has a sheet's `labelled_at` column. It is not parsed, so a damaged sheet is known too."""
    path = Path(os.path.realpath(path))
    if not path.is_file():
        return False
    with path.open("rb") as file:
        parts = [file.read(_HEAD).replace(b"\0", b"")]  # which makes UTF-16 look like ASCII
    if path.suffix.lower() == ".xlsx":
        with suppress(zipfile.BadZipFile, zlib.error), zipfile.ZipFile(path) as book:
            parts = [book.read(name) for name in book.namelist() if name.startswith(("xl/shared", "xl/worksheets/"))]
    return any(b"labelled" in part.lower() and _SHEET_COLUMN.search(part) for part in parts)


@contextmanager
def locked(sheet: Path) -> Iterator[None]:
    """Hold a sheet while revising it. Two commands at one sheet would write over each other's answers."""
    from filelock import FileLock, Timeout

    real = sheet.resolve()
    sheet.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(real.with_name(f".{real.name}.lock")).acquire(blocking=False)
    except Timeout as error:
        raise ValTimingError(f"{sheet} is already being labelled; stop that `valtiming annotate` first") from error
    with lock:
        yield
