"""The paper's four scores (section 3.3) and four more, as fractions.

They are computed for many weightings of the rows at once, which is what makes a bootstrap cheap.
"""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array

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
_TINY = 1e-30


def timing_scores(labels: ArrayLike, probabilities: ArrayLike, threshold: float = 0.5) -> Scores:
    """Score probabilities of "validate" against 0/1 labels. A probability at or above `threshold` validates.

    A precision, recall or F1 of 0/0 is 0, as in the paper. ROC-AUC is None unless both classes occur, and average
    precision is None without a validate label.
    """
    truth, chances = checked(labels, probabilities)
    scores = Scorer(truth, chances, chances >= threshold)(np.ones((1, len(truth))))
    return {name: defined(values[0]) for name, values in scores.items()}


class Scorer:
    """Called with weights (weightings, utterances), it gives each score for each weighting; NaN where undefined.

    `validate` is each utterance's decision, or the chance of one, which scores the expected counts. All that does not
    depend on the weights is worked out once, and rows that are alike are merged.
    """

    def __init__(self, labels: Flags, probabilities: Floats, validate: ArrayLike) -> None:
        answers = np.stack([labels, -probabilities, np.asarray(validate, np.float64)])
        order = np.lexsort(answers[::-1])  # the non-validate rows first, and each class from its highest probability
        starts = np.flatnonzero(np.diff(answers[:, order], prepend=np.nan).any(axis=0))
        self._merge = csr_array((np.ones(len(order), np.float32), order, np.append(starts, len(order))))
        label, rank, said = answers[:, order[starts]]
        cells = [label * said, (1 - label) * said, label * (1 - said), (1 - label) * (1 - said)]
        gaps = np.eye(CALIBRATION_BINS)[:, calibration_bins(-rank)] * (-rank - label)
        self._totals = np.vstack([cells, gaps])
        self._first_positive = int((label == 0).sum())
        negatives, positives = np.split(rank, [self._first_positive])
        self._negatives_above = np.searchsorted(negatives, positives, "left")
        self._negatives_reached = np.searchsorted(negatives, positives, "right")
        self._positives_reached = np.searchsorted(positives, positives, "right")

    def __call__(self, weights: Floats) -> dict[str, Floats]:
        merged = self._merge @ weights.T
        counts, gaps = np.split(self._totals @ merged, [4])
        return {
            **count_scores(*counts),
            **self._ranking_scores(*np.split(merged, [self._first_positive])),
            # The mean gap between a bin's probability and its share of validate labels, weighted by the bin's size.
            "calibration_error": np.abs(gaps).sum(axis=0) / counts.sum(axis=0),
        }

    def _ranking_scores(self, negatives: Floats, positives: Floats) -> dict[str, Floats]:
        def over_positives(values: Floats) -> Floats:
            return np.einsum("rw,rw->w", positives, values)

        false, true = _running_total(negatives), _running_total(positives)
        fp, tp = false.take(self._negatives_reached, axis=0), true.take(self._positives_reached, axis=0)
        pairs = true[-1] * false[-1]
        out_of_order = (
            over_positives(fp) + over_positives(false.take(self._negatives_above, axis=0))
        ) / 2  # ties: half
        return {
            "roc_auc": _ratio(pairs - out_of_order, pairs, np.nan),
            "average_precision": _ratio(over_positives(tp / np.maximum(tp + fp, _TINY)), true[-1], np.nan),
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


def _running_total(weights: Floats) -> Floats:
    """Row n holds the sum of the first n rows."""
    totals = np.zeros((len(weights) + 1, weights.shape[1]), weights.dtype)
    np.cumsum(weights, axis=0, out=totals[1:])
    return totals


def _ratio(top: Floats, bottom: Floats, empty: float = 0.0) -> Floats:
    return np.divide(top, bottom, out=np.full(np.shape(top), empty), where=bottom > 0)
