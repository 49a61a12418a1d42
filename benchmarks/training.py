"""Seconds of audio trained per second in each stage of the `paper` recipe, beside a plain loop.

The plain loop is the paper's: fp32, one clip at a time with accumulation, decoding each clip as it is needed, and
transformers' own forward pass. Both start from the same weights, freeze the same parts and take the same steps.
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
from transformers import AutoConfig, HubertModel, set_seed

from valtiming.audio import load_audio
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.data_builders.schema import Row
from valtiming.train.data.cache import Cache
from valtiming.train.data.stages import stage_rows
from valtiming.train.engine.arguments import training_arguments
from valtiming.train.engine.trainer import Job
from valtiming.train.recipes.loading import load_recipe
from valtiming.train.runs.plan import TRAINERS

EPOCHS = 2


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


def clock() -> float:
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return time.perf_counter()


def measure(stage: str, trainer) -> None:
    plain, args, steps = plain_copy(stage, trainer), trainer.args, trainer.train_dataset
    train, validation = trainer.examples["train"], trainer.examples["validation"]
    optimizers = [
        trainer.create_optimizer(),
        torch.optim.AdamW([p for p in plain.parameters() if p.requires_grad], args.learning_rate, weight_decay=0),
    ]
    ours = trainer.accelerator.prepare(trainer.model)
    seconds = np.zeros((EPOCHS, 2))
    for step in range(EPOCHS * len(steps)):
        for side, (model, optimizer) in enumerate(zip((ours, plain), optimizers, strict=True)):
            start = clock()
            if model is ours:
                trainer.training_step(ours, steps[step])
            else:
                examples = [train[index] for index in steps[step]["indices"]]
                rng = np.random.default_rng([args.seed, step, 1])
                rng.integers(2**62)  # as the Trainer does, so that the masks are the same
                for example, target in zip(examples, trainer.targets(examples, rng), strict=True):
                    plain_loss(stage, plain, example.row, target, args.device).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), args.max_grad_norm)
            optimizer.step()
            optimizer.zero_grad()
            seconds[step // len(steps), side] += clock() - start
    with torch.no_grad():
        pairs = zip(validation, trainer.targets(validation, None), strict=True)
        plain_score = sum(plain_loss(stage, plain.eval(), e.row, target, args.device).item() for e, target in pairs)
    first, later = sum(example.samples for example in train) / SAMPLE_RATE / seconds
    print(
        f"{stage}: {later[0]:.1f} audio s/s ({first[0]:.1f} in the first epoch); plain loop {later[1]:.1f}; "
        f"{later[0] / later[1]:.2f} times; validation loss {trainer.infer(validation)[0]:.4f} and {plain_score:.4f}",
        flush=True,
    )


def main() -> None:
    gpu = torch.cuda.is_available()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", help="recipe settings, such as encoder.frozen_layers=3")
    overrides = parser.parse_args().overrides
    print_load()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        backbone = ["encoder.backbone=facebook/wav2vec2-base-960h", "encoder.layers=4"]
        if gpu:  # full size, and no network
            HubertModel(AutoConfig.for_model(**HUBERT_LARGE)).save_pretrained(folder / "backbone")
            backbone = [f"encoder.backbone={folder / 'backbone'}"]
        lengths = np.random.default_rng(0).lognormal(np.log(2.2), 0.5, 130 if gpu else 34)
        data = f"data={{corpus: folder, dir: {write_corpus(folder / 'corpus', lengths)}}}"
        settings = ["emotion.enabled=false", "paralinguistic.enabled=false", "timing.balance=none"]
        recipe = load_recipe("paper", [*backbone, data, *settings, "trainer.weight_decay=0", *overrides])
        for stage, rows in stage_rows(recipe, ["emotion", "paralinguistic", "timing"]).items():
            args = training_arguments(recipe.stage(stage), folder / stage, recipe.seed, TRAINERS[stage].metrics)
            set_seed(recipe.seed)
            sources = {key: origin.backbone for key, origin in recipe.origins(stage).items()}
            job = Job(stage, recipe.stage(stage), rows, folder / stage, args, Cache(folder / stage / "cache"), sources)
            measure(stage, TRAINERS[stage](job))


if __name__ == "__main__":
    main()
