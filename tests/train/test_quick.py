"""The recipe `quick`, and what a second `train` may do to its run."""

import json
import shutil

import pytest
from safetensors.torch import load_file

import valtiming
from runs import TIMING_ONLY, overrides
from speech import monologue, write, write_corpus
from tiny import save_backbone
from valtiming.audio import load_audio
from valtiming.audio.utterances import find_utterances
from valtiming.cli import main
from valtiming.formats.tables import read_table, write_table
from valtiming.train.data.stages import stage_rows
from valtiming.train.recipes.loading import load_recipe

FROZEN = "timing.branches={emotion: {strategy: frozen}, paralinguistic: {strategy: frozen}}"


@pytest.fixture
def train(corpus_dir, backbone_dir, tmp_path, capsys):
    def run(*more, status=0):
        settings = overrides(corpus_dir, backbone_dir, *TIMING_ONLY, FROZEN, "trainer.max_steps=2")
        assert main(["train", "small", "--output", str(tmp_path / "run"), *settings, *more]) == status
        return capsys.readouterr()

    return run


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def edit(model):
    (model / "config.json").write_text(json.dumps(json.loads((model / "config.json").read_text()) | {"threshold": 0.9}))
    (model / "notes.txt").write_text("mine")
    return contents(model)


def test_quick_goes_from_labelled_recordings_to_a_live_model(tmp_path, capsys):
    rows = []
    for talk in range(4):
        path = write(tmp_path / "talks" / f"{talk}.wav", monologue(4) * (1 - talk / 10))
        for number, found in enumerate(find_utterances(path)):
            place = {"file_name": path.name, "start": found.start, "end": found.end, "speaker": f"s{talk}"}
            rows.append({**place, "label": number % 2, "labelled_by": "rule" if number else "Aiko"})
    write_table(tmp_path / "talks/metadata.csv", rows)
    settings = [f"data.dir={tmp_path / 'talks'}", f"encoder.backbone={save_backbone(tmp_path / 'w', 'whisper')}"]
    assert main(["train", "quick", "--output", str(tmp_path / "run"), *settings]) == 0
    assert list(json.loads(capsys.readouterr().out)) == ["timing"]
    detector = valtiming.load(tmp_path / "run")
    assert detector.backend == "onnx"
    assert [decision.validate for decision in detector.detect(path)] == [False, True, False, True]
    card = (tmp_path / "run/model/README.md").read_text()
    assert "False a minute |\n|---|--:|--:|--:|--:|\n| This model | 100.00" in card
    assert "- test: 1 by people, 3 by rule" in card
    assert "left frozen" in card and "distilled" not in card

    tuning = [
        f"timing.init_from={tmp_path / 'run'}",
        "encoder.frozen_layers=1",
        "trainer={learning_rate: 0.02, warmup_steps: 0}",
    ]
    assert main(["train", "quick", "--output", str(tmp_path / "tuned"), settings[0], *tuning]) == 0
    assert valtiming.load(tmp_path / "tuned").backend == "onnx"
    before, after = (load_file(tmp_path / run / "model/model.safetensors") for run in ("run", "tuned"))
    layers = [f"branches.compact.encoder.model.layers.{layer}.fc1.weight" for layer in (0, 1)]
    assert [(before[name] - after[name]).abs().max() > 1e-3 for name in layers] == [False, True]


def test_identical_frozen_encoders_are_stored_once_and_can_be_parted_again(train, tmp_path):
    train()
    model = tmp_path / "run/model"
    assert not [name for name in load_file(model / "model.safetensors") if "paralinguistic.encoder" in name]
    assert "one and the same encoder" in (model / "README.md").read_text()
    first = read_table(tmp_path / "run/timing/predictions-test.csv").rows[0]
    decided = valtiming.load(model).score(load_audio(first["file_name"]), 16_000)
    assert decided == pytest.approx(float(first["probability"]), abs=1e-3)

    earlier = (tmp_path / "run").rename(tmp_path / "earlier")
    train(f"timing.init_from={earlier}", "timing.branches.emotion.strategy=finetune", "encoder.frozen_layers=1")
    assert json.loads((model / "config.json").read_text())["shared_layers"] == 1


def test_scoring_the_test_split_later_keeps_an_edited_model(train, tmp_path):
    train("score_test=false")
    shutil.copytree(tmp_path / "run", tmp_path / "copy")
    edited = edit(tmp_path / "run/model")
    output = train()
    assert "test" in json.loads(output.out)["timing"] and "left as it is" in output.err
    assert contents(tmp_path / "run/model") == edited

    shutil.rmtree(tmp_path / "run")
    (tmp_path / "copy").rename(tmp_path / "run")
    train()
    assert "the test split of" in (tmp_path / "run/model/README.md").read_text()  # an untouched one gains the scores


def test_an_edited_model_or_other_settings_need_overwrite(train, tmp_path):
    train()
    edited = edit(tmp_path / "run/model")
    assert "already trained" in train("--overwrite").err
    assert "again with --overwrite" in train("seed=1", status=1).err
    shutil.rmtree(tmp_path / "run/timing")
    assert "may have been edited" in train(status=1).err
    assert contents(tmp_path / "run/model") == edited
    train("--overwrite")
    assert not (tmp_path / "run/model/notes.txt").exists()
    assert json.loads(train("seed=1", "--overwrite").out)["timing"]["seed"] == 1
    assert "overwrite" not in (tmp_path / "run/recipe.yaml").read_text()


def test_a_run_without_its_weights_is_not_called_trained(train, tmp_path):
    train()
    (tmp_path / "run/model/model.safetensors").unlink()
    message = train(status=1).err
    assert "are gone" in message and "already trained" not in message
    train("--overwrite")
    assert valtiming.load(tmp_path / "run").backend == "torch"


def test_a_learning_curve_grows_the_training_rows_and_keeps_the_test_split(train, tmp_path):
    curve = json.loads(train("--curve", "6,12", "emotion.enabled=true").out)
    assert [(point["training_rows"], point["utterances"]) for point in curve] == [(6, 8), (12, 8), (24, 8)]
    assert curve == json.loads((tmp_path / "run/curve.json").read_text())
    for point in curve:
        stage = tmp_path / f"run/rows-{point['training_rows']}/timing"
        metrics = json.loads((stage / "metrics.json").read_text())
        assert metrics["rows"] == {"train": point["training_rows"], "validation": 8, "test": 8}
        assert metrics["test"]["roc_auc"] == pytest.approx(point["roc_auc"])
    assert [path.parent.name for path in (tmp_path / "run").glob("*/emotion")] == ["stages"]
    assert "has 24 rows" in train("--curve", "25", status=1).err


def test_a_limit_leaves_every_fold_its_held_out_rows(tmp_path, backbone_dir):

    settings = overrides(write_corpus(tmp_path, speakers=6, clips=4), backbone_dir, "folds=3")
    whole, limited = (
        stage_rows(load_recipe("small", [*settings, *more]), ["timing"], 1)["timing"] for more in ([], ["data.limit=6"])
    )
    assert len(limited.pop("train")) == 6 < len(whole.pop("train"))
    assert limited == whole
