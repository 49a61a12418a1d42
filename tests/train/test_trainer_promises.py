"""A stage's Trainer does what any transformers Trainer does."""

import logging
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scipy.special import softmax
from sklearn.metrics import roc_auc_score
from transformers import AutoConfig, AutoFeatureExtractor, AutoModel, Trainer, TrainerCallback

import valtiming
from runs import TIMING_ONLY, largest_difference, train, trainer_of
from speech import RATE, utterance
from tiny import ENCODERS, save_backbone
from valtiming import ValTimingError
from valtiming.audio import load_audio
from valtiming.data_builders import load_corpus
from valtiming.train.data.dataset import UtteranceDataset
from valtiming.train.engine import arguments
from valtiming.train.engine.backbones import load_encoder
from valtiming.train.recipes.settings import EncoderSettings, Stage
from valtiming.train.runs.plan import TRAINERS

SHORT = (*TIMING_ONLY, "timing.branches.paralinguistic=null", "trainer.max_steps=2", "trainer.warmup_steps=0")


@pytest.fixture(scope="module")
def corpus(corpus_dir):
    return load_corpus("folder", corpus_dir)


@pytest.fixture(scope="module")
def trainer(tmp_path_factory, corpus_dir, backbone_dir):
    settings = (*SHORT, "timing.branches.emotion.strategy=lora", "trainer.learning_rate=0.03")
    trainer = trainer_of("timing", tmp_path_factory.mktemp("run"), corpus_dir, backbone_dir, *settings)
    trainer.train()
    return trainer


def arguments_with(**settings):
    return arguments.training_arguments(Stage(trainer=settings), Path("unused"), 0, ("loss",))


def test_the_saved_model_gives_what_predict_gave(trainer, corpus, tmp_path):
    output = trainer.predict(corpus["test"])
    assert output.label_ids.tolist() == list(corpus["test"]["label"])
    assert output.metrics["test_roc_auc"] == roc_auc_score(output.label_ids, np.diff(output.predictions)[:, 0])
    trainer.save_model(tmp_path)
    detector = valtiming.load(tmp_path)
    scores = [detector.score(load_audio(path), RATE) for path in corpus["test"]["audio"]]
    assert scores == pytest.approx(softmax(output.predictions, 1)[:, 1], abs=1e-4)
    np.testing.assert_array_equal(trainer.predict(corpus["test"]).predictions, output.predictions)


def test_save_model_defaults_to_the_output_folder(trainer):
    trainer.save_model()
    assert valtiming.load(trainer.args.output_dir).threshold == 0.5


def test_predict_takes_clips_with_no_labels(trainer, corpus):
    output = trainer.predict([{"audio": path} for path in corpus["test"]["audio"]])
    assert output.label_ids is None and "test_loss" not in output.metrics
    np.testing.assert_allclose(output.predictions, trainer.predict(corpus["test"]).predictions)
    with pytest.raises(ValTimingError, match="path under `audio`"):
        trainer.predict([{"input_values": utterance()}])


def test_evaluate_scores_the_dataset_that_it_is_given(trainer, corpus):
    both = trainer.evaluate({"a": corpus["validation"], "b": corpus["test"]})
    assert both["eval_a_loss"] == pytest.approx(trainer.evaluate()["eval_loss"])
    assert both["eval_b_loss"] == pytest.approx(trainer.evaluate(corpus["test"], metric_key_prefix="x")["x_loss"])
    assert both["eval_a_loss"] != pytest.approx(both["eval_b_loss"])


def test_no_private_method_is_overridden():
    private = {name for name in vars(Trainer) if name.startswith("_") and not name.startswith("__")}
    ours = {kind for stage in TRAINERS.values() for kind in stage.__mro__ if kind.__module__.startswith("valtiming")}
    assert not private & {name for kind in ours for name in vars(kind)}


def test_the_few_refused_settings_are_documented():
    page = (Path(__file__).parents[2] / "docs/training.md").read_text()
    for key in arguments.REFUSED:
        assert f"`{key}`" in page
        with pytest.raises(ValTimingError, match=f"trainer.{key} cannot be set"):
            arguments_with(**{key: "something"})


@pytest.mark.parametrize(
    "settings",
    [
        "eval_strategy: 'no', save_strategy: 'no'",
        "save_strategy: best, save_only_model: true, eval_accumulation_steps: 1, remove_unused_columns: false",
        "eval_strategy: steps, eval_steps: 1, save_steps: 2, prediction_loss_only: true, metric_for_best_model: loss",
        "load_best_model_at_end: false, auto_find_batch_size: true, data_seed: 3, optim: adafactor",
    ],
)
def test_a_run_finishes_under_the_trainers_other_settings(settings, tmp_path, corpus_dir, backbone_dir):
    metrics = train(tmp_path, corpus_dir, backbone_dir, *SHORT, f"trainer={{{settings}}}")["timing"]
    assert (metrics["steps"], metrics["rows"]["test"]) == (2, 8)
    assert len((tmp_path / "timing/predictions-test.csv").read_text().splitlines()) == 1 + 8


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"report_to": "swanlab"}, "swanlab, which is not installed"),
        ({"report_to": "tensorbored"}, "report_to must be among"),
        ({"dataloader_persistent_workers": True, "dataloader_num_workers": 0}, "persistent_workers"),
        ({"fp16": True, "use_cpu": True}, "fp16"),
        ({"optim": "schedule_free_adamw"}, "schedulefree"),
        ({"per_device_train_batch_size": 0}, "above 0"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_at_once(settings, message):
    with pytest.raises(ValTimingError, match=message):
        arguments_with(**settings)


def test_apples_gpu_is_used_where_it_is_there(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(arguments, "_OneDeviceArguments", lambda **chosen: chosen)
    monkeypatch.setattr(arguments, "_check_values", lambda *_: None)
    assert not arguments_with()["use_cpu"] and not arguments_with()["bf16"]


def test_workers_do_the_reading_and_change_no_weight(tmp_path, corpus_dir, backbone_dir, monkeypatch):
    settings = (*SHORT, "trainer={max_steps: 6, use_cpu: true}", "encoder.frozen_layers=1", "timing.augment.share=0.5")
    train(tmp_path / "none", corpus_dir, backbone_dir, *settings)
    parent, read = os.getpid(), UtteranceDataset.__getitem__
    monkeypatch.setattr(UtteranceDataset, "__getitem__", lambda *args: read(*args) if os.getpid() != parent else None)
    workers = "trainer={dataloader_num_workers: 2, dataloader_persistent_workers: true}"
    train(tmp_path / "two", corpus_dir, backbone_dir, *settings, workers)
    assert largest_difference(tmp_path / "none/model", tmp_path / "two/model") == 0


def test_drop_last_drops_no_row_from_the_final_scores(tmp_path, corpus_dir, backbone_dir):
    settings = "trainer={dataloader_drop_last: true, per_device_eval_batch_size: 3}"
    trainer = trainer_of("emotion", tmp_path, corpus_dir, backbone_dir, settings)
    trainer.fit()
    assert trainer.state.global_step == 2 * (24 // 7)
    output = trainer.predict(trainer.eval_dataset)
    assert output.predictions.shape == (8, 7) and list(output.label_ids) == [0, 1, 2, 3, 4, 5, 6, 0]


def test_a_run_names_its_device_and_keeps_its_loggers_files(tmp_path, corpus_dir, backbone_dir, caplog):
    pytest.importorskip("tensorboardX")
    caplog.set_level(logging.INFO, "valtiming")
    timing = train(tmp_path, corpus_dir, backbone_dir, *SHORT, "trainer.report_to=tensorboard")["timing"]
    assert b"eval/roc_auc" in b"".join(path.read_bytes() for path in tmp_path.glob("timing/tensorboard/events*"))
    assert not (tmp_path / "timing/checkpoints").exists()
    assert f"on {timing['device']} in float32" in caplog.text
    assert "warm-up" not in caplog.text


@pytest.mark.parametrize("steps", [1, 20])
def test_a_run_that_ends_inside_its_warm_up_says_so(steps, tmp_path, corpus_dir, backbone_dir, caplog):
    class Stop(TrainerCallback):
        def on_step_end(self, args, state, control, **kwargs):
            control.should_training_stop = True

    settings = (*SHORT, f"trainer={{max_steps: {steps}, warmup_steps: 10}}", "data.sample=8")
    trainer = trainer_of("timing", tmp_path, corpus_dir, backbone_dir, *settings)
    trainer.add_callback(Stop())
    trainer.train()
    assert caplog.text.count("ends at step 1, inside its warm-up of 10") == 1


def loaded_whole(folder):
    model, report = AutoModel.from_pretrained(folder, output_loading_info=True)
    assert not any(report.values())
    return model


@pytest.mark.parametrize("stage", ["emotion", "paralinguistic"])
def test_a_saved_hubert_keeps_its_mask_embedding(stage, tmp_path, corpus_dir):
    backbone = AutoModel.from_config(AutoConfig.for_model(**ENCODERS["hubert-layer"] | {"mask_time_prob": 0.05}))
    backbone.save_pretrained(tmp_path / "backbone")
    train(tmp_path / "run", corpus_dir, tmp_path / "backbone", *SHORT[3:], "data.sample=8", stages=[stage])
    folder = tmp_path / "run" / stage / "encoder"
    trained = load_file(folder / "heads.safetensors").get("mask_embedding", backbone.masked_spec_embed)
    assert torch.equal(loaded_whole(folder).masked_spec_embed, trained)
    assert torch.equal(trained, backbone.masked_spec_embed) == (stage == "emotion")


def test_a_saved_whisper_encoder_loads_and_runs(tmp_path, corpus_dir):
    backbone = save_backbone(tmp_path / "backbone", "whisper")
    trainer = trainer_of("emotion", tmp_path / "run", corpus_dir, backbone, "data.sample=8", "encoder.block_seconds=1")
    trainer.save_model(tmp_path / "saved")
    model, ours = loaded_whole(tmp_path / "saved"), trainer.model.encoder.model.cpu()
    for encoder in (model.encoder, load_encoder(tmp_path / "saved", EncoderSettings()).model):
        torch.testing.assert_close(encoder.state_dict(), ours.state_dict(), rtol=0, atol=0)
    extractor = AutoFeatureExtractor.from_pretrained(tmp_path / "saved")
    inputs = extractor(utterance(), sampling_rate=RATE, return_tensors="pt")
    assert model.encoder(**inputs).last_hidden_state.shape == (1, 50, 32)
