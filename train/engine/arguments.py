"""A stage's `trainer` section as `TrainingArguments`. Each setting is either honoured or refused."""

import os
from collections.abc import Mapping
from dataclasses import fields
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env
from transformers import Trainer, TrainingArguments
from transformers.integrations import INTEGRATION_TO_CALLBACK, get_available_reporting_integrations

from valtiming.errors import ValTimingError
from valtiming.train.engine.machine import Machine
from valtiming.train.recipes.loading import suggestion
from valtiming.train.recipes.settings import STAGES, Recipe, Stage
from valtiming.train.recipes.trainer_keys import BATCH, HONOURED

_MOST_WORKERS = 4

# Ours to set: resuming, choosing the best checkpoint and sharing a step between processes rest on them.
_FIXED = {
    "do_train": True,
    "do_eval": True,
    "remove_unused_columns": False,
    "logging_nan_inf_filter": False,
    "ddp_broadcast_buffers": False,
    "ddp_find_unused_parameters": False,
}
_INSTEAD = {
    ("output_dir",): "give --output",
    ("seed", "data_seed"): "set seed or data.seed",
    ("save_strategy", "save_steps"): "a checkpoint is saved at each validation; see trainer.eval_strategy",
    ("resume_from_checkpoint", "ignore_data_skip"): "run the same command again to resume",
    ("load_best_model_at_end",): "a stage always ends on its best weights",
    ("push_to_hub", "hub_"): "upload the finished model with valtiming publish",
    ("auto_find_batch_size",): "lower batch_seconds to save memory",
    ("train_sampling_strategy", "length_column_name"): "each step's clips are drawn at random, then grouped by length",
    ("dataloader_in_order",): "exact resuming needs the steps in order",
    ("do_predict",): "set score_test",
}


class _OneDeviceArguments(TrainingArguments):
    @property
    def n_gpu(self) -> int:
        """More GPUs take more processes, not DataParallel."""
        return min(super().n_gpu, 1)


def batch_size(stage: Stage) -> int:
    """Clips in an optimiser step, over all processes."""
    for key in (*BATCH, "per_device_eval_batch_size"):
        if not (isinstance(number := stage.trainer.get(key, 1), int) and number > 0):
            raise ValTimingError(f"trainer.{key} must be a whole number above 0")
    return stage.trainer.get(BATCH[0], 16) * stage.trainer.get(BATCH[1], 1)


def join_processes(recipe: Recipe) -> Any:
    """accelerate's state. The first call starts the one process group of all stages, so it takes their settings.

    Ask for it anew each time: making `TrainingArguments` resets it.
    """
    sections = [recipe.stage(name).trainer for name in STAGES if recipe.stage(name).enabled]
    timeouts = [section["ddp_timeout"] for section in sections if "ddp_timeout" in section]
    backend = next((section["ddp_backend"] for section in sections if "ddp_backend" in section), None)
    try:
        timeout = timedelta(seconds=max(timeouts, default=TrainingArguments.ddp_timeout))
        return PartialState(cpu=all(map(_uses_cpu, sections)), backend=backend, timeout=timeout)
    except (ValueError, TypeError) as error:
        raise ValTimingError(f"trainer.ddp_backend or trainer.ddp_timeout: {error}") from error


def training_arguments(stage: Stage, folder: Path, seed: int, metrics: tuple[str, ...]) -> Any:
    """`metrics` are those that may choose the best checkpoint; the first is the default."""
    _check_keys(stage.trainer)
    batch_size(stage)
    cpu = _uses_cpu(stage.trainer)
    cuda = not cpu and torch.cuda.is_available()
    chosen = {
        "eval_strategy": "epoch",
        "metric_for_best_model": metrics[0],
        "save_total_limit": 2,  # the best and the latest
        "optim": "adamw_torch_fused",
        "logging_steps": 10,
        "report_to": "none",
        "disable_tqdm": False,
        "use_cpu": cpu,
        "bf16": not stage.trainer.get("fp16") and _has_bf16(cpu, cuda),
        "dataloader_num_workers": _spare_cores() if cuda else 0,
        "dataloader_pin_memory": cuda,
        **stage.trainer,
    }
    metric = str(chosen["metric_for_best_model"]).removeprefix("eval_")
    if metric not in metrics:
        raise ValTimingError(f"trainer.metric_for_best_model must be one of {', '.join(metrics)}, not {metric}")
    if chosen["eval_strategy"] not in ("steps", "epoch"):
        raise ValTimingError("trainer.eval_strategy must be steps or epoch")
    chosen.setdefault("greater_is_better", metric not in ("loss", "calibration_error"))
    chosen |= dict.fromkeys(BATCH, 1) | _FIXED  # the Trainer sees a whole step as one item
    chosen |= {"output_dir": str(folder), "seed": seed, "save_strategy": chosen["eval_strategy"]}
    try:
        args = _OneDeviceArguments(**chosen | {"save_steps": chosen.get("eval_steps") or chosen["logging_steps"]})
        _check_values(args)
    except (ValueError, TypeError, ImportError) as error:
        raise ValTimingError(f"trainer: {' '.join(str(error).split())}") from error
    return args


def _check_keys(section: Mapping[str, Any]) -> None:
    known = {field.name: field.default for field in fields(TrainingArguments)}
    for key, value in section.items():
        if key not in known:
            raise ValTimingError(f"unknown setting trainer.{key}{suggestion(key, list(known))}")
        instead = next((advice for keys, advice in _INSTEAD.items() if key.startswith(keys)), None)
        if key not in HONOURED and (instead or value != _FIXED.get(key, known[key])):
            raise ValTimingError(f"trainer.{key} cannot be set: {instead or 'the stages do not support it'}")


def _check_values(args: Any) -> None:
    """Raise now what would otherwise stop a stage once it had begun, or be passed over in silence."""
    if not (args.learning_rate > 0 and args.num_train_epochs > 0 and args.weight_decay >= 0 and args.max_steps != 0):
        raise ValueError("the learning rate and the length of training must be above 0")
    if args.fp16 and args.device.type == "cpu":
        raise ValueError("fp16 needs a GPU")
    if any(kind in args.optim.value for kind in ("schedule_free", "lomo", "galore", "apollo")):
        raise ValueError(f"the stages do not support optim={args.optim.value}")
    Trainer.get_optimizer_cls_and_kwargs(args)
    Machine.of(args).loader(str, [])
    for name in args.report_to:
        if name not in INTEGRATION_TO_CALLBACK:
            raise ValueError(f"report_to must be among {', '.join(INTEGRATION_TO_CALLBACK)}, not {name}")
        if name not in get_available_reporting_integrations():
            raise ValueError(f"report_to names {name}, which is not installed (pip install {name})")


def _uses_cpu(section: Mapping[str, Any]) -> bool:
    mps = torch.backends.mps.is_available() and os.environ.get("WORLD_SIZE", "1") == "1"  # it cannot be shared
    return section.get("use_cpu", parse_flag_from_env("ACCELERATE_USE_CPU") or not (torch.cuda.is_available() or mps))


def _has_bf16(cpu: bool, cuda: bool) -> bool:
    """In hardware. Emulated, it is slower than fp32."""
    if cuda:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return cpu and torch.cpu._is_avx512_bf16_supported()


def _spare_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(min(cores // int(os.environ.get("LOCAL_WORLD_SIZE", "1")) - 1, _MOST_WORKERS), 0)
