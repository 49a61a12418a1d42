import shutil
from dataclasses import replace

import pytest

from mini_corpora import write_audio
from valtiming import ValTimingError
from valtiming.data_builders.record import (
    PRIVATE_FILE,
    RECORD_FILE,
    TEST,
    TRAIN,
    VALIDATION,
    Record,
    met_groups,
    unmet_splits,
)
from valtiming.data_builders.schema import Row


def spoken(folder, names, first_seed=0):
    return [
        Row(str(write_audio(folder / f"{n}.wav", 0.1, seed=first_seed + n)), "", speaker=name, group=name, label=n % 2)
        for n, name in enumerate(names)
    ]


def typed(dialogue, *texts):
    return [Row(None, "", text=text, dialogue=dialogue) for text in texts]


@pytest.fixture
def rows(tmp_path):
    return spoken(tmp_path / "corpus", ["Aiko", "Ben", "Chie"])


@pytest.fixture
def record(rows):
    return Record.of({"train": rows[:1], "validation": rows[1:2], "test": rows[2:]})


def test_the_published_record_knows_moved_rows_and_no_name_or_path(record, rows, tmp_path):
    record.write(tmp_path / "model")
    assert Record.read(tmp_path / "model") == record
    (tmp_path / "model" / PRIVATE_FILE).unlink()
    moved = [
        replace(row, audio=shutil.move(row.audio, f"{tmp_path}/{9 - n}.wav"), speaker="x" * n)
        for n, row in enumerate(rows)
    ]
    assert Record.read(tmp_path / "model").places(moved) == [TRAIN, VALIDATION, TEST]
    Record.of({"train": moved[:1], "validation": moved[1:2], "test": moved[2:]}).write(tmp_path / "other")
    assert (tmp_path / "other" / RECORD_FILE).read_text() == (tmp_path / "model" / RECORD_FILE).read_text()


def test_files_that_swap_names_are_known_by_their_sound(record, rows, tmp_path):
    write_audio(tmp_path / "corpus/2.wav", 0.1, seed=0)
    assert record.places(rows[2:]) == [TRAIN]


def test_a_recording_cut_anew_and_a_speakers_new_recordings_are_known(record, rows, tmp_path):
    new = spoken(tmp_path / "new", ["AIKO", "Chie", "Dan"], 10)
    assert record.places([replace(rows[0], start=0.01, end=0.09), *new]) == [TRAIN, TRAIN, TEST, None]


def test_a_name_alone_moves_nothing_but_is_stated(record, tmp_path):
    others = spoken(tmp_path / "other", ["Aiko", "Dan"], 10)
    assert record.places(others) == [None, None]
    assert "same names" in record.voices(others, [], "test")[0]
    assert record.voices(others[1:], [], "test") == ("No speaker of the test split is in the training split.", False)
    assert "no full record" in (record | Record(complete=False)).voices(others[1:], [], "test")[0]


def test_typed_dialogues_are_known_when_renamed_or_extended_but_not_by_a_greeting():
    texts = ["hello", "my dog died last week and I cannot sleep"]
    record = Record.of({"train": typed("1", *texts)})
    assert record.places(typed("chat/1", *texts)) == [TRAIN] * 2
    assert record.places(typed("1", *texts, "thank you")) == [TRAIN] * 3
    assert record.places(typed("1", "hello", "one large latte with oat milk, please")) == [None] * 2


@pytest.mark.parametrize("drawn", [True, False])
def test_what_a_parent_trained_on_leaves_the_held_out_splits(tmp_path, drawn):
    rows = [replace(row, drawn=drawn) for row in spoken(tmp_path, "aabbccddee")]
    parent = Record.of({"train": rows[8:9], "validation": rows[:1]})
    splits = unmet_splits({"train": rows[:6], "validation": rows[6:8], "test": rows[8:]}, met_groups(parent, rows), 0)
    speakers = {split: {row.speaker for row in part} for split, part in splits.items()}
    assert "e" in speakers["train"]
    assert [name in "bcd" for name in speakers.get("test", [])] == ([True] if drawn else [])


def test_a_damaged_record_is_named(tmp_path):
    (tmp_path / RECORD_FILE).write_text("[]")
    with pytest.raises(ValTimingError, match=r"trained_on\.json: the record of training is damaged"):
        Record.read(tmp_path)


def test_a_few_turns_of_long_dialogues_are_known():
    turns = [f"turn {n}: my dog died last week and I cannot sleep" for n in range(9)]
    record = Record.of({"train": typed("1", turns[0]) + typed("2", "yes")})
    assert record.places(typed("1", *turns) + typed("2", "yes", *turns)) == [TRAIN] * 19
