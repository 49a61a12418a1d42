"""What `AutoProcessor` gives: clips and transcripts as a ValTimingModel's inputs. Hub remote code."""

import warnings
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, normalizers
from transformers import (
    AutoTokenizer,
    BatchFeature,
    PreTrainedConfig,
    PreTrainedTokenizerFast,
    ProcessorMixin,
    Wav2Vec2FeatureExtractor,
)
from transformers.dynamic_module_utils import custom_object_save
from transformers.utils import cached_file

from .hearing_valtiming import SAMPLE_RATE
from .words_valtiming import MAX_TOKENS, NORMALIZER, token_ids

_HUB_OPTIONS = ("cache_dir", "force_download", "local_files_only", "revision", "subfolder", "token")


class ValTimingProcessor(ProcessorMixin):
    """A model with no text branch has no `tokenizer`, which is why this class loads and saves its own parts."""

    def __init__(self, tokenizer: Any = None) -> None:
        self.tokenizer, self.chat_template = tokenizer, None
        self.feature_extractor = Wav2Vec2FeatureExtractor(do_normalize=False, return_attention_mask=True)

    @classmethod
    def from_backbone(cls, tokenizer: Any) -> "ValTimingProcessor":
        """For a new text branch. Where there is a tokenizer.json, it takes in the rule, for users in any language."""
        limits = {"model_max_length": min(tokenizer.model_max_length, MAX_TOKENS), "truncation_side": "left"}
        if not tokenizer.is_fast:
            vars(tokenizer).update(limits)
            tokenizer.init_kwargs.update(limits)
            return cls(tokenizer)
        backend = Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        own = [] if backend.normalizer is None else [backend.normalizer]
        backend.normalizer = normalizers.Sequence([NORMALIZER, *own])
        backend.no_padding()
        backend.enable_truncation(limits["model_max_length"], direction="left")
        return cls(PreTrainedTokenizerFast(tokenizer_object=backend, **tokenizer.special_tokens_map, **limits))

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Any, **kwargs: Any) -> "ValTimingProcessor":
        name, options = pretrained_model_name_or_path, {key: kwargs[key] for key in _HUB_OPTIONS if key in kwargs}
        if not cached_file(name, "tokenizer_config.json", _raise_exceptions_for_missing_entries=False, **options):
            return cls()
        return cls(AutoTokenizer.from_pretrained(name, config=PreTrainedConfig(), trust_remote_code=False, **options))

    def save_pretrained(self, save_directory: Any, push_to_hub: bool = False, **kwargs: Any) -> None:
        if push_to_hub:
            self.push_to_hub(kwargs.pop("repo_id", Path(save_directory).name), **kwargs)
        Path(save_directory).mkdir(parents=True, exist_ok=True)
        custom_object_save(self, save_directory, config=self.feature_extractor)
        self.feature_extractor.save_pretrained(save_directory)
        if self.tokenizer is not None:
            self.tokenizer.save_pretrained(save_directory)

    def token_ids(self, text: str | None) -> list[int]:
        """None at all where the words are missing."""
        return token_ids(text, partial(self.tokenizer.encode, truncation=True), self.tokenizer.unk_token_id)

    def __call__(
        self,
        audio: Any = None,
        text: Any = None,
        sampling_rate: int = SAMPLE_RATE,
        return_tensors: str | None = None,
        padding: bool = True,
    ) -> BatchFeature:
        """
        Args:
            audio: One clip of 16 kHz mono audio, or a list of them.
            text: Its transcript, or a list of them. In either list, `None` stands for an input that a row lacks.
        """
        if sampling_rate != SAMPLE_RATE:
            raise ValueError(f"resample the audio from {sampling_rate} Hz to {SAMPLE_RATE} Hz")
        if padding not in (True, "longest"):
            raise ValueError("a batch is always padded to its longest row")
        if text is not None and self.tokenizer is None:
            warnings.warn("This model has no text branch, so it answers from the voice alone.", stacklevel=2)
            text = None
        inputs = {}
        if audio is not None:
            clips = [audio] if len(audio) and audio[0] is not None and np.ndim(audio[0]) == 0 else audio
            clips = [np.asarray([] if clip is None else clip, np.float32) for clip in clips]
            if any(clip.ndim != 1 for clip in clips):
                raise ValueError("each clip must be mono: one row of samples")
            inputs["input_values"], inputs["attention_mask"] = _padded(clips, np.float32)
        if text is not None:
            rows = [self.token_ids(one) for one in ([text] if isinstance(text, str) else text)]
            inputs["input_ids"], inputs["text_attention_mask"] = _padded(rows, np.int64)
        if len({len(batch) for batch in inputs.values()}) != 1:
            raise ValueError("give audio, text that the model reads, or as many of one as of the other")
        return BatchFeature(inputs, tensor_type=return_tensors)


def _padded(rows: Sequence[Any], dtype: Any) -> tuple[np.ndarray, np.ndarray]:
    """The batch, and its mask."""
    lengths = np.array([len(row) for row in rows], int)
    mask = np.arange(lengths.max(initial=1)) < lengths[:, None]
    values = np.zeros(mask.shape, dtype)
    values[mask] = np.concatenate([*rows, []])
    return values, mask.astype(np.int32)


ValTimingProcessor.register_for_auto_class()
