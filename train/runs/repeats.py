"""A run's seeds and folds: where each one is, and what they come to together."""

from collections.abc import Sequence
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import yaml

from valtiming.errors import ValTimingError
from valtiming.train.evaluation.predictions import pool_folds
from valtiming.train.evaluation.predictions_file import Seeds, read_predictions

Metrics = dict[str, Any]


def runs_in(folder: Path, seeds: Sequence[int] | None = None) -> list[list[Path]]:
    """For each of `seeds` (by default, all there), its run or its folds' runs. Any other folder stands for itself."""
    if seeds is None:
        seeds = [int(path.name[5:]) for path in folder.glob("seed-*") if path.name[5:].isdecimal() and path.is_dir()]
    runs = []
    for seed in [folder / f"seed-{number}" for number in sorted(set(seeds))] or [folder]:
        recipe = next(seed.glob("fold-*/recipe.yaml"), None)
        folds = yaml.safe_load(recipe.read_bytes())["folds"] if recipe else 0
        runs.append([seed / f"fold-{number}" for number in range(folds)] or [seed])
        for run in runs[-1]:
            if run != folder and not _last_stage(run):
                raise ValTimingError(f"{run} is not finished; run the same training command to resume")
    return runs


def read_run(folder: Path, split: str, seeds: Sequence[int] | None = None) -> Seeds:
    """The answers that training left on a split, with each seed's folds pooled."""

    def table(run: Path) -> Path:
        if not ((stage := _last_stage(run)) and (stage / f"predictions-{split}.csv").exists()):
            raise ValTimingError(f"{folder}: not a table, nor a training run that has scored its {split} split")
        return stage / f"predictions-{split}.csv"

    runs = runs_in(folder, seeds)
    return [one for folds in runs for one in pool_folds([read_predictions(table(run)) for run in folds])]


def over_repeats(results: list[Metrics]) -> Metrics:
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


def _last_stage(run: Path) -> Path | None:
    return next((run / name for name in ("distil", "timing") if (run / name / "metrics.json").exists()), None)
