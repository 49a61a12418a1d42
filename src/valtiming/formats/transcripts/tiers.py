"""The speech in a TextGrid, ELAN or Audacity file, among its phones, pauses, ids and translations."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from valtiming.errors import ValTimingError
from valtiming.formats.tiers import Tier
from valtiming.formats.transcripts.transcript import PAUSE_MARKS, TranscriptSegment, from_words, joined
from valtiming.formats.values import fold


def _kind(names: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![a-z])(?:{names})(?![a-z])", re.IGNORECASE)


_WORDS = _kind("words?|ort(?:-mau)?")
_PHONES = _kind("phones?|phonemes?|phon|syllables?|kan(?:-mau)?|(?<!ort-)mau")
_TEXT = _kind("tx|txt|text|transcript(?:ion)?|orth(?:ography)?|utterances?")
_NOBODY = re.compile(r"|speaker|tier ?1?", re.IGNORECASE)
_ID = re.compile(r"|[!-~]*\d[!-~]*")
_MARK = re.compile(r"(?:no[nt]? )?[!-~]*(?: \([01]\.\d+.*\))?")  # `detect` writes "validate (0.830, sadness)"
_MOST_MARKS = 3


def speech_tiers(tiers: Sequence[Tier]) -> list[Tier]:
    """Those that say when someone speaks. An aligner's speaker is named as their participant."""
    tiers = [tier for tier in tiers if not tier.parent]
    if not any(_WORDS.search(tier.name) for tier in tiers):
        return tiers
    return [
        replace(tier, participant=_speaker(tier)) if _WORDS.search(tier.name) else tier
        for tier in tiers
        if _WORDS.search(tier.name) or not _PHONES.search(tier.name)
    ]


def segments_in(tier: Tier, silence: float) -> list[TranscriptSegment]:
    """Words are joined into utterances, and pause marks left out."""
    segments = [
        TranscriptSegment(interval.start, interval.end, interval.text, _speaker(tier), tier.channel)
        for interval in tier.intervals
        if fold(interval.text) not in PAUSE_MARKS
    ]
    return from_words(segments, silence) if _WORDS.search(tier.name) else segments


def spoken_in(tier: Tier, tiers: Sequence[Tier], silence: float) -> list[TranscriptSegment]:
    """A tier's segments, with text only if it is speech. A tier may as well hold labels, ids or a mark on each."""
    children = _word_tiers(tier, tiers)
    words = {(i.start, i.end): i.text for i in children[0].intervals} if len(children) == 1 else {}
    segments = [replace(s, text=words.get((s.start, s.end), s.text)) for s in segments_in(tier, silence)]
    texts = [segment.text for segment in segments]
    marks = all(map(_MARK.fullmatch, texts)) or len(set(texts)) <= min(_MOST_MARKS, len(texts) / 2)
    return [replace(segment, text="") for segment in segments] if marks else segments


def read_speakers_tiers(path: Path, tiers: Sequence[Tier], chosen: bool, silence: float) -> list[TranscriptSegment]:
    """A tier a speaker. Unless they were `chosen`, there may be two at most."""
    speaking = speech_tiers(tiers)
    if len(speaking) > 2 and not chosen:
        names = [tier.name for tier in speaking]
        first, second, *_ = sorted(speaking, key=lambda tier: (not tier.participant, -len(tier.intervals)))
        raise ValTimingError(
            f"{path}: which two of the tiers {', '.join(names)} are the speakers? "
            f"Choose by name, as in '{path}#{first.name},{second.name}'"
        )
    segments = []
    for tier in speaking:
        pieces = segments_in(_with_words(path, tier, tiers), silence)
        name = _speaker(tier)
        if len(speaking) > 1 and tier.channel is None:
            name = name or tier.name
        elif _NOBODY.fullmatch(name or ""):
            name = None
        # ELAN's subdivisions of one annotation all have its times.
        segments += joined((replace(piece, speaker=name) for piece in pieces), -1e-3)
    if len(speaking) > 1 and len({piece.voice for piece in segments}) == 1:
        names = [tier.name for tier in speaking]
        raise ValTimingError(
            f"{path}: {' and '.join(names)} are one speaker's tiers; choose one, as in '{path}#{names[0]}'"
        )
    return segments


def _word_tiers(tier: Tier, tiers: Sequence[Tier]) -> list[Tier]:
    """ELAN's field templates keep ids on a parent tier, and the words on one of its children."""
    children = [child for child in tiers if child.parent == tier.name]
    if not children or not all(_ID.fullmatch(interval.text) for interval in tier.intervals):
        return []
    for candidates in ([c for c in children if _TEXT.search(c.name)], [c for c in children if _WORDS.search(c.name)]):
        children = candidates or children
    return children


def _with_words(path: Path, tier: Tier, tiers: Sequence[Tier]) -> Tier:
    if not (children := _word_tiers(tier, tiers)):
        return tier
    if len(children) > 1:
        names = [child.name for child in children]
        raise ValTimingError(
            f"{path}: which of the tiers {', '.join(names)} holds the words of {tier.name}? "
            f"Choose one for each speaker, as in '{path}#{names[0]},...'"
        )
    return replace(children[0], name=children[0].name if tier.channel is None else tier.name)


def _speaker(tier: Tier) -> str | None:
    """From "Aiko", "Aiko - words" or "tx@Aiko"."""
    return tier.participant or Tier(_WORDS.sub("", tier.name.rpartition("@")[2]), []).speaker
