"""Models small enough to train in a test, with random weights."""

import string

import torch
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoConfig, AutoModel, BertTokenizer

from valtiming.configuration_valtiming import ValTimingConfig
from valtiming.modeling_valtiming import ValTimingModel
from valtiming.processing_valtiming import ValTimingProcessor

_WAVE = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 48,
    "conv_dim": [16, 16, 16],
    "conv_kernel": [80, 3, 4],  # HuBERT's geometry in fewer layers: 400 samples a frame, 320 between frames
    "conv_stride": [40, 2, 4],
    "num_conv_pos_embeddings": 16,
    "num_conv_pos_embedding_groups": 2,
    "mask_time_prob": 0.0,
    "initializer_range": 0.2,
}
_LARGE = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
ENCODERS = {
    "hubert-group": {"model_type": "hubert", **_WAVE},
    "hubert-layer": {"model_type": "hubert", **_WAVE, **_LARGE},
    "wav2vec2-group": {"model_type": "wav2vec2", **_WAVE},
    "wav2vec2-layer": {"model_type": "wav2vec2", **_WAVE, **_LARGE},
    "wavlm-group": {"model_type": "wavlm", **_WAVE},
    "wavlm-layer": {"model_type": "wavlm", **_WAVE, **_LARGE},
    "data2vec": {"model_type": "data2vec-audio", **_WAVE, "num_conv_pos_embeddings": 2},
    "whisper": {
        "model_type": "whisper",
        "d_model": 32,
        "encoder_layers": 2,
        "encoder_attention_heads": 2,
        "encoder_ffn_dim": 48,
        "decoder_layers": 1,
        "decoder_attention_heads": 2,
        "decoder_ffn_dim": 8,
        "max_source_positions": 25,
        "init_std": 0.1,
    },
}
_LETTERS = [*string.ascii_lowercase, *map(chr, range(ord("ぁ"), ord("ん") + 1))]
_PIECES = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *_LETTERS, *(f"##{letter}" for letter in _LETTERS)]
_TEXT = {key: _WAVE[key] for key in ("hidden_size", "num_hidden_layers", "num_attention_heads", "intermediate_size")}
_TEXT |= {"vocab_size": len(_PIECES), "max_position_embeddings": 128, "initializer_range": 0.2, "pad_token_id": 0}
_MARKS = dict.fromkeys(("bos_token_id", "cls_token_id"), 2) | dict.fromkeys(("eos_token_id", "sep_token_id"), 3)
TEXT_ENCODERS = {"bert": {"model_type": "bert", **_TEXT}, "modernbert": {"model_type": "modernbert", **_TEXT, **_MARKS}}


def tiny_tokenizer():
    """It spells words out, in Latin letters or hiragana."""
    return BertTokenizer(vocab={piece: index for index, piece in enumerate(_PIECES)}, strip_accents=False)


def tiny_model(kind="hubert-layer", names=("emotion", "paralinguistic"), branch=None, **config):
    """A model whose scores differ plainly from clip to clip."""
    torch.manual_seed(0)
    kinds = [kind] * len(names) if isinstance(kind, str) else kind
    branches = [
        {"name": n, "encoder": ENCODERS[k], **(branch or {})}
        if k in ENCODERS
        else {"name": n, "encoder": TEXT_ENCODERS[k], "modality": "text"}
        for n, k in zip(names, kinds, strict=True)
    ]
    model = ValTimingModel(ValTimingConfig(branches=branches, projection_size=16, **config))
    if model.text_encoder:
        model.text_encoder.processor = ValTimingProcessor.from_backbone(tiny_tokenizer())
    for name, parameter in model.named_parameters():
        if ".encoder." not in name:
            torch.nn.init.normal_(parameter, std=0.3)
    return model.eval()


def padded(clips):
    """`input_values` and `attention_mask`."""
    return tuple(pad_sequence(part, batch_first=True) for part in (clips, [torch.ones(len(c)).long() for c in clips]))


def save_backbone(folder, kind="hubert-layer"):
    """A folder that a recipe can name as `encoder.backbone`."""
    torch.manual_seed(0)
    AutoModel.from_config(AutoConfig.for_model(**(ENCODERS | TEXT_ENCODERS)[kind])).save_pretrained(folder)
    if kind in TEXT_ENCODERS:
        tiny_tokenizer().save_pretrained(folder)
    return folder
