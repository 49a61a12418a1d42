"""A Hub-ready folder: weights, remote code, card, and ONNX files that have been checked against them."""

import json
import logging
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack, nullcontext
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from valtiming.audio.decoding import AudioPath
from valtiming.audio.samples import Samples
from valtiming.audio.segments import read_segments
from valtiming.audio.utterances import find_utterances
from valtiming.errors import ValTimingError
from valtiming.files import replacing
from valtiming.formats.tables import read_table
from valtiming.hearing_valtiming import Hearing
from valtiming.inference import store
from valtiming.inference.backends import Clip, TorchBackend, load_torch_model, onnx_backend
from valtiming.inference.decision import Reading
from valtiming.inference.hearing import heard_part
from valtiming.inference.store import EXAMPLE
from valtiming.inference.words import OnnxWords
from valtiming.quiet import quiet_transformers
from valtiming.runtime import onnx_session

MEAN_TOLERANCE, WORST_TOLERANCE = 0.03, 0.15  # in probability
MAX_OFFSET = 0.5  # in log-odds; more than this is no rounding error
_METADATA = ("threshold", "emotions", "window_seconds", "trim", "block_samples")  # for those who have only this file

PACKAGE = Path(__file__).parents[1]
ONNX_FILES = (store.ONNX_FILE, store.WORDS_ONNX_FILE)
_WEIGHTS = ("model.safetensors", "model-*-of-*.safetensors", "model.safetensors.index.json")
_TRAINED_ON = "trained_on.json"
_PAPERS = (store.CARD_FILE, "LICENSE*", _TRAINED_ON)
MODEL_PARTS = (*_WEIGHTS, *ONNX_FILES, *store.TOKENIZER_FILES, _TRAINED_ON)  # one model's must not outlast it

logger = logging.getLogger(__name__)


def export(
    model: store.ModelName, folder: str | os.PathLike[str], audio: Sequence[AudioPath] = (), half: bool = False
) -> Path:
    """Write `model` to `folder`, which must be new, empty, or the model's own (which then only gains the ONNX files).

    Args:
        audio: Recordings on which ONNX must agree with torch; by default, the built-in synthetic dialogue.
        half: Store the weights in fp16. They still load as fp32.

    With neither, ONNX files that were made from the present weights are kept, which needs no torch. A model of an
    earlier format is always saved anew in another folder.
    """
    source, folder = store.find_model(model), Path(folder)
    config = store.read_config(source)
    in_place = folder.exists() and folder.samefile(source) and not half
    if not in_place and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValTimingError(f"{folder} is not empty; export to a new folder")
    upgrade = not in_place and config["format_version"] < store.FORMAT_VERSION
    reuse = not (audio or half or upgrade) and _has_current_onnx(source, config)
    clips = [] if reuse else _utterances(audio or [EXAMPLE])
    with nullcontext(folder) if in_place else replacing(folder) as target:
        if reuse:
            if not in_place:
                copy_model(source, target)
            _renew_metadata(target, config)
        else:
            if not in_place:
                _save_again(source, target, half)
            add_onnx(target, clips)
    return folder


def copy_model(source: Path, target: Path) -> None:
    """Only the files on a list, and this package's remote code."""
    copy_files(source, (*MODEL_PARTS, "config.json", "preprocessor_config.json", *_PAPERS), target)
    copy_files(PACKAGE, ["*_valtiming.py"], target)


def _utterances(audio: Sequence[AudioPath]) -> list[Samples]:
    if clips := [clip for path in audio for _, clip in read_segments(path, find_utterances(path))]:
        return clips
    raise ValTimingError(f"{', '.join(map(str, audio))}: no speech to check the export on")


def _save_again(source: Path, target: Path, half: bool) -> None:
    network = load_torch_model(source)
    with quiet_transformers():
        (network.half() if half else network).save_pretrained(target)
    network.config.dtype = "float32"
    network.config.save_pretrained(target)
    copy_files(source, _PAPERS, target)


def _stored_metadata(path: Path) -> dict[str, str]:
    try:
        return onnx_session(path, threads=1).get_modelmeta().custom_metadata_map
    except Exception:  # missing or damaged. ONNX Runtime's errors share no base class
        return {}


def _has_current_onnx(folder: Path, config: dict[str, Any]) -> bool:
    digests = {_stored_metadata(folder / name).get(store.DIGEST_KEY) for name in store.onnx_files(config)}
    return None not in digests and digests == {store.digest(folder)}


def _renew_metadata(folder: Path, config: dict[str, Any]) -> None:
    """An ONNX file repeats settings such as the threshold, and config.json may have been edited since."""
    for path in (folder / name for name in store.onnx_files(config)):
        stored = _stored_metadata(path)
        current = {key: json.dumps(config[key]) if key in config else value for key, value in stored.items()}
        if current != stored:
            import onnx

            graph = onnx.load(path)
            onnx.helper.set_model_props(graph, current)
            with replacing(path) as scratch:
                onnx.save(graph, scratch)


def copy_files(source: Path, patterns: Sequence[str], target: Path) -> None:
    for file in (file for pattern in patterns for file in source.glob(pattern)):
        copy = target / file.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def add_onnx(folder: Path, clips: Sequence[Samples], texts: Sequence[str] = ()) -> None:
    """Write the folder's ONNX files, unless they disagree with torch on `clips` and `texts`, or else the example's."""
    from valtiming.hub.onnx_graph import write_onnx

    model, config = load_torch_model(folder), store.read_config(folder)
    exact, hearing, digest = TorchBackend(model), Hearing.of(config), {store.DIGEST_KEY: store.digest(folder)}
    metadata = digest | {key: json.dumps(config.get(key)) for key in _METADATA}
    heard = [Clip(heard_part(hearing, clip)) for clip in clips if exact.hears_voice]
    voices, fast_voices = list(map(exact.read, heard)), []
    with ExitStack() as files:  # both are written, or neither
        if exact.hears_voice:
            path = files.enter_context(replacing(folder / store.ONNX_FILE))
            write_onnx(model, path, metadata)

            def read_voices() -> list[Reading]:
                backend = onnx_backend(onnx_session(path, threads=0), config)
                return [backend.read(Clip(clip.samples)) for clip in heard]

            fast_voices = _align(path, voices, read_voices)
            _check("the voice", voices, fast_voices)
        if words := exact.words:
            tokenizer = model.text_encoder.processor.tokenizer
            if not tokenizer.is_fast:
                raise DisagreementError(f"ONNX needs a {store.TOKENIZER_FILE}, which this text branch lacks")
            path = files.enter_context(replacing(folder / store.WORDS_ONNX_FILE))
            limits = {"unknown_id": tokenizer.unk_token_id, "max_tokens": tokenizer.model_max_length}
            write_onnx(model, path, metadata | {key: json.dumps(value) for key, value in limits.items()}, words=True)
            example = [row[key] for row in read_table(store.EXAMPLE_TRANSCRIPT).rows for key in ("text", "english")]
            rows = list(filter(None, map(words.token_ids, texts or example))) or [list(range(8))]

            def read_words(voices: Sequence[Reading | None] = (None,)) -> list[Reading]:
                fast = OnnxWords(onnx_session(path, threads=0), folder / store.TOKENIZER_FILE)
                return list(map(fast.join, cycle(voices), rows))

            alone = [words.join(None, ids) for ids in rows]
            _check("the words", alone, _align(path, alone, read_words))
            if voices:
                _check("both", list(map(words.join, cycle(voices), rows)), read_words(fast_voices))


def _align(path: Path, exact: Sequence[Reading], read: Callable[[], list[Reading]]) -> list[Reading]:
    """Rounded weights push every score the same way. Measure that on every second input, and take it out."""
    from scipy.special import logit

    from valtiming.hub.onnx_graph import shift_log_odds

    leans = (logit(_probabilities(exact)) - logit(_probabilities(read())))[1::2]
    shift_log_odds(path, float(np.clip(np.median(leans) if len(leans) else 0, -MAX_OFFSET, MAX_OFFSET)))
    return read()


def _check(inputs: str, exact: Sequence[Reading], fast: Sequence[Reading]) -> None:
    """On the inputs that `_align` did not use."""
    gaps = np.abs(_probabilities(fast) - _probabilities(exact))[::2]
    found = f"{gaps.mean():.4f} on average and {gaps.max():.4f} at most, over {len(gaps)} utterances"
    if not (gaps.mean() <= MEAN_TOLERANCE and gaps.max() <= WORST_TOLERANCE):
        raise DisagreementError(f"int8 ONNX disagrees with torch on {inputs}: probabilities differ by {found}")
    logger.info("ONNX agrees with torch on %s: probabilities differ by %s", inputs, found)


def _probabilities(readings: Sequence[Reading]) -> np.ndarray:
    return np.clip([reading.probability for reading in readings], 1e-6, 1 - 1e-6)


class DisagreementError(ValTimingError):
    """The model does not survive quantisation, or cannot be read without transformers."""
