import pytest

from valtiming import ValTimingError
from valtiming.train.recipes.loading import RECIPES, load_recipe


def test_paper_holds_section_3_2():
    recipe = load_recipe("paper")
    emotion, para, timing = stages = recipe.emotion, recipe.paralinguistic, recipe.timing
    assert [stage.trainer["learning_rate"] for stage in stages] == [1e-5] * 3
    assert [stage.batch_size for stage in stages] == [16, 32, 16]
    assert [stage.trainer["metric_for_best_model"] for stage in stages] == ["macro_f1", "loss", "v_f1"]
    assert [stage.head_learning_rate for stage in stages] == [None] * 3
    assert (emotion.patience, emotion.trainer["eval_steps"], emotion.clips.trim) == (5, 500, False)
    assert (para.units, para.kmeans_frames, para.mask_start_probability, para.mask_length) == (100, 200_000, 0.065, 10)
    assert [stage.trainer["num_train_epochs"] for stage in (para, timing)] == [20, 20]
    assert [timing.trainer[key] for key in ("warmup_steps", "weight_decay", "eval_steps")] == [100, 0.01, 100]
    assert (timing.patience, timing.balance, timing.threshold, timing.calibrate) == (5, "downsample", 0.5, False)
    assert (recipe.seed, timing.clips.trim) == (42, False)


@pytest.mark.parametrize("name", [path.stem for path in RECIPES.glob("*.yaml")])
def test_a_shared_override_beats_each_stages_own_setting(name):
    recipe = load_recipe(
        name, ["trainer.learning_rate=3e-3", "distil={enabled: true, trainer: {learning_rate: 1e-2}}", "data.dir=[a,b]"]
    )
    assert [stage.trainer["learning_rate"] for stage in (recipe.timing, recipe.distil)] == [3e-3, 1e-2]
    assert recipe.paralinguistic.data.dir == ["a", "b"]


def test_a_file_extends_a_recipe(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: paper\ntiming: {fusion: mha, branches: {emotion: {strategy: lora}}}")
    timing = load_recipe(tmp_path / "mine.yaml", ["timing.branches.paralinguistic=null"]).timing
    assert (timing.fusion, timing.patience) == ("mha", 5)
    assert {name: branch.strategy for name, branch in timing.used_branches.items()} == {"emotion": "lora"}


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("timing.fusoin=mha", r"unknown setting timing.fusoin \(did you mean fusion"),
        ("encoder.layer=3", r"paper: unknown setting encoder.layer \(did you mean layers\?\)$"),
        ("timing.target_precision=0.9", "needs threshold=auto"),
        ("timing.branches.emotoin.strategy=lora", "emotoin"),
        ("seed", "key=value"),
        ("seeds=[1", "recipe paper"),
        ("timing.trainer=3", "recipe paper"),
    ],
)
def test_a_mistake_is_named(override, message):
    with pytest.raises(ValTimingError, match=message):
        load_recipe("paper", [override])


def test_quick_refuses_a_setting_for_a_stage_that_it_does_not_run():
    with pytest.raises(ValTimingError, match=r"would do nothing; use timing\.target_precision"):
        load_recipe("quick", ["distil.target_precision=0.8"])
    assert load_recipe("quick", ["distil.target_precision=0.8", "distil.enabled=true"]).distil.target_precision == 0.8


def test_a_file_written_when_quick_was_a_distil_stage_keeps_its_meaning(tmp_path, caplog):
    (tmp_path / "mine.yaml").write_text("extends: quick\ndistil: {target_precision: 0.7, batch_seconds: 10}")
    recipe = load_recipe(tmp_path / "mine.yaml")
    assert (recipe.timing.enabled, recipe.distil.enabled, recipe.needs("distil")) == (False, True, [])
    assert (recipe.distil.target_precision, recipe.distil.encoder.frozen_layers) == (0.7, 2)
    assert "distil.batch_seconds is no longer used" in caplog.text


def test_a_missing_or_circular_recipe_is_refused(tmp_path):
    (tmp_path / "loop.yaml").write_text("extends: loop.yaml")
    with pytest.raises(ValTimingError, match="extends itself"):
        load_recipe(tmp_path / "loop.yaml")
    with pytest.raises(ValTimingError, match="one of multimodal, paper"):
        load_recipe("papre")


@pytest.mark.parametrize("name", ["talks #2", "010", "no", "1e3", "1.10", "[2024] talks", "[2024]", "a: b", "12:30"])
def test_a_folders_name_is_taken_as_it_is_typed(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).mkdir()
    recipe = load_recipe("paper", [f"data.dir={name}", f"timing.init_from={name}", f"data.label_column={name}"])
    assert (recipe.timing.data.dir, recipe.timing.init_from, recipe.timing.data.label_column) == ([name], name, name)


def test_paths_stay_text_in_lists_mappings_and_files(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: paper\ndata: {dir: 010, seed: 7}\ntiming: {init_from: no}")
    timing = load_recipe(tmp_path / "mine.yaml").timing
    assert (timing.data.dir, timing.data.seed, timing.init_from) == (["010"], 7, "no")
    for override, folders in [("data.dir=[010, no]", ["010", "no"]), ("data={dir: 1.10}", ["1.10"])]:
        assert load_recipe("paper", [override]).timing.data.dir == folders
    assert load_recipe("paper", ["data.dir='talks #2'"]).timing.data.dir == ["talks #2"]
    assert load_recipe(tmp_path / "mine.yaml", ["timing.init_from=null"]).timing.init_from is None
