"""An encoder's weights at the values that int8 holds, so that torch and ONNX run one model."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from valtiming.encoders_valtiming import Encoder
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


@torch.no_grad()
def round_weights(model: ValTimingModel) -> None:
    for encoder in model.encoders.values():
        for module in [*_convolutions(encoder), *(one for one in encoder.modules() if isinstance(one, nn.Linear))]:
            step = _step(module.weight)
            module.weight.copy_((module.weight / step).round() * step)


def with_products(model: ValTimingModel) -> ValTimingModel:
    """The model with products for its rounded convolutions. In int8, any others would move the scores from torch's."""
    convolutions = [one for encoder in model.encoders.values() for one in _convolutions(encoder)]
    rounded = [one for one in convolutions if _is_rounded(one.weight)]
    return deepcopy(model, {id(one): _Product(one) for one in rounded}) if rounded else model


def _convolutions(encoder: Encoder) -> list[Any]:
    return [
        module for module in encoder.model.children() if isinstance(module, nn.Conv1d)
    ]  # only Whisper has any there


def _step(weight: Tensor) -> Tensor:
    return weight.abs().amax(tuple(range(1, weight.ndim)), keepdim=True).clamp(min=1e-12) / _STEPS


def _is_rounded(weight: Tensor) -> bool:
    steps = weight / _step(weight)
    return torch.allclose(steps, steps.round(), atol=0.1)  # an fp16 file moves them a little
