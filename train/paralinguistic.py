"""Stage 2, section 2.2: continued pre-training by masked unit prediction."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import entropy
from torch import Tensor, nn

from valtiming.encoders_valtiming import Encoder, Frames, Masking
from valtiming.files import replacing
from valtiming.train.data.clips import Example
from valtiming.train.data.reading import Target
from valtiming.train.data.units import fit_centroids, sample_frames, units_of
from valtiming.train.engine.backbones import freeze, frozen_depth, hearing_of, load_encoder, mask_embedding
from valtiming.train.engine.task import Task
from valtiming.train.engine.trainer import Job, StageTrainer


def span_mask(frames: int, start_probability: float, length: int, rng: np.random.Generator) -> np.ndarray:
    """Each frame starts a span of `length` with `start_probability`. There is always one span, or Eq. 8 is 0/0."""
    starts = rng.random(frames) < start_probability
    if not starts.any():
        starts[rng.integers(max(frames - length + 1, 1))] = True
    return np.convolve(starts, np.ones(length))[:frames] > 0


class MaskedUnitTask(Task):
    def __init__(self, encoder: Encoder, units: int, embedding: Tensor) -> None:
        super().__init__()
        self.encoder = encoder
        self.unit_head = nn.Linear(encoder.width, units)
        # It enters beneath the first layer, so training it would take a backward pass through frozen layers too.
        self.mask_embedding = nn.Parameter(embedding, requires_grad=not frozen_depth(encoder))

    @property
    def encoders(self) -> list[Encoder]:
        return [self.encoder]

    def loss(  # type: ignore[override]
        self, frames: list[Frames], units: Tensor, masked: Tensor, weight: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`masked` is False on padding, and `weight` is 1 / |A| for the whole step."""
        hidden = self.encoder.advance(frames[0], masking=Masking(masked, self.mask_embedding)).values
        logits = self.unit_head(hidden)  # Eq. 7
        loss = (weight[:, None] * masked * self.cross_entropy(logits.mT, units)).sum()  # Eq. 8
        right = (logits.argmax(-1) == units) & masked
        return loss, torch.stack([right.sum(1), masked.sum(1)], dim=1)


class ParalinguisticTrainer(StageTrainer):
    metrics = ("loss", "unit_accuracy")

    def __init__(self, job: Job) -> None:
        settings = job.settings
        encoder = load_encoder(settings.encoder.backbone, settings.encoder)
        freeze(encoder, settings.encoder.freeze_front_end, settings.encoder.frozen_layers)
        embedding = mask_embedding(settings.encoder.backbone, settings.encoder, encoder.width)
        # Never trimmed: the VAD would cut the laughs and sobs that this stage is there to learn.
        hearing = hearing_of(encoder, settings.clips.model_copy(update={"trim": False}))
        depth = None if frozen_depth(encoder) is None else 0  # masks change what every layer computes
        super().__init__(job, MaskedUnitTask(encoder, settings.units, embedding), hearing, [depth])
        path = job.folder / "centroids.npy"
        if not self.machine.on_first(path.exists):
            train, seed = self.examples["train"], job.args.seed
            sample = sample_frames(train, job.cache, settings.kmeans_frames, seed, self.machine.each)
            self.machine.on_first(lambda: _save_array(path, fit_centroids(sample, settings.units, seed)))
        self._centroids = np.load(path)
        self._units_by_key: dict[str, np.ndarray] = {}

    def get_ready(self, examples: Sequence[Example]) -> None:
        super().get_ready(examples)
        if new := [example for example in examples if example.key not in self._units_by_key]:
            units = self.machine.each(partial(units_of, self.job.cache, self._centroids), new, "units")
            self._units_by_key.update(zip((example.key for example in new), units, strict=True))

    def targets(self, examples: Sequence[Example], rng: np.random.Generator | None) -> list[Target]:
        settings, rng = self.job.settings, rng or np.random.default_rng(0)
        units = [self._units(example) for example in examples]
        masks = [span_mask(len(clip), settings.mask_start_probability, settings.mask_length, rng) for clip in units]
        weight = 1 / sum(int(mask.sum()) for mask in masks)
        return [{"units": clip, "masked": mask, "weight": weight} for clip, mask in zip(units, masks, strict=True)]

    def scores(self, examples: Sequence[Example], outputs: np.ndarray) -> dict[str, Any]:
        """`unit_entropy` is the loss of a model that knows only how common each unit is."""
        counts = sum(np.bincount(self._units(example), minlength=len(self._centroids)) for example in examples)
        right, masked = outputs.sum(0)
        return {"unit_accuracy": float(right / masked), "unit_entropy": float(entropy(counts))}

    def _units(self, example: Example) -> np.ndarray:
        """One for each of the encoder's frames. Whisper pads, and so has a frame or two more than the MFCCs."""
        units = self._units_by_key.get(example.key)
        if units is None:  # a worker has read ahead, past the run's last step
            units = units_of(self.job.cache, self._centroids, example)
        return units.take(np.arange(self.model.encoder.frame_count(example.samples)), mode="clip").astype(np.int64)


def _save_array(path: Path, array: np.ndarray) -> None:
    with replacing(path) as scratch:
        np.save(scratch, array)
