"""Writes the typed tables that the starter's words learn from and are measured on. The phrase list makes every label.

DATA holds `dialogues` (empathetic, taskmaster and esconv, as .csv.xz) and `replies` (KokoroChat and RealPersonaChat,
as .tar.xz). Only train.csv is trained on. Half of each other corpus's dialogues guided the design, and are its
`validation` split; the rest are `test`.
"""

import argparse
import csv
import json
import lzma
import tarfile
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from valtiming.cli import main as valtiming
from valtiming.formats.tables import read_table, write_table

Row = dict[str, str]


def table(path: Path) -> list[Row]:
    with lzma.open(path, "rt", encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def archive(path: Path, lines: str, speaker: str, text: str) -> Iterator[Row]:
    with tarfile.open(path) as tar:
        for member in filter(lambda member: member.name.endswith(".json"), tar):
            for line in json.load(tar.extractfile(member))[lines]:
                yield {"dialogue": Path(member.name).stem, "speaker": line[speaker], "text": line[text]}


def labelled(lines: Iterable[Row], *options: str) -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        write_table(f"{folder}/lines.csv", lines)
        if valtiming(["data", "label", f"{folder}/lines.csv", *options, "--output", f"{folder}/turns.csv"]):
            raise SystemExit(1)
        return [dict(row) for row in read_table(f"{folder}/turns.csv").rows]


def share(row: Row, parts: int) -> int:
    return zlib.crc32(row["dialogue"].encode()) % parts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", metavar="DATA", type=Path)
    parser.add_argument("output", metavar="FOLDER", type=Path)
    args = parser.parse_args()
    empathetic, tasks, esconv = (
        labelled(table(args.data / "dialogues" / f"{name}.csv.xz"), "--only", "speaker")
        for name in ("empathetic", "taskmaster", "esconv")
    )
    # In task talk, what the list matches is an agent's apology.
    tasks = [row | {"label": "non-validate", "rule": "task talk"} for row in tasks]
    write_table(args.output / "train.csv", [*empathetic, *(row for row in tasks if share(row, 4))])
    write_table(args.output / "tasks.csv", [row | {"split": "test"} for row in tasks if not share(row, 4)])

    counselling = archive(args.data / "replies/kokorochat.tar.xz", "dialogue", "role", "utterance")
    small_talk = archive(args.data / "replies/real-persona-chat.tar.xz", "utterances", "interlocutor_id", "text")
    measured = {"esconv": esconv, "kokorochat": labelled(counselling, "--only", "client"), "chat": labelled(small_talk)}
    for name, rows in measured.items():
        halves = (row | {"split": ("validation", "test")[share(row, 2)]} for row in rows)
        write_table(args.output / f"{name}.csv", halves)


if __name__ == "__main__":
    main()
