"""Folders that earlier releases' `train` and `reproduce` wrote. Never regenerate them.

Each run was interrupted after the first step of a stage. So that the folders can be moved, they were made with the
paths and file stamps that `stored` gives.
"""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file
from transformers import Trainer

from tiny import save_backbone
from valtiming.cli import main

STORED = Path(__file__).with_name("stored-runs")
FIRST_LIMIT = ("data.limit=null", "data.sample=6")  # the upgrade step for a recipe of one's own


@pytest.fixture(autouse=True)
def stored(request, corpus_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED / request.param, tmp_path / "stored"))
    monkeypatch.setattr("valtiming.train.timing.add_onnx", lambda *arguments: None)
    shutil.copytree(corpus_dir, "corpus")
    save_backbone("hubert"), save_backbone("whisper", "whisper")
    for module in ("runs.plan", "reproduce.run"):
        monkeypatch.setattr(f"valtiming.train.{module}.file_stamp", lambda path: Path(path).name)
    for module in ("runs.run", "reproduce.run"):
        monkeypatch.setattr(f"valtiming.train.{module}.absolute_paths", lambda recipe: recipe)


@pytest.mark.parametrize(
    ("stored", "recipe", "run", "finished", "stage"),
    [
        ("format-1", ["recipe.yaml", *FIRST_LIMIT], "run", 2, "distil"),
        ("format-1", ["run/recipe.yaml"], "run", 2, "distil"),
        ("format-2", ["recipe.yaml"], "run", 1, "paralinguistic"),
        ("format-2", ["run/recipe.yaml"], "run", 1, "paralinguistic"),
        ("format-2", ["quick/recipe.yaml"], "quick", 0, "distil"),
    ],
    indirect=["stored"],
)
def test_a_stored_run_goes_on_from_its_weights(recipe, run, finished, stage, capsys, monkeypatch):
    kept, resumed, step = (
        load_file(f"{run}/{stage}/checkpoints/checkpoint-1/model.safetensors"),
        [],
        Trainer.training_step,
    )

    def watched(trainer, *arguments):
        resumed.append([weight.detach().clone() for weight in trainer.model.parameters() if weight.requires_grad])
        return step(trainer, *arguments)

    monkeypatch.setattr(Trainer, "training_step", watched)
    assert main(["train", *recipe, "--output", run]) == 0
    output = capsys.readouterr()
    assert output.err.count("already trained") == finished and f"{stage}: resuming from step 1" in output.err
    assert sorted(weight.sum().item() for weight in resumed[0]) == sorted(x.sum().item() for x in kept.values())
    metrics = json.loads(output.out)
    assert (metrics[stage]["steps"], metrics[stage]["rows"]) == (2, {"train": 6, "validation": 6, "test": 6})
    assert main(["train", *recipe, "trainer.logging_steps=7", "--output", run]) == 0
    assert capsys.readouterr().err.count("already trained") == len(metrics)


@pytest.mark.parametrize("stored", ["format-2"], indirect=True)
def test_todays_quick_leaves_an_earlier_quicks_run_alone(capsys):
    assert main(["train", "quick", "--output", "quick", "data.dir=corpus", "encoder.backbone=whisper"]) == 1
    assert "recipe.yaml as the recipe to go on" in capsys.readouterr().err
    assert not Path("quick/timing").exists()


@pytest.mark.parametrize("stored", ["format-1"], indirect=True)
def test_a_stored_model_is_scored_on_the_rows_that_it_held_out(capsys):
    assert main(["evaluate", "--model", "run/teacher", "--json"]) == 0
    summary, metrics = json.loads(capsys.readouterr().out), json.loads(Path("run/timing/metrics.json").read_text())
    assert (summary["utterances"], summary["roc_auc"]) == (6, pytest.approx(metrics["test"]["roc_auc"]))
    assert not any("heard these voices" in note for note in summary["notes"])  # its own split kept them apart


@pytest.mark.parametrize(("stored", "more"), [("format-1", FIRST_LIMIT), ("format-2", ())], indirect=["stored"])
def test_a_stored_reproduction_keeps_its_rows(more, capsys):
    command = ["reproduce", "recipe.yaml", "--output", "tables", "--rows", "emotion", *more]
    assert main(command) == 0
    assert "Row 1" not in capsys.readouterr().err
    assert main([*command, "seed=1"]) == 1
