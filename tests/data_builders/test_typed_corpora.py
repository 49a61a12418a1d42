import json

import datasets
import pytest

from mini_corpora import write_audio, write_csv
from valtiming import ValTimingError
from valtiming.cli import main
from valtiming.data_builders import load_corpus
from valtiming.data_builders.corpus import read_corpus, read_splits
from valtiming.formats.tables import read_table

HEADER = "dialogue,speaker,label,text"


def chat(speaker=lambda dialogue: "client", dialogues=20):
    """Each dialogue says "yes" twice."""
    texts = ["yes", "my dog died", "yes", "it's Tuesday"]
    return [(f"d{d}", speaker(d), int(n == 1), text) for d in range(dialogues) for n, text in enumerate(texts)]


def places(rows, name):
    return len({(getattr(row, name), row.split) for row in rows})


def test_a_role_does_not_tie_typed_dialogues_together(tmp_path, capsys):
    table = write_csv(tmp_path / "chat.csv", HEADER, chat())
    assert main(["data", "check", str(table), "--json"]) == 0
    splits = json.loads(capsys.readouterr().out)["splits"]
    assert [part["dialogues"] for part in splits.values()] == [14, 3, 3, 20]
    assert main(["data", "split", str(table), "-o", str(tmp_path / "split.csv")]) == 0
    written = {(row["dialogue"], row["split"]) for row in read_table(tmp_path / "split.csv").rows}
    assert written == {(row.dialogue, row.split) for row in read_corpus("folder", table).rows}
    assert len(written) == 20
    first = load_corpus("folder", tmp_path / "split.csv")["test"][1]
    assert [first[key] for key in ("audio", "speaker", "role", "text")] == [None, None, "client", "my dog died"]


def test_a_person_who_types_in_several_dialogues_stays_in_one_split(tmp_path):
    rows = read_corpus("folder", write_csv(tmp_path / "chat.csv", HEADER, chat(lambda d: f"p{d // 2}"))).rows
    assert (places(rows, "speaker"), places(rows, "dialogue")) == (10, 20)


def test_a_typed_dialogue_in_two_given_splits_is_refused(tmp_path):
    rows = [(*row, "test" if n in (1, 8) else "train") for n, row in enumerate(chat(dialogues=2))]
    (problem,) = read_corpus("folder", write_csv(tmp_path / "chat.csv", f"{HEADER},split", rows)).problems
    assert "chat.csv:3: the dialogue 'd0' is in two splits" in problem


def test_typed_lengths_that_give_the_label_away_are_reported(tmp_path, capsys):
    rows = [(f"d{n // 4}", "client", n % 2, "word " * (1 + 9 * (n % 2) + n % 3)) for n in range(80)]
    assert main(["data", "check", str(write_csv(tmp_path / "chat.csv", HEADER, rows))]) == 0
    assert "the length alone predicts the label" in capsys.readouterr().out


def test_a_model_gets_the_rows_that_have_its_inputs(tmp_path):
    spoken = [(write_audio(tmp_path / f"{n}.wav", 0.1).name, "", f"s{n}", n % 2, "hi" * (n < 2)) for n in range(6)]
    write_csv(tmp_path / "metadata.csv", f"file_name,{HEADER}", spoken + [("", *row) for row in chat()])
    for inputs, count in [(["audio"], 6), (["text"], 82), (["audio", "text"], 86)]:
        assert sum(map(len, read_splits("folder", tmp_path, inputs=inputs).values())) == count
    with pytest.raises(ValTimingError, match="no row has audio for the model; the `words` recipe"):
        read_splits("folder", write_csv(tmp_path / "typed" / "chat.csv", HEADER, chat()), inputs=["audio"])


def test_a_typed_dataset_is_read_as_its_table_is(tmp_path, monkeypatch):
    monkeypatch.setattr("valtiming.data_builders.audio_datasets.cached_assets_path", lambda *names: tmp_path)
    records = [dict(zip(HEADER.split(","), row, strict=True)) for row in chat()]
    datasets.Dataset.from_list(records).save_to_disk(tmp_path / "saved")
    first = load_corpus("folder", tmp_path / "saved", audio=True)
    assert first.num_rows == {"train": 56, "validation": 12, "test": 12}
    first.save_to_disk(tmp_path / "again")
    assert list(load_corpus("folder", tmp_path / "again")["test"]["dialogue"]) == list(first["test"]["dialogue"])


def test_a_spreadsheets_ways_never_part_a_dialogue(tmp_path):
    rows = [(f"{n // 4}{'.0' * (n % 2)}", *row[1:]) for n, row in enumerate(chat())]
    table = write_csv(tmp_path / "chat.csv", HEADER.replace("dialogue", "Conversation ID"), rows)
    assert len({row.group for row in read_corpus("folder", table).rows}) == 20
    write_csv(table, HEADER, [(row[0] * (n % 4 == 0), *row[1:]) for n, row in enumerate(chat())])
    assert "chat.csv:3: the dialogue is empty" in read_corpus("folder", table).problems[0]
    assert main(["data", "split", str(table), "-o", str(tmp_path / "split.csv")]) == 1
