"""Damaged files end in a result or in our own error."""

import math
import os
import random

import pytest

from mini_corpora import write_audio
from saved_talks import NAMES, TALK, eaf, rttm, srt, table, textgrid, tier, vtt, whisper
from valtiming import ValTimingError
from valtiming.data_builders.drafting.dialogues import find_dialogues
from valtiming.data_builders.drafting.inputs import sort_inputs
from valtiming.data_builders.schema import Corpus
from valtiming.formats.editing import fill_column
from valtiming.formats.segments import load_segments
from valtiming.formats.tables import read_table, write_table

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 60))
FILES = {
    "talk.json": whisper(),
    "unnamed.json": whisper(named=False),
    "talk.srt": srt(),
    "talk.vtt": vtt(),
    "talk.rttm": rttm(),
    "talk.TextGrid": textgrid({f"{name} - words": tier(name, True, "sp") for name in NAMES}),
    "talk.eaf": eaf(children=["tx"]),
    "talk.txt": "".join(f"{start}\t{end}\t{name}: {text}\n" for name, start, end, text in TALK),
    "talk.csv": table(),
    "talk.tsv": table("\t"),
    "talk.xlsx": "",
    "talk.jsonl": "",
}
PIECES = [
    *'"\n\r\t ,:;.-#<>[]{}()0\\花\ufeff\x85',
    *[
        "\n\n",
        "-->",
        "1e999",
        "nan",
        "null",
        "true",
        "[]",
        "{}",
        "9" * 400,
        "\\ud800",
        "\\u0000",
        "<NA>",
        "<v >",
        "../",
    ],
]


def damage(content, rng):
    for _ in range(rng.choice([1, 1, 2, 4])):
        at, other = rng.randrange(len(content) + 1), rng.randrange(len(content) + 1)
        insert = rng.choice(
            [b"", rng.choice(PIECES).encode(), rng.choice(PIECES).encode(), content[other : other + 30]]
        )
        content = content[:at] + insert + content[at + rng.choice([0, 0, 1, 3, 8, 40, len(content)]) :]
    return content


@pytest.mark.parametrize("name", FILES)
def test_damage_gives_a_result_or_our_error(tmp_path, name):
    path = tmp_path / name
    audio = write_audio(path.with_suffix(".wav"), 10)
    path.write_text(FILES[name], "utf-8")
    if not FILES[name]:
        write_table(path, [dict(zip(("speaker", "start", "end", "text"), line, strict=True)) for line in TALK])
    if name == "unnamed.json":
        path.with_suffix(".rttm").write_text(rttm())
    clean, rng, outcomes = path.read_bytes(), random.Random(name), set()

    def dialogues():
        corpus = Corpus()
        found = find_dialogues(sort_inputs([path], "utf-8", corpus), corpus)
        return [utterance for dialogue in found for utterance in dialogue]

    for content in [clean, *(damage(clean, rng) for _ in range(ROUNDS))]:
        path.write_bytes(content)
        for read in (dialogues, lambda: load_segments(path, audio=audio)):
            try:
                assert all(0 <= span.start < span.end < math.inf for span in read()), content
                outcomes.add("result")
            except ValTimingError:
                outcomes.add("error")
    assert outcomes == {"result", "error"}


@pytest.mark.parametrize("separator", ",\t")
def test_filling_a_column_changes_no_other_cell_of_any_table_that_reads(tmp_path, separator):
    path, rng, checked = tmp_path / "talk.csv", random.Random(0), 0
    for _ in range(3 * ROUNDS):
        path.write_bytes(damage(table(separator).replace("I see", f'"I{separator}\n""see"""').encode(), rng))
        content = path.read_bytes()
        try:
            before = read_table(path)
            fill_column(before, "split", dict.fromkeys(before.lines, "test"))
        except ValTimingError:
            assert path.read_bytes() == content
        else:
            assert read_table(path).rows == [row | {"split": "test"} for row in before.rows]
            checked += 1
    assert checked > ROUNDS
