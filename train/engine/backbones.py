"""Pretrained encoders: loading, freezing, adapting and saving them."""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from torch import Tensor
from transformers import (
    AutoConfig,
    AutoFeatureExtractor,
    AutoModel,
    AutoTokenizer,
    Wav2Vec2FeatureExtractor,
    WhisperFeatureExtractor,
)
from transformers.models.whisper.modeling_whisper import WhisperEncoder, sinusoids

from valtiming.audio.samples import SAMPLE_RATE
from valtiming.encoders_valtiming import FRAME_SAMPLES, Encoder, TextEncoder, encoder_class
from valtiming.errors import ValTimingError
from valtiming.quiet import quiet_transformers
from valtiming.train.recipes.settings import EncoderSettings, Lora

_DROPOUTS = (
    "dropout",
    "hidden_dropout",
    "attention_dropout",
    "activation_dropout",
    "feat_proj_dropout",
    "hidden_dropout_prob",
    "attention_probs_dropout_prob",
)
_QUERY_AND_VALUE = ("[qv]_proj", "query", "value", "[qv]_lin", "linear_[qv]", "Wqkv")
_MASK_TIME_PROB = 0.05  # transformers' default. A model has a mask embedding only if this is above 0
_NO_DECODER = {
    **dict.fromkeys(("decoder_layers", "pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0),
    **dict.fromkeys(("vocab_size", "max_target_positions"), 1),
    **dict.fromkeys(("suppress_tokens", "begin_suppress_tokens", "forced_decoder_ids")),
}


def backbone_config(source: str | Path, settings: EncoderSettings) -> Any:
    """The config of a Hub model or a folder, cut to `settings`. It fetches no weights."""
    try:
        config = AutoConfig.from_pretrained(source, trust_remote_code=False)
    except Exception as error:  # the Hub client passes on its HTTP library's errors as well as its own
        raise ValTimingError(
            f"backbone {source}: not a model folder, and it could not be fetched from the Hub ({type(error).__name__})"
        ) from error
    try:
        encoder_class(config)
    except ValueError as error:
        raise ValTimingError(f"backbone {source}: {error}") from error
    layers = settings.layers or config.num_hidden_layers
    if not settings.frozen_layers <= layers <= config.num_hidden_layers:
        raise ValTimingError(
            f"backbone {source} has {config.num_hidden_layers} layers: "
            f"cannot keep {layers} and freeze {settings.frozen_layers} of them"
        )
    config.num_hidden_layers = layers
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:layers]
    if config.model_type == "whisper":
        config.max_source_positions = round(settings.block_seconds * SAMPLE_RATE / FRAME_SAMPLES)
    elif hasattr(config, "mask_time_prob"):  # else it has a mask embedding, which nothing would train
        config.mask_time_prob = config.mask_feature_prob = 0.0
    if settings.dropout is not None:
        config.update({name: settings.dropout for name in _DROPOUTS if hasattr(config, name)})
    return config


def load_encoder(source: str | Path, settings: EncoderSettings) -> Encoder:
    config = backbone_config(source, settings)
    model, branch = _pretrained(source, config), {"pooling": settings.pooling, "layer_mix": settings.layer_mix}
    if encoder_class(config) is TextEncoder:
        return TextEncoder(model, branch, load_tokenizer(source))
    branch["normalize"] = _normalizes(source, config)
    if config.model_type != "whisper" and not hasattr(config, "conv_stride"):  # it takes a spectrogram
        branch |= {"normalize": False, "feature_extractor": AutoFeatureExtractor.from_pretrained(source).to_dict()}
    return encoder_class(config)(model, branch)


def load_tokenizer(source: str | Path) -> Any:
    try:
        with quiet_transformers():
            return AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    except ImportError as error:
        raise ValTimingError(
            f"backbone {source}: its tokenizer needs a missing package (Japanese BERT: pip install fugashi unidic-lite)"
        ) from error
    except (OSError, ValueError) as error:
        raise ValTimingError(f"backbone {source}: cannot load its tokenizer: {error}") from error


def mask_embedding(source: str | Path, settings: EncoderSettings, width: int) -> Tensor:
    """The vector that stood for masked frames in the backbone's pre-training; zeros if it has kept none."""
    config = backbone_config(source, settings.model_copy(update={"layers": 1, "frozen_layers": 0}))
    if config.model_type == "whisper" or not hasattr(config, "mask_time_prob"):
        return torch.zeros(width)
    config.mask_time_prob = _MASK_TIME_PROB
    return _pretrained(source, config).masked_spec_embed.detach().clone()


def save_encoder(encoder: Any, folder: Path, mask_vector: Tensor) -> None:
    """As a plain transformers model, which `AutoModel` loads whole and any recipe can name as a backbone."""
    config, weights = copy.deepcopy(encoder.model.config), encoder.model.state_dict()
    weights.pop("masked_spec_embed", None)
    if config.model_type == "whisper":  # `AutoModel` knows no Whisper without a decoder, so it gets an empty one
        config.update(_NO_DECODER)
        weights = {f"encoder.{name}": value for name, value in weights.items()}
        seconds = -(-config.max_source_positions * FRAME_SAMPLES // SAMPLE_RATE)
        extractor: Any = WhisperFeatureExtractor(config.num_mel_bins, chunk_length=seconds)
    else:
        if mask_vector.any():
            config.update({"mask_time_prob": _MASK_TIME_PROB, "apply_spec_augment": True})
            weights["masked_spec_embed"] = mask_vector
        waveform = Wav2Vec2FeatureExtractor(do_normalize=encoder.normalize, return_attention_mask=True)
        extractor = encoder.extractor or waveform
    with quiet_transformers():
        with torch.device("meta"):
            model = AutoModel.from_config(config)
        empty = {name: torch.zeros(value.shape) for name, value in model.state_dict().items() if name not in weights}
        model.save_pretrained(folder, state_dict=weights | empty)
    extractor.save_pretrained(folder)


def freeze(encoder: Encoder, front_end: bool, layers: int) -> None:
    """Freeze the first `layers` layers with all beneath them; and the convolutional front end, if asked."""
    encoder.requires_grad_(layers < encoder.depth)
    for module in encoder.below(layers).values():
        module.requires_grad_(False)
    for name, module in encoder.model.named_children():  # Whisper's positions are fixed sinusoids
        if name == "embed_positions" or (name == "feature_extractor" and front_end):
            module.requires_grad_(False)
    encoder.frozen_layers = layers


def add_lora(encoder: Encoder, lora: Lora) -> Any:
    """Adapt the unfrozen layers' attention in place. `merge_and_unload()` on the result folds that back in."""
    from peft import LoraConfig, get_peft_model

    layers = "|".join(map(str, range(encoder.frozen_layers, encoder.depth)))
    targets = rf"{encoder.layers_name}\.({layers})\..*\.({'|'.join(_QUERY_AND_VALUE)})"
    config = LoraConfig(r=lora.rank, lora_alpha=lora.alpha, lora_dropout=lora.dropout, target_modules=targets)
    return get_peft_model(encoder.model, config)


def without_adapters(model: Any) -> Any:
    """`model`; or if it has LoRA adapters, a copy with them merged, since an unmerged model would not load again."""
    adapted = [name for name, module in model.named_modules() if hasattr(module, "lora_A")]
    if adapted:
        model = copy.deepcopy(model)
    for name in adapted:
        layer = model.get_submodule(name)
        layer.merge()
        model.set_submodule(name, layer.get_base_layer())
    return model


def _pretrained(source: str | Path, config: Any) -> Any:
    whisper = config.model_type == "whisper"
    options = {"key_mapping": {r"^(model\.)?encoder\.": ""}, "ignore_mismatched_sizes": True} if whisper else {}
    try:
        with quiet_transformers():
            model, report = (WhisperEncoder if whisper else AutoModel).from_pretrained(
                source, config=config, dtype=torch.float32, output_loading_info=True, use_kernels=False, **options
            )
    except OSError as error:
        raise ValTimingError(f"backbone {source}: cannot load its weights: {error}") from error
    missing = {name for name in report["missing_keys"] if not name.startswith("pooler.")}
    with torch.no_grad():
        if whisper:  # fixed sinusoids, of which only a block's worth is kept
            model.embed_positions.weight.copy_(sinusoids(*model.embed_positions.weight.shape))
        if "masked_spec_embed" in missing:
            model.masked_spec_embed.zero_()
    if missing - {"masked_spec_embed"}:
        raise ValTimingError(f"backbone {source}: its weights lack {min(missing - {'masked_spec_embed'})}")
    return model


def _normalizes(source: str | Path, config: Any) -> bool:
    """Whether the backbone was trained on standardised audio. Where it does not say, layer-norm ones were."""
    name = "preprocessor_config.json"
    usual = getattr(config, "feat_extract_norm", None) == "layer"
    try:
        path = Path(source) / name if Path(source).is_dir() else Path(hf_hub_download(str(source), name))
        return json.loads(path.read_bytes()).get("do_normalize", usual)
    except (FileNotFoundError, EntryNotFoundError):
        return usual
