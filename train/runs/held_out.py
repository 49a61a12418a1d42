"""Which rows of a corpus may score a model: those that its training held out, however the corpus was split."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress
from pathlib import Path, PurePath
from typing import Any

from valtiming.data_builders.corpus import LAYOUTS
from valtiming.data_builders.schema import Row
from valtiming.data_builders.splitting.assigning import TooFewGroups, assign_splits
from valtiming.errors import ValTimingError
from valtiming.formats.values import fold
from valtiming.train.data.corpora import Splits, load_splits
from valtiming.train.data.stages import shares_voices
from valtiming.train.evaluation.predictions_file import read_predictions
from valtiming.train.evaluation.scoring import Selection
from valtiming.train.recipes.loading import load_recipe
from valtiming.train.recipes.migration import read_settings
from valtiming.train.recipes.settings import SETTINGS_FILE, Data


@dataclass(frozen=True)
class Run:
    """The training run that a model folder lies in, and the stage that made the model."""

    folder: Path
    stage: str

    @classmethod
    def of(cls, model: Path) -> "Run | None":
        model = model.resolve()
        for stage in {"model": ("distil", "timing"), "teacher": ("timing",)}.get(model.name, ()):
            if (model.parent / stage / "metrics.json").exists():
                return cls(model.parent, stage)
        return None

    @property
    def data(self) -> Data:
        return read_settings(self.folder / self.stage / SETTINGS_FILE)[0].data

    def table(self, split: str) -> Path:
        return self.folder / self.stage / f"predictions-{split}.csv"

    def held_out(self, split: str) -> Sequence[Row]:
        """From the run's own table, which stays true if the corpus is later edited, moved or split anew."""
        table = self.table(split)
        return read_predictions(table).rows if table.exists() else self._planned().get(split, [])

    def _planned(self) -> Splits:
        """For a run that left its test split unscored. `plan` refuses if the corpus has changed since."""
        from valtiming.train.runs.folder import RunFolder
        from valtiming.train.runs.plan import plan

        recipe = load_recipe(self.folder / "recipe.yaml")
        number = int(self.folder.name.removeprefix("fold-")) if recipe.folds else None
        return plan(recipe, RunFolder(self.folder, recipe), [self.stage], number)[0].rows


def select_rows(data: Data, split: str, runs: Sequence[Run | None]) -> Selection:
    """The rows of `split` (or "all") that every model held out. `runs` has None for a model of unknown training."""
    given = _as_given(data)
    rows = [row for part in given.values() for row in part]
    named = [name for name, part in given.items() for _ in part]
    where = ", ".join(data.dir or [])
    trained_here = [run for run in runs if run and _trained_on(run, rows)]
    notes = []
    if split == "all":
        chosen = [True] * len(rows)
    elif trained_here:
        chosen = [all(agree) for agree in zip(*(_in_split(run, rows, split) for run in trained_here), strict=True)]
        if not any(chosen):
            folders = " and ".join(str(run.folder) for run in trained_here)
            raise ValTimingError(
                f"{where}: none of its rows was in the {split} split of {folders}. "
                "If no model has trained on any of them, add --split all"
            )
        if split != "train" and (left := sum(name == split and not c for name, c in zip(named, chosen, strict=True))):
            notes.append(
                f"{left:,} rows that the data calls {split} are left out, since training did not hold them out."
            )
    elif set(given) != {"train"}:
        if split not in given:
            raise ValTimingError(f"{where}: no {split} split; give --split {' or '.join([*given, 'all'])}")
        chosen = [name == split for name in named]
    else:
        chosen = [name == split for name in _split_anew(data, rows, where)]
        notes.append(
            f"The data names no splits, so it was split here and {sum(chosen):,} of {len(rows):,} rows are scored. "
            "If the model has trained on none of them, --split all scores every row."
        )
        if None in runs:
            notes.append(
                "No training run lies beside the model. If it was trained on this data, give the run's own folder, "
                "or these rows may be ones that it has heard."
            )
    if split == "train" or (split == "all" and trained_here):
        notes.append("These rows include training rows, so the scores say nothing of new speech.")
    elif split == "validation":
        notes.append("The validation split chooses a model's checkpoint and threshold, which flatters its scores.")
    scored, others = ([row for row, taken in zip(rows, chosen, strict=True) if taken == side] for side in (True, False))
    if split == "test" and (note := next(filter(None, (_voices_note(run, scored, rows) for run in trained_here)), "")):
        notes.append(note)
    if not scored:
        raise ValTimingError(f"{where}: the {split} split is empty; give another --split")
    return Selection(scored, others, notes)


def by_fold(models: Sequence[str | None]) -> list[list[str | None]]:
    """The models to score together: as they are or, where one is a cross-validation's folder, fold by fold."""
    folds = [list(map(str, _fold_runs(Path(model).expanduser()))) if model else [] for model in models]
    if len(counts := {len(runs) for runs in folds if runs}) > 1:
        raise ValTimingError(f"{' and '.join(map(str, models))} have different numbers of folds")
    pairs = list(zip(models, folds, strict=True))
    return [[runs[fold] if runs else model for model, runs in pairs] for fold in range(max(counts, default=1))]


def prediction_tables(folder: Path, split: str) -> list[str]:
    runs = [Run.of(run / "model") for run in _fold_runs(folder) or [folder]]
    tables = [run.table(split) for run in runs if run]
    if not (tables and all(table.exists() for table in tables)):
        raise ValTimingError(f"{folder}: not a table, nor a training run that has scored its {split} split")
    return list(map(str, tables))


def _fold_runs(folder: Path) -> list[Path]:
    """The runs of a cross-validation, in order; empty for any other folder."""
    if seeds := sorted(path for path in folder.glob("seed-*") if any(path.glob("**/recipe.yaml"))):
        raise ValTimingError(f"{folder} holds a run for each seed; name one of them, such as {seeds[0]}")
    recipes = sorted(folder.glob("fold-*/recipe.yaml"))
    folds = [folder / f"fold-{number}" for number in range(load_recipe(recipes[0]).folds or 0)] if recipes else []
    for run in folds:
        if not Run.of(run / "model"):
            raise ValTimingError(f"{run} is not finished; run the same training command to resume")
    return folds


def _voices_note(run: Run, scored: Sequence[Row], rows: Sequence[Row]) -> str:
    """A split by utterance shares no voices if the corpus's own split column kept them apart."""
    if run.data.split_by in ("group", "speaker"):
        return ""
    with suppress(ValTimingError):  # the corpus may have moved, and `rows` are then all that is known of it
        corpus = _as_given(run.data)
        # With `data.sample`, the run's tables list only some of the rows that the corpus holds out.
        rows = corpus.get("train", []) if run.data.sample else [row for part in corpus.values() for row in part]
    heard = list(compress(rows, _in_split(run, rows, "train")))
    if shares_voices(heard, scored):
        return f"Training split the data by {run.data.split_by}, so the model has heard these voices."
    unnamed = not all(row.speaker for row in scored)
    return "The data does not name every speaker, so the model may have heard these voices." * unnamed


def _trained_on(run: Run, rows: Sequence[Row]) -> bool:
    """Whether any row is in the run's corpus. Once that corpus is gone, only its validation rows can tell."""
    present = _marks(rows)
    if present & _marks(run.held_out("validation")):
        return True
    try:
        corpus = _as_given(run.data)
    except ValTimingError:
        return False
    return any(present & _marks(part) for part in corpus.values())


def _as_given(data: Data) -> Splits:
    """With these ratios, only the corpus's own split column takes a row out of train."""
    return load_splits(data.model_copy(update={"ratios": [1, 0, 0], "sample": None}))


def _in_split(run: Run, rows: Sequence[Row], split: str) -> list[bool]:
    if split == "train":
        held = zip(_in_split(run, rows, "validation"), _in_split(run, rows, "test"), strict=True)
        return [not any(places) for places in held]
    held_out = run.held_out(split)
    known = _marks(held_out)
    # Where speakers were kept apart, a held-out speaker's further rows are held out too.
    speakers = {row.speaker for row in held_out} - {None} if run.data.split_by in ("group", "speaker") else set()
    return [bool(known & _marks([row])) or row.speaker in speakers for row in rows]


def _marks(rows: Sequence[Row]) -> set[tuple[Any, ...]]:
    """A row is known by its path, or by what it keeps when its corpus moves to another folder."""
    return {
        (place, row.channel, row.start, round(row.seconds, 3))
        for row in rows
        for place in (row.audio, (PurePath(row.audio).name, fold(row.group)))
    }


def _split_anew(data: Data, rows: Sequence[Row], where: str) -> list[str]:
    groups, labels = [row.group for row in rows], [row.label for row in rows]
    try:
        return assign_splits(groups, labels, data.ratios or LAYOUTS[data.corpus].ratios, data.seed)
    except TooFewGroups as error:
        raise ValTimingError(
            f"{where}: it names no splits, and has too few speakers to split. "
            "If the model has not trained on it, add --split all"
        ) from error
