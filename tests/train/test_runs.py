import csv
import json
import shutil

import numpy as np
import pytest
import torch

import valtiming
from runs import TIMING_ONLY, largest_difference, overrides, train, weights
from speech import RATE, silence, write, write_corpus
from tiny import ENCODERS, save_backbone
from valtiming import ValTimingError
from valtiming.audio import load_audio
from valtiming.cli import main
from valtiming.train.data.stages import stage_rows
from valtiming.train.engine.trainer import StageTrainer
from valtiming.train.recipes.loading import load_recipe
from valtiming.train.runs.run import run_recipe
from valtiming.train.timing import TimingTrainer

NO_DROPOUT = ("encoder.dropout=0", "emotion.dropout=0", "timing.dropout=0")


@pytest.fixture(scope="module")
def run(tmp_path_factory, corpus_dir, backbone_dir):
    output = tmp_path_factory.mktemp("run")
    train(output, corpus_dir, backbone_dir, *NO_DROPOUT)
    return output


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(StageTrainer, "train", lambda *args, **kwargs: pytest.fail("it trained"))


def predictions(run, stage="timing", split="test"):
    return list(csv.DictReader((run / stage / f"predictions-{split}.csv").read_text().splitlines()))


def assert_detector_gives_the_runs_predictions(run, stage="timing", tolerance=1e-3):
    detector, rows = valtiming.load(run / "model"), predictions(run, stage)
    scores = [detector.score(load_audio(row["file_name"]), RATE) for row in rows]
    assert scores == pytest.approx([float(row["probability"]) for row in rows], abs=tolerance)
    assert np.ptp(scores) > 0.05
    assert detector.threshold == pytest.approx(float(rows[0]["threshold"]))


def test_a_run_learns_and_records_itself(run):
    metrics = json.loads((run / "metrics.json").read_text())
    assert metrics["timing"]["test"]["roc_auc"] > 0.9
    assert metrics["emotion"]["validation"]["alpha"] != 0.5
    assert metrics["timing"]["versions"]["torch"].startswith(torch.__version__.split("+")[0])
    assert load_recipe(run / "recipe.yaml").timing.projection_size == 16
    assert np.load(run / "paralinguistic" / "centroids.npy").shape == (8, 39)
    assert not [*run.glob("cache"), *run.glob("*/checkpoints")]
    assert_detector_gives_the_runs_predictions(run)


def test_accumulated_equals_large_batch(run, tmp_path, corpus_dir, backbone_dir):
    steps = ["trainer.per_device_train_batch_size=1", "trainer.gradient_accumulation_steps=7"]
    train(tmp_path, corpus_dir, backbone_dir, *NO_DROPOUT, *steps)
    assert largest_difference(run / "model", tmp_path / "model") < 2e-4


def test_tuned_trains_all_three_stages(tmp_path, corpus_dir, backbone_dir):
    settings = overrides(corpus_dir, backbone_dir, "data.corpus=folder", "trainer.gradient_accumulation_steps=1")
    metrics = run_recipe(load_recipe("tuned", settings), tmp_path)
    assert list(metrics) == ["emotion", "paralinguistic", "timing"]
    assert metrics["timing"]["test"]["roc_auc"] > 0.7


def test_a_second_run_skips_finished_stages(run, corpus_dir, backbone_dir, no_training, capsys):
    assert main(["train", "small", "--output", str(run), *overrides(corpus_dir, backbone_dir, *NO_DROPOUT)]) == 0
    output = capsys.readouterr()
    assert output.err.count("already trained") == 3
    assert set(json.loads(output.out)) == {"emotion", "paralinguistic", "timing"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("seed=1", "seed was 42, not 1"),
        ("timing.fusion=mha", "fusion was concat"),
        ("data.limit=7", "data has changed"),
    ],
)
def test_a_stage_made_with_other_settings_is_not_reused(run, corpus_dir, backbone_dir, no_training, change, message):
    with pytest.raises(ValTimingError, match=message):
        train(run, corpus_dir, backbone_dir, *NO_DROPOUT, change)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ("timing.trainer.learning_rat=1", "did you mean learning_rate"),
        ("timing.trainer.metric_for_best_model=f2", "must be one of"),
        ("timing.trainer.lr_scheduler_type=wavy", "wavy"),
        ("timing.data.dir=/no/such/folder", "/no/such/folder"),
        ("timing.branches.emotion.source=/no/such/model", "/no/such/model"),
        ("timing.init_from=/no/such/model", "/no/such/model"),
        ("timing.encoder.layers=3", "more layers"),
        ("timing.fusion=sum", "fusion must be one of concat"),
        ("timing={fusion: gated, branches: {emotion: null}}", "two branches, not 1"),
        ("timing={fusion: mha, projection_size: 6}", "multiple of 4"),
        ("timing={encoder: {frozen_layers: 2}, branches: {emotion: {strategy: lora}}}", "no layer for LoRA"),
        ("timing.trainer={dataloader_drop_last: true, per_device_train_batch_size: 25}", "do not fill one step"),
        ("paralinguistic.units=5000", "too few for 5000 units"),
        ("emotion.data.dir=null", "emotion.enabled=false"),
    ],
)
def test_a_mistake_is_refused_before_any_training(tmp_path, corpus_dir, backbone_dir, no_training, mistake, message):
    with pytest.raises(ValTimingError, match=message):
        train(tmp_path / "run", corpus_dir, backbone_dir, mistake)
    assert not (tmp_path / "run").exists()


def test_a_folder_with_other_things_in_it_is_left_alone(tmp_path, corpus_dir, backbone_dir):
    (tmp_path / "thesis.tex").write_text("mine")
    with pytest.raises(ValTimingError, match="something other than a training run"):
        train(tmp_path, corpus_dir, backbone_dir)


def test_one_stage_needs_those_before_it(tmp_path, corpus_dir, backbone_dir):
    with pytest.raises(ValTimingError, match="emotion stage must run first"):
        train(tmp_path, corpus_dir, backbone_dir, stages=["timing"])


def test_frozen_stays_and_merged_lora_equals_adapted(tmp_path, corpus_dir, backbone_dir, monkeypatch):
    strategies = ("timing.branches.emotion.strategy=frozen", "timing.branches.paralinguistic.strategy=lora")
    margins, finish = [], TimingTrainer.finish

    def watched(self):
        margins.append(self.predict(self.job.rows["test"]).predictions)
        finish(self)
        margins.append(self.predict(self.job.rows["test"]).predictions)

    monkeypatch.setattr(TimingTrainer, "finish", watched)
    train(tmp_path, corpus_dir, backbone_dir, *TIMING_ONLY, *strategies, "timing.calibrate=false")
    np.testing.assert_allclose(*margins, atol=1e-4)
    before, after = weights(backbone_dir), weights(tmp_path / "model")
    changed = {
        name
        for name, value in after.items()
        if ".encoder.model." in name and not torch.equal(value, before[name.split(".encoder.model.")[1]])
    }
    layers = "branches.paralinguistic.encoder.model.encoder.layers"
    assert changed == {f"{layers}.{i}.attention.{part}_proj.weight" for i in (0, 1) for part in "qv"}


def test_silent_clips_are_named_once_and_left_out(tmp_path, corpus_dir, backbone_dir, caplog):
    corpus = shutil.copytree(corpus_dir, tmp_path / "corpus")
    write(corpus / "audio/0-1.wav", silence(1)), write(corpus / "audio/3-2.wav", silence(1))
    metrics = train(tmp_path / "run", corpus, backbone_dir, "trainer.max_steps=1")
    assert [stage["rows"] for stage in metrics.values()] == [{"train": 23, "validation": 8, "test": 7}] * 3
    assert [caplog.text.count(f"{name}.wav: the clip is silent") for name in ("0-1", "3-2")] == [1, 1]


def test_any_audio_encoders_can_stand_side_by_side(tmp_path, corpus_dir):
    from transformers import AutoConfig, AutoModel, SeamlessM4TFeatureExtractor

    sizes = {key: ENCODERS["data2vec"][key] for key in ("hidden_size", "num_attention_heads", "intermediate_size")}
    AutoModel.from_config(AutoConfig.for_model("wav2vec2-bert", num_hidden_layers=2, **sizes)).save_pretrained(
        tmp_path / "b"
    )
    SeamlessM4TFeatureExtractor().save_pretrained(tmp_path / "b")
    others = {"compact": save_backbone(tmp_path / "whisper", "whisper"), "spectrogram": tmp_path / "b"}
    branches = [f"timing.branches.{name}.source={source}" for name, source in others.items()]
    metrics = train(tmp_path / "run", corpus_dir, save_backbone(tmp_path / "data2vec", "data2vec"), *branches)
    assert metrics["timing"]["test"]["roc_auc"] > 0.9
    assert_detector_gives_the_runs_predictions(tmp_path / "run")


def test_the_front_end_can_be_trained_with_activation_checkpointing(tmp_path, corpus_dir, backbone_dir):
    from transformers import TrainingArguments

    option = next(
        name for name in ("activation_checkpointing", "gradient_checkpointing") if hasattr(TrainingArguments, name)
    )
    train(tmp_path, corpus_dir, backbone_dir, *TIMING_ONLY, "encoder.freeze_front_end=false", f"trainer.{option}=true")
    name = "feature_extractor.conv_layers.0.conv.weight"
    trained = weights(tmp_path / "model")[f"branches.paralinguistic.encoder.model.{name}"]
    assert not torch.equal(trained, weights(backbone_dir)[name])


def test_training_can_start_from_a_model(run, tmp_path, corpus_dir, backbone_dir):
    gentle = ("trainer.learning_rate=1e-7", "timing.head_learning_rate=1e-7")
    assert set(train(tmp_path, corpus_dir, backbone_dir, f"timing.init_from={run}", *gentle)) == {"timing"}
    assert 0 < largest_difference(run / "model", tmp_path / "model", but="emotion_head") < 1e-5  # it is fitted anew


def test_early_stopping_ends_on_the_best_weights(tmp_path, corpus_dir, backbone_dir):
    worst_is_best = "trainer={num_train_epochs: 9, metric_for_best_model: loss, greater_is_better: true}"
    settings = (*TIMING_ONLY, worst_is_best, "timing.patience=2", "timing.calibrate=false")
    metrics = train(tmp_path, corpus_dir, backbone_dir, *settings)["timing"]
    assert (metrics["best_step"], metrics["steps"]) == (4, 12)
    first = next(entry for entry in json.loads((tmp_path / "timing/log.json").read_text()) if "eval_loss" in entry)
    assert metrics["validation"]["loss"] == pytest.approx(first["eval_loss"])


def test_the_test_split_can_be_scored_later(tmp_path, corpus_dir, backbone_dir, request):
    assert "test" not in train(tmp_path, corpus_dir, backbone_dir, *TIMING_ONLY, "score_test=false")["timing"]
    request.getfixturevalue("no_training")
    assert "test" in train(tmp_path, corpus_dir, backbone_dir, *TIMING_ONLY)["timing"]


def test_distillation_is_added_to_a_finished_run(run, tmp_path, corpus_dir, backbone_dir):
    output = shutil.copytree(run, tmp_path / "run")
    unlabelled = shutil.copytree(
        corpus_dir / "audio", tmp_path / "unlabelled", ignore=shutil.ignore_patterns("[0-3]-*")
    )
    student = save_backbone(tmp_path / "whisper", "whisper")
    distil = (
        f"distil={{enabled: true, unlabelled: {unlabelled}, encoder: {{backbone: {student}, layers: 1}}}}",
        "distil.augment.share=0.5",
        "distil.trainer.num_train_epochs=4",
    )
    metrics = train(output, corpus_dir, backbone_dir, *NO_DROPOUT, *distil)["distil"]
    assert metrics["rows"]["train"] == 24 + 8
    assert metrics["test"]["roc_auc"] > 0.9
    assert largest_difference(run / "model", output / "teacher") == 0
    assert valtiming.load(output).backend == "onnx"
    assert_detector_gives_the_runs_predictions(output, "distil", tolerance=0.05)


def test_all_four_stages_learn_in_bf16(tmp_path, corpus_dir, backbone_dir, monkeypatch):
    seen, cross_entropy = set(), torch.nn.functional.cross_entropy

    def watched(logits, *args, **options):
        if logits.requires_grad and logits.shape != (64, 7):  # the emotion head is fitted in fp32
            seen.add(torch.is_autocast_enabled(logits.device.type) and torch.get_autocast_dtype(logits.device.type))
        return cross_entropy(logits, *args, **options)

    monkeypatch.setattr(torch.nn.functional, "cross_entropy", watched)
    student = save_backbone(tmp_path / "whisper", "whisper")
    distil = f"distil={{enabled: true, encoder: {{backbone: {student}, layers: 1}}}}"
    metrics = train(tmp_path / "run", corpus_dir, backbone_dir, *NO_DROPOUT, distil, "trainer.bf16=true")
    assert seen == {torch.bfloat16}
    assert min(metrics[stage]["test"]["roc_auc"] for stage in ("timing", "distil")) > 0.9
    assert {value.dtype for value in weights(tmp_path / "run" / "teacher").values()} == {torch.float32}
    assert_detector_gives_the_runs_predictions(tmp_path / "run", "distil", tolerance=0.05)


def test_no_stage_hears_a_folds_held_out_speakers(tmp_path, backbone_dir):
    corpus = write_corpus(tmp_path, speakers=9, clips=2)
    recipe = load_recipe(
        "small", overrides(corpus, backbone_dir, "folds=4", f"distil={{enabled: true, unlabelled: {corpus}}}")
    )
    tested = []
    for fold in range(4):
        rows = stage_rows(recipe, ["emotion", "paralinguistic", "timing", "distil"], fold)
        heard = {name: {split: {row.speaker for row in part} for split, part in s.items()} for name, s in rows.items()}
        test, validation = heard["timing"]["test"], heard["timing"]["validation"]
        tested += test
        for stage in heard.values():
            assert not stage["train"] & (test | validation)
            assert not stage["validation"] & test
    assert sorted(tested) == [f"s{number}" for number in range(9)]


def test_seeds_and_folds_are_summarised(tmp_path, corpus_dir, backbone_dir):
    result = train(tmp_path, corpus_dir, backbone_dir, *TIMING_ONLY, "seeds=[1,2]", "folds=3", "trainer.max_steps=1")
    losses = [
        json.loads(path.read_text())["test"]["loss"] for path in tmp_path.glob("seed-*/fold-*/timing/metrics.json")
    ]
    assert len(set(losses)) == 6
    assert result["timing"]["test"]["loss"]["mean"] == pytest.approx(np.mean(losses))
