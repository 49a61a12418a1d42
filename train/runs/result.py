"""Putting a trained stage's result in its place, unless that would lose what the user has done to an earlier one."""

import logging
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import torch

from valtiming.data_builders.corpus import LAYOUTS
from valtiming.data_builders.record import Record
from valtiming.data_builders.schema import SPLITS
from valtiming.files import replacing, write_json
from valtiming.inference.detector import load
from valtiming.train.data.corpora import Splits
from valtiming.train.evaluation.events import detect_tracks, event_scores
from valtiming.train.evaluation.predictions_file import read_predictions
from valtiming.train.evaluation.summary import Summary, summarise
from valtiming.train.recipes.settings import STAGES, Recipe
from valtiming.train.runs.card import write_card
from valtiming.train.runs.folder import RunFolder
from valtiming.train.runs.held_out import record_of
from valtiming.train.runs.plan import Step

logger = logging.getLogger(__name__)


def store_result(
    recipe: Recipe,
    folder: RunFolder,
    step: Step,
    metrics: dict[str, Any],
    save: Callable[[Path], None],
    device: torch.device,
) -> None:
    """Write the result and its card, and then the metrics, which mark the stage as finished."""
    name, result = step.name, folder.result(step.name)
    if folder.metrics(name) and not folder.may_replace(name):  # its test split has been scored afterwards
        logger.info("%s may have been edited, so it is left as it is. Its card lacks the test scores.", result)
    else:
        if not folder.may_replace(name):  # it was edited while this stage trained
            aside = next(path for n in count(1) if not (path := result.with_name(f"{result.name}-{n}")).exists())
            logger.warning("%s has been changed, so it is kept as %s.", result, result.rename(aside))
        with replacing(result) as scratch:
            save(scratch)
            _record(recipe, folder, step).write(scratch)
            if name in STAGES[2:]:
                splits: list[str] = [split for split in SPLITS[1:] if split in metrics]
                summaries = {split: _summary(folder.path / name, split, step.rows) for split in splits}
                summaries[splits[-1]]["events"] = _events(scratch, splits[-1], step.rows, device)
                write_card(scratch, recipe, {**folder.all_metrics(), name: metrics}, step.rows, summaries)
            folder.note_written(name, scratch)
            if result.exists():
                result.rename(scratch.with_name("earlier"))
    write_json(folder.path / name / "metrics.json", metrics)


def _record(recipe: Recipe, folder: RunFolder, step: Step) -> Record:
    record = Record.of(step.rows, names=not LAYOUTS[recipe.stage(step.name).data.corpus].own_cast) | step.inherited
    for need in recipe.needs(step.name):
        record |= record_of(folder.result(need), []).inherited()
    return record


def _summary(stage: Path, split: str, rows: Splits) -> Summary:
    labelled = [row for row in rows["train"] if row.label is not None]
    return summarise(read_predictions(stage / f"predictions-{split}.csv"), labelled)


def _events(model: Path, split: str, rows: Splits, device: torch.device) -> Summary | None:
    """From the saved model, as it will be used."""
    if all(row.start is None for row in rows[split]):
        return None
    detector = load(model, device=str(device))
    tracks = detect_tracks(detector, rows[split], [row for name in rows if name != split for row in rows[name]])
    return event_scores(tracks, detector.threshold) if tracks else None
