"""Hear, from the voice alone, when a listener should answer with emotional validation."""

from typing import TYPE_CHECKING, Any

from valtiming.decision import Decision, Segment
from valtiming.errors import ValTimingError

if TYPE_CHECKING:
    from valtiming.detector import Detector, load

__all__ = ["Decision", "Detector", "Segment", "ValTimingError", "load"]


def __getattr__(name: str) -> Any:
    """Import the detector on first use, so that commands without one start at once."""
    if name in ("Detector", "load"):
        from valtiming import detector

        return getattr(detector, name)
    raise AttributeError(f"module 'valtiming' has no attribute {name!r}")
