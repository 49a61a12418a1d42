"""A learning curve: one recipe on more and more of the training rows, always scored on the same test split."""

import os
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from valtiming.errors import ValTimingError
from valtiming.files import write_json
from valtiming.train.data.stages import stage_rows
from valtiming.train.evaluation.summary import System, score_split
from valtiming.train.recipes.loading import absolute_paths
from valtiming.train.recipes.settings import STAGES, Recipe
from valtiming.train.runs.borrowing import run_borrowing
from valtiming.train.runs.folder import check_free, claim
from valtiming.train.runs.held_out import inherited
from valtiming.train.runs.repeats import read_run

SCORES = ("roc_auc", "macro_f1")


def learning_curve(recipe: Recipe, output: Path, sizes: Sequence[int]) -> list[dict[str, Any]]:
    """A point for each size, and one for all the rows. Each size's rows include those of the smaller ones."""
    deciding = [name for name in STAGES[2:] if recipe.stage(name).enabled]
    if not deciding:
        raise ValTimingError("a learning curve needs the timing or the distil stage")
    if any(recipe.stage(name).data.limit for name in deciding):
        raise ValTimingError("a learning curve sets data.limit itself; leave that setting out")
    output, last = output.resolve(), deciding[-1]
    check_free(output)
    if (output / "recipe.yaml").exists():
        raise ValTimingError(f"{output} holds a single run; choose another folder for the learning curve")
    scratch = not recipe.cache_dir
    recipe = absolute_paths(recipe.model_copy(update={"cache_dir": recipe.cache_dir or str(output / "cache")}))
    met = partial(inherited, recipe, deciding)
    rows = stage_rows(recipe, [last], 0, met)[last]
    most = sum(row.label is not None and not row.extra for row in rows["train"])
    if max(sizes) > most:
        raise ValTimingError(f"the training split has {most:,} rows, so the curve cannot reach {max(sizes):,}")
    points = {size: _limited(recipe, deciding, size) for size in sorted(set(sizes) - {most})} | {most: recipe}
    stage_rows(points[min(points)], [last], 0, met)  # too few rows are refused before anything is written
    claim(output)
    split, curve = "test" if recipe.score_test and rows.get("test") else "validation", []
    for size, one in points.items():
        folder = output / f"rows-{size}"
        run_borrowing(one, folder, output / "stages")
        summary = score_split([System(folder.name, read_run(folder, split, recipe.seeds))])
        point = {key: summary[key] for key in ("utterances", *SCORES)}
        intervals = {key: summary["intervals"][key] for key in SCORES}
        curve.append({"training_rows": size, "split": split, **point, "intervals": intervals})
    if os.environ.get("RANK", "0") == "0":
        write_json(output / "curve.json", curve)
        if scratch:
            shutil.rmtree(output / "cache", ignore_errors=True)
    return curve


def _limited(recipe: Recipe, names: Sequence[str], size: int) -> Recipe:
    recipe = recipe.model_copy(deep=True)
    for name in names:
        recipe.stage(name).data.limit = size
    return recipe
