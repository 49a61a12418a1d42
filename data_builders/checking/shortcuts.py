"""Whether an utterance's length, channel or speaker alone gives its label away."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from valtiming.data_builders.schema import Row
from valtiming.formats.values import fold

MIN_AUC = 0.6
MIN_STANDARD_ERRORS = 3  # above chance, so that a small corpus raises no false alarm
_FOLDS, _LENGTH_BANDS = 5, 5
_ADVICE = {
    "length": "Check that clips are cut the same way whatever their label",
    "channel": "If one side mostly listens, label only the other side's utterances (`data label --only`)",
    "speaker": "Check that everyone was labelled by one standard, and leave out those who only listen",
}


def find_shortcuts(rows: Sequence[Row]) -> dict[str, float]:
    """The ROC-AUC, out of fold, of each of the three that predicts the label."""
    rows = [row for row in rows if row.label is not None and row.length]
    labels = np.array([row.label for row in rows], bool)
    if labels.all() or not labels.any():
        return {}
    traits = {
        "length": length_bands(rows),
        "channel": np.array([str(row.channel) for row in rows]),
        "speaker": np.array([fold(row.speaker or row.role or "") for row in rows]),
    }
    chance_error = np.sqrt((len(labels) + 1) / (12 * labels.sum() * (~labels).sum()))
    scores = {
        name: _out_of_fold_auc(np.unique(kinds, return_inverse=True)[1], labels) for name, kinds in traits.items()
    }
    return {name: auc for name, auc in scores.items() if auc >= max(MIN_AUC, 0.5 + MIN_STANDARD_ERRORS * chance_error)}


def length_bands(rows: Sequence[Row]) -> NDArray[np.intp]:
    """Each row's band of like lengths. Seconds and characters have bands of their own."""
    lengths, typed = np.round([row.length for row in rows], 3), np.array([not row.seconds for row in rows])
    bands = 2 * _LENGTH_BANDS * typed.astype(np.intp)
    for part in filter(np.any, (typed, ~typed)):
        edges = np.quantile(lengths[part], np.arange(1, _LENGTH_BANDS) / _LENGTH_BANDS)
        bands[part] += np.searchsorted(edges, lengths[part], "left") + np.searchsorted(edges, lengths[part], "right")
    return bands


def shortcut_warnings(shortcuts: Mapping[str, float]) -> Iterator[str]:
    for name, auc in shortcuts.items():
        yield (
            f"the {name} alone predicts the label (ROC-AUC {auc:.2f}), so a model can score well without "
            f"attending to what is said, or how. {_ADVICE[name]}"
        )


def shares_by_kind(kinds: NDArray[np.intp], known: NDArray[np.bool_], labels: NDArray[np.bool_]) -> NDArray[np.float64]:
    """For each row, the share of validate among the `known` rows of its kind. Rare kinds stay near the mean."""
    validated, seen = (np.bincount(kinds[known], weights, kinds.max() + 1) for weights in (labels, None))
    return ((validated + labels.mean()) / (seen + 1))[kinds]


def _out_of_fold_auc(kinds: NDArray[np.intp], labels: NDArray[np.bool_]) -> float:
    folds, shares = np.empty(len(labels), int), np.empty(len(labels))
    shuffled = np.random.default_rng(0).random(len(labels))
    folds[np.lexsort([shuffled, labels])] = np.arange(len(labels)) % _FOLDS  # each fold gets its share of each class
    for number in range(_FOLDS):
        held = folds == number
        shares[held] = shares_by_kind(kinds, ~held, labels[~held])[held]
    others = np.sort(shares[~labels])
    below = np.searchsorted(others, shares[labels], "left") + np.searchsorted(others, shares[labels], "right")
    return float(below.mean() / 2 / len(others))
