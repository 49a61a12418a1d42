"""A trained model's Hub card, filled from its own run. It names no local path, speaker or transcript."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import yaml

from valtiming.files import write_text
from valtiming.inference import store
from valtiming.train.evaluation.metrics import TITLES
from valtiming.train.recipes.settings import Recipe

_CORPORA = {"folder": "a corpus of the author's choice", "meld_st": "MELD-ST", "jvnv": "JVNV", "tesc": "TESC"}
_ENCODERS = {"hubert": "HuBERT", "wav2vec2": "wav2vec 2.0", "wavlm": "WavLM", "whisper": "Whisper encoder"}
_TIMING_COLUMN = re.compile(r"label|timing(.label)?|.*validat.*", re.IGNORECASE)
_TIMING_MEANING = re.compile("validation|should validate|バリデーション", re.IGNORECASE)
_OTHER_MEANING = re.compile(r"stand.?in|proxy|\bnot\b|代用|代替", re.IGNORECASE)


def write_card(folder: Path, recipe: Recipe, metrics: Mapping[str, Mapping[str, Any]]) -> None:
    """Write `folder`'s README.md. `metrics` holds each finished stage's metrics.json, by the stage's name."""
    config = store.read_config(folder)
    last = "distil" if "distil" in metrics and folder.name != "teacher" else "timing"
    stages = {name: metrics[name] for name in _lineage(recipe, last) if name in metrics}
    metadata = {
        "library_name": "transformers",
        "pipeline_tag": "audio-classification",
        "tags": ["valtiming", "emotional-validation", "spoken-dialogue", "paralinguistics"],
        "license": recipe.license,
        "base_model": _base_models(recipe, last),
    }
    template = jinja2.Template(
        Path(__file__).with_name("card.md.jinja").read_text(encoding="utf-8"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    text = template.render(
        metadata=yaml.safe_dump({key: value for key, value in metadata.items() if value}, sort_keys=False),
        config=config,
        model=store.MODEL_PLACEHOLDER,
        stand_in=_is_stand_in(config["label_meaning"], recipe.stage(last).data.label_column),
        branches=[_describe(branch) for branch in config["branches"]],
        base_models=metadata["base_model"],
        distilled=last == "distil",
        data=[(name, _CORPORA[recipe.stage(name).data.corpus], found["rows"]) for name, found in stages.items()],
        split_by=recipe.stage(last).data.split_by,
        titles=TITLES,
        scores={split: metrics[last][split] for split in ("validation", "test") if split in metrics[last]},
        seed=metrics[last]["seed"],
        license=metadata["license"],
        notes=recipe.card_notes,
    )
    write_text(folder / store.CARD_FILE, text)


def _is_stand_in(meaning: str, column: str) -> bool:
    """In doubt, figures are not called validation-timing accuracy."""
    timing = _TIMING_COLUMN.fullmatch(column) and (_TIMING_MEANING.search(meaning) or "validat" in column.lower())
    return not timing or bool(_OTHER_MEANING.search(meaning))


def _lineage(recipe: Recipe, name: str) -> list[str]:
    """The stages that this one's result learned from, and itself."""
    return [*(earlier for need in recipe.needs(name) for earlier in _lineage(recipe, need)), name]


def _base_models(recipe: Recipe, name: str) -> list[str]:
    """The Hub models that a stage's weights started from. One that was read from a local folder stays unnamed."""
    sources = [origin.backbone for origin in recipe.origins(name).values()] or [str(recipe.timing.init_from)]
    named = (source for source in sources if re.fullmatch(r"\w[\w.-]*/[\w.-]+", source) and not Path(source).exists())
    return list(dict.fromkeys(named))


def _describe(branch: Mapping[str, Any]) -> dict[str, Any]:
    encoder = branch["encoder"]
    pooling = {"mean": "mean", "mean_std": "mean and deviation"}[branch["pooling"]]
    layers = {False: "the last layer", True: "a learned mix of the layers", "concat": "each layer"}[branch["layer_mix"]]
    return {
        "name": branch["name"],
        "encoder": _ENCODERS[encoder["model_type"]],
        "layers": encoder.get("encoder_layers") or encoder.get("num_hidden_layers"),
        "width": encoder.get("d_model") or encoder.get("hidden_size"),
        "pooling": f"{pooling} of {layers}",
    }
