"""What the stages' Trainers share: steps, evaluation, checkpoints and resuming."""

import logging
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from accelerate.utils.memory import clear_device_cache
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor
from torch.utils.data import DataLoader
from transformers import Trainer
from transformers.trainer_utils import EvalLoopOutput

from valtiming.data_builders.schema import Row, column
from valtiming.encoders_valtiming import Frames
from valtiming.errors import ValTimingError
from valtiming.hearing_valtiming import Hearing
from valtiming.modeling_valtiming import Pooling
from valtiming.train.data.augment import altered
from valtiming.train.data.batching import Steps
from valtiming.train.data.cache import Cache
from valtiming.train.data.clips import Example, as_row, prepare
from valtiming.train.data.reading import Alteration, Batch, Clip, Order, Target, plain_clips
from valtiming.train.engine import checkpoints
from valtiming.train.engine.arguments import batch_size
from valtiming.train.engine.backbones import frozen_depth, mask_embedding, save_encoder
from valtiming.train.engine.callbacks import Stopping, report_progress
from valtiming.train.engine.features import Features
from valtiming.train.engine.machine import Machine
from valtiming.train.engine.task import Task

logger = logging.getLogger(__name__)

_STANDARDIZE_CLIPS = 200


@dataclass
class Job:
    """One stage of one run."""

    name: str
    settings: Any
    rows: dict[str, list[Row]]  # by split
    folder: Path
    args: Any
    cache: Cache
    sources: dict[str, str | Path] = field(default_factory=dict)  # the weights that each encoder starts from
    inputs: dict[str, Path] = field(default_factory=dict)  # what earlier stages made, by stage
    emotion_rows: dict[str, list[Row]] = field(default_factory=dict)  # the emotion stage's, by split


class StageTrainer(Trainer):
    """A stage supplies a `Task`, its `targets` and `scores`, and what to `save`.

    A dataset is a split from `load_corpus`, or any sequence of its rows.
    """

    metrics: ClassVar[tuple[str, ...]]  # those that may choose the best checkpoint, the default first
    label_column: ClassVar[str | None] = None  # what a row needs in order to be scored
    model: Any
    control: Any
    optimizer: Any

    def __init__(self, job: Job, task: Task, hearing: Hearing, depths: Sequence[int | None] | None = None) -> None:
        """`depths` says how far into each encoder a clip's features may be kept; by default, as far as is frozen."""
        self.job, self.hearing, self.machine = job, hearing, Machine.of(job.args)
        # Taken from the Trainer, whose own smoothing needs a model with a config and unweighted labels.
        task.label_smoothing, job.args.label_smoothing_factor = job.args.label_smoothing_factor, 0.0
        self.examples = {split: self.examples_of(rows) for split, rows in job.rows.items()}
        self.findings: dict[str, Any] = {}  # for the stage's metrics, beside the scores of its splits
        self._stopping = Stopping(job.settings.patience)
        splits = {"train_dataset": self.examples["train"], "eval_dataset": self.examples["validation"]}
        super().__init__(task.eval(), job.args, callbacks=[self._stopping], **splits)
        report_progress(self, job.name, job.folder)
        self._depths, self._settled = depths or [frozen_depth(encoder) for encoder in task.encoders], False
        self.features = self._features(self._depths)

    def targets(self, examples: Sequence[Example], rng: np.random.Generator | None) -> list[Target]:
        """`Task.loss`'s arguments for each clip, weighted so that the clips' losses add up to the loss of them all.

        `rng` is `None` in validation, where targets must be the same every time.
        """
        raise NotImplementedError

    def scores(self, examples: Sequence[Example], outputs: np.ndarray) -> dict[str, Any]:
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        """Write the stage's result, on the main process: by default, its encoder and its heads."""
        encoder, settings = self.model.encoder, self.job.settings.encoder
        heads = {name: value for name, value in self.model.state_dict().items() if not name.startswith("encoder.")}
        mask = heads.get("mask_embedding")
        if mask is None:  # this stage never masks, and passes the backbone's on
            mask = mask_embedding(settings.backbone, settings, encoder.width)
        save_encoder(encoder, folder, mask)
        save_file(heads, folder / "heads.safetensors")

    def predictions(self, examples: Sequence[Example], outputs: np.ndarray) -> dict[str, Any]:
        """Columns for the table of predictions."""
        return {}

    def get_ready(self, examples: Sequence[Example]) -> None:
        """Compute, on all processes together, whatever of these clips stays the same from epoch to epoch."""
        self.features.keep(examples)

    def finish(self) -> None:
        """Called on every process once the best weights are back in place."""

    def settle(self) -> None:
        """Treat the encoders as final, so that no clip passes through them twice."""
        self.model.eval()
        self.features, self._settled = self._features([len(encoder.layers) for encoder in self.model.encoders]), True

    def examples_of(self, dataset: Iterable[Example | Row | Mapping[str, Any]]) -> list[Example]:
        items: list[Any] = list(dataset)
        if all(isinstance(item, Example) for item in items):
            return items
        return prepare([as_row(item) for item in items], self.hearing, self.job.cache, self.machine.each)

    def alteration(self, rng: np.random.Generator) -> Alteration:
        return partial(altered, self.hearing, self.job.settings.augment, rng)

    def standardize(self, poolings: Sequence[Pooling]) -> None:
        """Fit each pooling to a sample of the training clips: the same on every process, and in a resumed run."""

        def sums(frames: list[Frames]) -> Tensor:
            return torch.cat([e.sums(part).flatten(1) for e, part in zip(self.model.encoders, frames, strict=True)], 1)

        train = self.examples["train"]
        rows = self.features.map(sums, plain_clips(train[:: len(train) // _STANDARDIZE_CLIPS + 1]), "standardizing")
        shapes = [(len(p.center), 3, encoder.width) for p, encoder in zip(poolings, self.model.encoders, strict=True)]
        parts = rows.to(self.args.device).split([int(np.prod(shape)) for shape in shapes], dim=1)
        for pooling, part, shape in zip(poolings, parts, shapes, strict=True):
            pooling.standardize(part.unflatten(1, shape))

    def fit(self) -> None:
        """Train, from the last whole checkpoint if there is one; go back to the best weights; and `finish`."""
        folder = Path(self.args.output_dir)
        checkpoint, state = self.machine.on_first(partial(checkpoints.to_resume, folder)) or (None, None)
        if state and self._stopping.finished(state):
            self.state = state
        else:
            if state:
                logger.info("%s: resuming from step %d", self.job.name, state.global_step)
            self.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        self.accelerator.wait_for_everyone()
        best = folder / f"checkpoint-{self.state.best_global_step or self.state.global_step}"
        self.model.load_state_dict(load_file(best / checkpoints.WEIGHTS))
        self.optimizer = self.lr_scheduler = self.callback_handler.optimizer = self.callback_handler.lr_scheduler = None
        self.accelerator.free_memory()
        self.finish()

    def infer(self, examples: Sequence[Example]) -> tuple[float, np.ndarray]:
        """The loss over `examples`, and each one's outputs."""
        return self._infer(self.get_test_dataloader(examples))

    # The Trainer's own public methods, from here on.

    def train(self, *args: Any, **kwargs: Any) -> Any:
        if self._settled:
            self.features, self._settled = self._features(self._depths), False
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

    def get_train_dataloader(self) -> DataLoader:
        """An item is a whole step. Every process draws the same steps, and takes its own share of their clips."""
        examples, args, size = self.examples_of(self.train_dataset), self.args, batch_size(self.job.settings)
        order = partial(self._order, examples)
        steps = Steps(len(examples), size, args.seed, lambda: self.state.global_step, order, args.dataloader_drop_last)
        if not len(steps):
            raise ValTimingError(f"{self.job.name}: {len(examples)} training clips do not fill one step of {size}")
        first_epoch = range(args.max_steps) if 0 < args.max_steps < len(steps) else ()  # if it is cut short
        self.model.eval()
        self.get_ready([examples[index] for step in first_epoch for index in steps.indices(step)] or examples)
        return self.features.loader(steps)

    def get_eval_dataloader(self, eval_dataset: Any = None) -> DataLoader:
        named = self.eval_dataset[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        return self.get_test_dataloader(self.eval_dataset if named is None else named)

    def get_test_dataloader(self, test_dataset: Any) -> DataLoader:
        examples, settings = self.examples_of(test_dataset), self.job.settings
        if not examples:
            raise ValTimingError(f"{self.job.name}: the dataset is empty")
        self.model.eval()
        self.get_ready(examples)
        clips = list(map(Clip, range(len(examples)), examples, self.targets(examples, None)))
        size = self.machine.pass_size(settings.batch_seconds, settings.trainer.get("per_device_eval_batch_size"))
        loader: Any = self.features.sweep(clips, size)
        loader.examples = examples  # all processes', for `evaluation_loop` to score
        return loader

    def num_examples(self, dataloader: DataLoader) -> int:
        return len(self.train_dataset)

    def get_total_train_batch_size(self, args: Any) -> int:
        return batch_size(self.job.settings)

    def compute_loss(self, model: Any, inputs: Batch, return_outputs: bool = False, **_: Any) -> Any:
        loss, outputs = model(self.features.of(inputs), self.machine.send(inputs.target))
        return (loss, outputs) if return_outputs else loss

    def training_step(self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None) -> Tensor:
        if not self.model.training:
            model.train()
        torch.manual_seed(inputs["seed"])
        total = torch.zeros((), device=self.args.device)
        for number, batch in enumerate(inputs["batches"], 1):
            with nullcontext() if number == len(inputs["batches"]) else self.accelerator.no_sync(model):
                loss = self.compute_loss(model, batch) * inputs["scale"]
                self.accelerator.backward(loss)
            total += loss.detach()
        self._finite(total.item(), "training")  # the one time in a step that the Trainer waits for the device
        if self.args.torch_empty_cache_steps and self.state.global_step % self.args.torch_empty_cache_steps == 0:
            clear_device_cache()
        return total

    @torch.no_grad()
    def prediction_step(self, model: Any, inputs: Batch, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor, None]:
        loss, outputs = self.compute_loss(model, inputs, return_outputs=True)
        return loss, outputs, None

    def evaluation_loop(self, dataloader: Any, *args: Any, metric_key_prefix: str = "eval", **kwargs: Any) -> Any:
        """As in any Trainer, a dataset that lacks labels gets predictions and no scores."""
        examples = dataloader.examples
        loss, outputs = self._infer(dataloader)
        labels = column((example.row for example in examples), self.label_column) if self.label_column else []
        scores = {} if None in labels else {"loss": loss, **self.scores(examples, outputs)}
        metrics = {f"{metric_key_prefix}_{name}": 0.0 if value is None else value for name, value in scores.items()}
        return EvalLoopOutput(outputs, np.array(labels) if labels and scores else None, metrics, len(examples))

    def create_optimizer(self, model: Any = None) -> Any:
        """New weights may have a learning rate of their own. Biases, norms and alpha take no weight decay."""
        pretrained = {parameter for encoder in self.model.encoders for parameter in encoder.parameters()}
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for parameter in self.model.parameters():
            if parameter.requires_grad:
                head = parameter not in pretrained and parameter.ndim > 0  # a fast alpha would starve one task
                rate = (head and self.job.settings.head_learning_rate) or self.args.learning_rate
                groups.setdefault((rate, self.args.weight_decay * (parameter.ndim > 1)), []).append(parameter)
        kind, options = self.get_optimizer_cls_and_kwargs(self.args)
        entries = [{"params": group, "lr": rate, "weight_decay": decay} for (rate, decay), group in groups.items()]
        self.optimizer = self.optimizer or kind(entries, **options)
        return self.optimizer

    def save_model(self, output_dir: str | Path | None = None, _internal_call: bool = False) -> None:
        """Write the stage's result as it stands. The Trainer also calls this to write a checkpoint's weights."""
        if self.args.should_save:
            folder = Path(output_dir or self.args.output_dir)
            folder.mkdir(parents=True, exist_ok=True)
            if _internal_call and output_dir:
                save_file(self.model.trained_weights(), folder / checkpoints.WEIGHTS)
            else:
                self.save(folder)

    def _features(self, depths: Sequence[int | None]) -> Features:
        return Features(self.model.encoders, depths, self.job.cache, self.model.shared_front_end, self.machine)

    def _order(self, train: Sequence[Example], step: int, indices: list[int]) -> Order:
        """All randomness follows from the step's number, so neither resuming nor working ahead changes it."""
        rng, settings = np.random.default_rng([self.args.seed, step, 1]), self.job.settings
        seed = int(rng.integers(2**62)) + self.machine.rank
        examples = [train[index] for index in indices]
        targets, share = self.targets(examples, rng), settings.augment.share if hasattr(settings, "augment") else 0
        alterations = [self.alteration(own) if own.random() < share else None for own in rng.spawn(len(examples))]
        clips = sorted(map(Clip, indices, examples, targets, alterations), key=lambda clip: -clip.example.samples)
        mine = self.machine.share(clips)
        scale = self.machine.processes if mine else 0  # gradients are averaged; a process with no clip must still join
        size = self.machine.pass_size(settings.batch_seconds)
        return Order(mine or clips[-1:], self.features.shelves, size, {"seed": seed, "scale": scale})

    def _infer(self, dataloader: DataLoader) -> tuple[float, np.ndarray]:
        total = torch.zeros((), device=self.args.device)

        def outputs_of(batch: Batch) -> Tensor:
            loss, outputs, _ = self.prediction_step(self.model, batch)
            total.add_(loss)
            return outputs

        outputs = self.features.collect(outputs_of, dataloader, "scoring").numpy()
        return self._finite(sum(self.machine.gather([total.item()])), "validation"), outputs

    def _finite(self, loss: float, kind: str) -> float:
        if not np.isfinite(loss):
            raise ValTimingError(
                f"{self.job.name}: the {kind} loss became {loss} after step {self.state.global_step}. "
                "Earlier checkpoints are whole; try a lower learning rate in a new output folder"
            )
        return loss
