"""SRT and WebVTT, with speakers as meeting tools and WhisperX mark them."""

import html
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from valtiming.errors import ValTimingError
from valtiming.formats.tables import read_text
from valtiming.formats.transcripts.transcript import TranscriptSegment

_TIMING = re.compile(r"(?m)^[ \t]*[-\d:.,]+[ \t]*[-–—]+ ?>|^[^\n>]{0,30}--> *\d")
_VOICE = re.compile(r"<v(?:\.[^\s<>]+)?\s+([^<>]+)>")
_MARKUP = re.compile(r"</?[a-zA-Z\d][^<>]*>|\{\\[^{}]*\}")
_OPENING = r"(?:>>|-)?\s*"
_NAME_FORMS = (
    re.compile(_OPENING + r"\[?([^\[\]:：?!？！、。]{1,60}?)\]? ?(?::(?!\d|//)|：)\s*"),  # Aiko: and [Aiko]:
    re.compile(_OPENING + r"[\[(（【]([^\[\]()（）【】]{1,60})[\])）】]\s*(?=\S)"),  # [Aiko] and (Aiko)
)
_SOUND = re.compile(r"[\[(（][^\[\]()（）]*[\])）]|[♪\s]*")  # a cue that holds no speech


class _Cue(NamedTuple):
    start: float
    end: float
    text: str


def read_subtitles(path: Path, encoding: str) -> list[TranscriptSegment]:
    """A cue with no name, among cues that have one, goes on with the speaker before it."""
    cues = _cues(path, read_text(path, encoding))
    cues = [cue for cue in cues if _VOICE.search(cue.text) or not _SOUND.fullmatch(_plain(cue.text))] or cues
    voiced = any(_VOICE.search(cue.text) for cue in cues)
    form, names = (None, set()) if voiced else _naming([_plain(cue.text) for cue in cues])
    segments: list[TranscriptSegment] = []
    for cue in cues:
        speakers = [html.unescape(name).strip() for name in _VOICE.findall(cue.text)]
        text = _plain(cue.text)
        if form:
            marks = [found for at in re.finditer(r"(?m)^", text) if (found := form.match(text, at.start()))]
            marks = [found for found in marks if found[1].strip() in names]
            speakers = [found[1].strip() for found in marks]
            for found in reversed(marks):
                text = text[: found.start()] + text[found.end() :]
        if len(set(speakers)) > 1:
            raise ValTimingError(
                f"{path}: {' and '.join(dict.fromkeys(speakers))} share the cue at {cue.start:g} s, so nothing tells "
                "where the first stops; give each a cue"
            )
        speaker = speakers[0] if speakers else segments[-1].speaker if segments else None
        segments.append(TranscriptSegment(cue.start, cue.end, " ".join(text.split()), speaker))
    return segments


def _cues(path: Path, text: str) -> list[_Cue]:
    text = re.sub(r"[ \t]+$", "", re.sub(r"\r+\n?", "\n", text), flags=re.MULTILINE).lstrip()
    text = re.sub(r"(-->.*\n)\n+(?!\n|NOTE|(?:.+\n)?.*-->)", r"\1", text)  # an empty line between times and words
    try:
        cues = _webvtt(text) if text.startswith("WEBVTT") else _subrip(text)
    except Exception as error:  # neither library's errors share a base class
        raise ValTimingError(f"{path}: not subtitles, or damaged ({error})") from error
    # Both libraries pass over a cue that they cannot read, or add its words to the cue before.
    if stray := _stray_text(text):
        raise ValTimingError(f"{path}: no times stand above {stray[:60]!r}")
    expected = len(_TIMING.findall(text))
    if not expected and not text.startswith("WEBVTT"):
        raise ValTimingError(f"{path}: not subtitles: no line gives a cue's times")
    if len(cues) != expected:
        example = "00:00:01.000 --> 00:00:02.500" if text.startswith("WEBVTT") else "00:00:01,000 --> 00:00:02,500"
        raise ValTimingError(
            f"{path}: {len(cues)} cues were read, where {expected} lines seem to give times. Each cue needs a line "
            f"such as {example}, and a WebVTT file starts with WEBVTT"
        )
    for cue in cues:
        if cue.end < cue.start:
            raise ValTimingError(f"{path}: the cue at {cue.start:g} s ends before it starts")
    return cues


def _stray_text(text: str) -> str:
    """The first block that is no cue, header or comment. In SRT a cue's words may hold an empty line."""
    blocks = [block for block in re.split(r"\n\n+", text.strip()) if block and not _TIMING.search(block)]
    is_stray = r"(?!WEBVTT|NOTE|STYLE|REGION)" if text.startswith("WEBVTT") else r"\d+\n"
    return next((block for block in blocks if re.match(is_stray, block)), "")


def _webvtt(text: str) -> list[_Cue]:
    import webvtt

    return [
        _Cue(cue.start_time.in_milliseconds() / 1000, cue.end_time.in_milliseconds() / 1000, cue.raw_text)
        for cue in webvtt.from_string(text).captions
    ]


def _subrip(text: str) -> list[_Cue]:
    import pysubs2

    cues = pysubs2.SSAFile.from_string(text, format_="srt", keep_html_tags=True)
    return [_Cue(cue.start / 1000, cue.end / 1000, cue.text.replace(r"\N", "\n")) for cue in cues]


def _plain(text: str) -> str:
    return html.unescape(_MARKUP.sub("", text)).strip()


def _naming(texts: Sequence[str]) -> tuple[re.Pattern[str] | None, set[str]]:
    """How this file marks its speakers, and their names. "The thing is: ..." and "[laughs] ..." name nobody."""
    for form in _NAME_FORMS:
        found = [match[1].strip() if (match := form.match(text)) else "" for text in texts]
        counts = Counter(filter(None, found))
        if not all(found):
            counts = Counter({name: n for name, n in counts.items() if _like_a_name(name)})
        if counts and (2 * counts.total() >= len(texts) or (found[0] in counts and counts.total() > 1)):
            return form, set(counts)
    return None, set()


def _like_a_name(name: str) -> bool:
    words = name.split()
    return bool(re.search(r"\d", name)) or not (words[0].islower() or words[-1].islower())
