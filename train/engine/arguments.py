"""A stage's `trainer` section as `TrainingArguments`, with our defaults for what it leaves unsaid."""

import os
from collections.abc import Mapping
from dataclasses import fields
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import parse_flag_from_env
from torch.utils.data import DataLoader
from transformers import Trainer, TrainingArguments
from transformers.integrations import INTEGRATION_TO_CALLBACK, get_available_reporting_integrations

from valtiming.errors import ValTimingError
from valtiming.train.recipes.loading import suggestion
from valtiming.train.recipes.settings import STAGES, Recipe, Stage

_MOST_WORKERS = 4

# The fields that must keep their defaults, and why.
REFUSED = {
    "output_dir": "give --output",
    "seed": "set seed or data.seed",
    "resume_from_checkpoint": "run the same command again to resume",
    "push_to_hub": "upload the finished model with valtiming publish",
    "do_predict": "set score_test",
    "train_sampling_strategy": "each encoder already groups a batch's clips by length",
    **dict.fromkeys(("label_names", "batch_eval_metrics", "eval_do_concat_batches"), "the stage's scores rest on it"),
    **dict.fromkeys(("neftune_noise_alpha", "use_liger_kernel"), "it is for language models"),
}


class _OneDeviceArguments(TrainingArguments):
    @property
    def n_gpu(self) -> int:
        """More GPUs take more processes, not DataParallel."""
        return min(super().n_gpu, 1)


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
    given, known = stage.trainer, {field.name: field.default for field in fields(TrainingArguments)}
    for key, value in given.items():
        if key not in known:
            raise ValTimingError(f"unknown setting trainer.{key}{suggestion(key, list(known))}")
        if key in REFUSED and value != known[key]:
            raise ValTimingError(f"trainer.{key} cannot be set: {REFUSED[key]}")
    metric = str(given.get("metric_for_best_model", metrics[0])).removeprefix("eval_")
    if metric not in metrics:
        raise ValTimingError(f"trainer.metric_for_best_model must be one of {', '.join(metrics)}, not {metric}")
    cpu, strategy = _uses_cpu(given), given.get("eval_strategy", "epoch") or "no"  # YAML reads no as false
    cuda, saving = not cpu and torch.cuda.is_available(), given.get("save_strategy", strategy) or "no"
    chosen = given.get("fp16") or "ACCELERATE_MIXED_PRECISION" in os.environ  # by the launcher
    defaults = {
        "per_device_train_batch_size": 16,
        "metric_for_best_model": metric,
        "load_best_model_at_end": "no" not in (strategy, saving),
        "save_steps": given.get("eval_steps") or given.get("logging_steps", 10),
        "save_total_limit": 2,  # the best and the latest
        "restore_callback_states_from_checkpoint": True,
        "logging_steps": 10,
        "logging_nan_inf_filter": False,
        "report_to": "none",
        "disable_tqdm": False,
        "use_cpu": cpu,
        "bf16": not chosen and _has_bf16(cpu, cuda),
        "dataloader_num_workers": _spare_cores() if cuda else 0,
        "dataloader_pin_memory": cuda,
        "accelerator_config": {"non_blocking": cuda and given.get("dataloader_pin_memory", True)},
    }
    fixed = {"output_dir": str(folder), "seed": seed, "eval_strategy": strategy, "save_strategy": saving}
    try:
        args = _OneDeviceArguments(**defaults | given | fixed)
        _check_values(args, stage)
    except (ValueError, TypeError, ImportError) as error:
        raise ValTimingError(f"trainer: {' '.join(str(error).split())}") from error
    return args


def _check_values(args: Any, stage: Stage) -> None:
    """Raise now what would otherwise stop a stage once it had begun, or be passed over in silence."""
    sizes = args.per_device_train_batch_size, args.per_device_eval_batch_size, args.gradient_accumulation_steps
    if not all(isinstance(size, int) and size > 0 for size in sizes):
        raise ValueError("batch sizes and accumulation steps must be whole numbers above 0")
    if not (args.learning_rate > 0 and args.num_train_epochs > 0 and args.weight_decay >= 0 and args.max_steps != 0):
        raise ValueError("the learning rate and the length of training must be above 0")
    if args.mixed_precision == "fp16" and args.device.type == "cpu":
        raise ValueError("fp16 needs a GPU")
    if args.eval_strategy != "no" and args.prediction_loss_only and args.metric_for_best_model != "loss":
        raise ValueError("prediction_loss_only needs metric_for_best_model=loss")
    if stage.patience and args.eval_strategy == "no":
        raise ValueError("patience needs an eval_strategy")
    Trainer.get_optimizer_cls_and_kwargs(args, torch.nn.Identity())
    loader = ("num_workers", "persistent_workers", "prefetch_factor", "multiprocessing_context")
    DataLoader([], **{name: getattr(args, f"dataloader_{name}") for name in loader})  # type: ignore[arg-type]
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
