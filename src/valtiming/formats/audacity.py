"""Audacity's labels."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from valtiming.errors import ValTimingError
from valtiming.formats.tables import read_text
from valtiming.formats.tiers import Interval, Tier
from valtiming.formats.values import parse_span

_PREFIX = re.compile(r"([^:：]{1,40})[:：]\s*(.*)")


def read_audacity(path: Path, encoding: str) -> list[Tier]:
    """Audacity exports one list. Where every label starts with a name and a colon, each name is a tier."""
    intervals = []
    for number, line in enumerate(read_text(path, encoding).splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("\\"):  # a backslash starts a label's frequency range
            continue
        start, end, text = [*line.split("\t", 2), "", ""][:3]
        try:
            if not (span := parse_span(start, end)):
                raise ValTimingError("there are no times")
        except ValTimingError as error:
            raise ValTimingError(
                f"{path}:{number}: {error} (an Audacity label must be a region: start, end and text, between tabs)"
            ) from error
        intervals.append(Interval(*span, text.strip(), f"{path}:{number}"))
    prefixed = [found for interval in intervals if (found := _PREFIX.fullmatch(interval.text))]
    if len(prefixed) < len(intervals):
        by_channel = any(Tier(found[1], []).channel is not None for found in prefixed)
        if by_channel or 2 * len(prefixed) > len(intervals):
            bare = next(interval for interval in intervals if not _PREFIX.fullmatch(interval.text))
            what, start = ("channel", "channel N") if by_channel else ("speaker", prefixed[0][1])
            raise ValTimingError(f"{bare.source}: other labels name their {what}; start this one like '{start}:'")
        return [Tier("labels", intervals)]
    tiers = defaultdict(list)
    for interval, found in zip(intervals, prefixed, strict=True):
        tiers[found[1].strip()].append(Interval(interval.start, interval.end, found[2], interval.source))
    return [Tier(name, tier) for name, tier in tiers.items()]


def audacity_text(intervals: Iterable[Interval]) -> str:
    return "".join(f"{interval.start:.6f}\t{interval.end:.6f}\t{interval.text}\n" for interval in intervals)
