"""The frozen part of a model. What it makes of a clip is computed once, in batches, and kept."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from valtiming.encoders_valtiming import Encoder, Frames
from valtiming.train.data.batching import PassSize, by_length
from valtiming.train.data.cache import Cache, key_of
from valtiming.train.data.clips import Example
from valtiming.train.data.reading import Batch, Clip, Order, Shelf, read_order
from valtiming.train.engine.backbones import front_end_module
from valtiming.train.engine.machine import Machine

Inputs = Frames | list[Tensor]  # waveforms, for a branch whose front end is being trained


def front_end_key(encoder: Encoder) -> str:
    """Equal for two encoders only if their front ends give the same features."""
    config = encoder.model.config
    shape = [getattr(config, name, None) for name in ("conv_stride", "feat_extract_activation", "num_mel_bins")]
    return key_of(shape, encoder.normalize, encoder.block_samples, *_running_digests([front_end_module(encoder)]))


def past_front_end(encoder: Encoder, inputs: Inputs) -> Frames:
    return inputs if isinstance(inputs, Frames) else Frames.pad([encoder.front_end(clip) for clip in inputs])


class _Branch(NamedTuple):
    encoder: Encoder
    front: Encoder  # whose front end it uses
    shelves: list[Shelf]  # for each depth up to the last frozen one; none if even the front end is trained


class Features:
    """Takes clips to `depths[i]` in encoder `i`. Branches with the same frozen weights share the work."""

    def __init__(
        self,
        encoders: Sequence[Encoder],
        depths: Sequence[int | None],
        cache: Cache,
        shared_front_end: bool,
        machine: Machine,
    ) -> None:
        self._cache, self._machine = cache, machine
        fronts = [encoders[0] if shared_front_end else encoder for encoder in encoders]
        self._branches = [
            _Branch(encoder, front, [] if depth is None else _shelves(encoder, front, depth, self._machine.dtype))
            for encoder, front, depth in zip(encoders, fronts, depths, strict=True)
        ]
        self.shelves = [branch.shelves[-1] if branch.shelves else None for branch in self._branches]

    def loader(self, orders: Iterable[Order]) -> DataLoader:
        return self._machine.loader(partial(read_order, self._cache), orders)

    @torch.no_grad()
    def of(self, batch: Batch) -> list[Inputs]:
        """Each branch's inputs, on the device. Frozen layers run only on what the batch has not brought."""
        made, waveforms = self._machine.send((batch.kept, batch.waveforms))
        waveforms = list(waveforms.split(batch.lengths)) if batch.lengths else []
        with self._machine.autocast():
            for encoder, front, shelves in sorted(self._branches, key=lambda branch: len(branch.shelves)):
                if shelves:
                    start = next((shelf for shelf in reversed(shelves) if shelf.key in made), shelves[0])
                    if start.key not in made:
                        made[start.key] = past_front_end(front, waveforms)
                    made[shelves[-1].key] = encoder.advance(made[start.key], shelves[-1].depth)
        return [made[shelf.key] if shelf else waveforms for shelf in self.shelves]

    def keep(self, examples: Sequence[Example]) -> None:
        """Put these clips on the shelves. The processes share the work."""
        examples = list({example.key: example for example in examples}.values())
        orders = self._machine.share(self._machine.on_first(lambda: list(self._orders_to_keep(examples))))
        for batch in self._batches(self.loader(orders), "frozen layers") if orders else ():
            for shelf, frames in dict(zip(self.shelves, self.of(batch), strict=True)).items():
                if shelf and isinstance(frames, Frames):
                    for place, rows in zip(batch.places, shelf.pack(frames), strict=True):
                        if shelf.entry(examples[place]) not in self._cache:
                            self._cache.write(shelf.entry(examples[place]), rows)
        self._machine.gather([])

    def sweep(self, clips: Sequence[Clip], size: PassSize | None = None) -> DataLoader:
        """This process's share of `clips`, none of which another process gets."""
        self.keep([clip.example for clip in clips if not clip.alteration])
        size = size or self._machine.pass_size()
        groups = self._machine.share(by_length([clip.example.samples for clip in clips], size))
        return self.loader([Order([clips[index] for index in group], self.shelves, size) for group in groups])

    @torch.no_grad()
    def collect(self, function: Callable[[Batch], Tensor], sweep: DataLoader, description: str) -> Tensor:
        """`function` gives a row for each clip of a batch. Return all processes' rows in order, on the CPU."""
        places, rows = [], []
        for batch in self._batches(sweep, description):
            with self._machine.autocast():
                rows.append(function(batch).float())
            places += batch.places
        parts = self._machine.gather([(places, torch.cat(rows).cpu().numpy())] if rows else [])
        order = np.argsort([place for places, _ in parts for place in places])
        return torch.from_numpy(np.concatenate([rows for _, rows in parts])[order])

    def map(self, function: Callable[[list[Frames]], Tensor], clips: Sequence[Clip], description: str) -> Tensor:
        """`collect` for a function of each branch's frames."""

        def of_batch(batch: Batch) -> Tensor:
            pairs = zip(self._branches, self.of(batch), strict=True)
            return function([past_front_end(branch.front, inputs) for branch, inputs in pairs])

        return self.collect(of_batch, self.sweep(clips), description)

    def _batches(self, loader: DataLoader, description: str) -> Iterator[Batch]:
        return (batch for read in self._machine.progress(loader, description) for batch in read["batches"])

    def _orders_to_keep(self, examples: Sequence[Example]) -> Iterator[Order]:
        """Each clip goes on from the deepest shelf that holds it, as an earlier stage may have left it."""
        wanted = [len(branch.shelves) - 1 for branch in self._branches]
        found = [[self._deepest(branch, example) for branch in self._branches] for example in examples]
        if all(depths == wanted for depths in found):
            return
        # A clip's neighbours in a batch change its rounding, so a resumed run forms the first attempt's batches.
        first = self._cache.get(key_of(self.shelves, [example.key for example in examples]), lambda: np.array(found))
        by_start = defaultdict(list)
        for place, depths in enumerate(np.minimum(first, found).tolist()):
            by_start[tuple(depths)].append(Clip(place, examples[place], {}))
        size = self._machine.pass_size()
        for start, clips in by_start.items():
            shelves = [None if at < 0 else branch.shelves[at] for branch, at in zip(self._branches, start, strict=True)]
            for group in by_length([clip.example.samples for clip in clips], size):
                if any(found[clips[index].place] != wanted for index in group):
                    yield Order([clips[index] for index in group], shelves, size)

    def _deepest(self, branch: _Branch, example: Example) -> int:
        """The index of a shelf, or -1."""
        indices = reversed(range(len(branch.shelves)))
        return next((index for index in indices if branch.shelves[index].entry(example) in self._cache), -1)


def _shelves(encoder: Encoder, front: Encoder, depth: int, dtype: torch.dtype) -> list[Shelf]:
    """Each shelf's key is made from all the weights beneath it."""
    last, front_key = len(encoder.layers), key_of(front_end_key(front), dtype)
    depths = [at for at in range(1, depth + 1) if encoder.resumable or at == last]
    digests = _running_digests(encoder.below(max(depths, default=0)))
    shelves = [Shelf(front_key, 0, 0, True)]
    for at in depths:
        key = key_of(front_key, at, last, bool(encoder.layer_mix), digests[len(encoder.below(at)) - 1])
        shelves.append(Shelf(key, at, at if encoder.layer_mix else int(at == last), at < last))
    return shelves


def _running_digests(modules: Sequence[Any]) -> list[str]:
    """For each module, a digest of its weights and those of the modules before it."""
    digest, digests = hashlib.sha256(), []
    for module in modules:
        for tensor in module.state_dict().values():
            digest.update(tensor.float().contiguous().cpu().numpy().data)
        digests.append(digest.hexdigest())
    return digests
