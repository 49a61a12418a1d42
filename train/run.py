"""Running a recipe: its stages in order, for each seed and fold."""

import gc
import logging
import shutil
import time
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import torch
from accelerate import PartialState
from transformers import set_seed

from valtiming.card import write_card
from valtiming.data_builders.tables import write_table
from valtiming.errors import ValTimingError
from valtiming.files import replacing, write_json
from valtiming.train.arguments import training_arguments
from valtiming.train.cache import Cache
from valtiming.train.callbacks import summary
from valtiming.train.corpora import absolute_paths
from valtiming.train.folder import RunFolder, check_free, locked, versions
from valtiming.train.plan import TRAINERS, Step, plan
from valtiming.train.settings import STAGES, Recipe
from valtiming.train.trainer import Job, StageTrainer

logger = logging.getLogger(__name__)

Metrics = dict[str, Any]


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
        result = _over_repeats(results) if recipe.seeds or recipe.folds else results[0]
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
            if not folder.result(step.name).exists():
                raise ValTimingError(
                    f"{folder.result(step.name)} is gone; delete {folder.path / step.name} to train again"
                )
            logger.info("%s: already trained", step.name)
        else:
            _train(recipe, folder, step, cache)
            gc.collect()
    return folder.all_metrics()


def _train(recipe: Recipe, folder: RunFolder, step: Step, cache: Cache) -> None:
    name, path, started = step.name, folder.path / step.name, time.monotonic()
    args = training_arguments(recipe.stage(name), path / "checkpoints", recipe.seed, TRAINERS[name].metrics)
    earlier = folder.metrics(name) or {}
    with args.main_process_first(local=False):
        if args.should_save:
            folder.begin(name, step.identity)
    rows = step.rows
    logger.info("%s: %s", name, ", ".join(f"{len(part)} {split}" for split, part in rows.items()))
    inputs = {need: folder.result(need) for need in recipe.needs(name)}
    set_seed(recipe.seed)
    trainer = TRAINERS[name](Job(name, recipe.stage(name), rows, path, args, cache, inputs))
    trainer.fit()
    scored = ["validation", "test"] if recipe.score_test and "test" in rows else ["validation"]
    scores = {split: _score(trainer, split) for split in scored}
    if args.should_save:
        result = folder.result(name)
        with replacing(result) as scratch:
            trainer.save(scratch)
            if result.exists():  # its stage was deleted to be trained again, or stopped just short of its end
                result.rename(scratch.with_name("earlier"))
        write_json(path / "log.json", trainer.state.log_history)
        metrics = {
            **scores,
            "rows": {split: len(examples) for split, examples in trainer.examples.items()},
            "steps": trainer.state.global_step,
            "best_step": trainer.state.best_global_step,
            "seconds": round(earlier.get("seconds", 0) + time.monotonic() - started),
            "seed": recipe.seed,
            "device": torch.cuda.get_device_name(args.device) if args.device.type == "cuda" else args.device.type,
            "processes": args.world_size,
            "bf16": args.bf16,
            "versions": versions(),
        }
        if name in STAGES[2:]:
            write_card(result, recipe, {**folder.all_metrics(), name: metrics})
        write_json(path / "metrics.json", metrics)
        if recipe.score_test:  # otherwise the checkpoints are kept, to score the test split from later
            shutil.rmtree(args.output_dir)
    trainer.accelerator.wait_for_everyone()


def _score(trainer: StageTrainer, split: str) -> Metrics:
    examples = trainer.examples[split]
    loss, outputs = trainer.infer(examples)
    scores = {"loss": loss, **trainer.scores(examples, outputs)}
    logger.info("%s: %s  %s", trainer.job.name, split, summary(scores))
    columns = trainer.predictions(examples, outputs)
    if columns and trainer.is_world_process_zero():
        known = ("audio", "start", "end", "seconds", "channel", "speaker", "group")
        table = [
            {key: example.row[key] for key in known} | {key: values[index] for key, values in columns.items()}
            for index, example in enumerate(examples)
        ]
        write_table(trainer.job.folder / f"predictions-{split}.csv", table)
    return scores


def _over_repeats(results: list[Metrics]) -> Metrics:
    def spread(values: list[float]) -> Metrics:
        return {"mean": mean(values), "deviation": stdev(values) if len(values) > 1 else None, "values": values}

    return {
        name: {
            split: {
                key: spread(values)
                for key in metrics[split]
                if (
                    values := [
                        v for result in results if (v := result.get(name, {}).get(split, {}).get(key)) is not None
                    ]
                )
            }
            for split in ("validation", "test")
            if split in metrics
        }
        for name, metrics in results[0].items()
    }


def _processes(recipe: Recipe) -> Any:
    """Asked for anew each time: making `TrainingArguments` resets accelerate's state."""
    return PartialState(cpu=recipe.timing.trainer.get("use_cpu", not torch.cuda.is_available()))
