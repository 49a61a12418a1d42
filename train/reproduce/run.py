"""Running the chosen rows, keeping each result, and writing the tables."""

import json
import logging
import shutil
from collections.abc import Sequence
from functools import cache
from operator import attrgetter
from pathlib import Path
from typing import Any

from valtiming.errors import ValTimingError
from valtiming.files import write_json, write_text
from valtiming.train.data.cache import file_stamp, key_of
from valtiming.train.data.stages import stage_rows
from valtiming.train.evaluation.predictions_file import read_seeds, write_predictions
from valtiming.train.recipes.loading import absolute_paths
from valtiming.train.recipes.migration import earlier_identities
from valtiming.train.recipes.settings import WORDS, Recipe
from valtiming.train.reproduce.experiments import Baselines, Bench
from valtiming.train.reproduce.rows import EXPERIMENTS, Fused, Llm, Text
from valtiming.train.reproduce.tables import Outcome, Results, as_latex, as_markdown, gather
from valtiming.train.runs.folder import check_free, locked

_RENDERED = {"tables.md": as_markdown, "tables.tex": as_latex}

logger = logging.getLogger(__name__)


def reproduce(
    recipe: Recipe, output: str | Path, rows: Sequence[str] = tuple(EXPERIMENTS), baselines: Baselines | None = None
) -> Results:
    """Run those of `rows` that `output` does not hold yet. The tables show every finished row, chosen now or not."""
    output = Path(output).resolve()
    check_free(output)
    scratch, recipe = not recipe.cache_dir, _for_tables(recipe, output)
    folds = [stage_rows(recipe, ["timing"], fold)["timing"] for fold in range(recipe.folds or 1)]
    if not folds[0].get("test"):
        raise ValTimingError("timing: the test split is empty; it needs more speakers, or other data.ratios")
    bench = Bench(recipe, output, folds, baselines or Baselines())
    with locked(output):
        stamps = _stamps(bench, [name for name in EXPERIMENTS if name in rows or _record(bench, name).exists()])
        outcomes = {name: _earlier(bench, name, stamps.get(name, [])) for name in EXPERIMENTS}
        waiting = [name for name in rows if not outcomes[name].seeds]
        outcomes |= dict.fromkeys(waiting, Outcome(reason="not reached yet; the same command resumes"))
        kept = [] if recipe.overwrite else _edited_tables(output)
        results = _write_tables(bench, outcomes, kept)
        for number, name in enumerate(waiting, 1):
            logger.info("Row %d of %d: %s", number, len(waiting), name)
            outcomes[name] = _attempt(bench, name, stamps[name][0])
            results = _write_tables(bench, outcomes, kept)
        for name in kept:
            message = "%s was edited, or written by another version, so it is kept. --overwrite writes it anew."
            logger.warning(message, output / name)
        if scratch:
            shutil.rmtree(output / "cache", ignore_errors=True)
    return results


def _for_tables(recipe: Recipe, output: Path) -> Recipe:
    if recipe.timing.init_from or not recipe.timing.enabled:
        raise ValTimingError("reproduce trains the timing stage anew: it must be enabled, and have no init_from")
    distil = recipe.distil.model_copy(update={"enabled": False})
    cache_dir = recipe.cache_dir or str(output / "cache")
    return absolute_paths(recipe.model_copy(update={"distil": distil, "score_test": True, "cache_dir": cache_dir}))


def _stamps(bench: Bench, names: Sequence[str]) -> dict[str, list[str]]:
    """For each row, a digest of the settings and data that its result rests on; then its forms in earlier releases."""
    recipe = bench.recipe

    @cache
    def stage(name: str, with_text: bool = False) -> list[str]:
        forms = [recipe.stage(name).identity(), *earlier_identities(recipe.stage(name))]
        try:
            splits = bench.folds[0] if name == "timing" else stage_rows(recipe, [name], 0)[name]
        except ValTimingError:  # the rows that need this stage will give the reason
            return [""] * len(forms)
        columns = ("start", "end", "channel", "label", "emotion", "sentiment", *["text"] * with_text)
        data = {
            split: [(r.audio and file_stamp(r.audio), *attrgetter(*columns)(r)) for r in rows]
            for split, rows in splits.items()
        }
        return [key_of(form, data, recipe.seeds or recipe.seed, recipe.folds) for form in forms]

    stamps = {}
    for name in names:
        experiment = EXPERIMENTS[name][0]
        needs, reads_words = [], isinstance(experiment, Text | Llm)
        if isinstance(experiment, Fused):
            own = bench.fused_recipe(experiment)
            needs, reads_words = own.needs("timing"), WORDS in own.timing.used_branches
        parts = [stage("timing", reads_words), *map(stage, needs)]
        stamps[name] = [key_of(*form) for form in zip(*parts, strict=True)]
    return stamps


def _record(bench: Bench, name: str) -> Path:
    """Written last: a row that has one is finished."""
    return bench.output / "rows" / name / "result.json"


def _earlier(bench: Bench, name: str, stamps: Sequence[str]) -> Outcome:
    """A finished row's result. One from other settings stops the run, so that no table mixes two experiments."""
    path = _record(bench, name)
    if not path.exists():
        return Outcome(reason="not selected")
    record: dict[str, Any] = json.loads(path.read_bytes())
    folder, advice = path.parent, "choose another output folder, or delete that one to run the row again"
    if record["stamp"] not in stamps:
        raise ValTimingError(f"{folder} was run with other settings or data; {advice}")
    named = bench.baselines.named(EXPERIMENTS[name][0])
    if named and named not in (record["named"], record["details"]["model"]):
        raise ValTimingError(f"{folder} was run with {record['details']['model']}, not {named}; {advice}")
    return Outcome(read_seeds(folder / "predictions.csv")[""], record["details"])


def _attempt(bench: Bench, name: str, stamp: str) -> Outcome:
    experiment, path = EXPERIMENTS[name][0], _record(bench, name)
    try:
        seeds, details = bench.run(name, experiment)
    except ValTimingError as error:
        logger.warning("%s is not run: %s", name, error)
        return Outcome(reason=str(error))
    write_predictions(path.with_name("predictions.csv"), {"": seeds})
    write_json(path, {"stamp": stamp, "named": bench.baselines.named(experiment), "details": details})
    return Outcome(seeds, details)


def _edited_tables(output: Path) -> list[str]:
    """Those that no longer say what tables.json does."""
    present = [name for name in _RENDERED if (output / name).exists()]
    try:
        results = json.loads((output / "tables.json").read_bytes())
        return [name for name in present if (output / name).read_bytes() != _RENDERED[name](results).encode()]
    except (OSError, ValueError, KeyError):
        return present


def _write_tables(bench: Bench, outcomes: dict[str, Outcome], kept: Sequence[str]) -> Results:
    results = gather(outcomes, bench)
    write_json(bench.output / "tables.json", results)
    for name in _RENDERED.keys() - kept:
        write_text(bench.output / name, _RENDERED[name](results))
    return results
