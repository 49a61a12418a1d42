"""Predictions as a table: `label` and `probability`, and whatever else is known of each utterance."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from valtiming.data_builders import values
from valtiming.data_builders.tables import FilePath, read_table, write_table
from valtiming.errors import ValTimingError
from valtiming.train.evaluation.predictions import Predictions, Row, pooled

_DETAILS = ("start", "end", "seconds", "channel", "speaker", "group", "label")
_PLACE = ("audio", "channel", "start", "end")
_ANSWERS = ("probability", "threshold", "validate")
_READ = ("file_name", "id", "pair", "split", "probability", "threshold", *_DETAILS)

logger = logging.getLogger(__name__)


def write_predictions(path: FilePath, predictions: Predictions) -> None:
    columns = (predictions.probabilities, predictions.thresholds, predictions.validate.astype(int))
    answers = zip(*(column.tolist() for column in columns), strict=True)
    records = [
        {"file_name": row.get("audio")}
        | {name: row.get(name) for name in ("id", *_DETAILS)}
        | dict(zip(_ANSWERS, answer, strict=True))
        for row, answer in zip(predictions.rows, answers, strict=True)
    ]
    write_table(path, records, [name for name in records[0] if any(record[name] is not None for record in records)])


def holds_predictions(path: FilePath) -> bool:
    """Whether `write_predictions` could have written this file, so that replacing it loses nobody's labels."""
    with suppress(ValTimingError):
        columns = set(read_table(path).columns)
        return set(_ANSWERS) <= columns <= {"file_name", "id", *_DETAILS, *_ANSWERS}
    return False


def read_predictions(path: FilePath, encoding: str = "utf-8", split: str = "all") -> Predictions:
    """A table that holds several splits gives only the rows of `split`. The threshold is its column's, or else 0.5."""
    table = read_table(path, encoding, expect=("threshold", "seconds", "group"))
    table.need("label"), table.need("probability")
    keys = {name: table.find(name) or "" for name in _READ}
    rows: list[dict[str, Any]] = []
    spellings: dict[str | None, str | None] = {}
    for source, cells in table:
        try:
            row = _parse({name: cells.get(key, "") for name, key in keys.items()})
        except ValTimingError as error:
            raise ValTimingError(f"{source}: {error}") from error
        for name in ("speaker", "group"):  # "Aiko" and "aiko" are one person
            row[name] = spellings.setdefault(row[name] and values.fold(row[name]), row[name])
        rows.append({**row, "source": source})
    if split != "all" and len({row["split"] for row in rows}) > 1:
        rows = [row for row in rows if row["split"] == split]
        logger.info("%s holds several splits; the %d rows of %s are scored.", path, len(rows), split)
    if not rows:
        raise ValTimingError(f"{path}: no rows to score")
    if len({row["threshold"] is None for row in rows}) > 1:
        raise ValTimingError(f"{next(row for row in rows if row['threshold'] is None)['source']}: no threshold")
    thresholds = 0.5 if rows[0]["threshold"] is None else np.array([row["threshold"] for row in rows])
    return Predictions(str(path), rows, np.array([row["probability"] for row in rows]), thresholds)


def read_folds(paths: Sequence[FilePath], encoding: str = "utf-8", split: str = "all") -> Predictions:
    """One table, or several pooled. Each utterance may stand in only one of them."""
    parts = [read_predictions(path, encoding, split) for path in paths]
    seen: set[tuple[Any, ...]] = set()
    for part in parts:
        keys = {tuple(row[name] for name in ("id", *_PLACE)) for row in part.rows}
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
            if None not in (one[name], other[name]) and values.fold(str(one[name])) != values.fold(str(other[name])):
                raise ValTimingError(
                    f"{one['source']} and {other['source']} differ in their {name}; "
                    "a paired test needs the same utterances in both"
                )
    return replace(second, rows=rows, probabilities=second.probabilities[order], threshold=second.thresholds[order])


def _order(first: Sequence[Row], second: Sequence[Row]) -> list[int]:
    for names in (("id",), _PLACE):
        wanted = [tuple(row[name] for name in names) for row in first]
        places = {tuple(row[name] for name in names): index for index, row in enumerate(second)}
        if len(places) == len(set(wanted)) == len(first):  # each side tells its rows apart
            if strays := [row for row, key in zip(first, wanted, strict=True) if key not in places]:
                raise ValTimingError(f"{strays[0]['source']}: the other table does not have this utterance")
            return [places[key] for key in wanted]
    return list(range(len(first)))


def _parse(cell: dict[str, str]) -> dict[str, Any]:
    if (label := values.parse_label(cell["label"])) is None:
        raise ValTimingError("no label; write 0 or 1, or remove the row")
    start, end = values.parse_time(cell["start"]), values.parse_time(cell["end"])
    length = None if start is None or end is None or end <= start else end - start
    return {
        "audio": cell["file_name"] or None,
        "id": cell["id"] or None,
        "start": start,
        "end": end,
        "seconds": values.parse_time(cell["seconds"]) or length,
        "channel": values.parse_channel(cell["channel"]),
        "speaker": cell["speaker"] or None,
        "group": cell["group"] or cell["pair"] or cell["speaker"] or None,
        "split": values.parse_split(cell["split"]),
        "label": label,
        "probability": _fraction(cell["probability"], "probability"),
        "threshold": _fraction(cell["threshold"], "threshold") if cell["threshold"] else None,
    }


def _fraction(text: str, what: str) -> float:
    """From 0.85, 0,85 or 85%."""
    number = values.fold(text).replace(",", ".")
    try:
        value = float(f"{number[:-1].strip()}e-2" if number.endswith("%") else number)
    except ValueError:
        value = -1
    if not 0 <= value <= 1:
        raise ValTimingError(f"the {what} must be a number from 0 to 1, not {text!r}")
    return value
