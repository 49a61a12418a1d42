"""Decisions as text: for a terminal, for programs, and for Praat, ELAN and Audacity."""

import json
import os
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from valtiming.audio.decoding import probe
from valtiming.errors import ValTimingError
from valtiming.files import write_text
from valtiming.formats.audacity import audacity_text
from valtiming.formats.elan import elan_text
from valtiming.formats.tables import table_text, write_table
from valtiming.formats.textgrid import textgrid_text
from valtiming.formats.tiers import Interval, Tier
from valtiming.inference.decision import EMOTIONS, Decision

_PARTS = ("voice_probability", "words_probability")
COLUMNS = ("file", "channel", "start", "end", "probability", "validate", "emotion", "speaker", *EMOTIONS, *_PARTS)


@dataclass(frozen=True)
class Result:
    """One recording's decisions, and what a format may need to know of where they go."""

    file: str
    decisions: Sequence[Decision]
    header: bool = True  # False continues a table with another recording's rows
    seconds: float | None = None  # the recording's length, to save reading it from `file`
    folder: Path | None = None  # where the output is kept, for a link from there to the recording


@dataclass(frozen=True)
class Writer:
    suffix: str
    text: Callable[[Result], str] | None = None  # None for COLUMNS in a file that `write_table` saves whole
    one_recording: bool = False


def render(file: str | os.PathLike[str], decisions: Sequence[Decision], format: str, **options: Any) -> str:
    """One recording's decisions, in one of FORMATS. The `options` are the other fields of `Result`."""
    if format not in WRITERS or not (text := WRITERS[format].text):
        raise ValTimingError(f"unknown format {format!r}; use one of {', '.join(FORMATS)}")
    return text(Result(os.fspath(file), decisions, **options))


def save(target: Path, results: Sequence[tuple[str, Sequence[Decision]]], format: str) -> None:
    """Write each (file, decisions) into `target`, with one of WRITERS."""
    if WRITERS[format].text:
        texts = (render(*result, format, header=not n, folder=target.parent) for n, result in enumerate(results))
        write_text(target, "".join(texts))
    else:
        write_table(target, (row for result in results for row in _rows(Result(*result))), COLUMNS)


def _table(result: Result) -> str:
    """The file comes last, so that several recordings line up. Speakers and words get columns only if there are any."""
    decisions = result.decisions
    speakers = [_printable(decision.speaker or "-") for decision in decisions]
    line = "{:>7}  {:>8}  {:>8}  {:>11}  {:<12}  {:<8}  "
    if any(decision.speaker for decision in decisions):
        line += f"{{speaker:<{max(map(len, ['speaker', *speakers]))}}}  "
    if any(decision.words_probability is not None for decision in decisions):
        line += "{voice:>5}  {words:>5}  "
    line += "{file}\n"
    names = ("channel", "start", "end", "probability", "decision", "emotion")
    rows = [line.format(*names, speaker="speaker", voice="voice", words="words", file="file")] if result.header else []
    for d, speaker in zip(decisions, speakers, strict=True):
        cells = d.channel, f"{d.start:.2f}", f"{d.end:.2f}", _figure(d.probability), _answer(d), d.emotion or "-"
        voice, words = _figure(d.voice_probability), _figure(d.words_probability)
        rows.append(line.format(*cells, speaker=speaker, voice=voice, words=words, file=_printable(result.file)))
    return "".join(rows)


def _jsonl(result: Result) -> str:
    return "".join(json.dumps({"file": result.file, **asdict(d)}, ensure_ascii=False) + "\n" for d in result.decisions)


def _csv(result: Result) -> str:
    return table_text(_rows(result), COLUMNS, header=result.header)


def _textgrid(result: Result) -> str:
    seconds = probe(result.file).seconds if result.seconds is None else result.seconds
    return textgrid_text(_tiers(result.decisions), seconds)


def _elan(result: Result) -> str:
    return elan_text(_tiers(result.decisions), result.file, result.folder)


def _audacity(result: Result) -> str:
    return audacity_text(Interval(d.start, d.end, f"{_voice(d)}: {_caption(d)}") for d in result.decisions)


# Where two share a suffix, a file's name chooses the first.
WRITERS = {
    "table": Writer(".txt", _table),
    "jsonl": Writer(".jsonl", _jsonl),
    "csv": Writer(".csv", _csv),
    "textgrid": Writer(".TextGrid", _textgrid, one_recording=True),
    "eaf": Writer(".eaf", _elan, one_recording=True),
    "audacity": Writer(".txt", _audacity, one_recording=True),
    "tsv": Writer(".tsv"),
    "json": Writer(".json"),
    "xlsx": Writer(".xlsx"),
}
FORMATS = {name: writer.suffix for name, writer in WRITERS.items() if writer.text}  # those that can be printed


def _rows(result: Result) -> list[dict[str, object]]:
    """Each emotion's probability has a column of its own."""
    return [{"file": result.file, **asdict(decision), **(decision.emotions or {})} for decision in result.decisions]


def _figure(probability: float | None) -> str:
    return "-" if probability is None else f"{probability:.3f}"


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
