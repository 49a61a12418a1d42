"""The validation-timing model of section 2.3. Hub remote code: it imports only torch, transformers and its siblings."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers import PreTrainedModel
from transformers import initialization as init
from transformers.loss.loss_utils import ForSequenceClassificationLoss
from transformers.utils import ModelOutput

from .configuration_valtiming import FORMAT_VERSION, ValTimingConfig
from .encoders_valtiming import Encoder, Frames, build_encoder
from .hearing_valtiming import WINDOW_SAMPLES, Hearing, is_silent

_SILENT_LOGITS = (0.0, -20.0)  # nobody spoke, so there is nothing to validate


@dataclass
class ValTimingOutput(ModelOutput):
    """
    Args:
        logits: (batch, 2), calibrated.
        validate: (batch,), the answer at the model's own threshold.
        emotion_logits: (batch, 7), in the order of `config.emotions`; `None` for a model with no emotion head.
        embedding: (batch, width), the fused vector that the answer is read from.
        hidden_states: With `output_hidden_states`, the first layer's input and each layer's output, branch after
            branch. Each is (batch, frames, width), and covers what the model hears of a clip, then padding.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    validate: Tensor | None = None
    emotion_logits: Tensor | None = None
    embedding: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None


class Heads(NamedTuple):
    logits: Tensor
    emotion_logits: Tensor | None
    embedding: Tensor

    def probabilities(self) -> dict[str, Tensor]:
        """Under the names of the ONNX file's outputs."""
        emotions = {} if self.emotion_logits is None else {"emotions": self.emotion_logits.softmax(-1)}
        return {"probability": self.logits.softmax(-1)[:, 1], **emotions, "embedding": self.embedding}


class Pooling(nn.Module):
    """The mean over unpadded frames (Eq. 1); optionally with the deviation, standardised, and over all layers."""

    center: Tensor
    scale: Tensor

    def __init__(self, encoder: Encoder, kind: str) -> None:
        super().__init__()
        self.with_deviation = {"mean": False, "mean_std": True}[kind]
        layers, size = len(encoder.layers) if encoder.layer_mix else 1, encoder.width * (1 + self.with_deviation)
        self.layer_weights = nn.Parameter(torch.zeros(layers)) if encoder.layer_mix is True else None
        self.width = size if encoder.layer_mix is True else layers * size
        self.register_buffer("center", torch.zeros(layers, size))
        self.register_buffer("scale", torch.ones(layers, size))

    def forward(self, sums: Tensor) -> Tensor:
        """(batch, layers, 3, width) `frame_sums` -> (batch, self.width)"""
        pooled = (self._moments(sums) - self.center) / self.scale
        if self.layer_weights is None:
            return pooled.flatten(1) / pooled.shape[1]  # so that a learning rate suits any number of layers
        return (self.layer_weights.softmax(0)[:, None] * pooled).sum(1)

    def standardize(self, sums: Tensor) -> None:
        """Give these clips' pooled features zero mean and about unit variance.

        Pooled features differ little between clips beside what all clips share, which makes a new head slow to learn.
        """
        deviation, self.center = torch.std_mean(self._moments(sums), dim=0, correction=0)
        self.scale = deviation + 0.1 * deviation.mean(-1, keepdim=True) + 1e-4

    def _moments(self, sums: Tensor) -> Tensor:
        count, total, squares = sums.unbind(2)
        mean = total / count
        if not self.with_deviation:
            return mean
        return torch.cat([mean, ((squares / count - mean.square()).clamp(min=0) + 1e-4).sqrt()], dim=-1)


class Branch(nn.Module):
    """Speech encoder -> pooling -> projection, GELU and dropout."""

    def __init__(self, encoder: Encoder, pooling: str, config: ValTimingConfig) -> None:
        super().__init__()
        self.encoder = encoder
        self.pooling = Pooling(encoder, pooling)
        self.projection = nn.Linear(self.pooling.width, config.projection_size)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, pooled: Tensor) -> Tensor:
        return self.dropout(F.gelu(self.projection(pooled)))


# The fusions of section 4.3. Each takes (batch, branches, size) to (batch, width).


class ConcatFusion(nn.Module):
    def __init__(self, config: ValTimingConfig) -> None:
        super().__init__()
        self.width = config.projection_size * len(config.branches)

    def forward(self, embeddings: Tensor) -> Tensor:
        return embeddings.flatten(1)


class AttentionFusion(nn.Module):
    def __init__(self, config: ValTimingConfig) -> None:
        super().__init__()
        self.width = config.projection_size
        self.score = nn.Sequential(nn.Linear(self.width, self.width), nn.Tanh(), nn.Linear(self.width, 1))

    def forward(self, embeddings: Tensor) -> Tensor:
        return (self.score(embeddings).softmax(1) * embeddings).sum(1)


class GatedFusion(nn.Module):
    def __init__(self, config: ValTimingConfig) -> None:
        super().__init__()
        self.width = config.projection_size
        self.gate = nn.Linear(2 * self.width, self.width)

    def forward(self, embeddings: Tensor) -> Tensor:
        gate = self.gate(embeddings.flatten(1)).sigmoid()
        return gate * embeddings[:, 0] + (1 - gate) * embeddings[:, 1]


class MultiHeadFusion(nn.Module):
    def __init__(self, config: ValTimingConfig) -> None:
        super().__init__()
        self.width = config.projection_size
        self.attention = nn.MultiheadAttention(self.width, config.fusion_heads, batch_first=True)

    def forward(self, embeddings: Tensor) -> Tensor:
        return self.attention(embeddings, embeddings, embeddings, need_weights=False)[0].mean(1)


FUSION_CLASSES: dict[str, Any] = {
    "concat": ConcatFusion,
    "attention": AttentionFusion,
    "gated": GatedFusion,
    "mha": MultiHeadFusion,
}


class ValTimingModel(PreTrainedModel):
    """Named branches, a fusion and a two-way head: should the listener validate at the end of this utterance?"""

    config_class = ValTimingConfig
    base_model_prefix = "valtiming"
    main_input_name = "input_values"
    input_modalities = "audio"
    supports_gradient_checkpointing = True
    _supports_sdpa = True

    def __init__(self, config: ValTimingConfig, encoders: Sequence[Encoder] | None = None) -> None:
        super().__init__(config)
        self.branches: Any = nn.ModuleDict()
        for branch, encoder in zip(config.branches, encoders or map(build_encoder, config.branches), strict=True):
            self.branches[branch["name"]] = Branch(encoder, branch["pooling"], config)
        self.fusion: Any = FUSION_CLASSES[config.fusion](config)
        self.classifier = nn.Linear(self.fusion.width, config.num_labels)
        self.emotion_head = self.new_emotion_head() if config.emotions else None
        self.post_init()
        if config.shared_front_end:
            for encoder in self.encoders[1:]:
                encoder.model.feature_extractor = None
        self.share_layers(config.shared_layers)
        self.register_state_dict_post_hook(_drop_repeats)
        self.register_load_state_dict_post_hook(_excuse_repeats)

    @classmethod
    def from_encoders(cls, encoders: Mapping[str, Encoder], pooling: str = "mean", **settings: Any) -> "ValTimingModel":
        """A new head on pretrained encoders. `settings` go to `ValTimingConfig`."""
        branches = [{"name": name, "pooling": pooling, **encoder.describe()} for name, encoder in encoders.items()]
        return cls(ValTimingConfig(branches=branches, **settings), list(encoders.values()))

    def share_layers(self, depth: int) -> None:
        """Give every branch the first one's modules up to `depth`, and its own copy of any that it shared beyond."""
        first, *others = self.encoders
        shared, were_shared = first.below(depth), first.below(self.config.shared_layers)
        for name, module in list(first.named_modules()):
            for encoder in others if module in shared or module in were_shared else ():
                encoder.set_submodule(name, module if module in shared else deepcopy(module))
        self.config.shared_layers = depth

    @property
    def encoders(self) -> list[Encoder]:
        return [branch.encoder for branch in self.branches.values()]

    @property
    def hearing(self) -> Hearing:
        return Hearing(self.config.window_seconds, self.config.trim, self.encoders[0].block_samples)

    def forward(
        self,
        input_values: Tensor,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        return_dict: bool | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
    ) -> ValTimingOutput:
        """
        Args:
            input_values: (batch, samples) of 16 kHz audio, one utterance a row, not normalised or trimmed.
            attention_mask: (batch, samples), 0 on padding.
            labels: (batch,), 1 for "validate".
        """
        if output_attentions:
            raise ValueError("this model does not return its attention weights")
        if output_hidden_states is None:
            output_hidden_states = self.config.output_hidden_states
        if attention_mask is None:
            clips = list(input_values)
        else:
            clips = [clip[keep] for clip, keep in zip(input_values, attention_mask.bool(), strict=True)]
        if (shortest := min(map(len, clips))) < WINDOW_SAMPLES:
            raise ValueError(f"a clip needs at least {WINDOW_SAMPLES} samples (25 ms), but one has {shortest}")
        arrays = [clip.detach().float().cpu().numpy() for clip in clips]
        heard = [torch.from_numpy(self.hearing.crop(array)).to(input_values.device) for array in arrays]
        ends = self.advance(self.front_ends(heard, output_hidden_states))
        logits, emotion_logits, embedding = self.read(self.sums(ends))
        silent = torch.tensor([is_silent(array) for array in arrays], device=logits.device)
        validate = None
        if self.config.num_labels == 2:
            logits = torch.where(silent[:, None], logits.new_tensor(_SILENT_LOGITS), logits)
            validate = (logits.softmax(-1)[:, 1] >= self.config.threshold) & ~silent
        output = ValTimingOutput(
            loss=None if labels is None else self._loss(logits, labels),
            logits=logits,
            validate=validate,
            emotion_logits=None if emotion_logits is None else emotion_logits * ~silent[:, None],
            embedding=embedding,
            hidden_states=tuple(state for end in ends for state in end.states or ()) or None,
        )
        return output if (self.config.return_dict if return_dict is None else return_dict) else output.to_tuple()

    def encode(self, heard: Sequence[Tensor]) -> list[Tensor]:
        """Each branch's `frame_sums`, for clips that `hearing` has already cropped."""
        return self.sums(self.front_ends(heard))

    def front_ends(self, heard: Sequence[Tensor], keep_states: bool = False) -> list[Frames]:
        frames: list[Frames] = []
        for encoder in self.encoders:
            shared = frames and self.config.shared_front_end
            frames.append(frames[0] if shared else Frames.pad([encoder.front_end(clip) for clip in heard]))
        return [part._replace(states=()) for part in frames] if keep_states else frames

    def advance(self, frames: Sequence[Frames], step: Callable[..., Frames] | None = None) -> list[Frames]:
        """Take each branch's frames to its last layer, with `step` in place of the encoders' own `advance`."""
        step, depth = step or (lambda encoder, *where: encoder.advance(*where)), self.config.shared_layers
        if max(part.depth for part in frames) < depth:
            frames = [step(self.encoders[0], frames[0], depth)] * len(frames)
        return [step(encoder, part) for encoder, part in zip(self.encoders, frames, strict=True)]

    def sums(self, frames: Sequence[Frames]) -> list[Tensor]:
        """Each branch's `frame_sums`, from its frames at whatever depth they stand."""
        return [torch.stack(end.sums, dim=1) for end in self.advance(frames)]

    def pool(self, sums: Sequence[Tensor]) -> list[Tensor]:
        pairs = zip(self.branches.values(), sums, strict=True)
        return [branch.pooling(part).to(self.classifier.weight.dtype) for branch, part in pairs]

    def read(self, sums: Sequence[Tensor]) -> Heads:
        """Section 2.3: pool and project each branch, fuse them, and classify."""
        pooled = self.pool(sums)
        projected = [branch(part) for branch, part in zip(self.branches.values(), pooled, strict=True)]
        embedding = self.fusion(torch.stack(projected, dim=1))
        logits = self.classifier(embedding).float()
        if self.config.num_labels == 2:
            logits = logits * self.config.calibration_scale + logits.new_tensor([0.0, self.config.calibration_bias])
        emotion_logits = None if self.emotion_head is None else self.emotion_head(torch.cat(pooled, dim=1)).float()
        return Heads(logits, emotion_logits, embedding.float())

    def new_emotion_head(self) -> nn.Sequential:
        """It reads the pooled features and not the fused ones, which keep only what timing needs."""
        width, size = sum(branch.pooling.width for branch in self.branches.values()), self.config.emotion_size
        return nn.Sequential(nn.Linear(width, size), nn.GELU(), nn.Linear(size, len(self.config.emotions)))

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        """Also save what `AutoModelForAudioClassification`, `AutoFeatureExtractor` and `pipeline` need."""
        from .pipeline_valtiming import ValTimingPipeline  # transformers copies the files that this one imports

        self.config.auto_map = {
            "AutoConfig": "configuration_valtiming.ValTimingConfig",
            "AutoModel": "modeling_valtiming.ValTimingModel",
            "AutoModelForAudioClassification": "modeling_valtiming.ValTimingModel",
        }
        pipeline = {
            "impl": f"pipeline_valtiming.{ValTimingPipeline.__name__}",
            "pt": ["AutoModelForAudioClassification"],
        }
        self.config.custom_pipelines = {"audio-classification": pipeline}
        self.config.format_version = FORMAT_VERSION
        self.config.block_samples = self.encoders[0].block_samples  # for readers of config.json that lack torch
        super().save_pretrained(save_directory, **kwargs)
        for weights in Path(save_directory).glob("*.safetensors"):  # safetensors lets only the owner read them
            shutil.copymode(weights.with_name("config.json"), weights)

    def _loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        if self.config.num_labels == 2 and self.config.problem_type is None:
            return F.cross_entropy(logits, labels)
        return ForSequenceClassificationLoss(labels, logits, self.config)

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, Pooling):
            init.zeros_(module.center)
            init.ones_(module.scale)
            if module.layer_weights is not None:
                init.zeros_(module.layer_weights)


def _repeats(model: nn.Module) -> set[str]:
    """The further names of the weights that branches share."""
    names = [{name for name, _ in model.named_parameters(remove_duplicate=once)} for once in (False, True)]
    return names[0] - names[1]


def _drop_repeats(model: nn.Module, state: dict[str, Tensor], prefix: str, _: Any) -> None:
    for name in _repeats(model):
        del state[prefix + name]


def _excuse_repeats(model: nn.Module, report: Any) -> None:
    repeats = tuple(_repeats(model))
    report.missing_keys[:] = [name for name in report.missing_keys if not name.endswith(repeats)]


ValTimingModel.register_for_auto_class("AutoModel")
