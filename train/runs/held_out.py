"""Which rows of a corpus may score a model: those that its training held out, however the corpus was split."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from valtiming.data_builders.corpus import LAYOUTS
from valtiming.data_builders.record import TRAIN, VALIDATION, Record
from valtiming.data_builders.schema import INPUTS, SPLITS, Row, by_split
from valtiming.data_builders.splitting.assigning import TooFewGroups, assign_splits
from valtiming.errors import ValTimingError
from valtiming.formats.values import fold
from valtiming.inference import store
from valtiming.train.data.corpora import Splits, load_splits
from valtiming.train.evaluation.predictions_file import read_predictions
from valtiming.train.evaluation.scoring import Selection
from valtiming.train.recipes.loading import load_recipe
from valtiming.train.recipes.migration import read_settings
from valtiming.train.recipes.settings import SETTINGS_FILE, Data, Recipe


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

    @property
    def recipe(self) -> Recipe:
        return load_recipe(self.folder / "recipe.yaml")

    def recovered(self, rows: Sequence[Row]) -> Record:
        """The record of a run that kept none: whatever of its corpus its tables do not hold out was trained on.

        If that corpus has moved, `rows` may be it.
        """
        held: Splits = {}
        own: Sequence[Row] = []
        for split in SPLITS[1:]:
            with suppress(ValTimingError):
                table = self.table(split)
                held[split] = list(read_predictions(table).rows if table.exists() else self._planned().get(split, []))
        data, marks = self.data, {split: _marks(part) for split, part in held.items()}
        with suppress(ValTimingError):
            own = _as_given(data)
        if not _marks(own) & marks.get("validation", set()) and _marks(rows) & marks.get("validation", set()):
            own = rows
        by_name = data.split_by in ("group", "speaker")
        speakers = {row.speaker: split for split, part in held.items() for row in part if row.speaker and by_name}
        splits: Splits = {}
        for row in own:
            found = next((name for name in held if marks[name] & _marks([row])), speakers.get(row.speaker or ""))
            if found or not data.sample or row.split == "train":  # a sample's tables list only some held-out rows
                splits.setdefault(found or "train", []).append(row)
        alone = not (self.recipe.needs(self.stage) or parent_of(self.recipe, self.stage))
        return Record.of(splits) | Record(complete=alone and bool(own))

    def _planned(self) -> Splits:
        """For a run that left its test split unscored. `plan` refuses if the corpus has changed since."""
        from valtiming.train.runs.folder import RunFolder
        from valtiming.train.runs.plan import plan

        recipe = self.recipe
        number = int(self.folder.name.removeprefix("fold-")) if recipe.folds else None
        return plan(recipe, RunFolder(self.folder, recipe), [self.stage], number)[0].rows


def parent_of(recipe: Recipe, name: str) -> str | None:
    """The trained model from outside the run that a stage starts from, or learns from."""
    return {"timing": recipe.timing.init_from, "distil": recipe.distil.teacher}.get(name)


def record_of(model: Path, rows: Sequence[Row]) -> Record:
    """What a model's folder, or else the run beside it, tells of its training. `rows` are those asked about."""
    run = Run.of(model)
    return Record.read(model) or (run.recovered(rows) if run else Record(complete=False))


def inherited(recipe: Recipe, names: Sequence[str], rows: Sequence[Row]) -> Record:
    """What the models from outside the run, which the named stages start from or learn from, have met."""
    record = Record()
    for name in names:
        if parent := parent_of(recipe, name):
            record |= record_of(store.find_model(parent), rows)
        for origin in recipe.origins(name).values():  # it may be an encoder that another run trained
            record |= Record.read(Path(origin.backbone)) or Record()
    return record.inherited()


def voices_note(model: Path, rows: Splits, split: str) -> str:
    """For a card: whether the model, or any of its ancestors, trained on the people in one of its splits."""
    others = [row for name, part in rows.items() if name != split for row in part]
    return (Record.read(model) or Record.of(rows)).voices(rows[split], others, split)[0]


def select_rows(data: Data, split: str, models: Sequence[Path], inputs: Sequence[str] = INPUTS) -> Selection:
    """The rows of `split` (or "all") that have one of `inputs`, and that no model's folder has in an earlier split."""
    rows, where = _as_given(data, inputs), ", ".join(data.dir or [])
    records = [record_of(model, rows) for model in models]
    places = [record.places(rows) for record in records]
    chosen, notes = [True] * len(rows), []
    if split != "all":
        rank, named = SPLITS.index(split), [row.split for row in rows]
        own = [(record, found) for record, found in zip(records, places, strict=True) if rank in found]
        for record, found in own:
            known = record.knows(rows) if data.sample else chosen
            chosen = [
                before and exact and place == rank for before, exact, place in zip(chosen, known, found, strict=True)
            ]
        if not own:
            if set(named) == {"train"}:
                named = [*_split_anew(data, rows, where)]
                notes.append(
                    f"The data names no splits, so it was split here and {named.count(split):,} of {len(rows):,} rows "
                    "are scored. If the model has trained on none of them, --split all scores every row."
                )
            elif split not in named:
                raise ValTimingError(f"{where}: no {split} split; give --split {' or '.join([*by_split(rows), 'all'])}")
            chosen = [name == split for name in named]
        for found in places:
            chosen = [before and (place is None or place >= rank) for before, place in zip(chosen, found, strict=True)]
        if not any(chosen):
            whose = " and ".join(map(str, models)) or "the data"
            raise ValTimingError(
                f"{where}: none of its rows was in the {split} split of {whose}. To score every row, add --split all"
            )
        if rank and (left := sum(name == split and not taken for name, taken in zip(named, chosen, strict=True))):
            notes.append(
                f"{left:,} rows of the data's {split} split are left out, since training did not hold them out."
            )
    scored, others = ([row for row, taken in zip(rows, chosen, strict=True) if taken == side] for side in (True, False))
    if split == "train" or (split == "all" and any(TRAIN in found for found in places)):
        notes.append("These rows include training rows, so the scores say nothing of new speech.")
    elif split == "validation" or (split == "all" and any(VALIDATION in found for found in places)):
        notes.append("The validation split chooses a model's checkpoint and threshold, which flatters its scores.")
    else:
        said = (record.voices(scored, others, "test") for record in records)
        notes += dict.fromkeys(sentence for sentence, doubt in said if doubt)
    return Selection(scored, others, notes)


def _as_given(data: Data, inputs: Sequence[str] = INPUTS) -> list[Row]:
    """With these ratios, only the corpus's own split column takes a row out of train."""
    splits = load_splits(data.model_copy(update={"ratios": [1, 0, 0], "sample": None}), inputs=inputs)
    return [row for part in splits.values() for row in part]


def _marks(rows: Sequence[Row]) -> set[tuple[Any, ...]]:
    """A row is known by its path, or by what it keeps when its corpus moves to another folder."""
    return {
        (place, row.channel, row.start, round(row.seconds, 3))
        for row in rows
        for place in (row.audio, (PurePath(row.recording).name, fold(row.group)))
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
