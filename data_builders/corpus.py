"""Read, check and split a corpus. `valtiming data check` and every builder go through here."""

import logging
import os
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from valtiming.data_builders.answers.makers import is_draft, maker
from valtiming.data_builders.answers.merging import add_answers, listing_paths
from valtiming.data_builders.checking import checks as checking
from valtiming.data_builders.folder import collecting, read_folder
from valtiming.data_builders.jvnv import read_jvnv
from valtiming.data_builders.meld_st import HUB_ID, download_meld_st, read_meld_st
from valtiming.data_builders.paths import is_dataset
from valtiming.data_builders.schema import INPUTS, Corpus, ReadOptions, Row, SplitBy, Splits, by_split
from valtiming.data_builders.splitting.assigning import TooFewGroups, assign_splits, checked_ratios
from valtiming.data_builders.splitting.grouping import find_groups, note_lookalikes, set_roles_apart
from valtiming.data_builders.tesc import read_tesc
from valtiming.errors import ValTimingError
from valtiming.formats.annotations import split_choice
from valtiming.formats.tables import FilePath

MAX_PROBLEMS_SHOWN = 100

Sources = FilePath | Sequence[FilePath] | None

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layout:
    read: Callable[[Path, ReadOptions, Corpus], None]
    ratios: tuple[float, float, float]
    has_labels: bool = True  # timing labels
    own_cast: bool = False  # its speakers are nobody else's, whatever their names


LAYOUTS = {
    "folder": Layout(read_folder, (0.7, 0.15, 0.15)),
    "meld_st": Layout(read_meld_st, (0.66, 0.16, 0.18), has_labels=False, own_cast=True),
    "jvnv": Layout(read_jvnv, (0.8, 0.2, 0.0), has_labels=False, own_cast=True),
    "tesc": Layout(read_tesc, (0.7, 0.15, 0.15)),
}


def read_splits(name: str, data_dir: Sources = None, *, inputs: Collection[str] = INPUTS, **options: Any) -> Splits:
    """The rows that have one of a model's `inputs`, by split. Notes are logged, and problems raised."""
    corpus = read_corpus(name, data_dir, **options)
    rows = []
    for row in corpus.rows:
        if any(getattr(row, kind) for kind in inputs):
            rows.append(row)
        else:
            corpus.note(f"rows with no {' or '.join(inputs)}, which the model needs, left out", row.source)
    if corpus.rows and not rows:
        advice = "the `words` recipe learns from text" if "audio" in inputs else "add a 'text' column"
        corpus.problems.append(f"{corpus.rows[0].source}: no row has {' or '.join(inputs)} for the model; {advice}")
    for notice in corpus.notices():
        logger.warning("%s", notice)
    raise_problems(corpus.problems)
    return by_split(rows)


def read_corpus(
    name: str,
    data_dir: Sources = None,
    *,
    label_column: str = "label",
    encoding: str = "utf-8",
    ratios: Sequence[float] | None = None,
    seed: int = 42,
    split_by: SplitBy = "group",
    require: Sequence[str] | None = None,
) -> Corpus:
    """The corpus's usable rows, each with its split, and every problem found in it. `load_corpus` has the arguments."""
    if name not in LAYOUTS:
        raise ValTimingError(f"unknown corpus {name!r}; use one of {', '.join(LAYOUTS)}")
    if split_by not in get_args(SplitBy):
        raise ValTimingError(f"unknown split_by {split_by!r}; use one of {', '.join(get_args(SplitBy))}")
    layout = LAYOUTS[name]
    shares = checked_ratios(layout.ratios if ratios is None else ratios)
    require = ("label" if layout.has_labels else "emotion",) if require is None else tuple(require)
    if unknown := set(require) - set(Row.__slots__):
        raise ValTimingError(f"cannot require {min(unknown)!r}: a corpus has no such column")
    if "label" in require and not layout.has_labels:
        raise ValTimingError(f"{name} has emotion labels but no timing labels")

    paths = corpus_paths(name, data_dir)
    where = ", ".join(map(str, paths))
    corpus = Corpus()
    options = ReadOptions(label_column, encoding, require, typed=True)
    for path in listing_paths(paths, options) if layout.has_labels else paths:
        with collecting(corpus):
            if not split_choice(path)[0].exists():
                raise ValTimingError(f"{path}: no such file or folder")
            layout.read(path, options, corpus)
    if layout.has_labels:
        typed = [row for row in corpus.rows if not row.audio]  # answers are given by ear
        corpus.rows = [row for row in corpus.rows if row.audio]
        add_answers(corpus, paths, options)
        corpus.rows += typed

    checking.check_audio(corpus)
    checking.check_duplicates(corpus)
    checking.cut_replies(corpus)
    set_roles_apart(corpus, split_by)
    corpus.problems += checking.find_leaks(corpus.rows, split_by)
    note_lookalikes(corpus, split_by)
    for row, group in zip(corpus.rows, find_groups(corpus.rows, split_by), strict=True):
        row.group = group
        if not (row.speaker or row.pair or row.split) and split_by in ("group", "speaker"):
            if row.audio:
                corpus.note("rows with no speaker, split by recording: one voice may be in two splits", row.source)
            elif not row.dialogue:
                corpus.note("rows with no audio, dialogue or speaker, each split on its own", row.source)
    _keep_required(corpus, require)
    if not corpus.problems and not any(row.label is not None or "label" not in require for row in corpus.rows):
        corpus.problems.append(f"{where}: no row has a label" if corpus.rows else f"{where}: no usable rows")
    elif len({row.label for row in corpus.rows} - {None}) > 1 or (corpus.rows and "label" not in require):
        with collecting(corpus, where):
            _split(corpus.rows, shares, seed, "label" in require)
    if "label" in require:
        corpus.rows = [row for row in corpus.rows if row.label is not None]
        checking.check_classes(corpus, where)
        for row in corpus.rows:
            if is_draft(row.labelled_by):
                corpus.note(f"labels made by {maker(row.labelled_by)}", row.source)
    return corpus


def raise_problems(problems: Sequence[str], limit: int | None = MAX_PROBLEMS_SHOWN) -> None:
    if len(problems) == 1:
        raise ValTimingError(problems[0])
    if problems:
        shown = problems[:limit]
        more = [f"and {len(problems) - len(shown):,} more; `valtiming data check` lists them all"]
        lines = [f"{len(problems):,} problems in the data:", *shown, *more * (len(shown) < len(problems))]
        raise ValTimingError("\n  ".join(lines))


def too_few_speakers(error: TooFewGroups) -> str:
    return (
        f"too few speakers to split: {error}. Add speakers, or give a ratio of 0 to a split that you can do without. "
        "If names such as A and B stand for other people in each recording, split by recording; typed turns need a "
        "'dialogue' column. Splitting by speaker parts the two sides of a dialogue; by utterance, it puts the same "
        "voices in every split, which flatters the scores (--ratios and --split-by; `ratios` and `split_by` in a "
        "recipe)"
    )


def corpus_paths(name: str, data_dir: Sources) -> list[Path]:
    """Where the corpus lies on disk. A dataset is fetched and unpacked first."""
    given = [data_dir] if isinstance(data_dir, str | os.PathLike) else list(data_dir or [])
    if name == "meld_st" and given in ([], [HUB_ID]) and not os.path.exists(HUB_ID):
        return [download_meld_st()]
    if not given or not all(map(os.fspath, given)):
        raise ValTimingError(f"the {name} corpus needs a data folder")
    return [_unpacked(path) if name == "folder" and is_dataset(path) else Path(path).expanduser() for path in given]


def _unpacked(source: FilePath) -> Path:
    from valtiming.data_builders.audio_datasets import as_folder  # `datasets` takes seconds to import

    return as_folder(source)


def _keep_required(corpus: Corpus, require: Sequence[str]) -> None:
    """Rows with no label are counted as they are read. Any other required value must be there."""
    faulty = {problem.partition(": ")[0] for problem in corpus.problems}
    for row in corpus.rows:
        if row.source not in faulty and (row.label is not None or "label" not in require):
            corpus.problems += (f"{row.source}: no {name}" for name in require if getattr(row, name) is None)


def _split(rows: list[Row], shares: list[float], seed: int, only_labelled: bool) -> None:
    """Labelled rows are split first and the others follow, so that every stage holds out the same speakers."""
    given = {row.group: row.split for row in sorted(rows, key=lambda row: row.split or "") if row.split}
    labelled = [row for row in rows if row.label is not None]
    enough = only_labelled or len({row.group for row in labelled}) >= sum(map(bool, shares))
    for chosen in [labelled] * enough + [rows] * (not only_labelled):
        strata = [row.label if chosen is labelled else row.emotion for row in chosen]
        try:
            splits = assign_splits(
                [row.group for row in chosen],
                strata,
                shares,
                seed,
                [row.split or given.get(row.group) for row in chosen],
            )
        except TooFewGroups as error:
            raise ValTimingError(too_few_speakers(error)) from error
        for row, split in zip(chosen, splits, strict=True):
            row.drawn, row.split = row.drawn or not (row.split or given.get(row.group)), split
