"""What the timing and distil stages share: a `ValTimingModel` under cross-entropy, calibrated and given a threshold."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor

from valtiming.data_builders.schema import column
from valtiming.encoders_valtiming import Encoder, Frames
from valtiming.inference.backends import TorchBackend
from valtiming.inference.detector import Detector
from valtiming.modeling_valtiming import ValTimingModel
from valtiming.quiet import quiet_transformers
from valtiming.train.data.balance import class_weights, downsample
from valtiming.train.data.clips import Example
from valtiming.train.data.reading import Target
from valtiming.train.engine.backbones import hearing_of, without_adapters
from valtiming.train.engine.emotion_lessons import EmotionLessons
from valtiming.train.engine.task import Task
from valtiming.train.engine.trainer import Job, StageTrainer
from valtiming.train.evaluation.calibration import fit_calibration, pick_threshold
from valtiming.train.evaluation.events import pick_event_threshold
from valtiming.train.evaluation.metrics import timing_scores

logger = logging.getLogger(__name__)


class TimingTask(Task):
    def __init__(self, model: ValTimingModel) -> None:
        super().__init__()
        self.detector = model
        self.shared_front_end = model.config.shared_front_end

    @property
    def encoders(self) -> list[Encoder]:
        return self.detector.encoders

    def loss(self, frames: list[Frames], target: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """`target` is the probability of "validate": a label, or in distillation a soft score. Outputs are logits."""
        logits = self.detector.read(self.detector.sums(frames)).logits
        losses = self.cross_entropy(logits, torch.stack([1 - target, target], dim=1))
        return (weight * losses).sum(), logits


class DecidingTrainer(StageTrainer):
    metrics = ("macro_f1", "v_f1", "v_precision", "nv_f1", "roc_auc", "average_precision", "loss")
    label_column = "label"

    def __init__(self, job: Job, model: ValTimingModel, teacher: Path | None = None) -> None:
        """`teacher` is the model that this one learns from or began as. It names the emotions that no label does."""
        settings, self.teacher = job.settings, teacher
        model.emotion_head, model.config.emotions = None, None  # fitted anew, once the encoders are settled
        self._own_rows = job.rows
        self._not_validation = [*job.rows["train"], *job.rows.get("test", [])]
        if settings.balance == "downsample":
            kept = downsample(job.rows["train"], job.args.seed, getattr(settings, "downsample_to", None))
            job = replace(job, rows={**job.rows, "train": kept})
        labels = [row.label for row in job.rows["train"] if row.label is not None]
        self._weights = class_weights(labels, 2) if settings.balance == "weights" else [1.0, 1.0]
        hearing = hearing_of(model.encoders[0], settings.clips)
        self._config = model.config
        self._config.update(
            {
                "threshold": 0.5,
                "calibration_scale": 1.0,
                "calibration_bias": 0.0,
                "window_seconds": hearing.window_seconds,
                "trim": hearing.trim,
                "block_samples": hearing.block_samples,
                "label_meaning": settings.label_meaning or _meaning(settings.data.label_column),
            }
        )
        super().__init__(job, TimingTask(model), hearing)
        if settings.encoder.standardize and not getattr(settings, "init_from", None):
            self.standardize([branch.pooling for branch in model.branches.values()])

    def targets(self, examples: Sequence[Example], rng: np.random.Generator | None) -> list[Target]:
        labels = [example.row.label for example in examples]
        weights = [1.0 if label is None else self._weights[label] for label in labels]
        return [
            {"target": float(label or 0), "weight": weight / len(labels)}
            for label, weight in zip(labels, weights, strict=True)
        ]

    def scores(self, examples: Sequence[Example], outputs: np.ndarray) -> dict[str, Any]:
        labels = column((example.row for example in examples), "label")
        return timing_scores(labels, expit(margins_of(outputs)), self._config.threshold)

    def predictions(self, examples: Sequence[Example], outputs: np.ndarray) -> dict[str, Any]:
        return {
            "label": [example.row.label for example in examples],
            "probability": expit(margins_of(outputs)).tolist(),
            "threshold": [self._config.threshold] * len(examples),
        }

    def finish(self) -> None:
        self.settle()
        self.learn_emotions()
        self._calibrate()

    def learn_emotions(self) -> Tensor | None:
        """Fit the emotion head, and return the pooled features that it learned from; `None` with no emotion data."""
        lessons = EmotionLessons(self, self._own_rows, self.teacher)
        features = lessons.fit()
        if features is not None and (scores := lessons.calibrate()):
            self.findings["emotion_head"] = scores
        return features

    def _calibrate(self) -> None:
        """Calibrate, and choose the threshold, on the validation split."""
        settings, config, rows = self.job.settings, self._config, self.job.rows["validation"]
        labels = column(rows, "label")
        if settings.calibrate or settings.threshold == "auto":
            margins = margins_of(self.infer(self.examples["validation"])[1])
        if settings.calibrate:
            config.calibration_scale, config.calibration_bias = map(float, fit_calibration(margins, labels))
        if settings.threshold != "auto":
            config.threshold = settings.threshold
            return
        detector = Detector(TorchBackend(self.model.detector), config.to_dict(), self.job.name)
        probabilities = expit(config.calibration_scale * margins + config.calibration_bias)
        on_events = pick_event_threshold(detector, rows, settings.target_precision, others=self._not_validation)
        threshold = on_events or pick_threshold(labels, probabilities, settings.target_precision)
        config.threshold = float(threshold.value)
        if not threshold.reached:
            logger.warning(
                "%s: no threshold reaches a precision of %g on the validation split; %.3f comes closest.",
                *(self.job.name, settings.target_precision, config.threshold),
            )

    def save(self, folder: Path) -> None:
        with quiet_transformers():
            without_adapters(self.model.detector).save_pretrained(folder)


def margins_of(logits: np.ndarray) -> np.ndarray:
    """The log-odds of "validate"."""
    return (logits[:, 1] - logits[:, 0]).astype(np.float64)


def _meaning(label_column: str) -> str:
    if label_column.lower() == "label":
        return '"Validate" means that the training corpus labelled such an utterance as calling for validation.'
    return f'"Validate" means what the column "{label_column}" marked in the training corpus.'
