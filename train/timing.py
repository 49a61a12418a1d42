"""Stage 3, section 2.3: fuse the encoders, and fine-tune them to time validation."""

import re

import torch
from torch import nn

from valtiming.encoders_valtiming import Encoder
from valtiming.errors import ValTimingError
from valtiming.inference import store
from valtiming.inference.backends import load_torch_model
from valtiming.modeling_valtiming import ValTimingModel
from valtiming.train.engine.backbones import add_lora, freeze, load_encoder
from valtiming.train.engine.deciding import DecidingTrainer
from valtiming.train.engine.features import front_end_key
from valtiming.train.engine.trainer import Job
from valtiming.train.recipes.settings import BranchSettings, TimingStage


class TimingTrainer(DecidingTrainer):
    def __init__(self, job: Job) -> None:
        settings: TimingStage = job.settings
        earlier = store.find_model(settings.init_from) if settings.init_from else None
        model = load_torch_model(earlier) if earlier else _assemble(job)
        model.share_layers(0)  # until it is known which stay frozen
        self._adapters = []
        for name, branch in model.branches.items():
            encoder, strategy = branch.encoder, (settings.branches.get(name) or BranchSettings()).strategy
            depth = (
                len(encoder.layers)
                if strategy == "frozen"
                else min(settings.encoder.frozen_layers, len(encoder.layers))
            )
            freeze(encoder, settings.encoder.freeze_front_end or model.config.shared_front_end, depth)
            if strategy == "lora":
                self._adapters.append(add_lora(encoder, settings.lora, depth))
        if model.config.shared_front_end:
            first, *others = model.encoders
            model.share_layers(min(_layers_in_common(first, other) for other in others))
        super().__init__(job, model, earlier)

    def finish(self) -> None:
        for adapter in self._adapters:
            adapter.merge_and_unload()
        super().finish()


def _assemble(job: Job) -> ValTimingModel:
    settings: TimingStage = job.settings
    encoders = {name: load_encoder(source, settings.encoder) for name, source in job.sources.items()}
    if len({encoder.block_samples for encoder in encoders.values()}) > 1:
        raise ValTimingError("timing: a Whisper branch cannot be fused with one of another kind")
    return ValTimingModel.from_encoders(
        encoders,
        settings.encoder.pooling,
        shared_front_end=settings.encoder.freeze_front_end and _same_front_end(list(encoders.values())),
        fusion=settings.fusion,
        projection_size=settings.projection_size,
        dropout=settings.dropout,
    )


def _layers_in_common(first: Encoder, other: Encoder) -> int:
    """How many layers, with all beneath them, are frozen and the very same in both."""
    if _architecture(first) != _architecture(other):
        return 0
    last = len(first.layers)
    same = list(map(_frozen_and_equal, first.below(last), other.below(last)))
    depths = range(last + 1) if first.resumable else (0, last)
    return max(depth for depth in depths if all(same[: len(first.below(depth))]))


def _frozen_and_equal(one: nn.Module, two: nn.Module) -> bool:
    if any(parameter.requires_grad for parameter in (*one.parameters(), *two.parameters())):
        return False
    return all(map(torch.equal, one.state_dict().values(), two.state_dict().values()))


def _architecture(encoder: Encoder) -> dict[str, object]:
    """Less the settings that matter only in training."""
    described = encoder.describe()
    config = {key: value for key, value in described["encoder"].items() if not re.search("drop|mask", key)}
    return described | {"encoder": config}


def _same_front_end(encoders: list[Encoder]) -> bool:
    return len(encoders) > 1 and len(set(map(front_end_key, encoders))) == 1
