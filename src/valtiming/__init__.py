"""Hear, from the voice alone, when a listener should answer with emotional validation."""

from valtiming.decision import Decision
from valtiming.errors import ValTimingError

__all__ = ["Decision", "ValTimingError"]
