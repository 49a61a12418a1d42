"""A system's answers on labelled utterances, and telling which utterances two sets of answers share."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from valtiming.data_builders.schema import Row, column
from valtiming.errors import ValTimingError
from valtiming.formats.values import fold
from valtiming.train.evaluation.intervals import Bootstrap
from valtiming.train.evaluation.metrics import Flags, Floats, Scorer

INPUTS = ("voice", "words")
_IDENTITY = ("id", "audio", "channel", "start", "end")


@dataclass(frozen=True)
class Predictions:
    """One answer for each row. `threshold` and `fold` are one number, or one a row where folds are pooled."""

    name: str
    rows: Sequence[Row]
    probabilities: Floats
    threshold: float | Floats = 0.5
    fold: int | np.ndarray = 0
    alone: Mapping[str, Floats] = field(default_factory=dict)  # what each of INPUTS gave; NaN where it was missing
    baselines: Mapping[str, "Predictions"] = field(default_factory=dict)  # their answers, where they have been fitted

    @cached_property
    def labels(self) -> Flags:
        return np.array(self.column("label"), bool)

    @cached_property
    def validate(self) -> Flags:
        return self.probabilities >= self.threshold

    @property
    def thresholds(self) -> Floats:
        return np.broadcast_to(self.threshold, len(self.rows))

    @property
    def folds(self) -> np.ndarray:
        return np.broadcast_to(self.fold, len(self.rows))

    def column(self, name: str) -> list[Any]:
        return column(self.rows, name)

    @cached_property
    def scores(self) -> Scorer:
        return Scorer(self.labels, self.probabilities, self.validate)

    def counts(self) -> dict[str, int]:
        tn, fp, fn, tp = np.bincount(2 * self.labels + self.validate, minlength=4).tolist()
        return {"tp": tp, "fp": fp, "fn": fn, "tn": tn}

    def take(self, indices: ArrayLike) -> "Predictions":
        at = np.asarray(indices)
        return Predictions(
            self.name,
            [self.rows[index] for index in at.tolist()],
            self.probabilities[at],
            self.thresholds[at],
            self.folds[at],
            {name: values[at] for name, values in self.alone.items()},
            {name: baseline.take(at) for name, baseline in self.baselines.items()},
        )


def pool_folds(folds: Sequence[Predictions]) -> list[Predictions]:
    """The answers of a cross-validation's folds, in sets that each hold every utterance once.

    On their own corpus the folds answer different utterances, and make one set. On another they all answer the same
    ones, and each is a set, as a seed is.
    """
    if len(folds) == 1:
        return list(folds)
    whole, places = _joined(folds), defaultdict(list)
    for index, (row, key) in enumerate(zip(whole.rows, chain(*_keys(folds)), strict=True)):
        places[(key, row.label) if row.audio or row_id(row) else index].append(index)
    sets = max(map(len, places.values()))
    return [whole.take([own[number % len(own)] for own in places.values()]) for number in range(sets)]


def aligned(first: Predictions, second: Predictions) -> Predictions:
    """`second` in the order of `first`: by id, or by file and time, where both name their rows; else as it stands."""
    if second is first:
        return first
    advice = "a paired test needs the same utterances in both"
    if len(first.rows) != len(second.rows):
        raise ValTimingError(
            f"{first.name} has {len(first.rows):,} rows and {second.name} has {len(second.rows):,}; {advice}"
        )
    ids = [set(map(row_id, table.rows)) - {None} for table in (first, second)]
    wanted, given = _keys([first, second], ["id"] if len(ids[0]) == len(ids[1]) == len(first.rows) else _IDENTITY)
    places = {key: index for index, key in enumerate(given)}
    if strays := [row for row, key in zip(first.rows, wanted, strict=True) if key not in places]:
        raise ValTimingError(f"{strays[0].source}: {second.name} does not have this utterance; {advice}")
    second = second.take([places[key] for key in wanted])
    for one, other in zip(first.rows, second.rows, strict=True):
        if one.label != other.label:
            raise ValTimingError(f"{one.source} and {other.source} differ in their label; {advice}")
        if one.speaker != other.speaker and one.speaker and other.speaker and fold(one.speaker) != fold(other.speaker):
            raise ValTimingError(f"{one.source} and {other.source} differ in their speaker; {advice}")
    return second


def in_common(tables: Sequence[Predictions]) -> list[Predictions]:
    """Each on the utterances that all answer, in one order. Models differ in the rows that they can take."""
    places = [{key: index for index, key in enumerate(keys)} for keys in _keys(tables)]
    if not (shared := [key for key in places[0] if all(key in own for own in places)]):
        raise ValTimingError(f"{' and '.join(dict.fromkeys(table.name for table in tables))} share no utterance")
    return [table.take([own[key] for key in shared]) for table, own in zip(tables, places, strict=True)]


def share_utterances(tables: Sequence[Predictions]) -> bool:
    """Tables that do not name their utterances are taken to."""
    keys = list(chain(*_keys(tables)))
    return len(set(keys)) < len(keys)


def row_id(row: Row) -> str | None:
    """A typed row is known by its table and line."""
    return row.id or (row.source if row.audio is None else None)


def bootstrap_over(rows: Sequence[Row], row_unit: str = "utterances") -> Bootstrap:
    """Resample groups of speakers if there are enough, else speakers, else rows."""
    groups, speakers = [row.group for row in rows], [row.speaker for row in rows]
    if not any(speakers):
        return Bootstrap(len(rows), {"groups": groups}, row_unit)
    if len(set(groups)) < len(set(speakers)):
        return Bootstrap(len(rows), {"pairs": groups, "speakers": speakers}, row_unit)
    return Bootstrap(len(rows), {"speakers": speakers}, row_unit)


def _keys(tables: Sequence[Predictions], names: Sequence[str] = _IDENTITY) -> list[list[Hashable]]:
    """For each row of each table, those of `names` that all the tables give, and its number among such rows."""
    columns = [{name: table.column(name) for name in names} | {"id": list(map(row_id, table.rows))} for table in tables]
    given = [name for name in names if all(set(own[name]) - {None, ""} for own in columns)]
    keys: list[list[Hashable]] = []
    for own in columns:
        seen: Counter[Hashable] = Counter()
        keys.append([])
        for key in zip(*(own[name] for name in given), strict=True) if given else [()] * len(own["id"]):
            seen[key] += 1
            keys[-1].append((key, seen[key]))
    return keys


def _joined(parts: Sequence[Predictions]) -> Predictions:
    first = parts[0]
    return replace(
        first,
        rows=[row for part in parts for row in part.rows],
        probabilities=np.concatenate([part.probabilities for part in parts]),
        threshold=np.concatenate([part.thresholds for part in parts]),
        fold=np.repeat(np.arange(len(parts)), [len(part.rows) for part in parts]),
        alone={
            name: np.concatenate([part.alone.get(name, np.full(len(part.rows), np.nan)) for part in parts])
            for name in INPUTS
            if any(name in part.alone for part in parts)
        },
        baselines={
            name: _joined([part.baselines[name] for part in parts])
            for name in first.baselines
            if all(name in part.baselines for part in parts)
        },
    )
