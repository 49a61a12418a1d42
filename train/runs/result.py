"""Putting a trained stage's result in its place, unless that would lose what the user has done to an earlier one."""

import logging
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from valtiming.data_builders.corpus import LAYOUTS
from valtiming.data_builders.record import Record
from valtiming.data_builders.schema import SPLITS
from valtiming.files import replacing, write_json
from valtiming.inference.detector import load
from valtiming.train.engine.trainer import Job, StageTrainer
from valtiming.train.evaluation.baselines import fit_baselines
from valtiming.train.evaluation.metrics import TITLES
from valtiming.train.evaluation.predictions_file import read_predictions, write_predictions
from valtiming.train.evaluation.scoring import Selection, answer_tracks, predict
from valtiming.train.evaluation.summary import Summary, System, score_split
from valtiming.train.recipes.settings import STAGES, Recipe
from valtiming.train.runs.card import write_card
from valtiming.train.runs.folder import RunFolder
from valtiming.train.runs.held_out import record_of
from valtiming.train.runs.plan import Step
from valtiming.train.runs.systems import corpus_notes

logger = logging.getLogger(__name__)


def store_result(
    recipe: Recipe,
    folder: RunFolder,
    step: Step,
    metrics: dict[str, Any],
    trainer: StageTrainer,
) -> None:
    """Write the result and its card, and then the metrics, which mark the stage as finished."""
    name, result = step.name, folder.result(step.name)
    if folder.metrics(name) and not folder.may_replace(name):  # its test split has been scored afterwards
        logger.info("%s may have been edited, so it is left as it is. Its card lacks the test scores.", result)
        if name in STAGES[2:]:
            _score(trainer.job, metrics, None)
    else:
        if not folder.may_replace(name):  # it was edited while this stage trained
            aside = next(path for n in count(1) if not (path := result.with_name(f"{result.name}-{n}")).exists())
            logger.warning("%s has been changed, so it is kept as %s.", result, result.rename(aside))
        with replacing(result) as scratch:
            trainer.save_model(scratch)
            _record(recipe, folder, step).write(scratch)
            if name in STAGES[2:]:
                summaries = _score(trainer.job, metrics, scratch)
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


def _score(job: Job, metrics: dict[str, Any], model: Path | None) -> dict[str, Summary]:
    """Score each split as `evaluate` will, and leave the baselines' answers in its table for that.

    The saved `model` answers the last split again, since int8 and mixed precision each move a probability a little.
    """
    rows, splits = job.rows, [split for split in SPLITS[1:] if split in metrics]
    everyone = [row for part in rows.values() for row in part]
    detector = load(model, device="cpu" if any(model.glob("*.onnx")) else str(job.args.device)) if model else None
    summaries = {}
    for split in splits:
        table = job.folder / f"predictions-{split}.csv"
        final = detector if split == splits[-1] else None
        if final:
            answers = predict(final, rows[split], cache=job.cache)
        else:
            answers = replace(read_predictions(table), rows=rows[split])
        answers = replace(answers, baselines=fit_baselines(answers.rows, rows["train"], cache=job.cache))
        write_predictions(table, {"": [answers]})
        selection = Selection(rows[split], [row for name in rows if name != split for row in rows[name]])
        tracks = answer_tracks(final, selection) if final else []
        system = System("This model", [answers], tracks)
        summaries[split] = score_split([system], notes=corpus_notes(everyone, system))
        metrics[split] |= {key: summaries[split][key] for key in TITLES}
    return summaries
