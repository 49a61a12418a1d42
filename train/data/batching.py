"""Which clips make up each optimiser step, and how a step is cut into forward passes.

A step's clips are a plain random draw, as in the paper. Only within a step are they grouped by length, so grouping,
the size of a pass and the number of processes all leave the gradient as it is.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np


@dataclass(frozen=True)
class Steps:
    """The sampler of the epoch under way. It yields what `order` makes of each step's number and clip indices."""

    clips: int
    batch_size: int
    seed: int
    steps_done: Callable[[], int]
    order: Callable[[int, list[int]], Any]
    drop_last: bool = False

    def __len__(self) -> int:
        return self.clips // self.batch_size if self.drop_last else -(-self.clips // self.batch_size)

    def __iter__(self) -> Iterator[Any]:
        first = self.steps_done() // len(self) * len(self)
        return (self.order(step, self.indices(step)) for step in range(first, first + len(self)))

    def indices(self, step: int) -> list[int]:
        epoch, position = divmod(step, len(self))
        return _shuffled(self.clips, self.seed, epoch)[position * self.batch_size :][: self.batch_size].tolist()


class PassSize(NamedTuple):
    samples: float  # the most in a pass, with padding
    fill: float  # the least share of the longest clip's length that another may have
    clips: int | None = None


def by_length(lengths: Sequence[int], size: PassSize) -> list[list[int]]:
    """The indices of each pass's clips, the longest first."""
    groups: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        count, longest = (len(groups[-1]), lengths[groups[-1][0]]) if groups else (0, 0)
        full = (count + 1) * longest > size.samples or count == size.clips
        if not groups or full or lengths[index] < size.fill * longest:
            groups.append([])
        groups[-1].append(index)
    return groups


@lru_cache(maxsize=1)
def _shuffled(clips: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(clips)
