"""Answers that need no model. A detector that does not beat them has learned nothing from the voice."""

from collections.abc import Sequence

import numpy as np
from scipy.special import expit

from valtiming.data_builders.schema import Row
from valtiming.train.evaluation.calibration import fit_calibration, pick_threshold
from valtiming.train.evaluation.intervals import Statistic
from valtiming.train.evaluation.metrics import Flags, Floats, weighted_scores
from valtiming.train.evaluation.predictions import Predictions

TITLES = {"always": "Always validate", "never": "Never validate", "random": "Random", "duration": "Duration only"}
_FOLDS = 5


def trivial_baselines(rows: Sequence[Row], training_rows: Sequence[Row] = ()) -> dict[str, Statistic]:
    """`random` validates as often as the labels do, and is scored on its expected counts."""
    labels = _labels(rows)
    baselines = {"always": _blind(labels, 1), "never": _blind(labels, 0), "random": _blind(labels, labels.mean())}
    if by_duration := duration_baseline(rows, training_rows):
        baselines["duration"] = by_duration.scores
    return baselines


def duration_baseline(rows: Sequence[Row], training_rows: Sequence[Row] = ()) -> Predictions | None:
    """A logistic curve and threshold on log length, fitted on `training_rows` or else out of fold.

    None if a length is unknown, or if there is nothing to fit on.
    """
    if not all(row.seconds for row in (*rows, *training_rows)):
        return None
    lengths = _log_lengths(rows)
    if len(set(_labels(training_rows))) == 2:
        answers = _fit_and_apply(_log_lengths(training_rows), _labels(training_rows), lengths)
        return Predictions(TITLES["duration"], rows, *answers)
    folds, labels = _folds(rows), _labels(rows)
    if not folds.any():
        return None
    probabilities, thresholds = np.empty(len(rows)), np.empty(len(rows))
    for fold in np.unique(folds):
        held = folds == fold
        probabilities[held], thresholds[held] = _fit_and_apply(lengths[~held], labels[~held], lengths[held])
    return Predictions(TITLES["duration"], rows, probabilities, thresholds)


def _blind(labels: Flags, rate: float) -> Statistic:
    chance = np.full(len(labels), float(rate))

    def scores(weights: Floats) -> dict[str, Floats]:
        no_probabilities = np.full(len(weights), np.nan)
        return {**weighted_scores(labels, chance, chance, weights), "calibration_error": no_probabilities}

    return scores


def _fit_and_apply(known: Floats, labels: Flags, unknown: Floats) -> tuple[Floats, float]:
    sign = 1 if known @ (labels - labels.mean()) >= 0 else -1  # whether longer utterances are validated more
    scale, bias = fit_calibration(sign * known, labels)
    threshold = pick_threshold(labels, expit(scale * sign * known + bias))
    return expit(scale * sign * unknown + bias), threshold.value


def _folds(rows: Sequence[Row]) -> np.ndarray:
    """Whole groups are dealt out in turn; a single group is dealt out row by row."""
    _, groups = np.unique([row.group or row.speaker or "" for row in rows], return_inverse=True)
    return (groups if groups.any() else np.arange(len(rows))) % _FOLDS


def _labels(rows: Sequence[Row]) -> Flags:
    return np.array([row.label for row in rows], bool)


def _log_lengths(rows: Sequence[Row]) -> Floats:
    return np.log([row.seconds for row in rows])
