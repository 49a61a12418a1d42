"""A stage's `trainer` section as `TrainingArguments`."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import torch
from transformers import TrainingArguments

from valtiming.errors import ValTimingError
from valtiming.train.recipes.loading import suggestion
from valtiming.train.recipes.settings import Stage

# Ours to set: resuming, choosing the best checkpoint and sharing a step between processes rest on them.
_FIXED = {
    "remove_unused_columns": False,
    "load_best_model_at_end": False,
    "save_only_model": False,
    "ignore_data_skip": False,
    "push_to_hub": False,
    "auto_find_batch_size": False,
    "ddp_broadcast_buffers": False,
    "ddp_find_unused_parameters": False,
}
_DERIVED = ("output_dir", "seed", "data_seed", "save_strategy", "save_steps", "resume_from_checkpoint")
_BATCH = ("per_device_train_batch_size", "gradient_accumulation_steps")


def batch_size(stage: Stage) -> int:
    """Clips in an optimiser step, over all processes."""
    clips, steps = stage.trainer.get(_BATCH[0], 16), stage.trainer.get(_BATCH[1], 1)
    if not all(isinstance(number, int) and number > 0 for number in (clips, steps)):
        raise ValTimingError(f"trainer.{_BATCH[0]} and trainer.{_BATCH[1]} must be whole numbers above 0")
    return clips * steps


def training_arguments(stage: Stage, folder: Path, seed: int, metrics: tuple[str, ...]) -> Any:
    """`metrics` are those that may choose the best checkpoint; the first is the default."""
    known = [field.name for field in fields(TrainingArguments)]
    for key in stage.trainer:
        if key not in known:
            raise ValTimingError(f"unknown setting trainer.{key}{suggestion(key, known)}")
        if key in (*_FIXED, *_DERIVED):
            raise ValTimingError(f"trainer.{key} cannot be set: valtiming manages it")
    batch_size(stage)
    chosen = {
        "eval_strategy": "epoch",
        "metric_for_best_model": metrics[0],
        "save_total_limit": 2,  # the best and the latest
        "optim": "adamw_torch_fused",
        "logging_steps": 10,
        "report_to": "none",
        "use_cpu": not torch.cuda.is_available(),
        **stage.trainer,
    }
    metric = str(chosen["metric_for_best_model"]).removeprefix("eval_")
    if metric not in metrics:
        raise ValTimingError(f"trainer.metric_for_best_model must be one of {', '.join(metrics)}, not {metric}")
    if chosen["eval_strategy"] not in ("steps", "epoch"):
        raise ValTimingError("trainer.eval_strategy must be steps or epoch")
    chosen.setdefault("greater_is_better", metric not in ("loss", "calibration_error"))
    chosen.setdefault("bf16", not chosen.get("fp16") and _has_bf16(bool(chosen["use_cpu"])))
    chosen |= dict.fromkeys(_BATCH, 1) | _FIXED  # the Trainer sees a whole step as one item
    try:
        args = TrainingArguments(
            output_dir=str(folder),
            seed=seed,
            save_strategy=chosen["eval_strategy"],
            save_steps=chosen.get("eval_steps") or chosen["logging_steps"],
            **chosen,
        )
        if not (
            args.learning_rate > 0 and args.num_train_epochs > 0 and args.weight_decay >= 0 and args.max_steps != 0
        ):
            raise ValueError("the learning rate and the length of training must be above 0")
    except (ValueError, TypeError) as error:
        raise ValTimingError(f"trainer: {error}") from error
    args._n_gpu = min(args.n_gpu, 1)  # more GPUs take more processes, not DataParallel
    return args


def _has_bf16(cpu: bool) -> bool:
    """In hardware. Emulated, it is slower than fp32."""
    return torch.cpu._is_avx512_bf16_supported() if cpu else torch.cuda.is_bf16_supported(including_emulation=False)
