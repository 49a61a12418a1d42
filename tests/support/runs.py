"""Tiny training runs."""

import re

from safetensors.torch import load_file

from valtiming.train.recipes.loading import load_recipe
from valtiming.train.runs.run import run_recipe, stage_trainer

TIMING_ONLY = ("emotion.enabled=false", "paralinguistic.enabled=false")


def overrides(corpus, backbone, *more):
    return [
        f"data.dir={corpus}",
        f"encoder={{backbone: {backbone}, layers: 2, frozen_layers: 0}}",
        "trainer={num_train_epochs: 2, per_device_train_batch_size: 7, learning_rate: 1e-3}",
        "trainer={bf16: false, tf32: false}",
        "paralinguistic.units=8",
        "timing.projection_size=16",
        "timing.branches={emotion: {strategy: finetune}, paralinguistic: {strategy: finetune}}",
        *more,
    ]


def train(output, corpus, backbone, *more, stages=None):
    return run_recipe(load_recipe("small", overrides(corpus, backbone, *more)), output, stages)


def trainer_of(stage, output, corpus, backbone, *more):
    return stage_trainer(load_recipe("small", overrides(corpus, backbone, *more)), output, stage)


def weights(folder, name="model"):
    return load_file(folder / f"{name}.safetensors")


def largest_difference(first, second, but="k_proj.bias", name="model"):
    """Attention ignores its key bias, so the gradient there is rounding noise, which Adam blows up."""
    first, second = weights(first, name), weights(second, name)
    assert first.keys() == second.keys()
    return max((first[name] - second[name]).abs().max().item() for name in first if not re.search(but, name))
