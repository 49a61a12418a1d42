"""A user's own utterance boundaries, for `valtiming detect --segments`."""

import math
import os
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

from valtiming.audio.decoding import AUDIO_SUFFIXES
from valtiming.audio.segments import Segment
from valtiming.audio.vad import DEFAULT_SILENCE
from valtiming.errors import ValTimingError
from valtiming.formats.annotations import is_annotation, read_tiers, split_choice
from valtiming.formats.tables import FilePath, column_key
from valtiming.formats.transcripts.reading import is_tool_output, read_rows, read_transcript
from valtiming.formats.transcripts.tiers import speech_tiers, spoken_in
from valtiming.formats.transcripts.transcript import TranscriptSegment, audible, check_seconds
from valtiming.formats.values import fold


def load_segments(
    path: FilePath, encoding: str = "utf-8", *, audio: FilePath | None = None, silence: float = DEFAULT_SILENCE
) -> list[Segment]:
    """Read a table, a transcript, RTTM, or a TextGrid, ELAN or Audacity file, in time order, with any words.

    "talk.eaf#A,B" chooses tiers or speakers. `audio` chooses one recording's rows from a file that names recordings.
    Single words are joined into utterances, which pauses of `silence` seconds part.
    """
    file, recording = split_choice(path)[0], Path(audio) if audio else None
    if is_annotation(path, encoding):
        segments = _from_tiers(path, encoding, recording, silence)
    elif is_tool_output(path, encoding):
        segments = read_transcript(path, encoding, silence)
    else:
        segments = audible(read_rows(file, encoding, silence, dialogue=False), file)
    segments = _of_recording(segments, file, recording)
    check_seconds([(piece.start, piece.end) for piece in segments], file, recording)
    names = _speakers(segments)
    found = {(piece.start, piece.end, piece.channel): piece for piece in segments}
    return [
        Segment(s.channel, s.start, s.end if s.end < math.inf else None, names.get(s.voice[0]), s.text or None)
        for s in sorted(found.values(), key=lambda s: (s.start, s.end, s.channel or 0))
    ]


def _speakers(segments: Sequence[TranscriptSegment]) -> dict[str, str]:
    """Each speaker's first spelling. A lone name tells nobody apart, and is as often a tier's title."""
    names = {piece.voice[0]: " ".join(piece.speaker.split()) for piece in reversed(segments) if piece.speaker}
    return names if len(names) > 1 else {}


def _from_tiers(path: FilePath, encoding: str, audio: Path | None, silence: float) -> list[TranscriptSegment]:
    file, chosen = split_choice(path)
    every = read_tiers(path, encoding, audio)
    tiers = speech_tiers(every)
    a_speaker_each = len({tier.participant for tier in tiers} - {None}) == len(tiers)
    if not chosen and len(tiers) > 1 and not a_speaker_each and any(tier.channel is None for tier in tiers):
        names = [tier.name for tier in tiers]
        raise ValTimingError(
            f"{file}: which of the tiers {', '.join(names)} hold the utterances? Choose by name, "
            f"as in '{file}#{names[0]}' or '{file}#{names[0]},{names[1]}'"
        )
    return [piece for tier in tiers for piece in spoken_in(tier, every, silence)]


def _of_recording(segments: Sequence[TranscriptSegment], file: Path, audio: Path | None) -> list[TranscriptSegment]:
    names = sorted({piece.recording for piece in segments if piece.recording})
    if not names or (len(names) == 1 and not audio):
        return list(segments)
    matches = _matching(names, file, audio) if audio else []
    if len(matches) == 1:
        return [piece for piece in segments if piece.recording == matches[0]]
    if len(names) > 1:
        cause = f"{len(matches)} of them match {audio}" if audio else "keep the rows of one"
        raise ValTimingError(f"{file}: it covers {len(names)} recordings; {cause}")
    raise ValTimingError(
        f"{file}: its segments are those of {names[0]}, not of {audio}; correct the name if it changed"
    )


def _matching(names: Sequence[str], file: Path, audio: Path) -> list[str]:
    """The names that fit best: by the file that they lead to, their path, their last part, and last their stem."""
    leads = {name: file.parent / name.replace("\\", "/") for name in names}
    here = {name for name in names if os.path.isfile(leads[name])}
    if same := [name for name in here if audio.is_file() and leads[name].samefile(audio)]:
        return same
    wanted = _parts(audio.absolute())
    if whole := [name for name in names if wanted[-len(_parts(name)) :] == _parts(name)]:
        return whole
    # A name that leads to a recording in another folder means that one, as in day1/audio.wav and day2/audio.wav.
    names = [name for name in names if name not in here or leads[name].parent.resolve() == audio.parent.resolve()]
    by_name = [name for name in names if wanted[-1:] == _parts(name)[-1:]]
    by_stem = [name for name in names if _stem(name) == _stem(audio.name)]
    # A diariser that was handed a converted copy names that. Its output is then known by its own name.
    renamed = file.suffix.lower() == ".rttm" and len(leads) == 1 and _stem(file.stem) == _stem(audio.name)
    return by_name or by_stem or names * renamed


def _parts(path: FilePath) -> tuple[str, ...]:
    return tuple(map(fold, PureWindowsPath(path).parts))


def _stem(name: str) -> str:
    path = PureWindowsPath(name)
    return column_key(path.stem if path.suffix.lower() in AUDIO_SUFFIXES else path.name)
