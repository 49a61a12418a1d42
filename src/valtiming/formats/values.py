"""What a cell means. Each parser takes a cell's text, gives None for an empty one, and raises on anything unknown."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import TypeVar

from valtiming.errors import ValTimingError

T = TypeVar("T")

_NOTHING = ("", "na", "n/a", "#n/a", "nan", "null")

_CLOCK = re.compile(r"(?:(\d+):)?(\d+):([0-5]?\d(?:[.,]\d+)?)")
_SECONDS = re.compile(r"(\+?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d{1,2})?) ?(?:s|sec)?")
_WHOLE = re.compile(r"(\d{1,4})(?:[.,]0*)?")


@lru_cache(maxsize=65_536)
def fold(text: str) -> str:
    """The form in which names compare: letter case, character width and spacing do not count."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def parse_channel(text: str) -> int | None:
    if number := _WHOLE.fullmatch(fold(text)):
        return int(number[1])
    return choose(text, {"left": 0, "l": 0, "right": 1, "r": 1}, "channel", "a number from 0, left or right")


def parse_time(text: str) -> float | None:
    """Seconds, from 12.5, 12,5, 0:12.5 or 00:00:12,500."""
    folded = fold(text)
    if folded in _NOTHING:
        return None
    if len(folded) < 40 and (number := _SECONDS.fullmatch(folded)):
        return float(number[1].replace(",", "."))
    if len(folded) < 40 and (clock := _CLOCK.fullmatch(folded)):
        return round(3600 * float(clock[1] or 0) + 60 * float(clock[2]) + float(clock[3].replace(",", ".")), 6)
    raise ValTimingError(f"{text!r} is not a time; write seconds from 0, such as 1234.5, or hh:mm:ss.mmm")


def parse_span(start_text: str, end_text: str, *, empty: bool = False) -> tuple[float, float] | None:
    """With `empty`, a span may have no length."""
    start, end = parse_time(start_text), parse_time(end_text)
    if start is None and end is None:
        return None
    if start is None or end is None:
        raise ValTimingError(f"the {'start' if start is None else 'end'} is empty; give both start and end")
    if end < start or (end == start and not empty):
        raise ValTimingError(f"the end ({end_text}) is not after the start ({start_text})")
    return start, end


def choose(text: str, choices: Mapping[str, T], what: str, expected: str) -> T | None:
    folded = fold(text)
    if folded in _NOTHING:
        return None
    key = re.sub(r"(?<=[a-z])[-‐–_ ]|(?<=^\d)[.,]0*$", "", folded)
    if key not in choices:
        raise ValTimingError(f"unknown {what} {text!r}; use {expected}")
    return choices[key]
