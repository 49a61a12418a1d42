"""A model as an int8 ONNX file."""

import gc
import logging
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from io import StringIO
from pathlib import Path
from typing import Any, cast

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn

from valtiming.audio.samples import SAMPLE_RATE
from valtiming.encoders_valtiming import FRAME_SAMPLES, BlockEncoder
from valtiming.hearing_valtiming import add_block
from valtiming.hub.rounding import with_products, with_table
from valtiming.modeling_valtiming import ValTimingModel

_OUTPUT = "output."


class _WholeClip(nn.Module):
    """samples -> the heads' outputs"""

    def __init__(self, model: ValTimingModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, samples: Tensor) -> dict[str, Tensor]:
        sums = {
            name: _all_blocks(encoder, samples) if isinstance(encoder, BlockEncoder) else encoder([samples])[0]["sums"]
            for name, encoder in self.model.audio_encoders.items()
        }
        return self.model.voice_outputs({name: part[None] for name, part in sums.items()})


class _OneBlock(nn.Module):
    """(a block's samples, the sums of the blocks before it) -> what it adds to them, and the heads' outputs so far"""

    def __init__(self, model: ValTimingModel) -> None:
        super().__init__()
        self.model = model

    def sums(self, samples: Tensor) -> Tensor:
        sums = []
        for encoder in cast(dict[str, BlockEncoder], self.model.audio_encoders).values():
            states = encoder.through(*encoder.embed(samples[None], None))[0]
            sums.append(encoder.summarize(([state[0] for state in states], ()))["sums"])
        return torch.cat(sums)[None]

    def forward(self, samples: Tensor, earlier: Tensor) -> dict[str, Tensor]:
        total = add_block(earlier, self.sums(samples))
        names = self.model.audio_encoders
        parts = total.split([len(self.model.branches[name].pooling.center) for name in names], dim=1)
        return {"sums": total - earlier, **self.model.voice_outputs(dict(zip(names, parts, strict=True)))}


class _Words(nn.Module):
    """(tokens, the voice's vectors) -> the outputs for both, and for the words alone"""

    def __init__(self, model: ValTimingModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, input_ids: Tensor, voice: Tensor) -> dict[str, Tensor]:
        return self.model.add_words(input_ids, voice)


def _all_blocks(encoder: BlockEncoder, samples: Tensor) -> Tensor:
    """A Whisper branch beside one of another kind. Its blocks are one padded batch, since a graph has no loop."""
    length, size = samples.shape[0], encoder.block_samples
    count = (length + size - 1) // size
    places = torch.arange(count)[:, None] * size + torch.arange(size)
    mask = places < length
    values, frames = encoder.embed(samples[places.clamp(max=length - 1)] * mask, mask)
    kept = torch.arange((length + FRAME_SAMPLES - 1) // FRAME_SAMPLES)
    states = [state.flatten(0, 1)[kept] for state in encoder.through(values, frames)[0]]
    return encoder.summarize((states, ()))["sums"]


def write_onnx(model: ValTimingModel, path: Path, metadata: dict[str, str], words: bool = False) -> None:
    """The voice's graph, or that of the `words`.

    Only the encoders' matrix products become int8. The head is tiny, and convolutions are slow in int8.
    """
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        exact = Path(scratch) / "fp32.onnx"
        _trace(*(_words_graph if words else _voice_graph)(model.eval()), exact)
        traced = onnx.load(exact, load_external_data=False)
        del traced.graph.value_info[:]  # before ONNX Runtime 1.32, the quantiser trips over these shapes
        _name_outputs(traced.graph)
        onnx.save(traced, exact)
        chosen = [node.name for node in traced.graph.node if node.op_type == "MatMul" and _in_encoder(node)]
        with _quiet():
            quantize_dynamic(
                exact,
                path,
                op_types_to_quantize=["MatMul"],
                nodes_to_quantize=chosen,
                per_channel=True,
                reduce_range=True,  # full-range products saturate on x86 CPUs without VNNI
                weight_type=QuantType.QInt8,
            )
    quantised = onnx.load(path)
    for node in quantised.graph.node:
        del node.metadata_props[:]  # stack traces, with this computer's paths
    onnx.helper.set_model_props(quantised, metadata)
    onnx.save(quantised, path)


def shift_log_odds(path: Path, offset: float) -> None:
    """Add `offset` to the log-odds of "validate", just before the softmax that gives its probability."""
    model = onnx.load(path)
    nodes = model.graph.node
    makers = {name: index for index, node in enumerate(nodes) for name in node.output}
    last = makers["probability"]
    while nodes[last].op_type != "Softmax":
        last = makers[nodes[last].input[0]]
    model.graph.initializer.append(onnx.helper.make_tensor("int8_offset", onnx.TensorProto.FLOAT, [2], [0, offset]))
    shift = onnx.helper.make_node("Add", [nodes[last].input[0], "int8_offset"], ["shifted_logits"])
    nodes[last].input[0] = shift.output[0]
    nodes.insert(last, shift)
    onnx.save(model, path)


def _name_outputs(graph: Any) -> None:
    """The exporter names inner values after their operations, and one of those is `embedding` too."""
    names = {output.name: output.name.removeprefix(_OUTPUT) for output in graph.output}
    names |= {name: f"inner.{name}" for name in names.values()}
    for output in graph.output:
        output.name = names[output.name]
    for values in (values for node in graph.node for values in (node.input, node.output)):
        values[:] = [names.get(name, name) for name in values]


def _in_encoder(node: Any) -> bool:
    return any(entry.key == "namespace" and ".encoder." in entry.value for entry in node.metadata_props)


def _voice_graph(model: ValTimingModel) -> tuple[nn.Module, dict[str, Tensor]]:
    """With inputs to trace it on."""
    model = with_products(model)
    block = model.hearing.block_samples
    blocks = [encoder.block_samples or SAMPLE_RATE // 2 for encoder in model.audio_encoders.values()]
    samples = torch.randn(block - 1 if block else 2 * max(blocks) + SAMPLE_RATE // 4)
    if not block:
        return _WholeClip(model), {"samples": samples}
    graph = _OneBlock(model)
    with torch.no_grad():
        return graph, {"samples": samples, "earlier": graph.sums(samples)}


def _words_graph(model: ValTimingModel) -> tuple[nn.Module, dict[str, Tensor]]:
    voice = torch.zeros(1, len(model.branches), model.config.projection_size)
    return _Words(with_table(model)), {"input_ids": torch.arange(7), "voice": voice}


def _trace(graph: nn.Module, inputs: dict[str, Tensor], path: Path) -> None:
    """The first input has any length."""
    length = {0: torch.export.Dim.DYNAMIC}
    with _quiet(), torch.no_grad():
        torch.onnx.export(
            graph.eval(),
            tuple(inputs.values()),
            path,
            input_names=list(inputs),
            output_names=[_OUTPUT + name for name in graph(*inputs.values())],
            dynamic_shapes=[length, None][: len(inputs)],
            dynamo=True,
            external_data=True,
            verbose=False,
        )


@contextmanager
def _quiet() -> Iterator[None]:
    """The exporter and the quantiser give advice that a user cannot act on. The result is checked instead."""
    handlers = logging.root.handlers[:]  # the quantiser adds one, which would repeat all our notices
    logging.disable(logging.WARNING)
    collecting = gc.isenabled()
    gc.disable()  # both make millions of short-lived objects, and each sweep visits all of torch's
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(StringIO()):
            yield
    finally:
        if collecting:
            gc.enable()
        logging.disable(logging.NOTSET)
        logging.root.handlers = handlers
