"""The paper's four scores (section 3.3) and four more, as fractions.

They are computed for many weightings of the rows at once, which is what makes a bootstrap cheap.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from valtiming.errors import ValTimingError

Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]
Scores = dict[str, float | None]

TITLES = {
    "v_precision": "V-Prec.",
    "v_recall": "V-Rec.",
    "v_f1": "V-F1",
    "nv_f1": "NV-F1",
    "macro_f1": "M-F1",
    "roc_auc": "ROC-AUC",
    "average_precision": "AP",
    "calibration_error": "ECE",
}
CALIBRATION_BINS = 10


def timing_scores(labels: ArrayLike, probabilities: ArrayLike, threshold: float = 0.5) -> Scores:
    """Score probabilities of "validate" against 0/1 labels. A probability at or above `threshold` validates.

    A precision, recall or F1 of 0/0 is 0, as in the paper. ROC-AUC is None unless both classes occur, and average
    precision is None without a validate label.
    """
    truth, chances = checked(labels, probabilities)
    scores = weighted_scores(truth, chances, chances >= threshold, np.ones((1, len(truth))))
    return {name: defined(values[0]) for name, values in scores.items()}


def weighted_scores(labels: Flags, probabilities: Floats, validate: ArrayLike, weights: Floats) -> dict[str, Floats]:
    """One value of each score for each row of `weights` (weightings, utterances); NaN where it is undefined.

    `validate` is each utterance's decision, or the chance of one, which scores the expected counts.
    """
    said = np.asarray(validate, np.float64)
    cells = np.stack([labels * said, ~labels * said, labels * (1 - said), ~labels * (1 - said)], axis=1)
    return {
        **count_scores(*(weights @ cells).T),
        **_ranking_scores(labels, probabilities, weights),
        "calibration_error": _calibration_error(labels, probabilities, weights),
    }


def count_scores(tp: Floats, fp: Floats, fn: Floats, tn: Floats) -> dict[str, Floats]:
    v_f1, nv_f1 = _ratio(2 * tp, 2 * tp + fp + fn), _ratio(2 * tn, 2 * tn + fp + fn)
    return {
        "v_precision": _ratio(tp, tp + fp),
        "v_recall": _ratio(tp, tp + fn),
        "v_f1": v_f1,
        "nv_f1": nv_f1,
        "macro_f1": (v_f1 + nv_f1) / 2,
    }


def counts_by_level(labels: Flags, probabilities: Floats, weights: Floats) -> tuple[Floats, Floats, Floats]:
    """The distinct probabilities, highest first, and the weight of each class at each: (levels, validate, other)."""
    order = np.argsort(-probabilities, kind="stable")
    starts = np.flatnonzero(np.diff(probabilities[order], prepend=np.inf))
    ordered = weights.take(order, axis=-1)
    positives = np.add.reduceat(ordered * labels[order], starts, axis=-1)
    return probabilities[order][starts], positives, np.add.reduceat(ordered, starts, axis=-1) - positives


def calibration_bins(probabilities: Floats) -> NDArray[np.int64]:
    return np.minimum((probabilities * CALIBRATION_BINS).astype(np.int64), CALIBRATION_BINS - 1)


def checked(labels: ArrayLike, probabilities: ArrayLike) -> tuple[Flags, Floats]:
    truth, chances = np.asarray(labels), np.asarray(probabilities, np.float64)
    if truth.ndim != 1 or truth.shape != chances.shape or not len(truth):
        raise ValTimingError(f"expected one probability a label, but the shapes are {chances.shape} and {truth.shape}")
    if not np.isin(truth, (0, 1)).all():
        raise ValTimingError("labels must be 0 or 1")
    if not ((chances >= 0) & (chances <= 1)).all():
        raise ValTimingError("probabilities must be numbers from 0 to 1")
    return truth.astype(bool), chances


def defined(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _ranking_scores(labels: Flags, probabilities: Floats, weights: Floats) -> dict[str, Floats]:
    _, positives, negatives = counts_by_level(labels, probabilities, weights)
    tp, fp = positives.cumsum(axis=1), negatives.cumsum(axis=1)
    pairs_in_order = (negatives * (tp - positives / 2)).sum(axis=1)  # a tie counts half
    return {
        "roc_auc": _ratio(pairs_in_order, tp[:, -1] * fp[:, -1], np.nan),
        "average_precision": _ratio((positives * _ratio(tp, tp + fp)).sum(axis=1), tp[:, -1], np.nan),
    }


def _calibration_error(labels: Flags, probabilities: Floats, weights: Floats) -> Floats:
    """The mean gap between a bin's probability and its share of validate labels, weighted by the bin's size."""
    gaps = np.eye(CALIBRATION_BINS)[calibration_bins(probabilities)] * (probabilities - labels)[:, None]
    return np.abs(weights @ gaps).sum(axis=1) / weights.sum(axis=1)


def _ratio(top: Floats, bottom: Floats, empty: float = 0.0) -> Floats:
    return np.divide(top, bottom, out=np.full(np.shape(top), empty), where=bottom > 0)
