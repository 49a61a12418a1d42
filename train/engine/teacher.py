"""A trained model's answers on clips, for another model to learn from."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from valtiming.data_builders.schema import Row
from valtiming.encoders_valtiming import Frames
from valtiming.inference.backends import load_torch_model
from valtiming.train.data.cache import Cache
from valtiming.train.data.clips import prepare
from valtiming.train.data.reading import plain_clips
from valtiming.train.engine.features import Features
from valtiming.train.engine.machine import Machine


def ask_teacher(folder: Path, rows: Sequence[Row], cache: Cache, machine: Machine) -> list[np.ndarray]:
    """For each clean clip, cropped as the teacher hears it: the log-odds of "validate", then any emotions' chances."""
    if not rows:
        return []
    teacher = load_torch_model(folder).eval().to(machine.device)
    depths = [len(encoder.layers) for encoder in teacher.encoders]
    features = Features(teacher.encoders, depths, cache, teacher.config.shared_front_end, machine)

    def answers(frames: list[Frames]) -> Tensor:
        heads = teacher.read(teacher.sums(frames))
        emotions = [] if heads.emotion_logits is None else [heads.emotion_logits.softmax(-1)]
        return torch.cat([heads.logits.diff(), *emotions], dim=1)

    examples = prepare(rows, teacher.hearing, cache, machine.each)
    return list(features.map(answers, plain_clips(examples), "teacher").numpy())
