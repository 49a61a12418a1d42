"""Stage 1, section 2.1: multi-task speech emotion recognition."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from valtiming.data_builders.schema import EMOTIONS, SENTIMENTS, Row, column
from valtiming.encoders_valtiming import Encoder
from valtiming.hearing_valtiming import Hearing
from valtiming.modeling_valtiming import sums_of
from valtiming.train.data.balance import class_weights
from valtiming.train.data.dataset import IGNORED, Labeller
from valtiming.train.engine.backbones import freeze, load_encoder
from valtiming.train.engine.trainer import EncoderModel, Job, StageTrainer
from valtiming.train.evaluation.emotions import accuracies


class EmotionModel(EncoderModel):
    def __init__(self, encoder: Encoder, pooling: str = "mean", dropout: float = 0.1, smoothing: float = 0.0) -> None:
        super().__init__(encoder, smoothing)
        self.pooling = encoder.new_pooling(pooling)
        self.dropout = nn.Dropout(dropout)
        self.emotion_head = nn.Linear(self.pooling.width, len(EMOTIONS))
        self.sentiment_head = nn.Linear(self.pooling.width, len(SENTIMENTS))
        self.alpha_logit = nn.Parameter(torch.zeros(()))

    def forward(
        self,
        encoder_inputs: Mapping[str, Sequence[Any]],
        labels: Any = None,
        sentiment_labels: Any = None,
        weights: Any = None,
        num_items_in_batch: Tensor | None = None,
    ) -> dict[str, Tensor]:
        """`weights` are (batch, 2), for the two losses. A weighted mean would cancel them in a small batch."""
        pooled = self.dropout(self.pooling(sums_of(self.encoder(encoder_inputs["encoder"]))))  # Eq. 1
        outputs = {"logits": self.emotion_head(pooled), "sentiment_logits": self.sentiment_head(pooled)}  # Eq. 2 and 3
        if labels is None:
            return outputs
        emotion_loss = weights[:, 0] * self.cross_entropy(outputs["logits"], labels)  # Eq. 4
        sentiment_loss = weights[:, 1] * self.cross_entropy(outputs["sentiment_logits"], sentiment_labels)  # Eq. 5
        alpha = self.alpha_logit.sigmoid()
        losses = alpha * emotion_loss + (1 - alpha) * sentiment_loss  # Eq. 6
        return {"loss": losses.sum() / (len(labels) if num_items_in_batch is None else num_items_in_batch), **outputs}


class EmotionTrainer(StageTrainer):
    metrics = ("macro_f1", "unweighted_accuracy", "weighted_accuracy", "loss")

    def __init__(self, job: Job) -> None:
        settings, clips = job.settings.encoder, job.settings.clips
        encoder = load_encoder(settings.backbone, settings)
        freeze(encoder, settings.freeze_front_end, settings.frozen_layers)
        model = EmotionModel(encoder, settings.pooling, job.settings.dropout, job.args.label_smoothing_factor)
        super().__init__(job, model, Hearing(clips.window_seconds, clips.trim, encoder.block_samples))
        if settings.standardize:
            self.standardize({"encoder": model.pooling})

    def labeller(self, training: bool) -> Labeller:
        """The rows that have a sentiment stand in for those that lack one."""
        rows = self.job.rows["train"]
        known = sum(row.sentiment is not None for row in rows)
        return partial(_labels, class_weights(column(rows, "emotion"), len(EMOTIONS)), len(rows) / max(known, 1))

    def scores(self, predictions: Any, labels: Any) -> dict[str, Any]:
        (emotions, sentiments), known = (logits.argmax(1) for logits in predictions), labels[1] != IGNORED
        scores = accuracies(labels[0], emotions)
        if known.any():
            scores |= {
                f"sentiment_{key}": value for key, value in accuracies(labels[1][known], sentiments[known]).items()
            }
        return {**scores, "alpha": self.model.alpha_logit.sigmoid().item()}

    def columns(self, rows: Sequence[Row], predictions: Any) -> dict[str, Any]:
        return {
            "emotion": [EMOTIONS[index] for index in column(rows, "emotion")],
            "predicted_emotion": [EMOTIONS[index] for index in predictions[0].argmax(1)],
        }

    def predict(self, *args: Any, **kwargs: Any) -> Any:
        """The emotions alone."""
        output = super().predict(*args, **kwargs)
        return output._replace(predictions=output.predictions[0], label_ids=output.label_ids and output.label_ids[0])


def _labels(weights: list[float], sentiment_weight: float, row: Row, _: np.random.Generator) -> dict[str, Any]:
    if row.emotion is None:
        return {}
    sentiment = IGNORED if row.sentiment is None else row.sentiment
    return {"labels": row.emotion, "sentiment_labels": sentiment, "weights": [weights[row.emotion], sentiment_weight]}
