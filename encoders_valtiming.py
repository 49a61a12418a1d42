"""transformers' speech encoders behind one interface. Hub remote code.

An encoder works in two steps. `front_end` turns one unpadded clip into features, so that no clip is affected by its
neighbours in a batch. `advance` takes a batch of those through the transformer layers; it can stop after any layer and
go on later, which lets training keep what frozen layers have computed.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModel
from transformers.audio_utils import mel_filter_bank
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from .hearing_valtiming import SAMPLE_RATE, WINDOW_SAMPLES

FRAME_SAMPLES = 320  # 20 ms between the transformer's frames
MEL_HOP = 160


class Frames(NamedTuple):
    """A batch part of the way through an encoder."""

    values: Tensor  # (batch, time, width)
    mask: Tensor  # (batch, time), False on padding
    sums: tuple[Tensor, ...] = ()  # `frame_sums` of each pooled layer so far
    depth: int = 0  # layers passed; at 0, `values` are the front end's features
    states: tuple[Tensor, ...] | None = None  # if a tuple, `advance` adds the first layer's input and each one's output

    @classmethod
    def alone(cls, clip: Tensor) -> "Frames":
        return cls(clip[None], torch.ones_like(clip[None, :, 0], dtype=torch.bool))

    @classmethod
    def pad(cls, clips: Sequence[Tensor]) -> "Frames":
        values = pad_sequence(list(clips), batch_first=True)
        lengths = torch.tensor([len(clip) for clip in clips], device=values.device)
        return cls(values, torch.arange(values.shape[1], device=values.device) < lengths[:, None])


class Masking(NamedTuple):
    """Frames to hide from the transformer (section 2.2), and the vector that stands in for them."""

    where: Tensor  # (batch, time)
    embedding: Tensor


def frame_sums(values: Tensor, mask: Tensor) -> Tensor:
    """(batch, 3, width): the count, sum and sum of squares of the unpadded frames. Those of a clip's parts add up."""
    weights = mask[..., None].float()
    values = values.float() * weights
    return torch.stack([weights.sum(1).expand(-1, values.shape[-1]), values.sum(1), values.square().sum(1)], dim=1)


class Encoder(nn.Module):
    model: Any
    width: int
    block_samples: int | None = None  # set where the encoder hears a clip in independent blocks
    resumable = True  # whether `advance` can go on from a depth above 0

    def __init__(self, model: nn.Module, normalize: bool, layer_mix: bool | str) -> None:
        super().__init__()
        self.model = model
        self.normalize = normalize
        self.layer_mix = layer_mix

    @property
    def layers(self) -> nn.ModuleList:
        raise NotImplementedError

    @property
    def stem(self) -> list[nn.Module]:
        """The modules between the front end and the first layer."""
        raise NotImplementedError

    @property
    def final_norm(self) -> nn.Module:
        raise NotImplementedError

    def below(self, depth: int) -> list[nn.Module]:
        """What a clip passes between the front end and `depth`."""
        last = [self.final_norm] if depth == len(self.layers) else []
        return [*self.stem, *self.layers[:depth], *last] if depth else []

    def describe(self) -> dict[str, Any]:
        """What `build_encoder` needs to make this encoder again; not where it was loaded from."""
        config = {key: value for key, value in self.model.config.to_dict().items() if not key.startswith("_")}
        for key in ("architectures", "dtype", "id2label", "label2id", "transformers_version"):
            config.pop(key, None)
        return {"encoder": config, "normalize": self.normalize, "layer_mix": self.layer_mix}

    def frame_count(self, samples: int) -> int:
        raise NotImplementedError

    def front_end(self, waveform: Tensor) -> Tensor:
        """(samples,) -> (time, features)"""
        raise NotImplementedError

    def advance(self, frames: Frames, depth: int | None = None, masking: Masking | None = None) -> Frames:
        """Go on until `depth` layers are passed; by default, all."""
        depth = len(self.layers) if depth is None else depth
        if depth == frames.depth:
            return frames
        values, mask = frames.values, frames.mask
        if frames.depth == 0:
            values, mask = self._embed(values, mask, masking)
        sums, states = list(frames.sums), [values] * (frames.depth == 0)
        for output in self._through(self.layers[frames.depth : depth], values, mask):
            values = output
            states.append(values)
            if self.layer_mix:  # layers differ in scale by orders of magnitude
                sums.append(frame_sums(F.layer_norm(values, values.shape[-1:]), mask))
        if depth == len(self.layers):
            states[-1] = values = self.final_norm(values)
            sums[-1:] = [frame_sums(values, mask)]
        return Frames(values, mask, tuple(sums), depth, None if frames.states is None else (*frames.states, *states))

    def sums(self, frames: Frames) -> Tensor:
        """Go on to the end, and give the pooled layers' `frame_sums`: (batch, layers, 3, width)."""
        return torch.stack(self.advance(frames).sums, dim=1)

    def _embed(self, features: Tensor, mask: Tensor, masking: Masking | None) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def _through(self, layers: Any, values: Tensor, mask: Tensor) -> list[Tensor]:
        """The output of each layer in turn."""
        bias = torch.where(mask, 0.0, -1e4).to(values.dtype)[:, None, None, :]
        outputs = []
        for layer in layers:
            output = layer(values, bias)
            values = output[0] if isinstance(output, tuple) else output
            outputs.append(values)
        return outputs


class WaveEncoder(Encoder):
    """HuBERT or wav2vec 2.0, in either the group-norm (Base) or the layer-norm (Large) layout."""

    def __init__(self, model: Any, normalize: bool, layer_mix: bool | str) -> None:
        super().__init__(model, normalize, layer_mix)
        self.width = model.config.hidden_size
        self._norm_last = model.config.do_stable_layer_norm

    @property
    def layers(self) -> nn.ModuleList:
        return self.model.encoder.layers

    @property
    def stem(self) -> list[nn.Module]:
        inner = self.model.encoder
        norm = [] if self._norm_last else [inner.layer_norm]
        return [self.model.feature_projection, inner.pos_conv_embed, *norm, inner.dropout]

    @property
    def final_norm(self) -> nn.Module:
        return self.model.encoder.layer_norm if self._norm_last else nn.Identity()

    def frame_count(self, samples: int) -> int:
        return int(self.model._get_feat_extract_output_lengths(samples))

    def front_end(self, waveform: Tensor) -> Tensor:
        waveform = waveform - waveform.mean()
        if self.normalize:
            waveform = waveform / (waveform.square().mean() + 1e-7).sqrt()
        values = waveform[None, None].to(self.model.dtype)
        for layer in self.model.feature_extractor.conv_layers:
            values = layer(values)
        return values[0].T

    def _embed(self, features: Tensor, mask: Tensor, masking: Masking | None) -> tuple[Tensor, Tensor]:
        projection, positions, *rest = self.stem
        values = projection(features)
        values = _hide(values[0] if isinstance(values, tuple) else values, masking) * mask[..., None]
        values = values + positions(values)
        for module in rest:
            values = module(values)
        return values, mask


class WavLMEncoder(WaveEncoder):
    """WavLM's first layer makes a position bias that the others use, so its layers run in one go."""

    resumable = False

    def _through(self, layers: Any, values: Tensor, mask: Tensor) -> list[Tensor]:
        outputs, bias = [], None
        for layer in layers:
            values, bias = layer(values, attention_mask=mask, position_bias=bias)[:2]
            outputs.append(values)
        return outputs


class BlockEncoder(Encoder):
    """Whisper's encoder, hearing a clip in blocks of `max_source_positions` frames.

    Normalisation, positions and attention are all local to a block, so a live stream can encode each block as it
    arrives and get what the whole clip would give.
    """

    block_samples: int
    dynamic_range = 6.0  # log10 of power: 60 dB. Below that lie dither and codec noise, which should not count.
    bins = 181  # of the spectrum, up to 7.2 kHz. Above that, resamplers and codecs disagree.

    def __init__(self, model: Any, normalize: bool, layer_mix: bool | str) -> None:
        super().__init__(model, normalize, layer_mix)
        self.width = model.config.d_model
        self.block_frames = model.config.max_source_positions
        self.block_samples = self.block_frames * FRAME_SAMPLES
        # Constants, not buffers: these would be zeroed on loading, or rounded in a half-precision file.
        with torch.device("cpu"):
            time = torch.arange(WINDOW_SAMPLES, dtype=torch.float64)
            angles = torch.outer(time[: self.bins], time) * (2 * torch.pi / WINDOW_SAMPLES)
            window = torch.hann_window(WINDOW_SAMPLES, dtype=torch.float64)
            self._fourier = (torch.cat([angles.cos(), angles.sin()]) * window).float()[:, None]
            sizes = WINDOW_SAMPLES // 2 + 1, model.config.num_mel_bins
            mel = mel_filter_bank(*sizes, 0, 8000, SAMPLE_RATE, "slaney", "slaney")[: self.bins]
            self._mel = torch.from_numpy(mel).float().T[..., None].contiguous()

    @property
    def layers(self) -> nn.ModuleList:
        return self.model.layers

    @property
    def stem(self) -> list[nn.Module]:
        return [self.model.conv1, self.model.conv2, self.model.embed_positions]

    @property
    def final_norm(self) -> nn.Module:
        return self.model.layer_norm

    def frame_count(self, samples: int) -> int:
        return -(-samples // FRAME_SAMPLES)

    def front_end(self, waveform: Tensor) -> Tensor:
        return torch.cat([self.log_mel(block) for block in waveform.split(self.block_samples)])

    def log_mel(self, block: Tensor) -> Tensor:
        """(samples,) -> (time, mel bins), relative to the block's loudest bin, so that gain makes no difference."""
        if self._fourier.device != block.device:
            self._fourier, self._mel = self._fourier.to(block.device), self._mel.to(block.device)
        with torch.autocast(block.device.type, enabled=False):
            block = block.float()
            padded = F.pad(block - block.mean(), (WINDOW_SAMPLES // 2, WINDOW_SAMPLES // 2 - 1))
            real, imaginary = F.conv1d(padded[None, None], self._fourier, stride=MEL_HOP).chunk(2, 1)
            power = F.conv1d(real.square() + imaginary.square(), self._mel)
            level = power[0].T.clamp(min=1e-12).log10()
            level = (level - level.max().clamp(min=-6.0)).clamp(min=-self.dynamic_range)
        return (level / 4 + 1).to(self.model.dtype)  # the range that Whisper was trained on

    def advance(self, frames: Frames, depth: int | None = None, masking: Masking | None = None) -> Frames:
        """Lay the blocks of all clips out as one batch, leaving out those that are only padding."""
        if frames.depth == (len(self.layers) if depth is None else depth):
            return frames
        stride = FRAME_SAMPLES // MEL_HOP if frames.depth == 0 else 1
        time = -(-frames.mask.shape[1] // stride)
        size = min(self.block_frames, time)
        mask = _in_blocks(frames.mask, size * stride)
        layout, used = mask.shape[:2], mask[..., 0].nonzero(as_tuple=True)
        if masking is not None:
            masking = masking._replace(where=_in_blocks(masking.where, size)[used])
        blocks = Frames(
            _in_blocks(frames.values, size * stride)[used], mask[used], (), frames.depth, frames.states and ()
        )
        blocks = super().advance(blocks, depth, masking)

        def by_clip(tensor: Tensor) -> Tensor:
            return tensor.new_zeros(*layout, *tensor.shape[1:]).index_put(used, tensor)

        def joined(tensor: Tensor) -> Tensor:
            return by_clip(tensor).flatten(1, 2)[:, :time]

        sums = (*frames.sums, *(by_clip(part).sum(1) for part in blocks.sums))
        states = None if frames.states is None else (*frames.states, *map(joined, blocks.states or ()))
        return Frames(joined(blocks.values), joined(blocks.mask), sums, blocks.depth, states)

    def _embed(self, features: Tensor, mask: Tensor, masking: Masking | None) -> tuple[Tensor, Tensor]:
        values = F.gelu(self.model.conv1(features.mT)) * mask[:, None]
        values = _hide(F.gelu(self.model.conv2(values)).mT, masking)
        return values + self.model.embed_positions.weight[: values.shape[1]], mask[:, ::2]


ENCODERS: dict[str, type[Encoder]] = {
    "hubert": WaveEncoder,
    "wav2vec2": WaveEncoder,
    "wavlm": WavLMEncoder,
    "whisper": BlockEncoder,
}


def build_encoder(branch: dict[str, Any]) -> Encoder:
    """An encoder with fresh weights, from an entry of `ValTimingConfig.branches`."""
    kind = branch["encoder"]["model_type"]
    if kind not in ENCODERS:
        raise ValueError(f"the encoder must be one of {', '.join(ENCODERS)}, not {kind!r}")
    # A config could otherwise name an attention kernel to download and run.
    settings = {key: value for key, value in branch["encoder"].items() if "_implementation" not in key}
    config = AutoConfig.for_model(**settings)
    model = WhisperEncoder(config) if kind == "whisper" else AutoModel.from_config(config, trust_remote_code=False)
    return ENCODERS[kind](model, branch["normalize"], branch["layer_mix"])


def _hide(values: Tensor, masking: Masking | None) -> Tensor:
    return values if masking is None else torch.where(masking.where[..., None], masking.embedding, values)


def _in_blocks(tensor: Tensor, size: int) -> Tensor:
    """(batch, time, ...) -> (batch, blocks, size, ...), padded with zeros."""
    padding = (0, 0) * (tensor.ndim - 2) + (0, -tensor.shape[1] % size)
    return F.pad(tensor, padding).unflatten(1, (-1, size))
