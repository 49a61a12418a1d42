"""The ways to run a model's text branch, and to join it to what the voice gave."""

import json
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from valtiming.errors import ValTimingError
from valtiming.inference.decision import Reading
from valtiming.words_valtiming import token_ids


class Words:
    no_voice: np.ndarray  # in place of `Reading.voice`

    def token_ids(self, text: str) -> list[int]:
        raise NotImplementedError

    def run(self, ids: list[int], voice: np.ndarray) -> Mapping[str, np.ndarray]:
        """Each output has two rows: for the voice with the words, and for the words alone."""
        raise NotImplementedError

    def join(self, reading: Reading | None, ids: list[int]) -> Reading:
        outputs = self.run(ids, self.no_voice if reading is None or reading.voice is None else reading.voice)
        both, alone = outputs["probability"].tolist()
        if reading is None:
            return Reading(alone, embedding=outputs["embedding"][1], words_probability=alone)
        return replace(reading, probability=both, embedding=outputs["embedding"][0], words_probability=alone)


class OnnxWords(Words):
    def __init__(self, session: Any, tokenizer: Path) -> None:
        from tokenizers import Tokenizer

        metadata = session.get_modelmeta().custom_metadata_map
        self._session, self._unknown_id = session, json.loads(metadata["unknown_id"])
        self.no_voice = np.zeros(session.get_inputs()[1].shape, np.float32)
        try:
            self._tokenizer = Tokenizer.from_buffer(tokenizer.read_bytes())
        except (OSError, ValueError) as error:
            raise ValTimingError(f"{tokenizer}: cannot be loaded, and the model's words need it ({error})") from error
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(json.loads(metadata["max_tokens"]), direction="left")

    def token_ids(self, text: str) -> list[int]:
        return token_ids(text, lambda words: self._tokenizer.encode(words).ids, self._unknown_id)

    def run(self, ids: list[int], voice: np.ndarray) -> Mapping[str, np.ndarray]:
        names = ["probability", "embedding"]
        results = self._session.run(names, {"input_ids": np.array(ids, np.int64), "voice": voice})
        return dict(zip(names, results, strict=True))


class TorchWords(Words):
    def __init__(self, model: Any) -> None:
        self._model = model
        self.no_voice = np.zeros((1, len(model.branches), model.config.projection_size), np.float32)

    def token_ids(self, text: str) -> list[int]:
        return self._model.text_encoder.processor.token_ids(text)

    def run(self, ids: list[int], voice: np.ndarray) -> Mapping[str, np.ndarray]:
        import torch

        with torch.inference_mode():
            outputs = self._model.add_words(*(torch.tensor(part, device=self._model.device) for part in (ids, voice)))
        return {name: values.cpu().numpy() for name, values in outputs.items()}
