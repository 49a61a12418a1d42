"""The scores as an `evaluate` metric. It stands apart because importing `evaluate` takes seconds."""

from typing import Any

import datasets
import evaluate

from valtiming.train.evaluation.metrics import Scores, timing_scores


class TimingMetric(evaluate.Metric):
    """`TimingMetric().compute(predictions=probabilities, references=labels, threshold=0.5)`; needs no network."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"keep_in_memory": True, **kwargs})

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Validation timing: precision, recall, F1 by class, macro-F1, ranking and calibration.",
            citation="",
            inputs_description="predictions: probabilities of validate; references: 0 or 1; threshold: 0.5",
            features=datasets.Features(
                {"predictions": datasets.Value("float64"), "references": datasets.Value("int64")}
            ),
        )

    def _compute(self, predictions: list[float], references: list[int], threshold: float = 0.5) -> Scores:
        return timing_scores(references, predictions, threshold)
