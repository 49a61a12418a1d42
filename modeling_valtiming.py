"""The validation-timing model of section 2.3. Hub remote code: it needs only torch, transformers and numpy."""

import shutil
import warnings
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import PreTrainedModel
from transformers import initialization as init
from transformers.loss.loss_utils import ForSequenceClassificationLoss
from transformers.utils import ModelOutput

from .configuration_valtiming import FORMAT_VERSION, ValTimingConfig
from .encoders_valtiming import Encoded, Encoder, TextEncoder, build_encoder
from .fusion_valtiming import build_fusion
from .hearing_valtiming import WINDOW_SAMPLES, Hearing, is_silent
from .pooling_valtiming import Pooling, has_input
from .processing_valtiming import ValTimingProcessor

_SILENT_LOG_ODDS = -20.0  # nobody spoke, so there is nothing to validate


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
        attentions: With `output_attentions`, each layer's (batch, heads, frames, frames), in the same order.
    """

    loss: Tensor | None = None
    logits: Tensor | None = None
    validate: Tensor | None = None
    emotion_logits: Tensor | None = None
    embedding: Tensor | None = None
    hidden_states: tuple[Tensor, ...] | None = None
    attentions: tuple[Tensor, ...] | None = None


class Prediction(NamedTuple):
    logits: Tensor
    emotion_logits: Tensor | None
    embedding: Tensor
    vectors: Tensor  # (batch, branches, size), before the fusion

    def probabilities(self) -> dict[str, Tensor]:
        """Under the names of the ONNX file's outputs."""
        emotions = {} if self.emotion_logits is None else {"emotions": self.emotion_logits.softmax(-1)}
        return {"probability": self.logits.softmax(-1)[:, 1], **emotions, "embedding": self.embedding}


class Branch(nn.Module):
    """Encoder -> pooling -> projection, GELU and dropout."""

    def __init__(self, encoder: Encoder, pooling: str, config: ValTimingConfig) -> None:
        super().__init__()
        self.encoder = encoder
        self.pooling = encoder.new_pooling(pooling)
        self.projection = nn.Linear(self.pooling.width, config.projection_size)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, sums: Tensor) -> tuple[Tensor, Tensor]:
        """The encoder's `frame_sums` -> the pooled features, and the vector to fuse: zero for a missing input."""
        present = has_input(sums)[:, None]
        pooled = self.pooling(torch.where(present[..., None, None], sums, 1.0)).to(self.projection.weight.dtype)
        return pooled, self.dropout(F.gelu(self.projection(pooled))) * present


class ValTimingModel(PreTrainedModel):
    """Named branches, a fusion and a two-way head: should the listener validate at the end of this utterance?"""

    config_class = ValTimingConfig
    base_model_prefix = "valtiming"
    main_input_name = "input_values"
    input_modalities = "audio"
    supports_gradient_checkpointing = True
    accepts_loss_kwargs = True
    _supports_sdpa = True

    def __init__(self, config: ValTimingConfig, encoders: Sequence[Encoder] | None = None) -> None:
        super().__init__(config)
        encoders = encoders or [build_encoder(branch, config._attn_implementation) for branch in config.branches]
        self.branches: Any = nn.ModuleDict()
        for branch, encoder in zip(config.branches, encoders, strict=True):
            self.branches[branch["name"]] = Branch(encoder, branch["pooling"], config)
        if len(self.encoders) > len(self.audio_encoders) + 1:
            raise ValueError("a model may have one text branch at most")
        self.fusion = build_fusion(config)
        self.classifier = nn.Linear(self.fusion.width, config.num_labels)
        self.emotion_head = self.new_emotion_head() if config.emotions else None
        self.post_init()
        self.share(config.shared_front_end, config.shared_layers)
        self.register_state_dict_post_hook(_drop_repeats)
        self.register_load_state_dict_post_hook(_excuse_repeats)

    @classmethod
    def from_encoders(cls, encoders: Mapping[str, Encoder], **settings: Any) -> "ValTimingModel":
        """A new head on pretrained encoders. `settings` go to `ValTimingConfig`."""
        branches = [{"name": name, **encoder.describe()} for name, encoder in encoders.items()]
        return cls(ValTimingConfig(branches=branches, **settings), list(encoders.values()))

    @classmethod
    def from_pretrained(
        cls, pretrained_model_name_or_path: Any, *args: Any, use_kernels: bool = False, **kwargs: Any
    ) -> Any:
        """By transformers' own default, the first training step on a GPU would download native code."""
        loaded = super().from_pretrained(pretrained_model_name_or_path, *args, use_kernels=use_kernels, **kwargs)
        model = loaded[0] if isinstance(loaded, tuple) else loaded
        if model.text_encoder and pretrained_model_name_or_path:  # so that what it saves is a whole model again
            model.text_encoder.processor = ValTimingProcessor.from_pretrained(pretrained_model_name_or_path, **kwargs)
        return loaded

    @property
    def encoders(self) -> dict[str, Encoder]:
        return {name: branch.encoder for name, branch in self.branches.items()}

    @property
    def audio_encoders(self) -> dict[str, Encoder]:
        return {name: encoder for name, encoder in self.encoders.items() if encoder.modality == "audio"}

    @property
    def text_encoder(self) -> TextEncoder | None:
        return next((encoder for encoder in self.encoders.values() if isinstance(encoder, TextEncoder)), None)

    @property
    def hearing(self) -> Hearing:
        """The window drops whole blocks only where every branch works in the same ones."""
        blocks = {encoder.block_samples for encoder in self.audio_encoders.values()}
        return Hearing(self.config.window_seconds, self.config.trim, blocks.pop() if len(blocks) == 1 else None)

    def forward(
        self,
        input_values: Tensor | None = None,
        attention_mask: Tensor | None = None,
        labels: Tensor | None = None,
        return_dict: bool | None = None,
        output_hidden_states: bool | None = None,
        output_attentions: bool | None = None,
        encoder_inputs: Mapping[str, Sequence[Tensor | Encoded | None]] | None = None,
        targets: Tensor | None = None,
        num_items_in_batch: Tensor | None = None,
        input_ids: Tensor | None = None,
        text_attention_mask: Tensor | None = None,
        inputs_embeds: None = None,
    ) -> ValTimingOutput:
        """
        Args:
            input_values: (batch, samples) of 16 kHz audio, one utterance a row, not normalised or trimmed.
            attention_mask: (batch, samples), 0 on padding. A row that is all padding, or silent, has no voice.
            input_ids, text_attention_mask: (batch, tokens), from the processor. A row of padding has no words.
            labels: (batch,), 1 for "validate".
            encoder_inputs: In place of those, for each branch: the clips as `hearing` crops them or the tokens, what
                its encoder has already made of them, or `None` where a row lacks that input.
            targets: (batch, 2), what the loss takes in place of one-hot `labels`: soft, smoothed or weighted.
            num_items_in_batch: The rows in a Trainer's whole step, so that accumulated equals large-batch.
            inputs_embeds: Must be None. peft passes it to every classifier.
        """
        if inputs_embeds is not None or (input_values is None and input_ids is None) == (encoder_inputs is None):
            raise ValueError("this model takes audio as `input_values`, and words as `input_ids`")
        if encoder_inputs is None:
            if input_values is None and text_attention_mask is None:  # as a plain tokenizer names it
                text_attention_mask = attention_mask
            encoder_inputs = self._encoder_inputs(input_values, attention_mask, input_ids, text_attention_mask)
        options = {"output_hidden_states": output_hidden_states, "output_attentions": output_attentions}
        options = {name: getattr(self.config, name) if wanted is None else wanted for name, wanted in options.items()}
        if options["output_attentions"]:  # no other implementation keeps them
            self.set_attn_implementation("eager")
        given = {name: encoder for name, encoder in self.encoders.items() if name in encoder_inputs}
        encoded = {name: encoder(encoder_inputs[name], **options) for name, encoder in given.items()}
        sums = {name: sums_of(part) for name, part in encoded.items()}
        logits, emotion_logits, embedding, _ = self.classify(sums)
        validate = None
        if self.config.num_labels == 2:
            silent = ~torch.stack([has_input(part) for part in sums.values()]).any(0)
            logits = torch.where(silent[:, None], _validate_logit(_SILENT_LOG_ODDS, logits), logits)
            validate = (logits.softmax(-1)[:, 1] >= self.config.threshold) & ~silent
        output = ValTimingOutput(
            loss=None if labels is None else self._loss(logits, labels, targets, num_items_in_batch),
            logits=logits,
            validate=validate,
            emotion_logits=emotion_logits,
            embedding=embedding,
            hidden_states=_collate(encoded, "hidden_states") if options["output_hidden_states"] else None,
            attentions=_collate(encoded, "attentions") if options["output_attentions"] else None,
        )
        return output if (self.config.return_dict if return_dict is None else return_dict) else output.to_tuple()

    def encode(self, clips: Sequence[Tensor]) -> dict[str, Tensor]:
        """Each speech branch's `frame_sums`, for clips that `hearing` has already cropped.

        Shared layers run once if they are the whole encoder, or Whisper's, which can be entered at any layer.
        """
        first, layers = next(iter(self.audio_encoders.values())), self.config.shared_layers
        settings = {(one["pooling"], one["layer_mix"]) for one in self.config.branches if one.get("modality") != "text"}
        if layers and len(settings) == 1 and (first.block_samples or layers == first.depth):
            clips = first(clips, **({"stop": layers} if first.block_samples else {}))
        return {name: sums_of(encoder(clips)) for name, encoder in self.audio_encoders.items()}

    def classify(self, sums: Mapping[str, Tensor]) -> Prediction:
        """Section 2.3: pool and project each branch, fuse them, and classify. A branch that is left out is missing."""
        outputs = {name: (*self.branches[name](part), has_input(part)) for name, part in sums.items()}
        missing = [torch.zeros_like(part) for part in next(iter(outputs.values()))]
        _, vectors, present = zip(*(outputs.get(name, missing) for name in self.branches), strict=True)
        logits, embedding = self.fuse(torch.stack(vectors, dim=1), torch.stack(present, dim=1))
        emotion_logits = None
        if self.emotion_head is not None and (heard := [outputs[name] for name in self.audio_encoders if name in sums]):
            emotion_logits = self.emotion_head(torch.cat([part[0] for part in heard], 1)).float() * heard[0][2][:, None]
        return Prediction(logits, emotion_logits, embedding, torch.stack(vectors, dim=1))

    def fuse(self, vectors: Tensor, present: Tensor) -> tuple[Tensor, Tensor]:
        """The calibrated logits and the embedding, from the branches' vectors and which of them had an input."""
        embedding = self.fusion(vectors, present | ~present.any(1, keepdim=True))
        raw = self.classifier(embedding).float()
        if self.config.num_labels != 2:
            return raw, embedding.float()
        logits = raw * self.config.calibration_scale + _validate_logit(self.config.calibration_bias, raw)
        for alone, (scale, bias) in (self.config.calibration_alone or {}).items():
            other = {"voice": "text", "words": "audio"}[alone]
            index = [encoder.modality for encoder in self.encoders.values()].index(other)
            logits = torch.where(present[:, index, None], logits, raw * scale + _validate_logit(bias, raw))
        return logits, embedding.float()

    def voice_outputs(self, sums: Mapping[str, Tensor]) -> dict[str, Tensor]:
        """The outputs of model.onnx. A model with a text branch also gives the `voice` that `add_words` takes."""
        prediction = self.classify(sums)
        return prediction.probabilities() | ({"voice": prediction.vectors.float()} if self.text_encoder else {})

    def add_words(self, input_ids: Tensor, voice: Tensor) -> dict[str, Tensor]:
        """Join one row's tokens to its voice's `vectors`. Each output has two rows: for both, and the words alone."""
        name = next(name for name in self.branches if name not in self.audio_encoders)
        words = self.branches[name](sums_of(self.encoders[name]([input_ids])))[1]
        rows = [[True] * len(self.branches), [one == name for one in self.branches]]
        present = torch.tensor(rows, device=voice.device)
        vectors = torch.where(present[1, :, None], words, voice.to(words.dtype)) * present[..., None]
        logits, embedding = self.fuse(vectors, present)
        return Prediction(logits, None, embedding, vectors).probabilities()

    def freeze_feature_encoder(self) -> None:
        """Leave the convolutions out of training."""
        for encoder in self.encoders.values():
            for name, module in encoder.model.named_children():
                if name in ("feature_extractor", "conv1", "conv2"):
                    module.requires_grad_(False)

    def share(self, front_end: bool, layers: int) -> None:
        """Give each speech branch the first one's front end and first `layers`, and a copy of any others it shared."""
        first, *others = (self.audio_encoders or self.encoders).values()
        whole, below = first.below(first.depth), first.below(layers)
        for name, module in whole.items():
            shared = name in below or (front_end and name.startswith("feature_extractor."))
            for encoder in others:
                if shared or module in encoder.modules():
                    encoder.model.set_submodule(name, module if shared else deepcopy(module))
        self.config.shared_front_end, self.config.shared_layers = front_end, layers

    def emotion_features(self, sums: Mapping[str, Tensor]) -> Tensor:
        """What the emotion head reads."""
        return torch.cat([self.branches[name](sums[name])[0] for name in self.audio_encoders], dim=1)

    def new_emotion_head(self) -> nn.Sequential:
        """It reads the voice's pooled features and not the fused ones, which keep only what timing needs."""
        width, size = sum(self.branches[name].pooling.width for name in self.audio_encoders), self.config.emotion_size
        return nn.Sequential(nn.Linear(width, size), nn.GELU(), nn.Linear(size, len(self.config.emotions)))

    def save_pretrained(self, save_directory: Any, **kwargs: Any) -> None:
        """Also save what `AutoModelForAudioClassification`, `AutoProcessor` and `pipeline` need."""
        from .pipeline_valtiming import ValTimingPipeline  # transformers copies the files that this one imports

        self.config.auto_map = {
            "AutoConfig": "configuration_valtiming.ValTimingConfig",
            "AutoProcessor": "processing_valtiming.ValTimingProcessor",
            "AutoModel": "modeling_valtiming.ValTimingModel",
            "AutoModelForAudioClassification": "modeling_valtiming.ValTimingModel",
        }
        pipeline = {
            "impl": f"pipeline_valtiming.{ValTimingPipeline.__name__}",
            "pt": ["AutoModelForAudioClassification"],
        }
        self.config.custom_pipelines = {"audio-classification": pipeline}
        self.config.format_version = FORMAT_VERSION
        self.config.block_samples = self.hearing.block_samples  # for readers of config.json that lack torch
        super().save_pretrained(save_directory, **kwargs)
        if self.text_encoder and (tokenizer := self.text_encoder.processor.tokenizer) is not None:
            upload = {key: kwargs[key] for key in ("push_to_hub", "repo_id", "token") if key in kwargs}
            tokenizer.save_pretrained(str(save_directory), **upload)
        for weights in Path(save_directory).glob("*.safetensors"):  # safetensors lets only the owner read them
            shutil.copymode(weights.with_name("config.json"), weights)

    def _encoder_inputs(self, audio: Any, mask: Tensor | None, ids: Any, text_mask: Tensor | None) -> dict[str, Any]:
        inputs: dict[str, Any] = {}
        if audio is not None and self.audio_encoders:
            inputs["audio"] = self._crop(audio, mask)
        if ids is not None and self.text_encoder:
            keep = torch.ones_like(ids, dtype=torch.bool) if text_mask is None else text_mask.bool()
            inputs["text"] = ids[keep].split(keep.sum(1).tolist())
        if len(inputs) < (audio is not None) + (ids is not None):
            lacks = "text" if self.audio_encoders else "speech"
            if not inputs:
                raise ValueError(f"this model has no {lacks} branch")
            warnings.warn(f"This model has no {lacks} branch, so it answers from its other input.", stacklevel=2)
        return {name: inputs[one.modality] for name, one in self.encoders.items() if one.modality in inputs}

    def _crop(self, input_values: Any, attention_mask: Tensor | None) -> list[Tensor]:
        """Each clip as `hearing` crops it, or empty if silent. The rule is in numpy, so the batch is read once."""
        keep = torch.ones_like(input_values) if attention_mask is None else attention_mask.to(input_values.dtype)
        values, keep = torch.stack([input_values.detach(), keep]).float().cpu().numpy()
        clips = [row[kept != 0] for row, kept in zip(values, keep, strict=True)]
        if short := [len(clip) for clip in clips if 0 < len(clip) < WINDOW_SAMPLES]:
            raise ValueError(f"a clip needs at least {WINDOW_SAMPLES} samples (25 ms), but one has {min(short)}")
        parts = [self.hearing.crop(clip) if len(clip) and not is_silent(clip) else clip[:0] for clip in clips]
        cropped = list(torch.from_numpy(np.concatenate(parts)).to(input_values.device).split(list(map(len, parts))))
        for index, row in enumerate(input_values - input_values.detach() if input_values.requires_grad else ()):
            if len(parts[index]):
                start, end = self.hearing.span(clips[index])  # `row` is all zeros, and carries the gradient
                cropped[index] = cropped[index] + F.pad(row[keep[index] != 0], (-start, end - len(clips[index])))
        return cropped

    def _loss(self, logits: Tensor, labels: Tensor, targets: Tensor | None, items: Tensor | None) -> Tensor:
        if targets is None and (self.config.num_labels != 2 or self.config.problem_type):
            mean = ForSequenceClassificationLoss(labels, logits, self.config)
        else:
            mean = F.cross_entropy(logits, labels if targets is None else targets)
        return mean if items is None else mean * labels.ne(-100).sum() / items

    @torch.no_grad()
    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, Pooling):
            init.zeros_(module.center)
            init.ones_(module.scale)
            if module.layer_weights is not None:
                init.zeros_(module.layer_weights)


def sums_of(encoded: Sequence[Encoded]) -> Tensor:
    return torch.stack([clip["sums"] for clip in encoded])


def _validate_logit(value: float, logits: Tensor) -> Tensor:
    """(0, value), made on the device, since a copy to it would wait."""
    return value * torch.arange(2, device=logits.device)


def _collate(encoded: Mapping[str, Sequence[Any]], key: str) -> tuple[Tensor, ...]:
    """Each layer of each branch as a padded batch."""
    layers = [layer for clips in encoded.values() for layer in zip(*(clip[key] for clip in clips), strict=True)]
    if key == "hidden_states":
        return tuple(pad_sequence(list(layer), batch_first=True) for layer in layers)
    longest = [max(x.shape[-1] for x in layer) for layer in layers]
    pairs = zip(layers, longest, strict=True)
    return tuple(torch.stack([F.pad(x, (0, size - x.shape[-1]) * 2) for x in layer]) for layer, size in pairs)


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
