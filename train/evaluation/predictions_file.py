"""Predictions as a table: `label` and `probability`, and whatever else is known of each utterance."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from valtiming.data_builders.schema import Row, column
from valtiming.data_builders.values import parse_label, parse_split
from valtiming.errors import ValTimingError
from valtiming.formats.tables import FilePath, Table, read_table, write_table
from valtiming.formats.values import fold, parse_channel, parse_time
from valtiming.train.evaluation.baselines import FITTED
from valtiming.train.evaluation.metrics import Floats
from valtiming.train.evaluation.predictions import INPUTS, Predictions, pool_folds, row_id

Seeds = list[Predictions]  # one system's answers on one corpus: a set for each seed

logger = logging.getLogger(__name__)


def write_predictions(path: FilePath, corpora: Mapping[str, Sequence[Predictions]]) -> None:
    """`corpus`, `seed` and `fold` are written where there are several. Seeds are numbered from 0."""
    records = []
    for corpus, seeds in corpora.items():
        for seed, own in enumerate(seeds):
            arrays: dict[str, np.ndarray] = {"label": own.labels.astype(int), "probability": own.probabilities}
            arrays |= {"threshold": own.thresholds, "validate": own.validate.astype(int)}
            arrays |= {f"{name}_probability": np.ma.masked_invalid(one) for name, one in own.alone.items()}
            for name, baseline in own.baselines.items():
                arrays |= {f"{name}_baseline": baseline.probabilities, f"{name}_threshold": baseline.thresholds}
            if np.ptp(own.folds):
                arrays["fold"] = own.folds
            answers = {name: cells.tolist() for name, cells in arrays.items()}
            for name, value, among in (("seed", seed, seeds), ("corpus", corpus, corpora)):
                if len(among) > 1:
                    answers[name] = [value] * len(own.rows)
            records += _records(own.rows, answers)
    write_table(path, records)


def write_answers(path: FilePath, rows: Sequence[Row], answers: Mapping[str, Sequence[object]]) -> None:
    """What is known of each utterance, but never its words, and then a column for each of `answers`."""
    write_table(path, _records(rows, answers))


def read_predictions(path: FilePath) -> Predictions:
    """A table that training wrote: one model's answers on one split."""
    ((answers,),) = read_seeds(path).values()
    return answers


def read_seeds(path: FilePath, encoding: str = "utf-8", split: str = "all") -> dict[str, Seeds]:
    """Any system's table, by its `corpus` column, or under "" without one. Of several splits, it gives `split`."""
    table = read_table(path, encoding, expect=("threshold", "seconds", "group"))
    table.need("label"), table.need("probability")
    whole = _predictions(table)
    chosen = np.arange(len(whole.rows))
    if split != "all" and len(set(splits := whole.column("split"))) > 1:
        chosen = chosen[np.array(splits) == split]
        logger.info("%s holds several splits; the %d rows of %s are scored.", path, len(chosen), split)
    if not len(chosen):
        raise ValTimingError(f"{path}: no rows to score")
    places: dict[str, dict[str, dict[str, list[int]]]] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    corpora, seeds, folds = (_column(table, name) for name in ("corpus", "seed", "fold"))
    for index in chosen.tolist():
        places[corpora[index]][seeds[index]][folds[index]].append(index)
    return {
        corpus: [answers for seed in own.values() for answers in pool_folds(list(map(whole.take, seed.values())))]
        for corpus, own in places.items()
    }


def _records(rows: Sequence[Row], answers: Mapping[str, Sequence[object]]) -> list[dict[str, object]]:
    known = {"file_name": column(rows, "audio"), "id": list(map(row_id, rows))}
    known |= {name: column(rows, name) for name in ("start", "end", "seconds", "channel", "speaker", "group")}
    known["seconds"] = [row.seconds or None for row in rows]
    columns = {**{name: cells for name, cells in known.items() if set(cells) - {None, ""}}, **answers}
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def _predictions(table: Table) -> Predictions:
    spellings: dict[str, str] = {}

    def person(name: str) -> str:  # "Aiko" and "aiko" are one
        return spellings.setdefault(fold(name), name)

    def fractions(name: str, needed: bool = True) -> Floats:
        return np.array(_column(table, name, lambda text: _fraction(text, name) if text or needed else np.nan))

    read = partial(_column, table)
    starts, ends, speakers = read("start", parse_time), read("end", parse_time), read("speaker", person)
    spans = [0.0 if None in span else max(span[1] - span[0], 0.0) for span in zip(starts, ends, strict=True)]
    groups = zip(read("group", person), read("pair", person), read("dialogue", person), speakers, strict=True)
    fields = {
        "audio": read("file_name"),
        "source": [source for source, _ in table],
        "start": starts,
        "end": ends,
        "seconds": [given or span for given, span in zip(read("seconds", parse_time), spans, strict=True)],
        "channel": read("channel", parse_channel),
        "speaker": [name or None for name in speakers],
        "group": [next(filter(None, names), "") for names in groups],
        "label": read("label", _label),
        "split": read("split", parse_split),
        **{name: [cell or None for cell in read(name)] for name in ("text", "id")},
    }
    rows = [Row(**dict(zip(fields, cells, strict=True))) for cells in zip(*fields.values(), strict=True)]
    baselines = {
        name: Predictions(title, rows, fractions(f"{name}_baseline"), fractions(f"{name}_threshold"))
        for name, title in FITTED.items()
        if table.find(f"{name}_threshold") and all(read(f"{name}_baseline"))
    }
    return Predictions(
        str(table.path),
        rows,
        fractions("probability"),
        fractions("threshold") if any(read("threshold")) else 0.5,
        alone={name: fractions(key, False) for name in INPUTS if table.find(key := f"{name}_probability")},
        baselines=baselines,
    )


def _column(table: Table, name: str, parse: Callable[[str], Any] = str) -> list[Any]:
    """A column that the table lacks is read as empty cells."""
    key, parse, values = table.find(name), cache(parse), []
    if key is None:
        return [parse("")] * len(table.rows)
    for line, cells in zip(table.lines, table.rows, strict=True):
        try:
            values.append(parse(cells[key]))
        except ValTimingError as error:
            raise ValTimingError(f"{table.path}:{line}: {error}") from error
    return values


def _label(text: str) -> int:
    if (label := parse_label(text)) is None:
        raise ValTimingError("no label; write 0 or 1, or remove the row")
    return label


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
