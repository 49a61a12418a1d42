"""The page's HTML. Each phrase is there in both languages, and the style sheet shows one."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import yaml
from markupsafe import Markup

from valtiming.space.prosody import Prosody

HERE = Path(__file__).parent
WORDS: dict[str, list[str]] = yaml.safe_load((HERE / "words.yaml").read_text(encoding="utf-8"))
LOUDNESS_RANGE = 50  # dB shown, down from the lane's loudest


def render(macro: str, *values: Any) -> str:
    """One macro of views.html.jinja."""
    return str(getattr(_macros(), macro)(*values))


def both(english: str, japanese: str) -> Markup:
    return Markup('<span class="vt-en">{}</span><span class="vt-ja">{}</span>').format(english, japanese)


def say(key: str, **values: object) -> Markup:
    return both(*(phrase.format(**values) for phrase in WORDS[key]))


@cache
def _macros() -> Any:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(HERE), autoescape=True)
    return environment.get_template(
        "views.html.jinja", globals={"say": say, "both": both, "words": WORDS, "curves": _curves, "ticks": _ticks}
    ).module


def _curves(prosody: Prosody) -> dict[str, Any]:
    """SVG paths, one unit wide a step and 100 high."""
    height = 48 * (prosody.peaks / max(prosody.peaks.max(), 1e-3)) + 1
    loudest = round(float(prosody.loudness.max()))
    level = np.clip((loudest - prosody.loudness) / LOUDNESS_RANGE, 0, 1)
    voiced = prosody.pitch[np.isfinite(prosody.pitch)]
    low, high = np.percentile(voiced, [3, 97]) * [0.85, 1.15] if len(voiced) else (80, 300)
    pitch = np.log(high / prosody.pitch) / np.log(high / low)
    pitch[(pitch < 0) | (pitch > 1)] = np.nan
    return {
        "steps": len(height),
        "wave": f"M{_points(50 - height)} {_points(50 + height, backwards=True)}Z",
        "loudness": f"M0,100 {_points(100 * level)} {len(level)},100Z",
        "pitch": _strokes(100 * pitch),
        "hertz": f"{low:.0f}–{high:.0f} Hz",
        "decibels": f"{loudest - LOUDNESS_RANGE}…{loudest} dB".replace("-", "−"),
    }


def _points(heights: np.ndarray, backwards: bool = False) -> str:
    points = [f"{step},{height:.0f}" for step, height in enumerate(heights.tolist())]
    return " ".join(reversed(points) if backwards else points)


def _strokes(heights: np.ndarray) -> str:
    """A line that breaks at NaN, and at leaps, which are the pitch tracker's octave errors."""
    joined = np.abs(np.diff(heights, prepend=np.nan)) < 30
    steps = np.flatnonzero(np.isfinite(heights)).tolist()
    return "".join(f"{'L' if joined[step] else 'M'}{step},{heights[step]:.0f}" for step in steps)


def _ticks(seconds: float) -> Sequence[tuple[float, str]]:
    """Each mark's share of the width, and its time."""
    step = 1 if seconds <= 10 else 5
    return [(mark / seconds, f"{mark // 60}:{mark % 60:02}") for mark in range(0, int(seconds * 0.97) + 1, step)]
