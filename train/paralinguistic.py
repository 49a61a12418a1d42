"""Stage 2, section 2.2: continued pre-training by masked unit prediction."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import entropy
from torch import Tensor, nn

from valtiming.data_builders.schema import Row
from valtiming.encoders_valtiming import FRAME_SAMPLES
from valtiming.files import replacing
from valtiming.hearing_valtiming import Hearing
from valtiming.train.data.clips import ClipReader
from valtiming.train.data.dataset import IGNORED, Labeller
from valtiming.train.data.processes import on_main_process
from valtiming.train.data.units import fit_centroids, units_of
from valtiming.train.engine.backbones import freeze, load_encoder, mask_embedding
from valtiming.train.engine.trainer import EncoderModel, Job, StageTrainer


def span_mask(frames: int, start_probability: float, length: int, rng: np.random.Generator) -> np.ndarray:
    """Each frame starts a span of `length` with `start_probability`. There is always one span, or Eq. 8 is 0/0."""
    starts = rng.random(frames) < start_probability
    if not starts.any():
        starts[rng.integers(max(frames - length + 1, 1))] = True
    return np.convolve(starts, np.ones(length))[:frames] > 0


class MaskedUnitModel(EncoderModel):
    def __init__(self, encoder: Any, units: int, embedding: Tensor, smoothing: float = 0.0) -> None:
        super().__init__(encoder, smoothing)
        self.unit_head = nn.Linear(encoder.width, units)
        # It enters beneath the first layer, so training it would take a backward pass through frozen layers too.
        encoder.model.masked_spec_embed = nn.Parameter(embedding, requires_grad=not encoder.frozen_layers)
        self.config.apply_spec_augment = True  # else the backbone ignores the mask that it is given

    def forward(
        self, encoder_inputs: Mapping[str, Sequence[Tensor]], labels: Tensor, num_items_in_batch: Tensor | None = None
    ) -> dict[str, Tensor]:
        """`labels` are (batch, time): the unit of each frame to mask, and `IGNORED` for the others."""
        clips, masked = encoder_inputs["encoder"], labels != IGNORED
        masks = [mask[: self.encoder.frame_count(len(clip))] for mask, clip in zip(masked, clips, strict=True)]
        frames = [encoded["hidden_states"][-1] for encoded in self.encoder(clips, masked=masks)]
        logits = self.unit_head(nn.utils.rnn.pad_sequence(frames, batch_first=True))  # Eq. 7
        count = masked.sum() if num_items_in_batch is None else num_items_in_batch
        loss = self.cross_entropy(logits.mT, labels).sum() / count  # Eq. 8
        return {"loss": loss, "counts": torch.stack([(logits.argmax(-1) == labels).sum(1), masked.sum(1)], dim=1)}


class ParalinguisticTrainer(StageTrainer):
    metrics = ("loss", "unit_accuracy")
    caches_features = False  # masks change what every layer computes

    def __init__(self, job: Job) -> None:
        settings = job.settings
        encoder = load_encoder(settings.encoder.backbone, settings.encoder)
        freeze(encoder, settings.encoder.freeze_front_end, settings.encoder.frozen_layers)
        embedding = mask_embedding(settings.encoder.backbone, settings.encoder, encoder.width)
        model = MaskedUnitModel(encoder, settings.units, embedding, job.args.label_smoothing_factor)
        # Never trimmed: that could cut the faint laughs and sobs that this stage is there to learn.
        super().__init__(job, model, Hearing(settings.clips.window_seconds, False, encoder.block_samples))
        self._clips, path = ClipReader(job.cache, self.hearing), job.folder / "centroids.npy"
        if not on_main_process(path.exists):
            found = fit_centroids(job.rows["train"], self._clips, settings.units, settings.kmeans_frames, job.args.seed)
            on_main_process(partial(_save_array, path, found))
        self._centroids = np.load(path)

    def labeller(self, training: bool) -> Labeller:
        return partial(_masked_units, self._clips, self._centroids, self.job.settings)

    def scores(self, predictions: Any, labels: Any) -> dict[str, Any]:
        """`unit_entropy` is the loss of a model that knows only how common each unit is."""
        (right, masked), counts = predictions.sum(0), np.bincount(labels[labels != IGNORED])
        return {"unit_accuracy": float(right / masked), "unit_entropy": float(entropy(counts))}


def _masked_units(
    clips: ClipReader, centroids: np.ndarray, settings: Any, row: Row, rng: np.random.Generator
) -> dict[str, Any]:
    units = units_of(row, clips, centroids)
    if clips.hearing.block_samples:  # Whisper pads, and so has a frame or two more than the MFCCs
        units = units.take(np.arange(-(-len(clips(row)) // FRAME_SAMPLES)), mode="clip")
    mask = span_mask(len(units), settings.mask_start_probability, settings.mask_length, rng)
    return {"labels": np.where(mask, units, IGNORED)}


def _save_array(path: Path, array: np.ndarray) -> None:
    with replacing(path) as scratch:
        np.save(scratch, array)
