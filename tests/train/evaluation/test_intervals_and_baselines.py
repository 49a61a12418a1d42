import runpy
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

from valtiming.data_builders.schema import Row
from valtiming.train.evaluation.baselines import fit_baselines
from valtiming.train.evaluation.intervals import Bootstrap, correct_for_many
from valtiming.train.evaluation.predictions import Predictions, bootstrap_over
from valtiming.train.evaluation.summary import System, score_split

SIMULATION = Path(__file__).parents[3] / "benchmarks/quality/significance.py"
share_called_different = runpy.run_path(str(SIMULATION))["share_called_different"]


def answers(labels, probabilities, **columns):
    rows = [Row("", "", label=int(label), **{k: v[i] for k, v in columns.items()}) for i, label in enumerate(labels)]
    return Predictions("model", rows, np.asarray(probabilities, float))


def score(*systems):
    return score_split([System("", [one]) for one in systems])


def duration_baseline(rows, training=()):
    return fit_baselines(rows, training)["duration"]


PROPOSED = answers([1] * 75 + [0] * 145, [1] * 47 + [0] * 28 + [1] * 51 + [0] * 94)


def test_the_papers_row_has_the_intervals_of_a_plain_bootstrap():
    summary = score(PROPOSED)
    assert summary["resampled"] == {"unit": "utterances", "count": 220}
    for name, interval in {"v_precision": (0.38, 0.58), "v_f1": (0.45, 0.63), "macro_f1": (0.56, 0.69)}.items():
        assert summary["intervals"][name] == pytest.approx(interval, abs=0.01)


def test_trivial_baselines():
    baselines = score(PROPOSED)["baselines"]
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
    summary = score(answers([1] * 8 + [0] * 30, [1] * 8 + [0] * 30))
    assert summary["intervals"]["v_precision"] == pytest.approx((0.676, 1), abs=1e-3)


def test_the_paired_test_sees_a_small_steady_gain_and_no_gain_where_there_is_none():
    better = answers(PROPOSED.labels, np.where(np.arange(220) % 6 == 0, PROPOSED.labels, PROPOSED.probabilities))
    test = score(better, PROPOSED)["comparison"]["differences"]["macro_f1"]
    assert score(better)["intervals"]["macro_f1"][0] < 0.6237  # unpaired, it would be lost in the noise
    assert test["p_value"] < 0.01
    assert 0 < test["interval"][0] < test["difference"] < test["interval"][1]
    assert score(PROPOSED, PROPOSED)["comparison"]["differences"]["macro_f1"]["p_value"] == 1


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


@pytest.mark.parametrize("baseline", ["duration", "text_length"])
@pytest.mark.parametrize("has_training_rows", [True, False])
def test_a_length_baseline_finds_a_shortcut_in_middling_lengths(baseline, has_training_rows):
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 90, 500)
    labels = rng.random(500) < np.where(abs(lengths - 45) < 15, 0.9, 0.1)
    rows = timed(labels, lengths / 10)
    if baseline == "text_length":
        rows = [Row(None, "", label=label, text="a" * length) for label, length in zip(labels, lengths, strict=True)]
    fitted = fit_baselines(rows[:150], rows[150:] if has_training_rows else ())
    summary = score(Predictions("", rows[:150], rng.random(150), baselines=fitted))
    assert summary["against_baseline"]["baseline"] == baseline
    assert summary["baselines"][baseline]["roc_auc"] > 0.82


def test_holms_correction():
    tests = [{"p_value": p} for p in (0.04, 0.01, 0.03, 0.6)]
    for _ in range(2):
        correct_for_many([*tests, None])
        assert [test["p_value"] for test in tests] == pytest.approx([0.09, 0.04, 0.09, 0.6])


def test_equal_recipes_are_seldom_called_different_and_a_real_gap_is_found(monkeypatch):
    monkeypatch.setattr("valtiming.train.evaluation.intervals.RESAMPLES", 100)
    assert share_called_different(gap=0, seed_spread=0.05, pairs=200)["roc_auc"] <= 0.08
    assert share_called_different(gap=0, seed_spread=0.05, pairs=50, seeds=1)["roc_auc"] > 0.15
    assert share_called_different(gap=0.1, seed_spread=0.02, pairs=50)["roc_auc"] >= 0.55
