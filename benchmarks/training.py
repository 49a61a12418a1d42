"""Seconds of audio trained per second in each stage of the `paper` recipe, beside a plain loop.

The plain loop is the paper's: fp32, one clip at a time with accumulation, decoding each clip as it is needed, and
transformers' own forward pass. Both start from the same weights, freeze the same parts and take the same steps.
Our first epoch includes decoding the clips and filling the cache. On one CPU thread, seconds are CPU seconds.
"""

import argparse
import copy
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from common import HUBERT_LARGE, print_load, write_corpus
from torch.nn import functional as F
from transformers import AutoConfig, HubertModel

from valtiming.audio import load_audio
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.data_builders.schema import Row
from valtiming.train.data.cache import Cache
from valtiming.train.data.clips import prepare
from valtiming.train.recipes.loading import load_recipe
from valtiming.train.runs.run import stage_trainer

EPOCHS = 2
STAGES = ("emotion", "paralinguistic", "timing")


def plain_loss(stage: str, task: torch.nn.Module, row: Row, target: dict, device: torch.device) -> torch.Tensor:
    audio = torch.from_numpy(load_audio(row.audio)).to(device)
    audio = (audio - audio.mean()) / (audio.var() + 1e-7).sqrt()
    target = {name: torch.as_tensor(value, device=device)[None] for name, value in target.items()}
    if stage == "paralinguistic":
        hidden = task.encoder.model(audio, mask_time_indices=target["masked"]).last_hidden_state
        logits, units = task.unit_head(hidden)[target["masked"]], target["units"][target["masked"]]
        return target["weight"] * F.cross_entropy(logits, units, reduction="sum")
    means = [encoder.model(audio).last_hidden_state.mean(1) for encoder in task.encoders]
    if stage == "timing":
        branches = zip(task.detector.branches.values(), means, strict=True)
        logits = task.detector.classifier(torch.cat([branch(mean) for branch, mean in branches], dim=1))
        return target["weight"] * F.cross_entropy(logits, target["target"].long())
    pooled, alpha = task.dropout(means[0]), task.alpha_logit.sigmoid()
    emotion = target["emotion_weight"] * F.cross_entropy(task.emotion_head(pooled), target["emotion"])
    sentiment = target["sentiment_weight"] * F.cross_entropy(task.sentiment_head(pooled), target["sentiment"])
    return alpha * emotion + (1 - alpha) * sentiment


def plain_copy(stage: str, trainer) -> torch.nn.Module:
    task = copy.deepcopy(trainer.model)
    for encoder in task.encoders:
        encoder.model.config.layerdrop = 0.0
        encoder.model.feature_extractor = task.encoders[0].model.feature_extractor
        encoder.model.feature_extractor._freeze_parameters()
    if stage == "paralinguistic":
        task.encoder.model.masked_spec_embed = task.mask_embedding
    return task.train()


def clock(device: torch.device) -> float:
    if device.type != "cpu":
        torch.accelerator.synchronize()
    return time.process_time() if device.type == "cpu" and torch.get_num_threads() == 1 else time.perf_counter()


def update(model: torch.nn.Module, optimizer: torch.optim.Optimizer, max_grad_norm: float) -> None:
    torch.nn.utils.clip_grad_norm_(model.parameters(), max_grad_norm)
    optimizer.step()
    optimizer.zero_grad()


def measure(stage: str, trainer) -> None:
    plain, args, device = plain_copy(stage, trainer), trainer.args, trainer.args.device
    train, validation = trainer.examples["train"], trainer.examples["validation"]
    trained = [parameter for parameter in plain.parameters() if parameter.requires_grad]
    plain_optimizer = torch.optim.AdamW(trained, args.learning_rate, weight_decay=0)
    ours, optimizer = trainer.accelerator.prepare(trainer.model, trainer.create_optimizer())
    # A process's first pass sets its libraries up, which would count against whichever side went first.
    plain_loss(stage, plain, validation[0].row, trainer.targets(validation, None)[0], device).backward()
    plain_optimizer.zero_grad()
    seconds, start = np.zeros((EPOCHS, 2)), clock(device)
    prepare(trainer.job.rows["train"], trainer.hearing, Cache(trainer.job.folder / "cold"), trainer.machine.each)
    loader = trainer.get_train_dataloader()
    for epoch in range(EPOCHS):
        trainer.state.global_step = epoch * len(loader)
        for step in loader:
            trainer.training_step(ours, step)
            update(ours, optimizer, args.max_grad_norm)
        middle = clock(device)
        for order in loader.sampler:
            for clip in order.clips:
                plain_loss(stage, plain, clip.example.row, clip.target, device).backward()
            update(plain, plain_optimizer, args.max_grad_norm)
        end = clock(device)
        seconds[epoch], start = (middle - start, end - middle), end
    score = trainer.infer(validation)[0]
    with torch.no_grad():
        pairs = zip(validation, trainer.targets(validation, None), strict=True)
        plain_score = sum(plain_loss(stage, plain.eval(), e.row, target, device).item() for e, target in pairs)
    speeds = sum(example.samples for example in train) / SAMPLE_RATE / seconds
    for name, (speed, plain_speed) in zip(("first", "second"), speeds, strict=True):
        ratio = speed / plain_speed
        print(f"{stage}, {name} epoch: {speed:.1f} audio s/s; plain loop {plain_speed:.1f}; {ratio:.2f} times")
    print(f"{stage}, on {trainer.machine}: validation loss {score:.4f}; plain loop {plain_score:.4f}", flush=True)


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
            settings = [*backbone, data, *alone, "timing.balance=none", "trainer.weight_decay=0", *args.overrides]
            measure(stage, stage_trainer(load_recipe("paper", settings), folder / stage, stage))


if __name__ == "__main__":
    main()
