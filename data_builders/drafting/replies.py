"""From who said what and when, to a label at each utterance end."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from valtiming.data_builders.drafting.phrases import PhraseList

MIN_HEARD = 0.2  # seconds of an utterance that a listener must have heard to be replying to it


@dataclass(frozen=True)
class Utterance:
    audio: Path
    start: float
    end: float
    text: str
    speaker: str | None = None
    channel: int | None = None
    pair: str | None = None

    @property
    def party(self) -> str:
        return self.speaker.casefold() if self.speaker else f"channel {self.channel}"


@dataclass(frozen=True)
class Draft:
    utterance: Utterance
    end: float  # the utterance's own, or the reply's start if that is earlier
    reply: str
    rule: str | None  # the rule that the reply meets, if it validates


def draft_dialogue(utterances: Sequence[Utterance], phrases: PhraseList, max_gap: float) -> list[Draft]:
    """Label each utterance of a two-party dialogue by what the listener says before the speaker goes on.

    Only speech that starts within `max_gap` seconds of the utterance's end is a reply to it. A backchannel that is
    over before the utterance is counts only if it validates.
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
            if reply.start - heard.end <= max_gap and (reply.end > heard.end or phrases.match(reply.text)):
                replies[heard].append(reply)

    return [
        Draft(
            utterance,
            min([utterance.end, *(reply.start for reply in replies[utterance])]),
            " / ".join(reply.text for reply in replies[utterance] if reply.text),
            next(filter(None, (phrases.match(reply.text) for reply in replies[utterance])), None),
        )
        for utterance in ordered
    ]
