"""Running one experiment, on every fold, in a reproduction's folder."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from valtiming.data_builders.drafting.endpoint import Endpoint
from valtiming.errors import ValTimingError
from valtiming.train.data.corpora import Splits
from valtiming.train.evaluation.predictions import Predictions, pooled
from valtiming.train.evaluation.predictions_file import read_predictions
from valtiming.train.recipes.settings import BranchSettings, Recipe
from valtiming.train.reproduce.baselines.llm import ask_llm
from valtiming.train.reproduce.baselines.text import fine_tune_text
from valtiming.train.reproduce.rows import DEFAULT_MODELS, Experiment, Fused, Llm, PlainSpeech, Text
from valtiming.train.runs.borrowing import run_borrowing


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

    def run(self, name: str, experiment: Experiment) -> tuple[Predictions, dict[str, Any]]:
        """The answers on the test rows, and what else the tables say of them, such as the model that ran."""
        if isinstance(experiment, Fused):
            return self._speech(name, self.fused_recipe(experiment))
        model = self.baselines.named(experiment) or DEFAULT_MODELS[experiment.family]
        if isinstance(experiment, PlainSpeech):
            return self._speech(name, self._with_timing(branches={"speech": BranchSettings(source=model)}))
        self._need_transcripts()
        if isinstance(experiment, Text):
            parts = [fine_tune_text(str(model), splits, self.recipe.timing, self.recipe.seed) for splits in self.folds]
            return pooled(name, parts), {"model": model}
        return self._llm(name, experiment)

    def fused_recipe(self, experiment: Fused) -> Recipe:
        own = self.recipe.timing.used_branches
        branches = {
            name: own.get(name, BranchSettings()).model_copy(update={"strategy": strategy})
            for name, strategy in experiment.strategies.items()
        }
        return self._with_timing(branches=branches, fusion=experiment.fusion)

    def _with_timing(self, branches: dict[str, BranchSettings], fusion: str = "concat") -> Recipe:
        timing = self.recipe.timing.model_copy(update={"branches": branches, "fusion": fusion})
        return self.recipe.model_copy(update={"timing": timing})

    def _speech(self, name: str, recipe: Recipe) -> tuple[Predictions, dict[str, Any]]:
        """Stages 1 and 2 train once, in `stages`, for all rows."""
        folder, needs = self.output / "rows" / name / "run", recipe.needs("timing")
        for branch, settings in recipe.timing.used_branches.items():
            if branch != "speech" and branch not in needs and not settings.source:
                raise ValTimingError(f"the recipe turns the {branch} stage off; add {branch}.enabled=true")
        repeats = [f"fold-{fold}" for fold in range(recipe.folds)] if recipe.folds else [""]
        run_borrowing(recipe, folder, self.output / "stages")
        parts = [read_predictions(folder / repeat / "timing" / "predictions-test.csv") for repeat in repeats]
        return pooled(name, parts), {"model": _backbones(recipe)}

    def _llm(self, name: str, experiment: Llm) -> tuple[Predictions, dict[str, Any]]:
        endpoint = self.baselines.endpoints.get(experiment.family)
        if not endpoint:
            raise ValTimingError(f"no endpoint was named (--{experiment.family}-url)")
        cache, seed = self.output / "replies", self.recipe.seed
        answers = [
            answer
            for splits in self.folds
            for answer in ask_llm(endpoint, splits["test"], splits["train"], experiment.shots, cache, seed)
        ]
        unparseable = answers.count(None)
        if unparseable == len(answers):
            raise ValTimingError(f"none of the {unparseable} replies of {endpoint.model} was yes or no")
        rows = [row for splits in self.folds for row in splits["test"]]
        predictions = Predictions(name, rows, np.array([float(bool(answer)) for answer in answers]))
        return predictions, {"model": endpoint.model, "unparseable": unparseable}

    def _need_transcripts(self) -> None:
        rows = [row for part in self.folds[0].values() for row in part]
        if silent := [row for row in rows if not row.text]:
            first = "" if len(silent) == len(rows) else f", the first at {Path(silent[0].source).name}"
            raise ValTimingError(f"no transcript (a `text` column) for {len(silent):,} of {len(rows):,} rows{first}")


def _backbones(recipe: Recipe) -> str:
    """Such as "openai/whisper-tiny, 2 layers"."""
    names = []
    for origin in recipe.origins("timing").values():
        layers = recipe.timing.encoder.layers or origin.settings.layers
        names.append(origin.backbone + (f", {layers} layer{'s' * (layers > 1)}" if layers else ""))
    return " + ".join(dict.fromkeys(names))
