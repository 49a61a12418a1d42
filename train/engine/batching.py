"""Which clips make up each optimiser step, and how a step is cut into forward passes.

A step's clips are a plain random draw, as in the paper. Only within a step are they grouped by length, so grouping,
the size of a pass and the number of processes all leave the gradient as it is.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

import numpy as np


class Steps:
    """The sampler of one epoch's steps, and the dataset that gives a step's clip indices."""

    def __init__(self, clips: int, batch_size: int, seed: int, steps_done: Callable[[], int]) -> None:
        self._clips, self._batch_size, self._seed, self._steps_done = clips, batch_size, seed, steps_done

    def __len__(self) -> int:
        return -(-self._clips // self._batch_size)

    def __iter__(self) -> Iterator[int]:
        first = self._steps_done() // len(self) * len(self)
        return iter(range(first, first + len(self)))

    def __getitem__(self, step: int) -> dict[str, object]:
        epoch, position = divmod(step, len(self))
        order = _shuffled(self._clips, self._seed, epoch)
        return {"step": step, "indices": order[position * self._batch_size :][: self._batch_size].tolist()}


def by_length(lengths: Sequence[int], capacity: float, fill: float) -> list[list[int]]:
    """Groups whose padded size is within `capacity`, and whose shortest clip is at least `fill` of the longest."""
    groups: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        longest = lengths[groups[-1][0]] if groups else 0
        if not groups or (len(groups[-1]) + 1) * longest > capacity or lengths[index] < fill * longest:
            groups.append([])
        groups[-1].append(index)
    return groups


@lru_cache(maxsize=1)
def _shuffled(clips: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(clips)
