"""Telling annotation files apart, and reading the tiers chosen in one."""

import os
import re
from pathlib import Path

from valtiming.errors import ValTimingError
from valtiming.formats.audacity import read_audacity
from valtiming.formats.elan import read_elan
from valtiming.formats.tables import FilePath, read_text
from valtiming.formats.textgrid import read_textgrid
from valtiming.formats.tiers import Tier

ANNOTATION_SUFFIXES = (".textgrid", ".eaf", ".txt")
TOOL_SUFFIXES = (".json", ".vtt", ".srt", ".rttm")  # what transcribers, meeting tools and diarisers write

# A meeting's chat starts with a time and a tab too, but that is a clock's, and no second time follows it.
_AUDACITY = re.compile(r"\s*(?:-?[\d.,][-\d.,eE]* *\t|[\d.,:]+ *\t *[\d.,:]+ *(?:[\t\r\n]|$)|$)")


def split_choice(path: FilePath) -> tuple[Path, list[str]]:
    """ "talk.eaf#A,B" -> the file, and the tiers or speakers chosen in it."""
    file, mark, names = os.fspath(path).rpartition("#")
    if mark and file.lower().endswith((*ANNOTATION_SUFFIXES, *TOOL_SUFFIXES)) and not os.path.exists(path):
        return Path(file), [name.strip() for name in names.split(",")]
    return Path(path), []


def is_annotation(path: FilePath, encoding: str = "utf-8") -> bool:
    """A .txt file is Audacity's if it is empty or starts as its labels do; otherwise it may be a table."""
    file = split_choice(path)[0]
    if file.suffix.lower() == ".txt":
        return bool(_AUDACITY.match(read_text(file, encoding)))
    return file.suffix.lower() in ANNOTATION_SUFFIXES


def read_tiers(path: FilePath, encoding: str = "utf-8", recording: Path | None = None) -> list[Tier]:
    """The tiers that hold intervals, timed from the start of `recording`. "talk.eaf#A,B" chooses some by name."""
    file, chosen = split_choice(path)
    if not file.is_file():
        raise ValTimingError(f"{file}: no such file")
    if file.suffix.lower() == ".txt":
        tiers = read_audacity(file, encoding)
    else:
        tiers = read_elan(file, recording) if file.suffix.lower() == ".eaf" else read_textgrid(file, encoding)
    names = [tier.name for tier in tiers]
    if unknown := [name for name in chosen if name not in names]:
        raise ValTimingError(f"{file}: no interval tier is called {unknown[0]!r}; it has {', '.join(names) or 'none'}")
    if chosen:
        return [Tier(tier.name, tier.intervals, tier.participant) for tier in tiers if tier.name in chosen]
    return [tier for tier in tiers if tier.intervals]
