"""Predictions as a table: `label` and `probability`, and whatever else is known of each utterance."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from valtiming.data_builders.schema import Row, column
from valtiming.data_builders.values import parse_label, parse_split
from valtiming.errors import ValTimingError
from valtiming.formats.tables import FilePath, read_table, write_table
from valtiming.formats.values import fold, parse_channel, parse_time
from valtiming.train.evaluation.predictions import Predictions, pooled

_DETAILS = ("start", "end", "seconds", "channel", "speaker", "group")
_PLACE = ("audio", "channel", "start", "end")
_ANSWERS = ("probability", "threshold", "validate")
_READ = ("file_name", "id", "pair", "split", "probability", "threshold", "label", *_DETAILS)

logger = logging.getLogger(__name__)


class _Answer(NamedTuple):
    row: Row
    probability: float
    threshold: float | None


def write_predictions(path: FilePath, predictions: Predictions) -> None:
    columns = (predictions.probabilities, predictions.thresholds, predictions.validate.astype(int))
    answers = {name: cells.tolist() for name, cells in zip(_ANSWERS, columns, strict=True)}
    write_answers(path, predictions.rows, {"label": predictions.column("label"), **answers})


def write_answers(path: FilePath, rows: Sequence[Row], answers: Mapping[str, Sequence[object]]) -> None:
    """What is known of each utterance, then a column for each of `answers`."""
    known = {"file_name": column(rows, "audio")}
    known |= {name: column(rows, name) for name in ("id", *_DETAILS)}
    known["seconds"] = [row.seconds or None for row in rows]
    columns = {**{name: cells for name, cells in known.items() if set(cells) - {None, ""}}, **answers}
    write_table(path, (dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)))


def read_predictions(path: FilePath, encoding: str = "utf-8", split: str = "all") -> Predictions:
    """A table that holds several splits gives only the rows of `split`. The threshold is its column's, or else 0.5."""
    table = read_table(path, encoding, expect=("threshold", "seconds", "group"))
    table.need("label"), table.need("probability")
    keys = {name: table.find(name) or "" for name in _READ}
    parsed: list[_Answer] = []
    for source, cells in table:
        try:
            parsed.append(_parse({name: cells.get(key, "") for name, key in keys.items()}, source))
        except ValTimingError as error:
            raise ValTimingError(f"{source}: {error}") from error
    spellings: dict[str, str] = {}
    for row, _, _ in parsed:  # "Aiko" and "aiko" are one person
        row.speaker = row.speaker and spellings.setdefault(fold(row.speaker), row.speaker)
        row.group = spellings.setdefault(fold(row.group), row.group)
    if split != "all" and len({answer.row.split for answer in parsed}) > 1:
        parsed = [answer for answer in parsed if answer.row.split == split]
        logger.info("%s holds several splits; the %d rows of %s are scored.", path, len(parsed), split)
    if not parsed:
        raise ValTimingError(f"{path}: no rows to score")
    rows, probabilities, thresholds = zip(*parsed, strict=True)
    if None in thresholds and set(thresholds) != {None}:
        raise ValTimingError(f"{rows[thresholds.index(None)].source}: no threshold")
    return Predictions(str(path), rows, np.array(probabilities), 0.5 if None in thresholds else np.array(thresholds))


def read_folds(paths: Sequence[FilePath], encoding: str = "utf-8", split: str = "all") -> Predictions:
    """One table, or several pooled. Each utterance may stand in only one of them."""
    parts = [read_predictions(path, encoding, split) for path in paths]
    seen: set[tuple[Any, ...]] = set()
    for part in parts:
        keys = {tuple(getattr(row, name) for name in ("id", *_PLACE)) for row in part.rows}
        if seen & keys:
            raise ValTimingError(
                f"{part.name}: pooled tables must name different utterances, by file_name or id. "
                "For two systems' answers on the same ones, use --compare"
            )
        seen |= keys
    return pooled(parts[0].name + f" and {len(parts) - 1} more" * (len(parts) > 1), parts)


def aligned(first: Predictions, second: Predictions) -> Predictions:
    """`second` in the order of `first`: by id, or by file and time, where both name their rows; else as it stands."""
    if len(first.rows) != len(second.rows):
        raise ValTimingError(
            f"{first.name} has {len(first.rows):,} rows and {second.name} has {len(second.rows):,}; "
            "a paired test needs the same utterances in both"
        )
    order = _order(first.rows, second.rows)
    rows = [second.rows[index] for index in order]
    for one, other in zip(first.rows, rows, strict=True):
        for name in ("label", "speaker", "audio", "id"):
            given = {getattr(one, name), getattr(other, name)} - {None, ""}
            if len({fold(str(value)) for value in given}) > 1:
                raise ValTimingError(
                    f"{one.source} and {other.source} differ in their {name}; "
                    "a paired test needs the same utterances in both"
                )
    return replace(second, rows=rows, probabilities=second.probabilities[order], threshold=second.thresholds[order])


def _order(first: Sequence[Row], second: Sequence[Row]) -> list[int]:
    for names in (("id",), _PLACE):
        wanted = [tuple(getattr(row, name) for name in names) for row in first]
        places = {tuple(getattr(row, name) for name in names): index for index, row in enumerate(second)}
        if len(places) == len(set(wanted)) == len(first):  # each side tells its rows apart
            if strays := [row for row, key in zip(first, wanted, strict=True) if key not in places]:
                raise ValTimingError(f"{strays[0].source}: the other table does not have this utterance")
            return [places[key] for key in wanted]
    return list(range(len(first)))


def _parse(cell: dict[str, str], source: str) -> _Answer:
    if (label := parse_label(cell["label"])) is None:
        raise ValTimingError("no label; write 0 or 1, or remove the row")
    start, end = parse_time(cell["start"]), parse_time(cell["end"])
    length = 0.0 if start is None or end is None or end <= start else end - start
    row = Row(
        cell["file_name"],
        source,
        start,
        end,
        seconds=parse_time(cell["seconds"]) or length,
        channel=parse_channel(cell["channel"]),
        speaker=cell["speaker"] or None,
        group=cell["group"] or cell["pair"] or cell["speaker"],
        label=label,
        split=parse_split(cell["split"]),
        id=cell["id"] or None,
    )
    threshold = _fraction(cell["threshold"], "threshold") if cell["threshold"] else None
    return _Answer(row, _fraction(cell["probability"], "probability"), threshold)


def _fraction(text: str, what: str) -> float:
    """From 0.85, 0,85 or 85%."""
    number = fold(text).replace(",", ".")
    try:
        value = float(f"{number[:-1].strip()}e-2" if number.endswith("%") else number)
    except ValueError:
        value = -1
    if not 0 <= value <= 1:
        raise ValTimingError(f"the {what} must be a number from 0 to 1, not {text!r}")
    return value
