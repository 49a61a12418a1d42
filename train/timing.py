"""Stage 3, section 2.3: fuse the encoders, and fine-tune them to time validation."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch.nn import functional as F

from valtiming.data_builders.schema import Row, column
from valtiming.hub.export import DisagreementError, add_onnx
from valtiming.hub.rounding import round_weights
from valtiming.inference import store
from valtiming.inference.backends import TorchBackend, load_torch_model
from valtiming.inference.detector import Detector
from valtiming.modeling_valtiming import ValTimingModel
from valtiming.quiet import quiet_transformers
from valtiming.train.data.balance import class_weights, downsample
from valtiming.train.data.clips import clip_key
from valtiming.train.data.dataset import Labeller
from valtiming.train.engine.backbones import add_lora, freeze, load_encoder, without_adapters
from valtiming.train.engine.emotion_head import add_emotion_head
from valtiming.train.engine.trainer import Job, StageTrainer
from valtiming.train.evaluation.calibration import fit_calibration, pick_threshold
from valtiming.train.evaluation.events import pick_event_threshold
from valtiming.train.evaluation.metrics import timing_scores

logger = logging.getLogger(__name__)


class TimingTrainer(StageTrainer):
    """Trains a `ValTimingModel` under cross-entropy, then calibrates it and gives it a threshold."""

    metrics = ("macro_f1", "v_f1", "v_precision", "nv_f1", "roc_auc", "average_precision", "loss")

    def __init__(self, job: Job) -> None:
        settings, rows = job.settings, job.rows["train"]
        earlier = store.find_model(settings.init_from) if settings.init_from else None
        self.teacher = earlier  # it names the emotions that no label does
        self.soft_labels: dict[str, float] = {}  # by `clip_key`: the probability of "validate" to learn
        model = _assemble(job, load_torch_model(earlier) if earlier else None)
        model.emotion_head = None  # fitted anew, once the encoders are final
        model.config.update(
            {
                "threshold": 0.5,
                "calibration_scale": 1.0,
                "calibration_bias": 0.0,
                "calibration_alone": None,
                "emotions": None,
            }
            | settings.clips.model_dump()
            | {"label_meaning": settings.label_meaning or _meaning(settings.data.label_column)}
        )
        model.config.block_samples = model.hearing.block_samples
        self._adapters = _apply_strategies(model, settings)
        self._frozen = all(encoder.frozen_layers == encoder.depth for encoder in model.encoders.values())
        if settings.onnx and self._frozen:
            round_weights(model)
        if settings.balance == "downsample":
            rows = downsample(rows, job.args.seed, settings.downsample_to)
        super().__init__(job, model, model.hearing, rows)
        if new := [name for name in job.sources if settings.encoder_of(name).standardize]:
            self.standardize({name: model.branches[name].pooling for name in new})

    def labeller(self, training: bool) -> Labeller:
        labels = [row.label for row in self.job.rows["train"] if row.label is not None]
        weights = class_weights(labels, 2) if self.job.settings.balance == "weights" else [1.0, 1.0]
        return partial(
            _labels, weights, *((self.args.label_smoothing_factor, self.soft_labels) if training else (0, {}))
        )

    def scores(self, predictions: Any, labels: Any) -> dict[str, Any]:
        return timing_scores(labels, expit(_log_odds(predictions)), self.model.config.threshold)

    def columns(self, rows: Sequence[Row], predictions: Any) -> dict[str, Any]:
        return {
            "label": column(rows, "label"),
            "probability": expit(_log_odds(predictions)).tolist(),
            "threshold": [self.model.config.threshold] * len(rows),
        }

    def finish(self) -> None:
        """A model with an ONNX file runs in int8, so it is calibrated with the weights that it will have there."""
        while self._adapters:
            self._adapters.pop().merge_and_unload()
        if self.job.settings.onnx and not self._frozen:
            round_weights(self.model)
        self.model.eval()
        self.features = self.feature_cache(final=True)
        if scores := add_emotion_head(self, self.teacher):
            self.findings["emotion_head"] = scores
        self._calibrate()

    def save(self, folder: Path) -> None:
        with quiet_transformers():
            without_adapters(self.model).save_pretrained(folder)
        if self.job.settings.onnx:
            rows = self.job.rows["validation"]
            rows = rows[:: len(rows) // 64 + 1]
            clips = [self.job.cache.read(clip_key(row)) for row in rows if row.audio and self.model.audio_encoders]
            try:
                add_onnx(folder, clips, [row.text for row in rows if row.text])
            except DisagreementError as error:  # the weights are good, and must not be lost
                logger.warning("%s: %s, so the model will run on torch.", self.job.name, error)

    def _margins(self, rows: Sequence[Row]) -> np.ndarray:
        return _log_odds(self.features.map(lambda sums: self.model.classify(sums).logits, rows).cpu().numpy())

    def _calibrate(self) -> None:
        """Calibrate, also for each input alone, and choose the threshold, on the validation split."""
        settings, config, rows = self.job.settings, self.model.config, self.job.rows["validation"]
        if settings.calibrate:
            both = [row for row in rows if row.audio and row.text]
            alone = {
                "voice": [replace(row, text=None) for row in rows if row.audio],
                "words": [replace(row, audio=None) for row in rows if row.text],
            }
            if not (self.model.text_encoder and self.model.audio_encoders):
                both, alone = [], {}
            fits = {
                name: list(fit_calibration(self._margins(part), column(part, "label")))
                for name, part in {"": both if _has_both_labels(both) else rows, **alone}.items()
                if _has_both_labels(part)
            }
            (config.calibration_scale, config.calibration_bias), config.calibration_alone = fits.pop(""), fits or None
        if settings.threshold != "auto":
            config.threshold = settings.threshold
            return
        detector = Detector(TorchBackend(self.model), config.to_dict(), self.job.name)
        labels, probabilities = column(rows, "label"), expit(self._margins(rows))
        others = [*self.job.rows["train"], *self.job.rows.get("test", [])]
        on_events = pick_event_threshold(detector, rows, settings.target_precision, others=others)
        threshold = on_events or pick_threshold(labels, probabilities, settings.target_precision)
        config.threshold = float(threshold.value)
        if not threshold.reached:
            logger.warning(
                "%s: no threshold reaches a precision of %g on the validation split; %.3f comes closest.",
                *(self.job.name, settings.target_precision, config.threshold),
            )


def _assemble(job: Job, earlier: ValTimingModel | None) -> ValTimingModel:
    """A new model; or the `earlier` one, with any branches that it lacks."""
    settings = job.settings
    if earlier and not job.sources:
        return earlier
    encoders = {name: load_encoder(source, settings.encoder_of(name)) for name, source in job.sources.items()}
    if earlier:
        earlier.share(False, 0)
    size = earlier.config.projection_size if earlier else settings.projection_size
    options = {"fusion": settings.fusion, "projection_size": size, "dropout": settings.dropout}
    model = ValTimingModel.from_encoders((earlier.encoders if earlier else {}) | encoders, **options)
    if earlier:
        model.branches.update(earlier.branches)
        if earlier.config.fusion == settings.fusion == "concat":  # so that it begins with the answers that it gave
            state = earlier.classifier.state_dict()
            model.classifier.load_state_dict(state | {"weight": F.pad(state["weight"], (0, size * len(encoders)))})
    return model


def _apply_strategies(model: ValTimingModel, settings: Any) -> list[Any]:
    """Freeze or adapt each encoder (section 4.4), and return the adapters. Equal frozen weights are stored once."""
    model.share(False, 0)
    adapters = []
    for name, encoder in model.encoders.items():
        own = settings.encoder_of(name)
        layers = encoder.depth if settings.strategy(name) == "frozen" else own.frozen_layers
        freeze(encoder, own.freeze_front_end, min(layers, encoder.depth))
        if settings.strategy(name) == "lora":
            adapters.append(add_lora(encoder, settings.lora))
    first, *others = (model.audio_encoders or model.encoders).values()
    theirs = [dict(encoder.model.named_parameters()) for encoder in others if encoder.depth == first.depth]
    if others and len(theirs) == len(others):
        differing = {
            name.rpartition(".")[0]
            for name, weight in first.model.named_parameters()
            if not all(name in other and _frozen_and_equal(weight, other[name]) for other in theirs)
        }
        layers = max(depth for depth in range(first.depth + 1) if not differing & first.below(depth).keys())
        front_end = not any(name.startswith("feature_extractor.") for name in differing)
        model.share(front_end and hasattr(first.model, "feature_extractor"), layers)
    return adapters


def _frozen_and_equal(one: torch.Tensor, two: torch.Tensor) -> bool:
    return not (one.requires_grad or two.requires_grad) and torch.equal(one, two)


def _labels(
    weights: Sequence[float], smoothing: float, soft: Mapping[str, float], row: Row, _: np.random.Generator
) -> dict[str, Any]:
    """Each clip is weighted and a plain mean taken: a weighted mean would cancel the weights in a small batch."""
    chance = soft.get(clip_key(row), row.label) if soft and row.audio else row.label
    if chance is None:
        return {}
    label, smoothed = round(chance) if row.label is None else row.label, chance + smoothing * (0.5 - chance)
    weight = 1.0 if row.label is None else weights[label]
    return {"labels": label, "targets": [weight * (1 - smoothed), weight * smoothed]}


def _has_both_labels(rows: Sequence[Row]) -> bool:
    return {0, 1} <= set(column(rows, "label"))


def _log_odds(logits: np.ndarray) -> np.ndarray:
    return (logits[:, 1] - logits[:, 0]).astype(np.float64)


def _meaning(label_column: str) -> str:
    if label_column.lower() == "label":
        return '"Validate" means that the training corpus labelled such an utterance as calling for validation.'
    return f'"Validate" means what the column "{label_column}" marked in the training corpus.'
