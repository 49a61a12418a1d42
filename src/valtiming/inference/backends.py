"""The ways to run a model: ONNX Runtime, whole or block by block, and torch."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from valtiming.audio.samples import Samples
from valtiming.errors import ValTimingError
from valtiming.hearing_valtiming import add_block
from valtiming.inference.decision import Reading
from valtiming.inference.words import TorchWords, Words

logger = logging.getLogger(__name__)


@dataclass
class Clip:
    """What the model hears of one utterance, with any blocks of it that were encoded while it was spoken."""

    samples: Samples
    encoded: dict[bytes, np.ndarray] = field(default_factory=dict)  # by the block's samples


class Backend:
    """Keeps nothing of an utterance between calls, so any number of threads may share one."""

    name: str
    hears_voice = True
    words: Words | None = None
    _warned = False

    def __init__(self, emotions: Sequence[str] | None) -> None:
        self._emotions = emotions or ()

    @property
    def reads_words(self) -> bool:
        return self.words is not None

    def read(self, clip: Clip) -> Reading:
        raise NotImplementedError

    def encode_ahead(self, clip: Clip) -> None:
        """Do what can be done for an utterance that has not ended."""

    def add_words(self, reading: Reading | None, text: str | None) -> Reading | None:
        """What `read` gave, joined with the words; for `None`, the words alone. Missing words change nothing."""
        if text and self.words:
            return self.words.join(reading, ids) if (ids := self.words.token_ids(text)) else reading
        if text and reading:
            self.warn_once("This model has no text branch, so it answers from the voice alone.")
        return reading

    def warn_once(self, notice: str) -> None:
        if not self._warned:
            self._warned = True
            logger.warning(notice)

    def _reading(self, outputs: Mapping[str, np.ndarray]) -> Reading:
        """An ONNX file of format version 1 gives only the probability."""
        emotions = dict(zip(self._emotions, outputs["emotions"][0].tolist(), strict=True)) if self._emotions else None
        probability, embedding = float(outputs["probability"][0]), outputs.get("embedding", [None])[0]
        return Reading(probability, emotions, embedding, voice_probability=probability, voice=outputs.get("voice"))


class OnnxBackend(Backend):
    """One clip a call: int8 scales follow the whole input, so padding or company would change a score."""

    name = "onnx"

    def __init__(self, session: Any, emotions: Sequence[str] | None) -> None:
        super().__init__(emotions)
        self._session = session
        self._outputs = [output.name for output in session.get_outputs()]

    def read(self, clip: Clip) -> Reading:
        results = self._session.run(self._outputs, self._inputs(clip))
        return self._reading(dict(zip(self._outputs, results, strict=True)))

    def _inputs(self, clip: Clip) -> dict[str, np.ndarray]:
        return {"samples": clip.samples}


class BlockBackend(OnnxBackend):
    """The compact model. Each block gives sums over its frames; the last call adds up the earlier ones and decides."""

    def __init__(self, session: Any, emotions: Sequence[str] | None, block_samples: int) -> None:
        super().__init__(session, emotions)
        self._size = block_samples
        self._nothing = np.zeros(session.get_inputs()[1].shape, np.float32)

    def encode_ahead(self, clip: Clip) -> None:
        self._earlier(clip)

    def _inputs(self, clip: Clip) -> dict[str, np.ndarray]:
        earlier = self._earlier(clip)
        last = clip.samples[len(earlier) * self._size :]
        return {"samples": last, "earlier": reduce(add_block, earlier, self._nothing)}

    def _earlier(self, clip: Clip) -> list[np.ndarray]:
        """The sums of each block but the last. Blocks that the clip no longer holds are forgotten."""
        known, earlier = dict(clip.encoded), []
        clip.encoded.clear()
        for start in range(0, len(clip.samples) - self._size, self._size):
            block = clip.samples[start : start + self._size]
            sums = known.get(key := block.tobytes())
            if sums is None:
                sums = self._session.run(["sums"], {"samples": block, "earlier": self._nothing})[0]
            clip.encoded[key] = sums
            earlier.append(sums)
        return earlier


class TorchBackend(Backend):
    name = "torch"

    def __init__(self, model: Any) -> None:
        super().__init__(model.config.emotions)
        self.model, self.hears_voice = model.eval(), bool(model.audio_encoders)
        self.words = TorchWords(model) if model.text_encoder else None

    def read(self, clip: Clip) -> Reading:
        import torch

        with torch.inference_mode():
            sums = self.model.encode([torch.tensor(clip.samples, device=self.model.device)])
            outputs = self.model.voice_outputs(sums)
        return self._reading({name: values.cpu().numpy() for name, values in outputs.items()})


def onnx_backend(session: Any, config: Mapping[str, Any], words: Words | None = None) -> Backend:
    """`session` is the voice's, and `None` for a model with only a text branch."""
    emotions, blocks = config.get("emotions"), config.get("block_samples")
    if session is None:
        backend = Backend(None)
        backend.name, backend.hears_voice = OnnxBackend.name, False
    else:
        backend = BlockBackend(session, emotions, blocks) if blocks else OnnxBackend(session, emotions)
    backend.words = words
    return backend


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
    except (OSError, ImportError, RuntimeError, KeyError, ValueError, SafetensorError) as error:
        raise ValTimingError(f"{folder}: cannot load the model: {error}") from error
    if report["missing_keys"]:
        raise ValTimingError(f"{folder}: the weights lack {min(report['missing_keys'])}, which config.json calls for")
    if model.text_encoder and model.text_encoder.processor.tokenizer is None:
        raise ValTimingError(f"{folder}: the model has a text branch, but its tokenizer's files are missing")
    return model
