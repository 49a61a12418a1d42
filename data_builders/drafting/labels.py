"""A dialogue's drafted labels, as the rows of a corpus table."""

from collections.abc import Sequence
from pathlib import Path

from valtiming.data_builders.drafting.phrases import PhraseList
from valtiming.data_builders.drafting.replies import Utterance, find_exchanges
from valtiming.data_builders.drafting.transcripts import dialogue_stem
from valtiming.data_builders.paths import name_from
from valtiming.data_builders.schema import LABELS
from valtiming.data_builders.speakers import Speakers
from valtiming.formats.values import fold

COLUMNS = ("file_name", "start", "end", "channel", "speaker", "pair", "label", "labelled_by", "text", "reply", "rule")


def draft_rows(
    dialogue: Sequence[Utterance],
    phrases: PhraseList,
    folder: Path,
    *,
    max_gap: float,
    speakers: Speakers,
    only: str | None = None,
) -> list[dict[str, object]]:
    """Rows with COLUMNS, for a table in `folder`. `only` keeps the utterances of one speaker or channel."""
    names = {audio: name_from(folder, audio) for audio in {utterance.audio for utterance in dialogue}}
    # Two sides in one recording are known for a pair by that; in two recordings, they need a name in common.
    shared = (
        name_from(folder, dialogue[0].audio.with_name(dialogue_stem(dialogue[0].audio))) if len(names) > 1 else None
    )
    rows: list[dict[str, object]] = []
    for exchange in find_exchanges(dialogue, max_gap):
        utterance = exchange.utterance
        speaker = speakers.get((str(utterance.audio), utterance.channel)) or utterance.speaker
        if only is None or fold(only) in (fold(speaker or ""), utterance.party, str(utterance.channel)):
            times = round(utterance.start, 3), round(exchange.end, 3)
            matched = next(filter(None, map(phrases.match, exchange.replies)), None)
            rule = matched or ("no phrase matched" if exchange.replies else "no reply")
            where = (names[utterance.audio], *times, utterance.channel, speaker, utterance.pair or shared)
            what = (LABELS[bool(matched)], "rule", utterance.text, " / ".join(exchange.replies), rule)
            rows.append(dict(zip(COLUMNS, (*where, *what), strict=True)))
    return rows
