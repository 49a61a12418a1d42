"""Seeded samples of listeners' real replies. Development and test samples share no dialogue."""

import csv
import json
import lzma
import random
import tarfile
from collections.abc import Iterator
from pathlib import Path

ESCONV_BLOCK = 60  # its table names no dialogues, but keeps their order, so runs of rows stand for them
ESCONV_MARGIN = 10  # rows left out at the start of each run, where a dialogue may go on from the run before

Replies = Iterator[tuple[str, str, str]]  # dialogue, the reply's id, its text


def _dialogues(archive: Path) -> Iterator[tuple[str, dict]]:
    with tarfile.open(archive) as tar:
        for member in tar:
            if member.name.endswith(".json"):
                yield Path(member.name).stem, json.load(tar.extractfile(member))


def table(path: Path) -> list[dict[str, str]]:
    with lzma.open(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def kokorochat(folder: Path) -> Replies:
    for name, dialogue in _dialogues(folder / "kokorochat.tar.xz"):
        for turn, line in enumerate(dialogue["dialogue"]):
            if turn and line["role"] == "counselor":
                yield name, f"{name}:{turn}", line["utterance"]


def real_persona_chat(folder: Path) -> Replies:
    for name, dialogue in _dialogues(folder / "real-persona-chat.tar.xz"):
        for turn, line in enumerate(dialogue["utterances"][1:], 1):
            yield name, f"{name}:{turn}", line["text"]


def esconv(folder: Path) -> Replies:
    for number, row in enumerate(table(folder / "esconv.csv.xz")):
        if number % ESCONV_BLOCK >= ESCONV_MARGIN:
            yield str(number // ESCONV_BLOCK), str(number), row["reply"]


def empathetic_dialogues(folder: Path) -> Replies:
    for number, row in enumerate(table(folder / "empathetic-dialogues.csv.xz")):
        yield row["utterance"], str(number), row["reply"]


CORPORA = {corpus.__name__: corpus for corpus in (kokorochat, real_persona_chat, esconv, empathetic_dialogues)}


def shuffled(folder: Path, corpus: str, held_out: bool) -> list[tuple[str, str]]:
    """Every (id, text) of the held-out dialogues, or of the others, in a seeded order. A sample is a run of them."""
    replies = sorted(CORPORA[corpus](folder))
    rng = random.Random(corpus)
    dialogues = sorted({dialogue for dialogue, _, _ in replies})
    tested = set(rng.sample(dialogues, len(dialogues) * 2 // 5))
    rng.shuffle(replies)
    return [(name, text) for dialogue, name, text in replies if (dialogue in tested) == held_out]
