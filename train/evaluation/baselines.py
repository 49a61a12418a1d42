"""Answers that need no model. A detector that does not beat them has learned nothing from the voice or the words."""

import random
from collections.abc import Callable, Sequence

import numpy as np

from valtiming.data_builders.checking.shortcuts import shares_by_kind
from valtiming.data_builders.schema import Row, column
from valtiming.formats.values import fold
from valtiming.train.data.cache import Cache
from valtiming.train.evaluation.calibration import pick_threshold
from valtiming.train.evaluation.intervals import MIN_CLUSTERS, Statistic
from valtiming.train.evaluation.metrics import Flags, Floats, Scorer
from valtiming.train.evaluation.predictions import Predictions

FITTED = {
    "duration": "Duration only",
    "text_length": "Text length only",
    "who_speaks": "Who speaks",
    "prosody": "Prosody only",
}
TITLES = {"always": "Always validate", "never": "Never validate", "random": "Random", **FITTED}
MOST_PROSODY_ROWS = 500  # plenty for nine features, and each costs its decoding
_FOLDS = 5
_LENGTH_BANDS = 64

# (every row's features, the rows to learn from, their labels) -> every row's probability, or None if it cannot say
Learner = Callable[[np.ndarray, Flags, Flags], Floats | None]


def blind_baselines(labels: Flags) -> dict[str, Statistic]:
    """`random` validates as often as the labels do, and is scored on its expected counts."""

    def at_rate(rate: float) -> Statistic:
        chance = np.full(len(labels), rate)
        scorer = Scorer(labels, chance, chance)
        return lambda weights: {**scorer(weights), "calibration_error": np.full(len(weights), np.nan)}

    return {"always": at_rate(1.0), "never": at_rate(0.0), "random": at_rate(labels.mean())}


def fit_baselines(
    rows: Sequence[Row], training: Sequence[Row] = (), *, listen: bool = True, cache: Cache | None = None
) -> dict[str, Predictions]:
    """The answers on `rows` of each baseline that they allow, fitted on `training`, or without it out of fold.

    Prosody needs the recordings, so it is left out unless `listen`.
    """
    training = [row for row in training if row.label is not None and not row.extra]
    if len({row.label for row in training}) < 2:
        training = []
    everyone, found = [*rows, *training], {}
    lengths = {
        "duration": np.round(column(everyone, "seconds"), 3),
        "text_length": np.array([len(row.text or "") for row in everyone]),
    }
    for name, values in lengths.items():
        if values[: len(rows)].any():
            found[name] = _fitted(name, _by_length, values, rows, training)

    kinds = [[str(row.channel) for row in everyone], [fold(row.speaker or row.role or "") for row in everyone]]
    parties = np.stack([np.unique(names, return_inverse=True)[1] for names in kinds], axis=1)
    # Two or three speakers are roles rather than a sample of people, and each must be seen to be known.
    roles = parties[:, 1].max() + 1 < MIN_CLUSTERS
    found["who_speaks"] = _fitted("who_speaks", _by_party, parties, rows, training, by_row=roles)

    if listen and all(row.audio for row in rows):
        from valtiming.train.evaluation import prosody  # slow to import

        spoken = [row for row in training if row.audio]
        spoken = random.Random(0).sample(spoken, min(len(spoken), MOST_PROSODY_ROWS))
        features = prosody.measure_rows([*rows, *spoken], cache)
        found["prosody"] = _fitted("prosody", prosody.regress, features, rows, spoken)
    return {name: answers for name, answers in found.items() if answers}


def _fitted(
    name: str, learn: Learner, features: np.ndarray, rows: Sequence[Row], training: Sequence[Row], by_row: bool = False
) -> Predictions | None:
    """`features` describes `rows` and then `training`. None if there is nothing to learn from."""
    labels = np.array(column((*rows, *training), "label"), bool)
    if training:
        parts = [np.arange(len(labels)) < len(rows)]
    else:  # whole groups are dealt out in turn, and a single group row by row
        _, groups = np.unique([row.group or row.speaker or "" for row in rows], return_inverse=True)
        folds = (groups if groups.any() and not by_row else np.arange(len(rows))) % _FOLDS
        parts = [folds == number for number in np.unique(folds)]
    probabilities, thresholds = np.empty(len(labels)), np.empty(len(labels))
    for held in parts:
        if held.all() or (answers := learn(features, ~held, labels[~held])) is None:
            return None
        probabilities[held], thresholds[held] = answers[held], pick_threshold(labels[~held], answers[~held]).value
    return Predictions(TITLES[name], rows, probabilities[: len(rows)], thresholds[: len(rows)])


def _by_length(lengths: Floats, known: Flags, labels: Flags) -> Floats:
    """The share of validate among the known rows of about the same length, whatever shape that takes."""
    ordered = np.sort(lengths[known])
    ranks = np.searchsorted(ordered, lengths, "left") + np.searchsorted(ordered, lengths, "right")
    bands = ranks * _LENGTH_BANDS // (2 * len(ordered) + 1)
    distances = np.subtract.outer(*[np.arange(_LENGTH_BANDS) / _LENGTH_BANDS] * 2)
    nearness = np.exp(-0.5 * (distances / (0.4 * len(ordered) ** (-1 / 3))) ** 2)  # more rows allow a finer look
    validated, seen = (nearness @ np.bincount(bands[known], weights, _LENGTH_BANDS) for weights in (labels, None))
    return ((validated + labels.mean()) / (seen + 1))[bands]


def _by_party(parties: np.ndarray, known: Flags, labels: Flags) -> Floats | None:
    """How often the speaker is validated or, for a new speaker, their channel. None if neither tells rows apart."""
    channels, speakers = parties.T
    # Speakers whom no answer is about are left out, or the threshold would be fitted to shares that are never used.
    asked_about = np.isin(speakers, speakers[~known]) & np.isin(speakers, speakers[known]) & speakers.any()
    if not (channels.any() or asked_about.any()):
        return None
    return np.where(asked_about, shares_by_kind(speakers, known, labels), shares_by_kind(channels, known, labels))
