"""Loading a model, and asking it about clips, recordings and live audio."""

import logging
import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from valtiming.audio.channels import Channel, mono, route
from valtiming.audio.decoding import AudioPath, read_blocks
from valtiming.audio.samples import SAMPLE_RATE, Samples, as_channels, in_blocks, resample
from valtiming.audio.segments import Segment, cut_segments
from valtiming.audio.vad import DEFAULT_SILENCE
from valtiming.errors import ValTimingError
from valtiming.extras import needing
from valtiming.hearing_valtiming import Hearing
from valtiming.inference import store
from valtiming.inference.backends import Backend, Clip, TorchBackend, load_torch_model, onnx_backend
from valtiming.inference.decision import Decision, Policy, Reading, decide
from valtiming.inference.hearing import heard_part
from valtiming.inference.scorer import UtteranceScorer
from valtiming.inference.stream import Stream
from valtiming.inference.words import OnnxWords
from valtiming.runtime import onnx_session

BACKENDS = ("auto", "onnx", "torch")

logger = logging.getLogger(__name__)


class Detector:
    """A loaded model; made by `load`. Any number of threads and streams may share one."""

    def __init__(self, backend: Backend, config: dict[str, Any], name: str, folder: Path | None = None) -> None:
        self.name, self.folder = name, folder
        self.is_starter = folder == store.STARTER
        self.backend = backend.name
        self.threshold: float = config["threshold"]
        self.label_meaning: str = config["label_meaning"]
        self.hears_voice, self.reads_words = backend.hears_voice, backend.reads_words
        self.hearing = Hearing.of(config)
        self._backend = backend

    def score(
        self, samples: ArrayLike | None = None, sampling_rate: int | None = None, text: str | None = None
    ) -> float:
        """The probability that a listener should validate after one utterance, given its voice, its words or both."""
        return self.analyze(samples, sampling_rate, text).probability

    def analyze(
        self, samples: ArrayLike | None = None, sampling_rate: int | None = None, text: str | None = None
    ) -> Reading:
        """That `probability`, with what the voice and the words each gave, the `emotions` and the `embedding`."""
        if not isinstance(text, str | None):
            raise ValTimingError(f"text must be one string, not {type(text).__name__}")
        voice = None
        if samples is not None and self.hears_voice:
            voice = self._backend.read(Clip(heard_part(self.hearing, mono(_resampled(samples, sampling_rate)))))
        reading = self._backend.add_words(voice, text)
        if reading is None:
            audio = "there is no audio" if self.hears_voice else "it has no speech branch"
            words = "there are no words that it can read" if self.reads_words else "it has no text branch"
            raise ValTimingError(f"the model has nothing to score: {audio}, and {words}")
        if samples is not None and not self.hears_voice:
            self._backend.warn_once("This model has no speech branch, so it answers from the words alone.")
        return reading

    def detect(
        self,
        audio: AudioPath | ArrayLike,
        sampling_rate: int | None = None,
        *,
        channel: Channel = "auto",
        threshold: float | None = None,
        min_gap: float = 0.0,
        silence: float = DEFAULT_SILENCE,
        segments: Sequence[Segment] | None = None,
    ) -> list[Decision]:
        """A decision at the end of each utterance in a file, or in an array at `sampling_rate`, ordered by end time.

        Args:
            channel: "auto" judges channels separately if they carry different speakers, and as one otherwise.
                "separate", "mix" or a channel's number overrides it.
            threshold: In place of the model's own.
            min_gap: The fewest seconds between two validations of one speaker.
            silence: The seconds of silence that end an utterance.
            segments: Utterances to score, in place of those that the VAD would find. Each may carry its `text`.
        """
        threshold = self.threshold if threshold is None else threshold
        Policy(threshold, min_gap)  # refuses bad options before any work
        if segments is None:
            self._need_voice()
        blocks = _source(audio, sampling_rate)
        try:
            if segments is not None:
                return decide(self._score_segments(blocks, segments, channel), threshold, min_gap)
            scorer = UtteranceScorer(self._backend, self.hearing, route(blocks(), channel), SAMPLE_RATE, silence)
            found = [utterance.decision() for block in blocks() for utterance in scorer.feed(block)]
            return decide(found + [utterance.decision() for utterance in scorer.flush()], threshold, min_gap)
        except ValTimingError as error:
            if isinstance(audio, str | os.PathLike) and not str(error).startswith(f"{audio}: "):
                raise ValTimingError(f"{audio}: {error}") from error
            raise

    def stream(
        self,
        sampling_rate: int,
        *,
        threshold: float | None = None,
        min_gap: float = 0.0,
        silence: float = DEFAULT_SILENCE,
    ) -> Stream:
        """Start listening to one speaker's mono audio. The options are those of `detect`."""
        self._need_voice()
        threshold = self.threshold if threshold is None else threshold
        return Stream(self._backend, self.hearing, sampling_rate, threshold, min_gap, silence)

    def _need_voice(self) -> None:
        if not self.hears_voice:
            raise ValTimingError(f"{self.name} reads only words: give it a text, or segments with their transcript")

    def _score_segments(
        self, blocks: Callable[[], Iterable[Samples]], segments: Sequence[Segment], channel: Channel
    ) -> Iterable[Decision]:
        """A segment that names no channel goes to the chosen one; in a dialogue, to whoever is louder in it."""
        routing = route(blocks(), channel)
        mixed = np.count_nonzero(routing.weights[0]) > 1
        choices: Sequence[int | None] = [None] if mixed else routing.channels
        candidates = [
            (index, Segment(choice, segment.start, segment.end))
            for index, segment in enumerate(segments)
            for choice in (choices if segment.channel is None else [segment.channel])
            if isinstance(channel, str) or choice == channel
        ]
        heard: dict[int, list[tuple[Segment, Samples]]] = {}
        for position, samples in cut_segments(blocks(), [segment for _, segment in candidates]):
            index, candidate = candidates[position]
            heard.setdefault(index, []).append((candidate, samples))
            if len(heard[index]) == (len(choices) if segments[index].channel is None else 1):
                segment, samples = max(heard.pop(index), key=lambda pair: float(pair[1].var()))
                start = segment.start or 0.0
                end = start + len(samples) / SAMPLE_RATE if segment.end is None else segment.end
                try:
                    reading = self.analyze(samples, SAMPLE_RATE, segments[index].text)
                except ValTimingError as error:
                    raise ValTimingError(f"the segment from {start:g} s to {end:g} s: {error}") from error
                yield reading.at(segment.channel or 0, start, end, segments[index].speaker)


def load(
    model: store.ModelName = None, *, threads: int | None = None, device: str = "cpu", backend: str = "auto"
) -> Detector:
    """Load a model from a folder or the Hub; with no argument, the built-in starter.

    Args:
        threads: CPU threads for one decision. By default a compact model takes one, and a full model every core.
            Under torch this setting is the whole process's.
        device: "cpu", or a torch device such as "cuda".
        backend: "auto" takes ONNX on a CPU if the folder has a file made from its present weights, and else torch.
    """
    if backend not in BACKENDS:
        raise ValTimingError(f"the backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
    if threads is not None and threads < 1:
        raise ValTimingError(f"threads must be 1 or more, not {threads}")
    folder = store.find_model(model, weights=False)
    config = store.read_config(folder)
    runner = _onnx(model, folder, config, threads) if backend != "torch" and str(device) == "cpu" else None
    if runner is None and backend == "onnx":
        raise ValTimingError(
            f"{folder}: no current ONNX file to run on {device}; `valtiming export` makes one for CPUs"
        )
    if model is None:
        logger.warning("%s", config["label_meaning"])
    name = "starter" if model is None else str(model)
    return Detector(runner or _torch(model, threads, device), config, name, folder)


def _onnx(model: store.ModelName, folder: Path, config: dict[str, Any], threads: int | None) -> Backend | None:
    paths = [folder / name for name in store.onnx_files(config)]
    if not all(path.exists() for path in paths):
        return None
    sessions, digest = {}, store.digest(folder, model)
    for path in paths:
        compact = config.get("block_samples") or path.name == store.WORDS_ONNX_FILE
        try:
            sessions[path.name] = session = onnx_session(path, threads or (1 if compact else 0))
        except Exception as error:  # ONNX Runtime's errors share no base class
            raise ValTimingError(f"{path}: cannot be loaded; export the model again ({error})") from error
        if session.get_modelmeta().custom_metadata_map.get(store.DIGEST_KEY) != digest:
            logger.warning("%s was made from other weights, so torch is used; `valtiming export` renews it.", path)
            return None
    voice, words = sessions.get(store.ONNX_FILE), sessions.get(store.WORDS_ONNX_FILE)
    return onnx_backend(voice, config, words and OnnxWords(words, folder / store.TOKENIZER_FILE))


def _torch(model: store.ModelName, threads: int | None, device: str) -> Backend:
    with needing("train", f"{model or 'the starter'} has no current ONNX file for {device}, so it"):
        import torch

        network = load_torch_model(store.find_model(model))
    if threads:
        torch.set_num_threads(threads)
    try:
        return TorchBackend(network.to(device))
    except (RuntimeError, AssertionError) as error:
        raise ValTimingError(f"cannot use the device {device!r}: {error}") from error


def _source(audio: Any, sampling_rate: int | None) -> Callable[[], Iterable[Samples]]:
    """A way to go through the audio more than once."""
    if isinstance(audio, str | os.PathLike):
        return partial(read_blocks, audio)
    return partial(in_blocks, _resampled(audio, sampling_rate))


def _resampled(audio: ArrayLike, sampling_rate: int | None) -> Samples:
    samples = as_channels(audio)
    if sampling_rate is None:
        raise ValTimingError("an array of samples needs its sampling_rate")
    return resample(samples, sampling_rate)
