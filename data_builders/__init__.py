"""Corpora as `datasets` with one schema; splitting; tables and annotation formats; drafting labels."""

import os
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING

from valtiming.data_builders.schema import SplitBy
from valtiming.errors import ValTimingError

if TYPE_CHECKING:
    from datasets import DatasetDict

__all__ = ["load_corpus"]


def load_corpus(
    name: str,
    data_dir: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None = None,
    *,
    label_column: str = "label",
    encoding: str = "utf-8",
    ratios: Sequence[float] | None = None,
    seed: int = 42,
    split_by: SplitBy = "group",
    require: Sequence[str] | None = None,
    audio: bool = False,
) -> "DatasetDict":
    """Check a corpus and return its `train`, `validation` and `test` splits, less any that is empty.

    Args:
        name: folder, meld_st, jvnv or tesc.
        data_dir: a folder, a table or an annotation file, or several to combine. MELD-ST comes from the Hub without.
            For `folder`, also a dataset with audio or text: the folder that it was saved to, or its Hub id.
        label_column: the column that holds the timing label.
        encoding: of text tables; Japanese Excel saves cp932.
        ratios: the shares of the three splits, for rows that do not name their split.
        seed: chooses among equally good splits.
        split_by: what stays in one split. "group" keeps speakers, pairs and dialogues together.
        require: the columns that every row must have: by default the label, or for MELD-ST and JVNV the emotion.
            Rows whose label is empty or `skip` are left out and counted. With `()`, a folder of audio is enough.
        audio: hold each cut clip in an `Audio` column, in place of its recording's path and times.

    Returns:
        Splits with these columns, each None where it is unknown:
        audio: an absolute path; None for a typed row.
        start, end, seconds: times in seconds (None for a whole clip), and the utterance's length.
        channel: from 0; None for the channels mixed.
        speaker, role, dialogue, group: who speaks, as a person or a typed role; where; and which rows stay together.
        label: 0 for non-validate, 1 for validate.
        emotion: an index into anger, disgust, fear, joy, neutral, sadness, surprise.
        sentiment: an index into negative, neutral, positive.
        text, source: the words, and the `file:row` that the row came from.
        labelled_by: who made the label: a name, `rule` or `judge`.

    Raises:
        ValTimingError: with every problem found, each with its file and row.
    """
    import datasets

    from valtiming.data_builders.audio_datasets import with_clips
    from valtiming.data_builders.builders import BUILDERS

    if name not in BUILDERS:
        raise ValTimingError(f"unknown corpus {name!r}; use one of {', '.join(BUILDERS)}")
    # The check reads the whole corpus anyway, so a cache would save nothing: build in private and keep it in memory.
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        if datasets.is_progress_bar_enabled():
            datasets.disable_progress_bars()
            stack.callback(datasets.enable_progress_bars)
        builder = BUILDERS[name](
            data_dir,
            cache_dir=scratch,
            label_column=label_column,
            encoding=encoding,
            ratios=ratios,
            seed=seed,
            split_by=split_by,
            require=require,
        )
        builder.download_and_prepare()
        corpus = builder.as_dataset(in_memory=True)
        return with_clips(corpus) if audio else corpus
