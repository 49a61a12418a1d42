"""A trained model's Hub card, filled from its own run. It names no local path, speaker or transcript."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2
import yaml

from valtiming.data_builders.answers.makers import count_makers, makers_text
from valtiming.files import write_text
from valtiming.inference import store
from valtiming.train.data.corpora import Splits
from valtiming.train.evaluation.metrics import TITLES
from valtiming.train.evaluation.report.wording import report, score_cell
from valtiming.train.evaluation.summary import Summary
from valtiming.train.recipes.settings import Recipe
from valtiming.train.runs.card import lineage
from valtiming.train.runs.held_out import voices_note

_CORPORA = {"folder": "a corpus of the author's choice", "meld_st": "MELD-ST", "jvnv": "JVNV", "tesc": "TESC"}
_TIMING_COLUMN = re.compile(r"label|timing(.label)?|.*validat.*", re.IGNORECASE)
_TIMING_MEANING = re.compile("validation|should validate|バリデーション", re.IGNORECASE)
_OTHER_MEANING = re.compile(r"stand.?in|proxy|\bnot\b|代用|代替", re.IGNORECASE)


def write_card(
    folder: Path,
    recipe: Recipe,
    metrics: Mapping[str, Mapping[str, Any]],
    rows: Splits,
    summaries: Mapping[str, Summary],
) -> None:
    """Write `folder`'s README.md.

    `metrics` holds each finished stage's metrics.json, by the stage's name. `rows` are the last stage's, and
    `summaries` what is said of each split that it scored.
    """
    config = store.read_config(folder)
    last = "distil" if "distil" in metrics and folder.name != "teacher" else "timing"
    stages = {name: metrics[name] for name in lineage.stages_behind(recipe, last) if name in metrics}
    base_models = lineage.base_models(recipe, last)
    split, summary = list(summaries.items())[-1]
    text_branches = [branch.get("modality") == "text" for branch in config["branches"]]
    voice, words = not all(text_branches), any(text_branches)
    metadata = {
        "library_name": "transformers",
        "pipeline_tag": "audio-classification" if voice else "text-classification",
        "tags": ["valtiming", "emotional-validation", *(["spoken-dialogue", "paralinguistics"] if voice else [])],
        "license": recipe.license,
        "base_model": list(base_models),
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
        branches=lineage.describe_branches(config, recipe, last),
        base_models=base_models,
        inherited=lineage.inherited_licence(recipe, last),
        distilled=last == "distil" and bool(recipe.distil.teacher or recipe.needs(last)),
        emotion_head=metrics[last].get("emotion_head"),
        data=[(name, _CORPORA[recipe.stage(name).data.corpus], found["rows"]) for name, found in stages.items()],
        makers={name: makers_text(count_makers(part)) for name, part in rows.items()},
        voices=voices_note(folder, rows, split),
        split=split,
        results=report({split: summary}, "markdown"),
        validation={TITLES[key]: score_cell(summaries["validation"], key) for key in ("macro_f1", "roc_auc")},
        voice=voice,
        words=words,
        typed={name: (sum(not row.audio for row in part), len(part)) for name, part in rows.items()},
        seed=metrics[last]["seed"],
        license=metadata["license"],
        notes=recipe.card_notes,
    )
    write_text(folder / store.CARD_FILE, text)


def _is_stand_in(meaning: str, column: str) -> bool:
    """In doubt, figures are not called validation-timing accuracy."""
    timing = _TIMING_COLUMN.fullmatch(column) and (_TIMING_MEANING.search(meaning) or "validat" in column.lower())
    return not timing or bool(_OTHER_MEANING.search(meaning))
