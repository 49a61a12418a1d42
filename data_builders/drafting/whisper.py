"""Words for utterances that have only their times, each written down by Whisper."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.audio.segments import Segment, read_segments
from valtiming.data_builders.drafting.replies import Utterance
from valtiming.errors import ValTimingError
from valtiming.extras import needing
from valtiming.quiet import quiet_transformers

WINDOW = 30 * SAMPLE_RATE  # the most that Whisper hears at once
TOKENS_PER_SECOND = 15  # faster than anyone speaks; it stops Whisper repeating itself on noise
LANGUAGE_SAMPLE = 15  # a recording's language is judged from this many of its longest utterances

logger = logging.getLogger(__name__)


class WhisperUnavailable(ValTimingError):
    """No recording can be transcribed, so there is no use in trying the next."""


class Transcriber:
    """Loads its model when the first recording needs it."""

    def __init__(self, model: str, language: str | None) -> None:
        self._name, self._language = model, language

    def __call__(self, audio: Path, utterances: Sequence[Utterance]) -> list[Utterance]:
        """The same utterances of one recording, with their words."""
        segments = [Segment(utterance.channel, utterance.start, utterance.end) for utterance in utterances]
        language = self._language
        if not language:  # a short reply says too little about its language
            longest = sorted(range(len(segments)), key=lambda at: utterances[at].start - utterances[at].end)
            heard = dict(read_segments(audio, [segments[index] for index in longest[:LANGUAGE_SAMPLE]]))
            language = self._detect_language(np.concatenate([heard[rank] for rank in sorted(heard)])[:WINDOW])
            logger.info("%s: transcribing as %s; --language sets another", audio, (language or "en").strip("<|>"))
        written = []
        clips = read_segments(audio, segments)
        for index, samples in tqdm(clips, desc=audio.name, total=len(segments), unit="utterance", disable=None):
            text = " ".join(self._write(samples[at : at + WINDOW], language) for at in range(0, len(samples), WINDOW))
            written.append(replace(utterances[index], text=text))
        return written

    @cached_property
    def _whisper(self) -> tuple[Any, Any]:
        try:
            with needing("train", "transcribing"):
                return self._load()
        except ValTimingError as error:
            raise WhisperUnavailable(str(error)) from error

    @quiet_transformers()
    def _load(self) -> tuple[Any, Any]:
        import torch
        import transformers
        from transformers.models.whisper.tokenization_whisper import LANGUAGES, TO_LANGUAGE_CODE

        if self._language and self._language.lower() not in {*LANGUAGES, *TO_LANGUAGE_CODE}:
            raise ValTimingError(f"Whisper knows no language {self._language!r}; give a code such as ja or en")
        try:
            processor = transformers.WhisperProcessor.from_pretrained(self._name)
            model = transformers.WhisperForConditionalGeneration.from_pretrained(self._name, dtype=torch.float32)
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise ValTimingError(f"cannot load the Whisper model {self._name!r}: {cause}") from error
        return processor, model.to("cuda" if torch.cuda.is_available() else "cpu")

    def _features(self, samples: Samples) -> Any:
        processor, model = self._whisper
        return processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features.to(model.device)

    def _detect_language(self, samples: Samples) -> str | None:
        processor, model = self._whisper
        if not getattr(model.generation_config, "is_multilingual", False):
            return None
        return processor.tokenizer.convert_ids_to_tokens(model.detect_language(self._features(samples)).item())

    def _write(self, samples: Samples, language: str | None) -> str:
        processor, model = self._whisper
        multilingual = getattr(model.generation_config, "is_multilingual", False)
        with quiet_transformers():
            tokens = model.generate(
                self._features(samples),
                max_new_tokens=min(440, 10 + TOKENS_PER_SECOND * len(samples) // SAMPLE_RATE),
                **({"language": language, "task": "transcribe"} if multilingual else {}),
            )
            return processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()
