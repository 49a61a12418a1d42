"""What a finished model's emotion head learns from: clips whose emotion a label or the teacher gives."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from valtiming.data_builders.schema import EMOTIONS, Row, column
from valtiming.encoders_valtiming import Frames
from valtiming.inference import store
from valtiming.train.data.clips import Example
from valtiming.train.data.corpora import sample
from valtiming.train.data.reading import Clip, plain_clips
from valtiming.train.engine.emotion_head import calibrate_head, fit_head
from valtiming.train.engine.teacher import ask_teacher
from valtiming.train.engine.trainer import StageTrainer
from valtiming.train.evaluation.emotions import accuracies

_MOST_CLIPS = 4000  # of each split: more would lengthen a run, and hardly improve so small a head


class EmotionLessons:
    def __init__(self, trainer: StageTrainer, rows: Mapping[str, Sequence[Row]], teacher: Path | None) -> None:
        """`rows` are the stage's own, by split. The emotion stage's are added to them."""
        self._trainer, self._rows = trainer, rows
        self._model: Any = trainer.model.detector
        self._teacher = teacher if teacher and store.read_config(teacher).get("emotions") else None

    def fit(self) -> Tensor | None:
        """Give the model its head, and return the pooled features that it learned from; `None` with no emotion data."""
        examples, targets = self._examples("train")
        if len(targets.argmax(1).unique()) < 2 and not (self._teacher and examples):
            return None
        copies = [self._pooled(examples, copy) for copy in range(1 + (self._trainer.job.settings.emotion_copies or 0))]
        torch.manual_seed(self._trainer.args.seed)
        fit_head(self._model, torch.stack(copies), targets)
        return torch.cat(copies)

    def calibrate(self) -> dict[str, float] | None:
        """Calibrate the head on the validation split, and score it on the rows there that name their emotion."""
        examples, targets = self._examples("validation")
        if not examples:
            return None
        features = self._pooled(examples)
        calibrate_head(self._model.emotion_head, features, targets)
        labelled = [index for index, example in enumerate(examples) if example.row.emotion is not None]
        named = self._model.emotion_head(features[labelled]).argmax(1).cpu().numpy()
        return accuracies(column((examples[index].row for index in labelled), "emotion"), named) if labelled else None

    def _examples(self, split: str) -> tuple[list[Example], Tensor]:
        """The clips, and a row of probabilities for each."""
        job, machine = self._trainer.job, self._trainer.machine
        rows = [*job.emotion_rows.get(split, []), *self._rows[split]]
        by_place = {(row.audio, row.channel, row.start, row.end): row for row in reversed(rows)}
        rows = [row for row in by_place.values() if row.emotion is not None or (self._teacher and not row.extra)]
        rows = sample(rows, _MOST_CLIPS, job.args.seed)
        unnamed = [row for row in rows if row.emotion is None]
        taught = iter(ask_teacher(self._teacher, unnamed, job.cache, machine) if self._teacher else ())
        chances = [next(taught)[1:] if row.emotion is None else np.eye(len(EMOTIONS))[row.emotion] for row in rows]
        targets = torch.from_numpy(np.array(chances, np.float32).reshape(-1, len(EMOTIONS)))
        return self._trainer.examples_of(rows), targets.to(machine.device)

    def _pooled(self, examples: Sequence[Example], copy: int = 0) -> Tensor:
        """Copy 0 is of the clean clips. In the others, each clip has a seed of its own, so any process can alter it."""
        trainer, clips = self._trainer, plain_clips(examples)

        def augmented(clip: Clip) -> Clip:
            rng = np.random.default_rng([trainer.args.seed, copy, 2, clip.place])
            return clip._replace(alteration=trainer.alteration(rng))

        def pooled(frames: list[Frames]) -> Tensor:
            return torch.cat(self._model.pool(self._model.sums(frames)), dim=1)

        rows = trainer.features.map(pooled, list(map(augmented, clips)) if copy else clips, "emotions")
        return rows.to(trainer.args.device)
