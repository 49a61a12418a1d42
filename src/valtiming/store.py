"""A model folder: finding it, reading its config, and telling whether its ONNX file matches its weights."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from valtiming.errors import ValTimingError

STARTER = Path(__file__).parent / "starter"
ONNX_FILE = "model.onnx"
DIGEST_KEY = "valtiming_digest"
FORMAT_VERSION = 1  # as in configuration_valtiming.py, which imports transformers

# What an ONNX graph is built from. The threshold and the like are read from config.json, and may be edited.
_COMPILED = ("branches", "shared_front_end", "fusion", "fusion_heads", "calibration_scale", "calibration_bias")

ModelName = str | os.PathLike[str] | None


def find_model(model: ModelName) -> Path:
    """The folder of a model given as a path, a training run's folder or a Hub id; the starter for `None`."""
    if model is None:
        return STARTER
    path = Path(model).expanduser()
    if path.exists():
        return path / "model" if not (path / "config.json").exists() and (path / "model").is_dir() else path
    if not isinstance(model, str) or model.count("/") != 1 or model.startswith((".", "/", "~")):
        raise ValTimingError(f"{model}: no such model folder")
    from huggingface_hub import hf_hub_download, snapshot_download

    try:
        read_config(Path(hf_hub_download(model, "config.json")).parent)  # before gigabytes of some other model
        return Path(snapshot_download(model, allow_patterns=["*.json", "*.safetensors", "README.md", f"{ONNX_FILE}*"]))
    except ValTimingError:
        raise
    except Exception as error:  # the Hub client passes on its HTTP library's errors as well as its own
        raise ValTimingError(
            f"{model}: no such model folder, and it could not be fetched from the Hub ({type(error).__name__})"
        ) from error


def read_config(folder: Path) -> dict[str, Any]:
    try:
        config = json.loads((folder / "config.json").read_bytes())
    except (OSError, ValueError) as error:
        raise ValTimingError(f"{folder}: not a model folder: it has no readable config.json") from error
    if not isinstance(config, dict) or config.get("model_type") != "valtiming" or "format_version" not in config:
        raise ValTimingError(f"{folder}: not a valtiming model")
    if config["format_version"] > FORMAT_VERSION:
        raise ValTimingError(f"{folder}: format version {config['format_version']} needs a newer valtiming")
    return config


def digest(folder: Path) -> str:
    """Identifies the weights by content, since copying or downloading a folder changes its files' times."""
    config = read_config(folder)
    total = hashlib.sha256(json.dumps([config.get(key) for key in _COMPILED], sort_keys=True).encode())
    for path in sorted(folder.glob("*.safetensors")):
        with path.open("rb") as file:
            total.update(hashlib.file_digest(file, "sha256").digest())
    return total.hexdigest()
