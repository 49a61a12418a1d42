"""The fusions of section 4.3, and the starter's. Hub remote code.

Each takes the branches' (batch, branches, size) vectors to (batch, width). `present` is (batch, branches), and false
where a branch's input is missing. Its vector is then zero, and must change nothing.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .configuration_valtiming import ValTimingConfig


class ConcatFusion(nn.Module):
    def __init__(self, config: ValTimingConfig) -> None:
        super().__init__()
        self.width = config.projection_size * len(config.branches)

    def forward(self, embeddings: Tensor, present: Tensor) -> Tensor:
        return embeddings.flatten(1)


class AttentionFusion(nn.Module):
    def __init__(self, config: ValTimingConfig) -> None:
        super().__init__()
        self.width = config.projection_size
        self.score = nn.Sequential(nn.Linear(self.width, self.width), nn.Tanh(), nn.Linear(self.width, 1))

    def forward(self, embeddings: Tensor, present: Tensor) -> Tensor:
        scores = self.score(embeddings).masked_fill(~present[..., None], -torch.inf)
        return (scores.softmax(1) * embeddings).sum(1)


class GatedFusion(nn.Module):
    def __init__(self, config: ValTimingConfig) -> None:
        super().__init__()
        if len(config.branches) != 2:
            raise ValueError(f"gated fusion blends two branches, not {len(config.branches)}")
        self.width = config.projection_size
        self.gate = nn.Linear(2 * self.width, self.width)

    def forward(self, embeddings: Tensor, present: Tensor) -> Tensor:
        gate = self.gate(embeddings.flatten(1)).sigmoid()
        gate = gate.masked_fill(~present[:, :1], 0).masked_fill(~present[:, 1:], 1)
        return gate * embeddings[:, 0] + (1 - gate) * embeddings[:, 1]


class MultiHeadFusion(nn.Module):
    def __init__(self, config: ValTimingConfig) -> None:
        super().__init__()
        if config.projection_size % config.fusion_heads:
            raise ValueError(f"mha fusion needs a projection_size that is a multiple of {config.fusion_heads}")
        self.width = config.projection_size
        self.attention = nn.MultiheadAttention(self.width, config.fusion_heads, batch_first=True)

    def forward(self, embeddings: Tensor, present: Tensor) -> Tensor:
        attended = self.attention(embeddings, embeddings, embeddings, ~present, need_weights=False)[0]
        return (attended * present[..., None]).sum(1) / present.sum(1, keepdim=True)


class OddsFusion(nn.Module):
    """For a voice and words that were trained apart. Each gives its own odds, and those add, so either can decide.

    The log-odds are the last value of the result, after the branches' vectors.
    """

    voice_share = 0.75  # beside words, so that an unsure voice does not outweigh them

    def __init__(self, config: ValTimingConfig) -> None:
        super().__init__()
        if [branch.get("modality", "audio") for branch in config.branches] != ["audio", "text"]:
            raise ValueError("odds fusion joins one speech branch and one text branch, in that order")
        self.width = 2 * config.projection_size + 1
        self.voice, self.words = nn.Linear(config.projection_size, 1), nn.Linear(config.projection_size, 1)

    def forward(self, embeddings: Tensor, present: Tensor) -> Tensor:
        voice, words = self.voice(embeddings[:, 0]), self.words(embeddings[:, 1])
        both = words + F.softplus(voice + math.log(self.voice_share) - words) * present[:, :1]
        return torch.cat([embeddings.flatten(1), torch.where(present[:, 1:], both, voice)], dim=1)


FUSIONS: dict[str, Any] = {
    "concat": ConcatFusion,
    "attention": AttentionFusion,
    "gated": GatedFusion,
    "mha": MultiHeadFusion,
    "odds": OddsFusion,
}


def build_fusion(config: ValTimingConfig) -> Any:
    if config.fusion not in FUSIONS:
        raise ValueError(f"fusion must be one of {', '.join(FUSIONS)}, not {config.fusion!r}")
    return FUSIONS[config.fusion](config)
