"""One system's answers on labelled utterances."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from valtiming.data_builders.schema import Row, column
from valtiming.train.evaluation.intervals import Bootstrap
from valtiming.train.evaluation.metrics import Flags, Floats, Scorer


@dataclass(frozen=True)
class Predictions:
    """`threshold` is one number, or one a row, as when the folds of a cross-validation are pooled."""

    name: str
    rows: Sequence[Row]
    probabilities: Floats
    threshold: float | Floats = 0.5

    @cached_property
    def labels(self) -> Flags:
        return np.array(self.column("label"), bool)

    @cached_property
    def validate(self) -> Flags:
        return self.probabilities >= self.threshold

    @property
    def thresholds(self) -> Floats:
        return np.broadcast_to(self.threshold, len(self.rows))

    def column(self, name: str) -> list[Any]:
        return column(self.rows, name)

    @cached_property
    def scores(self) -> Scorer:
        return Scorer(self.labels, self.probabilities, self.validate)

    def counts(self) -> dict[str, int]:
        tn, fp, fn, tp = np.bincount(2 * self.labels + self.validate, minlength=4).tolist()
        return {"tp": tp, "fp": fp, "fn": fn, "tn": tn}


def pooled(name: str, parts: Sequence[Predictions]) -> Predictions:
    """The folds of a cross-validation as one set of answers. Each keeps its own threshold."""
    return Predictions(
        name,
        [row for part in parts for row in part.rows],
        np.concatenate([part.probabilities for part in parts]),
        np.concatenate([part.thresholds for part in parts]),
    )


def bootstrap_over(rows: Sequence[Row], row_unit: str = "utterances") -> Bootstrap:
    """Resample pairs if there are enough, else speakers, else rows. Without speakers, a group is a recording."""
    groups, speakers = [row.group for row in rows], [row.speaker for row in rows]
    if not any(speakers):
        return Bootstrap(len(rows), {"groups": groups}, row_unit)
    if len(set(groups)) < len(set(speakers)):
        return Bootstrap(len(rows), {"pairs": groups, "speakers": speakers}, row_unit)
    return Bootstrap(len(rows), {"speakers": speakers}, row_unit)
