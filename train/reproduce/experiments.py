"""Running one experiment, on every fold, in a reproduction's folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from valtiming.data_builders.drafting.endpoint import Endpoint
from valtiming.errors import ValTimingError
from valtiming.train.data.corpora import Splits
from valtiming.train.evaluation.baselines import fit_baselines
from valtiming.train.evaluation.predictions import Predictions, pool_folds
from valtiming.train.evaluation.predictions_file import Seeds
from valtiming.train.recipes.settings import STAGES, WORDS, BranchSettings, EncoderSettings, Recipe
from valtiming.train.reproduce.llm import ask_llm
from valtiming.train.reproduce.rows import DEFAULT_MODELS, Experiment, Fused, Llm, PlainSpeech, Text
from valtiming.train.runs.borrowing import run_borrowing
from valtiming.train.runs.repeats import read_run


@dataclass(frozen=True)
class Baselines:
    """The user's choices by family. An LLM without an endpoint is not asked: there is no default one."""

    models: Mapping[str, str] = field(default_factory=dict)
    endpoints: Mapping[str, Endpoint] = field(default_factory=dict)

    def named(self, experiment: Experiment) -> str | None:
        if isinstance(experiment, Llm):
            return self.endpoints[experiment.family].model if experiment.family in self.endpoints else None
        return None if isinstance(experiment, Fused) else self.models.get(experiment.family)


@dataclass(frozen=True)
class Bench:
    """`folds` holds the timing corpus's splits: one set, or one for each fold of a cross-validation."""

    recipe: Recipe
    output: Path
    folds: Sequence[Splits]
    baselines: Baselines

    def run(self, name: str, experiment: Experiment) -> tuple[Seeds, dict[str, Any]]:
        """Each seed's answers on the test rows, and what else the tables say of them, such as the model that ran."""
        if isinstance(experiment, Fused):
            return self._train(name, self.fused_recipe(experiment))
        model = self.baselines.named(experiment) or DEFAULT_MODELS.get(experiment.family)
        if isinstance(experiment, PlainSpeech):
            return self._train(name, self._with_timing(branches={"speech": BranchSettings(source=model)}))
        self._need_transcripts()
        if isinstance(experiment, Text):
            words = {"branches": {WORDS: BranchSettings(source=model)}, "text_encoder": EncoderSettings()}
            return self._train(name, self._with_timing(**words))
        return self._llm(name, experiment)

    def fused_recipe(self, experiment: Fused) -> Recipe:
        """A recipe with branches other than the paper's two is itself the proposed row."""
        own = self.recipe.timing.used_branches
        if experiment == Fused() and own.keys() - experiment.strategies.keys():
            return self.recipe
        branches = {
            name: own.get(name, BranchSettings()).model_copy(update={"strategy": strategy})
            for name, strategy in experiment.strategies.items()
        }
        return self._with_timing(branches=branches, fusion=experiment.fusion)

    def _with_timing(self, **changes: Any) -> Recipe:
        timing = self.recipe.timing.model_copy(update={"fusion": "concat", "onnx": False} | changes)
        return self.recipe.model_copy(update={"timing": timing})

    def _train(self, name: str, recipe: Recipe) -> tuple[Seeds, dict[str, Any]]:
        """Stages 1 and 2 train once, in `stages`, for all rows."""
        folder, needs = self.output / "rows" / name / "run", recipe.needs("timing")
        for branch, settings in recipe.timing.used_branches.items():
            if branch in STAGES[:2] and branch not in needs and not settings.source:
                raise ValTimingError(f"the recipe turns the {branch} stage off; add {branch}.enabled=true")
        run_borrowing(recipe, folder, self.output / "stages")
        return read_run(folder, "test", recipe.seeds), {"model": _backbones(recipe)}

    def _llm(self, name: str, experiment: Llm) -> tuple[Seeds, dict[str, Any]]:
        endpoint = self.baselines.endpoints.get(experiment.family)
        if not endpoint:
            raise ValTimingError(f"no endpoint was named (--{experiment.family}-url)")
        replies: list[bool | None] = []

        def ask(splits: Splits, seed: int) -> Predictions:
            answers = ask_llm(
                endpoint, splits["test"], splits["train"], experiment.shots, self.output / "replies", seed
            )
            replies.extend(answers)
            found = Predictions(name, splits["test"], np.array([float(bool(answer)) for answer in answers]))
            return replace(found, baselines=fit_baselines(splits["test"], splits["train"]))

        seeds = []
        for seed in sorted(set(self.recipe.seeds)) or [self.recipe.seed]:
            seeds += pool_folds([ask(splits, seed) for splits in self.folds])
        if (unparseable := replies.count(None)) == len(replies):
            raise ValTimingError(f"none of the {unparseable} replies of {endpoint.model} was yes or no")
        return seeds, {"model": endpoint.model, "unparseable": unparseable}

    def _need_transcripts(self) -> None:
        rows = [row for part in self.folds[0].values() for row in part]
        if silent := [row for row in rows if not row.text]:
            first = "" if len(silent) == len(rows) else f", the first at {Path(silent[0].source).name}"
            raise ValTimingError(f"no transcript (a `text` column) for {len(silent):,} of {len(rows):,} rows{first}")


def _backbones(recipe: Recipe) -> str:
    """Such as "openai/whisper-tiny, 2 layers"."""
    names = []
    for branch, origin in recipe.origins("timing").items():
        layers = recipe.timing.encoder_of(branch).layers or origin.settings.layers
        names.append(origin.backbone + (f", {layers} layer{'s' * (layers > 1)}" if layers else ""))
    return " + ".join(dict.fromkeys(names))
