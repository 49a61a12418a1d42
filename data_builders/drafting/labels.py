"""A dialogue's drafted labels, as the rows of a corpus table."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

from valtiming.data_builders.answers.makers import RULE
from valtiming.data_builders.drafting.chats import ChatTurn
from valtiming.data_builders.drafting.phrases import PhraseList
from valtiming.data_builders.drafting.replies import Utterance, find_exchanges
from valtiming.data_builders.drafting.transcripts import dialogue_stem
from valtiming.data_builders.paths import name_from
from valtiming.data_builders.schema import LABELS, Corpus
from valtiming.data_builders.speakers import Speakers, speaker_of
from valtiming.formats.values import fold

NO_MATCH, NO_REPLY = "no phrase matched", "no reply"
JUDGE_SAID = ("judge said no", "judge said yes")
COLUMNS = ("file_name", "start", "end", "channel", "speaker", "pair", "label", "labelled_by", "text", "reply", "rule")
CHAT_COLUMNS = ("dialogue", "turn", "speaker", "label", "labelled_by", "text", "context", "reply", "rule")
CONTEXT_TURNS = 2  # the speaker's last turn, and the listener's answer to it

Drafted = dict[str, Any]


def draft_rows(
    dialogue: Sequence[Utterance],
    phrases: PhraseList,
    folder: Path,
    *,
    max_gap: float,
    speakers: Speakers,
    only: str | None = None,
) -> list[Drafted]:
    """Rows with COLUMNS, for a table in `folder`. `only` keeps the utterances of one speaker or channel."""
    names = {audio: name_from(folder, audio) for audio in {utterance.audio for utterance in dialogue}}
    # Two sides in one recording are known for a pair by that; in two recordings, they need a name in common.
    shared = (
        name_from(folder, dialogue[0].audio.with_name(dialogue_stem(dialogue[0].audio))) if len(names) > 1 else None
    )
    rows: list[Drafted] = []
    for exchange in find_exchanges(dialogue, max_gap):
        utterance = exchange.utterance
        speaker = speaker_of(speakers, utterance.audio, utterance.channel, utterance.speaker)
        if only is None or fold(only) in (fold(speaker or ""), utterance.party, str(utterance.channel)):
            times = round(utterance.start, 3), round(exchange.end, 3)
            label, rule = _label(exchange.replies, phrases)
            where = (names[utterance.audio], *times, utterance.channel, speaker, utterance.pair or shared)
            what = (label, RULE, utterance.text, " / ".join(exchange.replies), rule)
            rows.append(dict(zip(COLUMNS, (*where, *what), strict=True)))
    return rows


def draft_chat_rows(
    name: str, turns: Sequence[ChatTurn], phrases: PhraseList, found: Corpus, *, only: str | None = None
) -> list[Drafted]:
    """Rows with CHAT_COLUMNS. The last turn gets none, since the record stops before the listener could answer."""
    rows: list[Drafted] = []
    for index, (turn, reply) in enumerate(zip_longest(turns, turns[1:])):
        if only is not None and fold(only) != fold(turn.speaker):
            continue
        if reply is None:
            found.note("typed turns that end their dialogue, left out", turn.source)
            continue
        label, rule = _label(reply.messages, phrases)
        context = " / ".join(earlier.text for earlier in turns[max(0, index - CONTEXT_TURNS) : index])
        cells = (name, index + 1, turn.speaker, label, RULE, turn.text, context, " / ".join(reply.messages), rule)
        rows.append(dict(zip(CHAT_COLUMNS, cells, strict=True)) | turn.kept)
    return rows


def _label(replies: Sequence[str], phrases: PhraseList) -> tuple[str, str]:
    """The label, and the reason for it."""
    matched = next(filter(None, map(phrases.match, replies)), None)
    return LABELS[bool(matched)], matched or (NO_MATCH if replies else NO_REPLY)
