"""Which rows must stay in one split."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from valtiming.data_builders.schema import Corpus, Row, SplitBy
from valtiming.formats.values import fold

ROLE_REACH = 0.25  # names that tie more than this share of the typed dialogues together are roles, not people


def find_groups(rows: Sequence[Row], split_by: SplitBy = "group") -> list[str]:
    """Name each row's group. The names depend neither on the rows' order nor on where the corpus is kept.

    Under "group", rows are tied by a speaker, by a pair, and by a recording that holds a dialogue of two speakers or
    a row with no speaker. A typed row ties its whole dialogue. Ties are transitive: someone who talks with two
    friends joins both pairs.
    """
    paths = {row.audio for row in rows if row.audio}
    root = os.path.commonpath([os.path.dirname(path) for path in paths]) if paths else ""
    spellings = _one_spelling(row.dialogue for row in rows)
    dialogues = [spellings[fold(row.dialogue or "")] for row in rows]
    recordings = [  # a typed row's dialogue, or else its words, stand for one
        row.audio[len(root) :].lstrip(os.sep) if row.audio else dialogue or _digest(row.text)
        for row, dialogue in zip(rows, dialogues, strict=True)
    ]
    if split_by == "recording":
        return recordings
    if split_by == "dialogue":
        return [dialogue or name for dialogue, name in zip(dialogues, recordings, strict=True)]
    if split_by == "utterance":
        return [
            f"{name}:{row.channel}:{row.start}:{row.end}" if row.audio else f"{name}:{_digest(row.text)}"
            for name, row in zip(recordings, rows, strict=True)
        ]
    speakers, pairs = _one_spelling(row.speaker for row in rows), _one_spelling(row.pair for row in rows)
    if split_by == "speaker":
        return [speakers[fold(row.speaker or "")] or name for name, row in zip(recordings, rows, strict=True)]

    voices: dict[str | None, set[str]] = defaultdict(set)
    for row in rows:
        voices[row.audio].add(fold(row.speaker or ""))
    unvoiced = {name for name, row in zip(dialogues, rows, strict=True) if not (row.audio and row.speaker)}
    ties = []
    for recording, name, row in zip(recordings, dialogues, rows, strict=True):
        dialogue = name if name in unvoiced else ""
        heard = voices[row.audio]
        whole = (len(heard) == 2 or "" in heard) if row.audio else not (dialogue or row.speaker)
        names = (pairs[fold(row.pair or "")], speakers[fold(row.speaker or "")], dialogue, recording if whole else "")
        ties.append(tuple((kind, name) for kind, name in enumerate(names) if name))
    leaders = _leaders(set(ties))
    kinds = ("pair", "speaker", "dialogue", "recording")
    return [f"{kinds[kind]} {name}" for kind, name in (leaders[tie[0]] for tie in ties)]


def set_roles_apart(corpus: Corpus, split_by: SplitBy) -> None:
    """In typed dialogues, names such as "client" or "A" are roles. Move them from `speaker` to `role`."""
    typed = [row for row in corpus.rows if not row.audio and row.dialogue and row.speaker]
    if not typed or split_by == "speaker":
        return
    ties = {((0, fold(row.speaker or "")), (1, fold(row.dialogue or ""))) for row in typed}
    reach = Counter(leader for (kind, _), leader in _leaders(ties).items() if kind)
    if max(reach.values()) > ROLE_REACH * reach.total():
        what = f"typed rows split by dialogue, since names such as {typed[0].speaker!r} run through many, as roles do"
        for row in typed:
            row.role, row.speaker = row.speaker, None
            corpus.note(what, row.source)


def _digest(text: str | None) -> str:
    return hashlib.sha256(fold(text or "").encode()).hexdigest()[:16]


def note_lookalikes(corpus: Corpus, split_by: SplitBy) -> None:
    """Say which names `find_groups` takes for one, where the user may have meant two."""
    for kind in {"group": ("speaker", "pair"), "speaker": ("speaker",)}.get(split_by, ()):
        names = _one_spelling(getattr(row, kind) for row in corpus.rows)
        other = {name: usual for name, usual in names.items() if name != usual}
        for row in corpus.rows if other else ():
            if fold(getattr(row, kind) or "") in other:
                example = " and ".join(min(other.items()))
                corpus.note(f"rows of {kind}s such as {example}, taken for one; rename one if they are two", row.source)


def _one_spelling(names: Iterable[str | None]) -> dict[str, str]:
    """Spreadsheets turn 001 into 1, and pandas into 1.0. Each folded name -> the first of those that read alike."""
    first: dict[str, str] = {}
    return {
        name: first.setdefault(re.sub(r"^0*(\d+)(?:\.0+)?$", r"\1", name), name)
        for name in sorted({fold(name or "") for name in names})
    }


def _leaders(ties: Iterable[tuple[tuple[int, str], ...]]) -> dict[tuple[int, str], tuple[int, str]]:
    """Map each name to the least of those that it is tied to, directly or not."""
    neighbours: dict[tuple[int, str], set[tuple[int, str]]] = defaultdict(set)
    for tie in ties:
        for name in tie:
            neighbours[name].update(tie)
    leaders: dict[tuple[int, str], tuple[int, str]] = {}
    for leader in sorted(neighbours):
        waiting = [leader]
        while waiting:
            if (name := waiting.pop()) not in leaders:
                leaders[name] = leader
                waiting += neighbours[name]
    return leaders
