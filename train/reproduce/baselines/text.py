"""A text encoder such as BERT, fine-tuned on transcripts under the timing stage's own settings."""

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.special import expit
from torch.nn import functional as F
from transformers import AutoModelForSequenceClassification, AutoTokenizer, EarlyStoppingCallback, Trainer, set_seed

from valtiming.data_builders.schema import Row, column
from valtiming.errors import ValTimingError
from valtiming.quiet import quiet_transformers
from valtiming.train.data.balance import class_weights, downsample
from valtiming.train.engine.arguments import training_arguments
from valtiming.train.engine.callbacks import report_progress
from valtiming.train.evaluation.calibration import fit_calibration, pick_threshold
from valtiming.train.evaluation.metrics import Floats, timing_scores
from valtiming.train.evaluation.predictions import Predictions
from valtiming.train.recipes.settings import TimingStage
from valtiming.train.timing import TimingTrainer

MAX_TOKENS = 512  # a longer transcript keeps its end, where the decision falls


def fine_tune_text(name: str, splits: Mapping[str, Sequence[Row]], settings: TimingStage, seed: int) -> Predictions:
    """Train on `train`, choose the checkpoint and the threshold on `validation`, and answer `test`."""
    set_seed(seed)
    tokenizer, model = _load(name)
    rows = splits["train"]
    if settings.balance == "downsample":
        rows = downsample(rows, seed, settings.downsample_to)
    weights = class_weights(column(rows, "label"), 2) if settings.balance == "weights" else [1.0, 1.0]
    longest = min(MAX_TOKENS, tokenizer.model_max_length)

    def encoded(chosen: Sequence[Row]) -> list[dict[str, Any]]:
        return [{**tokenizer(r.text, truncation=True, max_length=longest), "labels": r.label} for r in chosen]

    def loss(outputs: Any, labels: torch.Tensor, **_: Any) -> torch.Tensor:
        by_class = torch.tensor(weights, device=labels.device)
        smoothing = args.label_smoothing_factor * model.training
        losses = F.cross_entropy(outputs.logits.float(), labels, reduction="none", label_smoothing=smoothing)
        return (by_class[labels] * losses).mean() / args.gradient_accumulation_steps**model.training

    with tempfile.TemporaryDirectory() as scratch, quiet_transformers():
        args = training_arguments(settings, Path(scratch), seed, TimingTrainer.metrics)
        args.load_best_model_at_end = args.save_only_model = True  # this training is short, and is never resumed
        args.report_to = []  # it has no folder that would outlast it
        trainer = Trainer(
            model,
            args,
            train_dataset=encoded(rows),
            eval_dataset=encoded(splits["validation"]),
            processing_class=tokenizer,
            compute_loss_func=loss,
            compute_metrics=_validation_scores,
            callbacks=[EarlyStoppingCallback(settings.patience)] if settings.patience else [],
        )
        report_progress(trainer, name, Path(scratch))
        trainer.train()
        known, unknown = (_margins(trainer.predict(encoded(splits[split]))) for split in ("validation", "test"))

    labels = column(splits["validation"], "label")
    scale, bias = fit_calibration(known, labels) if settings.calibrate else (1.0, 0.0)
    threshold = settings.threshold
    if threshold == "auto":
        threshold = pick_threshold(labels, expit(scale * known + bias), settings.target_precision).value
    return Predictions(name, splits["test"], expit(scale * unknown + bias), threshold)


def _load(name: str) -> tuple[Any, Any]:
    try:
        with quiet_transformers():
            tokenizer = AutoTokenizer.from_pretrained(name, trust_remote_code=False, truncation_side="left")
            options = {"num_labels": 2, "dtype": torch.float32, "trust_remote_code": False, "use_kernels": False}
            return tokenizer, AutoModelForSequenceClassification.from_pretrained(name, **options)
    except ImportError as error:
        raise ValTimingError(
            f"{name}: its tokenizer needs a missing package (Japanese BERT: pip install fugashi unidic-lite)"
        ) from error
    except Exception as error:  # the Hub client passes on its HTTP library's errors as well as its own
        raise ValTimingError(
            f"{name}: no text model in such a folder, and none could be fetched from the Hub ({type(error).__name__})"
        ) from error


def _margins(output: Any) -> Floats:
    margins = np.diff(output.predictions)[:, 0].astype(np.float64)
    if not np.isfinite(margins).all():
        raise ValTimingError("training diverged; lower the learning rate")
    return margins


def _validation_scores(output: Any) -> dict[str, float]:
    return {name: score or 0.0 for name, score in timing_scores(output.label_ids, expit(_margins(output))).items()}
