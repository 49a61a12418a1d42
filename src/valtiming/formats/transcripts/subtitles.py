"""SRT and WebVTT, with speakers as meeting tools and WhisperX mark them."""

import html
import re
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from valtiming.errors import ValTimingError
from valtiming.formats.tables import read_text
from valtiming.formats.transcripts.transcript import TranscriptSegment
from valtiming.formats.values import fold

_TIMING = re.compile(r"(?m)^[ \t]*[-\d:.,]+[ \t]*[-–—]+ ?>|^[^\n>]{0,30}--> *\d")
_VOICE = re.compile(r"<v(?:\.[^\s<>]+)?\s+([^<>]+)>")
_MARKUP = re.compile(r"<r[tp]\b[^<>]*>[^<]*|</?[a-zA-Z\d][^<>]*>|\{\\[^{}]*\}")  # with a ruby's reading
_STAMP = re.compile(r"(\d+):(\d\d?):(\d\d?)([.,])(\d{1,3})\b")
_ASIDE = r"[\[(（][^\[\]()（）]*[\])）]"  # such as [sighs]
_ASIDES = rf"(?:{_ASIDE}|[♪\s])*?"
_OPENING = rf"(?:>>|-)?{_ASIDES}"
_COLON = r"\[?({name})\]?{after}[:：]\s*"  # Aiko: and [Aiko]:
_BRACKETS = r"[\[(（【]({name})[\])）】]\s*(?=\S)"  # [Aiko] and (Aiko)
_ANY_NAME = {
    _COLON: r"(?![(（♪\s])[^\[\]:：?!？！、。\n]{1,60}(?!(?<=\d):\d|://)",  # but not "at 3:30", or a link
    _BRACKETS: r"(?!\s)[^\[\]()（）【】]{1,60}",
}
_SOUND = re.compile(_ASIDES)  # text that holds no speech


class _Cue(NamedTuple):
    start: float
    end: float
    text: str


def read_subtitles(path: Path, encoding: str) -> list[TranscriptSegment]:
    """A cue with no name, among cues that have one, goes on with the speaker before it."""
    cues = _unrolled(_cues(path, read_text(path, encoding)))
    cues = [cue for cue in cues if _VOICE.search(cue.text) or not _SOUND.fullmatch(_plain(cue.text))] or cues
    voiced = any(_VOICE.search(cue.text) for cue in cues)
    mark = None if voiced else _speaker_mark([_plain(cue.text) for cue in cues])
    segments: list[TranscriptSegment] = []
    for cue in cues:
        before = segments[-1].speaker if segments else None
        speakers, text = [html.unescape(name).strip() for name in _VOICE.findall(cue.text)], _plain(cue.text)
        if mark:
            unnamed, *parts = mark.split(text)
            speakers, text = parts[::2], " ".join([unnamed, *parts[1::2]])
            if before and not _SOUND.fullmatch(unnamed):
                speakers.insert(0, before)
        if len(set(map(fold, speakers))) > 1:
            raise ValTimingError(
                f"{path}: {' and '.join(dict.fromkeys(speakers))} share the cue at {cue.start:g} s, so nothing tells "
                "where the first stops; give each a cue"
            )
        segments.append(TranscriptSegment(cue.start, cue.end, " ".join(text.split()), next(iter(speakers), before)))
    return segments


def _cues(path: Path, text: str) -> list[_Cue]:
    text = re.sub(r"[ \t]+$", "", re.sub(r"\r*\n|\r", "\n", text), flags=re.MULTILINE).lstrip()
    text = re.sub(r"(-->.*\n)\n+(?!\n|NOTE|(?:.+\n)?.*-->)", r"\1", text)  # an empty line between times and words
    text = _padded(text)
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


def _padded(text: str) -> str:
    """Older Teams files pad no field of a time, so that 0:0:7.90 is 7 s and 90 ms."""
    stamps = [stamp for line in text.splitlines() if "-->" in line for stamp in _STAMP.findall(line)]
    if all(len(minutes) == len(seconds) == 2 for _, minutes, seconds, _, _ in stamps):
        return text
    counted = any(len(stamp[-1]) == 3 for stamp in stamps)  # with none that long, they are plain decimals
    form = "{:0>2}:{:0>2}:{:0>2}{}" + ("{:0>3}" if counted else "{:0<3}")
    return re.sub(r"(?m)^.*-->.*", lambda line: _STAMP.sub(lambda at: form.format(*at.groups()), line[0]), text)


def _unrolled(cues: list[_Cue]) -> list[_Cue]:
    """Automatic and live captions scroll: most cues start with the last lines of the cue before."""
    lines = [[line for line in cue.text.splitlines() if _plain(line)] for cue in cues]
    shown = [list(map(_plain, own)) for own in lines]
    repeats = [0] + [
        max(count for count in range(len(now) + 1) if now[:count] == before[len(before) - count :])
        for before, now in pairwise(shown)
    ]
    scrolls = any(0 < count < len(own) for count, own in zip(repeats, lines, strict=False))
    if not scrolls or 2 * sum(map(bool, repeats)) < len(cues):
        return cues
    news = zip(cues, lines, repeats, strict=True)
    return [cue._replace(text="\n".join(own[count:])) for cue, own, count in news if own[count:]]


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


def _speaker_mark(texts: Sequence[str]) -> re.Pattern[str] | None:
    """Finds any of this file's speakers, marked in its own way, at the start of a line or a sentence."""
    counts, form = max(((_names(texts, form), form) for form in _ANY_NAME), key=lambda found: found[0].total())
    if not counts:
        return None
    name = "|".join(map(re.escape, sorted(counts, key=len, reverse=True)))
    return re.compile(rf"(?im)(?:^|(?<=[.?!。？！])){_OPENING}{form.format(name=name, after=_ASIDES)}")


def _names(texts: Sequence[str], form: str) -> Counter[str]:
    """How many cues each name opens. "The thing is: ..." and "[laughs] ..." name nobody."""
    opening = re.compile(_OPENING + form.format(name=_ANY_NAME[form], after=" ?"))
    found = [match[1].strip() if (match := opening.match(text)) else "" for text in texts]
    bare = {name: re.sub(_ASIDE, "", name).strip() for name in found}  # "Ben (laughing)" is Ben, if there is a Ben
    found = [bare[name] if bare[name] in bare else name for name in found]
    counts = Counter(filter(None, found))
    names, always = set(filter(_like_a_name, counts)), all(found)
    if form == _COLON:  # a name in lower case needs two of three signs: it comes again, is short, or is expected
        expected = always or (len(names) < 2 and 2 * counts.total() > len(texts))
        names |= {name for name, count in counts.items() if (count > 1) + (len(name.split()) <= 2) + expected >= 2}
    if form == _COLON or len(names) > 1 or not always:
        counts = Counter({name: counts[name] for name in names})
    usual = 2 * counts.total() >= len(texts) or (found[0] in counts and counts.total() > 1)
    return counts if usual else Counter()


def _like_a_name(name: str) -> bool:
    words = re.sub(_ASIDE, "", name).split() or [name]
    return bool(re.search(r"\d", name)) or not (words[0].islower() or words[-1].islower())
