import json
import shutil
import subprocess
import sys
import tempfile

import datasets
import pytest
import soundfile

from mini_corpora import write_audio, write_clips, write_csv, write_jvnv, write_meld_st, write_tesc, write_textgrid
from valtiming import ValTimingError
from valtiming.cli import main
from valtiming.data_builders import load_corpus
from valtiming.data_builders.builders import FEATURES, Folder
from valtiming.data_builders.corpus import read_corpus
from valtiming.data_builders.schema import EMOTIONS

ALL_TRAIN = {"ratios": (1, 0, 0)}


def assert_disjoint(corpus, column):
    values = [set(split[column]) for split in corpus.values()]
    assert sum(map(len, values)) == len(set().union(*values))


def test_meld_st_is_split_anew_without_its_rows_of_several_speakers(tmp_path, caplog):
    corpus = load_corpus("meld_st", write_meld_st(tmp_path))
    assert corpus.num_rows == {"train": 12, "validation": 3, "test": 3}
    assert_disjoint(corpus, "speaker")
    assert "several speakers or none, left out: 2" in caplog.text
    assert corpus["test"].features == FEATURES
    assert {(EMOTIONS[row["emotion"]], row["sentiment"], row["text"]) for row in corpus["test"]} == {
        ("anger", 0, "えっ！"),
        ("fear", 1, "えっ！"),
        ("neutral", 2, "えっ！"),
    }


def test_meld_st_comes_from_the_hub_or_says_how_to_get_access(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *args, **kwargs: write_meld_st(tmp_path))
    assert len(read_corpus("meld_st").rows) == 18

    def refuse(*args, **kwargs):
        raise OSError("403")

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    with pytest.raises(ValTimingError, match="Ask for access"):
        load_corpus("meld_st")


def test_jvnv_trains_on_three_speakers_and_validates_on_one(tmp_path):
    corpus = load_corpus("jvnv", write_jvnv(tmp_path))
    assert {name: len(set(split["speaker"])) for name, split in corpus.items()} == {"train": 3, "validation": 1}
    assert [(EMOTIONS[row["emotion"]], row["text"], row["seconds"]) for row in corpus["validation"]] == [
        ("joy", "あはは、やった", 1.0),
        ("sadness", "悲しい", 1.0),
    ]


def test_tesc_keeps_friends_together_unless_split_by_utterance(tmp_path):
    corpus = load_corpus("tesc", write_tesc(tmp_path))
    assert corpus.num_rows == {"train": 20, "validation": 4, "test": 4}
    assert_disjoint(corpus, "audio")
    assert list(corpus["test"]["channel"]) == [0, 1, 0, 1]
    assert len(set(load_corpus("tesc", tmp_path, split_by="utterance")["test"]["audio"])) > 1


@pytest.mark.parametrize(("name", "message"), [("meld_st", "MELD-ST's"), ("jvnv", "JVNV's"), ("tesc", "start and end")])
def test_another_layout_is_refused(tmp_path, name, message):
    with pytest.raises(ValTimingError, match=message):
        load_corpus(name, write_clips(tmp_path, "abc"))


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("meld", "."), {}, "unknown corpus"),
        (("folder",), {}, "needs a data folder"),
        (("folder", "no/such/folder"), {}, "no such file or folder"),
        (("folder", "."), {"split_by": "pairs"}, "unknown split_by"),
        (("jvnv", "."), {"require": ["label"]}, "no timing labels"),
    ],
)
def test_bad_settings(arguments, options, message):
    with pytest.raises(ValTimingError, match=message):
        load_corpus(*arguments, **options)


def test_an_edit_is_never_hidden_and_no_cache_is_left(tmp_path, monkeypatch):
    folder, scratch = write_clips(tmp_path / "corpus", "a"), tmp_path / "scratch"
    scratch.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", scratch)

    def labels_from_a_kept_cache():
        builder = Folder(folder, cache_dir=str(tmp_path / "kept"), **ALL_TRAIN)
        builder.download_and_prepare()
        return list(builder.as_dataset()["train"]["label"])

    before = load_corpus("folder", folder, **ALL_TRAIN)
    assert labels_from_a_kept_cache() == [0, 1, 0, 1]
    table = folder / "metadata.csv"
    table.write_text(table.read_text().replace("a_0.wav,a,0", "a_0.wav,a,1"))
    assert list(load_corpus("folder", folder, **ALL_TRAIN)["train"]["label"]) == [1, 1, 0, 1]
    assert labels_from_a_kept_cache() == [1, 1, 0, 1]
    assert list(before["train"].filter(lambda row: row["label"])["label"]) == [1, 1]
    assert list(scratch.iterdir()) == []


def test_a_bare_folder_of_audio_needs_no_labels_and_sees_a_new_file(tmp_path):
    write_audio(tmp_path / "a.wav")
    (tmp_path / "a.txt").write_text("what was said")
    (tmp_path / "._a.wav").write_text("macOS")
    assert load_corpus("folder", tmp_path, require=(), **ALL_TRAIN).num_rows == {"train": 1}
    write_audio(tmp_path / "deeper" / "b.flac")
    assert load_corpus("folder", tmp_path, require=(), **ALL_TRAIN).num_rows == {"train": 2}
    with pytest.raises(ValTimingError):
        load_corpus("folder", tmp_path)


def test_a_speaker_in_two_folders_stays_in_one_split(tmp_path):
    first, second = write_clips(tmp_path / "1", "abcde"), write_clips(tmp_path / "2", "ABCDE")
    rows = read_corpus("folder", [first, second]).rows
    assert len({(row.speaker.lower(), row.split) for row in rows}) == 5
    held_out = write_clips(tmp_path / "3", "a", split="test")
    assert {row.split for row in read_corpus("folder", [first, held_out]).rows if row.speaker == "a"} == {"test"}
    with pytest.raises(ValTimingError, match="'a' is in two splits"):
        load_corpus("folder", [held_out, write_clips(tmp_path / "4", "a", split="train")])


def test_the_split_depends_on_neither_row_order_nor_place(tmp_path):
    rows = [(write_audio(tmp_path / "1" / f"{n}.wav", 0.1).name, n % 2) for n in range(12)]
    write_csv(tmp_path / "1" / "metadata.csv", "file_name,label", rows)
    write_csv(shutil.copytree(tmp_path / "1", tmp_path / "2") / "metadata.csv", "file_name,label", rows[::-1])
    first, second = (read_corpus("folder", tmp_path / name) for name in "12")
    assert [row.split for row in first.rows] == [row.split for row in second.rows][::-1]
    assert "no speaker" in first.notices()[0]


def test_a_dialogue_ties_its_speakers_and_a_speaker_ties_dialogues(tmp_path):
    talks = ["ab", "bc", "de", "fg"]
    rows = [(f"{talk}.wav", n / 2, n / 2 + 0.4, name, n) for talk in talks for n, name in enumerate(talk)]
    for talk in talks:
        write_audio(tmp_path / f"{talk}.wav")
    table = write_csv(tmp_path / "labels.csv", "file_name,start,end,speaker,label", rows)
    assert [row.group[-1] for row in read_corpus("folder", tmp_path).rows] == list("aaaaddff")
    assert len({row.group for row in read_corpus("folder", table, split_by="speaker").rows}) == 7
    assert len({row.group for row in read_corpus("folder", table, split_by="recording").rows}) == 4


def test_folders_named_for_splits_are_those_splits(tmp_path):
    write_clips(tmp_path / "train", "a")
    write_clips(tmp_path / "dev", "b")
    assert load_corpus("folder", tmp_path).num_rows == {"train": 4, "validation": 4}


def test_empty_and_skip_labels_are_left_out_and_counted(tmp_path):
    labels = ["1", "", "skip", "0", "SKIP"] * 3
    rows = [(write_audio(tmp_path / f"{n}.wav", 0.1).name, n // 5, label) for n, label in enumerate(labels)]
    write_csv(tmp_path / "metadata.csv", "file_name,speaker,label", rows)
    corpus = read_corpus("folder", tmp_path)
    assert [row.label for row in corpus.rows] == [1, 0] * 3
    assert {what: len(rows) for what, rows in corpus.notes.items()} == {
        "rows with no label, left out": 3,
        "rows labelled skip, left out": 6,
    }
    everything = read_corpus("folder", tmp_path, require=()).rows
    assert [row.label for row in everything] == [1, None, None, 0, None] * 3
    assert {(row.speaker, row.split) for row in everything} == {(row.speaker, row.split) for row in corpus.rows}


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([(0, ""), (0, "")], "only one class: all 2 labelled rows are non-validate"),
        ([(0, "train"), (1, "test")], "the train split has only one class"),
        ([("", ""), ("skip", "")], "no row has a label"),
    ],
)
def test_a_corpus_with_nothing_to_learn_is_refused(tmp_path, cells, message):
    rows = [(write_audio(tmp_path / f"{n}.wav", 0.1).name, *rest) for n, rest in enumerate(cells)]
    (problem,) = read_corpus("folder", write_csv(tmp_path / "t.csv", "file_name,label,split", rows)).problems
    assert message in problem


def test_a_reply_on_the_same_channel_is_cut_from_the_clip(tmp_path):
    write_audio(tmp_path / "talk.wav", 10, channels=2)
    rows = [(0, 4, 0, "a", 1), (1, 1.5, 0, "b", 0), (3.5, 6, 0, "b", ""), (6, 8, 0, "a", 1), (7.5, 9, 1, "b", 0)]
    write_csv(tmp_path / "talk.csv", "start,end,channel,speaker,label", rows)
    rows = read_corpus("folder", tmp_path, **ALL_TRAIN).rows
    assert [(row.end, row.seconds) for row in rows if row.speaker == "a"] == [(3.5, 3.5), (8, 2)]


def test_labels_beside_each_recording(tmp_path):
    for name in ("praat", "audacity", "unlabelled"):
        write_audio(tmp_path / f"{name}.wav", 5, channels=2)
    tiers = {
        "Aiko ch1 label": [(0, 1, "validate (0.830, sadness)"), (1, 2, ""), (2, 3, "0 (0.120)")],
        "words": [(0, 1, "hello")],
    }
    write_textgrid(tmp_path / "praat.TextGrid", tiers)
    (tmp_path / "audacity.txt").write_text("0.5\t1.5\tnon-validate\n\\\t100\t200\n")
    corpus = read_corpus("folder", tmp_path, **ALL_TRAIN)
    assert corpus.problems == []
    assert [(row.start, row.end, row.channel, row.speaker, row.label) for row in corpus.rows] == [
        (0.5, 1.5, None, None, 0),
        (0, 1, 1, "Aiko", 1),
        (2, 3, 1, "Aiko", 0),
    ]
    assert corpus.notes["recordings with no labels beside them, left out"] == [str(tmp_path / "unlabelled.wav")]
    write_textgrid(tmp_path / "praat.TextGrid", {"Aiko": [(0, 1, "validate"), (2, 3, "valdate")]})
    assert "Aiko at 2.000 s: unknown label 'valdate'" in read_corpus("folder", tmp_path).problems[0]
    write_textgrid(tmp_path / "praat.TextGrid", {"Aiko": [(0, 1, "hello")]})
    assert "valtiming data label" in read_corpus("folder", tmp_path).problems[0]


def test_two_candidate_tables_are_not_guessed_between(tmp_path):
    shutil.copy(write_clips(tmp_path, "abc") / "metadata.csv", tmp_path / "metadata.tsv")
    assert "could each hold the labels" in read_corpus("folder", tmp_path).problems[0]


def test_check_lists_every_problem_with_its_row(tmp_path, capsys):
    write_audio(tmp_path / "a.wav", 2)
    (tmp_path / "broken.wav").write_text("not audio")
    rows = [
        ("a.wav", 0, 1, "", "ann", 1, "train"),
        ("gone.wav", 0, 1, "", "ann", 0, "train"),
        ("a.wav", 1, 9, "", "ann", 0, "train"),
        ("a.wav", 0, 1, "", "ann", 0, "train"),
        ("a.wav", 1, 2, "", "Ann", 0, "test"),
        ("a.wav", 0, 0.5, "", "ann", "maybe", "train"),
        ("a.wav", 1, 0.5, "", "ann", 0, "train"),
        ("a.wav", 0, 0.2, 1, "ann", 0, "train"),
        ("broken.wav", "", "", "", "ann", 0, "train"),
    ]
    write_csv(tmp_path / "metadata.csv", "file_name,start,end,channel,speaker,label,split", rows)
    assert main(["data", "check", str(tmp_path), "--json"]) == 1
    captured = capsys.readouterr()
    problems = dict(p.split("metadata.csv:", 1)[1].split(": ", 1) for p in json.loads(captured.out)["problems"])
    causes = ["missing audio", "outside", "duplicate", "two splits", "unknown label", "not after", "channel", "corrupt"]
    assert len(problems) == len(causes)
    for line, cause in enumerate(causes, 3):
        assert cause in problems[str(line)]
        assert problems[str(line)] in captured.err
    with pytest.raises(ValTimingError, match="8 problems"):
        load_corpus("folder", tmp_path)


def test_check_reports_each_split(tmp_path, capsys):
    assert main(["data", "check", str(write_tesc(tmp_path)), "--json"]) == 0
    train = json.loads(capsys.readouterr().out)["splits"]["train"]
    assert (train["utterances"], train["speakers"], train["groups"]) == (20, 10, 5)
    assert train["labels"] == {"non-validate": 10, "validate": 10}
    assert (train["hours"], train["seconds"]["median"]) == pytest.approx((20 * 0.6 / 3600, 0.6))


def test_check_takes_a_corpus_of_emotions_for_what_it_is(tmp_path, capsys):
    rows = [(write_audio(tmp_path / f"{name}.wav", 0.1).name, name, "Happy") for name in "abc"]
    write_csv(tmp_path / "metadata.csv", "file_name,speaker,emotion", rows)
    assert main(["data", "check", str(tmp_path)]) == 0
    assert "joy" in capsys.readouterr().out
    assert main(["data", "check", str(tmp_path), "--label-column", "timing"]) == 1
    assert "no 'timing' column" in capsys.readouterr().err


def test_the_data_command_imports_nothing_heavy(tmp_path):
    write_tesc(tmp_path)
    write_csv(tmp_path / "said.csv", "start,end,speaker,text", [(0, 1, "a", "oh"), (1, 2, "b", "okay")])
    script = """
import sys
from valtiming.cli import main
for command in ("check .", "split metadata.csv -o s.csv", "label said.csv -o d.csv", "agree metadata.csv s.csv"):
    assert main(["data", *command.split()]) == 0
assert not {"torch", "transformers", "datasets", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


@pytest.mark.parametrize("given", [".", "talk.TextGrid"])
def test_a_video_beside_its_sound_is_no_second_recording(tmp_path, given):
    shutil.copy(write_audio(tmp_path / "talk.wav", 5), tmp_path / "talk.mov")
    write_textgrid(tmp_path / "talk.TextGrid", {"label": [(0, 1, "validate"), (2, 3, "non-validate")]}, 5)
    corpus = read_corpus("folder", tmp_path / given, ratios=[1, 0, 0])
    assert not corpus.problems
    assert [row.audio for row in corpus.rows] == [str(tmp_path / "talk.wav")] * 2


def test_check_refuses_the_splits_that_train_would(tmp_path, capsys):
    cells = [("a", 0, "train"), ("a", 1, "train"), ("b", 0, "validation"), ("c", 0, "test")]
    rows = [(write_audio(tmp_path / f"{n}.wav", 0.1).name, *rest) for n, rest in enumerate(cells)]
    write_csv(tmp_path / "metadata.csv", "file_name,speaker,label,split", rows)
    assert main(["data", "check", str(tmp_path)]) == 1
    assert "the validation split has one class only (0 validate, 1 non-validate)" in capsys.readouterr().err
    write_csv(tmp_path / "metadata.csv", "file_name,speaker,label,split", [(*row[:3], "test") for row in rows])
    assert main(["data", "check", str(tmp_path)]) == 0
    assert "`train` would refuse this corpus on its own" in capsys.readouterr().out


def test_check_names_each_silent_or_too_short_clip(tmp_path, capsys):
    write_clips(tmp_path, "abc")
    soundfile.write(tmp_path / "a_0.wav", [0.0] * 8000, 8000)
    write_audio(tmp_path / "b_1.wav", 0.02)
    assert main(["data", "check", str(tmp_path), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [warning.split("metadata.csv:")[1] for warning in report["warnings"]] == [
        "2: the clip is silent, so training will skip it",
        "7: the clip is under 25 ms, so training will skip it",
    ]
    assert report["splits"]["all"]["utterances"] == 10


@pytest.mark.parametrize(
    ("header", "cells"), [("offset,duration", (2.9, 2.8)), ("start,duration", (2.9, 2.8)), ("onset,offset", (2.9, 5.7))]
)
def test_a_span_may_be_given_as_manifests_give_it(tmp_path, header, cells):
    write_audio(tmp_path / "talk.wav", 8)
    whole = ("talk.wav", "", "", 0)
    table = write_csv(tmp_path / "t.csv", f"audio_filepath,{header},label", [("talk.wav", *cells, 1), whole])
    corpus = read_corpus("folder", table, **ALL_TRAIN)
    assert (corpus.problems, [(row.start, row.end) for row in corpus.rows]) == ([], [(2.9, 5.7), (None, None)])
    write_csv(table, f"file_name,{header},label", [("talk.wav", *cells, 1), ("talk.wav", "", cells[1], 0)])
    assert "t.csv:3: the start is empty" in read_corpus("folder", table, **ALL_TRAIN).problems[0]


def test_a_folder_for_each_class(tmp_path):
    for split in ("train", "validation", "test"):
        for label in ("validate", "Non_validate"):
            write_audio(tmp_path / split / label / "1.wav", 0.1)
    corpus = load_corpus("folder", tmp_path)
    assert [list(part["label"]) for part in corpus.values()] == [[0, 1]] * 3
    assert all(f"/{name}/" in path for name in ("train", "validation", "test") for path in corpus[name]["audio"])
    write_audio(tmp_path / "train" / "maybe" / "1.wav", 0.1)
    with pytest.raises(ValTimingError, match="a folder named for its class"):
        load_corpus("folder", tmp_path)


def test_a_speakers_folders_stay_in_one_split_and_a_class_may_be_an_emotion(tmp_path, capsys):
    for name in "abcdef":
        for emotion in ("sad", "joy"):
            write_audio(tmp_path / emotion / name / "1.wav", 0.1)
    rows = read_corpus("folder", tmp_path, require=["emotion"]).rows
    assert len({(row.audio.split("/")[-2], row.split) for row in rows}) == 6
    assert main(["data", "check", str(tmp_path)]) == 0
    assert "sadness" in capsys.readouterr().out


@pytest.mark.parametrize("suffix", ["wav", "flac"])
def test_a_silent_stretch_of_one_channel_is_named_and_a_pause_is_not(tmp_path, capsys, suffix):
    samples = soundfile.read(write_audio(tmp_path / "noise.wav", 12, channels=2))[0]
    samples[8000:24_000, 1] = samples[42_000:86_000] = 0
    soundfile.write(tmp_path / f"talk.{suffix}", samples, 8000)
    rows = [(f"talk.{suffix}", *rest) for rest in [(1.1, 2.9, 0, 1), (1.1, 2.9, 1, 0), (5, 10, 0, 0)]]
    table = write_csv(tmp_path / "t.csv", "file_name,start,end,channel,label", rows)
    assert main(["data", "check", str(table), "--json", "--ratios", "1", "0", "0"]) == 0
    assert json.loads(capsys.readouterr().out)["warnings"][:-1] == [
        f"{table}:3: the clip is silent, so training will skip it"
    ]
