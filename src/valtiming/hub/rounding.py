"""An encoder's weights at the values that int8 holds, so that torch and ONNX run one model."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from valtiming.modeling_valtiming import ValTimingModel

_STEPS = 64  # from zero to a row's largest weight, in ONNX Runtime's reduced int8 range


class _Product(nn.Module):
    """One of Whisper's convolutions as a matrix product, which ONNX Runtime does twice as fast in int8."""

    def __init__(self, convolution: Any) -> None:
        super().__init__()
        self.weight = nn.Parameter(convolution.weight.permute(2, 1, 0).flatten(0, 1))
        self.bias, self.stride = convolution.bias, convolution.stride[0]

    def forward(self, values: Tensor) -> Tensor:
        padded, step = F.pad(values.mT, (0, 0, 1, 1)), self.stride
        windows = torch.cat([padded[:, :-2:step], padded[:, 1:-1:step], padded[:, 2::step]], dim=-1)
        return (windows @ self.weight + self.bias).mT


class _Table(nn.Module):
    """A vocabulary's vectors in int8, each with its own scale. They are most of a text encoder's size."""

    def __init__(self, embedding: nn.Embedding) -> None:
        super().__init__()
        scales = embedding.weight.detach().abs().amax(1, keepdim=True).clamp(min=1e-12) / 127
        self.scales = nn.Buffer(scales)
        self.values = nn.Buffer((embedding.weight.detach() / scales).round().to(torch.int8))

    def forward(self, ids: Tensor) -> Tensor:
        return F.embedding(ids, self.values).float() * F.embedding(ids, self.scales)


def round_weights(model: ValTimingModel) -> None:
    for encoder in model.encoders.values():
        round_matrices(encoder.model)


@torch.no_grad()
def round_matrices(backbone: nn.Module) -> None:
    for module in [*_convolutions(backbone), *(one for one in backbone.modules() if isinstance(one, nn.Linear))]:
        step = _step(module.weight)
        module.weight.copy_((module.weight / step).round() * step)


def with_products(model: ValTimingModel) -> ValTimingModel:
    """The model with products for its rounded convolutions. In int8, any others would move the scores from torch's."""
    convolutions = [one for encoder in model.encoders.values() for one in _convolutions(encoder.model)]
    rounded = [one for one in convolutions if _is_rounded(one.weight)]
    return deepcopy(model, {id(one): _Product(one) for one in rounded}) if rounded else model


def with_table(model: Any) -> ValTimingModel:
    """The model with its text encoder's vocabulary in int8."""
    table, processor = model.text_encoder.model.get_input_embeddings(), model.text_encoder.processor
    kept = {id(part): part for part in (processor, *model.parameters())}  # shared with the copy
    return deepcopy(model, kept | {id(table): _Table(table)}) if type(table) is nn.Embedding else model


def _convolutions(backbone: nn.Module) -> list[Any]:
    """Only Whisper has any at its top level."""
    return [module for module in backbone.children() if isinstance(module, nn.Conv1d)]


def _step(weight: Tensor) -> Tensor:
    return weight.abs().amax(tuple(range(1, weight.ndim)), keepdim=True).clamp(min=1e-12) / _STEPS


def _is_rounded(weight: Tensor) -> bool:
    steps = weight / _step(weight)
    return torch.allclose(steps, steps.round(), atol=0.1)  # an fp16 file moves them a little
