"""The manual's scripts, run as written."""

import re
import shlex
import shutil
from pathlib import Path

import valtiming
from runs import TIMING_ONLY, largest_difference, overrides
from speech import RATE, utterance
from tiny import save_backbone
from valtiming import fusion_valtiming
from valtiming.cli import main


def code_blocks(page, heading):
    text = (Path(__file__).parents[2] / "docs" / page).read_text().partition(f"## {heading}\n")[2].partition("\n## ")[0]
    return re.findall(r"```\w+\n(.*?)```", text, re.DOTALL)


def test_a_plain_trainer_fine_tunes_a_saved_model(model_dir, corpus_dir, tmp_path, monkeypatch):
    (script,) = code_blocks("training.md", "With a plain Trainer")
    assert len(script.splitlines()) < 30
    monkeypatch.chdir(tmp_path)
    shutil.copytree(model_dir, "runs/mine/model"), shutil.copytree(corpus_dir, "clips")
    names = {}
    exec(script, names)
    assert names["trainer"].state.global_step == 10
    assert 1e-4 < largest_difference(model_dir, tmp_path / "tuned") < 1e-2
    assert valtiming.load("tuned").score(utterance(), RATE) != valtiming.load(model_dir).score(utterance(), RATE)


def test_an_encoder_and_a_fusion_are_added(corpus_dir, backbone_dir, tmp_path, monkeypatch):
    fusion, command = code_blocks("architecture.md", "Extending")
    monkeypatch.setattr(fusion_valtiming, "FUSIONS", dict(fusion_valtiming.FUSIONS))
    exec(fusion, dict(vars(fusion_valtiming)))
    monkeypatch.chdir(tmp_path)
    save_backbone("facebook/data2vec-audio-base", "data2vec")
    assert main([*shlex.split(command)[1:], *overrides(corpus_dir, backbone_dir, *TIMING_ONLY)]) == 0
    detector = valtiming.load("runs/three")
    assert detector.analyze(utterance(), RATE).embedding.shape == (16,)  # three branches of 16, averaged
    assert "data2vec-audio" in Path("runs/three/model/config.json").read_text()
