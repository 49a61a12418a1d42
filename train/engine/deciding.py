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
from tqdm import tqdm

from valtiming.data_builders.schema import EMOTIONS, column
from valtiming.encoders_valtiming import Encoder, Frames
from valtiming.inference import store
from valtiming.inference.backends import TorchBackend
from valtiming.inference.detector import Detector
from valtiming.modeling_valtiming import ValTimingModel
from valtiming.quiet import quiet_transformers
from valtiming.train.data.balance import class_weights, downsample
from valtiming.train.data.clips import Example, prepare
from valtiming.train.data.corpora import sample
from valtiming.train.engine.backbones import hearing_of
from valtiming.train.engine.emotion_head import calibrate_head, fit_head
from valtiming.train.engine.features import past_front_end
from valtiming.train.engine.teacher import ask_teacher
from valtiming.train.engine.trainer import Job, StageTrainer, Target, Task
from valtiming.train.evaluation.calibration import fit_calibration, pick_threshold
from valtiming.train.evaluation.emotions import accuracies
from valtiming.train.evaluation.events import pick_event_threshold
from valtiming.train.evaluation.hub_metric import TimingMetric

_EMOTION_CLIPS = 4000  # of each split: more would lengthen a run, and hardly improve so small a head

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
        """`target` is the probability of "validate": a label, or in distillation a soft score. Outputs are log-odds."""
        logits = self.detector.read(self.detector.sums(frames)).logits
        losses = self.cross_entropy(logits, torch.stack([1 - target, target], dim=1))
        return (weight * losses).sum(), logits[:, 1] - logits[:, 0]


class DecidingTrainer(StageTrainer):
    metrics = ("macro_f1", "v_f1", "v_precision", "nv_f1", "roc_auc", "average_precision", "loss")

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
        self._metric = TimingMetric()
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
        labels = [example.row.label for example in examples]
        return self._metric.compute(predictions=expit(outputs), references=labels, threshold=self._config.threshold)

    def predictions(self, examples: Sequence[Example], outputs: np.ndarray) -> dict[str, Any]:
        return {
            "label": [example.row.label for example in examples],
            "probability": expit(outputs).tolist(),
            "threshold": [self._config.threshold] * len(examples),
        }

    def finish(self) -> None:
        self.learn_emotions()
        self._calibrate()

    def learn_emotions(self) -> Tensor | None:
        """Fit the emotion head, and return the pooled features that it learned from; `None` with no emotion data."""
        model, settings = self.model.detector.eval(), self.job.settings
        examples, targets = self._emotion_examples("train")
        if len({int(target.argmax()) for target in targets}) < 2 and not (self.teacher and targets):
            return None
        rng = np.random.default_rng(self.args.seed)
        copies = [self._pooled(examples, rng if copy else None) for copy in range(1 + (settings.emotion_copies or 0))]
        torch.manual_seed(self.args.seed)
        fit_head(model, torch.stack(copies), torch.stack(targets))
        examples, targets = self._emotion_examples("validation")
        if examples:
            features = self._pooled(examples)
            calibrate_head(model.emotion_head, features, torch.stack(targets))
            labelled = [index for index, example in enumerate(examples) if example.row.emotion is not None]
            if labelled:
                named = model.emotion_head(features[labelled]).argmax(1).cpu().numpy()
                truth = column((examples[index].row for index in labelled), "emotion")
                self.findings["emotion_head"] = accuracies(truth, named)
        return torch.cat(copies)

    def _emotion_examples(self, split: str) -> tuple[list[Example], list[Tensor]]:
        """Clips whose emotion a label or the teacher gives, each with its probabilities."""
        teaches = self.teacher and store.read_config(self.teacher).get("emotions")
        rows = [*self.job.emotion_rows.get(split, []), *self._own_rows[split]]
        by_place = {(row.audio, row.channel, row.start, row.end): row for row in reversed(rows)}
        rows = [row for row in by_place.values() if row.emotion is not None or (teaches and not row.extra)]
        rows = sample(rows, _EMOTION_CLIPS, self.args.seed)
        unnamed = [row for row in rows if row.emotion is None]
        taught = iter(
            ask_teacher(self.teacher, unnamed, self.job.cache, self.args.device) if self.teacher and unnamed else ()
        )
        chances = (next(taught)[1:] if row.emotion is None else np.eye(len(EMOTIONS))[row.emotion] for row in rows)
        targets = [torch.tensor(chance, dtype=torch.float32, device=self.args.device) for chance in chances]
        return prepare(rows, self.hearing, self.job.cache), targets

    @torch.no_grad()
    def _pooled(self, examples: Sequence[Example], rng: np.random.Generator | None = None) -> Tensor:
        """With `rng`, of augmented clips."""
        model, pooled = self.model.detector, []
        for example in tqdm(examples, "emotions", leave=False, disable=None):
            clips = self.features.of(example, self.altered(example, rng) if rng else None)
            frames = list(map(past_front_end, model.encoders, clips))
            pooled.append(torch.cat(model.pool(model.sums(frames)), dim=1))
        return torch.cat(pooled).float()

    def _calibrate(self) -> None:
        """Calibrate, and choose the threshold, on the validation split."""
        settings, config, rows = self.job.settings, self._config, self.job.rows["validation"]
        labels = column(rows, "label")
        if settings.calibrate or settings.threshold == "auto":
            margins = self.infer(self.examples["validation"])[1].astype(float)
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
            self.model.detector.save_pretrained(folder)


def _meaning(label_column: str) -> str:
    if label_column.lower() == "label":
        return '"Validate" means that the training corpus labelled such an utterance as calling for validation.'
    return f'"Validate" means what the column "{label_column}" marked in the training corpus.'
