"""Batches for the trainable part of a model. What frozen weights make of a clip is computed once, and kept."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from valtiming.audio.samples import Samples
from valtiming.encoders_valtiming import Encoder, Frames
from valtiming.train.data.cache import Cache, key_of
from valtiming.train.data.clips import Example
from valtiming.train.engine.backbones import front_end_module, modules_below

WAVEFORM = -1  # the depth of a clip that no front end has seen


def front_end_key(encoder: Encoder) -> str:
    """Equal for two encoders only if their front ends give the same features."""
    config = encoder.model.config
    shape = [getattr(config, name, None) for name in ("conv_stride", "feat_extract_activation", "num_mel_bins")]
    return key_of(shape, encoder.normalize, encoder.block_samples, *_running_digests([front_end_module(encoder)]))


class Features:
    """Takes clips to `depths[i]` in encoder `i`. Branches with the same frozen weights share the work."""

    def __init__(
        self, encoders: Sequence[Encoder], depths: Sequence[int | None], cache: Cache, shared_front_end: bool = False
    ) -> None:
        self._cache = cache
        self._encoders = list(encoders)
        self._fronts = [encoders[0] if shared_front_end else encoder for encoder in encoders]
        self._depths = [
            WAVEFORM if depth is None else depth if encoder.resumable or depth == len(encoder.layers) else 0
            for encoder, depth in zip(encoders, depths, strict=True)
        ]
        self._front_keys = [front_end_key(front) for front in self._fronts]
        self._keys = list(map(_keys_by_depth, encoders, self._front_keys, self._depths))

    def of(self, example: Example, altered: Samples | None = None) -> list[Frames]:
        """One clip, as a batch of one for each encoder. `altered` samples replace the example's, and are not kept."""
        made: dict[str, np.ndarray] = {}

        def once(key: str, compute: Callable[[], np.ndarray], keep: bool = True) -> Tensor:
            if key not in made:
                keep = keep and altered is None
                made[key] = self._cache.get(key_of(example.key, key), compute) if keep else compute()
            return torch.from_numpy(made[key]).to(self._encoders[0].model.device)

        def kept(key: str) -> bool:
            return altered is None and key_of(example.key, key) in self._cache

        waveform = partial(
            once, "samples", lambda: self._cache.read(example.key) if altered is None else altered, False
        )
        return [self._branch(index, waveform, once, kept) for index in range(len(self._encoders))]

    @torch.no_grad()
    def _branch(
        self, index: int, waveform: Callable[[], Tensor], once: Callable[..., Tensor], kept: Callable[[str], bool]
    ) -> Frames:
        encoder, front, keys = self._encoders[index], self._fronts[index], self._keys[index]

        def at(depth: int) -> Frames:
            if depth == WAVEFORM:
                return Frames.pad([waveform()])._replace(depth=WAVEFORM)
            if depth == 0:
                costly = front.block_samples is None  # a log-mel is as quick to compute as to read
                return Frames.pad([once(keys[0], lambda: _array(front.front_end(waveform())), costly)])
            rows = once(keys[depth], partial(packed, depth))
            pooled = 3 * (depth if encoder.layer_mix else depth == len(encoder.layers))
            sums = tuple(rows[None, first : first + 3] for first in range(0, pooled, 3))
            return Frames.pad([rows[pooled:]])._replace(sums=sums, depth=depth)

        def packed(depth: int) -> np.ndarray:
            """The pooled layers' sums, three rows each; then the frames, unless no layer is left to need them."""
            start = max((lower for lower in range(1, depth) if kept(keys[lower])), default=0)  # as a stage left it
            frames = encoder.advance(at(start), depth)
            values = [frames.values[0]] if depth < len(encoder.layers) else []
            return _array(torch.cat([*(sums[0] for sums in frames.sums), *values]))

        return at(self._depths[index])


def collate(clips: Sequence[Frames]) -> Frames:
    sums = tuple(torch.cat(layer) for layer in zip(*(clip.sums for clip in clips), strict=True))
    return Frames.pad([clip.values[0] for clip in clips])._replace(sums=sums, depth=clips[0].depth)


def past_front_end(encoder: Encoder, frames: Frames) -> Frames:
    """Run a front end that is being trained, and whose output could therefore not be kept."""
    if frames.depth != WAVEFORM:
        return frames
    return Frames.pad([encoder.front_end(clip[mask]) for clip, mask in zip(frames.values, frames.mask, strict=True)])


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.float().contiguous().cpu().numpy()


def _keys_by_depth(encoder: Encoder, front_key: str, depth: int) -> list[str]:
    """A key for each depth from 0 to `depth`, made from all the weights beneath it."""
    digests = _running_digests(modules_below(encoder, max(depth, 0)))
    shape = len(encoder.layers), bool(encoder.layer_mix)
    lower = range(1, depth + 1)
    return [front_key, *(key_of(front_key, d, *shape, digests[len(modules_below(encoder, d)) - 1]) for d in lower)]


def _running_digests(modules: Sequence[torch.nn.Module]) -> list[str]:
    """For each module, a digest of its weights and those of the modules before it."""
    digest, digests = hashlib.sha256(), []
    for module in modules:
        for tensor in module.state_dict().values():
            digest.update(_array(tensor).data)
        digests.append(digest.hexdigest())
    return digests
