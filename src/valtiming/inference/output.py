"""Decisions as text: for a terminal, for programs, and for Praat, ELAN and Audacity."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path

from valtiming.audio.decoding import probe
from valtiming.errors import ValTimingError
from valtiming.formats.audacity import audacity_text
from valtiming.formats.elan import elan_text
from valtiming.formats.tables import table_text
from valtiming.formats.textgrid import textgrid_text
from valtiming.formats.tiers import Interval, Tier
from valtiming.inference.decision import EMOTIONS, Decision

FORMATS = {
    "table": ".txt",
    "jsonl": ".jsonl",
    "csv": ".csv",
    "textgrid": ".TextGrid",
    "eaf": ".eaf",
    "audacity": ".txt",
}
COLUMNS = ("file", *(field.name for field in fields(Decision) if field.name != "emotions"), *EMOTIONS)


def render(
    file: str | os.PathLike[str],
    decisions: Sequence[Decision],
    format: str,
    *,
    header: bool = True,
    seconds: float | None = None,
    folder: Path | None = None,
) -> str:
    """One recording's decisions. Pass `header=False` to continue a table or a CSV with another recording's.

    A TextGrid holds the recording's length, which is read from `file` unless `seconds` gives it. An ELAN file
    links to the recording from `folder`, where it will be kept.
    """
    file = os.fspath(file)
    match format:
        case "table":
            return _table(file, decisions, header)
        case "jsonl":
            return "".join(json.dumps({"file": file, **asdict(d)}, ensure_ascii=False) + "\n" for d in decisions)
        case "csv":
            return table_text(table_rows(file, decisions), COLUMNS, header=header)
        case "textgrid":
            return textgrid_text(_tiers(decisions), probe(file).seconds if seconds is None else seconds)
        case "eaf":
            return elan_text(_tiers(decisions), file, folder)
        case "audacity":
            return audacity_text(Interval(d.start, d.end, f"{_voice(d)}: {_caption(d)}") for d in decisions)
    raise ValTimingError(f"unknown format {format!r}; use one of {', '.join(FORMATS)}")


def table_rows(file: str, decisions: Sequence[Decision]) -> list[dict[str, object]]:
    """With COLUMNS: each emotion's probability has its own."""
    rows = ({"file": file, **asdict(decision), **(decision.emotions or {})} for decision in decisions)
    return [{column: row.get(column) for column in COLUMNS} for row in rows]


def _answer(decision: Decision) -> str:
    return "validate" if decision.validate else "non-validate"


def _voice(decision: Decision) -> str:
    """In the form that a tier's name is read back from."""
    return f"{decision.speaker or ''} channel {decision.channel}".lstrip()


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _caption(decision: Decision) -> str:
    emotion = f", {decision.emotion}" if decision.emotion else ""
    return f"{_answer(decision)} ({decision.probability:.3f}{emotion})"


def _table(file: str, decisions: Sequence[Decision], header: bool) -> str:
    """The file comes last, so that several recordings line up. The speakers' column is there if any is named."""
    speakers = [_printable(decision.speaker or "-") for decision in decisions]
    width = max(map(len, ["speaker", *speakers])) + 2 if any(decision.speaker for decision in decisions) else 0
    line = "{:>7}  {:>8}  {:>8}  {:>11}  {:<12}  {:<8}  {:<{width}.{width}}{}\n".format
    rows = [("channel", "start", "end", "probability", "decision", "emotion", "speaker", "file")] * header
    for d, speaker in zip(decisions, speakers, strict=True):
        numbers = str(d.channel), f"{d.start:.2f}", f"{d.end:.2f}", f"{d.probability:.3f}"
        rows.append((*numbers, _answer(d), d.emotion or "-", speaker, _printable(file)))
    return "".join(line(*row, width=width) for row in rows)


def _tiers(decisions: Sequence[Decision]) -> list[Tier]:
    """A tier a voice. A tier's intervals cannot overlap, so any that do go on to "channel 0 (2)"."""
    tiers: dict[str, list[Interval]] = {}
    for decision in sorted(decisions, key=lambda d: (d.channel, d.speaker or "", d.start, d.end)):
        name, layer = _voice(decision), 1
        while name in tiers and tiers[name][-1].end > decision.start:
            layer += 1
            name = f"{_voice(decision)} ({layer})"
        tiers.setdefault(name, []).append(Interval(decision.start, decision.end, _caption(decision)))
    return [Tier(name, intervals) for name, intervals in tiers.items()] or [Tier("channel 0", [])]
