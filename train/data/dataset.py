"""The dataset and the collator that every stage gives its Trainer."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import Dataset

from valtiming.data_builders.schema import Row
from valtiming.train.data.cache import key_of

IGNORED = -100  # the label that transformers and torch leave out of a loss

Labeller = Callable[[Row, np.random.Generator], dict[str, Any]]  # a row's labels, under the names that `forward` takes


class Reader(Protocol):
    """Gives an encoder's input for a row. `key` is made from all that it depends on. Both are None if it is missing."""

    def key(self, row: Row, copy: int = 0) -> str | None: ...

    def __call__(self, row: Row, copy: int = 0) -> Any: ...


@dataclass(frozen=True, eq=False)
class TextReader:
    """A row's own words as tokens. No other column reaches a model, least of all the reply."""

    processor: Any

    def key(self, row: Row, copy: int = 0) -> str | None:
        return key_of(row.text) if row.text else None

    def __call__(self, row: Row, copy: int = 0) -> Any:
        return np.array(self.processor.token_ids(row.text), np.int64) if row.text else None


@dataclass
class UtteranceDataset(Dataset):
    """What is drawn at random follows from the seed, the epoch and the row, so no worker or process changes it."""

    rows: Sequence[Row]
    readers: Mapping[str, Reader]  # by branch
    labeller: Labeller
    seed: int = 0
    augmented_share: float = 0.0
    copies: int = 2**31  # how many augmentations of a clip there are to draw from
    input_dropout: float = 0.0  # the chance of hiding the voice, and that of hiding the words, where a row has both
    epoch: Tensor = field(default_factory=lambda: torch.zeros((), dtype=torch.long).share_memory_())  # with workers

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: int) -> dict[str, Any]:
        row, rng = self.rows[index], np.random.default_rng([self.seed, int(self.epoch), index])
        copy = 1 + int(rng.integers(self.copies)) if rng.random() < self.augmented_share else 0
        shown = row
        if self.input_dropout and row.audio and row.text and (draw := rng.random() / self.input_dropout) < 2:
            shown = replace(row, audio=None) if draw < 1 else replace(row, text=None)
        read = {reader: as_tensors(reader(shown, copy)) for reader in set(self.readers.values())}
        return {"encoder_inputs": {name: read[one] for name, one in self.readers.items()}, **self.labeller(row, rng)}


def collate(items: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Labels are stacked or padded. Inputs stay a list for each branch, whose encoder batches them by length."""
    inputs = [item["encoder_inputs"] for item in items]
    batch: dict[str, Any] = {"encoder_inputs": {name: [one[name] for one in inputs] for name in inputs[0]}}
    for key in set.intersection(*map(set, items)) - {"encoder_inputs"}:
        values = [torch.as_tensor(item[key]) for item in items]
        batch[key] = pad_sequence(values, True, IGNORED) if values[0].ndim else torch.stack(values)
    return batch


def as_tensors(value: Any) -> Any:
    return torch.from_numpy(value) if isinstance(value, np.ndarray) else value
