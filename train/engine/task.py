"""What a stage's Trainer trains: a model together with its loss."""

from typing import Any, Self

from torch import Tensor, nn
from torch.nn import functional as F

from valtiming.encoders_valtiming import Encoder, Frames
from valtiming.train.engine.backbones import frozen_depth
from valtiming.train.engine.features import Inputs, past_front_end


class Task(nn.Module):
    """`loss` returns this part of a step's loss, and a row of outputs for each clip."""

    shared_front_end = False
    label_smoothing = 0.0

    def __init__(self) -> None:
        super().__init__()
        self.register_load_state_dict_post_hook(_miss_only_trained_weights)

    @property
    def encoders(self) -> list[Encoder]:
        raise NotImplementedError

    def loss(self, frames: list[Frames], *args: Any, **target: Any) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def trained_weights(self) -> dict[str, Tensor]:
        """All that a checkpoint holds."""
        return {name: value.detach() for name, value in self.named_parameters() if value.requires_grad}

    def cross_entropy(self, logits: Tensor, target: Tensor) -> Tensor:
        """Not reduced: each clip or frame has a weight of its own."""
        return F.cross_entropy(logits, target, reduction="none", label_smoothing=self.label_smoothing * self.training)

    def forward(self, inputs: list[Inputs], target: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        frames = [past_front_end(encoder, part) for encoder, part in zip(self.encoders, inputs, strict=True)]
        return self.loss(frames, **target)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for encoder in self.encoders:  # what is frozen takes no dropout, and so gives the same output every epoch
            for module in encoder.below(frozen_depth(encoder) or 0):
                module.eval()
        return self

    def activation_checkpointing_enable(self, **options: Any) -> None:
        for encoder in self.encoders:
            encoder.model.activation_checkpointing_enable(**options)

    def gradient_checkpointing_enable(self, **options: Any) -> None:
        """Its name in earlier versions of transformers."""
        for encoder in self.encoders:
            encoder.model.gradient_checkpointing_enable(**options)


def _miss_only_trained_weights(task: Task, report: Any) -> None:
    trained = task.trained_weights()
    report.missing_keys[:] = [name for name in report.missing_keys if name in trained]
