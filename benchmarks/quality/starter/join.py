"""Joins the starter's voice and its words into one model, as src/valtiming/starter holds it.

VOICE and WORDS are the folders of voice.py and words.py. The voice alone answers as it did.
"""

import argparse
import logging
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import logit
from transformers import AutoModel, AutoTokenizer

from valtiming.audio.segments import read_segments
from valtiming.audio.utterances import find_utterances
from valtiming.configuration_valtiming import ValTimingConfig
from valtiming.encoders_valtiming import TextEncoder
from valtiming.hub.export import add_onnx
from valtiming.inference import store
from valtiming.inference.backends import load_torch_model
from valtiming.modeling_valtiming import ValTimingModel
from valtiming.processing_valtiming import ValTimingProcessor

WORDS_THRESHOLD = 0.23  # of the regression's own probability; chosen on the validation halves
WORDS_WEIGHT = 2.0  # on its log-odds, which noisy labels keep near zero
LABEL_MEANING = (
    "The starter's words learned when typed listeners validated bad news, as a phrase list found it. Its voice learned "
    'a stand-in, "this voice sounds distressed". Neither is spoken validation timing: train on real labels '
    "(valtiming train) for that."
)


@torch.no_grad()
def joined(voice: Any, folder: Path) -> ValTimingModel:
    words = TextEncoder(AutoModel.from_pretrained(folder), {"pooling": "mean", "layer_mix": False})
    words.processor = ValTimingProcessor(AutoTokenizer.from_pretrained(folder))
    settings = voice.config.to_dict() | {"fusion": "odds", "label_meaning": LABEL_MEANING}
    settings |= {"calibration_scale": 1.0, "calibration_bias": 0.0}
    settings["branches"] = [*voice.config.branches, {"name": "words", **words.describe()}]
    torch.manual_seed(0)
    model = ValTimingModel(ValTimingConfig(**settings), [*voice.encoders.values(), words])
    model.branches.update(voice.branches)
    model.emotion_head = voice.emotion_head

    scale, bias = voice.config.calibration_scale, voice.config.calibration_bias
    model.fusion.voice.weight[:] = scale * voice.classifier.weight.diff(dim=0)
    model.fusion.voice.bias[:] = scale * voice.classifier.bias.diff() + bias

    # The regression passes whole through the projection, since gelu(x) - gelu(-x) = x.
    probe = {name: torch.tensor(values).float() for name, values in np.load(folder / "probe.npz").items()}
    branch = model.branches["words"]
    branch.pooling.center[:], branch.pooling.scale[:] = probe["center"], probe["scale"]
    branch.projection.weight[:2] = torch.stack([probe["weight"], -probe["weight"]])
    model.fusion.words.weight.zero_()[0, :2] = torch.tensor([WORDS_WEIGHT, -WORDS_WEIGHT])
    model.fusion.words.bias[:] = WORDS_WEIGHT * (probe["bias"] - logit(WORDS_THRESHOLD)) + logit(voice.config.threshold)

    model.classifier.weight.zero_()[1, -1] = 1
    model.classifier.bias.zero_()
    return model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice", metavar="VOICE", type=Path)
    parser.add_argument("words", metavar="WORDS", type=Path)
    parser.add_argument("output", metavar="FOLDER", type=Path)
    parser.add_argument("--audio", nargs="+", default=[store.EXAMPLE], help="speech to compare ONNX and torch on")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("valtiming").setLevel(logging.INFO)
    model = joined(load_torch_model(store.find_model(args.voice)), args.words)
    model.half().save_pretrained(args.output, max_shard_size="45MB")
    model.config.dtype = "float32"
    model.config.save_pretrained(args.output)
    add_onnx(args.output, [clip for path in args.audio for _, clip in read_segments(path, find_utterances(path))])


if __name__ == "__main__":
    main()
