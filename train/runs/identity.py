"""The settings that a stage's result rests on, in a form that stays the same from release to release."""

import json
from pathlib import Path
from typing import Any

from valtiming.train.recipes.settings import STAGES, Recipe, Stage
from valtiming.train.recipes.trainer_keys import INCIDENTAL

Identity = dict[str, Any]

SETTINGS_FILE = "settings.json"

# Settings that the first release lacked. At its default each is left out, so that stored runs still match.
_ADDED = ("emotion_copies", "emotion_rates")


def identity_of(stage: Stage) -> Identity:
    fields = type(stage).model_fields
    unused = {name for name in _ADDED if name in fields and getattr(stage, name) == fields[name].default}
    settings = stage.model_dump(mode="json", exclude={"batch_seconds", *unused})
    if not (stage.data.limit or stage.data.sample):
        del settings["data"]["sample"]
    return _lasting(settings)


def first_identity_of(stage: Stage) -> Identity:
    """As the first release's `reproduce` took it: with every Trainer setting, and `sample` under the name `limit`."""
    settings = identity_of(stage) | {"trainer": stage.trainer}
    if stage.data.sample and not stage.data.limit:
        settings["data"]["limit"] = settings["data"].pop("sample")
    return settings


def differences(stored: Identity, new: Identity) -> list[str]:
    """What keeps a stage that was begun with `stored` from going on."""
    return _differences(_lasting(stored) | {"data": stored_data(stored)}, new)


def stored_data(stored: Identity) -> dict[str, Any]:
    """In the first release, which stored no `sample`, `limit` meant what `sample` means now."""
    data = stored["data"]
    return data if "sample" in data else data | {"sample": data["limit"], "limit": None}


def as_begun(recipe: Recipe, folder: Path) -> Recipe:
    """In a run that the first release began, `data.limit` keeps the meaning that it had there."""
    if not any(recipe.stage(name).data.limit for name in STAGES):
        return recipe
    files = (path for name in STAGES for path in folder.glob(f"**/{name}/{SETTINGS_FILE}"))
    begun = [json.loads(path.read_bytes())["data"] for path in files]
    limits = {data["limit"] for data in begun if "sample" not in data}
    recipe = recipe.model_copy(deep=True)
    for data in (recipe.stage(name).data for name in STAGES):
        if data.limit in limits and not data.sample:
            data.sample, data.limit = data.limit, None
    return recipe


def _lasting(settings: Identity) -> Identity:
    return settings | {"trainer": {key: value for key, value in settings["trainer"].items() if key not in INCIDENTAL}}


def _differences(old: Any, new: Any, prefix: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [line for key in {**old, **new} for line in _differences(old.get(key), new.get(key), f"{prefix}{key}.")]
    if old == new:
        return []
    return [f"{prefix[8:-1]} has changed" if prefix.startswith("digests.") else f"{prefix[:-1]} was {old}, not {new}"]
