"""Hear, from the voice and any words, when a listener should answer with emotional validation."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from valtiming.errors import ValTimingError

if TYPE_CHECKING:
    from valtiming.audio.segments import Segment
    from valtiming.inference.decision import Decision
    from valtiming.inference.detector import Detector, load

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # ONNX Runtime reads it on import, and would report its use

__all__ = ["Decision", "Detector", "Segment", "ValTimingError", "load"]

_HOMES = {
    "Decision": "inference.decision",
    "Detector": "inference.detector",
    "Segment": "audio.segments",
    "load": "inference.detector",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that a command starts at once."""
    if name not in _HOMES:
        raise AttributeError(f"module 'valtiming' has no attribute {name!r}")
    return getattr(import_module(f"valtiming.{_HOMES[name]}"), name)
