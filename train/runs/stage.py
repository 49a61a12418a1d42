"""Training one stage of a run, and writing its result, scores and predictions."""

import logging
import time
from pathlib import Path
from typing import Any

from transformers import set_seed

from valtiming.files import write_json
from valtiming.train.data.cache import Cache
from valtiming.train.engine import checkpoints
from valtiming.train.engine.arguments import training_arguments
from valtiming.train.engine.callbacks import summary
from valtiming.train.engine.machine import Machine
from valtiming.train.engine.trainer import Job, StageTrainer
from valtiming.train.evaluation.predictions_file import write_answers
from valtiming.train.recipes.settings import Recipe
from valtiming.train.runs.folder import RunFolder, versions
from valtiming.train.runs.plan import TRAINERS, Step
from valtiming.train.runs.result import store_result

logger = logging.getLogger(__name__)
Metrics = dict[str, Any]


def begin_stage(recipe: Recipe, folder: RunFolder, step: Step, cache: Cache) -> StageTrainer:
    name, path = step.name, folder.path / step.name
    args = training_arguments(recipe.stage(name), path / "checkpoints", recipe.seed, TRAINERS[name].metrics)
    machine = Machine.of(args)
    machine.on_first(lambda: folder.begin(name, step.identity))
    counts = ", ".join(f"{len(part)} {split}" for split, part in step.rows.items())
    logger.info("%s: %s; on %s", name, counts, machine)
    inputs = {need: folder.result(need) for need in recipe.needs(name)}
    sources = {key: inputs.get(origin.stage or "") or origin.backbone for key, origin in recipe.origins(name).items()}
    set_seed(recipe.seed)
    job = Job(name, recipe.stage(name), step.rows, path, args, cache, sources, inputs, step.emotion_rows)
    return TRAINERS[name](job)


def train_stage(recipe: Recipe, folder: RunFolder, step: Step, cache: Cache) -> None:
    name, path, started = step.name, folder.path / step.name, time.monotonic()
    earlier = folder.metrics(name) or {}
    trainer = begin_stage(recipe, folder, step, cache)
    args = trainer.args
    trainer.fit()
    scored = ["validation", "test"] if recipe.score_test and "test" in step.rows else ["validation"]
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
            "device": trainer.machine.device_name,
            "processes": args.world_size,
            "bf16": args.bf16,
            "versions": versions(),
        }
        store_result(recipe, folder, step, metrics, trainer.save_model, args.device)
        if recipe.score_test:  # otherwise the checkpoints are kept, to score the test split from later
            checkpoints.discard(Path(args.output_dir))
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
