"""The ways to run a model: ONNX Runtime, whole or block by block, and torch."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.errors import ValTimingError

_GPU_BATCH_SAMPLES = 120 * SAMPLE_RATE


@dataclass
class Clip:
    """What the model hears of one utterance, with any blocks of it that were encoded while it was spoken."""

    samples: Samples
    start: int = 0
    encoded: dict[int, np.ndarray] = field(default_factory=dict)  # by the block's start


@dataclass(frozen=True)
class Reading:
    """What the model makes of one utterance."""

    probability: float  # of "validate"


class Backend:
    """Holds no state between calls, so any number of threads may share one."""

    name: str

    def read(self, clips: Sequence[Clip]) -> list[Reading]:
        raise NotImplementedError

    def encode_ahead(self, clip: Clip) -> None:
        """Do what can be done for an utterance that has not ended."""


class OnnxBackend(Backend):
    """One clip a call: int8 scales follow the whole input, so padding or company would change a score."""

    name = "onnx"

    def __init__(self, session: Any) -> None:
        self._session = session

    def read(self, clips: Sequence[Clip]) -> list[Reading]:
        return [Reading(float(self._session.run(["probability"], self._inputs(clip))[0][0])) for clip in clips]

    def _inputs(self, clip: Clip) -> dict[str, np.ndarray]:
        return {"samples": clip.samples}


class BlockBackend(OnnxBackend):
    """The compact model. Each block gives sums over its frames; the last call adds up the earlier ones and decides."""

    def __init__(self, session: Any, block_samples: int) -> None:
        super().__init__(session)
        self._size = block_samples
        self._nothing = np.zeros(session.get_inputs()[1].shape, np.float32)

    def encode_ahead(self, clip: Clip) -> None:
        for offset in self._earlier(clip):
            if clip.start + offset not in clip.encoded:
                inputs = {"samples": clip.samples[offset : offset + self._size], "earlier": self._nothing}
                clip.encoded[clip.start + offset] = self._session.run(["sums"], inputs)[0]

    def _inputs(self, clip: Clip) -> dict[str, np.ndarray]:
        self.encode_ahead(clip)
        offsets = self._earlier(clip)
        earlier = sum((clip.encoded[clip.start + offset] for offset in offsets), self._nothing)
        return {"samples": clip.samples[len(offsets) * self._size :], "earlier": earlier}

    def _earlier(self, clip: Clip) -> range:
        """Where each block but the last begins."""
        return range(0, len(clip.samples) - self._size, self._size)


class TorchBackend(Backend):
    name = "torch"

    def __init__(self, model: Any) -> None:
        self.model = model.eval()

    def read(self, clips: Sequence[Clip]) -> list[Reading]:
        import torch

        from valtiming.encoders_valtiming import Frames

        longest = max((len(clip.samples) for clip in clips), default=1)
        size = 1 if self.model.device.type == "cpu" else max(_GPU_BATCH_SAMPLES // longest, 1)  # a CPU pays for padding
        probabilities = []
        for first in range(0, len(clips), size):
            batch = Frames.pad([torch.tensor(clip.samples, device=self.model.device) for clip in clips[first:][:size]])
            with torch.inference_mode():
                probabilities += self.model(batch.values, batch.mask).logits.softmax(-1)[:, 1].tolist()
        return list(map(Reading, probabilities))


def onnx_backend(session: Any, block_samples: int | None) -> Backend:
    return BlockBackend(session, block_samples) if block_samples else OnnxBackend(session)


def load_torch_model(folder: Path) -> Any:
    """The installed class on the folder's safetensors: nothing is unpickled, and none of the folder's code runs."""
    import torch
    from safetensors import SafetensorError

    from valtiming.modeling_valtiming import ValTimingModel
    from valtiming.quiet import quiet_transformers

    try:
        with quiet_transformers():
            model, report = ValTimingModel.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, attn_implementation="sdpa", output_loading_info=True
            )
    except (OSError, RuntimeError, KeyError, ValueError, SafetensorError) as error:
        raise ValTimingError(f"{folder}: cannot load the model: {error}") from error
    if report["missing_keys"]:
        raise ValTimingError(f"{folder}: the weights lack {min(report['missing_keys'])}, which config.json calls for")
    return model
