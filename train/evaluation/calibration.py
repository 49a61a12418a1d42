"""Turning a model's margins into probabilities, and probabilities into decisions. Fit both on validation data."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit

from valtiming.errors import ValTimingError
from valtiming.train.evaluation.metrics import Floats, checked, count_scores, counts_by_level

# A precision measured on fewer validations than this is luck.
MIN_VALIDATIONS = 5
# Per standard deviation of the margins. A useless model gets nearly flat probabilities, but keeps its ranking.
_MIN_SLOPE = 0.05
_MIN_SPREAD = 1e-3


class Threshold(NamedTuple):
    value: float
    reached: bool  # False if a target precision was out of reach


def fit_calibration(margins: ArrayLike, labels: ArrayLike) -> tuple[float, float]:
    """Platt scaling: (scale, bias) for p = sigmoid(scale * margin + bias). With one class it is (1, 0).

    A margin is the validate logit minus the other. Platt's softened targets keep the fit finite on separable data.
    """
    from scipy.optimize import minimize  # slow to import, and `evaluate` does without

    values = np.asarray(margins, np.float64)
    if not np.isfinite(values).all():
        raise ValTimingError("the model's outputs are not finite, so training diverged; lower the learning rate")
    truth, _ = checked(labels, expit(values))
    if truth.all() or not truth.any():
        return 1.0, 0.0
    targets = np.where(truth, (truth.sum() + 1) / (truth.sum() + 2), 1 / ((~truth).sum() + 2))
    centre, spread = values.mean(), max(values.std(), _MIN_SPREAD)
    design = np.stack([(values - centre) / spread, np.ones_like(values)], axis=1)

    def loss_and_gradient(line: Floats) -> tuple[float, Floats]:
        logits = design @ line
        return np.sum(np.logaddexp(0, logits) - targets * logits), (expit(logits) - targets) @ design

    slope, offset = minimize(loss_and_gradient, [1.0, 0.0], jac=True, bounds=[(_MIN_SLOPE, None), (None, None)]).x
    return float(slope / spread), float(offset - slope * centre / spread)


def pick_threshold(
    labels: ArrayLike, probabilities: ArrayLike, target_precision: float | None = None, *, missed: int = 0
) -> Threshold:
    """The threshold with the best macro-F1, or the one with the best recall at `target_precision` or above.

    If the target is out of reach, it is the most precise one. The value lies midway between two neighbouring
    probabilities, so that rounding changes no decision. `missed` counts validate labels that got no probability.
    """
    if target_precision is not None and not 0 < target_precision <= 1:
        raise ValTimingError(f"the target precision must be above 0 and at most 1, not {target_precision}")
    truth, chances = checked(labels, probabilities)
    if truth.all() or not truth.any():  # nothing to trade off
        return Threshold(0.5, target_precision is None)
    levels, positives, negatives = counts_by_level(truth, chances, np.ones(len(truth)))
    cuts = (levels + np.append(levels[1:], 0)) / 2
    tp, fp = positives.cumsum(), negatives.cumsum()
    scores = count_scores(tp, fp, tp[-1] - tp + missed, fp[-1] - fp)
    if target_precision is None:
        best = cuts[scores["macro_f1"] == scores["macro_f1"].max()]
        return Threshold(float(best[np.abs(best - 0.5).argmin()]), True)
    precision = np.where(tp + fp >= min(MIN_VALIDATIONS, tp[-1]), scores["v_precision"], -1)
    precise_enough = precision >= min(target_precision, precision.max())
    choice = np.where(precise_enough, tp, -1).argmax()  # the first of equals has the fewest false validations
    return Threshold(float(cuts[choice]), bool(precision[choice] >= target_precision))
