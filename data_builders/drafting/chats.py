"""Typed dialogues: a table of who wrote what, with no audio."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

from valtiming.data_builders.corpus import raise_problems
from valtiming.data_builders.schema import Corpus
from valtiming.errors import ValTimingError
from valtiming.formats.tables import Table
from valtiming.formats.values import fold

_KEPT_COLUMNS = ("pair", "split")


@dataclass(frozen=True, slots=True)
class ChatTurn:
    """The messages that one person sends before the other answers."""

    speaker: str
    messages: list[str]
    source: str  # "file:row", for messages
    kept: dict[str, str]  # cells that go on into the drafts

    @property
    def text(self) -> str:
        return " ".join(self.messages)


def read_chats(tables: Sequence[Table], found: Corpus) -> dict[str, list[ChatTurn]]:
    """The two-party dialogues by name, each in the order of its rows."""
    chats: dict[str, list[ChatTurn]] = {}
    for table in tables:
        for name, turns in _dialogues(table, found).items():
            while name in chats:  # tables number their dialogues afresh
                name = f"{table.path.stem}/{name}"
            if len({fold(turn.speaker) for turn in turns}) == 2:
                chats[name] = turns
            else:
                found.note("typed dialogues that do not have two speakers, left out", turns[0].source)
    return chats


def _dialogues(table: Table, found: Corpus) -> dict[str, list[ChatTurn]]:
    if not table.find("dialogue"):
        raise ValTimingError(
            f"{table.path}: a transcript needs the columns start and end, and typed dialogues need dialogue, speaker "
            f"and text; the columns are {', '.join(table.columns.values())}"
        )
    if table.find("labelled_by") and table.find("reply"):
        raise ValTimingError(f"{table.path}: these are drafts; give the table of dialogues that they were made from")
    dialogue, speaker, text = map(table.need, ("dialogue", "speaker", "text"))
    kept = {name: key for name in _KEPT_COLUMNS if (key := table.find(name))}
    lines = defaultdict(list)
    names: dict[str, str] = {}  # each dialogue's first spelling
    problems = []
    for source, row in table:
        if not row[text]:
            found.note("messages with no text, left out", source)
        elif not row[dialogue] or not row[speaker]:
            problems.append(f"{source}: a message needs its dialogue and its speaker")
        else:
            lines[names.setdefault(unicodedata.normalize("NFKC", row[dialogue]), row[dialogue])].append((source, row))
    raise_problems(problems)
    dialogues = defaultdict(list)
    for name, messages in lines.items():
        for _, run in groupby(messages, lambda message: fold(message[1][speaker])):
            sources, rows = zip(*run, strict=True)
            cells = {column: rows[0][key] for column, key in kept.items()}
            dialogues[name].append(ChatTurn(rows[0][speaker], [row[text] for row in rows], sources[0], cells))
    return dialogues
