"""Praat's TextGrid."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from valtiming.errors import ValTimingError
from valtiming.formats.tables import read_text
from valtiming.formats.tiers import Interval, Tier, checked_interval

_ROUNDING = 1e-4  # seconds by which a script's boundaries may miss each other

# Praat reads quoted text and free-standing numbers, and takes all else for comment, in its long and its short form.
# praatio's reader refuses exponents and rounding errors, drops minus signs, and takes half a file for a whole one.
_TOKEN = re.compile(r'"((?:[^"]|"")*+)"|(?<![^\s=])([-+]?(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d+)?)(?!\S)|!.*')


def read_textgrid(path: Path, encoding: str = "utf-8") -> list[Tier]:
    """Its interval tiers, less their empty intervals. Repeated names become Mary, Mary_2 and so on."""
    content = path.read_bytes()
    if content.startswith(b"ooBinaryFile"):
        raise ValTimingError(f"{path}: a binary TextGrid; save it from Praat as a text file")
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))  # Praat's own choice for all but ASCII
    text = read_text(path, "utf-16" if wide else "utf-8" if content.startswith(codecs.BOM_UTF8) else encoding)
    if text.lstrip().startswith('"Praat chronological'):
        raise ValTimingError(f"{path}: a chronological TextGrid; save it from Praat as an ordinary text file")
    tokens = (
        float(found[2]) if found[2] else found[1].replace('""', '"')
        for found in _TOKEN.finditer(text.replace("\r\n", "\n"))
        if found.lastindex
    )
    try:
        entries = _entries(tokens)
    except (ValueError, OverflowError) as error:
        raise ValTimingError(f"{path}: not a TextGrid in Praat's text format, or damaged ({error})") from error
    tiers = []
    seen: Counter[str] = Counter()
    for name, rows in entries:
        seen[name] += 1
        name += f"_{seen[name]}" if seen[name] > 1 else ""
        intervals: list[Interval] = []
        for start, end, words in sorted(row for row in rows if row[2].strip()):
            reached = intervals[-1].end if intervals else 0.0
            intervals.append(
                checked_interval(path, name, reached if 0 < reached - start < _ROUNDING else start, end, words)
            )
        tiers.append(Tier(name, intervals))
    return tiers


def _entries(tokens: Iterator[float | str]) -> list[tuple[str, list[tuple[float, float, str]]]]:
    def take(*kinds: type) -> tuple:
        values = tuple(next(tokens, None) for _ in kinds)
        for value, kind in zip(values, kinds, strict=True):
            if not isinstance(value, kind):
                found = "the end of the file" if value is None else repr(value)[:40]
                raise ValueError(f"expected {'a number' if kind is float else 'quoted text'}, and found {found}")
        return values

    _, kind, _, _, count = take(str, str, float, float, float)
    if not kind.startswith("TextGrid"):
        raise ValueError(f"it holds a {kind[:40]}")
    entries = []
    for _ in range(int(count)):
        kind, name, _, _, size = take(str, str, float, float, float)
        rows = [take(float, float, str) if kind == "IntervalTier" else take(float, str) for _ in range(int(size))]
        if kind == "IntervalTier":
            entries.append((name, rows))
    if next(tokens, None) is not None:
        raise ValueError("it holds more than its sizes say")
    return entries


def textgrid_text(tiers: Sequence[Tier], seconds: float) -> str:
    """`seconds` is the recording's length: Praat lines a TextGrid up with its sound only if the two are equal."""
    from praatio.utilities.textgrid_io import getTextgridAsStr

    span = {"xmin": 0.0, "xmax": max([seconds, *(i.end for tier in tiers for i in tier.intervals)]) or 1.0}
    written = [
        {
            "class": "IntervalTier",
            "name": tier.name,
            **span,
            "entries": [(i.start, i.end, i.text) for i in tier.intervals],
        }
        for tier in tiers
    ]
    return getTextgridAsStr({**span, "tiers": written}, "long_textgrid", includeBlankSpaces=True)
