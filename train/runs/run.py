"""Running a recipe: its stages in order, for each seed and fold."""

import gc
import logging
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from transformers import set_seed

from valtiming.errors import ValTimingError
from valtiming.files import write_json
from valtiming.train.data.cache import Cache
from valtiming.train.data.clips import clip_key, decode
from valtiming.train.data.processes import on_main_process
from valtiming.train.data.stages import check_usable
from valtiming.train.engine.arguments import join_processes, training_arguments
from valtiming.train.engine.callbacks import summary
from valtiming.train.engine.trainer import Job, StageTrainer
from valtiming.train.evaluation.predictions_file import write_answers
from valtiming.train.recipes.loading import absolute_paths
from valtiming.train.recipes.settings import Recipe
from valtiming.train.runs.folder import RunFolder, check_free, locked, versions
from valtiming.train.runs.plan import TRAINERS, Step, plan
from valtiming.train.runs.repeats import over_repeats
from valtiming.train.runs.result import store_result

logger = logging.getLogger(__name__)
Metrics = dict[str, Any]


def run_recipe(recipe: Recipe, output: str | Path, stages: Sequence[str] | None = None) -> Metrics:
    """Train what is not yet trained in `output`, and return each stage's metrics.

    With `seeds` or `folds`, each repeat is a run of its own in a subfolder, and the result is their mean and deviation.
    """
    recipe, output = absolute_paths(recipe), Path(output).resolve()
    if not join_processes(recipe).is_main_process:
        logging.getLogger("valtiming").setLevel(logging.ERROR)
    check_free(output)
    runs = []
    for seed in dict.fromkeys(recipe.seeds or [recipe.seed]):
        for fold in range(recipe.folds) if recipe.folds else [None]:
            path = output.joinpath(*[f"seed-{seed}"] * bool(recipe.seeds), *[f"fold-{fold}"] * (fold is not None))
            one = recipe.model_copy(update={"seed": seed, "seeds": []})
            folder = RunFolder(path, one)
            runs.append((one, folder, plan(one, folder, stages, fold)))
    cache = _cache(recipe, output)
    join_processes(recipe).wait_for_everyone()
    with locked(output) if join_processes(recipe).is_main_process else nullcontext(), _quick_collections():
        _decode([step for one, folder, steps in runs for step in steps if not _finished(one, folder, step)], cache)
        results = [_run(one, folder, steps, cache) for one, folder, steps in runs]
        result = over_repeats(results) if recipe.seeds or recipe.folds else results[0]
        if join_processes(recipe).is_main_process:
            write_json(output / "metrics.json", result)
            if not recipe.cache_dir:
                shutil.rmtree(cache.folder, ignore_errors=True)
    return result


def stage_trainer(recipe: Recipe, output: str | Path, stage: str) -> StageTrainer:
    """One stage's Trainer, before any training. The stages that it starts from must be finished in `output`."""
    if recipe.seeds or recipe.folds:
        raise ValTimingError("a Trainer trains one model, so its recipe can have neither seeds nor folds")
    recipe, output = absolute_paths(recipe), Path(output).resolve()
    join_processes(recipe)
    check_free(output)
    folder = RunFolder(output, recipe)
    (step,) = plan(recipe, folder, [stage], None)
    if join_processes(recipe).is_main_process:
        with locked(output):
            folder.record()
    _decode([step], cache := _cache(recipe, output))
    return _begin_stage(recipe, folder, step, cache)


@contextmanager
def _quick_collections() -> Iterator[None]:
    """Each stage collects garbage three times. Walking the libraries' own objects too would take a second."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _cache(recipe: Recipe, output: Path) -> Cache:
    return Cache(Path(recipe.cache_dir).expanduser() if recipe.cache_dir else output / "cache")


def _run(recipe: Recipe, folder: RunFolder, steps: list[Step], cache: Cache) -> Metrics:
    if join_processes(recipe).is_main_process:
        folder.record()
    join_processes(recipe).wait_for_everyone()
    for step in steps:
        if _finished(recipe, folder, step):
            logger.info("%s: already trained", step.name)
        else:
            _train_stage(recipe, folder, step, cache)
            gc.collect()
    return folder.all_metrics()


def _finished(recipe: Recipe, folder: RunFolder, step: Step) -> bool:
    done = {} if step.name in folder.outdated else folder.metrics(step.name) or {}
    return bool(done) and not (recipe.score_test and "test" in step.rows and "test" not in done)


def _decode(steps: Sequence[Step], cache: Cache) -> None:
    """Decode every stage's clips before the first starts, and leave out those that no model can take."""
    corpora = [(step, splits) for step in steps for splits in (step.rows, step.emotion_rows) if "audio" in step.inputs]
    if unusable := decode((row for _, splits in corpora for rows in splits.values() for row in rows), cache):
        logger.warning("%d clip(s) are left out:\n  %s", len(unusable), "\n  ".join(unusable.values()))
        for step, splits in corpora:
            for split, rows in splits.items():
                rows = [replace(row, audio=None) if row.audio and clip_key(row) in unusable else row for row in rows]
                splits[split] = [row for row in rows if any(getattr(row, kind) for kind in step.inputs)]
            check_usable(step.name, step.rows)


def _begin_stage(recipe: Recipe, folder: RunFolder, step: Step, cache: Cache) -> StageTrainer:
    name, path = step.name, folder.path / step.name
    args = training_arguments(recipe.stage(name), path / "checkpoints", recipe.seed, TRAINERS[name].metrics)
    on_main_process(lambda: folder.begin(name, step.identity))
    inputs = {need: folder.result(need) for need in recipe.needs(name)}
    sources = {key: inputs.get(origin.stage or "") or origin.backbone for key, origin in recipe.origins(name).items()}
    set_seed(recipe.seed)
    return TRAINERS[name](
        Job(name, recipe.stage(name), step.rows, path, args, cache, sources, inputs, step.emotion_rows)
    )


def _train_stage(recipe: Recipe, folder: RunFolder, step: Step, cache: Cache) -> None:
    """Train one stage, and write its result, scores and predictions."""
    name, path, started = step.name, folder.path / step.name, time.monotonic()
    earlier, trainer = folder.metrics(name) or {}, _begin_stage(recipe, folder, step, cache)
    args, counts = (
        trainer.args,
        {split: len(rows) for split, rows in (step.rows | {"train": trainer.train_dataset}).items()},
    )
    device = torch.cuda.get_device_name(args.device) if args.device.type == "cuda" else args.device.type
    where = f"{device} in {trainer.precision}" + f", in {args.world_size} processes" * (args.world_size > 1)
    logger.info("%s: %s; on %s", name, ", ".join(f"{count} {split}" for split, count in counts.items()), where)
    trainer.fit()
    metrics: Metrics = {}
    for split in ["validation", "test"] if recipe.score_test and step.rows.get("test") else ["validation"]:
        metrics[split], columns = trainer.score(step.rows[split])
        logger.info("%s: %s  %s", name, split, summary(metrics[split]))
        if columns and trainer.is_world_process_zero():
            write_answers(path / f"predictions-{split}.csv", step.rows[split], columns)
    if trainer.is_world_process_zero():
        write_json(path / "log.json", trainer.state.log_history)
        metrics |= {
            **trainer.findings,
            "rows": counts,
            "steps": trainer.state.global_step,
            "best_step": trainer.state.best_global_step,
            "seconds": round(earlier.get("seconds", 0) + time.monotonic() - started),
            "seed": recipe.seed,
            "device": device,
            "processes": args.world_size,
            "precision": trainer.precision,
            "bf16": trainer.precision == "bfloat16",
            "versions": versions(),
        }
        store_result(recipe, folder, step, metrics, trainer)
        if recipe.score_test:  # otherwise the checkpoints are kept, to score the test split from later
            for checkpoint in Path(args.output_dir).glob("checkpoint-*"):
                shutil.rmtree(checkpoint, ignore_errors=True)
            with suppress(OSError):  # a logger may have written there
                Path(args.output_dir).rmdir()
    trainer.accelerator.wait_for_everyone()
