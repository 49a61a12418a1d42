"""The check to run on a GPU: all four stages on HuBERT-Large with random weights, an export, and `detect`.

It needs no network. On a GPU it takes 30 s clips, and fails above 24 GB. Anywhere, it fails on a NaN loss, or if the
teacher or the exported student does not give the scores that it gave in training.
"""

import argparse
import csv
import logging
import resource
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import DIALOGUE, HUBERT_LARGE, side_by_side, speech, write_corpus
from transformers import AutoConfig, AutoModel

import valtiming
from valtiming.audio import load_audio
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.cli import main as command
from valtiming.inference.store import EXAMPLE
from valtiming.train.recipes.loading import load_recipe
from valtiming.train.runs.run import run_recipe

GPU_LIMIT_GB = 24
TOLERANCE = 0.05  # in probability: bf16 on one side, and int8 on the other
WHISPER_TINY = {"model_type": "whisper", "decoder_layers": 0}  # the other defaults are its sizes
MINIATURE = {"hidden_size": 32, "num_hidden_layers": 2, "intermediate_size": 32, "conv_dim": [16] * 7}


def train(folder: Path, args: argparse.Namespace, clips: int) -> None:
    for name, config in (("backbone", HUBERT_LARGE | (MINIATURE if args.miniature else {})), ("student", WHISPER_TINY)):
        AutoModel.from_config(AutoConfig.for_model(**config)).save_pretrained(folder / name)
    overrides = [
        f"encoder.backbone={folder / 'backbone'}",
        f"distil={{enabled: true, encoder: {{backbone: {folder / 'student'}}}, augment: {{share: 0.5}}}}",
        f"data={{corpus: folder, dir: {write_corpus(folder / 'corpus', [args.seconds] * clips)}}}",
        f"trainer={{max_steps: {args.steps}, warmup_steps: 0, logging_steps: 1}}",  # a warm-up's first rate is 0
        "distil.calibrate=false",  # a fit to two clips would magnify their rounding
    ]
    for stage, found in run_recipe(load_recipe("paper", overrides), folder / "run").items():
        loss = found["validation"]["loss"]
        print(f"{stage}: {found['steps']} step(s) on {found['device']}, in {found['precision']}, loss {loss:.3f}")
    print(f"peak process memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")


def check_detector(model: Path, device: str, predictions: Path) -> None:
    detector = valtiming.load(model, device=device)
    with predictions.open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    scores = [detector.score(load_audio(predictions.parent / row["file_name"]), SAMPLE_RATE) for row in rows]
    difference = max(abs(score - float(row["probability"])) for score, row in zip(scores, rows, strict=True))
    decisions = detector.detect(EXAMPLE)
    print(f"{model.name} on {device}: {len(decisions)} decisions; scores within {difference:.4f} of training's")
    if not (decisions and difference < TOLERANCE):
        raise SystemExit(f"{model.name} does not answer as it did in training")
    if device != "cpu":
        calls = [
            partial(detector.score, speech(5), SAMPLE_RATE),
            partial(detector.detect, np.tile(DIALOGUE, 10), SAMPLE_RATE),
        ]
        print("score on 5 s takes {:.3f} s, and detect on 250 s {:.2f} s".format(*side_by_side(calls, 5)))


def main() -> None:
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30 if gpu else 1, help="the length of each clip")
    parser.add_argument("--steps", type=int, default=3 if gpu else 1)
    parser.add_argument("--miniature", action="store_true", help="a tiny HuBERT, to try the check itself")
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("valtiming").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run = folder / "run"
        train(folder, args, 34 if gpu else 18)
        peak = torch.cuda.max_memory_reserved() / 1e9 if gpu else 0
        if command(["export", str(folder / "exported"), "--model", str(run / "model")]):
            raise SystemExit("the export failed")
        check_detector(folder / "exported", "cpu", run / "distil/predictions-validation.csv")
        check_detector(run / "teacher", "cuda" if gpu else "cpu", run / "timing/predictions-validation.csv")
        if gpu:
            print(f"peak memory of {torch.cuda.get_device_name()} with {args.seconds:g} s clips: {peak:.1f} GB")
        if peak > GPU_LIMIT_GB:
            raise SystemExit(f"over {GPU_LIMIT_GB} GB")


if __name__ == "__main__":
    main()
