"""Reading a recipe: a YAML file, the recipes that it extends, and `key=value` overrides."""

import os
import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from pydantic import ValidationError

from valtiming.errors import ValTimingError
from valtiming.train.recipes import settings
from valtiming.train.recipes.migration import migrate_recipe
from valtiming.train.recipes.settings import STAGES, Recipe

RECIPES = Path(__file__).parent

# Given at the top level, these apply to every stage; the compact model's encoder and clips are its own.
_SHARED = {"data": STAGES, "trainer": STAGES, "encoder": STAGES[:3], "clips": ("emotion", "timing")}
_PATHS = ("dir", "unlabelled", "extra", "backbone", "source", "init_from", "teacher", "rooms", "noises")
_TEXTS = (*_PATHS, "cache_dir", "extends", "label_column", "label_meaning", "card_notes")  # never numbers or booleans


def load_recipe(name_or_path: str | Path, overrides: Sequence[str] = ()) -> Recipe:
    for override in overrides:
        if "=" not in override:
            raise ValTimingError(f"an override must be key=value, not {override!r}")
    try:
        layers = [*_layers(str(name_or_path), Path(), ()), _overridden(overrides)]
        merged = OmegaConf.merge(Recipe().model_dump(), *(part for layer in layers for part in _spread(layer)))
        recipe = Recipe.model_validate(OmegaConf.to_container(merged, resolve=True))
    except ValidationError as error:
        problems = dict.fromkeys(map(_explain, error.errors()))
        raise ValTimingError(f"recipe {name_or_path}: " + "; ".join(problems)) from error
    except (yaml.YAMLError, OmegaConfBaseException, UnicodeDecodeError, TypeError) as error:
        raise ValTimingError(f"recipe {name_or_path}: {' '.join(str(error).split())}") from error
    _refuse_idle_settings(recipe, layers[-1], str(name_or_path))
    return recipe


def _refuse_idle_settings(recipe: Recipe, overrides: Any, name: str) -> None:
    """A setting for the one of the last two stages that does not run is meant for the other."""
    for idle, other in (("distil", "timing"), ("timing", "distil")):
        given = list(overrides.get(idle) or ())
        if given and "enabled" not in given and recipe.stage(other).enabled and not recipe.stage(idle).enabled:
            meant = f"use {other}.{given[0]}, or " * (given[0] in type(recipe.stage(other)).model_fields)
            raise ValTimingError(
                f"recipe {name} runs no {idle} stage, so {idle}.{given[0]} would do nothing; "
                f"{meant}add {idle}.enabled=true"
            )


def suggestion(key: str, known: Sequence[str]) -> str:
    return "".join(f" (did you mean {match}?)" for match in get_close_matches(key, known, n=1))


def _overridden(overrides: Sequence[str]) -> Any:
    """A path or a text is taken as typed, unless it names no file and is null, a list, a mapping or quoted."""
    layer = OmegaConf.create()
    for key, _, text in (override.partition("=") for override in overrides):
        name = key.rpartition(".")[2]
        if name in _TEXTS and (os.path.exists(text) or not re.fullmatch(r"""|null|\[.*\]|{.*}|'.*'|".*\"""", text)):
            value = text
        else:
            parsed: Any = OmegaConf.to_container(OmegaConf.from_dotlist([f"value={text}"]))
            value = _as_written(parsed["value"], yaml.load(text, yaml.BaseLoader), name)
        OmegaConf.update(layer, key, value)
    return layer


def _as_written(parsed: Any, written: Any, key: str = "") -> Any:
    """YAML reads 010 as 8 and no as false. `written` is the same YAML with every value left as text."""
    if isinstance(parsed, dict) and isinstance(written, dict):
        return {name: _as_written(value, written.get(name), name) for name, value in parsed.items()}
    return written if key in _TEXTS and parsed is not None and written is not None else parsed


def _layers(name: str, beside: Path, children: tuple[Path, ...]) -> list[Any]:
    """A recipe's ancestors, then itself."""
    shipped = sorted(path.stem for path in RECIPES.glob("*.yaml"))
    path = (RECIPES / f"{name}.yaml" if name in shipped else beside / name).resolve()
    if not path.is_file():
        raise ValTimingError(f"no recipe {name}: give a YAML file, or one of {', '.join(shipped)}")
    if path in children:
        raise ValTimingError(f"{path}: the recipe extends itself")
    layer: Any = OmegaConf.load(path)
    if not OmegaConf.is_dict(layer):
        raise ValTimingError(f"{path}: a recipe must be a mapping of settings")
    layer = _as_written(OmegaConf.to_container(layer), yaml.load(path.read_bytes(), yaml.BaseLoader))
    parent = layer.pop("extends", None)
    own = map(OmegaConf.create, migrate_recipe(layer, parent))
    return [*(_layers(str(parent), path.parent, (*children, path)) if parent else []), *own]


def _spread(layer: Any) -> list[Any]:
    """Copy a layer's shared sections into the stages. What the same layer says of one stage comes after, and wins."""
    own: Any = OmegaConf.to_container(layer)
    shared = [{stage: {key: own[key]}} for key, stages in _SHARED.items() if key in own for stage in stages]
    return [*shared, {key: value for key, value in own.items() if key not in _SHARED}]


def _explain(error: Any) -> str:
    path = [str(part) for part in error["loc"]]
    if error["type"] != "extra_forbidden":
        return ": ".join(filter(None, [".".join(path), error["msg"].removeprefix("Value error, ")]))
    if len(path) > 2 and path[1] in _SHARED:  # the same mistake, once for each stage
        path = path[1:]
    sections = [
        kind for kind in vars(settings).values() if isinstance(kind, type) and issubclass(kind, settings.Settings)
    ]
    known = {*_SHARED, *(name for section in sections for name in section.model_fields)} - {path[-1]}
    return f"unknown setting {'.'.join(path)}{suggestion(path[-1], sorted(known))}"


def absolute_paths(recipe: Recipe) -> Recipe:
    """So that the recorded recipe means the same from any working directory."""

    def resolved(names: Iterable[str]) -> list[str]:
        return [str(path.resolve()) if (path := Path(name).expanduser()).exists() else name for name in names]

    recipe = recipe.model_copy(deep=True)
    sections: list[Any] = [
        recipe.timing,
        recipe.timing.text_encoder,
        recipe.distil,
        *recipe.timing.used_branches.values(),
    ]
    for stage in (recipe.emotion, recipe.paralinguistic, recipe.timing, recipe.distil):
        sections += [stage.data, stage.encoder, getattr(stage, "augment", None)]
    for section in sections:
        for key in _PATHS:
            if value := getattr(section, key, None):
                setattr(section, key, resolved(value) if isinstance(value, list) else resolved([value])[0])
    return recipe
