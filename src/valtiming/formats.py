"""Decisions as text: for a terminal, for programs, and for Praat, ELAN and Audacity."""

import json
import mimetypes
import os
from collections.abc import Sequence
from dataclasses import asdict, fields
from pathlib import Path

from valtiming.decision import Decision
from valtiming.errors import ValTimingError

FORMATS = {
    "table": ".txt",
    "jsonl": ".jsonl",
    "csv": ".csv",
    "textgrid": ".TextGrid",
    "eaf": ".eaf",
    "audacity": ".txt",
}


def render(file: str | os.PathLike[str], decisions: Sequence[Decision], format: str, *, header: bool = True) -> str:
    """One recording's decisions. Pass `header=False` to continue a table or a CSV with another recording's."""
    file = os.fspath(file)
    match format:
        case "table":
            return _table(file, decisions, header)
        case "jsonl":
            return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in _rows(file, decisions))
        case "csv":
            from valtiming.data_builders.tables import table_text

            columns = ["file", *(field.name for field in fields(Decision))]
            return table_text(_rows(file, decisions), columns, header=header)
        case "textgrid":
            return _textgrid(file, decisions)
        case "eaf":
            return _eaf(file, decisions)
        case "audacity":
            return "".join(f"{d.start:.6f}\t{d.end:.6f}\tchannel {d.channel}: {_caption(d)}\n" for d in decisions)
    raise ValTimingError(f"unknown format {format!r}; use one of {', '.join(FORMATS)}")


def _rows(file: str, decisions: Sequence[Decision]) -> list[dict[str, object]]:
    return [{"file": file, **asdict(decision)} for decision in decisions]


def _answer(decision: Decision) -> str:
    return "validate" if decision.validate else "non-validate"


def _caption(decision: Decision) -> str:
    return f"{_answer(decision)} ({decision.probability:.3f})"


def _table(file: str, decisions: Sequence[Decision], header: bool) -> str:
    """The file comes last, so that the columns of several recordings line up."""
    line = "{:>7}  {:>8}  {:>8}  {:>11}  {:<12}  {}\n".format
    name = file if file.isprintable() else repr(file)
    rows = (
        line(d.channel, f"{d.start:.2f}", f"{d.end:.2f}", f"{d.probability:.3f}", _answer(d), name) for d in decisions
    )
    return header * line("channel", "start", "end", "probability", "decision", "file") + "".join(rows)


def _tiers(decisions: Sequence[Decision]) -> dict[str, list[Decision]]:
    """A tier a channel. A tier's intervals cannot overlap, so any that do go on to "channel 0 (2)"."""
    tiers: dict[str, list[Decision]] = {}
    for decision in sorted(decisions, key=lambda d: (d.channel, d.start, d.end)):
        name, layer = f"channel {decision.channel}", 1
        while name in tiers and tiers[name][-1].end > decision.start:
            layer += 1
            name = f"channel {decision.channel} ({layer})"
        tiers.setdefault(name, []).append(decision)
    return tiers or {"channel 0": []}


def _textgrid(file: str, decisions: Sequence[Decision]) -> str:
    from praatio.utilities.textgrid_io import getTextgridAsStr

    from valtiming.audio import probe

    # Praat lines a TextGrid up with its sound only if the two are equally long.
    seconds = probe(file).seconds if os.path.isfile(file) else 0.0
    span = {"xmin": 0.0, "xmax": max([seconds, *(d.end for d in decisions)]) or 1.0}
    tiers = [
        {"class": "IntervalTier", "name": name, **span, "entries": [(d.start, d.end, _caption(d)) for d in tier]}
        for name, tier in _tiers(decisions).items()
    ]
    return getTextgridAsStr({**span, "tiers": tiers}, "long_textgrid", includeBlankSpaces=True)


def _eaf(file: str, decisions: Sequence[Decision]) -> str:
    from xml.etree.ElementTree import tostring

    from pympi.Elan import Eaf, to_adocument

    document = Eaf(author="valtiming")
    document.remove_tier("default")
    kind = "audio/x-wav" if file.lower().endswith(".wav") else mimetypes.guess_type(file)[0] or "audio/*"
    document.add_linked_file(Path(file).absolute().as_uri(), mimetype=kind)
    for name, tier in _tiers(decisions).items():
        document.add_tier(name)
        for decision in tier:
            start = round(1000 * decision.start)  # ELAN counts whole milliseconds
            document.add_annotation(name, start, max(round(1000 * decision.end), start + 1), _caption(decision))
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(to_adocument(document, True), encoding="unicode")
