"""Running a recipe: its stages in order, for each seed and fold."""

import gc
import logging
import shutil
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import torch
from accelerate import PartialState

from valtiming.files import write_json
from valtiming.train.data.cache import Cache
from valtiming.train.recipes.loading import absolute_paths
from valtiming.train.recipes.settings import Recipe
from valtiming.train.runs.folder import RunFolder, check_free, locked
from valtiming.train.runs.plan import Step, plan
from valtiming.train.runs.repeats import over_repeats
from valtiming.train.runs.stage import Metrics, train_stage

logger = logging.getLogger(__name__)


def run_recipe(recipe: Recipe, output: str | Path, stages: Sequence[str] | None = None) -> Metrics:
    """Train what is not yet trained in `output`, and return each stage's metrics.

    With `seeds` or `folds`, each repeat is a run of its own in a subfolder, and the result is their mean and deviation.
    """
    recipe, output = absolute_paths(recipe), Path(output).resolve()
    processes = _processes(recipe)
    if not processes.is_main_process:
        logging.getLogger("valtiming").setLevel(logging.ERROR)
    check_free(output)
    runs = []
    for seed in dict.fromkeys(recipe.seeds or [recipe.seed]):
        for fold in range(recipe.folds) if recipe.folds else [None]:
            path = output.joinpath(*[f"seed-{seed}"] * bool(recipe.seeds), *[f"fold-{fold}"] * (fold is not None))
            one = recipe.model_copy(update={"seed": seed, "seeds": []})
            folder = RunFolder(path, one)
            runs.append((one, folder, plan(one, folder, stages, fold)))
    cache = Cache(Path(recipe.cache_dir).expanduser() if recipe.cache_dir else output / "cache")
    processes.wait_for_everyone()
    with locked(output) if _processes(recipe).is_main_process else nullcontext():
        results = [_run(one, folder, steps, cache) for one, folder, steps in runs]
        result = over_repeats(results) if recipe.seeds or recipe.folds else results[0]
        if _processes(recipe).is_main_process:
            write_json(output / "metrics.json", result)
            if not recipe.cache_dir:
                shutil.rmtree(cache.folder, ignore_errors=True)
    return result


def _run(recipe: Recipe, folder: RunFolder, steps: list[Step], cache: Cache) -> Metrics:
    if _processes(recipe).is_main_process:
        folder.record()
    _processes(recipe).wait_for_everyone()
    for step in steps:
        done = folder.metrics(step.name)
        if done and not (recipe.score_test and "test" in step.rows and "test" not in done):
            logger.info("%s: already trained", step.name)
        else:
            train_stage(recipe, folder, step, cache)
            gc.collect()
    return folder.all_metrics()


def _processes(recipe: Recipe) -> Any:
    """Asked for anew each time: making `TrainingArguments` resets accelerate's state."""
    return PartialState(cpu=recipe.timing.trainer.get("use_cpu", not torch.cuda.is_available()))
