"""Answers that need no model. A detector that does not beat them has learned nothing from the voice."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.special import expit

from valtiming.data_builders.checking.shortcuts import shares_by_kind
from valtiming.data_builders.schema import Row, column
from valtiming.formats.values import fold
from valtiming.train.evaluation.calibration import fit_calibration, pick_threshold
from valtiming.train.evaluation.intervals import MIN_CLUSTERS, Statistic
from valtiming.train.evaluation.metrics import Flags, Floats, Scorer
from valtiming.train.evaluation.predictions import Predictions

TITLES = {
    "always": "Always validate",
    "never": "Never validate",
    "random": "Random",
    "duration": "Duration only",
    "who_speaks": "Who speaks",
    "prosody": "Prosody only",
}
_FOLDS = 5

# (every row's features, the rows to learn from, their labels) -> every row's probability, or None if it cannot say
Learner = Callable[[np.ndarray, Flags, Flags], Floats | None]


def trivial_baselines(rows: Sequence[Row], training_rows: Sequence[Row] = ()) -> dict[str, Statistic]:
    """Those that need no audio. `random` validates as often as the labels do, and is scored on its expected counts."""
    labels = _labels(rows)
    baselines = {"always": _blind(labels, 1), "never": _blind(labels, 0), "random": _blind(labels, labels.mean())}
    for name, baseline in (("duration", duration_baseline), ("who_speaks", who_speaks_baseline)):
        if answers := baseline(rows, training_rows):
            baselines[name] = answers.scores
    return baselines


def duration_baseline(rows: Sequence[Row], training_rows: Sequence[Row] = ()) -> Predictions | None:
    """A logistic curve on log length. None if a length is unknown."""
    seconds = column((*rows, *training_rows), "seconds")
    return fitted("duration", _by_length, np.log(seconds), rows, training_rows) if all(seconds) else None


def who_speaks_baseline(rows: Sequence[Row], training_rows: Sequence[Row] = ()) -> Predictions | None:
    """How often the speaker is validated or, for a new speaker, their channel. None if neither tells rows apart."""
    everyone = (*rows, *training_rows)
    kinds = [[str(row.channel) for row in everyone], [fold(row.speaker or "") for row in everyone]]
    features = np.stack([np.unique(names, return_inverse=True)[1] for names in kinds], axis=1)
    # Two or three speakers are roles rather than a sample of people, and each must be seen to be known.
    return fitted("who_speaks", _by_party, features, rows, training_rows, features[:, 1].max() + 1 < MIN_CLUSTERS)


def fitted(
    name: str,
    learn: Learner,
    features: np.ndarray,
    rows: Sequence[Row],
    training_rows: Sequence[Row],
    by_row: bool = False,
) -> Predictions | None:
    """A learner's answers on `rows`, fitted with its threshold on `training_rows`, or else out of fold.

    `features` describes `rows` and then `training_rows`. None if there is nothing to learn from.
    """
    labels = _labels((*rows, *training_rows))
    if len(set(_labels(training_rows))) == 2:
        parts = [np.arange(len(labels)) < len(rows)]
    else:
        features, labels, folds = features[: len(rows)], labels[: len(rows)], _folds(rows, by_row)
        parts = [folds == number for number in np.unique(folds)]
    probabilities, thresholds = np.empty(len(labels)), np.empty(len(labels))
    for held in parts:
        if held.all() or (answers := learn(features, ~held, labels[~held])) is None:
            return None
        probabilities[held], thresholds[held] = answers[held], pick_threshold(labels[~held], answers[~held]).value
    return Predictions(TITLES[name], rows, probabilities[: len(rows)], thresholds[: len(rows)])


def _blind(labels: Flags, rate: float) -> Statistic:
    chance = np.full(len(labels), float(rate))
    scorer = Scorer(labels, chance, chance)
    return lambda weights: {**scorer(weights), "calibration_error": np.full(len(weights), np.nan)}


def _by_length(lengths: Floats, known: Flags, labels: Flags) -> Floats:
    sign = 1 if lengths[known] @ (labels - labels.mean()) >= 0 else -1  # whether longer utterances are validated more
    scale, bias = fit_calibration(sign * lengths[known], labels)
    return expit(scale * sign * lengths + bias)


def _by_party(parties: np.ndarray, known: Flags, labels: Flags) -> Floats | None:
    channels, speakers = parties.T
    # Speakers whom no answer is about are left out, or the threshold would be fitted to shares that are never used.
    asked_about = np.isin(speakers, speakers[~known]) & np.isin(speakers, speakers[known]) & speakers.any()
    if not (channels.any() or asked_about.any()):
        return None
    return np.where(asked_about, shares_by_kind(speakers, known, labels), shares_by_kind(channels, known, labels))


def _folds(rows: Sequence[Row], by_row: bool) -> np.ndarray:
    """Whole groups are dealt out in turn; a single group is dealt out row by row."""
    _, groups = np.unique([row.group or row.speaker or "" for row in rows], return_inverse=True)
    return (groups if groups.any() and not by_row else np.arange(len(rows))) % _FOLDS


def _labels(rows: Sequence[Row]) -> Flags:
    return np.array(column(rows, "label"), bool)
