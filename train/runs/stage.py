"""Training one stage of a run, and writing its result, scores and predictions."""

import logging
import shutil
import time
from typing import Any

import torch
from transformers import set_seed

from valtiming.files import write_json
from valtiming.train.data.cache import Cache
from valtiming.train.engine.arguments import training_arguments
from valtiming.train.engine.callbacks import summary
from valtiming.train.engine.trainer import Job, StageTrainer
from valtiming.train.evaluation.predictions_file import write_answers
from valtiming.train.recipes.settings import Recipe
from valtiming.train.runs.folder import RunFolder, versions
from valtiming.train.runs.plan import TRAINERS, Step
from valtiming.train.runs.result import store_result

logger = logging.getLogger(__name__)
Metrics = dict[str, Any]


def train_stage(recipe: Recipe, folder: RunFolder, step: Step, cache: Cache) -> None:
    name, path, started = step.name, folder.path / step.name, time.monotonic()
    args = training_arguments(recipe.stage(name), path / "checkpoints", recipe.seed, TRAINERS[name].metrics)
    earlier = folder.metrics(name) or {}
    with args.main_process_first(local=False):
        if args.should_save:
            folder.begin(name, step.identity)
    rows = step.rows
    logger.info("%s: %s", name, ", ".join(f"{len(part)} {split}" for split, part in rows.items()))
    inputs = {need: folder.result(need) for need in recipe.needs(name)}
    sources = {key: inputs.get(origin.stage or "") or origin.backbone for key, origin in recipe.origins(name).items()}
    set_seed(recipe.seed)
    trainer = TRAINERS[name](Job(name, recipe.stage(name), rows, path, args, cache, sources, inputs, step.emotion_rows))
    trainer.fit()
    scored = ["validation", "test"] if recipe.score_test and "test" in rows else ["validation"]
    scores = {split: _score(trainer, split) for split in scored}
    if args.should_save:
        write_json(path / "log.json", trainer.state.log_history)
        metrics = {
            **scores,
            **trainer.findings,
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
        store_result(recipe, folder, step, metrics, trainer.save, args.device)
        if recipe.score_test:  # otherwise the checkpoints are kept, to score the test split from later
            shutil.rmtree(args.output_dir, ignore_errors=True)
    trainer.accelerator.wait_for_everyone()


def _score(trainer: StageTrainer, split: str) -> Metrics:
    examples = trainer.examples[split]
    loss, outputs = trainer.infer(examples)
    scores = {"loss": loss, **trainer.scores(examples, outputs)}
    logger.info("%s: %s  %s", trainer.job.name, split, summary(scores))
    columns = trainer.predictions(examples, outputs)
    if columns and trainer.is_world_process_zero():
        rows = [example.row for example in examples]
        write_answers(trainer.job.folder / f"predictions-{split}.csv", rows, columns)
    return scores
