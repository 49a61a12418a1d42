"""A corpus in figures, split by split."""

from collections import Counter
from collections.abc import Sequence
from statistics import median
from typing import Any

from valtiming.data_builders.schema import EMOTIONS, LABELS, Row, by_split
from valtiming.formats.values import fold


def summarise(rows: Sequence[Row]) -> dict[str, dict[str, Any]]:
    """Figures for each split that has rows, and for "all"."""
    return {name: _figures(part) for name, part in (by_split(rows) | {"all": list(rows)}).items() if part}


def _figures(rows: Sequence[Row]) -> dict[str, Any]:
    seconds = [row.seconds for row in rows if row.seconds] or [0.0]  # a row with missing audio has no length
    labels, emotions = Counter(row.label for row in rows), Counter(row.emotion for row in rows)
    return {
        "utterances": len(rows),
        "typed": sum(not row.audio for row in rows),
        "dialogues": len({fold(row.dialogue) for row in rows if row.dialogue}),
        "recordings": len({row.audio for row in rows if row.audio}),
        "speakers": len({fold(row.speaker) for row in rows if row.speaker}),
        "groups": len({row.group for row in rows}),
        "hours": sum(seconds) / 3600,
        "seconds": {"shortest": min(seconds), "median": median(seconds), "longest": max(seconds)},
        "labels": {name: labels[index] for index, name in enumerate(LABELS)},
        "emotions": {name: emotions[index] for index, name in enumerate(EMOTIONS)},
    }


def summary_text(summary: dict[str, dict[str, Any]]) -> str:
    parts = list(summary.values())
    if not parts:
        return ""
    counted = ("utterances", "typed", "dialogues", "recordings", "speakers", "groups")
    lines = {key: [f"{part[key]:,}" for part in parts] for key in counted if summary["all"][key]}
    if summary["all"]["recordings"]:
        lines["hours"] = [f"{part['hours']:.2f}" for part in parts]
        for key in parts[0]["seconds"]:
            lines[f"{key} (s)"] = [f"{part['seconds'][key]:.2f}" for part in parts]
    for kind in ("labels", "emotions"):
        counts = summary["all"][kind]
        for name in counts:
            if counts[name] or (kind == "labels" and any(counts.values())):
                lines[name] = [share_text(part[kind][name], sum(part[kind].values())) for part in parts]
    return grid_text(list(summary), lines)


def share_text(count: int, total: int) -> str:
    return f"{count:,} ({count / (total or 1):.1%})"


def grid_text(columns: Sequence[str], lines: dict[str, list[str]]) -> str:
    grid = [["", *columns], *([name, *cells] for name, cells in lines.items())]
    widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
    return "".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]) + "\n" for name, *cells in grid
    )
