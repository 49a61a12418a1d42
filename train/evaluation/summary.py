"""Everything that is said of a set of predictions, as the plain data that `evaluate --json` prints."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from valtiming.data_builders.schema import Row
from valtiming.train.evaluation.intervals import Bootstrap, at_least_wilson
from valtiming.train.evaluation.metrics import Scorer, defined
from valtiming.train.evaluation.predictions import Predictions, bootstrap_over
from valtiming.train.evaluation.trivial import trivial_baselines

Summary = dict[str, Any]


def summarise(
    predictions: Predictions, training_rows: Sequence[Row] = (), prosody: Predictions | None = None
) -> Summary:
    """The scores, beside the baselines and speaker by speaker. `training_rows` fit the baselines that learn."""
    bootstrap = bootstrap_over(predictions.rows)
    statistics = trivial_baselines(predictions.rows, training_rows) | ({"prosody": prosody.scores} if prosody else {})
    bootstrap.resample(predictions.scores, *statistics.values())
    baselines: dict[str, Summary] = {}
    for name, statistic in statistics.items():
        values, intervals = bootstrap.estimate(statistic)
        baselines[name] = {**values, "intervals": intervals}
    best = max(baselines, key=lambda name: baselines[name]["macro_f1"])
    return {
        **scores_with_intervals(predictions, bootstrap),
        "baselines": baselines,
        "against_baseline": {"baseline": best, **bootstrap.paired_test(predictions.scores, statistics[best])},
        "by_speaker": _by_speaker(predictions),
    }


def scores_with_intervals(predictions: Predictions, bootstrap: Bootstrap | None = None) -> Summary:
    bootstrap, counts = bootstrap or bootstrap_over(predictions.rows), predictions.counts()
    values, intervals = bootstrap.estimate(predictions.scores)
    for name, mistakes in (("v_precision", "fp"), ("v_recall", "fn")):
        intervals[name] = at_least_wilson(intervals[name], counts["tp"], counts["tp"] + counts[mistakes])
    thresholds = np.unique(predictions.threshold)
    return {
        "name": predictions.name,
        **values,
        "intervals": intervals,
        "resampled": {"unit": bootstrap.unit, "count": bootstrap.count},
        "threshold": float(thresholds[0]) if len(thresholds) == 1 else None,
        "utterances": len(predictions.rows),
        "counts": counts,
    }


def compare(first: Predictions, second: Predictions) -> Summary:
    """`second`'s scores, and the paired test of `first` minus `second`. Both answer the same rows in one order."""
    bootstrap = bootstrap_over(first.rows)
    tests = bootstrap.paired_test(first.scores, second.scores)
    return {**scores_with_intervals(second, bootstrap), "differences": tests}


def _by_speaker(predictions: Predictions) -> list[Summary]:
    """Weakest first."""
    places = defaultdict(list)
    for index, speaker in enumerate(predictions.column("speaker")):
        if speaker:
            places[speaker].append(index)
    speakers = []
    for speaker, own in places.items():
        labels, weights = predictions.labels[own], np.ones((1, len(own)))
        scores = Scorer(labels, predictions.probabilities[own], predictions.validate[own])(weights)
        speakers.append(
            {"speaker": speaker, "utterances": len(own), "validate_labels": int(labels.sum())}
            | {name: defined(values[0]) for name, values in scores.items()}
        )
    return sorted(speakers, key=lambda entry: entry["macro_f1"])
