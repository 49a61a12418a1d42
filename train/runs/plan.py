"""Which stages a run will train, with everything that can be checked beforehand checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any

from valtiming.audio.samples import SAMPLE_RATE
from valtiming.configuration_valtiming import ValTimingConfig
from valtiming.data_builders.record import Record
from valtiming.encoders_valtiming import FRAME_SAMPLES, encoder_class
from valtiming.errors import ValTimingError
from valtiming.fusion_valtiming import build_fusion
from valtiming.inference import store
from valtiming.train.data.augment import recordings
from valtiming.train.data.cache import file_stamp, key_of
from valtiming.train.data.corpora import Splits
from valtiming.train.data.stages import stage_rows
from valtiming.train.distil import DistilTrainer
from valtiming.train.emotion import EmotionTrainer
from valtiming.train.engine.arguments import training_arguments
from valtiming.train.engine.backbones import backbone_config, load_tokenizer
from valtiming.train.paralinguistic import ParalinguisticTrainer
from valtiming.train.recipes.settings import STAGES, WORDS, Recipe, input_of
from valtiming.train.runs.folder import RunFolder
from valtiming.train.runs.held_out import inherited, parent_of
from valtiming.train.timing import TimingTrainer

TRAINERS: dict[str, Any] = {
    "emotion": EmotionTrainer,
    "paralinguistic": ParalinguisticTrainer,
    "timing": TimingTrainer,
    "distil": DistilTrainer,
}


@dataclass
class Step:
    name: str
    rows: Splits
    identity: dict[str, Any]
    emotion_rows: Splits
    inputs: list[str]
    inherited: Record  # from models outside the run


def plan(recipe: Recipe, folder: RunFolder, only: Sequence[str] | None, fold: int | None) -> list[Step]:
    for name in only or ():
        if name not in STAGES or not recipe.stage(name).enabled:
            raise ValTimingError(f"the recipe has no enabled stage {name}")
    enabled = [name for name in STAGES if recipe.stage(name).enabled]
    if not enabled:
        raise ValTimingError("the recipe has no enabled stage")
    wanted = set(only or [name for name in enabled if name in STAGES[2:]][-1:] or enabled)
    for name in reversed(STAGES):
        if name in wanted:
            wanted |= set(recipe.needs(name))
    names = [name for name in STAGES if name in wanted]
    for name in names:
        if name not in enabled:
            raise ValTimingError(
                "distil needs a teacher: enable the timing stage, or give distil.teacher=MODEL. "
                "With distil.soft_weight=0 it learns from the labels alone"
            )
        if only and name not in only and not folder.metrics(name):
            raise ValTimingError(f"the {name} stage must run first, or be skipped with {name}.enabled=false")
        if augment := getattr(recipe.stage(name), "augment", None):
            recordings(*augment.rooms), recordings(*augment.noises)
        training_arguments(recipe.stage(name), folder.path, recipe.seed, TRAINERS[name].metrics)
    rows = stage_rows(recipe, names, fold, partial(inherited, recipe, enabled))
    steps: dict[str, Step] = {}
    for name in names:
        _check_sizes(recipe, name, rows[name])
        digests = {
            "the data": _data_digest(rows[name], "text" in recipe.inputs(name)),
            "the starting model": key_of([_model_stamp(source) for source in _checked_sources(recipe, name)]),
            **{f"the {need} stage": key_of(steps[need].identity) for need in recipe.needs(name)},
        }
        identity = {**recipe.stage(name).identity(), "seed": recipe.seed, "digests": digests}
        identity = folder.check(name, identity, trains=not only or name in only)
        outside = inherited(recipe, [name], [row for part in rows[name].values() for row in part])
        steps[name] = Step(name, rows[name], identity, rows.get("emotion", {}), recipe.inputs(name), outside)
    return [step for step in steps.values() if not only or step.name in only]


def _checked_sources(recipe: Recipe, name: str) -> list[str]:
    """The models from outside the run that a stage starts from. Each must exist, and suit the settings."""
    own, origins = recipe.stage(name).encoder, recipe.origins(name).values()
    for branch, origin in recipe.origins(name).items():
        config = backbone_config(origin.backbone, origin.settings)
        if origin.stage and max(own.layers or 0, own.frozen_layers) > (layers := config.num_hidden_layers):
            raise ValTimingError(f"{name} asks for more layers than the {layers} that {origin.stage} keeps")
        _check_backbone(name, recipe.stage(name), branch, config)
        if branch == WORDS:
            load_tokenizer(origin.backbone)
    model = parent_of(recipe, name)
    folders = [store.find_model(model)] if model else []
    for folder in folders:
        branches = store.read_config(folder)["branches"]
        if name == "distil" and all(branch.get("modality") == "text" for branch in branches):
            raise ValTimingError(f"distil: the teacher {model} takes no audio, and the student takes nothing else")
    return [*(origin.backbone for origin in origins if not origin.stage), *map(str, folders)]


def _check_backbone(name: str, stage: Any, branch: str, config: Any) -> None:
    kind, lora = config.model_type, name == "timing" and stage.strategy(branch) == "lora"
    if encoder_class(config).modality != input_of(branch):
        raise ValTimingError(
            f"{name}: {kind} cannot fill the branch {branch}: only {WORDS} takes a text encoder, and no other"
        )
    if kind == "whisper" and stage.clips.window_seconds < 2 * stage.encoder.block_seconds:
        raise ValTimingError(f"{name}: clips.window_seconds must be at least twice encoder.block_seconds")
    if name == "paralinguistic" and kind != "whisper" and getattr(config, "inputs_to_logits_ratio", 0) != FRAME_SAMPLES:
        raise ValTimingError(f"paralinguistic: {kind} cannot mask frames of 20 ms; add paralinguistic.enabled=false")
    if lora and kind == "wavlm":
        raise ValTimingError("LoRA cannot adapt WavLM, whose attention reads its projections' weights directly")
    own = stage.encoder_of(branch)
    if lora and own.frozen_layers >= (own.layers or config.num_hidden_layers):
        raise ValTimingError(f"timing: encoder.frozen_layers leaves the branch {branch} no layer for LoRA")


def _check_sizes(recipe: Recipe, name: str, rows: Splits) -> None:
    stage: Any = recipe.stage(name)
    train = rows["train"]
    for branch in recipe.origins(name):
        if not any(getattr(row, input_of(branch)) for row in train):
            other = "quick" if branch == WORDS else "words"
            raise ValTimingError(
                f"{name}: no training row has {input_of(branch)} for the branch {branch}; the recipe {other} needs none"
            )
    if stage.trainer.get("dataloader_drop_last") and len(train) < stage.batch_size:
        raise ValTimingError(f"{name}: {len(train)} training clips do not fill one step of {stage.batch_size}")
    if name == "paralinguistic":
        frames = sum(
            int(min(row.seconds, stage.clips.window_seconds) * SAMPLE_RATE) // FRAME_SAMPLES - 1 for row in train
        )
        if (frames := min(frames, stage.kmeans_frames)) < stage.units:
            raise ValTimingError(
                f"paralinguistic: {frames} frames of training audio are too few for {stage.units} units"
            )
    if name == "timing" and recipe.origins(name):
        branches = [{"name": branch, "modality": input_of(branch)} for branch in stage.used_branches]
        try:
            build_fusion(ValTimingConfig(branches, fusion=stage.fusion, projection_size=stage.projection_size))
        except ValueError as error:
            raise ValTimingError(f"timing: {error}") from error


def _model_stamp(source: str) -> object:
    return sorted(file_stamp(path) for path in Path(source).glob("*.safetensors")) or source


def _data_digest(splits: Splits, with_text: bool) -> str:
    columns = ("start", "end", "channel", "label", "emotion", "sentiment", *["text"] * with_text)
    return key_of(
        {
            split: [key_of(row.audio and file_stamp(row.audio), *attrgetter(*columns)(row)) for row in rows]
            for split, rows in splits.items()
        }
    )
