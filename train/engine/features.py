"""A frozen encoder's output is computed once, and then read from the cache in the clip's place."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import attrgetter
from typing import Any

import torch
from accelerate.utils import send_to_device
from torch import Tensor
from torch.utils.data import DataLoader

from valtiming.data_builders.schema import Row
from valtiming.encoders_valtiming import BlockEncoder, Encoded, Encoder
from valtiming.modeling_valtiming import sums_of
from valtiming.train.data.cache import Cache, key_of
from valtiming.train.data.dataset import Reader, as_tensors
from valtiming.train.data.processes import on_main_process, progress

_CHUNK = 256  # rows whose features are in memory at once

Item = tuple[Row, int]  # a row, and which copy of it


class FeatureReader:
    """What an encoder's first `depth` layers make of `source`'s input. Equal weights give equal keys, in any stage."""

    def __init__(self, encoder: Encoder, depth: int, source: Reader, cache: Cache, precision: str) -> None:
        self.depth, self._source, self._cache, self._last = depth, source, cache, depth == encoder.depth
        digest = hashlib.sha256()
        for module in encoder.below(depth).values():
            for weight in module.parameters(recurse=False):
                digest.update(weight.detach().float().contiguous().cpu().numpy().data)
        settings = encoder.describe() | {"name": None, "encoder": None, "layer_mix": bool(encoder.layer_mix)}
        self._key = key_of(digest.hexdigest(), settings, encoder.depth, precision)

    def key(self, row: Row, copy: int = 0) -> Any:
        return (source := self._source.key(row, copy)) and key_of(source, self._key)

    def __contains__(self, item: Item) -> bool:
        return self.key(*item) in self._cache

    def __call__(self, row: Row, copy: int = 0) -> Encoded | None:
        if not (key := self.key(row, copy)):
            return None
        frames = [] if self._last else [as_tensors(self._cache.read(f"{key}-frames"))]
        return Encoded(depth=self.depth, sums=as_tensors(self._cache.read(key)), hidden_states=frames)

    def write(self, item: Item, encoded: Encoded) -> None:
        if not self._last:
            self._cache.write(f"{self.key(*item)}-frames", encoded["hidden_states"][-1].float().cpu().numpy())
        self._cache.write(self.key(*item), encoded["sums"].float().cpu().numpy())


class FeatureCache:
    """For each branch, a reader that skips what is frozen. With `final`, the weights are taken to change no more.

    A backbone is called whole, so it is skipped only if all of it is frozen. Whisper's can be entered at any layer.
    """

    def __init__(
        self, encoders: Mapping[str, Encoder], sources: Mapping[str, Reader], cache: Cache, trainer: Any, final: bool
    ) -> None:
        self._encoders, self._trainer = encoders, trainer
        self._steps: dict[str, list[Any]] = {}  # the source, then a reader for each depth that may be in the cache
        for name, encoder in encoders.items():
            stops = {encoder.frozen_layers * isinstance(encoder, BlockEncoder)}
            stops |= {encoder.depth * (final or encoder.frozen_layers == encoder.depth)}
            if isinstance(encoder, BlockEncoder):  # as an earlier stage may have left it
                stops |= set(range(max(stops)))
            reader = partial(FeatureReader, encoder, source=sources[name], cache=cache, precision=trainer.precision)
            self._steps[name] = [sources[name], *map(reader, sorted(stops - {0}))]
        self.readers: dict[str, Reader] = {name: steps[-1] for name, steps in self._steps.items()}
        self.in_use = any(len(steps) > 1 for steps in self._steps.values())

    @torch.no_grad()
    def precompute(self, rows: Sequence[Row], copies: Sequence[int] = (0,)) -> None:
        """The processes share the work."""
        args, accelerator = self._trainer.args, self._trainer.accelerator
        size = 4 * args.per_device_eval_batch_size
        for name, steps in self._steps.items():
            length = (
                (lambda row: len(row.text or "")) if self._encoders[name].modality == "text" else attrgetter("seconds")
            )
            items = [(row, copy) for copy in copies for row in sorted(rows, key=length, reverse=True)]
            missing = on_main_process(partial(_missing, steps[-1], items)) if len(steps) > 1 else []
            batches = [[items[index] for index in missing[at : at + size]] for at in range(0, len(missing), size)]
            mine: Any = batches[args.process_index :: args.world_size]
            read, workers = partial(_read, steps), args.dataloader_num_workers * (len(mine) > 1)
            loader = DataLoader(mine, None, collate_fn=read, num_workers=workers, generator=torch.Generator())
            for batch, inputs in zip(mine, progress(loader, "frozen layers"), strict=True):
                encoder = self._encoders[name].eval()
                stop = {"stop": steps[-1].depth} if isinstance(encoder, BlockEncoder) else {}
                with accelerator.autocast():
                    encoded = encoder(send_to_device(inputs, args.device), **stop)
                for item, features in zip(batch, encoded, strict=True):
                    steps[-1].write(item, features)
            accelerator.wait_for_everyone()

    @torch.no_grad()
    def map(self, function: Callable[[dict[str, Tensor]], Tensor], rows: Sequence[Row], copy: int = 0) -> Tensor:
        """`function` of each branch's sums, for every row, on every process. The cache must be `final`."""
        self.precompute(rows, [copy])
        results = []
        for start in range(0, len(rows), _CHUNK):
            chunk = rows[start : start + _CHUNK]
            kept = {name: [read(row, copy) for row in chunk] for name, read in self.readers.items()}
            kept = send_to_device(kept, self._trainer.args.device)
            results.append(function({name: sums_of(self._encoders[name](part)) for name, part in kept.items()}))
        return torch.cat(results)


def _missing(reader: FeatureReader, items: list[Item]) -> list[int]:
    places = {reader.key(*item): index for index, item in enumerate(items)}
    return [index for key, index in places.items() if key and items[index] not in reader]


def _read(steps: list[Any], batch: list[Item]) -> list[Any]:
    """From the deepest layer at which the cache has them all."""
    reader = next((step for step in steps[-2:0:-1] if all(item in step for item in batch)), steps[0])
    return [as_tensors(reader(*item)) for item in batch]
