"""`valtiming data label --overwrite`, on a table that people have worked on."""

from pathlib import Path

import pytest

from labelling import column
from mini_corpora import write_audio, write_csv
from valtiming.cli import main
from valtiming.formats.tables import read_table, write_table

LINES = ["my dog died", "He was family to you.", "yes he was", "That must be hard.", "hmm I miss him"]
RECORD = Path(".metadata.csv.drafts.jsonl")


@pytest.fixture(autouse=True)
def drafted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "talk.wav", 11)
    transcribe(LINES)
    assert label() == 0


def transcribe(lines, shift=0):
    said = [(2 * turn + shift, 2 * turn + 1.5, "ab"[turn % 2], text) for turn, text in enumerate(lines)]
    write_csv(Path("talk.csv"), "start,end,speaker,text", said)


def label(*options, source="talk.csv", output="metadata.csv"):
    return main(["data", "label", source, "-o", output, "--overwrite", *options])


def drafts(*columns):
    return [tuple(row[name] for name in columns) for row in read_table("metadata.csv").rows]


def edit(changes):
    """Row -> its changed cells, or None to delete it."""
    rows = enumerate(read_table("metadata.csv").rows)
    write_table("metadata.csv", [row | changes.get(n, {}) for n, row in rows if changes.get(n, {}) is not None])


@pytest.mark.parametrize("source", [".", "metadata.csv"])
def test_peoples_labels_and_the_split_are_kept(source):
    edit({n: {"split": "train"} for n in range(5)})
    edit({0: {"label": "yes"}, 1: {"label": "skip", "labelled_by": "Aiko"}, 4: {"labelled_by": "Aiko"}})
    Path("mine.phrases").write_text("hmm")
    assert label("--phrases", "mine.phrases", source=source) == 0
    assert drafts("label", "labelled_by", "split") == [
        ("yes", "edited", "train"),
        ("skip", "Aiko", "train"),
        ("non-validate", "rule", "train"),
        ("validate", "rule", "train"),
        ("non-validate", "Aiko", "train"),
    ]
    assert label("--only", "a") == 0
    assert column("metadata.csv", "text") == [LINES[n] for n in (0, 1, 2, 4)]


@pytest.mark.parametrize("recorded", [True, False])
def test_times_text_notes_and_deleted_rows_outlast_every_way_of_drafting_again(recorded, capsys):
    if not recorded:  # as in a table that a released version drafted
        RECORD.unlink()
    edit({0: {"start": "0.25", "text": "my frog died"}, 1: {"note": "coughs"}, 2: None, 3: {"text": "So hard."}})
    expected = drafts("text", "note")
    for options, source in [((), "metadata.csv"), ((), "talk.csv"), (("--only", "a"), "talk.csv"), ((), "talk.csv")]:
        assert label(*options, source=source, output="nope/../metadata.csv" if options else "metadata.csv") == 0
        assert drafts("text", "note") == expected
        assert drafts("start")[0] == ("0.25",)
    messages = capsys.readouterr().err
    assert "deleted rows: 1" in messages and ("no record of its drafts" in messages) != recorded


def test_a_corrected_transcript_changes_only_what_nobody_touched():
    edit({0: {"text": "my frog died"}, 1: {"start": "2"}, 4: None})  # a spreadsheet writes 2.0 as 2
    transcribe(["my dog has died", "That must be awful.", *LINES[2:]], shift=0.1)
    assert label() == 0
    assert drafts("start", "label", "text") == [
        ("0.1", "validate", "my frog died"),
        ("2.1", "non-validate", "That must be awful."),
        ("4.1", "validate", LINES[2]),
        ("6.1", "non-validate", LINES[3]),
    ]


def test_rows_that_only_left_out_come_back_and_an_added_row_stays():
    assert label("--only", "a") == 0
    rows = read_table("metadata.csv").rows
    write_table("metadata.csv", [*rows, rows[0] | {"start": "10", "end": "10.9", "text": "anyway"}])
    for _ in range(2):
        assert label() == 0
        assert column("metadata.csv", "text") == [*LINES, "anyway"]


def test_changes_to_typed_rows_follow_their_words_when_a_turn_is_added():
    said = [("d1", "ab"[turn % 2], text) for turn, text in enumerate(LINES)]
    Path("metadata.csv").unlink()
    assert label(source=write_csv(Path("chat.csv"), "dialogue,speaker,text", said).name) == 0
    edit({0: {"label": "validate", "labelled_by": "Aiko"}, 1: {"text": "He was family."}, 2: None})
    write_csv(Path("chat.csv"), "dialogue,speaker,text", [("d1", "b", "Hello."), *said])
    assert label(source="chat.csv") == 0
    assert drafts("text", "labelled_by")[:4] == [
        ("Hello.", "rule"),
        (LINES[0], "Aiko"),
        ("He was family.", "rule"),
        (LINES[3], "rule"),
    ]


@pytest.mark.parametrize(
    ("content", "source", "message"),
    [
        (b"file_name,label,labelled_by\ntalk.wav,maybe,Aiko\n", "talk.csv", "unknown label 'maybe'"),
        ("file_name,label,labelled_by\ntalk.wav,1,愛子\n".encode("cp932"), "talk.csv", "not utf-8"),
        (b"file_name,start,end,speaker,text\ntalk.wav,0,1,a,hi\n", "metadata.csv", "is an input"),
    ],
)
def test_overwrite_does_not_replace_what_cannot_be_drafted_again(capsys, content, source, message):
    Path("metadata.csv").write_bytes(content)
    assert label(source=source) == 1
    assert message in capsys.readouterr().err
    assert Path("metadata.csv").read_bytes() == content
