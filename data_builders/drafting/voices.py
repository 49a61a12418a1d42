"""Who speaks when, heard from channels or from a file for each speaker, and whose words that makes a transcript's."""

import os
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, groupby, zip_longest
from pathlib import Path

import numpy as np

from valtiming.audio.channels import route
from valtiming.audio.decoding import probe, read_blocks
from valtiming.audio.samples import SAMPLE_RATE, Samples
from valtiming.audio.utterances import Cutter, find_utterances
from valtiming.data_builders.drafting.replies import Utterance
from valtiming.formats.transcripts.transcript import TranscriptSegment, part_of

FRAME = SAMPLE_RATE // 10  # samples over which a channel's loudness is measured
MIN_CONTRAST = 4.0  # the balance between channels must shift by this factor (6 dB) from one speaker to the other
QUIET_SIDE = 0.35  # who speaks for less of the time may be a listener, whose remarks do fall inside the other's turns
CHANCE_OVERLAP = 0.75  # of what unrelated recordings would have
COPY_OVERLAP = 0.8  # of all the speech
STRAY_WORDS = 2
REACH = 1.0  # seconds from a turn within which words that miss every turn still belong to it


def channel_turns(audio: Path, silence: float) -> list[TranscriptSegment]:
    """The utterances of a recording that has a speaker on each of two channels; of any other, none."""
    segments = find_utterances(audio, "auto", silence) if probe(audio).channels > 1 else []
    if len({segment.channel for segment in segments}) != 2:
        return []
    return [
        TranscriptSegment(segment.start or 0.0, segment.end or 0.0, "", channel=segment.channel) for segment in segments
    ]


def side_turns(sides: Sequence[Path], silence: float) -> list[list[TranscriptSegment]]:
    """Each side's utterances. They are heard together, as channels, so that one voice is not found in both."""

    def blocks() -> Iterator[Samples]:
        for parts in zip_longest(*map(read_blocks, sides), fillvalue=np.empty((1, 0), np.float32)):
            length = max(part.shape[1] for part in parts)
            yield np.stack([np.pad(part.mean(axis=0), (0, length - part.shape[1])) for part in parts])

    turns: list[list[TranscriptSegment]] = [[] for _ in sides]
    for side, (start, end) in Cutter(route(blocks(), "separate"), silence).cut(blocks()):
        turns[side].append(TranscriptSegment(start / SAMPLE_RATE, end / SAMPLE_RATE, ""))
    return turns


def take_turns(dialogue: Sequence[Utterance], doubted: bool) -> bool:
    """Whether two recordings can be the sides of one dialogue. Two copies of a whole one always speak together.

    Unrelated ones overlap as much as chance has it. So may lively talk, so that counts only against `doubted` sides.
    """
    sides = sorted({utterance.audio for utterance in dialogue})
    steps = 10_000
    shared = min(max(u.end for u in dialogue if u.audio == side) for side in sides)
    speaking = np.zeros((len(sides), steps), bool)
    for u in dialogue:
        speaking[sides.index(u.audio), round(u.start / shared * steps) : round(u.end / shared * steps)] = True
    shares, both = speaking.mean(axis=1), speaking.all(axis=0).mean()
    by_chance = shares.min() >= QUIET_SIDE and both >= CHANCE_OVERLAP * shares.prod()
    return bool(both < COPY_OVERLAP * speaking.any(axis=0).mean() and not (doubted and by_chance))


class Turns:
    """Gives words to whoever was speaking at the time."""

    def __init__(self, turns: Sequence[TranscriptSegment]) -> None:
        self._turns = sorted(turns, key=lambda turn: turn.start)
        self._reached = list(accumulate((turn.end for turn in self._turns), max))

    def share_out(self, segment: TranscriptSegment) -> list[TranscriptSegment]:
        """Word by word where the words have times, and otherwise whole. Each part ends when its speaker does."""
        if segment.words:
            words = _by_sentence([found for word in segment.words if (found := self._named(word))])
            runs = [list(run) for _, run in groupby(words, lambda word: word.voice)]
            return [self._trimmed(replace(part_of(segment, run), channel=run[0].channel)) for run in runs]
        return [self._trimmed(named)] if (named := self._named(segment)) else []

    def is_mixed(self, segment: TranscriptSegment) -> bool:
        """Whether a second speaker holds a quarter of a segment that cannot be divided."""
        *_, second, first = [0.0, 0.0, *sorted(self._shares(segment).values())]
        return not segment.words and second > first / 3

    def _trimmed(self, segment: TranscriptSegment) -> TranscriptSegment:
        own = [turn for turn in self._near(segment, 0) if turn.voice == segment.voice] or [segment]
        return replace(
            segment, start=max(segment.start, own[0].start), end=min(segment.end, max(turn.end for turn in own))
        )

    def _named(self, segment: TranscriptSegment) -> TranscriptSegment | None:
        near = self._near(segment, REACH)
        shares = self._shares(segment)
        if not near:
            return None
        # Where both speak throughout a word, it is likelier the longer turn's.
        turn = max(
            near, key=lambda t: (round(shares.get(t.voice, 0), 3), min(_overlap(t, segment), 0), t.end - t.start)
        )
        return replace(segment, speaker=turn.speaker, channel=turn.channel)

    def _shares(self, segment: TranscriptSegment) -> dict[tuple, float]:
        shares: dict[tuple, float] = defaultdict(float)
        for turn in self._near(segment, 0):
            shares[turn.voice] += _overlap(turn, segment)
        return shares

    def _near(self, segment: TranscriptSegment, reach: float) -> list[TranscriptSegment]:
        first = bisect_right(self._reached, segment.start - reach)
        last = bisect_left(self._turns, segment.end + reach, key=lambda turn: turn.start)
        return [turn for turn in self._turns[first:last] if _overlap(turn, segment) > -reach]


def _by_sentence(words: Sequence[TranscriptSegment]) -> list[TranscriptSegment]:
    """Whisper's word times stray into the next turn. A word or two of a sentence go with the rest of it."""
    done: list[TranscriptSegment] = []
    sentence: list[TranscriptSegment] = []
    for word in words:
        sentence.append(word)
        if word.ends_sentence:
            voice, count = Counter(word.voice for word in sentence).most_common(1)[0]
            if len(sentence) - count <= min(STRAY_WORDS, count / 2):
                usual = next(word for word in sentence if word.voice == voice)
                sentence = [replace(word, speaker=usual.speaker, channel=usual.channel) for word in sentence]
            done += sentence
            sentence = []
    return done + sentence


def _overlap(one: TranscriptSegment, other: TranscriptSegment) -> float:
    """Negative for a gap."""
    return min(one.end, other.end) - max(one.start, other.start)


def with_channels(dialogue: Sequence[Utterance]) -> list[Utterance]:
    """Where a transcript names no channels, give each speaker the one that grows louder when they talk."""
    audio = dialogue[0].audio
    if any(u.channel is not None or u.audio != audio for u in dialogue) or not os.path.isfile(audio):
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
