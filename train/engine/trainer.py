"""What the stages' Trainers share. The training loop, evaluation and checkpoints are transformers' own."""

import logging
import shutil
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import nn
from transformers import EarlyStoppingCallback, Trainer, TrainerCallback, TrainerState

from valtiming.data_builders.schema import Row
from valtiming.errors import ValTimingError
from valtiming.hearing_valtiming import Hearing
from valtiming.inference.backends import load_torch_model
from valtiming.pooling_valtiming import Pooling
from valtiming.quiet import quiet_transformers
from valtiming.train.data.cache import Cache
from valtiming.train.data.clips import ClipReader, decode
from valtiming.train.data.dataset import Labeller, Reader, TextReader, UtteranceDataset, collate
from valtiming.train.data.processes import on_main_process
from valtiming.train.engine.backbones import mask_embedding, save_encoder
from valtiming.train.engine.callbacks import check_finite, report_progress
from valtiming.train.engine.features import FeatureCache

logger = logging.getLogger(__name__)

# It says so whenever two checkpoints are under a second apart.
logging.getLogger("transformers.trainer_utils").addFilter(lambda record: "mtime" not in record.getMessage())

_STANDARDIZE_CLIPS = 200


@dataclass
class Job:
    """One stage of one run."""

    name: str
    settings: Any
    rows: dict[str, list[Row]]  # by split; their clips are in the cache
    folder: Path
    args: Any
    cache: Cache
    sources: dict[str, str | Path] = field(default_factory=dict)  # the weights that each encoder starts from
    inputs: dict[str, Path] = field(default_factory=dict)  # what earlier stages made, by stage
    emotion_rows: dict[str, list[Row]] = field(default_factory=dict)  # the emotion stage's, by split


class StageTrainer(Trainer):
    """A stage gives a model that returns its loss, a `labeller` and `scores`.

    A dataset is a split from `load_corpus`, or any sequence of its rows.
    """

    metrics: ClassVar[tuple[str, ...]]  # those that may choose the best checkpoint, the default first
    caches_features: ClassVar[bool] = True
    model: Any
    optimizer: Any

    def __init__(self, job: Job, model: nn.Module, hearing: Hearing, train: Sequence[Row] | None = None) -> None:
        self.job, self.hearing = job, hearing
        self.findings: dict[str, Any] = {}  # for the stage's metrics, beside the scores of its splits
        super().__init__(
            model.eval(),
            job.args,
            collate,
            train_dataset=train or job.rows["train"],
            eval_dataset=job.rows["validation"],
            compute_metrics=self._validation_scores,
            callbacks=[_EpochCounter(), *[EarlyStoppingCallback(job.settings.patience)] * bool(job.settings.patience)],
        )
        self.label_smoother = None  # the stages smooth their own losses, since its loss takes no class weights
        report_progress(self, job.name, job.folder)
        self.features = self.feature_cache()

    def labeller(self, training: bool) -> Labeller:
        raise NotImplementedError

    def scores(self, predictions: Any, labels: Any) -> dict[str, Any]:
        raise NotImplementedError

    def columns(self, rows: Sequence[Row], predictions: Any) -> dict[str, Any]:
        """For the table of predictions."""
        return {}

    def save(self, folder: Path) -> None:
        """Write the stage's result: by default, its encoder and its heads."""
        encoder, settings = self.model.encoder, self.job.settings.encoder
        heads = {name: value for name, value in self.model.state_dict().items() if not name.startswith("encoder.")}
        mask = getattr(encoder.model, "masked_spec_embed", None)
        if mask is None:  # this stage never masks, and passes the backbone's on
            mask = mask_embedding(settings.backbone, settings, encoder.width)
        save_encoder(encoder, folder, mask.detach())
        save_file(heads | {"mask_embedding": mask.detach().cpu()}, folder / "heads.safetensors")

    def fit(self) -> None:
        """Train, from the last whole checkpoint if there is one; go back to the best weights; and `finish`."""
        folder = Path(self.args.output_dir)
        checkpoint, state = on_main_process(partial(last_checkpoint, folder, tidy=True)) or (None, None)
        if state and state.stateful_callbacks["TrainerControl"]["args"]["should_training_stop"]:
            self.state, step = state, state.best_global_step if self.args.load_best_model_at_end else None
            best = folder / f"checkpoint-{step or state.global_step}"
            self.model.load_state_dict(load_file(best / "model.safetensors"), strict=False)
        else:
            if state:
                logger.info("%s: resuming from step %d", self.job.name, state.global_step)
            self.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        self.optimizer = self.lr_scheduler = self.callback_handler.optimizer = self.callback_handler.lr_scheduler = None
        self.accelerator.free_memory()
        self.args.dataloader_drop_last = self.args.prediction_loss_only = False  # every row is scored from here on
        self.finish()

    def finish(self) -> None:
        """Called on every process once the best weights are back in place."""

    def score(self, rows: Sequence[Row]) -> tuple[dict[str, Any], dict[str, Any]]:
        """A split's scores, and its `columns`."""
        output = Trainer.predict(self, rows)
        scores = {"loss": output.metrics["test_loss"], **self.scores(output.predictions, output.label_ids)}
        return scores, self.columns(rows, output.predictions)

    @property
    def precision(self) -> str:
        return {"bf16": "bfloat16", "fp16": "float16"}.get(self.accelerator.mixed_precision, "float32")

    def readers(self, model: Any, hearing: Hearing) -> dict[str, Reader]:
        job = self.job
        clips = ClipReader(job.cache, hearing, getattr(job.settings, "augment", None), job.args.seed, job.rows["train"])
        return {
            name: TextReader(encoder.processor) if encoder.modality == "text" else clips
            for name, encoder in model.encoders.items()
        }

    def feature_cache(self, final: bool = False) -> FeatureCache:
        encoders = self.model.encoders if self.caches_features or final else {}
        return FeatureCache(encoders, self.readers(self.model, self.hearing), self.job.cache, self, final)

    def standardize(self, poolings: Mapping[str, Pooling]) -> None:
        """Fit each pooling to a sample of the training clips."""
        features = self.feature_cache(final=True)
        for name, pooling in poolings.items():
            train = [row for row in self.train_dataset if features.readers[name].key(row)]
            pooling.standardize(features.map(lambda sums: sums[name], train[:: len(train) // _STANDARDIZE_CLIPS + 1]))  # noqa: B023

    def ask(self, folder: Path, rows: Sequence[Row], output: str) -> np.ndarray:
        """One of a trained model's `probabilities` for each clean clip, cropped as that model crops it."""
        model = load_torch_model(folder).eval().to(self.args.device)
        features = FeatureCache(model.encoders, self.readers(model, model.hearing), self.job.cache, self, final=True)
        return features.map(lambda sums: model.classify(sums).probabilities()[output], rows).cpu().numpy()

    def dataset(self, items: Iterable[Row | Mapping[str, Any]], training: bool = False) -> UtteranceDataset:
        """Augmentations are fresh in each epoch, except where frozen layers make it worth keeping a few."""
        rows, augment = list(map(_as_row, items)), getattr(self.job.settings, "augment", None)
        spoken = rows if any(encoder.modality == "audio" for encoder in self.model.encoders.values()) else []
        if problems := list(decode(spoken, self.job.cache).values()) or ["the dataset is empty"] * (not rows):
            raise ValTimingError(problems[0])
        readers = self.features.readers or self.readers(self.model, self.hearing)
        dataset = UtteranceDataset(rows, readers, self.labeller(training), self.args.seed)
        if training and len({encoder.modality for encoder in self.model.encoders.values()}) > 1:
            dataset.input_dropout = self.job.settings.input_dropout
        if training and augment and augment.share:
            dataset.augmented_share = augment.share
            if augment.copies or self.features.in_use:
                dataset.copies = augment.copies or max(round(augment.share * self.args.num_train_epochs), 1)
        self.features.precompute(
            rows, range(1 + dataset.copies) if dataset.augmented_share and self.features.in_use else [0]
        )
        return dataset

    def _validation_scores(self, output: Any) -> dict[str, float]:
        logits = output.predictions[0] if isinstance(output.predictions, tuple) else output.predictions
        check_finite(float(logits.sum()), self.job.name, self.state)
        return {name: score or 0.0 for name, score in self.scores(output.predictions, output.label_ids).items()}

    # The Trainer's own public methods, from here on.

    def train(self, *args: Any, **kwargs: Any) -> Any:
        rows, self.features = self.train_dataset, self.feature_cache()
        self.train_dataset: Any = self.dataset(rows, training=True)
        try:
            return super().train(*args, **kwargs)
        except (OSError, RuntimeError, SafetensorError) as error:
            if not self.control.should_save or self.control.should_evaluate:
                raise
            free = shutil.disk_usage(self.job.folder).free / 1e6
            raise ValTimingError(
                f"{self.args.output_dir}: cannot write a checkpoint, with {free:.0f} MB free on the disk ({error}). "
                "Earlier ones are whole: make room, and run the same command to resume"
            ) from error
        finally:
            self.train_dataset = rows

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        named = self.eval_dataset[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        return self.get_test_dataloader(self.eval_dataset if named is None else named)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        return super().get_test_dataloader(self.dataset(test_dataset))

    def get_decay_parameter_names(self, model: nn.Module) -> list[str]:
        """Biases, norms and alpha take no weight decay."""
        return [name for name, weight in model.named_parameters() if weight.ndim > 1]

    def create_optimizer(self, *args: Any, **kwargs: Any) -> Any:
        """New weights may have a learning rate of their own. Alpha does not, since a fast one would starve a task."""
        fresh, optimizer = self.optimizer is None, super().create_optimizer(*args, **kwargs)
        if fresh and (rate := self.job.settings.head_learning_rate):
            pretrained = {weight for encoder in self.model.encoders.values() for weight in encoder.parameters()}
            for group in list(optimizer.param_groups):
                head = [weight for weight in group["params"] if weight not in pretrained and weight.ndim]
                group["params"] = [weight for weight in group["params"] if weight in pretrained or not weight.ndim]
                optimizer.add_param_group(group | {"params": head, "lr": rate})
        return optimizer

    def save_model(self, output_dir: str | Path | None = None, _internal_call: bool = False) -> None:
        """Write the stage's result as it stands. The Trainer also calls this to write a checkpoint."""
        if _internal_call:
            with quiet_transformers():
                super().save_model(output_dir, _internal_call)
        elif self.args.should_save:
            (folder := Path(output_dir or self.args.output_dir)).mkdir(parents=True, exist_ok=True)
            self.save(folder)


class EncoderModel(nn.Module):
    """What stages 1 and 2 train: one encoder, under heads of their own."""

    accepts_loss_kwargs = True

    def __init__(self, encoder: Any, label_smoothing: float) -> None:
        super().__init__()
        self.encoder, self.config, self._smoothing = encoder, encoder.model.config, label_smoothing
        for name in ("activation_checkpointing_enable", "gradient_checkpointing_enable"):  # its old name, and its new
            if hasattr(encoder.model, name):
                setattr(self, name, getattr(encoder.model, name))
        self._keys_to_ignore_on_save = None

    @property
    def encoders(self) -> dict[str, Any]:
        return {"encoder": self.encoder}

    def cross_entropy(self, logits: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """For each clip or frame; 0 where the label is `IGNORED`."""
        smoothing = self._smoothing * self.training
        return nn.functional.cross_entropy(logits, labels, reduction="none", label_smoothing=smoothing)


class _EpochCounter(TrainerCallback):
    def on_epoch_begin(self, args: Any, state: Any, control: Any, train_dataloader: Any, **kwargs: Any) -> None:
        train_dataloader.dataset.epoch.fill_(1 + int(state.epoch or 0))


def last_checkpoint(folder: Path, tidy: bool = False) -> tuple[Path, Any] | None:
    """The newest whole checkpoint and its state, which the Trainer writes last. `tidy` removes any half-written."""
    whole = []
    for path in folder.glob("checkpoint-*"):
        try:
            whole.append((path, TrainerState.load_from_json(path / "trainer_state.json")))
        except (OSError, ValueError):
            if tidy:
                shutil.rmtree(path)
    for path in folder.glob("checkpoint-*/rng_state_*.pth") if tidy else ():  # other processes may not have finished
        path.unlink()
    return max(whole, key=lambda found: found[1].global_step, default=None)


def _as_row(item: Row | Mapping[str, Any]) -> Row:
    if isinstance(item, Row):
        return item
    if not (isinstance(item, Mapping) and isinstance(item.get("audio") or item.get("text"), str)):
        raise ValTimingError(
            "a dataset's rows need a file's path under `audio`, or a `text`, as in a split from load_corpus"
        )
    return Row(
        **{"audio": None, "source": "the dataset", **{f.name: item[f.name] for f in fields(Row) if f.name in item}}
    )
