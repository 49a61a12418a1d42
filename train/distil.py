"""Stage 4: teach a compact one-branch model from the labels and, if it has one, a teacher's soft scores."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit

from valtiming.errors import ValTimingError
from valtiming.hub.export import DisagreementError, add_onnx
from valtiming.hub.rounding import round_weights
from valtiming.inference import store
from valtiming.modeling_valtiming import ValTimingModel
from valtiming.train.data.clips import Example
from valtiming.train.data.reading import Target
from valtiming.train.engine.backbones import freeze, frozen_depth, load_encoder
from valtiming.train.engine.deciding import DecidingTrainer
from valtiming.train.engine.emotion_head import decide_by_emotion
from valtiming.train.engine.teacher import ask_teacher
from valtiming.train.engine.trainer import Job
from valtiming.train.recipes.settings import DistilStage

logger = logging.getLogger(__name__)


class DistilTrainer(DecidingTrainer):
    def __init__(self, job: Job) -> None:
        settings: DistilStage = job.settings
        encoder = load_encoder(settings.encoder.backbone, settings.encoder)
        freeze(encoder, settings.encoder.freeze_front_end, settings.encoder.frozen_layers)
        student = ValTimingModel.from_encoders(
            {"compact": encoder},
            settings.encoder.pooling,
            projection_size=settings.projection_size,
            dropout=settings.dropout,
            **({"emotion_size": settings.projection_size} if settings.emotion_rates else {}),
        )
        self._frozen = frozen_depth(encoder) == len(encoder.layers)
        if self._frozen:
            round_weights(student)
        source = settings.teacher or job.inputs.get("timing")
        teacher = store.find_model(source) if source else None
        super().__init__(job, student, teacher)
        if teacher and not settings.label_meaning and settings.teacher and settings.data.label_column == "label":
            student.config.label_meaning = store.read_config(teacher)["label_meaning"]
        taught = [example for example in self.examples["train"] if teacher and not example.row.extra]
        answers = ask_teacher(teacher, [e.row for e in taught], job.cache, self.machine) if teacher else []
        pairs = zip(taught, answers, strict=True)
        self._soft = {example.key: float(expit(answer[0] / settings.temperature)) for example, answer in pairs}

    def targets(self, examples: Sequence[Example], rng: np.random.Generator | None) -> list[Target]:
        """Cross-entropy is linear in its target, so mixing the label and the soft score mixes their losses."""
        targets = super().targets(examples, rng)
        for example, target in zip(examples, targets, strict=True):
            if rng and example.key in self._soft:
                share = 1.0 if example.row.label is None else self.job.settings.soft_weight
                target["target"] += share * (self._soft[example.key] - target["target"])
        return targets

    def finish(self) -> None:
        """A compact model runs in int8, so it is calibrated and scored with the weights that it will have there."""
        if not self._frozen:
            round_weights(self.model.detector)
        super().finish()

    def fit(self) -> None:
        if self.job.settings.emotion_rates:  # the labels then serve only to calibrate
            self.finish()
        else:
            super().fit()

    def learn_emotions(self) -> torch.Tensor | None:
        features, rates = super().learn_emotions(), self.job.settings.emotion_rates
        if rates and features is None:
            raise ValTimingError("distil.emotion_rates needs training rows with an emotion")
        if rates and features is not None:
            decide_by_emotion(self.model.detector, features, rates)
        return features

    def save(self, folder: Path) -> None:
        super().save(folder)
        examples = self.examples["validation"]
        try:
            add_onnx(folder, [self.job.cache.read(example.key) for example in examples[:: len(examples) // 64 + 1]])
        except DisagreementError as error:  # the weights are good, and must not be lost
            logger.warning("distil: %s, so the model will run on torch.", error)
