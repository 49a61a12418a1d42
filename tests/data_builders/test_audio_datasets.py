import io
import json

import datasets
import numpy as np
import pytest
import soundfile
from huggingface_hub import constants
from transformers import AutoFeatureExtractor, Trainer, TrainingArguments

from speech import DIALOGUE, LINES, utterance
from tiny import tiny_model
from tiny_runs import quick
from valtiming import ValTimingError
from valtiming.audio.wav import wav_bytes
from valtiming.cli import main
from valtiming.data_builders import load_corpus
from valtiming.formats.tables import write_table


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "assets"))
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", str(tmp_path / "assets"), raising=False)


@pytest.fixture(scope="module")
def clips(corpus_dir):
    return load_corpus("folder", corpus_dir, audio=True)


def undecoded(split):
    return split.cast_column("audio", datasets.Audio(decode=False))


def samples(row):
    return soundfile.read(io.BytesIO(row["audio"]["bytes"]), dtype="float32")[0]


def test_long_recordings_become_cut_clips_that_name_no_path(tmp_path):
    places = [{key: line[key] for key in ("channel", "start", "end")} for line in LINES]
    write_table(
        tmp_path / "talk.csv", [{"file_name": DIALOGUE, "label": n % 2, **place} for n, place in enumerate(places)]
    )
    split = load_corpus("folder", tmp_path / "talk.csv", ratios=[1, 0, 0], audio=True)["train"]
    assert split.features["audio"] == datasets.Audio(16_000)
    assert list(split["label"]) == [n % 2 for n in range(len(LINES))]
    for number, row in enumerate(undecoded(split)):
        np.testing.assert_allclose(samples(row)[400:8000], utterance(number)[400:8000], atol=0.02)
    split.to_parquet(tmp_path / "pushed.parquet")  # what `push_to_hub` uploads
    assert (
        datasets.Dataset.from_parquet(str(tmp_path / "pushed.parquet"), cache_dir=tmp_path).features == split.features
    )
    assert not any(name in json.dumps(split.remove_columns("audio").to_list()) for name in ("talk.csv", DIALOGUE.name))


def test_a_plain_trainer_learns_from_it(clips, model_dir, tmp_path):
    extractor = AutoFeatureExtractor.from_pretrained(model_dir, trust_remote_code=True)

    def collate(rows):
        batch = extractor(list(map(samples, rows)), sampling_rate=16_000, padding=True, return_tensors="pt")
        return {**batch, "labels": batch["input_values"].new_tensor([row["label"] for row in rows]).long()}

    options = {"max_steps": 6, "learning_rate": 3e-3, "remove_unused_columns": False, "save_strategy": "no"}
    arguments = TrainingArguments(tmp_path, use_cpu=True, report_to="none", **options)
    trainer = Trainer(tiny_model(), arguments, collate, undecoded(clips["train"]), undecoded(clips["train"]))
    before = trainer.evaluate()["eval_loss"]
    trainer.train()
    assert trainer.evaluate()["eval_loss"] < before


def test_a_recipe_trains_from_a_saved_dataset_and_resumes(clips, backbone_dir, tmp_path, capsys):
    clips.save_to_disk(tmp_path / "saved")
    stages_off = ["emotion.enabled=false", "paralinguistic.enabled=false"]
    command = [
        "train",
        "paper",
        "--output",
        str(tmp_path / "run"),
        *quick(backbone_dir, tmp_path / "saved"),
        *stages_off,
    ]
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out)["timing"]["rows"] == {"train": 24, "validation": 8, "test": 8}
    assert main(command) == 0
    assert "already trained" in capsys.readouterr().err


def test_a_hub_dataset_is_read_as_its_corpus_was(clips, corpus_dir, monkeypatch):
    monkeypatch.setattr(datasets, "load_dataset", {"me/talks": clips}.__getitem__)
    again, first = load_corpus("folder", "me/talks"), load_corpus("folder", corpus_dir)
    for name in first:
        for key in ("speaker", "label", "emotion", "sentiment", "seconds"):
            assert list(again[name][key]) == list(first[name][key])
    with pytest.raises(ValTimingError, match="me/other: no such file or folder, and no such dataset"):
        load_corpus("folder", "me/other")


def test_data_check_reads_a_dataset_as_training_does(clips, tmp_path, monkeypatch, capsys):
    clips.save_to_disk(tmp_path / "saved")
    monkeypatch.setattr(datasets, "load_dataset", {"me/talks": clips}.__getitem__)
    for source in (str(tmp_path / "saved"), "me/talks"):
        assert main(["data", "check", source, "--json"]) == 0
        splits = json.loads(capsys.readouterr().out)["splits"]
        assert [splits[name]["utterances"] for name in clips] == [24, 8, 8]


def test_a_mistyped_path_to_a_table_is_not_asked_of_the_hub(monkeypatch):
    monkeypatch.setattr(datasets, "load_dataset", pytest.fail)
    with pytest.raises(ValTimingError, match=r"tlaks/labels\.csv: no such file or folder$"):
        load_corpus("folder", "tlaks/labels.csv")


def test_an_unsplit_dataset_is_split_by_speaker_and_a_changed_one_is_read_anew(clips, tmp_path):
    whole = datasets.concatenate_datasets(list(clips.values()))
    for rows in (40, 39):
        whole.select(range(rows)).save_to_disk(tmp_path / "saved")
        speakers = [list(split["speaker"]) for split in load_corpus("folder", tmp_path / "saved").values()]
        assert sum(map(len, speakers)) == rows
        assert sorted(len(set(names)) for names in speakers) == [1, 1, 3]


def test_a_dataset_without_audio_is_refused(clips, tmp_path):
    clips.remove_columns(["audio", "text"]).save_to_disk(tmp_path / "saved")
    with pytest.raises(ValTimingError, match="needs one Audio column"):
        load_corpus("folder", tmp_path / "saved")


def save(folder, clips, **columns):
    """A dataset of noise, with each clip's length in seconds and its seed."""
    noise = [np.random.default_rng(seed).uniform(-0.2, 0.2, round(16_000 * seconds)) for seconds, seed in clips]
    audio = [{"bytes": wav_bytes(samples.astype("float32")), "path": "clip.wav"} for samples in noise]
    table = datasets.Dataset.from_dict({"audio": audio, **columns})
    info = datasets.DatasetInfo(features=datasets.Features({**table.features, "audio": datasets.Audio()}))
    datasets.Dataset(table.data, info).save_to_disk(folder / "saved")
    return folder / "saved"


def test_times_beside_an_audio_column_are_its_spans(tmp_path):
    saved = save(tmp_path, [(3, n // 2) for n in range(6)], start=[0, 1.5] * 3, end=[1, 2.5] * 3, label=[0, 1] * 3)
    for split in load_corpus("folder", saved).values():
        assert [(row["start"], row["end"], row["seconds"]) for row in split] == [(0, 1, 1), (1.5, 2.5, 1)]
        assert len(set(split["audio"])) == 1


def test_times_that_say_where_a_clip_was_cut_from_cut_nothing(tmp_path, caplog):
    places = {"begin_time": [0, 41, 52], "end_time": [1, 42, 53], "channel": [0, 1, 1]}
    saved = save(tmp_path, [(1, n) for n in range(3)], label=[0, 1, 1], **places)
    split = load_corpus("folder", saved, ratios=[1, 0, 0])["train"]
    assert [(row["start"], row["channel"], row["seconds"]) for row in split] == [(None, None, 1)] * 3
    assert "cut already, so these columns are not used: begin_time, end_time, channel" in caplog.text


def test_a_dataset_of_emotions_is_unpacked_once(tmp_path, monkeypatch):
    saved, opened = save(tmp_path, [(0.1, n) for n in range(3)], emotion=["joy"] * 3), []
    load = datasets.load_from_disk
    monkeypatch.setattr(datasets, "load_from_disk", lambda path: opened.append(path) or load(path))
    assert main(["data", "check", str(saved)]) == 0
    assert opened == [str(saved)]


def test_speakers_under_common_voices_name_stay_in_one_split(tmp_path):
    saved = save(tmp_path, [(0.1, n) for n in range(12)], client_id=list("aaaabbbbcccc"), label=[0, 1] * 6)
    assert sorted("".join(split["speaker"]) for split in load_corpus("folder", saved).values()) == [
        n * 4 for n in "abc"
    ]
