"""Two answers to skewed labels: weighting the classes, and discarding some of the larger one."""

from collections.abc import Sequence

import numpy as np

from valtiming.data_builders.schema import Row


def class_weights(labels: Sequence[int], classes: int) -> list[float]:
    """Inverse frequencies, scaled to average 1 over `labels`. A class that does not occur gets 1."""
    counts = np.bincount(labels, minlength=classes)
    return [float(len(labels) / (np.count_nonzero(counts) * count)) if count else 1.0 for count in counts]


def downsample(rows: Sequence[Row], seed: int, keep: int | None = None) -> list[Row]:
    """Keep `keep` rows of the majority class, whichever it is; by default, as many as the minority has.

    Rows with no label all stay.
    """
    counts = np.bincount([row.label for row in rows if row.label is not None], minlength=2)
    majority = np.flatnonzero([row.label == counts.argmax() for row in rows])
    dropped = set(np.random.default_rng(seed).permutation(majority)[keep or counts.min() :].tolist())
    return [row for index, row in enumerate(rows) if index not in dropped]
