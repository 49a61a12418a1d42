"""A dialogue's drafted labels, as the rows of a corpus table."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from valtiming.data_builders.answers.makers import RULE
from valtiming.data_builders.drafting.phrases import PhraseList
from valtiming.data_builders.drafting.replies import Utterance, find_exchanges
from valtiming.data_builders.drafting.transcripts import dialogue_stem
from valtiming.data_builders.paths import name_from
from valtiming.data_builders.schema import LABELS
from valtiming.data_builders.speakers import Speakers, speaker_of
from valtiming.formats.values import fold

NO_MATCH, NO_REPLY = "no phrase matched", "no reply"
JUDGE_SAID = ("judge said no", "judge said yes")
COLUMNS = ("file_name", "start", "end", "channel", "speaker", "pair", "label", "labelled_by", "text", "reply", "rule")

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
            matched = next(filter(None, map(phrases.match, exchange.replies)), None)
            rule = matched or (NO_MATCH if exchange.replies else NO_REPLY)
            where = (names[utterance.audio], *times, utterance.channel, speaker, utterance.pair or shared)
            what = (LABELS[bool(matched)], RULE, utterance.text, " / ".join(exchange.replies), rule)
            rows.append(dict(zip(COLUMNS, (*where, *what), strict=True)))
    return rows
