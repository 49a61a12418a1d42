"""What a stage reports on standard error while it trains."""

import logging
import math
from pathlib import Path
from typing import Any

from tqdm import tqdm
from transformers import PrinterCallback, ProgressCallback, TrainerCallback
from transformers.integrations import TensorBoardCallback

from valtiming.errors import ValTimingError

logger = logging.getLogger(__name__)


def summary(scores: dict[str, Any]) -> str:
    shown = {name: value for name, value in scores.items() if not name.endswith(("time", "per_second"))}
    return "  ".join(f"{name} {value:.4f}" for name, value in shown.items() if isinstance(value, float))


def check_finite(value: float, name: str, state: Any) -> None:
    if not math.isfinite(value):
        raise ValTimingError(
            f"{name}: the loss became {value} by step {state.global_step}. "
            "Earlier checkpoints are whole; try a lower learning rate in a new output folder"
        )


def report_progress(trainer: Any, name: str, folder: Path) -> None:
    """Put our reports in place of the Trainer's, and TensorBoard's events in `folder`, apart from the checkpoints."""
    trainer.remove_callback(PrinterCallback)
    trainer.remove_callback(ProgressCallback)
    trainer.add_callback(Progress(name))
    trainer.add_callback(WarmUpWarning(name))
    for callback in trainer.callback_handler.callbacks:
        if isinstance(callback, TensorBoardCallback):
            callback.logging_dir = callback.logging_dir or str(folder / "tensorboard")


class Progress(TrainerCallback):
    """A bar on a terminal; in a log file, a line at each logging step. A line for each validation in both."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._bar = tqdm(disable=True)

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        hidden = None if state.is_world_process_zero and not args.disable_tqdm else True
        self._bar = tqdm(desc=self._name, total=state.max_steps, initial=state.global_step, leave=False, disable=hidden)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._bar.update()

    def on_log(self, args: Any, state: Any, control: Any, logs: dict[str, Any], **kwargs: Any) -> None:
        check_finite(logs.get("loss", 0), self._name, state)
        scores = {name.removeprefix("eval_"): value for name, value in logs.items() if name.startswith("eval_")}
        step = f"{self._name}: step {state.global_step}/{state.max_steps}"
        if scores and state.is_world_process_zero:
            with tqdm.external_write_mode():
                logger.info("%s  validation  %s", step, summary(scores))
        elif "loss" in logs and not self._bar.disable:
            self._bar.set_postfix(loss=f"{logs['loss']:.4f}")
        elif "loss" in logs and state.is_world_process_zero:
            logger.info("%s  loss %.4f", step, logs["loss"])

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._bar.close()


class WarmUpWarning(TrainerCallback):
    """Says when a run never reaches its learning rate: at the start if that is known, or else on stopping early."""

    def __init__(self, name: str) -> None:
        self._name = name

    def on_train_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if state.max_steps <= _warm_up_steps(args, state):
            self._warn(state.max_steps, args, state)

    def on_train_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if state.global_step <= _warm_up_steps(args, state) < state.max_steps:
            self._warn(state.global_step, args, state)

    def _warn(self, steps: int, args: Any, state: Any) -> None:
        logger.warning(
            "%s: training ends at step %d, inside its warm-up of %d, so it never reaches its learning rate. "
            "Lower trainer.warmup_steps; a value under 1 is a share of the run.",
            *(self._name, steps, _warm_up_steps(args, state)),
        )


def _warm_up_steps(args: Any, state: Any) -> int:
    unused = args.lr_scheduler_type in ("constant", "reduce_lr_on_plateau", "greedy")
    return 0 if unused else args.get_warmup_steps(state.max_steps)
