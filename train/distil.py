"""Stage 4: teach a compact one-branch model from a trained teacher's soft scores, and the labels."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit
from tqdm import tqdm

from valtiming.audio.hearing import Hearing
from valtiming.hub.export import DisagreementError, add_onnx
from valtiming.hub.onnx_graph import round_weights
from valtiming.inference import store
from valtiming.inference.backends import load_torch_model
from valtiming.modeling_valtiming import ValTimingModel
from valtiming.train.data.cache import key_of
from valtiming.train.data.clips import Example, prepare
from valtiming.train.engine.backbones import freeze, load_encoder
from valtiming.train.engine.deciding import DecidingTrainer
from valtiming.train.engine.features import Features
from valtiming.train.engine.trainer import Job, Target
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
        )
        super().__init__(job, student)
        teacher = store.find_model(settings.teacher or job.inputs["timing"])
        if not settings.label_meaning and settings.teacher and settings.data.label_column == "label":
            student.config.label_meaning = store.read_config(teacher)["label_meaning"]
        with job.args.main_process_first(local=False):
            self._soft = self._ask(teacher, [example for example in self.examples["train"] if not example.row.extra])

    def targets(self, examples: Sequence[Example], rng: np.random.Generator | None) -> list[Target]:
        """Cross-entropy is linear in its target, so mixing the label and the soft score mixes their losses."""
        targets = super().targets(examples, rng)
        for example, target in zip(examples, targets, strict=True):
            if rng and not example.row.extra:
                share = 1.0 if example.row.label is None else self.job.settings.soft_weight
                target["target"] += share * (self._soft[example.key] - target["target"])
        return targets

    def finish(self) -> None:
        """A compact model runs in int8, so it is calibrated and scored with the weights that it will have there."""
        round_weights(self.model.detector)
        self.features = Features(self.model.encoders, [0], self.job.cache)  # what was kept is of the old weights
        super().finish()

    def save(self, folder: Path) -> None:
        super().save(folder)
        examples = self.examples["validation"]
        try:
            add_onnx(folder, [self.job.cache.read(example.key) for example in examples[:: len(examples) // 64 + 1]])
        except DisagreementError as error:  # the weights are good, and must not be lost
            logger.warning("distil: %s, so the model will run on torch.", error)

    def _ask(self, folder: Path, examples: Sequence[Example]) -> dict[str, float]:
        """The teacher's softened score of each clean clip, cropped as the teacher was trained to hear it."""
        cache, digest = self.job.cache, store.digest(folder)
        teacher = load_torch_model(folder).eval().to(self.args.device)
        config = teacher.config
        hearing = Hearing.of(config.to_dict())
        depths = [len(encoder.layers) for encoder in teacher.encoders]
        features = Features(teacher.encoders, depths, cache, config.shared_front_end)

        @torch.no_grad()
        def margin(heard: Example) -> np.ndarray:
            return teacher.classify(features.of(heard)).diff()[0].cpu().numpy()

        soft = {}
        heard = prepare([example.row for example in examples], hearing, cache)
        for example, clip in zip(tqdm(examples, "teacher", leave=False, disable=None), heard, strict=True):
            log_odds = cache.get(key_of(clip.key, digest), partial(margin, clip)).item()
            soft[example.key] = float(expit(log_odds / self.job.settings.temperature))
        return soft
