"""Words for utterances that have only their times, written down by Whisper.

Whisper takes as long over one word as over its whole window. So each speaker's utterances are packed into windows,
and every word goes back to the utterance in which it was timed. No utterance's own times change.
"""

import hashlib
import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from tqdm import tqdm

from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.audio.segments import Segment, read_segments
from valtiming.data_builders.drafting.replies import Utterance
from valtiming.errors import ValTimingError
from valtiming.extras import needing
from valtiming.files import replacing, write_json
from valtiming.quiet import quiet_transformers

WINDOW = 30 * SAMPLE_RATE  # the most that Whisper takes at once
PAUSE = SAMPLE_RATE // 2  # after each utterance in a window, so that a word timed a little off stays with its own
BATCH = 8  # windows decoded together
TOKENS_PER_SECOND = 15  # faster than anyone speaks; it stops Whisper repeating itself on noise
SURELY_WORDS = SAMPLE_RATE  # a shorter utterance may be a sound that Whisper does not write
MOST_TOKENS = 224  # in a window

# Whisper learned from subtitled videos, and writes their last lines where it finds no speech.
_STOCK = re.compile(
    r"(?:最後まで)?ご(?:視聴|清聴)(?:いただき|頂き|して(?:くださって|いただき))?、?(?:本当に|どうも)?ありがとうございま(?:した|す)[。!！]?"
    r"|チャンネル登録[^。!！]*[。!！]?"
    r"|(?:^|(?<=[.!?] ))(?:thank(?:s| you)(?: so much| very much)? for watching|please subscribe[\w ]*"
    r"|subtitles by[\w ]*(?:\.org[\w ]*)?)(?:[.!]|$)",
    re.IGNORECASE,
)

logger = logging.getLogger(__name__)


class WhisperUnavailable(ValTimingError):
    """No recording can be transcribed, so there is no use in trying the next."""


class _Clip(NamedTuple):
    utterance: int  # its index; one that is longer than a window makes several clips
    samples: Samples


class Transcriber:
    """Keeps what it writes in the folder `cache`, and loads its model when a recording first needs it."""

    def __init__(self, model: str, language: str | None, cache: Path, device: str = "cpu") -> None:
        self._name, self._cache, self._device = model, cache, device
        self._language = _code(language) if language else None
        self.languages: dict[Path, str] = {}  # of each recording that it has transcribed

    def __call__(self, audio: Path, utterances: Sequence[Utterance]) -> list[Utterance]:
        """The same utterances of one recording, with their words."""
        language, texts = self._language, [""] * len(utterances)
        windows = _windows(audio, utterances)
        with tqdm(desc=audio.name, total=len(utterances), unit="utterance", disable=None, leave=False) as progress:
            while batch := list(islice(windows, BATCH)):
                language, written = self._cached(batch, language)
                if audio not in self.languages and not self._language:
                    logger.info("%s: transcribing as %s; --language sets another", audio, language)
                self.languages[audio] = language
                for clip, text in zip((clip for window in batch for clip in window), written, strict=True):
                    texts[clip.utterance] += f" {_STOCK.sub('', text)}"
                progress.update(sum(map(bool, texts)) - progress.n)
        return [replace(u, text=" ".join(text.split())) for u, text in zip(utterances, texts, strict=True)]

    def _cached(self, windows: list[list[_Clip]], language: str | None) -> tuple[str, list[str]]:
        clips = [[clip.samples for clip in window] for window in windows]
        digest = hashlib.sha256(json.dumps([_identity(self._name), language]).encode())
        for samples in (samples for window in clips for samples in window):
            digest.update(hashlib.sha256(samples.tobytes()).digest())
        path = self._cache / f"{digest.hexdigest()}.json"
        if not path.exists():
            write_json(path, dict(zip(("language", "texts"), self._write(clips, language), strict=True)))
        kept = json.loads(path.read_bytes())
        return kept["language"], kept["texts"]

    def _write(self, windows: list[list[Samples]], language: str | None) -> tuple[str, list[str]]:
        """The language, which is found if none is given, and the text of each clip of each window."""
        whisper = self._whisper  # first, since it says what to install
        from ctranslate2 import StorageView
        from faster_whisper.audio import pad_or_trim
        from faster_whisper.tokenizer import Tokenizer

        packed = [np.concatenate([np.pad(clip, (0, PAUSE)) for clip in window])[:WINDOW] for window in windows]
        features = [whisper.feature_extractor(samples)[:, :-1] for samples in packed]
        frames = [own.shape[1] for own in features]
        # Encoding them together would be no faster, and take gigabytes.
        inputs = (StorageView.from_array(np.ascontiguousarray(pad_or_trim(own)[None])) for own in features)
        states = [np.array(whisper.model.encode(own, to_cpu=True)) for own in inputs]
        if not (multilingual := whisper.model.is_multilingual):
            language = "en"
        elif not language:
            fullest = StorageView.from_array(states[np.argmax(frames)])
            language = str(whisper.model.detect_language(fullest)[0][0][0]).strip("<|>")
        encoded = StorageView.from_array(np.concatenate(states))
        tokenizer = Tokenizer(whisper.hf_tokenizer, multilingual, "transcribe", language)
        prompts = [[*tokenizer.sot_sequence, tokenizer.no_timestamps]] * len(windows)
        limit = min(MOST_TOKENS, 10 + TOKENS_PER_SECOND * max(map(len, packed)) // SAMPLE_RATE)
        # CTranslate2 keeps half of max_length for a prompt.
        results = whisper.model.generate(encoded, prompts, beam_size=1, max_length=2 * limit)
        tokens = [[token for token in result.sequences_ids[0] if token < tokenizer.eot] for result in results]
        words = whisper.find_alignment(tokenizer, tokens, encoded, frames)
        return language, [
            text
            for window, own, written in zip(windows, words, tokens, strict=True)
            for text in self._mended(window, _share_out(own, window), len(written) >= limit, language)
        ]

    def _mended(self, window: list[Samples], texts: list[str], unfinished: bool, language: str) -> list[str]:
        """Whisper may repeat itself until its tokens run out, or jump over a stretch. Fewer clips then do better."""
        if unfinished and (half := len(window) // 2):
            return self._write([window[:half], window[half:]], language)[1]
        missed = [index for index, clip in enumerate(window) if not texts[index] and len(clip) >= SURELY_WORDS]
        if not 0 < len(missed) < len(window):
            return texts
        found = dict(zip(missed, self._write([[window[index] for index in missed]], language)[1], strict=True))
        return [found.get(index, text) for index, text in enumerate(texts)]

    @cached_property
    def _whisper(self) -> Any:
        try:
            with needing("train", "transcribing"):
                from faster_whisper import WhisperModel

                return WhisperModel(str(converted(self._name)), device=self._device, compute_type="int8")
        except (OSError, RuntimeError, ValueError) as error:
            cause = str(error).splitlines()[0]
            raise WhisperUnavailable(f"cannot load the Whisper model {self._name!r}: {cause}") from error


def converted(model: str) -> Path:
    """A transformers Whisper model in faster-whisper's format. It is made once, and kept in Hugging Face's cache."""
    from huggingface_hub import cached_assets_path

    folder = cached_assets_path("valtiming", "whisper") / f"{Path(model).name}-{_identity(model)[:16]}"
    if not folder.exists():
        from ctranslate2.converters import TransformersConverter
        from transformers import WhisperProcessor

        logger.info("Converting %s for faster-whisper. This is done once, and kept in %s", model, folder)
        with quiet_transformers(), replacing(folder) as scratch:
            processor = WhisperProcessor.from_pretrained(model)
            TransformersConverter(model).convert(str(scratch), quantization="int8")
            processor.tokenizer.save_pretrained(scratch)
            processor.feature_extractor.save_pretrained(scratch)
    return folder


def _identity(model: str) -> str:
    """A folder is another model once its files change."""
    files = sorted(Path(model).resolve().glob("*"))
    return hashlib.sha256(str([(str(file), file.stat().st_mtime_ns) for file in files] or model).encode()).hexdigest()


def _windows(audio: Path, utterances: Sequence[Utterance]) -> Iterator[list[_Clip]]:
    """Each holds one speaker, so that a word of the reply can never be given to the utterance before it."""
    filling: dict[str, list[_Clip]] = {}
    for index, samples in read_segments(audio, [Segment(u.channel, u.start, u.end) for u in utterances]):
        party = utterances[index].party
        for part in np.array_split(samples, -(-len(samples) // WINDOW)):
            if sum(len(clip.samples) + PAUSE for clip in filling.get(party, ())) + len(part) > WINDOW:
                yield filling.pop(party)
            filling.setdefault(party, []).append(_Clip(index, part))
    yield from filling.values()


def _share_out(words: Iterable[dict[str, Any]], window: Sequence[Samples]) -> list[str]:
    """Each word goes to the clip in which it ends. Its start is no guide, since that takes in any pause before it."""
    borders = (np.cumsum([len(clip) + PAUSE for clip in window[:-1]]) - PAUSE / 2) / SAMPLE_RATE
    texts, index = [""] * len(window), 0
    for word in words:
        if any(map(str.isalnum, word["word"])):  # punctuation stays with the word before it
            index = int(np.searchsorted(borders, word["end"]))
        texts[index] += word["word"]
    return [text.strip() for text in texts]


def _code(language: str) -> str:
    """ "Japanese" -> "ja"."""
    with needing("train", "transcribing"):
        from faster_whisper.tokenizer import _LANGUAGE_CODES

        if language.lower() in _LANGUAGE_CODES:
            return language.lower()
        from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE
    if language.lower() not in TO_LANGUAGE_CODE:
        raise ValTimingError(f"Whisper knows no language {language!r}; give a code such as ja or en")
    return TO_LANGUAGE_CODE[language.lower()]
