"""What earlier releases stored, in today's terms: recipes, a stage's settings and its checkpoints."""

import json
import logging
from pathlib import Path
from typing import Any

from valtiming.files import replacing, write_json
from valtiming.train.recipes.settings import INCIDENTAL, SETTINGS_FILE, STAGES, Recipe, Stage

logger = logging.getLogger(__name__)

# Settings that are gone: the value that changed nothing, and what to say of any other.
_REMOVED = {
    "batch_seconds": (60, "to save memory, lower trainer.per_device_train_batch_size and accumulate more steps"),
    "emotion_rates": (None, "the model now learns from its labels"),
}
# `quick` and `starter` were a distil stage with no teacher.
_QUICK_AS_DISTIL = {
    "timing": {"enabled": False},
    "distil": {
        **{"enabled": True, "soft_weight": 0, "encoder": {"frozen_layers": 2}, "projection_size": 128},
        "augment": {"share": 0.3, "speed": 1, "colour": 0.8, "noise": 0.4, "telephone": 0.25, "gain": 0},
        "trainer": {"num_train_epochs": 4, "per_device_train_batch_size": 32},
    },
}
_FORMAT_2_KEYS = """alpha augment backbone balance block_seconds branches calibrate clips colour corpus crop data dir
downsample_to dropout emotion_copies enabled encoder encoding freeze_front_end frozen_layers fusion gain
head_learning_rate init_from kmeans_frames label_column label_meaning layer_mix layers limit lora mask_length
mask_start_probability noise patience pooling projection_size rank ratios reverb sample seed share speed split_by
standardize target_precision telephone threshold trainer trim units window_seconds"""


def migrate_recipe(layer: dict[str, Any], parent: str | None) -> list[dict[str, Any]]:
    """The layers that stand for one recipe file, which extends `parent`."""
    layer = layer | {name: _stage(name, layer[name]) for name in STAGES if isinstance(layer.get(name), dict)}
    as_distil = parent in ("quick", "starter") and "enabled" not in (layer.get("distil") or ["enabled"])
    return [_QUICK_AS_DISTIL, layer] if as_distil else [layer]


def read_settings(path: Path) -> tuple[Stage, dict[str, Any]]:
    """A stage's settings.json: its settings, and the file as it is."""
    stored, kind = json.loads(path.read_bytes()), type(Recipe().stage(path.parent.name))
    settings = {key: value for key, value in stored.items() if key in kind.model_fields}
    return kind.model_validate(_stage(path.parent.name, settings)), stored


def migrate_checkpoints(stage: Path) -> None:
    """An earlier release's keep their weights and step. The optimiser and the schedule start anew."""
    from safetensors.numpy import load_file, save_file

    for path in stage.glob("checkpoints/checkpoint-*/trainer_state.json"):
        if (marker := path.with_name("training_args.bin")).exists() or not path.stat().st_size:
            continue
        weights = {
            name.removeprefix("detector."): x for name, x in load_file(path.with_name("model.safetensors")).items()
        }
        if "mask_embedding" in weights:
            weights["encoder.model.masked_spec_embed"] = weights.pop("mask_embedding")
        with replacing(path.with_name("model.safetensors")) as scratch:
            save_file(weights, scratch, {"format": "pt"})
        state, patience = json.loads(path.read_bytes()), read_settings(stage / SETTINGS_FILE)[0].patience
        callbacks = state["stateful_callbacks"]
        callbacks["TrainerControl"]["args"]["should_training_stop"] |= (stage / "metrics.json").exists()
        if patience:
            callbacks["EarlyStoppingCallback"] = {"args": {"early_stopping_patience": patience}}
        write_json(path, state)
        for name in ("optimizer.pt", "scheduler.pt"):
            path.with_name(name).unlink(missing_ok=True)
        marker.touch()


def earlier_identities(stage: Stage) -> list[dict[str, Any]]:
    """The forms in which earlier releases took these settings, for the digests that `reproduce` stored."""

    def known(section: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in section.items() if key in _FORMAT_2_KEYS.split()}
        nested = ("data", "encoder", "clips", "augment")
        return {key: known(value) if key in nested else value for key, value in kept.items()}

    settings = known(
        stage.model_dump(mode="json", exclude=None if getattr(stage, "emotion_copies", 0) else {"emotion_copies"})
    )
    second, first = dict(settings["data"]), dict(settings["data"])
    if not (stage.data.limit or stage.data.sample):
        del second["sample"]
    first["limit"] = first.pop("sample")
    accumulated = {"per_device_train_batch_size": stage.batch_size // 16, "gradient_accumulation_steps": 16}  # `paper`
    forms = []
    for trainer in (stage.trainer, stage.trainer | accumulated):
        lasting = {key: value for key, value in trainer.items() if key not in INCIDENTAL}
        forms += [settings | {"data": second, "trainer": lasting}, settings | {"data": first, "trainer": trainer}]
    return forms


def _stage(name: str, section: dict[str, Any]) -> dict[str, Any]:
    for key, (idle, advice) in _REMOVED.items():
        if section.get(key, idle) != idle:
            logger.warning("%s.%s is no longer used: %s.", name, key, advice)
    section, data = {key: value for key, value in section.items() if key not in _REMOVED}, section.get("data")
    if isinstance(data, dict) and {"limit", "ratios", "encoding", "seed"} <= set(data) and "sample" not in data:
        section["data"] = data | {"sample": data["limit"], "limit": None}  # as the first release wrote it out in full
    return section
