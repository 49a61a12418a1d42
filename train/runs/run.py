"""Running a recipe: its stages in order, for each seed and fold."""

import gc
import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path

from valtiming.errors import ValTimingError
from valtiming.files import write_json
from valtiming.train.data.cache import Cache
from valtiming.train.engine.arguments import join_processes
from valtiming.train.engine.trainer import StageTrainer
from valtiming.train.recipes.loading import absolute_paths
from valtiming.train.recipes.settings import Recipe
from valtiming.train.runs.folder import RunFolder, check_free, locked
from valtiming.train.runs.plan import Step, plan
from valtiming.train.runs.repeats import over_repeats
from valtiming.train.runs.stage import Metrics, begin_stage, train_stage

logger = logging.getLogger(__name__)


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
    return begin_stage(recipe, folder, step, _cache(recipe, output))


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
        done = folder.metrics(step.name)
        if done and not (recipe.score_test and "test" in step.rows and "test" not in done):
            logger.info("%s: already trained", step.name)
        else:
            train_stage(recipe, folder, step, cache)
            gc.collect()
    return folder.all_metrics()
