"""Where a model's weights came from, in words for its card. No local path is named."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml
from huggingface_hub import metadata_load

from valtiming.errors import ValTimingError
from valtiming.inference import store
from valtiming.train.recipes.settings import STAGES, Recipe

_ENCODERS = {"hubert": "HuBERT", "wav2vec2": "wav2vec 2.0", "wavlm": "WavLM", "whisper": "Whisper encoder"}
_ENCODERS |= {"bert": "BERT", "modernbert": "ModernBERT"}
_TRAINED = {"emotion": "trained to name emotions", "paralinguistic": "trained to predict masked speech units"}
_POOLINGS = {"mean": "mean", "mean_std": "mean and deviation", "mean_std_recent": "mean, deviation and ending"}
_STRATEGIES = {"frozen": "left frozen", "finetune": "fine-tuned on the labels", "lora": "adapted to the labels by LoRA"}
_LICENCES = {
    r"openai/whisper-.*": "MIT",
    r"facebook/wav2vec2-base(-960h)?|sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "Apache-2.0",
}


def stages_behind(recipe: Recipe, name: str) -> list[str]:
    """The stages that this one's result learned from, and itself."""
    return [*(earlier for need in recipe.needs(name) for earlier in stages_behind(recipe, need)), name]


def base_models(recipe: Recipe, name: str) -> dict[str, str | None]:
    """The Hub models that a stage's weights started from, each with its licence if we know it."""
    sources = [origin.backbone for origin in recipe.origins(name).values()] or [str(recipe.timing.init_from)]
    return {
        source: next((licence for known, licence in _LICENCES.items() if re.fullmatch(known, source)), None)
        for source in filter(_on_hub, sources)
    }


def inherited_licence(recipe: Recipe, name: str) -> str | None:
    """That of a trained model from outside the run, which this one began as or learned from."""
    outside = {"timing": recipe.timing.init_from, "distil": recipe.distil.teacher}
    for model in filter(None, map(outside.get, stages_behind(recipe, name))):
        with suppress(OSError, ValueError, yaml.YAMLError, ValTimingError):  # it need not have a card
            return (metadata_load(store.find_model(model, weights=False) / store.CARD_FILE) or {}).get("license")
    return None


def describe_branches(config: Mapping[str, Any], recipe: Recipe, name: str) -> list[dict[str, Any]]:
    described = []
    for branch in config["branches"]:
        encoder = branch["encoder"]
        layers = encoder.get("encoder_layers") or encoder.get("num_hidden_layers") or encoder.get("n_layers")
        pooling = _POOLINGS[branch["pooling"]]
        of = {False: "the last layer", True: "a learned mix of the layers", "concat": "each layer"}[branch["layer_mix"]]
        described.append(
            {
                "name": branch["name"],
                "encoder": _ENCODERS.get(encoder["model_type"], encoder["model_type"]),
                "layers": layers,
                "width": encoder.get("d_model") or encoder.get("hidden_size") or encoder.get("dim"),
                "pooling": f"{pooling} of {of}",
                "weights": _history(recipe, name, branch["name"], layers),
            }
        )
    return described


def _history(recipe: Recipe, name: str, branch: str, layers: int) -> str:
    """A branch keeps the name of a stage even if that stage is off, so the name alone says nothing."""
    strategy = recipe.timing.strategy(branch) if name == "timing" else "finetune"
    settings = recipe.timing.encoder_of(branch) if name == "timing" else recipe.stage(name).encoder
    ending = _STRATEGIES["frozen" if settings.frozen_layers >= layers else strategy]
    origin = recipe.origins(name).get(branch if name == "timing" else name)
    if origin is None:
        return f"Those of an earlier valtiming model, {ending}."
    source = f"`{origin.backbone}`" if _on_hub(origin.backbone) else "The author's own backbone"
    if origin.stage:
        return f"{source}, {_TRAINED[origin.stage]}, then {ending}."
    return f"{source}, {ending}." + f" Despite its name, this run gave it no {branch} training." * (
        branch in STAGES[:2]
    )


def _on_hub(source: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*/[\w.-]+", source)) and not Path(source).exists()
