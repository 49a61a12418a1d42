"""Training with a text branch, on rows that have audio, text or both."""

import json

import numpy as np
import pytest

import valtiming
from runs import weights
from speech import RATE, write_corpus
from tiny import save_backbone
from tiny_runs import altered
from valtiming import ValTimingError
from valtiming.audio import load_audio
from valtiming.formats.tables import read_table, write_table
from valtiming.train.recipes.loading import load_recipe
from valtiming.train.runs.run import run_recipe, stage_trainer

TEXTS = ("it was a good day", "my mother died")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    for kind in ("bert", "modernbert", "whisper"):
        save_backbone(folder / kind, kind)
    typed = [
        {
            "dialogue": f"d{n // 4}",
            "speaker": "speaker",
            "text": TEXTS[n % 2] + " a" * (n % 3),
            "label": n % 2,
            "reply": TEXTS[n // 2 % 2],
        }
        for n in range(80)
    ]
    write_table(folder / "typed.csv", typed)

    def needs_both(row):  # the hum, and bad news
        news = int(row["file_name"].rpartition("-")[2].removesuffix(".wav")) // 2 % 2
        return row | {"text": TEXTS[news], "label": int(row["label"]) * news, "emotion": ""}

    altered(write_corpus(folder / "corpus", speakers=6, clips=12), folder / "both.csv", needs_both)
    return folder


def recipe(name, made, data, *more):
    settings = [
        f"data.dir={data}",
        f"timing.text_encoder={{backbone: {made / 'bert'}, layers: 2}}",
        f"encoder={{backbone: {made / 'whisper'}, pooling: mean_std}}",
        "timing={onnx: false, augment: {share: 0}, projection_size: 16, head_learning_rate: 0.02}",
        "trainer={num_train_epochs: 4, per_device_train_batch_size: 8, metric_for_best_model: loss}",
    ]
    return load_recipe(name, [*settings, *more])


@pytest.fixture(scope="module")
def words(made):
    metrics = run_recipe(recipe("words", made, made / "typed.csv", "timing.onnx=true"), made / "words")
    assert metrics["timing"]["test"]["roc_auc"] == 1
    return made / "words"


def test_words_goes_from_a_typed_table_to_a_model_without_torch(words):
    detector = valtiming.load(words)
    assert detector.backend == "onnx"
    assert detector.score(text="My mother died.") > detector.threshold > detector.score(text="It was a good day!")


def test_multimodal_needs_both_inputs_and_is_calibrated_for_each_alone(made, tmp_path):
    metrics = run_recipe(recipe("multimodal", made, made / "both.csv", "trainer.num_train_epochs=12"), tmp_path)
    assert metrics["timing"]["test"]["roc_auc"] > 0.95
    detector = valtiming.load(tmp_path)
    rows = [row for row in read_table(made / "both.csv").rows if row["split"] == "validation"]
    clips, positive = [load_audio(row["file_name"]) for row in rows], [row["label"] == "1" for row in rows]
    for scores in ([detector.score(clip, RATE) for clip in clips], [detector.score(text=row["text"]) for row in rows]):
        assert np.mean(scores) == pytest.approx(np.mean(positive), abs=0.05)
        assert np.mean(scores, where=positive) == pytest.approx(0.5, abs=0.15)  # one input leaves an even chance


def test_a_model_learns_from_typed_dialogues_first_and_recordings_after(words, made, tmp_path):
    settings = recipe("multimodal", made, made / "both.csv", f"timing.init_from={words}", "timing.calibrate=false")
    trainer, rows = stage_trainer(settings, tmp_path, "timing"), [{"text": text} for text in TEXTS]
    assert list(trainer.model.branches) == ["words", "compact"]
    config, earlier = json.loads((words / "model/config.json").read_text()), valtiming.load(words, backend="torch")
    margins = (
        np.diff(trainer.predict(rows).predictions)[:, 0] * config["calibration_scale"] + config["calibration_bias"]
    )
    assert 1 / (1 + np.exp(-margins)) == pytest.approx([earlier.score(text=text) for text in TEXTS], abs=0.02)


def test_a_recipe_without_words_leaves_its_parents_frozen_and_the_card_says_so(made, tmp_path):
    run_recipe(recipe("multimodal", made, made / "both.csv"), tmp_path / "first")
    run_recipe(recipe("quick", made, made / "both.csv", f"timing.init_from={tmp_path / 'first'}"), tmp_path / "next")
    (row,) = (line for line in (tmp_path / "next/model/README.md").read_text().splitlines() if "| words |" in line)
    assert "left frozen" in row


def test_typed_and_spoken_rows_train_together(made, corpus_dir, tmp_path):
    metrics = run_recipe(recipe("multimodal", made, f"[{made / 'typed.csv'}, {corpus_dir}]"), tmp_path)["timing"]
    assert sum(metrics["rows"].values()) == 80 + 40
    assert metrics["test"]["roc_auc"] > 0.9


@pytest.mark.parametrize(
    ("kind", "strategy", "fusion", "changed"),
    [("bert", "lora", "gated", 4), ("modernbert", "lora", "mha", 2), ("bert", "finetune", "attention", None)],
)
def test_any_strategy_and_fusion_takes_a_text_branch(kind, strategy, fusion, changed, made, tmp_path):
    choices = f"timing={{fusion: {fusion}, branches: {{words: {{strategy: {strategy}, source: {made / kind}}}}}}}"
    trainer = "trainer={max_steps: 3, warmup_steps: 0, learning_rate: 0.01}"
    run_recipe(recipe("multimodal", made, made / "both.csv", choices, trainer), tmp_path)
    before, after = weights(made / kind), weights(tmp_path / "model")
    own = {name.partition("words.encoder.model.")[2]: value for name, value in after.items() if "words.encoder" in name}
    moved = [name for name, value in own.items() if not value.equal(before[name])]
    assert len(moved) == (changed or len(own))


@pytest.mark.parametrize(
    ("name", "data", "more", "message"),
    [
        ("multimodal", "corpus", (), "no training row has text for the branch words"),
        ("multimodal", "typed.csv", (), "no training row has audio for the branch compact"),
        ("words", "typed.csv", ("timing.text_encoder.backbone={made}/whisper",), "cannot fill the branch words"),
        ("quick", "corpus", ("encoder.backbone={made}/bert",), "cannot fill the branch compact"),
    ],
)
def test_a_branch_with_nothing_to_learn_from_is_refused_at_once(name, data, more, message, made, tmp_path):
    with pytest.raises(ValTimingError, match=message):
        run_recipe(recipe(name, made, made / data, *(one.format(made=made) for one in more)), tmp_path / "run")
    assert not (tmp_path / "run").exists()
