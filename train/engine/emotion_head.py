"""Fitting a finished model's emotion head. It comes after the stage's own training, and so cannot change it."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.optimize import minimize_scalar
from torch import Tensor, nn
from torch.nn import functional as F

from valtiming.data_builders.schema import EMOTIONS, Row, column
from valtiming.inference import store
from valtiming.modeling_valtiming import ValTimingModel
from valtiming.train.data.corpora import sample
from valtiming.train.engine.trainer import StageTrainer
from valtiming.train.evaluation.emotions import accuracies

_MOST_CLIPS = 4000  # of each split: more would lengthen a run, and hardly improve so small a head
_EPOCHS, _FEWEST_STEPS, _BATCH = 25, 200, 64
_RATE, _SMOOTHING, _DROPOUT = 2e-3, 0.2, 0.5


def add_emotion_head(trainer: StageTrainer, teacher: Path | None) -> dict[str, float] | None:
    """Learn from the clips whose emotion a label or the teacher gives; with none, the model gets no head.

    The head is calibrated on the validation split. Its scores on the rows there that name their emotion are returned.
    """
    model, job = trainer.model, trainer.job
    if not model.audio_encoders:
        return None
    teacher = teacher if teacher and store.read_config(teacher).get("emotions") else None

    def pooled(rows: Sequence[Row], copy: int = 0) -> Tensor:
        return trainer.features.map(model.emotion_features, rows, copy)

    rows, targets = _targets(trainer, "train", teacher)
    if len(targets.argmax(1).unique()) < 2 and not (teacher and rows):
        return None
    copies = torch.stack([pooled(rows, copy) for copy in range(1 + (job.settings.emotion_copies or 0))])
    torch.manual_seed(job.args.seed)
    fit_head(model, copies, targets)
    rows, targets = _targets(trainer, "validation", teacher)
    if not rows:
        return None
    logits = model.emotion_head(pooled(rows))
    scale = minimize_scalar(lambda scale: F.cross_entropy(scale * logits, targets).item(), bounds=(0.05, 4)).x
    for parameter in model.emotion_head[-1].parameters():
        parameter.data *= float(scale)
    labelled = [index for index, row in enumerate(rows) if row.emotion is not None]
    named = logits.argmax(1).cpu().numpy()[labelled]
    return accuracies(column((rows[index] for index in labelled), "emotion"), named) if labelled else None


def _targets(trainer: StageTrainer, split: str, teacher: Path | None) -> tuple[list[Row], Tensor]:
    """The stage's rows and the emotion stage's, and the emotions' probabilities for each."""
    job = trainer.job
    rows = [row for row in (*job.emotion_rows.get(split, []), *job.rows[split]) if row.audio]
    by_place: Mapping[object, Row] = {(row.audio, row.channel, row.start, row.end): row for row in reversed(rows)}
    rows = [row for row in by_place.values() if row.emotion is not None or (teacher and not row.extra)]
    rows = sample(rows, _MOST_CLIPS, job.args.seed)
    unnamed = [row for row in rows if row.emotion is None]
    taught = iter(trainer.ask(teacher, unnamed, "emotions") if teacher and unnamed else ())
    chances = [next(taught) if row.emotion is None else np.eye(len(EMOTIONS))[row.emotion] for row in rows]
    return rows, torch.from_numpy(np.array(chances, np.float32).reshape(-1, len(EMOTIONS))).to(job.args.device)


@torch.enable_grad()
def fit_head(model: ValTimingModel, features: Tensor, targets: Tensor, emphasis: Tensor | float = 1.0) -> None:
    """`features` are pooled: (copies, clips, width), the clean clips first. `targets` are (clips, 7) probabilities.

    A feature with an `emphasis` under 1 counts for less.
    """
    model.config.emotions = list(EMOTIONS)
    head = model.new_emotion_head().to(features.device)
    deviation, center = torch.std_mean(features[0], dim=0, correction=0)
    scale = 2 * (deviation + 0.1 * deviation.mean()) / emphasis + 1e-6
    features = (features - center) / scale
    weights = targets @ targets.sum(0).clamp(min=1).rsqrt()  # halfway to balanced classes
    weights /= weights.mean()
    steps = max(_EPOCHS * len(targets) // _BATCH, _FEWEST_STEPS)
    optimizer = torch.optim.AdamW(head.parameters(), _RATE, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, _RATE, total_steps=steps, pct_start=0.1)
    for _ in range(steps):
        copies, clips = torch.randint(len(features), (_BATCH,)), torch.randint(len(targets), (_BATCH,))
        logits = head(F.dropout(features[copies, clips], _DROPOUT))
        losses = F.cross_entropy(logits, targets[clips], reduction="none", label_smoothing=_SMOOTHING)
        optimizer.zero_grad()
        (weights[clips] * losses).mean().backward()
        optimizer.step()
        schedule.step()
    first = head.requires_grad_(False)[0]
    assert isinstance(first, nn.Linear)
    first.weight.div_(scale)  # so that the head takes the features as the model pools them
    first.bias.sub_(first.weight @ center)
    model.emotion_head = head
