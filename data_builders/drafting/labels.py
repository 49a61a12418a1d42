"""A dialogue's drafted labels, as the rows of a corpus table."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from valtiming.data_builders.answers.makers import RULE
from valtiming.data_builders.drafting.chats import ChatTurn
from valtiming.data_builders.drafting.phrases import PhraseList
from valtiming.data_builders.drafting.replies import Utterance, find_backchannels, find_exchanges
from valtiming.data_builders.drafting.transcripts import dialogue_stem
from valtiming.data_builders.paths import name_from
from valtiming.data_builders.schema import LABELS, Corpus
from valtiming.data_builders.speakers import Speakers, speaker_of
from valtiming.formats.transcripts.reading import BACKCHANNELS
from valtiming.formats.values import fold

NO_MATCH, NO_REPLY = "no phrase matched", "no reply"
JUDGE_SAID = ("judge said no", "judge said yes")
COLUMNS = ("file_name", "start", "end", "channel", "speaker", "pair", "label", "labelled_by", "text", "reply", "rule")
CHAT_COLUMNS = ("dialogue", "turn", "speaker", "label", "labelled_by", "text", "reply", "rule")
_TRANSCRIPT = ("file_name", "start", "end", "channel", "speaker", "pair", "text")
_BACKCHANNELS = "backchannels, left out of the rows (--backchannels keeps them)"

Drafted = dict[str, Any]


@dataclass(frozen=True)
class Drafter:
    """Makes rows for a table in `folder`, and counts in `found` what it leaves out."""

    phrases: PhraseList
    folder: Path
    found: Corpus
    speakers: Speakers
    max_gap: float
    only: str | None = None  # one speaker or channel
    keep_backchannels: bool = False

    def speaker(self, utterance: Utterance) -> str | None:
        return speaker_of(self.speakers, utterance.audio, utterance.channel, utterance.speaker)

    def wants(self, utterance: Utterance) -> bool:
        names = fold(self.speaker(utterance) or ""), utterance.party, str(utterance.channel)
        return self.only is None or fold(self.only) in names

    def spoken_rows(self, dialogue: Sequence[Utterance]) -> list[Drafted]:
        """With COLUMNS. A backchannel goes into a cell of the row before, so the table is still a transcript."""
        names = {audio: name_from(self.folder, audio) for audio in {utterance.audio for utterance in dialogue}}
        # Two sides in one recording are known for a pair by that; in two recordings, they need a name in common.
        first = dialogue[0].audio
        shared = name_from(self.folder, first.with_name(dialogue_stem(first))) if len(names) > 1 else None
        backchannels = set() if self.keep_backchannels else find_backchannels(dialogue)
        rows: list[Drafted] = []
        left_out = defaultdict(list)
        for exchange in find_exchanges(dialogue, self.max_gap):
            if not self.wants(utterance := exchange.utterance):
                continue
            times = round(utterance.start, 3), round(utterance.end if utterance in backchannels else exchange.end, 3)
            where = (
                names[utterance.audio],
                *times,
                utterance.channel,
                self.speaker(utterance),
                utterance.pair or shared,
            )
            label, rule = _label(exchange.replies, self.phrases)
            cells = (*where, label, RULE, utterance.text, " / ".join(exchange.replies), rule)
            row = dict(zip(COLUMNS, cells, strict=True))
            if utterance in backchannels:
                self.found.note(_BACKCHANNELS, f"{row['file_name']}, {row['start']} s")
                left_out[len(rows) - 1].append({name: row[name] for name in _TRANSCRIPT if row[name] is not None})
            else:
                rows.append(row)
        for index, remarks in left_out.items() if self.only is None else ():
            rows[index][BACKCHANNELS] = json.dumps(remarks, ensure_ascii=False)
        return rows

    def typed_rows(self, name: str, turns: Sequence[ChatTurn]) -> list[Drafted]:
        """With CHAT_COLUMNS. The last turn gets none, since the record stops before the listener could answer."""
        rows: list[Drafted] = []
        for number, (turn, reply) in enumerate(zip_longest(turns, turns[1:]), 1):
            if self.only is not None and fold(self.only) != fold(turn.speaker):
                continue
            if reply is None:
                self.found.note("typed turns that end their dialogue, left out", turn.source)
                continue
            label, rule = _label(reply.messages, self.phrases)
            cells = (name, number, turn.speaker, label, RULE, turn.text, " / ".join(reply.messages), rule)
            rows.append(dict(zip(CHAT_COLUMNS, cells, strict=True)) | turn.kept)
        return rows


def _label(replies: Sequence[str], phrases: PhraseList) -> tuple[str, str]:
    """The label, and the reason for it."""
    matched = next(filter(None, map(phrases.match, replies)), None)
    return LABELS[bool(matched)], matched or (NO_MATCH if replies else NO_REPLY)
