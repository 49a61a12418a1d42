"""Finding the two-party dialogues in recordings and transcripts."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from valtiming.audio.decoding import probe
from valtiming.data_builders.corpus import raise_problems
from valtiming.data_builders.drafting.inputs import Inputs
from valtiming.data_builders.drafting.replies import Utterance
from valtiming.data_builders.drafting.transcripts import (
    as_utterance,
    by_recording,
    dialogue_stem,
    side_name,
    utterances_of,
)
from valtiming.data_builders.drafting.voices import channel_turns, side_turns, take_turns, with_channels
from valtiming.data_builders.folder import collecting
from valtiming.data_builders.paths import OTHER_FORM, one_form
from valtiming.data_builders.schema import Corpus
from valtiming.data_builders.speakers import Speakers, check_voices, warn_unused
from valtiming.errors import ValTimingError
from valtiming.formats.transcripts.transcript import TranscriptSegment
from valtiming.formats.values import fold

_NUMBERED = re.compile(r"(?:speaker|spk)[ _]?\d+")  # as a diariser counts them, afresh in each file

Dialogue = list[Utterance]
Transcribe = Callable[[Path, Sequence[Utterance]], list[Utterance]]


def find_dialogues(
    inputs: Inputs,
    found: Corpus,
    *,
    encoding: str = "utf-8",
    silence: float = 0.3,
    speakers: Speakers | None = None,
) -> Iterator[Dialogue]:
    """The two-party dialogues in recordings and transcripts. Each must fit the rows of `speakers`.

    Faulty transcripts are refused before any work is done. A recording that cannot be used is only recorded in
    `found`, so that the others are still drafted. Utterances that no transcript gave have no words yet.
    """
    transcripts, recordings = inputs.transcripts, inputs.recordings
    versions: dict[Path, dict[Path, list[TranscriptSegment]]] = defaultdict(dict)
    for transcript in transcripts:
        with collecting(found):
            if not (by_audio := by_recording(transcript, encoding, silence)):
                found.note("transcripts that hold no speech", str(transcript))
            for audio, segments in by_audio.items():
                versions[audio][transcript] = segments
    bare = one_form([audio for audio in recordings if audio not in versions], found)
    transcribed = _transcribed(versions, bare, silence, found)
    raise_problems(found.problems, limit=None)
    warn_unused(speakers or {}, [*versions, *recordings])

    spellings: dict[str, str] = {}
    for dialogue in chain(transcribed, _heard(bare, transcribed, silence, found)):
        with collecting(found):
            dialogue = with_channels(_one_spelling(dialogue, spellings))
            check_voices(speakers or {}, {(u.audio, u.channel, u.speaker) for u in dialogue})
            yield dialogue


def _transcribed(
    versions: dict[Path, dict[Path, list[TranscriptSegment]]], bare: list[Path], silence: float, found: Corpus
) -> list[Dialogue]:
    """A recording of one party is one side of a dialogue, whose other side has a name like its own."""
    groups: dict[tuple[Path, bool], Dialogue] = defaultdict(list)
    for audio in versions:
        with collecting(found):
            utterances = utterances_of(audio, versions[audio], silence, found)
            whole = len({utterance.party for utterance in utterances}) > 1
            groups[audio if whole else _shared_name(audio), whole] += utterances
    dialogues = []
    for (name, whole), dialogue in groups.items():
        with collecting(found):
            sides = sorted({utterance.audio for utterance in dialogue})
            others = [audio for audio in bare if side_name(audio) and _shared_name(audio) == name]
            if not whole and len(sides) == len(others) == 1 and os.path.isfile(sides[0]):  # only one has a transcript
                dialogue += [u for u in _from_sides([*sides, *others], silence) if u.audio in others]
            elif len(sides) == 2 and len({u.party for u in dialogue}) == 1 and _NUMBERED.fullmatch(dialogue[0].party):
                dialogue = [replace(utterance, speaker=side_name(utterance.audio)) for utterance in dialogue]
            dialogues.append(_checked(name, dialogue))
    wholes = {name.with_suffix("") for name, whole in groups if whole}
    found.problems += (
        f"{name}: the whole recording and its sides each have a transcript; name the one or the others"
        for name, whole in groups
        if not whole and name in wholes
    )
    # Those with their words come first, since the others may find no Whisper.
    return sorted(dialogues, key=lambda dialogue: bool(_wordless(dialogue)))


def _heard(recordings: list[Path], transcribed: list[Dialogue], silence: float, found: Corpus) -> Iterator[Dialogue]:
    """The dialogues of recordings with no transcript. A talk that is saved as video, mix and sides counts once."""
    used = {utterance.audio for dialogue in transcribed for utterance in dialogue}
    done = set(map(_name, transcribed))
    groups: dict[Path, list[Path]] = defaultdict(list)
    for audio in recordings:
        if audio not in used:
            groups[_shared_name(audio) if side_name(audio) else audio].append(audio)
    for name, group in sorted(groups.items(), key=lambda item: -len(item[1][0].stem)):  # sides before their mix
        alone = []
        for audio in group:
            with collecting(found):
                if audio.with_suffix("") in done:
                    found.note(OTHER_FORM, str(audio))
                elif turns := channel_turns(audio, silence):
                    yield [as_utterance(audio, turn) for turn in turns]
                elif name in done and not side_name(audio).isdigit():
                    found.note(OTHER_FORM, str(audio))
                else:
                    alone.append(audio)
        if len(alone) == 2 and name not in done:
            with collecting(found):
                yield _checked(name, _from_sides(alone, silence))
                done.add(name)
        else:
            found.problems += (
                f"{audio}: no transcript, and not two channels with a speaker on each, so nothing tells who replies. "
                f"Put a diariser's {audio.stem}.rttm beside it, or a transcript with speakers such as {audio.stem}.vtt"
                for audio in alone
            )


def _name(dialogue: Dialogue) -> Path:
    audio = dialogue[0].audio
    return _shared_name(audio) if any(other.audio != audio for other in dialogue) else audio.with_suffix("")


def _shared_name(audio: Path) -> Path:
    return audio.parent / dialogue_stem(audio)


def _from_sides(sides: Sequence[Path], silence: float) -> Dialogue:
    lengths = [probe(side).seconds for side in sides]
    return [
        Utterance(side, turn.start, min(turn.end, seconds), "", side_name(side))
        for side, seconds, turns in zip(sides, lengths, side_turns(sides, silence), strict=True)
        for turn in turns
        if turn.start < seconds
    ]


def _checked(name: Path, dialogue: Dialogue) -> Dialogue:
    parties = sorted({utterance.party: utterance.speaker or utterance.party for utterance in dialogue}.values())
    if len(parties) != 2:
        hint = (
            f"Choose two after the transcript's name, as in '{name.stem}.rttm#{parties[0]},{parties[1]}'"
            if len(parties) > 2
            else "Nobody replies. Files of one speaker each go by names such as talk1_A and talk1_B. A transcript "
            "that names no speakers needs a diariser's RTTM beside it"
        )
        raise ValTimingError(
            f"{name}: expected two speakers, and the transcript has {len(parties)} ({', '.join(parties)}). {hint}"
        )
    if len(sides := sorted({utterance.audio for utterance in dialogue})) > 1:
        lengths = [probe(side).seconds for side in sides if os.path.isfile(side)] or [0]
        numbered, unequal = all(map(str.isdigit, parties)), max(lengths) - min(lengths) > 1
        if numbered and unequal:  # talk_01 and talk_02
            raise _not_sides(sides, "their lengths differ")
        if not take_turns(dialogue, doubted=numbered or unequal):
            raise _not_sides(sides, "they do not take turns")
    return dialogue


def _not_sides(sides: Sequence[Path], cause: str) -> ValTimingError:
    return ValTimingError(
        f"{' and '.join(map(str, sides))} are named like the two sides of one dialogue, but {cause}. If each holds "
        "both speakers, put a diariser's RTTM or a transcript with speakers beside it"
    )


def _one_spelling(dialogue: Dialogue, spellings: dict[str, str]) -> Dialogue:
    """Aiko, AIKO and Ａｉｋｏ are one person, who keeps the spelling that came first."""
    return [replace(u, speaker=spellings.setdefault(fold(u.speaker), u.speaker)) if u.speaker else u for u in dialogue]


def _wordless(dialogue: Dialogue) -> set[Path]:
    return {utterance.audio for utterance in dialogue} - {utterance.audio for utterance in dialogue if utterance.text}


def with_words(dialogue: Dialogue, transcribe: Transcribe, found: Corpus) -> Dialogue:
    """Each of its recordings that has no words at all is transcribed."""
    wordless, written = _wordless(dialogue), []
    for audio in sorted({utterance.audio for utterance in dialogue}):
        own = [utterance for utterance in dialogue if utterance.audio == audio]
        if not os.path.isfile(audio):
            if audio in wordless:
                raise ValTimingError(f"{audio}: missing, and its transcript has times but no words")
            found.note("recordings that are missing, which training will need", str(audio))
        written += transcribe(audio, own) if audio in wordless else own
    return written
