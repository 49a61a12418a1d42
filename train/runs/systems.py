"""From what `evaluate` is given (tables, runs, models, corpora) to each system's answers on each corpus."""

import logging
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Any, NamedTuple

from valtiming.data_builders.checking.shortcuts import find_shortcuts, shortcut_warnings
from valtiming.data_builders.record import TRAIN, Record
from valtiming.data_builders.schema import Row
from valtiming.errors import ValTimingError
from valtiming.train.evaluation.baselines import fit_baselines
from valtiming.train.evaluation.predictions import Predictions, aligned, pool_folds, share_utterances
from valtiming.train.evaluation.predictions_file import Seeds, read_predictions, read_seeds
from valtiming.train.evaluation.summary import System, on_common_rows
from valtiming.train.runs.repeats import read_run, runs_in

if TYPE_CHECKING:
    from valtiming.train.evaluation.scoring import Selection

Model = str | None  # None is the starter

logger = logging.getLogger(__name__)


class Corpus(NamedTuple):
    """The rows that each model is to score."""

    name: str
    models: list[tuple[str, list[list[Model]]]]  # each system's name and, for each seed, its model for each fold
    folds: list["Selection"]
    tables: list[Path | None]  # for each fold, the first run's answers from its training

    @property
    def rows(self) -> list[Row]:
        return [*self.folds[0].rows, *self.folds[0].others]


def read_systems(
    given: Sequence[Sequence[str]], encoding: str, split: str, threshold: float | None = None
) -> dict[str, list[System]]:
    """Each corpus's systems. `given` holds each option's tables and runs, as PATH, NAME=PATH or NAME@CORPUS=PATH."""
    found: dict[tuple[str, object], dict[str, Seeds]] = defaultdict(lambda: defaultdict(list))
    for option, arguments in enumerate(given):
        names, paths = zip(*map(_named, arguments), strict=True)
        read = [{"": read_run(p, split)} if p.is_dir() else read_seeds(p, encoding, split) for p in map(Path, paths)]
        unnamed = [next(iter(own.values()))[0] for name, own in zip(names, read, strict=True) if not name]
        if pooled := len(unnamed) > 1 and not share_utterances(unnamed):
            logger.info("These %d share no utterance, so they are pooled as the folds of one system.", len(unnamed))
        for place, (name, path, own) in enumerate(zip(names, paths, read, strict=True)):
            system, _, corpus = name.partition("@")
            key: tuple[str, object] = (system, None)
            if not system:
                key = (f"{len(unnamed)} pooled tables", option) if pooled else (path, (option, place))
            for column, seeds in own.items():
                found[key][corpus or column] += seeds
    only_runs = all(Path(_named(argument)[1]).is_dir() for arguments in given for argument in arguments)
    corpora: dict[str, list[System]] = {corpus: [] for own in found.values() for corpus in own}
    for corpus, systems in corpora.items():
        for (name, _), answers in found.items():
            if not (seeds := answers.get(corpus, [])):
                raise ValTimingError(f"{name} has no answers on {corpus or 'the corpus with no name'}")
            if not all(len(one.rows) == len(seeds[0].rows) and share_utterances([seeds[0], one]) for one in seeds[1:]):
                given_rows, seeds = sum(len(one.rows) for one in seeds), pool_folds(seeds)
                if given_rows != len(seeds) * len(seeds[0].rows):
                    raise ValTimingError(f"{name}: its tables answer some utterances more often than others")
            seeds = [one if threshold is None else replace(one, threshold=threshold) for one in seeds]
            systems.append(System(name, seeds))
        lead = systems[0].seeds[0]
        if only_runs:  # a table that lacks a row has a fault, but a run may have left one out
            systems[:] = on_common_rows(systems)
            if left := len(lead.rows) - len(systems[0].seeds[0].rows):
                logger.warning("%d rows are left out, since not every run has scored them.", left)
            lead = systems[0].seeds[0]
        systems[:] = [replace(own, seeds=[aligned(lead, one) for one in own.seeds]) for own in systems]
    return corpora


def select_corpus(arguments: Sequence[Model], split: str, options: Mapping[str, Any]) -> Corpus:
    """Fold by fold, the rows that every model held out. `options` replace the first run's data settings."""
    from valtiming.inference import store
    from valtiming.train.recipes.settings import Data
    from valtiming.train.runs.held_out import Run, select_rows

    systems: dict[tuple[str, int], list[list[Model]]] = defaultdict(list)
    for place, argument in enumerate(arguments):
        name, model = _named(argument) if argument else ("starter", "")
        folder, key = Path(model).expanduser(), (name, -1) if name else (model, place)
        found = runs_in(folder) if model and folder.is_dir() else [[folder]]
        systems[key] += [[model or None]] if found == [[folder]] else [list(map(str, own)) for own in found]
    seeds = [folds for own in systems.values() for folds in own]
    if len(counts := {len(folds) for folds in seeds} - {1}) > 1:
        raise ValTimingError(f"{' and '.join(name for name, _ in systems)} have different numbers of folds")
    selections, tables = [], []
    for fold in range(max(counts, default=1)):
        models = [folds[fold % len(folds)] for folds in seeds]
        folders = [store.find_model(model) for model in models if model]  # the starter heard nobody's data
        for folder in folders:
            store.read_config(folder)
        runs = [Run.of(folder) for folder in folders]
        data = next((run.data for run in runs if run), Data()).model_copy(
            update={k: v for k, v in options.items() if v}
        )
        if not data.dir:
            raise ValTimingError("nothing to score: give --data with a labelled folder or table, or --predictions")
        if counts and split == "train":
            raise ValTimingError("the folds of a cross-validation share their training rows; name one fold's folder")
        selections.append(select_rows(data, split, folders))
        tables.append(next((run.table(split) for run in runs if run), None))
    return Corpus(" + ".join(data.dir or ()), [(name, own) for (name, _), own in systems.items()], selections, tables)


def run_systems(
    corpus: Corpus, threshold: float | None, threads: int | None, device: str | None
) -> tuple[list[System], list[str]]:
    """Each system's answers, and what a reader must know of them."""
    from valtiming.inference.detector import load
    from valtiming.train.evaluation.scoring import answer_tracks, predict

    notes = [note for selection in corpus.folds for note in selection.notes]
    keys = [tuple(row.source for row in selection.rows) for selection in corpus.folds]
    systems: list[System] = []
    for name, models in corpus.models:
        seeds, tracks = [], []
        for folds in models:
            parts = {}  # one model meets the same rows only once
            for fold, (key, selection) in enumerate(zip(keys, corpus.folds, strict=True)):
                if (model := folds[fold % len(folds)], key) not in parts:
                    detector = load(model, threads=threads, device=device or "cpu")
                    part = predict(detector, selection.rows, threshold)
                    fitted = (
                        {} if systems else _baselines(part.rows, selection.others, detector.folder, corpus.tables[fold])
                    )
                    parts[model, key] = replace(part, baselines=fitted)
                    tracks += answer_tracks(detector, selection, threshold)
            seeds += pool_folds(list(parts.values()))
        notes += [detector.label_meaning] if detector.is_starter else []
        systems.append(System(name, seeds, tracks, detector.label_meaning))
    systems = on_common_rows(systems)
    if left := len(set().union(*keys)) - len({row.source for row in systems[0].seeds[0].rows}):
        notes.append(f"{left:,} rows are left out, since a model could not score them.")
    return systems, [*notes, *corpus_notes(corpus.rows, systems[0])]


def corpus_notes(rows: Sequence[Row], system: System) -> list[str]:
    """What the card and `evaluate` both say of the corpus that `system` was scored on, of which `rows` are all."""
    notes = [f"In this corpus {warning}." for warning in shortcut_warnings(find_shortcuts(rows))]
    notes += provenance_notes(system.seeds[0].rows)
    if any(row.audio for row in system.seeds[0].rows) and not system.tracks:
        notes.append(
            "No whole recording is scored, so these are scores on cut utterances. "
            "In use, a detector decides at every pause, and has more chances to validate falsely."
        )
    return notes


def provenance_notes(scored: Sequence[Row]) -> list[str]:
    """Whether the rows were typed, and whether a program made their labels."""
    notes = []
    if typed := sum(not row.audio for row in scored):
        share = "These figures are on" if typed == len(scored) else f"{typed:,} of the scored rows are from"
        notes.append(f"{share} typed dialogues, which say little of how the model does on speech.")
    for maker, title in (("rule", "A rule"), ("judge", "A language model")):
        if made := sum(row.labelled_by == maker for row in scored):
            notes.append(f"{title} made {'all' if made == len(scored) else f'{made:,}'} of the scored labels.")
    return notes


def _baselines(
    rows: Sequence[Row], others: Sequence[Row], model: Path | None, table: Path | None
) -> Mapping[str, Predictions]:
    """So that a model's card says the same, they are its run's own, or else fitted on the rows that it trained on."""

    def marks(rows: Sequence[Row]) -> list[object]:
        return [(PurePath(row.recording).name, row.channel, row.start, row.label) for row in rows]

    if table and table.exists():
        stored = read_predictions(table)
        if stored.baselines and marks(stored.rows) == marks(rows):
            return stored.baselines
    places = record.places(others) if model and (record := Record.read(model)) else []
    return fit_baselines(rows, list(compress(others, (place == TRAIN for place in places))) or others)


def _named(argument: str) -> tuple[str, str]:
    named = None if Path(argument).exists() else re.fullmatch(r"([^=/\\]+)=(.+)", argument)
    return (named[1], named[2]) if named else ("", argument)
