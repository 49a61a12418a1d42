"""A run's folder: who may write to it, where each stage's result goes, and whether a stage there can be reused."""

import json
import platform
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from valtiming.errors import ValTimingError
from valtiming.files import write_json, write_text
from valtiming.train.engine import checkpoints
from valtiming.train.recipes.settings import STAGES, Recipe

_LOCK = ".valtiming-run"
_PACKAGES = ("valtiming", "torch", "transformers", "accelerate", "datasets", "peft", "numpy")


def check_free(path: Path) -> None:
    if path.exists() and not (path / _LOCK).exists() and (not path.is_dir() or any(path.iterdir())):
        raise ValTimingError(f"{path} holds something other than a training run; choose another output folder")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    check_free(path)
    path.mkdir(parents=True, exist_ok=True)
    (path / _LOCK).touch()
    try:
        lock = FileLock(path / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise ValTimingError(f"{path}: another training run is using this folder") from error
    with lock:
        yield


class RunFolder:
    def __init__(self, path: Path, recipe: Recipe) -> None:
        self.path, self._recipe = path, recipe

    def result(self, name: str) -> Path:
        """Stages 1 and 2 leave an encoder. `model` is the last stage's; a distilled run keeps its `teacher`."""
        if name in STAGES[:2]:
            return self.path / name / "encoder"
        distilled = self._recipe.distil.enabled or (self.path / "distil").exists()
        return self.path / ("teacher" if name == "timing" and distilled else "model")

    def metrics(self, name: str) -> dict[str, Any] | None:
        """Written last: a stage that has them is finished."""
        path = self.path / name / "metrics.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def all_metrics(self) -> dict[str, Any]:
        return {name: metrics for name in STAGES if (metrics := self.metrics(name))}

    def check(self, name: str, identity: dict[str, Any]) -> None:
        """Refuse to go on from work that was done with other settings or data."""
        if self._has_work(name):
            changed = _differences(json.loads((self.path / name / "settings.json").read_bytes()), identity)
            if changed:
                raise ValTimingError(
                    f"{self.path / name} was trained with other settings: {'; '.join(changed[:5])}. "
                    "Choose another output folder, or delete that one to train the stage again"
                )

    def record(self) -> None:
        write_text(
            self.path / "recipe.yaml", yaml.safe_dump(self._recipe.model_dump(), sort_keys=False, allow_unicode=True)
        )
        model, teacher = self.path / "model", self.result("timing")
        if self.metrics("timing") and not self.metrics("distil") and model.exists() and not teacher.exists():
            model.rename(teacher)  # distillation has been added to a finished run
        for partial in [*self.path.glob(".partial-*"), *self.path.glob("*/.partial-*")]:
            shutil.rmtree(partial)

    def begin(self, name: str, identity: dict[str, Any]) -> None:
        if not self._has_work(name):
            shutil.rmtree(self.path / name, ignore_errors=True)
            write_json(self.path / name / "settings.json", identity)

    def _has_work(self, name: str) -> bool:
        return bool(self.metrics(name) or checkpoints.latest(self.path / name / "checkpoints"))


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{package: version(package) for package in _PACKAGES}}


def _differences(old: Any, new: Any, prefix: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [line for key in {**old, **new} for line in _differences(old.get(key), new.get(key), f"{prefix}{key}.")]
    if old == new:
        return []
    return [f"{prefix[8:-1]} has changed" if prefix.startswith("digests.") else f"{prefix[:-1]} was {old}, not {new}"]
