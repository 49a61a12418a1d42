"""Finding the checkpoint to resume from. Checkpoints hold only the weights that training changes."""

import shutil
from pathlib import Path
from typing import Any

from transformers import TrainerState

WEIGHTS = "model.safetensors"


def latest(folder: Path) -> tuple[Path, Any] | None:
    """The newest whole checkpoint, and its state."""
    whole = [(path, state) for path in folder.glob("checkpoint-*") if (state := _state(path))]
    return max(whole, key=lambda found: found[1].global_step, default=None)


def discard_partial(folder: Path) -> None:
    for path in folder.glob("checkpoint-*"):
        if _state(path) is None:
            shutil.rmtree(path)


def _state(checkpoint: Path) -> Any:
    """The Trainer writes its state last, so a checkpoint whose state can be read is whole."""
    try:
        return TrainerState.load_from_json(checkpoint / "trainer_state.json")
    except (OSError, ValueError):
        return None
