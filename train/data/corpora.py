"""A recipe's `data` section as rows."""

from collections.abc import Sequence

import numpy as np

from valtiming.data_builders.corpus import read_splits
from valtiming.data_builders.schema import Row
from valtiming.data_builders.schema import Splits as Splits
from valtiming.errors import ValTimingError
from valtiming.train.recipes.settings import Data


def load_splits(
    data: Data, require: tuple[str, ...] = ("label",), name: str = "timing", inputs: Sequence[str] = ("audio",)
) -> Splits:
    if not data.dir and data.corpus != "meld_st":  # which is on the Hub
        skip = f", or skip the stage with {name}.enabled=false" if name in ("emotion", "paralinguistic") else ""
        raise ValTimingError(f"{name}: no data; give {name}.data.dir=FOLDER (corpus: {data.corpus}){skip}")
    options = data.model_dump(exclude={"corpus", "dir", "limit", "sample"})
    rows = read_splits(data.corpus, data.dir, inputs=inputs, require=require, **options)
    return {split: sample(part, data.sample, data.seed) for split, part in rows.items()}


def sample(rows: list[Row], limit: int | None, seed: int) -> list[Row]:
    """A larger `limit` keeps the rows that a smaller one does."""
    return (
        rows if limit is None else [rows[i] for i in sorted(np.random.default_rng(seed).permutation(len(rows))[:limit])]
    )
