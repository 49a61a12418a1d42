"""Decisions under a visitor's threshold: as rows whose figures bear out the rule shown, and as a file."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import PurePosixPath

from valtiming.inference.decision import Decision
from valtiming.inference.output import FORMATS, render

_DIGITS = 3  # as `detect` prints
_TYPED_DIGITS = 6  # a threshold this short was chosen by someone, and is shown whole


@dataclass(frozen=True)
class Answer:
    decision: Decision
    figure: str  # the probability
    too_soon: bool  # it reaches the threshold, but falls within the gap after a validation


def explain(decisions: Sequence[Decision], threshold: float) -> tuple[str, list[Answer]]:
    """The threshold as it is shown, and the answers. A figure gains digits where rounding would move it across."""

    def reached(bar: float) -> list[bool]:
        return [decision.probability >= bar for decision in decisions]

    def answer(decision: Decision) -> Answer:
        enough = decision.probability >= threshold
        figure = _shortest(decision.probability, lambda rounded: (rounded >= float(shown)) == enough)
        return Answer(decision, figure, enough and not decision.validate)

    typed = round(threshold, _TYPED_DIGITS) == threshold
    shown = _shortest(
        threshold, lambda rounded: rounded == threshold if typed else reached(rounded) == reached(threshold)
    )
    return shown, list(map(answer, decisions))


def as_file(name: str, seconds: float, decisions: Sequence[Decision], format: str) -> dict[str, str]:
    """The name and text of what `valtiming detect` would write."""
    # An ELAN file holds the recording's full path, and ours is no business of the visitor's.
    text = render(f"/{name}" if format == "eaf" else name, decisions, format, seconds=seconds)
    mark = "\ufeff" if format == "csv" and not text.isascii() else ""  # for Excel
    return {"name": PurePosixPath(name).stem + FORMATS[format], "text": mark + text}


def _shortest(value: float, suits: Callable[[float], bool]) -> str:
    texts = (f"{value:.{digits}f}" for digits in count(_DIGITS))
    return next(text for text in texts if suits(float(text)) or float(text) == value)
