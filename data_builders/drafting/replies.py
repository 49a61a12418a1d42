"""From who said what and when, to the reply at each utterance end. Only times count here, never words."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from valtiming.formats.values import fold

MIN_HEARD = 0.2  # seconds of an utterance that a listener must have heard to be replying to it
LAST_MOMENT = 1.0  # seconds before an utterance's end in which a listener who starts is answering early
BACKCHANNEL = 1.0  # seconds: a listener's "mm" or うん is shorter
AS_THEY_STOP = 0.15  # seconds: an answer takes longer to come
FLOOR_KEPT = 1.5  # seconds: a speaker who goes on after a shorter pause was not waiting for an answer


@dataclass(frozen=True)
class Utterance:
    audio: Path
    start: float
    end: float
    text: str
    speaker: str | None = None
    channel: int | None = None
    pair: str | None = None
    backchannel: bool | None = None  # as earlier drafts had it

    @property
    def party(self) -> str:
        return fold(self.speaker) if self.speaker else f"channel {self.channel}"


@dataclass(frozen=True)
class Exchange:
    utterance: Utterance
    end: float  # of the clip: the utterance's own, or where the reply starts
    replies: tuple[str, ...]


def find_exchanges(utterances: Sequence[Utterance], max_gap: float) -> list[Exchange]:
    """Each utterance of a two-party dialogue, with what the listener says before the speaker goes on.

    Only speech that starts within `max_gap` seconds of the utterance's end is a reply to it.
    """
    ordered = sorted(utterances, key=lambda u: (u.start, -u.end, u.party))
    turns: dict[str, list[Utterance]] = defaultdict(list)  # each party's utterances, less their backchannels
    reached: dict[str, float] = {}
    for utterance in ordered:
        if not any(end >= utterance.end for party, end in reached.items() if party != utterance.party):
            turns[utterance.party].append(utterance)
        reached[utterance.party] = max(utterance.end, reached.get(utterance.party, 0))

    replies: dict[Utterance, list[Utterance]] = defaultdict(list)
    for reply in ordered:
        theirs = next((turn for party, turn in turns.items() if party != reply.party), [])
        if index := bisect_left(theirs, reply.start - MIN_HEARD, key=lambda u: u.start):
            heard = theirs[index - 1]
            if reply.start - heard.end <= max_gap:
                replies[heard].append(reply)
    return [_exchange(utterance, replies[utterance]) for utterance in ordered]


def find_backchannels(utterances: Sequence[Utterance]) -> set[Utterance]:
    """A listener's short remarks: over the speaker's talk, in a short pause of it, or after the last of it.

    The speaker is whoever last began something longer. How long anyone talks afterwards plays no part, since that
    would make the choice of rows depend on the reply.
    """
    if any(utterance.backchannel is not None for utterance in utterances):  # drafts, whose ends were cut at replies
        return {utterance for utterance in utterances if utterance.backchannel}
    found: set[Utterance] = set()
    waiting: list[Utterance] = []  # short remarks since the speaker last spoke
    speaker, reached = None, 0.0
    for utterance in sorted(utterances, key=lambda u: (u.start, -u.end)):
        if utterance.party == speaker or round(utterance.end - utterance.start, 3) >= BACKCHANNEL:
            went_on = utterance.start - reached < FLOOR_KEPT
            found.update(remark for remark in waiting if went_on and remark.party != utterance.party)
            reached = max(reached, utterance.end) if utterance.party == speaker else utterance.end
            speaker, waiting = utterance.party, []
        elif speaker and utterance.start < reached + AS_THEY_STOP:
            found.add(utterance)
        else:
            waiting.append(utterance)
    return found.union(waiting if speaker else ())


def _exchange(utterance: Utterance, replies: Sequence[Utterance]) -> Exchange:
    """The clip's end follows from when the listener starts. Their words, and so their length, would give the label.

    On a channel of their own, a listener's earlier remarks count and leave the clip whole. On the speaker's channel
    the model would hear them, so the clip ends at the last one, and those before it do not count.
    """
    end = utterance.end
    if overlaps := [reply for reply in replies if reply.start <= utterance.end]:
        last = overlaps[-1]
        if (last.audio, last.channel) == (utterance.audio, utterance.channel):
            end, replies = last.start, replies[len(overlaps) - 1 :]
        elif utterance.end - last.start <= LAST_MOMENT:
            end = last.start
    return Exchange(utterance, end, tuple(reply.text for reply in replies if reply.text))
