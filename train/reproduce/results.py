"""Each row's scores beside the paper's, as the plain data of tables.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from valtiming.train.data.corpora import Splits
from valtiming.train.evaluation import trivial
from valtiming.train.evaluation.predictions import Predictions, bootstrap_over, pooled
from valtiming.train.evaluation.prosody import prosody_baseline
from valtiming.train.evaluation.summary import Summary, scores_with_intervals
from valtiming.train.recipes.settings import Recipe
from valtiming.train.reproduce.rows import EXPERIMENTS, PROPOSED, SCORES, TABLES

Results = dict[str, Any]


@dataclass(frozen=True)
class Outcome:
    """A row's answers on the test rows, or the reason that it has none."""

    predictions: Predictions | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    reason: str | None = None

    @cached_property
    def scores(self) -> Summary | None:
        return scores_with_intervals(self.predictions) if self.predictions else None


def gather(outcomes: Mapping[str, Outcome], recipe: Recipe, folds: Sequence[Splits]) -> Results:
    """Scores are fractions, the paper's too."""
    test = [row for splits in folds for row in splits["test"]]
    bootstrap, proposed = bootstrap_over(test), outcomes[PROPOSED].predictions
    rows = {}
    for name, outcome in outcomes.items():
        rows[name] = {
            "model": None,
            **outcome.details,
            "scores": outcome.scores,
            "reason": outcome.reason,
            "paper": {key: round(value / 100, 4) for key, value in zip(SCORES, EXPERIMENTS[name][1], strict=True)},
            "against_proposed": None,
        }
        if proposed and outcome.predictions and name != PROPOSED:
            tests = bootstrap.paired_test(outcome.predictions.scores, proposed.scores)
            rows[name]["against_proposed"] = {key: tests[key] for key in SCORES}

    statistics = {"always": trivial.trivial_baselines(test)["always"]}
    learners = trivial.duration_baseline, trivial.who_speaks_baseline, prosody_baseline
    for name, baseline in zip(("duration", "who_speaks", "prosody"), learners, strict=True):
        parts = [baseline(splits["test"], splits["train"]) for splits in folds]
        if all(parts):
            statistics[name] = pooled(name, list(filter(None, parts))).scores
    estimates = {name: bootstrap.estimate(statistic) for name, statistic in statistics.items()}
    data = recipe.timing.data
    return {
        "data": {
            **data.model_dump(include={"corpus", "label_column", "split_by"}),
            "folds": recipe.folds,
            "seed": recipe.seed,
            "utterances": len(test),
            "validate_labels": sum(row.label for row in test),
            "resampled": {"unit": bootstrap.unit, "count": bootstrap.count},
        },
        "tables": {
            str(number): {
                "title": title,
                "rows": [{"row": name, "label": labels[name], **rows[name]} for name in labels],
            }
            for number, (title, labels) in TABLES.items()
        },
        "baselines": {name: {**values, "intervals": intervals} for name, (values, intervals) in estimates.items()},
    }
