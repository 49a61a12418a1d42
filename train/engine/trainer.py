"""What the stages' Trainers share: steps, validation, checkpoints and resuming."""

import logging
import shutil
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from accelerate.utils import gather_object
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader
from transformers import PrinterCallback, ProgressCallback, Trainer

from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.data_builders.schema import Row
from valtiming.encoders_valtiming import Encoder, Frames
from valtiming.errors import ValTimingError
from valtiming.hearing_valtiming import Hearing
from valtiming.modeling_valtiming import Pooling
from valtiming.train.data.augment import augment
from valtiming.train.data.cache import Cache
from valtiming.train.data.clips import Example, prepare
from valtiming.train.engine import checkpoints
from valtiming.train.engine.arguments import batch_size
from valtiming.train.engine.backbones import frozen_depth, modules_below, save_encoder
from valtiming.train.engine.batching import Steps, by_length
from valtiming.train.engine.callbacks import Progress, Stopping
from valtiming.train.engine.features import Features, collate, past_front_end

logger = logging.getLogger(__name__)

Target = dict[str, Any]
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


class Task(nn.Module):
    """A model with its loss. `loss` returns this part of a step's loss, and a row of outputs for each clip."""

    shared_front_end = False
    label_smoothing = 0.0

    @property
    def encoders(self) -> list[Encoder]:
        raise NotImplementedError

    def loss(self, frames: list[Frames], *args: Any, **target: Any) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def cross_entropy(self, logits: Tensor, target: Tensor) -> Tensor:
        """Not reduced: each clip or frame has a weight of its own."""
        return F.cross_entropy(logits, target, reduction="none", label_smoothing=self.label_smoothing * self.training)

    def forward(self, frames: list[Frames], target: Target) -> tuple[Tensor, Tensor]:
        frames = [past_front_end(encoder, part) for encoder, part in zip(self.encoders, frames, strict=True)]
        return self.loss(frames, **target)

    def train(self, mode: bool = True) -> "Task":
        super().train(mode)
        for encoder in self.encoders:  # what is frozen takes no dropout, and so gives the same output every epoch
            for module in modules_below(encoder, frozen_depth(encoder) or 0):
                module.eval()
        return self

    def activation_checkpointing_enable(self, *args: Any, **kwargs: Any) -> None:
        for encoder in self.encoders:
            enable = getattr(encoder.model, "activation_checkpointing_enable", None)
            (enable or encoder.model.gradient_checkpointing_enable)({"use_reentrant": False})

    gradient_checkpointing_enable = activation_checkpointing_enable  # its name in earlier versions of transformers


class StageTrainer(Trainer):
    """A stage supplies a `Task`, its `targets` and `scores`, and what to `save`."""

    metrics: ClassVar[tuple[str, ...]]  # those that may choose the best checkpoint, the default first
    model: Any
    control: Any

    def __init__(self, job: Job, task: Task, hearing: Hearing, depths: Sequence[int | None] | None = None) -> None:
        self.job, self.hearing = job, hearing
        # Taken from the Trainer, whose own smoothing needs a model with a config and unweighted labels.
        task.label_smoothing, job.args.label_smoothing_factor = job.args.label_smoothing_factor, 0.0
        with job.args.main_process_first(local=False):
            self.examples = {split: prepare(rows, hearing, job.cache) for split, rows in job.rows.items()}
        self.findings: dict[str, Any] = {}  # for the stage's metrics, beside the scores of its splits
        self._stopping = Stopping(job.settings.patience)
        size = batch_size(job.settings)
        steps = Steps(len(self.examples["train"]), size, job.args.seed, lambda: self.state.global_step)
        callbacks = [Progress(job.name), self._stopping]
        super().__init__(task, job.args, train_dataset=steps, eval_dataset=[], callbacks=callbacks)
        self.remove_callback(PrinterCallback)
        self.remove_callback(ProgressCallback)
        depths = depths or [frozen_depth(encoder) for encoder in task.encoders]
        self.features = Features(task.encoders, depths, job.cache, task.shared_front_end)

    def targets(self, examples: Sequence[Example], rng: np.random.Generator | None) -> list[Target]:
        """`Task.loss`'s arguments for each clip, weighted so that the clips' losses add up to the loss of them all.

        `rng` is `None` in validation, where targets must be the same every time.
        """
        raise NotImplementedError

    def scores(self, examples: Sequence[Example], outputs: np.ndarray) -> dict[str, Any]:
        raise NotImplementedError

    def save(self, folder: Path) -> None:
        """Write the stage's result, on the main process: by default, its encoder and its heads."""
        save_encoder(self.model.encoder, folder)
        heads = {name: value for name, value in self.model.state_dict().items() if not name.startswith("encoder.")}
        save_file(heads, folder / "heads.safetensors")

    def predictions(self, examples: Sequence[Example], outputs: np.ndarray) -> dict[str, Any]:
        """Columns for the table of predictions."""
        return {}

    def finish(self) -> None:
        """Called on every process once the best weights are back in place."""

    @torch.no_grad()
    def standardize(self, poolings: Sequence[Pooling]) -> None:
        """Fit each pooling to a sample of the training clips: the same on every process, and in a resumed run."""
        self.model.eval()
        train = self.examples["train"]
        sums = [
            [
                encoder.sums(past_front_end(encoder, clip))
                for encoder, clip in zip(self.model.encoders, clips, strict=True)
            ]
            for clips in map(self.features.of, train[:: len(train) // _STANDARDIZE_CLIPS + 1])
        ]
        for pooling, branch in zip(poolings, zip(*sums, strict=True), strict=True):
            pooling.standardize(torch.cat(branch))

    def altered(self, example: Example, rng: np.random.Generator) -> Samples:
        """A clip after augmentation, cropped as any clip would be."""
        return self.hearing.crop(augment(self.job.cache.read(example.key), self.job.settings.augment, rng))

    def fit(self) -> None:
        """Train, from the last whole checkpoint if there is one, and end on the best weights."""
        folder = Path(self.args.output_dir)
        with self.args.main_process_first(local=False):
            if self.is_world_process_zero():
                checkpoints.discard_partial(folder)
            checkpoint, state = checkpoints.latest(folder) or (None, None)
        self.accelerator.wait_for_everyone()
        if state and self._stopping.finished(state):
            self.state = state
        else:
            if state:
                logger.info("%s: resuming from step %d", self.job.name, state.global_step)
            self.train(resume_from_checkpoint=checkpoint and str(checkpoint))
        self.accelerator.wait_for_everyone()
        best = folder / f"checkpoint-{self.state.best_global_step or self.state.global_step}"
        self.model.load_state_dict(load_file(best / checkpoints.WEIGHTS), strict=False)
        self.optimizer = self.lr_scheduler = None
        self.accelerator.free_memory()
        self.finish()

    def infer(self, examples: Sequence[Example]) -> tuple[float, np.ndarray]:
        """The loss over `examples`, and each one's outputs. The processes share them out, with none repeated."""
        self.model.eval()
        targets = self.targets(examples, None)
        mine = self._share(examples)
        results = []
        with torch.no_grad():
            for indices, frames, target in self._passes(examples, targets, mine):
                loss, outputs = self.model(frames, target)
                results.append((indices, loss.item(), outputs.float().cpu().numpy()))
        results = gather_object(results)
        order = np.argsort([index for indices, _, _ in results for index in indices])
        loss = self._finite(sum(loss for _, loss, _ in results), "validation")
        return loss, np.concatenate([outputs for _, _, outputs in results])[order]

    # The Trainer's own methods, from here on.

    def get_train_dataloader(self) -> DataLoader:
        # Not prepared by accelerate: every process draws the same step, and takes its own share of the clips.
        return DataLoader(self.train_dataset, sampler=self.train_dataset, collate_fn=itemgetter(0))

    def training_step(self, model: Any, inputs: dict[str, Any], num_items_in_batch: Any = None) -> Tensor:
        model.train()
        # All randomness follows from the step's number, so a resumed run needs no saved generator.
        rng = np.random.default_rng([self.args.seed, inputs["step"], 1])
        torch.manual_seed(int(rng.integers(2**62)) + self.args.process_index)
        examples = [self.examples["train"][index] for index in inputs["indices"]]
        targets = self.targets(examples, rng)
        mine = self._share(examples)
        scale = self.args.world_size if mine else 0  # gradients are averaged; a process with no clip must still join
        passes = list(self._passes(examples, targets, mine or [0], rng.spawn(len(examples))))
        total = torch.zeros((), device=self.args.device)
        for number, (_, frames, target) in enumerate(passes, 1):
            with nullcontext() if number == len(passes) else self.accelerator.no_sync(model):
                loss = model(frames, target)[0] * scale
                self.accelerator.backward(loss)
            total += loss.detach()
        self._finite(total.item(), "training")
        return total

    def evaluate(self, *args: Any, **kwargs: Any) -> dict[str, float]:
        loss, outputs = self.infer(self.examples["validation"])
        scores = {"loss": loss, **self.scores(self.examples["validation"], outputs)}
        metrics = {f"eval_{name}": 0.0 if value is None else value for name, value in scores.items()}
        self.log(dict(metrics))
        self.control = self.callback_handler.on_evaluate(self.args, self.state, self.control, metrics)
        return metrics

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
        self.optimizer = kind(entries, **options)
        return self.optimizer

    def save_model(self, output_dir: str, _internal_call: bool = False) -> None:
        if self.args.should_save:
            Path(output_dir).mkdir(parents=True, exist_ok=True)
            weights = {name: value.detach() for name, value in self.model.named_parameters() if value.requires_grad}
            save_file(weights, Path(output_dir) / checkpoints.WEIGHTS)

    def _save_checkpoint(self, *args: Any, **kwargs: Any) -> None:
        try:
            super()._save_checkpoint(*args, **kwargs)
        except (OSError, RuntimeError, SafetensorError) as error:
            free = shutil.disk_usage(self.job.folder).free / 1e6
            raise ValTimingError(
                f"{self.args.output_dir}: cannot write a checkpoint, with {free:.0f} MB free on the disk ({error}). "
                "Earlier ones are whole: make room, and run the same command to resume"
            ) from error

    def _issue_warnings_after_load(self, load_result: Any) -> None:
        """Frozen weights are missing from checkpoints by design."""

    def _load_rng_state(self, checkpoint: Any) -> None:
        """`training_step` seeds itself."""

    def _share(self, examples: Sequence[Example]) -> list[int]:
        longest_first = sorted(range(len(examples)), key=lambda index: -examples[index].samples)
        return longest_first[self.args.process_index :: self.args.world_size]

    def _passes(
        self,
        examples: Sequence[Example],
        targets: Sequence[Target],
        indices: list[int],
        rngs: Sequence[np.random.Generator] = (),
    ) -> Iterator[tuple[list[int], list[Frames], Target]]:
        """The chosen clips in batches of like length; with `rngs`, augmented."""
        settings = getattr(self.job.settings, "augment", None)
        altered = {
            index: self.altered(examples[index], rngs[index])
            for index in indices
            if rngs and settings and rngs[index].random() < settings.share
        }
        lengths = [len(altered[index]) if index in altered else examples[index].samples for index in indices]
        fill = 0.8 if self.args.device.type == "cpu" else 0.4  # a CPU pays for padding, a GPU for many small passes
        for group in by_length(lengths, self.job.settings.batch_seconds * SAMPLE_RATE, fill):
            chosen = [indices[position] for position in group]
            clips = [self.features.of(examples[index], altered.get(index)) for index in chosen]
            target = {name: _stack([targets[index][name] for index in chosen]) for name in targets[0]}
            yield chosen, [collate(branch) for branch in zip(*clips, strict=True)], self._prepare_input(target)

    def _finite(self, loss: float, kind: str) -> float:
        if not np.isfinite(loss):
            raise ValTimingError(
                f"{self.job.name}: the {kind} loss became {loss} after step {self.state.global_step}. "
                "Earlier checkpoints are whole; try a lower learning rate in a new output folder"
            )
        return loss


def _stack(values: list[Any]) -> Tensor:
    if np.ndim(values[0]):
        return pad_sequence([torch.as_tensor(value) for value in values], batch_first=True)
    return torch.tensor(values)
