"""Where a stage's work is done: its device and precision, the processes that share it, and their workers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Any, Self

import torch
from accelerate.utils import gather_object, send_to_device
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from valtiming.audio.samples import SAMPLE_RATE
from valtiming.errors import ValTimingError
from valtiming.train.data.batching import PassSize
from valtiming.train.recipes.trainer_keys import LOADER_SETTINGS


@dataclass(frozen=True)
class Machine:
    """Every process must call `gather`, `on_first` and `each` at the same point."""

    device: torch.device
    dtype: torch.dtype = torch.float32
    rank: int = 0
    processes: int = 1
    loader_settings: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, args: Any) -> Self:
        dtype = torch.float16 if args.fp16 else torch.bfloat16 if args.bf16 else torch.float32
        loader = {name: getattr(args, f"dataloader_{name}") for name in LOADER_SETTINGS}
        return cls(args.device, dtype, args.process_index, args.world_size, loader)

    @property
    def device_name(self) -> str:
        return torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type

    def __str__(self) -> str:
        precision = str(self.dtype).removeprefix("torch.")
        return f"{self.device_name} in {precision}" + f", in {self.processes} processes" * (self.processes > 1)

    def autocast(self) -> Any:
        return torch.autocast(self.device.type, self.dtype, enabled=self.dtype != torch.float32)

    def send(self, tensors: Any) -> Any:
        return send_to_device(tensors, self.device, non_blocking=self.device.type == "cuda")

    def pass_size(self, seconds: float | None = None, clips: int | None = None) -> PassSize:
        """A CPU pays for padding, and a GPU for many small passes. The default length suits a pass with no gradient."""
        usual, fill = (16, 0.85) if self.device.type == "cpu" else (240, 0.4)
        return PassSize((seconds or usual) * SAMPLE_RATE, fill, clips)

    def loader(self, function: Callable[[Any], Any], items: Iterable[Any]) -> DataLoader:
        """`function` of each item, in order. Workers, if there are any, compute it ahead."""
        return DataLoader(_Calls(function), sampler=items, collate_fn=itemgetter(0), **self.loader_settings)

    def progress(self, items: Iterable[Any], description: str) -> Iterable[Any]:
        return tqdm(items, description, leave=False, delay=1, disable=True if self.rank else None)

    def share(self, items: Sequence[Any]) -> list[Any]:
        return list(items[self.rank :: self.processes])

    def gather(self, items: list[Any]) -> list[Any]:
        """Every process's items, once each has come this far."""
        return gather_object(items) if self.processes > 1 else items

    def on_first(self, function: Callable[[], Any]) -> Any:
        """Call `function` on the first process, and give its result to all."""
        return _raising(self.gather([] if self.rank else [_attempt(function)]))[0]

    def each(self, function: Callable[[Any], Any], items: Sequence[Any], description: str) -> list[Any]:
        """`function` of every item, shared between the processes and their workers."""
        places, results = self.share(range(len(items))), []
        loader = self.loader(partial(_attempt, function), self.share(items))
        loader.pin_memory = False
        for place, result in zip(places, self.progress(loader, description), strict=True):
            results.append((place, result))
            if isinstance(result, Exception):
                break
        return _raising([result for _, result in sorted(self.gather(results), key=itemgetter(0))])


class _Calls(Dataset):
    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function

    def __getitem__(self, item: Any) -> Any:
        return self._function(item)


def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return a user's error, so that every process can raise it, and without a worker's traceback in its message."""
    try:
        return function(*arguments)
    except (ValTimingError, OSError) as error:
        return error


def _raising(results: list[Any]) -> list[Any]:
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results
