"""From an encoder's frames to one vector (Eq. 1). Hub remote code."""

import torch
from torch import Tensor, nn

KINDS = ("mean", "mean_std", "mean_std_recent")
_DECAY = 0.98  # of a frame's weight with each frame after it: to about a third in a second


def frame_sums(frames: Tensor, kind: str) -> Tensor:
    """(time, width) -> (3, width): the count, sum and sum of squares. Those of a clip's parts add up.

    "mean_std_recent" has two more rows: the total of weights that fade with age, and the sum under those weights.
    """
    frames = frames.float()
    total = frames.sum(0)
    rows = [torch.full_like(total, frames.shape[0]), total, frames.square().sum(0)]
    if kind == "mean_std_recent":
        ages = frames.shape[0] - 1 - torch.arange(frames.shape[0], device=frames.device)
        weights = (1 - _DECAY) * _DECAY ** ages[:, None].float()
        rows += [weights.sum(0).expand_as(total), (weights * frames).sum(0)]
    return torch.stack(rows)


def has_input(sums: Tensor) -> Tensor:
    """Which rows of a batch of `frame_sums` had any frame. A missing input has none."""
    return sums[:, 0, 0, 0] > 0


class Pooling(nn.Module):
    """The mean over frames (Eq. 1); optionally with the deviation and the ending, standardised, and of all layers."""

    center: Tensor
    scale: Tensor

    def __init__(self, kind: str, width: int, layers: int, layer_mix: bool | str) -> None:
        super().__init__()
        self.kind = kind
        layers, size = layers if layer_mix else 1, width * (1 + KINDS.index(kind))
        self.layer_weights = nn.Parameter(torch.zeros(layers)) if layer_mix is True else None
        self.width = size if layer_mix is True else layers * size
        self.register_buffer("center", torch.zeros(layers, size))
        self.register_buffer("scale", torch.ones(layers, size))

    def forward(self, sums: Tensor) -> Tensor:
        """(batch, layers, rows, width) `frame_sums` -> (batch, self.width)"""
        pooled = (self._moments(sums) - self.center) / self.scale
        if self.layer_weights is None:
            return pooled.flatten(1) / pooled.shape[1]  # so that a learning rate suits any number of layers
        return (self.layer_weights.softmax(0)[:, None] * pooled).sum(1)

    def standardize(self, sums: Tensor) -> None:
        """Give these clips' pooled features zero mean and about unit variance.

        Pooled features differ little between clips beside what all clips share, which makes a new head slow to learn.
        """
        deviation, self.center = torch.std_mean(self._moments(sums[has_input(sums)]), dim=0, correction=0)
        self.scale = deviation + 0.1 * deviation.mean(-1, keepdim=True) + 1e-4

    def _moments(self, sums: Tensor) -> Tensor:
        count, total, squares, *recent = sums.unbind(2)
        moments = [mean := total / count]
        if self.kind != "mean":
            moments.append(((squares / count - mean.square()).clamp(min=0) + 1e-4).sqrt())
        if recent:  # how the end differs from the whole
            moments.append(recent[1] / recent[0] - mean)
        return torch.cat(moments, dim=-1)
