"""Each stage's rows, with the speakers that the timing stage holds out kept out of every stage's training."""

import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from valtiming.data_builders.schema import SPLITS, Row
from valtiming.data_builders.splitting.assigning import assign_folds
from valtiming.errors import ValTimingError
from valtiming.formats.values import fold as fold_name
from valtiming.train.data.corpora import Splits, load_splits, sample
from valtiming.train.recipes.settings import Data, DistilStage, Recipe

logger = logging.getLogger(__name__)
_REQUIRED = {"emotion": ("emotion",), "paralinguistic": (), "timing": ("label",), "distil": ("label",)}


def stage_rows(recipe: Recipe, names: Sequence[str], fold: int | None = None) -> dict[str, Splits]:
    """Load and check the corpora of the named stages."""
    loaded: dict[str, Splits] = {}

    def load(name: str, data: Data, require: tuple[str, ...]) -> Splits:
        key = f"{_whole(data)!r}{require}"
        if key not in loaded:
            loaded[key] = load_splits(data, require, name)
        return loaded[key]

    anchor = "timing" if recipe.timing.enabled and recipe.timing.data.dir else "distil"
    held: Splits = {}
    if recipe.stage(anchor).enabled and recipe.stage(anchor).data.dir:
        held = load(anchor, recipe.stage(anchor).data, _REQUIRED[anchor])
        if fold is not None and recipe.folds:
            held = _fold(held, recipe.folds, fold, recipe.stage(anchor).data.seed)
    result = {}
    for name in names:
        stage = recipe.stage(name)
        if held and name in (anchor, "distil") and _whole(stage.data) == _whole(recipe.stage(anchor).data):
            splits = held
        else:
            splits = hold_out(load(name, stage.data, _REQUIRED[name]), held, name)
        splits = splits | {"train": sample(splits.get("train", []), stage.data.limit, stage.data.seed)}
        if isinstance(stage, DistilStage):
            splits = _with_additions(splits, stage, held)
        check_usable(name, splits)
        result[name] = splits
    return result


def shares_voices(heard: Iterable[Row], rows: Iterable[Row]) -> bool:
    """Whether any of `rows` has a speaker of `heard` or, where it names none, a channel of one of its recordings."""
    voices = {voice for row in heard for voice in (fold_name(row.speaker or ""), (row.audio, row.channel))}
    return any((fold_name(row.speaker) if row.speaker else (row.audio, row.channel)) in voices for row in rows)


def hold_out(splits: Splits, held: Splits, name: str) -> Splits:
    """Move a row to validation or test if `held` has its speaker, its recording or the row itself only there."""
    rank: dict[Any, int] = {}
    for split in reversed(SPLITS):  # whoever is in several, as when splitting by utterance, gets the earliest
        rank |= dict.fromkeys((mark for row in held.get(split, []) for mark in _marks(row)), SPLITS.index(split))
    result: Splits = {}
    moved = 0
    for split, rows in splits.items():
        for row in rows:
            target = SPLITS[max(SPLITS.index(split), *(rank.get(mark, 0) for mark in _marks(row)))]
            result.setdefault(target, []).append(row)
            moved += target != split
    if moved:
        logger.info("%s: %d rows are held out here too, since their speakers are held out of timing", name, moved)
    return result


def _whole(data: Data) -> Data:
    return data.model_copy(update={"limit": None})


def _marks(row: Row) -> list[Any]:
    speaker = [("speaker", fold_name(row.speaker))] if row.speaker else []
    return [*speaker, row.audio, (row.audio, row.channel, row.start, row.end)]


def _fold(splits: Splits, folds: int, fold: int, seed: int) -> Splits:
    """Test on one fold of speakers, validate on the next, and train on the rest."""
    rows = [row for part in splits.values() for row in part]
    numbers = assign_folds([row.group for row in rows], [row.label for row in rows], folds, seed)
    roles = {fold: "test", (fold + 1) % folds: "validation"}
    pairs = list(zip(rows, numbers, strict=True))
    return {split: [row for row, number in pairs if roles.get(number, "train") == split] for split in SPLITS}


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
    for split in SPLITS[:2]:
        if not splits.get(split):
            raise ValTimingError(f"{name}: the {split} split is empty; it needs more speakers, or other data.ratios")
        counts = Counter(row.label for row in splits[split])
        if "label" in _REQUIRED[name] and not (counts[0] and counts[1]):
            raise ValTimingError(
                f"{name}: the {split} split has one class only ({counts[1]} validate, {counts[0]} non-validate)"
            )
