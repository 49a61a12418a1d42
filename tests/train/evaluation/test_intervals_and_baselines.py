import numpy as np
import pytest
from scipy.special import expit

from valtiming.data_builders.schema import Row
from valtiming.train.evaluation.intervals import Bootstrap
from valtiming.train.evaluation.predictions import Predictions, bootstrap_over
from valtiming.train.evaluation.summary import compare, scores_with_intervals, summarise
from valtiming.train.evaluation.trivial import duration_baseline


def answers(labels, probabilities, **columns):
    rows = [Row("", "", label=int(label), **{k: v[i] for k, v in columns.items()}) for i, label in enumerate(labels)]
    return Predictions("model", rows, np.asarray(probabilities, float))


PROPOSED = answers([1] * 75 + [0] * 145, [1] * 47 + [0] * 28 + [1] * 51 + [0] * 94)


def test_the_papers_row_has_the_intervals_of_a_plain_bootstrap():
    summary = scores_with_intervals(PROPOSED)
    assert summary["resampled"] == {"unit": "utterances", "count": 220}
    for name, interval in {"v_precision": (0.38, 0.58), "v_f1": (0.45, 0.63), "macro_f1": (0.56, 0.69)}.items():
        assert summary["intervals"][name] == pytest.approx(interval, abs=0.01)


def test_trivial_baselines():
    baselines = summarise(PROPOSED)["baselines"]
    assert list(baselines) == ["always", "never", "random"]  # no lengths are known
    assert baselines["always"]["v_f1"] == pytest.approx(0.5085, abs=1e-4)
    assert baselines["never"]["nv_f1"] == pytest.approx(0.7945, abs=1e-4)
    assert (baselines["random"]["v_precision"], baselines["random"]["macro_f1"]) == pytest.approx((75 / 220, 0.5))


@pytest.mark.parametrize(
    ("speakers", "pair_size", "unit"), [(12, 2, "pairs"), (6, 2, "speakers"), (4, 1, "utterances")]
)
def test_the_coarsest_unit_with_enough_members_is_resampled(speakers, pair_size, unit):
    rows = [Row("", "", speaker=f"s{n}", group=f"g{n // pair_size}") for n in range(speakers) for _ in range(3)]
    assert bootstrap_over(rows).unit == unit


def test_intervals_cover_the_truth_when_a_few_speakers_differ(monkeypatch):
    monkeypatch.setattr("valtiming.train.evaluation.intervals.RESAMPLES", 200)
    rng, speakers = np.random.default_rng(0), np.repeat(list("abcdef"), 20).tolist()
    covered = {"speakers": 0, "rows": 0}
    for _ in range(100):
        right = rng.random(120) < np.repeat(rng.uniform(0.1, 0.9, 6), 20)
        for unit in covered:
            bootstrap = Bootstrap(120, {unit: speakers} if unit == "speakers" else {}, "rows")
            low, high = bootstrap.estimate(lambda w, right=right: {"share": w @ right / w.sum(1)})[1]["share"]
            covered[unit] += low <= 0.5 <= high
    assert covered["speakers"] >= 90
    assert covered["rows"] < 80


def test_a_few_right_validations_are_no_certainty():
    summary = scores_with_intervals(answers([1] * 8 + [0] * 30, [1] * 8 + [0] * 30))
    assert summary["intervals"]["v_precision"] == pytest.approx((0.676, 1), abs=1e-3)


def test_the_paired_test_sees_a_small_steady_gain_and_no_gain_where_there_is_none():
    better = answers(PROPOSED.labels, np.where(np.arange(220) % 6 == 0, PROPOSED.labels, PROPOSED.probabilities))
    test = compare(better, PROPOSED)["differences"]["macro_f1"]
    assert scores_with_intervals(better)["intervals"]["macro_f1"][0] < 0.6237  # unpaired, it would be lost in the noise
    assert test["p_value"] < 0.01
    assert 0 < test["interval"][0] < test["difference"] < test["interval"][1]
    assert compare(PROPOSED, PROPOSED)["differences"]["macro_f1"]["p_value"] == 1


def timed(labels, seconds, group="g"):
    return [Row("", "", label=label, seconds=s, group=group) for label, s in zip(labels, seconds, strict=True)]


@pytest.mark.parametrize("seconds", [[1, 2, 8, 9], [9, 8, 2, 1]], ids=["long ones", "short ones"])
def test_duration_is_learned_from_the_training_rows_alone(seconds):
    training = timed([0, 0, 1, 1], seconds)
    assert duration_baseline(timed([1, 1, 0, 0], seconds), training).validate.tolist() == [False, False, True, True]


def test_out_of_fold_a_speakers_own_labels_never_reach_their_answers():
    rng = np.random.default_rng(0)
    seconds = rng.uniform(1, 9, 20)
    others = [row for name in "bcd" for row in timed(rng.random(20) < expit(seconds - 5), seconds, name)]
    first, second = (duration_baseline(timed(own, seconds, "a") + others) for own in (seconds > 5, seconds < 5))
    assert first.probabilities[:20].tolist() == second.probabilities[:20].tolist()
    assert first.validate[:20].tolist() == second.validate[:20].tolist()
    assert first.counts()["tp"] > 3 * first.counts()["fn"]
