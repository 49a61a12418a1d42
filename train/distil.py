"""Stage 4: teach a compact one-branch model from a teacher's soft scores, beside the labels."""

from dataclasses import replace

from scipy.special import expit, logit

from valtiming.inference import store
from valtiming.train.data.clips import clip_key
from valtiming.train.engine.trainer import Job
from valtiming.train.timing import TimingTrainer


class DistilTrainer(TimingTrainer):
    def __init__(self, job: Job) -> None:
        settings = job.settings
        super().__init__(replace(job, sources={"compact": settings.encoder.backbone}))
        if not (source := settings.teacher or job.inputs.get("timing")):
            return
        self.teacher = store.find_model(source)
        if settings.teacher and not settings.label_meaning and settings.data.label_column == "label":
            self.model.config.label_meaning = store.read_config(self.teacher)["label_meaning"]
        rows = [row for row in self.train_dataset if not row.extra]
        chances = expit(logit(self.ask(self.teacher, rows, "probability")) / settings.temperature)
        for row, chance in zip(rows, chances.tolist(), strict=True):
            # Cross-entropy is linear in its target, so mixing the label and the soft score mixes their losses.
            mixed = chance if row.label is None else row.label + settings.soft_weight * (chance - row.label)
            self.soft_labels[clip_key(row)] = mixed
