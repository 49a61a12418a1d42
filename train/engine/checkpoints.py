"""Finding the checkpoint to resume from. Checkpoints hold only the weights that training changes."""

import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from transformers import TrainerState

WEIGHTS = "model.safetensors"


def latest(folder: Path) -> tuple[Path, Any] | None:
    """The newest whole checkpoint, and its state."""
    whole = [(path, state) for path in folder.glob("checkpoint-*") if (state := _state(path))]
    return max(whole, key=lambda found: found[1].global_step, default=None)


def to_resume(folder: Path) -> tuple[Path, Any] | None:
    """`latest`, once what a killed run may have left half written is gone."""
    for path in folder.glob("checkpoint-*"):
        if _state(path) is None:
            shutil.rmtree(path)
    for path in folder.glob("checkpoint-*/rng_state_*.pth"):  # other processes write these, and no step needs them
        path.unlink()
    return latest(folder)


def discard(folder: Path) -> None:
    """Remove the checkpoints, but nothing that a logger has written beside them."""
    for path in folder.glob("checkpoint-*"):
        shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        folder.rmdir()


def _state(checkpoint: Path) -> Any:
    """The Trainer writes its state last, so a checkpoint whose state can be read is whole."""
    try:
        return TrainerState.load_from_json(checkpoint / "trainer_state.json")
    except (OSError, ValueError):
        return None
