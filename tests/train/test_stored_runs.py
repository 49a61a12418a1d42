"""Folders that the first release's `train` and `reproduce` wrote. Never regenerate them.

The run was interrupted after the first step of distillation. So that the folders can be moved, they were made with
the paths and file stamps that `unplaced` gives.
"""

import json
import shutil
from pathlib import Path

import pytest

from tiny import save_backbone
from valtiming.cli import main

STORED = Path(__file__).with_name("stored-runs")


@pytest.fixture(autouse=True)
def unplaced(corpus_dir, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    shutil.copytree(corpus_dir, "corpus")
    save_backbone("hubert"), save_backbone("whisper", "whisper")
    for module in ("runs.plan", "reproduce.run"):
        monkeypatch.setattr(f"valtiming.train.{module}.file_stamp", lambda path: Path(path).name)
    for module in ("runs.run", "reproduce.run"):
        monkeypatch.setattr(f"valtiming.train.{module}.absolute_paths", lambda recipe: recipe)


@pytest.mark.parametrize("recipe", ["recipe.yaml", "run/recipe.yaml"])
def test_a_stored_run_resumes_and_then_counts_as_trained(recipe, capsys, monkeypatch):
    monkeypatch.setattr("valtiming.train.distil.add_onnx", lambda *arguments: None)
    assert main(["train", recipe, "--output", "run"]) == 0
    output = capsys.readouterr()
    assert output.err.count("already trained") == 2 and "distil: resuming from step 1" in output.err
    assert json.loads(output.out)["distil"]["rows"] == {"train": 6, "validation": 6, "test": 6}
    assert main(["train", recipe, "--output", "run", "trainer.logging_steps=7"]) == 0
    assert capsys.readouterr().err.count("already trained") == 3


def test_a_stored_model_is_scored_on_the_rows_that_it_held_out(capsys):
    assert main(["evaluate", "--model", "run/teacher", "--json"]) == 0
    summary, stored = json.loads(capsys.readouterr().out), json.loads(Path("run/timing/metrics.json").read_text())
    assert (summary["utterances"], summary["roc_auc"]) == (6, pytest.approx(stored["test"]["roc_auc"]))
    assert not any("heard these voices" in note for note in summary["notes"])  # its own split kept them apart


def test_a_stored_reproduction_keeps_its_rows(capsys):
    assert main(["reproduce", "recipe.yaml", "--output", "tables", "--rows", "emotion"]) == 0
    assert "Row 1" not in capsys.readouterr().err
    assert main(["reproduce", "recipe.yaml", "--output", "tables", "--rows", "emotion", "seed=1"]) == 1
