"""The one rule for what a command may write over.

A file is replaced only with --overwrite. A sheet of answers, a recording, an input or a read-only file never is.
Commands ask before they do any work.
"""

import argparse
import codecs
import mimetypes
import os
import stat
import zipfile
from collections.abc import Iterable
from pathlib import Path

from valtiming.errors import ValTimingError
from valtiming.files import refuse_sheet

_SAMPLE = 65_536  # bytes that tell text from sound

Paths = Iterable[str | os.PathLike[str]]


def add_overwrite_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--overwrite", action="store_true", help="replace an output that exists")


def check_output(target: Path, overwrite: bool, recordings: Paths = (), *, revising: bool = False) -> None:
    """Refuse a file that may not be written. `recordings` are the inputs to keep, under whatever name or link.

    A command that is `revising` a file keeps what it holds. That needs no --overwrite, and the file may be a sheet.
    """
    check_outputs([target], overwrite, recordings, revising=revising)


def check_outputs(targets: Iterable[Path], overwrite: bool, recordings: Paths = (), *, revising: bool = False) -> None:
    """The same for all of a command's files at once, so that it cannot stop half way through them."""
    inputs = {_identity(Path(path)) for path in recordings}
    seen = set()
    existing = []
    for target in targets:
        if ".." in target.parts and not target.exists():  # nope/../a.csv is not found, yet writing it reaches a.csv
            target = target.resolve()
        if target.is_char_device() or target.is_fifo():  # /dev/null and pipes hold nothing to lose
            continue
        if str(target) == "-":
            raise ValTimingError("this output cannot go to standard output (-); name a file")
        if _is_recording(target):
            raise ValTimingError(f"{target} is a recording, or other data that is not text; choose another output")
        if _identity(target) in inputs:
            raise ValTimingError(f"{target} is an input; choose another output")
        if _identity(target) in seen:
            raise ValTimingError(f"{target} would be written twice; give each output a name of its own")
        seen.add(_identity(target))
        _check_writable(target)
        # An empty file, such as mktemp leaves, holds nothing either.
        if not revising and target.exists() and target.stat().st_size:
            refuse_sheet(target)
            existing.append(target)
    if existing and not overwrite:
        what = "exists" if len(existing) == 1 else f"and {len(existing) - 1:,} more of the outputs exist"
        raise ValTimingError(f"{existing[0]} {what}; choose another name, or add --overwrite")


def _identity(path: Path) -> object:
    """The same for every link to a file, and for every spelling of its name."""
    return (path.stat().st_dev, path.stat().st_ino) if path.exists() else os.path.realpath(path)


def _is_recording(target: Path) -> bool:
    """By its name, or by holding neither text nor a workbook. That covers the formats that we cannot decode, too."""
    from valtiming.audio.decoding import AUDIO_SUFFIXES

    if target.is_dir():
        return False
    for suffix in (target.suffix.lower(), Path(os.path.realpath(target)).suffix.lower()):
        if suffix in AUDIO_SUFFIXES or mimetypes.types_map.get(suffix, "").startswith(("audio/", "video/")):
            return True
    if not target.is_file() or zipfile.is_zipfile(target):
        return False
    with target.open("rb") as file:
        head = file.read(_SAMPLE)
    return b"\0" in head and not head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))


def _check_writable(target: Path) -> None:
    if target.is_dir():
        raise ValTimingError(f"{target} is a folder; name a file in it")
    # A file is replaced by renaming another over it, which its own permissions would not stop.
    if target.exists() and not (target.stat().st_mode & stat.S_IWUSR and os.access(target, os.W_OK)):
        raise ValTimingError(f"{target} is read-only; choose another output")
    folder = next(parent for parent in Path(os.path.realpath(target)).parents if parent.exists())
    if not folder.is_dir():
        raise ValTimingError(f"{target} cannot be written: {folder} is a file, not a folder")
    if not os.access(folder, os.W_OK | os.X_OK):
        raise ValTimingError(f"{target} cannot be written: the folder {folder} is read-only")
