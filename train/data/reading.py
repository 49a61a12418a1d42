"""A data-loader worker's job: reading clips from the cache, augmenting them, and padding them into batches."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from valtiming.audio.samples import Samples
from valtiming.encoders_valtiming import Frames
from valtiming.train.data.batching import PassSize, by_length
from valtiming.train.data.cache import Cache, key_of
from valtiming.train.data.clips import Example

Target = dict[str, Any]
Alteration = Callable[[Samples], Samples]


class Shelf(NamedTuple):
    """Where the cache keeps what some frozen weights make of clips.

    An entry holds the pooled layers' sums, three rows each; then the frames, unless no layer is left to need them.
    """

    key: str
    depth: int
    pooled_layers: int
    has_frames: bool

    def entry(self, example: Example) -> str:
        return key_of(example.key, self.key)

    def pack(self, frames: Frames) -> list[np.ndarray]:
        rows = torch.cat([part.float() for part in [*frames.sums, *[frames.values] * self.has_frames]], dim=1)
        lengths = 3 * self.pooled_layers + frames.mask.sum(1) * self.has_frames
        return [clip[:length] for clip, length in zip(rows.cpu().numpy(), lengths.tolist(), strict=True)]

    def unpack(self, entries: Sequence[np.ndarray]) -> Frames:
        clips, first = [torch.from_numpy(entry) for entry in entries], 3 * self.pooled_layers
        sums = tuple(torch.stack([clip[row : row + 3] for clip in clips]) for row in range(0, first, 3))
        return Frames.pad([clip[first:] for clip in clips])._replace(sums=sums, depth=self.depth)


class Clip(NamedTuple):
    place: int  # among all the clips that were asked for
    example: Example
    target: Target
    alteration: Alteration | None = None


class Order(NamedTuple):
    clips: Sequence[Clip]
    shelves: Sequence[Shelf | None]  # one for each branch; `None` if it starts from the waveform
    size: PassSize
    step: dict[str, Any] | None = None  # handed back with the batches


class Batch(NamedTuple):
    """One forward pass, still on the CPU."""

    places: list[int]
    kept: dict[str, Frames]  # by the shelf's key
    waveforms: Tensor  # end to end; empty if every branch has kept frames
    lengths: list[int]
    target: dict[str, Tensor]


def plain_clips(examples: Sequence[Example]) -> list[Clip]:
    return [Clip(place, example, {}) for place, example in enumerate(examples)]


def read_order(cache: Cache, order: Order) -> dict[str, Any]:
    """Clips that are on the shelves, and clips that must go through the frozen layers, are in separate batches."""
    shelves = {shelf.key: shelf for shelf in order.shelves if shelf}
    kept: list[Clip] = []
    fresh: list[Clip] = []
    for clip in order.clips:
        shelved = not clip.alteration and all(shelf.entry(clip.example) in cache for shelf in shelves.values())
        (kept if shelved else fresh).append(clip)
    batches = []
    only_sums = all(shelf and not shelf.has_frames for shelf in order.shelves)  # so there is nothing to pad
    for group in by_length([0 if only_sums else clip.example.samples for clip in kept], order.size):
        clips = [kept[index] for index in group]
        frames = {key: s.unpack([cache.read(s.entry(clip.example)) for clip in clips]) for key, s in shelves.items()}
        batches.append(_batch(clips, frames, [] if all(order.shelves) else [_waveform(cache, clip) for clip in clips]))
    waveforms = [_waveform(cache, clip) for clip in fresh]
    for group in by_length([len(waveform) for waveform in waveforms], order.size):
        batches.append(_batch([fresh[index] for index in group], {}, [waveforms[index] for index in group]))
    return {**(order.step or {}), "batches": batches}


def _waveform(cache: Cache, clip: Clip) -> Samples:
    samples = cache.read(clip.example.key)
    return clip.alteration(samples) if clip.alteration else samples


def _batch(clips: Sequence[Clip], kept: dict[str, Frames], waveforms: Sequence[Samples]) -> Batch:
    joined = torch.from_numpy(np.concatenate(waveforms)) if waveforms else torch.empty(0)
    target = {name: _stack([clip.target[name] for clip in clips]) for name in clips[0].target}
    return Batch([clip.place for clip in clips], kept, joined, [len(waveform) for waveform in waveforms], target)


def _stack(values: list[Any]) -> Tensor:
    if np.ndim(values[0]):
        return pad_sequence([torch.as_tensor(value) for value in values], batch_first=True)
    return torch.tensor(values)
