import pytest

from mini_corpora import write_audio, write_csv
from valtiming.cli import main
from valtiming.formats.tables import read_table

CHAT = [
    (1, "Aiko", "hello"),
    (2, "Cy", "a latte, please"),
    (1, "Ben", "hi"),
    (1, "Aiko", "my dog died"),
    ("１", "AIKO", "last week"),
    (1, "Ben", "Oh."),
    (1, "Ben", "That must be hard."),
    (2, "Ben", "Coming up."),
    (1, "Aiko", "thanks"),
]


@pytest.fixture
def label(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "chat.csv", "dialogue,speaker,text", CHAT)
    return lambda *arguments: main(["data", "label", *arguments, "--output", "drafts.csv"])


def drafts(*columns):
    return [tuple(row[name] for name in columns) for row in read_table("drafts.csv").rows]


@pytest.mark.parametrize("source", ["chat.csv", "."])
def test_a_turn_is_labelled_by_the_next_and_holds_only_its_own_words(label, capsys, source):
    assert label(source, "--only", "aiko") == 0
    assert drafts("dialogue", "turn", "label", "text", "reply") == [
        ("1", "1", "non-validate", "hello", "hi"),
        ("1", "3", "validate", "my dog died last week", "Oh. / That must be hard."),
    ]
    assert "turns that end their dialogue, left out: 1" in capsys.readouterr().err


def test_two_tables_keep_their_dialogues_and_splits_apart(label, tmp_path):
    write_csv(tmp_path / "more.csv", "Conversation ID,Speaker,Message,split", [(*line, "test") for line in CHAT])
    assert label("chat.csv", "more.csv", "--only", "cy") == 0
    assert drafts("dialogue", "split") == [("2", ""), ("more/2", "test")]


def test_typed_and_spoken_dialogues_share_a_table(label, tmp_path):
    write_audio(tmp_path / "talk.wav", 5)
    write_csv(tmp_path / "talk.csv", "start,end,speaker,text", [(0, 2, "Cy", "I lost it"), (3, 4, "Ben", "How awful")])
    assert label(".", "--only", "Cy") == 0
    assert drafts("file_name", "dialogue", "text") == [("talk.wav", "", "I lost it"), ("", "2", "a latte, please")]


def test_a_group_chat_is_counted_and_left_out(label, tmp_path, capsys):
    write_csv(tmp_path / "chat.csv", "dialogue,speaker,text", [*CHAT, (1, "Dee", "me too")])
    assert label("chat.csv") == 0
    assert drafts("dialogue") == [("2",)]
    assert "do not have two speakers, left out: 1" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "header", "rows", "message"),
    [
        ("bad.csv", "topic,speaker,text", CHAT, "typed dialogues need dialogue, speaker and text"),
        ("bad.csv", "dialogue,speaker,text", [*CHAT, (1, "", "hm")], "bad.csv:11: a message needs its dialogue and"),
        ("bad.csv", "dialogue,speaker,text,reply,labelled_by", [(1, "A", "a", "b", "rule")], "these are drafts"),
        ("bad.csv.xz", "dialogue,speaker,text", CHAT, "compressed; unpack it"),
    ],
)
def test_a_faulty_table_is_refused(label, tmp_path, capsys, name, header, rows, message):
    write_csv(tmp_path / name, header, rows)
    assert label(name) == 1
    assert message in capsys.readouterr().err
    assert not (tmp_path / "drafts.csv").exists()
