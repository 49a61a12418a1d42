"""transformers' encoders behind one interface: unpadded clips or tokens in, their frames out. Hub remote code."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypedDict

import torch
import transformers
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import MODEL_MAPPING, AutoConfig, AutoModel, SequenceFeatureExtractor
from transformers.audio_utils import mel_filter_bank
from transformers.models.whisper.modeling_whisper import WhisperEncoder

from .hearing_valtiming import SAMPLE_RATE, WINDOW_SAMPLES
from .pooling_valtiming import Pooling, frame_sums
from .processing_valtiming import ValTimingProcessor

FRAME_SAMPLES = 320  # 20 ms between the transformer's frames
MEL_HOP = 160
_LONGEST_PASS = 120 * SAMPLE_RATE  # with padding. It bounds the memory that a backbone's convolutions take

States = tuple[Sequence[Tensor], Sequence[Tensor]]  # hidden states, and attention weights


class Encoded(TypedDict, total=False):
    """What an encoder makes of one clip. It can be given back in the clip's place, to skip the layers passed."""

    depth: int  # the layers passed
    sums: Tensor  # (pooled layers, rows, width): `frame_sums`
    hidden_states: Sequence[Tensor]  # each (time, width); the last is the output at `depth`
    attentions: Sequence[Tensor]  # each (heads, time, time)


class Encoder(nn.Module):
    modality = "audio"
    block_samples: int | None = None  # set where the encoder takes a clip in independent blocks
    ignores_padding = True  # whether a mask makes a padded clip's output what it would be alone
    final_norm: str | None = None  # the name of a norm that follows the last layer

    def __init__(self, model: Any, branch: dict[str, Any]) -> None:
        super().__init__()
        self.model, self.layer_mix = model, branch["layer_mix"]
        self.width, self.depth = model.config.hidden_size, model.config.num_hidden_layers
        self.frozen_layers = 0
        self._branch = branch
        stacks = [name for name, module in model.named_modules() if isinstance(module, nn.ModuleList)]
        self.layers_name = min(stacks, key=lambda name: ("conv" in name, len(model.get_submodule(name)) != self.depth))

    @property
    def layers(self) -> nn.ModuleList:
        return self.model.get_submodule(self.layers_name)

    def below(self, depth: int) -> dict[str, nn.Module]:
        """The backbone's modules with weights of their own that a clip passes on its way through `depth` layers."""
        above = [f"{self.layers_name}.{index}." for index in range(depth, self.depth)]
        prefixes = (*above, f"{self.final_norm}.") if above else ()
        modules = {name: module for name, module in self.model.named_modules() if name and module._parameters}
        return {name: module for name, module in modules.items() if depth and not f"{name}.".startswith(prefixes)}

    def describe(self) -> dict[str, Any]:
        """What `build_encoder` needs to make this encoder again; not where it was loaded from."""
        config = {key: value for key, value in self.model.config.to_dict().items() if not key.startswith("_")}
        for key in ("architectures", "dtype", "id2label", "label2id", "transformers_version"):
            config.pop(key, None)
        return self._branch | {"encoder": config}

    def new_pooling(self, kind: str) -> Pooling:
        return Pooling(kind, self.width, self.depth, self.layer_mix)

    def train(self, mode: bool = True) -> "Encoder":
        """Frozen layers take no dropout, so that their output can be computed once."""
        super().train(mode)
        if mode and self.frozen_layers:
            self.model.eval()
            self.layers[self.frozen_layers :].train()
        return self

    def forward(self, inputs: Sequence[Any], **options: Any) -> list[Encoded]:
        """An input that is `None` or empty is missing, and gives no frames."""
        missing = [item is None or (isinstance(item, Tensor) and item.shape[0] == 0) for item in inputs]
        given = [item for item, lacking in zip(inputs, missing, strict=True) if not lacking]
        done = all(isinstance(item, dict) and item["depth"] == self.depth for item in given)
        encoded = iter(given if done else self.encode(given, **options))
        nothing = self.nothing() if any(missing) else Encoded()
        return [nothing if lacking else next(encoded) for lacking in missing]

    def nothing(self) -> Encoded:
        frames = torch.zeros(0, self.width, device=self.model.device, dtype=self.model.dtype)
        weights = frames.new_zeros(self.model.config.num_attention_heads, 0, 0)
        return self.summarize(([frames] * (self.depth + 1), [weights] * self.depth))

    def encode(self, inputs: Sequence[Any], **options: Any) -> list[Encoded]:
        raise NotImplementedError

    def summarize(self, states: States, start: int = 0, stop: int | None = None, sums: Any = ()) -> Encoded:
        """`states` are one clip's from layer `start` to `stop`, and `sums` those of the layers before."""
        hidden_states, stop = states[0], stop or self.depth
        outputs = list(hidden_states[start - stop :])
        last = [outputs.pop()] if stop == self.depth else []
        mixed = [F.layer_norm(x, x.shape[-1:]) for x in outputs if self.layer_mix]  # layers differ widely in scale
        sums = [*sums, *(frame_sums(x, self._branch["pooling"]) for x in mixed + last)]
        stacked = torch.stack(sums) if sums else hidden_states[-1].new_zeros(0)
        return Encoded(depth=stop, sums=stacked, hidden_states=hidden_states, attentions=states[1])

    def _batched(
        self, items: Sequence[Tensor], run: Callable[..., States], frame_count: Callable[[int], int]
    ) -> list[States]:
        """Call `run(values, mask, indices)` on batches of like length, and take the padding off what it returns."""
        # A CPU pays for padding, and a GPU for many small batches.
        least = (0.85 if items[0].device.type == "cpu" else 0.4) if self.ignores_padding else 1
        lengths, batches, results = [item.shape[0] for item in items], [], {}  # type: ignore[var-annotated]
        for index in sorted(range(len(items)), key=lambda index: -lengths[index]):
            longest = lengths[batches[-1][0]] if batches else 0
            if not batches or lengths[index] < least * longest or (len(batches[-1]) + 1) * longest > _LONGEST_PASS:
                batches.append([])
            batches[-1].append(index)
        for batch in batches:
            padded = len(batch) > 1 and lengths[batch[0]] > lengths[batch[-1]]
            chosen = [items[index] for index in batch]
            values = pad_sequence(chosen, batch_first=True) if padded else torch.stack(chosen)
            mask = pad_sequence([x.new_ones(len(x), dtype=torch.bool) for x in chosen], True) if padded else None
            states, weights = ([tensor.unbind() for tensor in part] for part in run(values, mask, batch))
            for row, index in enumerate(batch):
                end = frame_count(lengths[index]) if padded else None
                results[index] = [x[row][:end] for x in states], [x[row][:, :end, :end] for x in weights]
        return [results[index] for index in range(len(items))]

    def _backbone(self, output_hidden_states: bool = False, **inputs: Any) -> States:
        output = self.model(**inputs, output_hidden_states=bool(output_hidden_states or self.layer_mix))
        return (*(output.hidden_states or ())[:-1], output.last_hidden_state), output.attentions or ()


class AudioEncoder(Encoder):
    """Any audio encoder that `AutoModel` loads: HuBERT, wav2vec 2.0, WavLM, data2vec, w2v-BERT, AST and the like."""

    def __init__(self, model: Any, branch: dict[str, Any]) -> None:
        super().__init__(model, branch)
        config, self.normalize = model.config, branch["normalize"]
        stable = getattr(config, "do_stable_layer_norm", False)
        self.final_norm = "encoder.layer_norm" if stable else None
        self.ignores_padding = stable and config.feat_extract_norm == "layer"  # a group norm counts the padding
        config.layerdrop, config.apply_spec_augment = 0.0, False
        if hasattr(model, "feature_extractor"):  # it would ask for the waveform's gradient, through frozen layers too
            model.feature_extractor._requires_grad = False
        self.extractor: Any = None  # for a backbone that takes a spectrogram
        if settings := branch.get("feature_extractor"):
            kind = getattr(transformers, settings["feature_extractor_type"])
            if SequenceFeatureExtractor not in getattr(kind, "__mro__", ()):
                raise ValueError(f"{settings['feature_extractor_type']} is not an audio feature extractor")
            self.extractor = kind.from_dict(dict(settings))

    def frame_count(self, samples: int) -> int:
        return int(self.model._get_feat_extract_output_lengths(samples))

    def encode(self, inputs: Sequence[Any], masked: Sequence[Tensor] | None = None, **options: Any) -> list[Encoded]:
        """`masked` has, for each clip, the frames to hide behind `masked_spec_embed` (section 2.2)."""

        def run(values: Tensor, mask: Tensor | None, indices: list[int]) -> States:
            if self.extractor:
                arrays = list(values.detach().cpu().numpy())
                features = self.extractor(arrays, sampling_rate=SAMPLE_RATE, return_tensors="pt")
                return self._backbone(**features.to(values.device, self.model.dtype), **options)
            hidden: Any = {"mask_time_indices": pad_sequence([masked[i] for i in indices], True)} if masked else {}
            return self._backbone(input_values=values.to(self.model.dtype), attention_mask=mask, **hidden, **options)

        clips = [clip - clip.mean() for clip in inputs]
        if self.normalize:
            clips = [clip / (clip.square().mean() + 1e-7).sqrt() for clip in clips]
        return [self.summarize(states) for states in self._batched(clips, run, self.frame_count)]


class BlockEncoder(Encoder):
    """Whisper's encoder, taking a clip in blocks of `max_source_positions` frames.

    Normalisation, positions and attention are all local to a block, so a live stream can encode each block as it
    arrives and get what the whole clip would give. Whisper's own `forward` takes only full blocks, so this class calls
    its layers, and can therefore also stop after any of them.
    """

    block_samples: int
    final_norm = "layer_norm"
    dynamic_range = 6.0  # log10 of power: 60 dB. Below that lie dither and codec noise, which should not count.
    bins = 181  # of the spectrum, up to 7.2 kHz. Above that, resamplers and codecs disagree.

    def __init__(self, model: Any, branch: dict[str, Any]) -> None:
        super().__init__(model, branch)
        self.block_samples = model.config.max_source_positions * FRAME_SAMPLES
        # Constants, not buffers: these would be zeroed on loading, or rounded in a half-precision file.
        with torch.device("cpu"):
            time = torch.arange(WINDOW_SAMPLES, dtype=torch.float64)
            angles = torch.outer(time[: self.bins], time) * (2 * torch.pi / WINDOW_SAMPLES)
            window = torch.hann_window(WINDOW_SAMPLES, dtype=torch.float64)
            self._fourier = (torch.cat([angles.cos(), angles.sin()]) * window).float()[:, None]
            sizes = WINDOW_SAMPLES // 2 + 1, model.config.num_mel_bins
            mel = mel_filter_bank(*sizes, 0, 8000, SAMPLE_RATE, "slaney", "slaney")[: self.bins]
            self._mel = torch.from_numpy(mel).float().T[..., None].contiguous()

    def frame_count(self, samples: int) -> int:
        return -(-samples // FRAME_SAMPLES)

    def encode(
        self, inputs: Sequence[Any], masked: Sequence[Tensor] | None = None, stop: int | None = None, **options: Any
    ) -> list[Encoded]:
        start, size = inputs[0]["depth"] if isinstance(inputs[0], dict) else 0, self.block_samples // FRAME_SAMPLES
        clips = [x["hidden_states"][-1].split(size) if start else x.split(self.block_samples) for x in inputs]
        hidden = [block for frames in masked or () for block in frames.split(size)]

        def run(values: Tensor, mask: Tensor | None, indices: list[int]) -> States:
            if not start:
                where = pad_sequence([hidden[index] for index in indices], True) if masked else None
                values, mask = self.embed(values, mask, where)
            return self.through(values, mask, start, stop, options.get("output_attentions", False))

        blocks = iter(self._batched([x for clip in clips for x in clip], run, int if start else self.frame_count))
        encoded = []
        for item, clip in zip(inputs, clips, strict=True):
            states, weights = (zip(*part, strict=True) for part in zip(*(next(blocks) for _ in clip), strict=True))
            joined = [torch.cat(x) for x in states], [torch.vmap(torch.block_diag)(*x) for x in weights]
            encoded.append(self.summarize(joined, start, stop, item["sums"] if start else ()))
        return encoded

    def log_mel(self, blocks: Tensor, mask: Tensor | None = None) -> Tensor:
        """(blocks, samples) -> (blocks, mel bins, time), relative to each one's loudest bin, so gain does not count."""
        if self._fourier.device != blocks.device:
            self._fourier, self._mel = self._fourier.to(blocks.device), self._mel.to(blocks.device)
        with torch.autocast(blocks.device.type, enabled=False):
            blocks = blocks.float()
            if mask is None:
                blocks = blocks - blocks.mean(1, keepdim=True)
            else:
                blocks = (blocks - blocks.sum(1, keepdim=True) / mask.sum(1, keepdim=True)) * mask
            padded = F.pad(blocks, (WINDOW_SAMPLES // 2, WINDOW_SAMPLES // 2 - 1))
            real, imaginary = F.conv1d(padded[:, None], self._fourier, stride=MEL_HOP).chunk(2, 1)
            power = _unpadded(F.conv1d(real.square() + imaginary.square(), self._mel), mask)
            level = power.clamp(min=1e-12).log10()
            level = (level - level.amax((1, 2), keepdim=True).clamp(min=-6.0)).clamp(min=-self.dynamic_range)
        return _unpadded(level / 4 + 1, mask).to(self.model.dtype)  # the range that Whisper was trained on

    def embed(self, blocks: Tensor, mask: Tensor | None, masked: Tensor | None = None) -> tuple[Tensor, Tensor | None]:
        """The first layer's input, and its mask."""
        values = _unpadded(F.gelu(self.model.conv1(self.log_mel(blocks, mask))), mask)
        values = F.gelu(self.model.conv2(values)).mT
        if masked is not None:
            values = torch.where(masked[..., None], self.model.masked_spec_embed, values)
        positions = self.model.embed_positions.weight[: values.shape[1]]
        return values + positions, None if mask is None else mask[:, ::FRAME_SAMPLES]

    def through(
        self, values: Tensor, mask: Tensor | None, start: int = 0, stop: int | None = None, attentions: bool = False
    ) -> States:
        bias = None if mask is None else ((~mask).to(values.dtype) * -1e4)[:, None, None, :]
        states, weights, layers = [values], [], self.model.layers[start:stop]
        for layer in layers:
            if attentions:  # the layer itself drops them
                weights.append(layer.self_attn(layer.self_attn_layer_norm(states[-1]), attention_mask=bias)[1])
            states.append(layer(states[-1], bias))
        if start + len(layers) == self.depth:
            states[-1] = self.model.layer_norm(states[-1])
        return states, weights


class TextEncoder(Encoder):
    """Any text encoder that `AutoModel` loads: BERT, ModernBERT, XLM-R and the like. Its frames are its tokens'."""

    modality = "text"

    def __init__(self, model: Any, branch: dict[str, Any], tokenizer: Any = None) -> None:
        """`tokenizer` is a pretrained backbone's own."""
        if "add_pooling_layer" in inspect.signature(type(model)).parameters:  # nothing would use or train it
            model.pooler = None
        super().__init__(model, branch | {"modality": self.modality})
        self.final_norm = "final_norm" if hasattr(model, "final_norm") else None
        self.processor = ValTimingProcessor() if tokenizer is None else ValTimingProcessor.from_backbone(tokenizer)

    def tokenize(self, text: str | None) -> Tensor:
        """This encoder's input. It is empty where the words are missing."""
        return torch.tensor(self.processor.token_ids(text), dtype=torch.long)

    def encode(self, inputs: Sequence[Any], **options: Any) -> list[Encoded]:
        def run(ids: Tensor, mask: Tensor | None, _: list[int]) -> States:
            return self._backbone(input_ids=ids, attention_mask=None if mask is None else mask.long(), **options)

        return [self.summarize(states) for states in self._batched(inputs, run, int)]


def encoder_class(config: Any) -> type[Encoder]:
    if config.model_type == "whisper":
        return BlockEncoder
    takes = getattr(MODEL_MAPPING.get(type(config), None), "main_input_name", None)
    if takes not in ("input_values", "input_features", "input_ids") or config.is_encoder_decoder:
        raise ValueError(f"{config.model_type} is not an audio encoder or a text encoder")
    return TextEncoder if takes == "input_ids" else AudioEncoder


def build_encoder(branch: dict[str, Any], attn_implementation: str | None = None) -> Encoder:
    """An encoder with fresh weights, from an entry of `ValTimingConfig.branches`."""
    # A stored config could otherwise name an attention kernel to download and run.
    settings = {key: value for key, value in branch["encoder"].items() if "_implementation" not in key}
    config = AutoConfig.for_model(**settings, attn_implementation="eager" if attn_implementation == "eager" else None)
    kind = encoder_class(config)
    model = WhisperEncoder(config) if kind is BlockEncoder else AutoModel.from_config(config, trust_remote_code=False)
    return kind(model, branch)


def _unpadded(spectra: Tensor, mask: Tensor | None) -> Tensor:
    """(blocks, bins, time), with zeros where `mask`, which is over samples, has padding."""
    return spectra if mask is None else spectra * mask[:, None, ::MEL_HOP]
