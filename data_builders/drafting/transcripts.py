"""Two-party transcripts, from tables and annotation files, and the recordings that they belong to."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from valtiming.audio.decoding import AUDIO_SUFFIXES, probe, read_blocks
from valtiming.audio.samples import SAMPLE_RATE
from valtiming.data_builders.corpus import raise_problems
from valtiming.data_builders.drafting.replies import Utterance
from valtiming.data_builders.folder import collecting
from valtiming.data_builders.paths import AudioFinder
from valtiming.data_builders.schema import Corpus
from valtiming.errors import ValTimingError
from valtiming.formats.annotations import is_annotation, read_tiers, split_choice
from valtiming.formats.tables import read_table
from valtiming.formats.values import parse_channel, parse_span

FRAME = SAMPLE_RATE // 10  # samples over which a channel's loudness is measured
MIN_CONTRAST = 4.0  # the balance between channels must shift by this factor (6 dB) from one speaker to the other

_NOBODY = re.compile(r"|speaker|words?|tier ?1?", re.IGNORECASE)  # tier names that leave it to the file's name


def read_transcript(path: Path, encoding: str, silence: float) -> list[Utterance]:
    """Words with times of their own are joined into utterances, which pauses of `silence` seconds part."""
    file, chosen = split_choice(path)
    if is_annotation(path, encoding):
        tiers = [tier for tier in read_tiers(path, encoding) if not tier.dependent]
        if len(tiers) > 2 and not chosen:
            names = [tier.name for tier in tiers]
            raise ValTimingError(
                f"{file}: which two of the tiers {', '.join(names)} are the speakers? "
                f"Choose by name, as in '{file}#{names[0]},{names[1]}'"
            )
        audio = _recording(file, one_side=len(tiers) == 1)
        utterances = []
        for tier in tiers:
            speaker = tier.speaker or (tier.name if tier.channel is None else None)
            if len(tiers) == 1 and tier.channel is None and _NOBODY.fullmatch(tier.speaker or ""):
                speaker = file.stem.removeprefix(dialogue_stem(file))[1:] or speaker
            said = [Utterance(audio, i.start, i.end, i.text, speaker, tier.channel) for i in tier.intervals]
            utterances += _join_words(said, silence) if re.search(r"words?\b", tier.name, re.I) else said
        return utterances

    table = read_table(file, encoding)
    start, end, text = map(table.need, ("start", "end", "text"))
    speaker, channel, name, pair = (table.find(key) or "" for key in ("speaker", "channel", "file_name", "pair"))
    if not speaker and not channel:
        raise ValTimingError(f"{file}: a transcript needs a 'speaker' or a 'channel' column, to tell who replies")
    audio = _recording(file, one_side=len({(row.get(speaker), row.get(channel)) for row in table.rows}) == 1)
    find_audio = AudioFinder(file.parent)
    found = Corpus()
    utterances = []
    for source, row in table:
        with collecting(found, source):
            if text == "word" and row[start] == row[end] != "":  # aligners give some words no length
                continue
            span, number = parse_span(row[start], row[end]), parse_channel(row.get(channel, ""))
            if not span or (not row.get(speaker) and number is None) or (name and not row[name]):
                raise ValTimingError("a transcript's row needs its recording, its times, and a speaker or a channel")
            recording = Path(find_audio(row[name])) if name else audio
            utterances.append(
                Utterance(recording, *span, row[text], row.get(speaker) or None, number, row.get(pair) or None)
            )
    raise_problems(found.problems)
    return _join_words(utterances, silence) if text == "word" else utterances


def dialogue_stem(file: Path) -> str:
    """ "visit3_doctor.TextGrid" -> "visit3": the name that one side's file shares with the other's."""
    return re.sub(r"[-_. ][^-_. ]+$", "", file.stem)


def _recording(transcript: Path, one_side: bool) -> Path:
    """The audio beside a transcript; failing that, the name that it should have."""
    find_audio = AudioFinder(transcript.parent)
    stems = [transcript.stem, dialogue_stem(transcript)][: 1 + one_side]
    candidates = (Path(find_audio(stem + suffix)) for stem in stems for suffix in AUDIO_SUFFIXES)
    return next(filter(Path.is_file, candidates), Path(find_audio(transcript.stem + ".wav")))


def _join_words(words: Sequence[Utterance], silence: float) -> list[Utterance]:
    joined: dict[tuple, list[Utterance]] = defaultdict(list)
    for word in sorted(words, key=lambda word: word.start):
        said = joined[word.audio, word.party]
        if said and word.start - said[-1].end < silence:
            said[-1] = replace(said[-1], end=max(word.end, said[-1].end), text=f"{said[-1].text} {word.text}")
        else:
            said.append(word)
    return [utterance for said in joined.values() for utterance in said]


def with_channels(dialogue: Sequence[Utterance]) -> list[Utterance]:
    """Where a transcript names no channels, give each speaker the one that grows louder when they talk."""
    audio = dialogue[0].audio
    if any(u.channel is not None or u.audio != audio for u in dialogue) or not audio.is_file():
        return list(dialogue)
    if probe(audio).channels != 2:
        return list(dialogue)
    frames = (block[:, : block.shape[1] // FRAME * FRAME].reshape(2, -1, FRAME) for block in read_blocks(audio))
    energy = np.concatenate([np.square(block).mean(2) for block in frames], axis=1)
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.full(2, 1e-9))
    for u in dialogue:
        totals[u.party] += energy[:, int(u.start * SAMPLE_RATE / FRAME) : int(u.end * SAMPLE_RATE / FRAME) + 1].sum(1)
    (lower, _), (higher, on_the_left) = sorted((left / right, party) for party, (left, right) in totals.items())
    if higher < MIN_CONTRAST * lower:  # ordinary stereo
        return list(dialogue)
    return [replace(u, channel=int(u.party != on_the_left)) for u in dialogue]
