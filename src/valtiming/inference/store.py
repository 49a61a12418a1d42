"""A model folder: finding it, reading its config, and telling whether its ONNX file matches its weights."""

import hashlib
import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from valtiming.errors import ValTimingError
from valtiming.files import write_json
from valtiming.hearing_valtiming import MAX_WINDOW_SECONDS, SAMPLE_RATE, WINDOW_SAMPLES

STARTER = Path(__file__).parents[1] / "starter"
EXAMPLE = Path(__file__).parents[1] / "dialogue-ja.opus"
EXAMPLE_TRANSCRIPT = EXAMPLE.with_suffix(".csv")
CARD_FILE = "README.md"
MODEL_PLACEHOLDER = '"path/to/this/model"'  # in a card's code samples; publishing puts the Hub id there
ONNX_FILE, WORDS_ONNX_FILE = "model.onnx", "words.onnx"
TOKENIZER_FILE = "tokenizer.json"
TOKENIZER_FILES = (TOKENIZER_FILE, "tokenizer_config.json", "vocab.txt", "*.model")  # the last two for MeCab
DIGEST_KEY = "valtiming_digest"
FORMAT_VERSION = 3  # as in configuration_valtiming.py, which imports transformers

# What an ONNX graph is built from. The threshold and the like are read from config.json, and may be edited.
_COMPILED = ("branches", "shared_front_end", "fusion", "fusion_heads", "calibration_scale", "calibration_bias")

ModelName = str | os.PathLike[str] | None


def find_model(model: ModelName, weights: bool = True) -> Path:
    """The folder of a model given as a path, a training run's folder or a Hub id; the starter for `None`.

    Without `weights`, a Hub model's safetensors are not downloaded.
    """
    if model is None:
        return STARTER
    path = Path(model).expanduser()
    if path.exists():
        return path / "model" if not (path / "config.json").exists() and (path / "model").is_dir() else path
    if not isinstance(model, str) or model.count("/") != 1 or model.startswith((".", "/", "~")):
        raise ValTimingError(f"{model}: no such model folder")
    from huggingface_hub import hf_hub_download, snapshot_download

    wanted = ["*.json", CARD_FILE, f"{ONNX_FILE}*", WORDS_ONNX_FILE, *TOKENIZER_FILES, *["*.safetensors"] * weights]
    with _fetching(model):
        read_config(Path(hf_hub_download(model, "config.json")).parent)  # before gigabytes of some other model
        return Path(snapshot_download(model, allow_patterns=wanted))


def read_config(folder: Path) -> dict[str, Any]:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise ValTimingError(f"{folder}: not a model folder: it has no readable config.json") from error
    if not isinstance(config, dict) or config.get("model_type") != "valtiming" or "format_version" not in config:
        raise ValTimingError(f"{folder}: not a valtiming model")
    if isinstance(config["format_version"], int) and config["format_version"] > FORMAT_VERSION:
        raise ValTimingError(f"{folder}: format version {config['format_version']} needs a newer valtiming")
    if (labels := len(config.get("id2label") or "01")) != 2:
        raise ValTimingError(f"{folder}: the model has {labels} labels, so it does not answer validate or non-validate")
    _check_settings(config, folder / "config.json")
    return config


def _check_settings(config: dict[str, Any], path: Path) -> None:
    """People edit this file."""
    shortest = max(config.get("block_samples") or 0, WINDOW_SAMPLES) / SAMPLE_RATE
    ranges = {
        "format_version": (1, FORMAT_VERSION),
        "threshold": (0, 1),
        "window_seconds": (shortest, MAX_WINDOW_SECONDS),
        "calibration_scale": (0, math.inf),
        "calibration_bias": (-math.inf, math.inf),
    }
    wanted = {
        key: f"a number from {low:g} to {high:g}, without quotation marks"
        for key, (low, high) in ranges.items()
        if type(config.get(key)) not in (int, float) or not low <= config[key] <= high
    }
    for key, kind, words in (("trim", bool, "true or false"), ("label_meaning", str, "text")):
        if not isinstance(config.get(key), kind):
            wanted[key] = words
    for key, words in wanted.items():
        found = json.dumps(config[key]) if key in config else "missing"
        raise ValTimingError(f"{path}: {key} must be {words}, but is {found}")


def onnx_files(config: dict[str, Any]) -> list[str]:
    """The voice and the words have a file each, since a turn's words come after its audio."""
    text = {branch.get("modality") == "text" for branch in config.get("branches") or [{}]}
    return [(ONNX_FILE, WORDS_ONNX_FILE)[is_text] for is_text in sorted(text)]


def digest(folder: Path, model: ModelName = None) -> str:
    """Identifies the weights by content, since copying or downloading a folder changes its files' times.

    `model` is the name that `folder` was found by. A Hub model's weights need not have been downloaded.
    """
    config = read_config(folder)
    compiled = [config.get(key) for key in _COMPILED] + sorted((config.get("calibration_alone") or {}).items())
    total = hashlib.sha256(json.dumps(compiled, sort_keys=True).encode())
    on_hub = model is not None and not Path(model).expanduser().exists() and not any(folder.glob("*.safetensors"))
    for checksum in _hub_checksums(str(model), folder.name) if on_hub else _checksums(folder):
        total.update(bytes.fromhex(checksum))
    return total.hexdigest()


def _checksums(folder: Path) -> Iterator[str]:
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            yield hashlib.file_digest(file, "sha256").hexdigest()


def _hub_checksums(model: str, commit: str) -> list[str]:
    """The Hub knows the SHA-256 of its large files. Its answer is kept, so that the model also loads offline."""
    from huggingface_hub import cached_assets_path, model_info

    kept = cached_assets_path("valtiming", "checksums") / f"{commit}.json"
    if not kept.exists():
        with _fetching(model):
            files = model_info(model, revision=commit, files_metadata=True).siblings or []
        weights = {file.rfilename: file.lfs for file in files if re.fullmatch(r"[^/]+\.safetensors", file.rfilename)}
        known = [large.sha256 for _, large in sorted(weights.items()) if large]
        write_json(kept, known if len(known) == len(weights) else list(_checksums(find_model(model))))
    return json.loads(kept.read_bytes())


@contextmanager
def _fetching(model: str) -> Iterator[None]:
    try:
        yield
    except ValTimingError:
        raise
    except Exception as error:  # the Hub client passes on its HTTP library's errors as well as its own
        raise ValTimingError(
            f"{model}: no such model folder, and it could not be fetched from the Hub ({type(error).__name__})"
        ) from error
