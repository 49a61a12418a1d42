"""Stage 1, section 2.1: multi-task speech emotion recognition."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from valtiming.data_builders.schema import EMOTIONS, SENTIMENTS, column
from valtiming.encoders_valtiming import Encoder, Frames
from valtiming.modeling_valtiming import Pooling
from valtiming.train.data.balance import class_weights
from valtiming.train.data.clips import Example
from valtiming.train.data.reading import Target
from valtiming.train.engine.backbones import freeze, hearing_of, load_encoder
from valtiming.train.engine.task import Task
from valtiming.train.engine.trainer import Job, StageTrainer
from valtiming.train.evaluation.emotions import accuracies


class EmotionTask(Task):
    def __init__(self, encoder: Encoder, pooling: str = "mean", dropout: float = 0.1) -> None:
        super().__init__()
        self.encoder = encoder
        self.pooling = Pooling(encoder, pooling)
        self.dropout = nn.Dropout(dropout)
        self.emotion_head = nn.Linear(self.pooling.width, len(EMOTIONS))
        self.sentiment_head = nn.Linear(self.pooling.width, len(SENTIMENTS))
        self.alpha_logit = nn.Parameter(torch.zeros(()))

    @property
    def encoders(self) -> list[Encoder]:
        return [self.encoder]

    def loss(  # type: ignore[override]
        self, frames: list[Frames], emotion: Tensor, emotion_weight: Tensor, sentiment: Tensor, sentiment_weight: Tensor
    ) -> tuple[Tensor, Tensor]:
        pooled = self.dropout(self.pooling(self.encoder.sums(frames[0])))  # Eq. 1
        emotion_logits = self.emotion_head(pooled)  # Eq. 2
        sentiment_logits = self.sentiment_head(pooled)  # Eq. 3
        emotion_loss = (emotion_weight * self.cross_entropy(emotion_logits, emotion)).sum()  # Eq. 4
        sentiment_loss = (sentiment_weight * self.cross_entropy(sentiment_logits, sentiment)).sum()  # Eq. 5
        alpha = self.alpha_logit.sigmoid()
        loss = alpha * emotion_loss + (1 - alpha) * sentiment_loss  # Eq. 6
        return loss, torch.cat([emotion_logits, sentiment_logits], dim=1)


class EmotionTrainer(StageTrainer):
    metrics = ("macro_f1", "unweighted_accuracy", "weighted_accuracy", "loss")
    label_column = "emotion"

    def __init__(self, job: Job) -> None:
        settings = job.settings
        encoder = load_encoder(settings.encoder.backbone, settings.encoder)
        freeze(encoder, settings.encoder.freeze_front_end, settings.encoder.frozen_layers)
        self._weights = class_weights(column(job.rows["train"], "emotion"), len(EMOTIONS))
        task = EmotionTask(encoder, settings.encoder.pooling, settings.dropout)
        super().__init__(job, task, hearing_of(encoder, settings.clips))
        if settings.encoder.standardize:
            self.standardize([task.pooling])

    def targets(self, examples: Sequence[Example], rng: np.random.Generator | None) -> list[Target]:
        # Each clip is weighted and a plain mean taken: a weighted mean would cancel the weights in a small batch.
        rows = [example.row for example in examples]
        with_sentiment = sum(row.sentiment is not None for row in rows)
        return [
            {
                "emotion": row.emotion or 0,
                "emotion_weight": 0.0 if row.emotion is None else self._weights[row.emotion] / len(rows),
                "sentiment": row.sentiment or 0,
                "sentiment_weight": 0.0 if row.sentiment is None else 1 / with_sentiment,
            }
            for row in rows
        ]

    def scores(self, examples: Sequence[Example], outputs: np.ndarray) -> dict[str, Any]:
        emotions, sentiments = _classes(outputs)
        rows = [example.row for example in examples]
        scores = accuracies(column(rows, "emotion"), emotions)
        known = [index for index, row in enumerate(rows) if row.sentiment is not None]
        if known:
            sentiment = accuracies(column((rows[index] for index in known), "sentiment"), sentiments[known])
            scores |= {f"sentiment_{name}": value for name, value in sentiment.items()}
        return {**scores, "alpha": self.model.alpha_logit.sigmoid().item()}

    def evaluation_loop(self, *args: Any, **kwargs: Any) -> Any:
        """`predict` gives the emotion logits, whose labels are `label_ids`."""
        output = super().evaluation_loop(*args, **kwargs)
        return output._replace(predictions=output.predictions[:, : len(EMOTIONS)])

    def predictions(self, examples: Sequence[Example], outputs: np.ndarray) -> dict[str, Any]:
        return {
            "emotion": [EMOTIONS[index] for index in column((example.row for example in examples), "emotion")],
            "predicted_emotion": [EMOTIONS[index] for index in _classes(outputs)[0]],
        }


def _classes(outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return outputs[:, : len(EMOTIONS)].argmax(1), outputs[:, len(EMOTIONS) :].argmax(1)
