"""Seconds of audio trained per second in each stage of the `paper` recipe, beside a plain loop.

The plain loop is the paper's: fp32, one clip at a time with accumulation, decoding each clip as it is needed, and
transformers' own forward pass. Both start from the same weights, freeze the same parts and take steps of one size.
Our first epoch includes decoding the clips. On one CPU thread, seconds are CPU seconds.
"""

import argparse
import copy
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import HUBERT_LARGE, print_load, write_corpus
from torch.nn import functional as F
from transformers import AutoConfig, HubertModel, TrainerCallback

from valtiming.audio import load_audio
from valtiming.data_builders.schema import Row
from valtiming.train.data.dataset import IGNORED
from valtiming.train.recipes.loading import load_recipe
from valtiming.train.runs.run import stage_trainer

EPOCHS = 2
STAGES = ("emotion", "paralinguistic", "timing")


def plain_loss(stage: str, model: torch.nn.Module, row: Row, labels: dict, device: torch.device) -> torch.Tensor:
    audio = torch.from_numpy(load_audio(row.audio)).to(device)
    audio = (audio - audio.mean()) / (audio.var() + 1e-7).sqrt()
    labels = {name: torch.as_tensor(value, device=device)[None] for name, value in labels.items()}
    if stage == "paralinguistic":
        hidden = model.encoder.model(audio, mask_time_indices=labels["labels"] != IGNORED).last_hidden_state
        return F.cross_entropy(model.unit_head(hidden).mT, labels["labels"])
    means = [encoder.model(audio).last_hidden_state.mean(1) for encoder in model.encoders.values()]
    if stage == "timing":
        branches = zip(model.branches.values(), means, strict=True)
        fused = torch.cat([branch.dropout(F.gelu(branch.projection(mean))) for branch, mean in branches], dim=1)
        return F.cross_entropy(model.classifier(fused), labels["labels"])
    pooled, alpha = model.dropout(means[0]), model.alpha_logit.sigmoid()
    emotion = labels["weights"][0, 0] * F.cross_entropy(model.emotion_head(pooled), labels["labels"])
    sentiment = F.cross_entropy(model.sentiment_head(pooled), labels["sentiment_labels"])
    return alpha * emotion + (1 - alpha) * sentiment


def clock(device: torch.device) -> float:
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.process_time() if device.type == "cpu" and torch.get_num_threads() == 1 else time.perf_counter()


def plain_epoch(stage: str, model: torch.nn.Module, optimizer: torch.optim.Optimizer, trainer) -> float:
    rows, size, device = trainer.train_dataset, trainer.job.settings.batch_size, trainer.args.device
    labeller, rng, start = trainer.labeller(training=True), np.random.default_rng(0), clock(device)
    for first in range(0, len(rows), size):
        for row in rows[first : first + size]:
            (plain_loss(stage, model, row, labeller(row, rng), device) / size).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), trainer.args.max_grad_norm)
        optimizer.step()
        optimizer.zero_grad()
    return clock(device) - start


class Epochs(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_epoch_end(self, args, state, control, **kwargs) -> None:
        self.times.append(clock(args.device))


def measure(stage: str, trainer) -> None:
    plain, rows, device = copy.deepcopy(trainer.model).train(), trainer.train_dataset, trainer.args.device
    optimizer = torch.optim.AdamW([p for p in plain.parameters() if p.requires_grad], trainer.args.learning_rate)
    # A process's first pass sets its libraries up, which would count against whichever side went first.
    plain_loss(stage, plain, rows[0], trainer.labeller(True)(rows[0], np.random.default_rng(0)), device).backward()
    optimizer.zero_grad()
    plain_seconds = [plain_epoch(stage, plain, optimizer, trainer) for _ in range(EPOCHS)]
    del plain, optimizer
    shutil.rmtree(trainer.job.cache.folder)
    trainer.add_callback(epochs := Epochs())
    epochs.times.append(clock(device))
    trainer.train()
    audio, name = sum(row.seconds for row in rows), torch.cuda.get_device_name() if device.type == "cuda" else "cpu"
    for epoch, ours, theirs in zip(("first", "second"), np.diff(epochs.times), plain_seconds, strict=True):
        speeds = f"{audio / ours:.1f} audio s/s; plain loop {audio / theirs:.1f}; {theirs / ours:.2f} times"
        print(f"{stage}, {epoch} epoch, on {name} in {trainer.precision}: {speeds}", flush=True)


def main() -> None:
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="recipe settings, such as encoder.frozen_layers=3")
    parser.add_argument("--stage", action="append", choices=STAGES, help="measure only this one; may be repeated")
    parser.add_argument("--clips", type=int, default=128 if gpu else 32, help="to train on")
    args = parser.parse_args()
    print_load()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        backbone = ["encoder.backbone=facebook/wav2vec2-base-960h", "encoder.layers=4"]
        if gpu:  # full size, and no network
            HubertModel(AutoConfig.for_model(**HUBERT_LARGE)).save_pretrained(folder / "backbone")
            backbone = [f"encoder.backbone={folder / 'backbone'}"]
        lengths = np.random.default_rng(0).lognormal(np.log(2.2), 0.5, args.clips + 2)
        data = f"data={{corpus: folder, dir: {write_corpus(folder / 'corpus', lengths)}}}"
        for stage in args.stage or STAGES:
            alone = [f"{other}.enabled=false" for other in STAGES if other != stage]
            loop = f"trainer={{num_train_epochs: {EPOCHS}, eval_strategy: 'no', warmup_steps: 0}}"
            settings = [*backbone, data, *alone, loop, f"{stage}.patience=null", *args.overrides]
            settings += ["timing.balance=none"] * (stage == "timing")
            measure(stage, stage_trainer(load_recipe("paper", settings), folder / stage, stage))


if __name__ == "__main__":
    main()
