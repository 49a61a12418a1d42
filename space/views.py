"""The page's HTML. Each phrase is there in both languages, and the style sheet shows one."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import yaml
from markdown_it import MarkdownIt
from markupsafe import Markup

from valtiming.inference.store import CARD_FILE
from valtiming.space.analysis import Notice
from valtiming.space.prosody import Prosody
from valtiming.space.transcripts import glosses

HERE = Path(__file__).parent
_PHRASES = yaml.safe_load((HERE / "words.yaml").read_text(encoding="utf-8"))
DAMAGE: dict[str, str] = _PHRASES.pop("damage")
WORDS: dict[str, dict[str, list[str]]] = _PHRASES
FORMAT_NAMES = {
    "csv": "CSV",
    "jsonl": "JSON Lines",
    "textgrid": "Praat TextGrid",
    "eaf": "ELAN",
    "audacity": "Audacity",
    "table": "TXT",
}
LOUDNESS_RANGE = 50  # dB shown, down from the lane's loudest


def render(macro: str, *values: Any) -> str:
    """One macro of views.html.jinja."""
    return str(getattr(_environment().get_template("views.html.jinja").module, macro)(*values))


def render_page(**values: Any) -> str:
    return _environment().get_template("page.html.jinja").render(**values)


def render_card(folder: Path | None) -> str | None:
    """A model's card, if it has one. Its own HTML stays text and its images links, so that it loads nothing."""
    if folder is None or not (folder / CARD_FILE).is_file():
        return None
    text = re.sub(r"\A---\n.*?\n---\n", "", (folder / CARD_FILE).read_text("utf-8", "replace"), flags=re.DOTALL)
    return render("card", Markup(MarkdownIt("js-default").disable("image").render(text)))


def both(english: str, japanese: str) -> Markup:
    return Markup('<span class="vt-en">{}</span><span class="vt-ja">{}</span>').format(english, japanese)


def say(key: str, group: str = "page", **values: object) -> Markup:
    return both(*(phrase.format(**values) for phrase in WORDS[group][key]))


def remark(notice: Notice) -> Markup:
    """In the reader's own English, and in Japanese where words.yaml has it."""
    if notice.kind not in DAMAGE:
        return both(notice.english, notice.english)
    track = notice.values.get("track")
    subject = f"音声トラック{track}" if track else "音声"
    return both(notice.english, DAMAGE[notice.kind].format(subject=subject, **notice.values))


def clock(seconds: float) -> str:
    """A place in the audio, as a player writes it: 1:05.3."""
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes}:{tenths / 10:04.1f}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(loader=jinja2.FileSystemLoader(HERE), autoescape=True)
    environment.globals.update(say=say, both=both, remark=remark, clock=clock, curves=_curves, ticks=_ticks)
    environment.globals.update(words=WORDS, formats=FORMAT_NAMES, glosses=glosses())
    return environment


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


def _ticks(seconds: float, most: int) -> Sequence[tuple[float, str]]:
    """Up to `most` marks at round times: each one's share of the width, and its time."""
    step = next((step for step in (1, 5, 10, 30, 60, 120, 300, 600) if seconds / step <= most), 1800)
    marks = range(0, int(max(seconds - step / 2, 0)) + 1, step)  # the last one needs room for its label
    return [(mark / seconds, clock(mark).removesuffix(".0")) for mark in marks]
