"""Praat's TextGrid."""

from collections.abc import Sequence
from pathlib import Path

from valtiming.errors import ValTimingError
from valtiming.formats.tiers import Tier, checked_interval


def read_textgrid(path: Path) -> list[Tier]:
    from praatio import textgrid

    try:
        grid = textgrid.openTextgrid(str(path), False, reportingMode="silence", duplicateNamesMode="rename")
    except UnicodeError as error:
        raise ValTimingError(f"{path}: not UTF-8 or UTF-16 text; save it from Praat as a UTF-8 text file") from error
    except Exception as error:  # praatio passes on whatever its string handling raises
        raise ValTimingError(f"{path}: not a TextGrid in Praat's text format, or damaged ({error})") from error
    return [
        Tier(tier.name, [checked_interval(path, tier.name, *entry) for entry in tier.entries])
        for tier in grid.tiers
        if isinstance(tier, textgrid.IntervalTier)
    ]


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
