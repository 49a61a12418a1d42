"""Each stage's rows, with the speakers that the timing stage holds out kept out of every stage's training."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from valtiming.data_builders.checking.checks import unusable
from valtiming.data_builders.corpus import LAYOUTS
from valtiming.data_builders.record import Record, met_groups, unmet_splits
from valtiming.data_builders.schema import SPLITS, Row
from valtiming.data_builders.splitting.assigning import TooFewGroups, assign_folds
from valtiming.errors import ValTimingError
from valtiming.formats.values import fold as fold_name
from valtiming.train.data.corpora import Splits, load_splits, sample
from valtiming.train.recipes.settings import Data, DistilStage, Recipe

logger = logging.getLogger(__name__)
_REQUIRED = {"emotion": ("emotion",), "paralinguistic": (), "timing": ("label",), "distil": ("label",)}


def stage_rows(
    recipe: Recipe,
    names: Sequence[str],
    fold: int | None = None,
    inherited: Callable[[Sequence[Row]], Record] = lambda rows: Record(),
) -> dict[str, Splits]:
    """Load and check the named stages' corpora. What `inherited` says that earlier models met is not held out."""
    loaded: dict[str, Splits] = {}

    def load(name: str, data: Data, require: tuple[str, ...]) -> Splits:
        inputs = recipe.inputs(name)
        key = f"{_whole(data)!r}{require}{inputs}"
        if key not in loaded:
            loaded[key] = load_splits(data, require, name, inputs)
        return loaded[key]

    anchor = "timing" if recipe.timing.enabled and recipe.timing.data.dir else "distil"
    held: Splits = {}
    if recipe.stage(anchor).enabled and recipe.stage(anchor).data.dir:
        held = load(anchor, recipe.stage(anchor).data, _REQUIRED[anchor])
        held = _unmet(held, inherited, recipe.stage(anchor).data.seed, recipe.folds, fold)
    result = {}
    for name in names:
        stage = recipe.stage(name)
        if held and name in (anchor, "distil") and _whole(stage.data) == _whole(recipe.stage(anchor).data):
            spoken = {split: [row for row in rows if row.audio] for split, rows in held.items()}
            splits = held if name == anchor else spoken
        else:
            splits = load(name, stage.data, _REQUIRED[name])
            if name == "distil":
                splits = _unmet(splits, inherited, stage.data.seed)
            splits = hold_out(splits, held, name, LAYOUTS[stage.data.corpus].own_cast)
        splits = splits | {"train": sample(splits.get("train", []), stage.data.limit, stage.data.seed)}
        if isinstance(stage, DistilStage):
            splits = _with_additions(splits, stage, held)
        check_usable(name, splits)
        result[name] = splits
    return result


def hold_out(splits: Splits, held: Splits, name: str, own_cast: bool = False) -> Splits:
    """Move a row to validation or test if `held` has its speaker, its recording or the row itself only there.

    In a corpus with its `own_cast`, a name alone is a namesake's, unless `held` has some of its recordings too.
    """
    rank: dict[Any, int] = {}
    for split in reversed(SPLITS):  # whoever is in several, as when splitting by utterance, gets the earliest
        rank |= dict.fromkeys((mark for row in held.get(split, []) for mark in _marks(row)), SPLITS.index(split))
    apart = not any(row.audio in rank for rows in splits.values() for row in rows)
    if own_cast and apart:
        return splits
    result: Splits = {}
    moved = []
    for split, rows in splits.items():
        for row in rows:
            target = SPLITS[max(SPLITS.index(split), *(rank.get(mark, 0) for mark in _marks(row)))]
            result.setdefault(target, []).append(row)
            if target != split:
                moved.append(row)
    if moved and apart:
        names = ", ".join(sorted({row.speaker or row.group for row in moved})[:10])
        advice = "If they are other people, rename them in one corpus"
        logger.warning(
            "%s: %d rows are held out, as timing holds out these names: %s. %s.", name, len(moved), names, advice
        )
    elif moved:
        logger.info("%s: %d rows are held out here too, since their speakers are held out of timing", name, len(moved))
    return result


def _whole(data: Data) -> Data:
    return data.model_copy(update={"limit": None})


def _marks(row: Row) -> list[Any]:
    speaker = [("speaker", fold_name(row.speaker))] if row.speaker else []
    place = row.audio or row.dialogue or row.text
    return [*speaker, place, (place, row.channel, row.start, row.end)]


def _unmet(
    splits: Splits,
    inherited: Callable[[Sequence[Row]], Record],
    seed: int,
    folds: int | None = None,
    fold: int | None = None,
) -> Splits:
    """Hold out only what no earlier model has met. Of `folds`, test on one, validate on the next, train on the rest."""
    rows = [row for part in splits.values() for row in part]
    met = met_groups(inherited(rows), rows)
    cause = "the model that this run starts from, or learns from, has met "
    cause += f"{sum(row.group in met for row in rows):,} of the {len(rows):,} labelled rows, or their speakers"
    if folds and fold is not None:
        free = [row for row in rows if row.group not in met]
        try:
            numbers = iter(assign_folds([row.group for row in free], [row.label for row in free], folds, seed))
        except TooFewGroups as error:
            raise ValTimingError(f"{cause}, and of the rest, {error}" if met else str(error)) from error
        roles = {fold: "test", (fold + 1) % folds: "validation"}
        chosen = ["train" if row.group in met else roles.get(next(numbers), "train") for row in rows]
        result = {split: [row for row, own in zip(rows, chosen, strict=True) if own == split] for split in SPLITS}
    elif (result := unmet_splits(splits, met, seed)).keys() < splits.keys():
        lost = " or ".join(split for split in splits if split not in result)
        raise ValTimingError(f"{cause}, which leaves no {lost} split. Add new speakers, or keep that model's splits")
    if met and result is not splits and not fold:
        logger.warning("%s, so the splits are changed to keep them out of the test.", cause.capitalize())
    return result


def _with_additions(splits: Splits, stage: DistilStage, held: Splits) -> Splits:
    """Add distillation's unlabelled and extra rows. Unless their table says otherwise, all are for training."""
    result = {split: list(rows) for split, rows in splits.items()}
    for folders, extra in ((stage.unlabelled, False), (stage.extra, True)):
        if folders:
            data = Data(
                dir=folders, label_column=stage.data.label_column, encoding=stage.data.encoding, ratios=[1, 0, 0]
            )
            added = hold_out(hold_out(load_splits(data, (), "distil"), held, "distil"), splits, "distil")
            if not extra:
                result.setdefault("train", []).extend(replace(row, label=None) for row in added.get("train", []))
                continue
            for split, repeats in (("train", stage.extra_repeats), ("validation", 1)):
                rows = [replace(row, extra=True) for row in added.get(split, []) if row.label is not None]
                if not rows and split == "train":
                    raise ValTimingError(f"distil.extra: no training row has a label in the column {data.label_column}")
                result.setdefault(split, []).extend(rows * repeats)
    return result


def check_usable(name: str, splits: Splits) -> None:
    if problems := unusable(splits, "label" in _REQUIRED[name]):
        raise ValTimingError(f"{name}: {problems[0]}")
