import random
from collections import Counter

import pytest

from mini_corpora import write_audio, write_csv
from valtiming import ValTimingError
from valtiming.cli import main
from valtiming.data_builders.schema import SPLITS
from valtiming.data_builders.splitting.assigning import assign_folds, assign_splits
from valtiming.formats.tables import read_table

RATIOS = (0.66, 0.16, 0.18)


def skewed(speakers, rows=3000):
    """A few speakers say most, and each has a label balance of their own."""
    rng = random.Random(0)
    groups = rng.choices(range(speakers), [1 / (rank + 3) for rank in range(speakers)], k=rows)
    return [f"s{group}" for group in groups], [rng.choices("abc", [3, 2, 1 + group % 3])[0] for group in groups]


@pytest.mark.parametrize("speakers", [40, 400])
def test_splits_are_disjoint_and_match_the_shares_and_the_classes(speakers):
    groups, labels = skewed(speakers)
    splits = assign_splits(groups, labels, RATIOS)
    assert len(set(zip(groups, splits, strict=True))) == len(set(groups))
    cells = Counter(zip(splits, labels, strict=True))
    for split, ratio in zip(SPLITS, RATIOS, strict=True):
        assert splits.count(split) / len(splits) == pytest.approx(ratio, abs=0.01)
        for label in "abc":
            assert cells[split, label] / splits.count(split) == pytest.approx(labels.count(label) / 3000, abs=0.01)


@pytest.mark.parametrize("speakers", [8, 400])
def test_the_order_of_the_rows_does_not_count(speakers):
    groups, labels = skewed(speakers)
    assert assign_splits(groups[::-1], labels[::-1], RATIOS)[::-1] == assign_splits(groups, labels, RATIOS)


def test_the_seed_counts():
    assert assign_splits(*skewed(400), RATIOS, seed=1) != assign_splits(*skewed(400), RATIOS, seed=2)


def test_a_given_split_is_kept_and_its_group_follows():
    splits = assign_splits(list("aabbccdd"), [0, 1] * 4, (2, 1, 1), given=["test", *[None] * 7])
    assert splits[:2] == ["test", "test"]
    assert Counter(splits) == {"train": 4, "validation": 2, "test": 2}


def test_a_class_that_one_speaker_holds_goes_to_train():
    assert assign_splits(list("aabbcc"), [0, 0, 1, 0, 0, 0], RATIOS)[2] == "train"


def test_folds_are_disjoint_and_even():
    groups, labels = skewed(200)
    folds = assign_folds(groups, labels, 5, seed=0)
    assert len(set(zip(groups, folds, strict=True))) == len(set(groups))
    assert [folds.count(fold) for fold in range(5)] == pytest.approx([600] * 5, abs=30)
    with pytest.raises(ValTimingError, match=r"at least 5 groups .* only 2"):
        assign_folds(["a", "b"], [0, 1], 5)


@pytest.mark.parametrize("ratios", [(1,), (0, 0, 0), (1, -1, 1), (float("nan"), 1, 1)])
def test_bad_ratios(ratios):
    with pytest.raises(ValTimingError, match="ratios"):
        assign_splits(list("abc"), [0, 1, 0], ratios)


def split(tmp_path, *arguments):
    assert main(["data", "split", *map(str, arguments), "--output", str(tmp_path / "out.csv"), "--overwrite"]) == 0
    return read_table(tmp_path / "out.csv")


def test_the_command_pools_tables_and_keeps_their_cells(tmp_path, capsys):
    rows = [(f"=line {n}", f"s{n % 10}", ["joy", "anger"][n // 10 % 2], "00:20:57,256") for n in range(40)]
    first = write_csv(tmp_path / "a.csv", "Utterance,Speaker,Emotion,StartTime", rows[:25])
    shouted = [(text, speaker.upper(), *rest) for text, speaker, *rest in rows[25:]]
    second = write_csv(tmp_path / "b.csv", "utterance,SPEAKER,emotion,starttime", shouted)
    table = split(tmp_path, first, second, "--ratios", 6, 2, 2, "--stratify", "emotion")
    assert list(table.columns.values()) == ["Utterance", "Speaker", "Emotion", "StartTime", "split"]
    assert [tuple(row.values())[:4] for row in table.rows] == rows[:25] + shouted
    assert len({(row["speaker"].lower(), row["split"]) for row in table.rows}) == 10
    assert Counter(row["split"] for row in table.rows) == {"train": 24, "validation": 8, "test": 8}
    assert "'=line 0" in (tmp_path / "out.csv").read_text()
    assert "24 (60.0%)" in capsys.readouterr().out


def test_the_command_keeps_a_split_column_and_refuses_one_that_leaks(tmp_path, capsys):
    table = write_csv(tmp_path / "a.csv", "speaker,Split", [("a", "test"), ("b", "dev"), ("c", "train"), ("a", "")])
    assert [row["split"] for row in split(tmp_path, table).rows] == ["test", "validation", "train", "test"]
    write_csv(table, "speaker,split", [("a", "test"), ("b", "train"), ("c", "train"), ("a", "train")])
    assert main(["data", "split", str(table), "-o", str(tmp_path / "new.csv")]) == 1
    assert "a.csv:5: the speaker 'a' is in two splits" in capsys.readouterr().err
    assert not (tmp_path / "new.csv").exists()
    assert len({(row["speaker"], row["split"]) for row in split(tmp_path, table, "--resplit").rows}) == 3


def test_rows_of_several_speakers_are_counted_or_dropped(tmp_path, capsys):
    table = write_csv(tmp_path / "a.csv", "speaker,label", [(name, 1) for name in ["A", "B", "Sandy", "A and B"]])
    assert len(split(tmp_path, table).rows) == 4
    assert "several speakers" in capsys.readouterr().err
    assert [row["speaker"] for row in split(tmp_path, table, "--drop-shared").rows] == ["A", "B", "Sandy"]


def test_file_names_still_lead_to_the_audio_from_the_outputs_folder(tmp_path):
    rows = [(write_audio(tmp_path / "corpus" / f"{name}.wav", 0.1).name, name) for name in "abc"]
    table = split(tmp_path, write_csv(tmp_path / "corpus" / "a.csv", "file_name,speaker", rows))
    assert [row["file_name"] for row in table.rows] == ["corpus/a.wav", "corpus/b.wav", "corpus/c.wav"]


def test_too_few_speakers_says_what_is_possible(tmp_path, capsys):
    table = write_csv(tmp_path / "a.csv", "speaker,text", [("a", 1), ("b", 2), ("b", 3)])
    assert main(["data", "split", str(table), "-o", str(tmp_path / "out.csv")]) == 1
    assert "only 2 (speaker a, speaker b). Add speakers, or give a ratio of 0" in capsys.readouterr().err
    assert {row["split"] for row in split(tmp_path, table, "--ratios", 0.8, 0.2, 0).rows} == {"train", "validation"}
    assert {row["split"] for row in split(tmp_path, table, "--split-by", "utterance").rows} == set(SPLITS)
