"""Batches for the trainable part of a model. What frozen weights make of a clip is computed once, and kept."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from valtiming.audio import Samples
from valtiming.encoders_valtiming import Encoder, Frames
from valtiming.train.backbones import front_end_module, modules_below
from valtiming.train.cache import Cache, key_of
from valtiming.train.clips import Example

WAVEFORM = -1  # the depth of a clip that no front end has seen


def front_end_key(encoder: Encoder) -> str:
    """Equal for two encoders only if their front ends give the same features."""
    config = encoder.model.config
    shape = [getattr(config, name, None) for name in ("conv_stride", "feat_extract_activation", "num_mel_bins")]
    return key_of(shape, encoder.normalize, encoder.block_samples, _weights_digest([front_end_module(encoder)]))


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
        self._keys = [
            key_of(
                key, depth, len(encoder.layers), bool(encoder.layer_mix), _weights_digest(modules_below(encoder, depth))
            )
            for key, encoder, depth in zip(
                self._front_keys, encoders, np.maximum(self._depths, 0).tolist(), strict=True
            )
        ]

    def of(self, example: Example, altered: Samples | None = None) -> list[Frames]:
        """One clip, as a batch of one for each encoder. `altered` samples replace the example's, and are not kept."""
        made: dict[str, np.ndarray] = {}

        def once(key: str, compute: Callable[[], np.ndarray], keep: bool = True) -> Tensor:
            if key not in made:
                made[key] = (
                    self._cache.get(key_of(example.key, key), compute) if keep and altered is None else compute()
                )
            return torch.from_numpy(made[key]).to(self._encoders[0].model.device)

        waveform = partial(
            once, "samples", lambda: self._cache.read(example.key) if altered is None else altered, False
        )
        return [self._branch(index, waveform, once) for index in range(len(self._encoders))]

    @torch.no_grad()
    def _branch(self, index: int, waveform: Callable[[], Tensor], once: Callable[..., Tensor]) -> Frames:
        encoder, front, depth, key = self._encoders[index], self._fronts[index], self._depths[index], self._keys[index]
        if depth == WAVEFORM:
            return Frames.pad([waveform()])._replace(depth=WAVEFORM)

        def features() -> Frames:
            costly = front.block_samples is None  # a log-mel is as quick to compute as to read
            return Frames.pad([once(self._front_keys[index], lambda: _array(front.front_end(waveform())), costly)])

        def packed() -> np.ndarray:
            """The pooled layers' sums, three rows each; then the frames, unless no layer is left to need them."""
            frames = encoder.advance(features(), depth)
            values = [frames.values[0]] if depth < len(encoder.layers) else []
            return _array(torch.cat([*(sums[0] for sums in frames.sums), *values]))

        if depth == 0:
            return features()
        rows = once(key, packed)
        pooled = 3 * (depth if encoder.layer_mix else depth == len(encoder.layers))
        sums = tuple(rows[None, first : first + 3] for first in range(0, pooled, 3))
        return Frames.pad([rows[pooled:]])._replace(sums=sums, depth=depth)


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


def _weights_digest(modules: Sequence[torch.nn.Module]) -> str:
    digest = hashlib.sha256()
    for module in modules:
        for tensor in module.state_dict().values():
            digest.update(_array(tensor).data)
    return digest.hexdigest()
