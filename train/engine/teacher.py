"""A trained model's answers on clips, for another model to learn from."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import torch
from tqdm import tqdm

from valtiming.data_builders.schema import Row
from valtiming.inference import store
from valtiming.inference.backends import load_torch_model
from valtiming.train.data.cache import Cache, key_of
from valtiming.train.data.clips import Example, prepare
from valtiming.train.engine.features import Features


def ask_teacher(folder: Path, rows: Sequence[Row], cache: Cache, device: torch.device) -> list[np.ndarray]:
    """For each clean clip, cropped as the teacher hears it: the log-odds of "validate", then any emotions' chances."""
    digest = store.digest(folder)
    teacher = load_torch_model(folder).eval().to(device)
    depths = [len(encoder.layers) for encoder in teacher.encoders]
    features = Features(teacher.encoders, depths, cache, teacher.config.shared_front_end)

    @torch.no_grad()
    def answer(example: Example) -> np.ndarray:
        logits, emotion_logits, _ = teacher.read(teacher.sums(features.of(example)))
        emotions = [] if emotion_logits is None else [emotion_logits.softmax(-1)[0]]
        return torch.cat([logits.diff()[0], *emotions]).cpu().numpy()

    examples = tqdm(prepare(rows, teacher.hearing, cache), "teacher", leave=False, disable=None)
    return [cache.get(key_of(example.key, digest), partial(answer, example)) for example in examples]
