"""A run's folder: who may write to it, where each stage's result goes, and whether a stage there can be reused."""

import json
import os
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
from valtiming.train.engine.trainer import last_checkpoint
from valtiming.train.recipes.migration import migrate_checkpoints, read_settings
from valtiming.train.recipes.settings import SETTINGS_FILE, STAGES, Recipe

Identity = dict[str, Any]  # a stage's settings and seed, and digests of its data and of what it starts from

_LOCK = ".valtiming-run"
_WRITTEN = ".written.json"  # each result's files as training left them
_LENDER = "borrowed-stages.txt"  # the way to another run, whose stages 1 and 2 this one uses
_PACKAGES = ("valtiming", "torch", "transformers", "accelerate", "datasets", "peft", "numpy")


def check_free(path: Path) -> None:
    if path.exists() and not (path / _LOCK).exists() and (not path.is_dir() or any(path.iterdir())):
        raise ValTimingError(f"{path} holds something other than a training run; choose another output folder")


def claim(path: Path) -> None:
    check_free(path)
    path.mkdir(parents=True, exist_ok=True)
    (path / _LOCK).touch()


def lend(lender: Path, borrower: Path) -> None:
    """By a note and not by links, which take special rights on Windows."""
    write_text(borrower / _LENDER, Path(os.path.relpath(lender, borrower)).as_posix() + "\n")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    claim(path)
    try:
        lock = FileLock(path / ".lock").acquire(blocking=False)
    except Timeout as error:
        raise ValTimingError(f"{path}: another training run is using this folder") from error
    with lock:
        yield


class RunFolder:
    def __init__(self, path: Path, recipe: Recipe) -> None:
        self.path, self._recipe = path, recipe
        self.outdated: set[str] = set()  # stages that `--overwrite` will train again

    def result(self, name: str) -> Path:
        """Stages 1 and 2 leave an encoder. `model` is the last stage's; a distilled run keeps its `teacher`."""
        if name in STAGES[:2]:
            return self._home(name) / "encoder"
        distilled = self._recipe.distil.enabled or (self.path / "distil").exists()
        return self.path / ("teacher" if name == "timing" and distilled else "model")

    def metrics(self, name: str) -> dict[str, Any] | None:
        """Written last: a stage that has them is finished."""
        path = self._home(name) / "metrics.json"
        return json.loads(path.read_bytes()) if path.exists() else None

    def all_metrics(self) -> dict[str, Any]:
        return {name: metrics for name in STAGES if (metrics := self.metrics(name))}

    def check(self, name: str, identity: Identity, trains: bool = True) -> Identity:
        """Refuse to go on from other settings or data, or to lose an edited model. Returns the identity to go on with.

        Without `trains`, the stage is only read, so not even `--overwrite` can mend it.
        """
        home, result = self._home(name), self._present(name)
        if name == "timing" and not (self._recipe.distil.enabled or self._has_work(name)) and self._has_work("distil"):
            name, home = "distil", self._home("distil")  # its model is where this stage's would go
        settings, stored = read_settings(home / SETTINGS_FILE) if self._has_work(name) else (None, {})
        begun = settings and settings.identity() | {key: stored[key] for key in ("seed", "digests")}
        if begun and (changed := _differences(begun, identity)):
            problem = f"{home} was trained with other settings: {'; '.join(changed[:5])}"
            advice = f"Choose another output folder, give {home.parent / 'recipe.yaml'} as the recipe to go on, or "
        elif result and self.metrics(name) and not any(result.glob("model*.safetensors")):
            problem, advice = f"the weights in {result} are gone", "Put them back, or "
        elif result and not self.metrics(name) and not self._untouched(name, result):
            if not self._recipe.overwrite:
                raise ValTimingError(f"{result} exists, and may have been edited; move it away, or add --overwrite")
            return stored or identity
        else:
            return stored or identity
        if not (self._recipe.overwrite and trains):
            raise ValTimingError(f"{problem}. {advice}train the {name} stage again with --overwrite")
        self.outdated.add(name)
        return identity

    def may_replace(self, name: str) -> bool:
        return self._recipe.overwrite or self._untouched(name, self.result(name))

    def note_written(self, name: str, result: Path) -> None:
        write_json(self.path / _WRITTEN, self._written() | {name: _stamps(result)})

    def record(self) -> None:
        write_text(
            self.path / "recipe.yaml", yaml.safe_dump(self._recipe.model_dump(), sort_keys=False, allow_unicode=True)
        )
        if self._becoming_teacher():
            (self.path / "model").rename(self.result("timing"))
        for stale in [*self.path.glob(".partial-*"), *self.path.glob("*/.partial-*")]:
            shutil.rmtree(stale)
        for name in self.outdated:
            shutil.rmtree(self.path / name, ignore_errors=True)

    def begin(self, name: str, identity: Identity) -> None:
        if not self._has_work(name):
            shutil.rmtree(self.path / name, ignore_errors=True)
            write_json(self.path / name / SETTINGS_FILE, identity)
        migrate_checkpoints(self.path / name)

    def _home(self, name: str) -> Path:
        if name in STAGES[:2] and not (self.path / name).exists() and (self.path / _LENDER).exists():
            lent = self.path / (self.path / _LENDER).read_text(encoding="utf-8").strip() / name
            if (lent / "metrics.json").exists():
                return lent.resolve()
        return self.path / name

    def _has_work(self, name: str) -> bool:
        return bool(self.metrics(name) or last_checkpoint(self.path / name / "checkpoints"))

    def _becoming_teacher(self) -> bool:
        """Whether distillation has been added to a finished run, whose model `record` then moves."""
        moves = (self.path / "model").exists() and not self.result("timing").exists()
        return moves and bool(self.metrics("timing")) and not self.metrics("distil")

    def _present(self, name: str) -> Path | None:
        """Where a stage's result is before `record`."""
        if name in STAGES[2:] and self._becoming_teacher():
            return self.path / "model" if name == "timing" else None
        return self.result(name)

    def _written(self) -> dict[str, Any]:
        return json.loads((self.path / _WRITTEN).read_bytes()) if (self.path / _WRITTEN).exists() else {}

    def _untouched(self, name: str, result: Path) -> bool:
        return _stamps(result) in ({}, self._written().get(name))


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{package: version(package) for package in _PACKAGES}}


def _differences(old: Any, new: Any, prefix: str = "") -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [line for key in {**old, **new} for line in _differences(old.get(key), new.get(key), f"{prefix}{key}.")]
    if old == new:
        return []
    return [f"{prefix[8:-1]} has changed" if prefix.startswith("digests.") else f"{prefix[:-1]} was {old}, not {new}"]


def _stamps(folder: Path) -> dict[str, list[int]]:
    files = {path.relative_to(folder).as_posix(): path.lstat() for path in folder.rglob("*")}
    return {name: [status.st_size, status.st_mtime_ns] for name, status in files.items()}
