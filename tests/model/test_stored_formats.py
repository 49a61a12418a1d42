"""Files that format versions 1 and 2 wrote. Never regenerate them: every later release must read them as they are."""

from pathlib import Path

import numpy as np
import pytest
import yaml

import valtiming
from speech import DIALOGUE
from valtiming.inference.backends import load_torch_model
from valtiming.inference.store import FORMAT_VERSION, read_config
from valtiming.train.recipes.loading import load_recipe

STORED = Path(__file__).with_name("format-1")
TIME = np.arange(20_000) / 16_000
CHIRPS = [0.3 * np.sin(2 * np.pi * hz * TIME * (1 + TIME)) + 0.01 * np.sin(TIME**2 * 1e4) for hz in (150, 900)]


@pytest.mark.parametrize(("name", "expected"), [("full", [0.467477, 0.425582]), ("compact", [0.489501, 0.485187])])
def test_a_stored_model_gives_the_scores_it_gave(name, expected):
    detector = valtiming.load(STORED / name)
    assert [detector.score(chirp, 16_000) for chirp in CHIRPS] == pytest.approx(expected, abs=1e-4)
    assert detector.threshold == 0.4


@pytest.mark.parametrize(
    ("name", "backend", "expected", "fear"),
    [
        ("full", "torch", [0.846709, 0.893363], 0.09019),
        ("compact", "torch", [0.946443, 0.943528], 0.29897),
        ("compact", "onnx", [0.946305, 0.943623], 0.29897),
    ],
)
def test_a_model_of_format_2_with_shared_layers_gives_the_scores_it_gave(name, backend, expected, fear):
    detector = valtiming.load(STORED.with_name("format-2") / name, backend=backend)
    tolerance = 1e-4 if backend == "torch" else 5e-3
    assert [detector.score(chirp, 16_000) for chirp in CHIRPS] == pytest.approx(expected, abs=tolerance)
    assert detector.analyze(CHIRPS[0], 16_000).emotions["fear"] == pytest.approx(fear, abs=2 * tolerance)


@pytest.mark.parametrize("name", ["full", "compact"])
def test_a_stored_model_saved_again_has_the_present_format_and_the_same_answers(name, tmp_path):
    load_torch_model(STORED / name).save_pretrained(tmp_path)
    assert (read_config(STORED / name)["format_version"], read_config(tmp_path)["format_version"]) == (
        1,
        FORMAT_VERSION,
    )
    old, new = (valtiming.load(folder).detect(DIALOGUE) for folder in (STORED / name, tmp_path))
    assert old == new and old[0].emotion is None
    assert (tmp_path / "hearing_valtiming.py").exists()


def test_a_stored_recipe_keeps_every_setting():
    def flat(value, path=()):
        if not isinstance(value, dict):
            return {path: value}
        return {key: leaf for name, part in value.items() for key, leaf in flat(part, (*path, name)).items()}

    stored = flat(yaml.safe_load((STORED / "recipe.yaml").read_text()))
    assert {stored.pop(key) for key in list(stored) if key[-1] == "batch_seconds"} == {60}  # gone, and it set no weight
    assert len(stored) > 100
    assert stored.items() <= flat(load_recipe(STORED / "recipe.yaml").model_dump()).items()
