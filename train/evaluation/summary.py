"""Scoring a split. The card, `evaluate`, `reproduce` and the learning curve all print what `score_split` returns."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import mean
from typing import Any

import numpy as np

from valtiming.train.evaluation.baselines import blind_baselines, fit_baselines
from valtiming.train.evaluation.events import Track, event_scores
from valtiming.train.evaluation.intervals import Bootstrap, Statistic, at_least_wilson, correct_for_many
from valtiming.train.evaluation.metrics import TITLES, Scorer, defined
from valtiming.train.evaluation.predictions import INPUTS, Predictions, bootstrap_over, in_common

Summary = dict[str, Any]


@dataclass(frozen=True)
class System:
    """`seeds` holds a set of answers for each seed, all on the same rows in the same order."""

    name: str
    seeds: Sequence[Predictions]
    tracks: Sequence[Track] = ()  # with probabilities of 0 or 1, since each model has a threshold of its own
    label_meaning: str | None = None


def on_common_rows(systems: Sequence[System]) -> list[System]:
    shared = iter(in_common([seed for system in systems for seed in system.seeds]))
    return [replace(system, seeds=[next(shared) for _ in system.seeds]) for system in systems]


def score_split(systems: Sequence[System], score: str = "macro_f1", notes: Sequence[str] = ()) -> Summary:
    """The first system's scores, tested against the baseline with the best `score` and against each other system.

    All the systems answer the same rows in one order. The result is the plain data that `evaluate --json` prints.
    """
    first, lead = systems[0], systems[0].seeds[0]
    fitted = max((system.seeds[0].baselines for system in systems), key=bool)
    if not fitted and (fitted := fit_baselines(lead.rows, listen=False)):
        notes = [*notes, "No training rows are known, so the baselines that learn are cross-validated on these rows."]
    statistics = blind_baselines(lead.labels) | {name: answers.scores for name, answers in fitted.items()}
    bootstrap = bootstrap_over(lead.rows)
    bootstrap.resample(*(one for system in systems for one in _statistics(system)), *statistics.values())
    baselines = {name: _estimate(bootstrap, [one], [lead]) for name, one in statistics.items()}
    best = max(baselines, key=lambda name: baselines[name][score] or 0)
    compared = zip(systems, _compared(systems, bootstrap), strict=True)
    own, *others = ({**scores, "inputs": _by_input(system)} for system, scores in compared)
    return {
        **own,
        "score": score,
        "baselines": baselines,
        "against_baseline": {
            "baseline": best,
            **bootstrap.paired_test(_statistics(first), [statistics[best]], seeded=False),
        },
        "by_speaker": _by_speaker(first),
        "comparisons": others,
        **({"comparison": others[0]} if others else {}),
        "notes": list(dict.fromkeys(notes)),
    }


def correct_comparisons(comparisons: Sequence[Summary]) -> None:
    """For each score, make the p values allow for all of these comparisons."""
    for key in TITLES:
        correct_for_many([comparison["differences"][key] for comparison in comparisons])


def _compared(systems: Sequence[System], bootstrap: Bootstrap) -> list[Summary]:
    """Each system's scores. Those after the first have `differences`: the first minus that one."""
    summaries = [_scores(system, bootstrap) for system in systems]
    for system, summary in zip(systems[1:], summaries[1:], strict=True):
        summary["differences"] = bootstrap.paired_test(_statistics(systems[0]), _statistics(system))
    correct_comparisons(summaries[1:])
    return summaries


def _scores(system: System, bootstrap: Bootstrap) -> Summary:
    scores = _estimate(bootstrap, _statistics(system), system.seeds)
    each = [seed.counts() for seed in system.seeds]
    counts = {key: round(mean(own[key] for own in each), 1) for key in each[0]}
    for key, mistakes in (("v_precision", "fp"), ("v_recall", "fn")):
        trials = counts["tp"] + counts[mistakes]
        scores["intervals"][key] = at_least_wilson(scores["intervals"][key], counts["tp"], trials)
    thresholds = np.unique([seed.thresholds for seed in system.seeds])
    return {
        "name": system.name,
        **scores,
        "resampled": {"unit": bootstrap.unit, "count": bootstrap.count},
        "threshold": float(thresholds[0]) if len(thresholds) == 1 else None,
        "utterances": len(system.seeds[0].rows),
        "counts": counts,
        "events": event_scores(system.tracks, 0.5) if system.tracks else None,
        "label_meaning": system.label_meaning,
    }


def _estimate(bootstrap: Bootstrap, statistics: Sequence[Statistic], seeds: Sequence[Predictions]) -> Summary:
    """With the mean and deviation over the runs: one for each seed, or for each fold of each seed."""
    values, intervals = bootstrap.estimate(*statistics)
    folds = [(np.unique(seed.folds)[:, None] == seed.folds).astype(float) for seed in seeds]
    runs: Summary | None = None
    if (count := sum(map(len, folds))) > 1:
        runs = {"count": count, "seeds": len(seeds), "mean": {}, "deviation": {}}
        each = [statistic(weights) for statistic, weights in zip(statistics, folds, strict=True)]
        for key in values:
            found = [value for own in each for value in own[key] if not np.isnan(value)]
            runs["mean"][key] = float(np.mean(found)) if found else None
            runs["deviation"][key] = float(np.std(found, ddof=1)) if found[1:] else None
    return {**values, "intervals": intervals, "runs": runs}


def _by_input(system: System) -> Summary | None:
    """Both inputs against each alone, on the rows that have both."""
    if any(seed.alone.keys() != set(INPUTS) for seed in system.seeds):
        return None
    missing = np.isnan([seed.alone[name] for seed in system.seeds for name in INPUTS]).any(axis=0)
    if missing.all():
        return None
    both = [seed.take(np.flatnonzero(~missing)) for seed in system.seeds]
    alone = [System(name, [replace(one, probabilities=one.alone[name]) for one in both]) for name in INPUTS]
    scores = _compared([System(system.name, both), *alone], bootstrap_over(both[0].rows))
    return dict(zip(("both", *INPUTS), scores, strict=True))


def _by_speaker(system: System) -> list[Summary]:
    """Weakest first."""
    places, speakers = defaultdict(list), []
    for index, speaker in enumerate(system.seeds[0].column("speaker")):
        if speaker:
            places[speaker].append(index)
    for speaker, own in places.items():
        labels, weights = system.seeds[0].labels[own], np.ones((1, len(own)))
        each = [Scorer(labels, seed.probabilities[own], seed.validate[own])(weights) for seed in system.seeds]
        speakers.append(
            {"speaker": speaker, "utterances": len(own), "validate_labels": int(labels.sum())}
            | {key: defined(sum(scores[key][0] for scores in each) / len(each)) for key in TITLES}
        )
    return sorted(speakers, key=lambda entry: entry["macro_f1"])


def _statistics(system: System) -> list[Statistic]:
    return [seed.scores for seed in system.seeds]
