import numpy as np
import pytest
from scipy.special import expit
from sklearn import metrics as sk

from valtiming.errors import ValTimingError
from valtiming.train.evaluation.calibration import fit_calibration, pick_threshold
from valtiming.train.evaluation.metrics import Scorer, timing_scores

# True and false validations among the paper's 75 validate and 145 other test utterances.
PAPER = {
    "proposed": (47, 51, [47.96, 54.34, 70.41, 62.37]),
    "hubert": (57, 91, [38.51, 51.12, 49.77, 50.45]),
    "xlsr-53": (50, 85, [37.04, 47.62, 52.17, 49.90]),
    "emotion branch": (47, 56, [45.63, 52.81, 67.94, 60.37]),
    "both frozen": (0, 0, [0, 0, 79.45, 39.73]),
    "always": (75, 145, [34.09, 50.85, 0, 25.42]),
}


@pytest.mark.parametrize(("tp", "fp", "printed"), PAPER.values(), ids=PAPER)
def test_counts_give_the_papers_scores(tp, fp, printed):
    scores = timing_scores([1] * 75 + [0] * 145, [1] * tp + [0] * (75 - tp) + [1] * fp + [0] * (145 - fp))
    assert [round(100 * scores[name], 2) for name in ("v_precision", "v_f1", "nv_f1", "macro_f1")] == printed


def reference_scores(labels, probabilities, threshold, weights=None):
    options = {"labels": [0, 1], "zero_division": 0, "sample_weight": weights}
    precision, recall, f1, _ = sk.precision_recall_fscore_support(labels, probabilities >= threshold, **options)
    return {
        "v_precision": precision[1],
        "v_recall": recall[1],
        "v_f1": f1[1],
        "nv_f1": f1[0],
        "macro_f1": sk.f1_score(labels, probabilities >= threshold, average="macro", **options),
        "roc_auc": sk.roc_auc_score(labels, probabilities, sample_weight=weights) if len(set(labels)) == 2 else None,
        "average_precision": (
            sk.average_precision_score(labels, probabilities, sample_weight=weights) if labels.any() else None
        ),
    }


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 1])
def test_scores_agree_with_scikit_learn(share):
    rng = np.random.default_rng(int(share * 10))
    for _ in range(25):
        size = rng.integers(1, 60)
        labels = (rng.random(size) < share).astype(int)
        probabilities = rng.random(size).round(rng.integers(0, 4))  # rounding makes ties
        threshold = rng.choice([0, 0.3, 0.5, 1])
        scores = timing_scores(labels, probabilities, threshold)
        del scores["calibration_error"]
        assert scores == pytest.approx(reference_scores(labels, probabilities, threshold))


def test_weights_equal_repeated_rows():
    rng = np.random.default_rng(0)
    labels, probabilities, weights = rng.random(40) < 0.4, rng.random(40).round(1), rng.integers(0, 4, (5, 40))
    scores = Scorer(labels, probabilities, probabilities >= 0.5)(weights.astype(float))
    for index, repeats in enumerate(weights):
        repeated = timing_scores(labels.repeat(repeats), probabilities.repeat(repeats))
        assert {name: values[index] for name, values in scores.items()} == pytest.approx(repeated)


def test_calibration_error_weights_each_bin_by_its_size():
    # Three rows at 0.95 of which two validate, and one at 0.15 that does not.
    assert timing_scores([1, 1, 0, 0], [0.95, 0.95, 0.95, 0.15])["calibration_error"] == pytest.approx(0.25)


@pytest.mark.parametrize(
    ("labels", "probabilities"), [([], []), ([0, 1], [0.5]), ([2], [0.5]), ([1], [1.5]), ([1], [float("nan")])]
)
def test_bad_input_is_refused(labels, probabilities):
    with pytest.raises(ValTimingError):
        timing_scores(labels, probabilities)


def test_the_evaluate_metric_gives_the_same_scores():
    from valtiming.train.evaluation.hub_metric import TimingMetric

    labels, probabilities = [1, 0, 1, 0], [0.9, 0.7, 0.6, 0.1]
    scores = TimingMetric().compute(predictions=probabilities, references=labels, threshold=0.7)
    assert scores == timing_scores(labels, probabilities, 0.7)


def test_calibration_recovers_the_true_line():
    rng = np.random.default_rng(0)
    margins = rng.normal(3, 4, 20_000)
    labels = rng.random(len(margins)) < expit(0.5 * margins - 2)
    assert fit_calibration(margins, labels) == pytest.approx((0.5, -2), abs=0.07)


@pytest.mark.parametrize("margins", [[-9, -8, 8, 9], [9, 8, -8, -9], [2, 2, 2, 2]], ids=["apart", "inverted", "flat"])
def test_calibration_is_finite_and_keeps_the_ranking(margins):
    scale, bias = fit_calibration(margins, [0, 0, 1, 1])
    probabilities = expit(scale * np.array(margins) + bias)
    assert scale > 0
    assert ((probabilities > 0.1) & (probabilities < 0.9)).all()


def test_the_threshold_has_the_best_macro_f1():
    rng = np.random.default_rng(1)
    for _ in range(10):
        labels = rng.random(50) < 0.3
        probabilities = expit(rng.normal(labels - 1.0)).round(2)
        best = max(timing_scores(labels, probabilities, cut)["macro_f1"] for cut in probabilities)
        assert timing_scores(labels, probabilities, pick_threshold(labels, probabilities).value)["macro_f1"] == best


def test_a_target_precision_keeps_the_most_recall():
    labels, probabilities = [1, 1, 1, 0, 1, 1, 0, 0, 1, 0], np.linspace(0.95, 0.05, 10)
    assert pick_threshold(labels, probabilities, 0.7) == (pytest.approx(0.4), True)
    assert pick_threshold(labels, probabilities, 0.6) == (pytest.approx(0.1), True)
    # The first three alone are all right, but they are too few to promise anything.
    assert pick_threshold(labels, probabilities, 0.9) == (pytest.approx(0.4), False)
