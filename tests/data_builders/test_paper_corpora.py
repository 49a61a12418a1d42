import json

import speech
import valtiming
from mini_corpora import write_jvnv, write_meld_st, write_tesc
from valtiming.cli import main


def test_the_paper_recipe_runs_on_the_three_layouts(tmp_path, backbone_dir, capsys):
    overrides = [
        f"encoder.backbone={backbone_dir}",
        f"emotion.data.dir={write_meld_st(tmp_path / 'MELD-ST')}",
        f"paralinguistic.data.dir={write_jvnv(tmp_path / 'jvnv')}",
        f"timing.data.dir={write_tesc(tmp_path / 'TESC')}",
        *(f"{stage}.trainer.num_train_epochs=1" for stage in ("emotion", "paralinguistic", "timing")),
    ]
    assert main(["train", "paper", "--output", str(tmp_path / "run"), *overrides]) == 0
    assert {"emotion", "paralinguistic", "timing"} <= set(json.loads(capsys.readouterr().out))
    config = json.loads((tmp_path / "run" / "model" / "config.json").read_text())
    assert [branch["name"] for branch in config["branches"]] == ["emotion", "paralinguistic"]
    assert 0 < valtiming.load(tmp_path / "run" / "model").score(speech.utterance(), speech.RATE) < 1
