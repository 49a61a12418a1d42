"""Transcripts, the recordings that they belong to, and their speakers where they name none."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from valtiming.audio.decoding import AUDIO_SUFFIXES, probe
from valtiming.data_builders.drafting.replies import Utterance
from valtiming.data_builders.drafting.voices import Turns, channel_turns
from valtiming.data_builders.paths import AudioFinder, settled
from valtiming.data_builders.schema import Corpus
from valtiming.errors import ValTimingError
from valtiming.formats.annotations import ANNOTATION_SUFFIXES, TOOL_SUFFIXES, split_choice
from valtiming.formats.transcripts.reading import read_transcript
from valtiming.formats.transcripts.transcript import TranscriptSegment, audible, check_seconds, joined
from valtiming.formats.values import fold

TOUCHING = 0.1  # seconds: cues and intervals this close divide a sentence, and are no pause in it

_CAPITAL = re.compile(r"\W*[A-ZÀ-Þ]")

Versions = Mapping[Path, list[TranscriptSegment]]  # what each of a recording's transcripts says


def by_recording(path: Path, encoding: str, silence: float) -> dict[Path, list[TranscriptSegment]]:
    """What the transcript says of each recording."""
    file = split_choice(path)[0]
    segments = read_transcript(path, encoding, silence)
    find_audio = AudioFinder(file.parent)
    one_recording = len({piece.recording for piece in segments}) == 1
    beside = _beside(file, find_audio, one_side=len({piece.voice for piece in segments}) == 1)

    @cache
    def place(name: str | None, speaker: str | None) -> Path:
        if name and file.suffix.lower() != ".rttm":
            return settled(find_audio(name))
        audio = _recording(name, find_audio) if name else None
        if not audio and one_recording:
            audio = beside or (_side(file, speaker, find_audio) if speaker else None)
        # Failing all that, the name that the recording should have.
        return settled(audio or find_audio(f"{file.stem if one_recording else name}.wav"))

    by_audio = defaultdict(list)
    for piece in segments:
        by_audio[place(piece.recording, piece.speaker)].append(piece)
    return by_audio


def utterances_of(audio: Path, versions: Versions, silence: float, found: Corpus) -> list[Utterance]:
    """A recording's utterances, from its one transcript or its one for each speaker, and its RTTM."""
    diarised = {path: segments for path, segments in versions.items() if _suffix(path) == ".rttm"}
    worded = _distinct({path: segments for path, segments in versions.items() if path not in diarised}, found)
    turns = [turn for segments in diarised.values() for turn in segments] if len(diarised) == 1 else []
    by_file: dict[Path, list[Utterance]] = {}
    for path, segments in (worded or diarised).items():
        segments = _inside(audio, segments, path, found)
        if not any(piece.speaker or piece.channel is not None for piece in segments):
            stems = {split_choice(other)[0].stem for other in worded}
            heard = turns or (channel_turns(audio, silence) if len(stems) == 1 and os.path.isfile(audio) else [])
            segments = _with_speakers(segments, heard, path, found)
        elif worded and diarised:
            found.note("transcripts whose own speakers were taken, and not the RTTM's", str(path))
        if _suffix(path) in TOOL_SUFFIXES:
            segments = joined(segments, TOUCHING, lambda piece, _: not piece.ends_sentence)
        elif _suffix(path) in ANNOTATION_SUFFIXES:  # a person drew these, and a capital marks a new start
            segments = joined(
                segments, TOUCHING, lambda piece, then: not piece.ends_sentence and not _CAPITAL.match(then.text)
            )
        by_file[path] = []
        for piece in segments:
            if piece.speaker or piece.channel is not None:
                by_file[path].append(as_utterance(audio, piece))
            else:
                found.note("segments with no speaker, left out", f"{path} at {piece.start:g} s")
    parties = [party for utterances in by_file.values() for party in {u.party for u in utterances}]
    if len(parties) > len(set(parties)) or (len(parties) > 2 and len(by_file) > 1):
        raise ValTimingError(f"{audio}: {' and '.join(map(str, by_file))} both transcribe it; name one of them")
    return [utterance for utterances in by_file.values() for utterance in utterances]


def as_utterance(audio: Path, segment: TranscriptSegment) -> Utterance:
    who = segment.speaker, segment.channel, segment.pair
    return Utterance(audio, segment.start, segment.end, segment.text, *who, segment.backchannel)


def dialogue_stem(file: Path) -> str:
    """ "visit3_doctor.TextGrid" -> "visit3": the name that one side's file shares with the other's."""
    return re.sub(r"[-_. ][^-_. ]+$", "", file.stem)


def side_name(file: Path) -> str:
    """ "visit3_doctor.TextGrid" -> "doctor"."""
    return file.stem.removeprefix(dialogue_stem(file))[1:]


def _suffix(path: Path) -> str:
    return split_choice(path)[0].suffix.lower()


def _recording(stem: str, find_audio: AudioFinder) -> Path | None:
    names = [stem] * stem.lower().endswith(AUDIO_SUFFIXES) + [stem + suffix for suffix in AUDIO_SUFFIXES]
    return next((Path(path) for path in map(find_audio, names) if os.path.isfile(path)), None)


def _beside(transcript: Path, find_audio: AudioFinder, one_side: bool) -> Path | None:
    """talk.wav, for talk.srt, talk.wav.json or talk.en.vtt; or for talk_A.srt, if that holds one speaker."""
    stems = [transcript.stem, Path(transcript.stem).stem, *[dialogue_stem(transcript)] * one_side]
    return next(filter(None, (_recording(stem, find_audio) for stem in stems)), None)


def _side(transcript: Path, speaker: str, find_audio: AudioFinder) -> Path | None:
    """talk_A.wav, for what A says in talk.srt."""
    return next(filter(None, (_recording(f"{transcript.stem}{mark}{speaker}", find_audio) for mark in "_- .")), None)


def _distinct(versions: Versions, found: Corpus) -> Versions:
    """Whisper saves one transcript in several formats. Of those that agree word for word, the richest is read."""

    def rank(path: Path) -> tuple[bool, int]:
        order = TOOL_SUFFIXES.index(_suffix(path)) if _suffix(path) in TOOL_SUFFIXES else len(TOOL_SUFFIXES)
        return not any(piece.speaker for piece in versions[path]), order

    kept: dict[tuple, Path] = {}
    for path in sorted(versions, key=rank):
        letters = re.sub(r"\W", "", fold("".join(piece.text for piece in versions[path])))
        first = kept.setdefault((split_choice(path)[0].stem, letters), path)
        # Two that both name speakers may differ in those names alone, if the user has corrected one.
        if first != path and (rank(path)[0] or _names(versions[path]) == _names(versions[first])):
            found.note("transcripts that repeat another's words, ignored", str(path))
        elif first != path:
            kept[path, letters] = path
    return {path: versions[path] for path in sorted(kept.values())}


def _names(segments: Sequence[TranscriptSegment]) -> set[str]:
    return {piece.voice[0] for piece in segments} - {""}


def _inside(audio: Path, segments: list[TranscriptSegment], path: Path, found: Corpus) -> list[TranscriptSegment]:
    """Transcribers run a little past a recording's end. A transcript that goes on without it is another's."""
    check_seconds([(piece.start, piece.end) for piece in segments], path, audio)
    if not os.path.isfile(audio):
        if any(piece.end == math.inf for piece in segments):
            raise ValTimingError(f"{path}: the last segment has no end, and {audio} is missing")
        return segments
    seconds = probe(audio).seconds
    if (late := [piece for piece in segments if piece.start >= seconds]) and (len(late) > 1 or late == segments):
        raise ValTimingError(f"{path}: speech starts at {late[0].start:g} s, but {audio} lasts {seconds:.2f} s")
    if late:
        found.note("segments past their recording's end, left out", f"{path} at {late[0].start:g} s")

    def cut(piece: TranscriptSegment) -> TranscriptSegment:
        return replace(piece, end=min(piece.end, seconds), words=tuple(map(cut, piece.words)))

    return [cut(piece) for piece in segments if piece.start < seconds]


def _with_speakers(
    segments: list[TranscriptSegment], turns: Sequence[TranscriptSegment], path: Path, found: Corpus
) -> list[TranscriptSegment]:
    """From `turns`; with none, the file must be one side of a dialogue, and is named for its speaker."""
    file = split_choice(path)[0]
    if not turns:
        if not side_name(file):
            raise ValTimingError(
                f"{file}: it has one speaker, or names none, so nobody replies. A transcript needs a 'speaker' or a "
                f"'channel' column, a tier for each speaker, or a diariser's {file.stem}.rttm beside it"
            )
        return [replace(piece, speaker=side_name(file)) for piece in segments]
    speaking = Turns(turns)
    named = []
    for piece in segments:
        if speaking.is_mixed(piece):
            what = "segments that hold both speakers, given to one (word timestamps would divide them)"
            found.note(what, f"{path} at {piece.start:g} s")
        named += speaking.share_out(piece) or [piece]
    return audible(named, file)
