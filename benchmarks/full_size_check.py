"""Take optimiser steps in each stage of the `paper` recipe on HuBERT-Large with random weights. Needs no network.

On a GPU this also checks bf16, peak memory with 30 s clips, and `detect` on CUDA. It fails on a NaN loss.
"""

import argparse
import logging
import resource
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import torch
from common import DIALOGUE, HUBERT_LARGE, side_by_side, speech, write_corpus
from transformers import AutoConfig, HubertModel

import valtiming
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.train.recipes.loading import load_recipe
from valtiming.train.runs.run import run_recipe

GPU_LIMIT_GB = 24


def main() -> None:
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=30 if gpu else 1, help="the length of each clip")
    parser.add_argument("--steps", type=int, default=3 if gpu else 1)
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("valtiming").setLevel(logging.INFO)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        HubertModel(AutoConfig.for_model(**HUBERT_LARGE)).save_pretrained(folder / "backbone")
        corpus = write_corpus(folder / "corpus", [args.seconds] * (34 if gpu else 18))
        overrides = [
            f"encoder.backbone={folder / 'backbone'}",
            f"data={{corpus: folder, dir: {corpus}}}",
            f"trainer={{max_steps: {args.steps}, warmup_steps: 0, logging_steps: 1}}",  # a warm-up's first rate is 0
        ]
        metrics = run_recipe(load_recipe("paper", overrides), folder / "run")
        for stage, found in metrics.items():
            loss = found["validation"]["loss"]
            print(f"{stage}: {found['steps']} step(s) on {found['device']}, bf16 {found['bf16']}, loss {loss:.3f}")
        print(f"peak process memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB")
        if gpu:
            peak = torch.cuda.max_memory_reserved() / 1e9
            print(f"peak GPU memory with {args.seconds:g} s clips: {peak:.1f} GB")
            detector = valtiming.load(folder / "run/model", device="cuda")
            calls = [
                partial(detector.score, speech(5), SAMPLE_RATE),
                partial(detector.detect, np.tile(DIALOGUE, 10), SAMPLE_RATE),
            ]
            print("on CUDA: score on 5 s {:.3f} s; detect on 250 s {:.2f} s".format(*side_by_side(calls, 5)))
            if peak > GPU_LIMIT_GB:
                raise SystemExit(f"over {GPU_LIMIT_GB} GB")


if __name__ == "__main__":
    main()
