"""The emotion head is true of the finished model, and is passed on."""

import csv

import pytest

import valtiming
from runs import TIMING_ONLY, train
from speech import RATE, write_corpus
from tiny import save_backbone
from tiny_runs import altered
from valtiming.audio import load_audio

TIMED = ("paralinguistic.enabled=false", "trainer.num_train_epochs=1")


@pytest.fixture(scope="module")
def corpora(tmp_path_factory):
    """The same clips twice: with the hum called sadness, and with no emotions."""
    folder = tmp_path_factory.mktemp("corpora")
    source = write_corpus(folder / "source")
    felt = altered(source, folder / "felt.csv", lambda row: {**row, "emotion": ("joy", "sadness")[int(row["label"])]})
    return felt, altered(source, folder / "bare.csv", lambda row: {**row, "emotion": ""})


@pytest.fixture(scope="module")
def teacher(tmp_path_factory, corpora, backbone_dir):
    output = tmp_path_factory.mktemp("teacher")
    metrics = train(output, corpora[1], backbone_dir, *TIMED, f"emotion.data.dir={corpora[0]}")
    assert metrics["timing"]["emotion_head"]["unweighted_accuracy"] > 0.8
    return output / "model"


@pytest.fixture(scope="module")
def compact(tmp_path_factory):
    backbone = save_backbone(tmp_path_factory.mktemp("whisper"), "whisper")
    return "timing.enabled=false", "distil.enabled=true", f"distil.encoder={{backbone: {backbone}, frozen_layers: 2}}"


def assert_names_the_emotions(model, felt):
    detector = valtiming.load(model)
    rows = [row for row in csv.DictReader(felt.read_text().splitlines()) if row["split"] == "test"]
    readings = [detector.analyze(load_audio(felt.parent / row["file_name"]), RATE) for row in rows]
    assert sum(reading.emotion == row["emotion"] for reading, row in zip(readings, rows, strict=True)) >= 7
    return detector, readings


def test_the_head_is_true_after_the_encoders_were_fine_tuned(teacher, corpora):
    assert_names_the_emotions(teacher, corpora[0])


def test_distillation_passes_it_on_to_onnx(teacher, corpora, compact, backbone_dir, tmp_path):
    train(tmp_path, corpora[1], backbone_dir, *TIMING_ONLY, *compact, f"distil.teacher={teacher}")
    assert assert_names_the_emotions(tmp_path, corpora[0])[0].backend == "onnx"


def test_training_on_from_a_model_keeps_it(teacher, corpora, backbone_dir, tmp_path):
    train(tmp_path, corpora[1], backbone_dir, *TIMING_ONLY, *TIMED, f"timing.init_from={teacher}")
    assert_names_the_emotions(tmp_path, corpora[0])


def test_with_no_emotion_data_there_is_no_head(corpora, backbone_dir, tmp_path):
    train(tmp_path, corpora[1], backbone_dir, *TIMING_ONLY, *TIMED)
    assert valtiming.load(tmp_path).analyze(load_audio(next(corpora[0].parent.rglob("*.wav"))), RATE).emotions is None
