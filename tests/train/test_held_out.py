"""No score rests on what a model, or any of its ancestors, has trained on."""

import csv
import json
import shutil

import pytest

from mini_corpora import write_audio, write_csv, write_jvnv
from runs import TIMING_ONLY, overrides, train
from valtiming import ValTimingError
from valtiming.cli import main
from valtiming.data_builders.record import PRIVATE_FILE, RECORD_FILE
from valtiming.train.data.stages import stage_rows
from valtiming.train.recipes.loading import load_recipe
from valtiming.train.runs.folder import RunFolder
from valtiming.train.runs.plan import plan

BRIEF = (*TIMING_ONLY, "trainer.max_steps=1")
SPLITS = ["train"] * 3 + ["validation"] + ["test"] * 2


def corpus(folder, splits=("",) * 6, first_seed=0, names="abcdef", table="metadata.csv"):
    rows = [
        (write_audio(folder / f"{n}.wav", 0.5, seed=first_seed + n).name, names[n // 2], n % 2, splits[n // 2])
        for n in range(2 * len(names))
    ]
    return write_csv(folder / table, "file_name,speaker,label,split", rows)


def planned(table, backbone, *more, fold=None):
    recipe = load_recipe("small", overrides(table, backbone, *BRIEF, *more))
    rows = plan(recipe, RunFolder(table.parent / "planned", recipe), None, fold)[-1].rows
    return {split: "".join(sorted({row.speaker for row in part})) for split, part in rows.items()}


@pytest.fixture(scope="module")
def parent(tmp_path_factory, backbone_dir):
    """It trains on a, b and c, validates on d, and holds out e and f."""
    folder = tmp_path_factory.mktemp("parent")
    train(folder / "run", corpus(folder / "data", SPLITS), backbone_dir, *BRIEF)
    return folder / "run"


@pytest.fixture(params=["published", "stored"])
def earlier(request, parent, tmp_path):
    """The parent as the Hub has it, and as a release that kept no record left it."""
    if request.param == "published":
        return shutil.copytree(parent / "model", tmp_path / "hub", ignore=shutil.ignore_patterns(PRIVATE_FILE))
    return shutil.copytree(parent, tmp_path / "stored", ignore=shutil.ignore_patterns(PRIVATE_FILE, RECORD_FILE))


@pytest.mark.parametrize("setting", ["timing.init_from={}", "distil={{enabled: true, teacher: {}}}"])
def test_a_corpus_split_anew_tests_nothing_that_the_earlier_model_met(earlier, setting, backbone_dir, tmp_path):
    settings = [setting.format(earlier), f"distil.encoder.backbone={backbone_dir}"][: 1 + ("distil" in setting)]
    for seed in range(3):
        speakers = planned(corpus(tmp_path), backbone_dir, *settings, f"data.seed={seed}")
        assert set("abc") <= set(speakers["train"])
        assert set(speakers["test"]) <= set("ef")
    with pytest.raises(ValTimingError, match=r"has met 8 of the 12 labelled rows.* leaves no validation or test split"):
        planned(corpus(tmp_path, SPLITS[::-1]), backbone_dir, *settings)


def test_folds_start_from_a_model_and_test_only_what_it_never_met(parent, backbone_dir, tmp_path):
    settings = f"timing.init_from={parent}", "folds=3"
    unrelated, extended = corpus(tmp_path / "other", first_seed=100), corpus(tmp_path, [""] * 7, names="abcdefg")
    for table, expected in ((unrelated, "abcdef"), (extended, "efg")):
        tested = "".join(planned(table, backbone_dir, *settings, fold=fold)["test"] for fold in range(3))
        assert "".join(sorted(tested)) == expected


def test_a_grandparents_rows_are_never_scored(parent, backbone_dir, tmp_path, capsys):
    train(
        tmp_path / "run", corpus(tmp_path / "other", first_seed=100), backbone_dir, *BRIEF, f"timing.init_from={parent}"
    )
    assert "same names as speakers of other data" in (tmp_path / "run/model/README.md").read_text()
    child = shutil.copytree(tmp_path / "run/model", tmp_path / "hub", ignore=shutil.ignore_patterns(PRIVATE_FILE))
    assert set(planned(corpus(tmp_path), backbone_dir, f"timing.init_from={child}")["test"]) <= set("ef")
    table, scored = corpus(tmp_path, ["test"] * 6), tmp_path / "scored.csv"
    assert main(["evaluate", "--model", str(child), "--data", str(table), "--save-predictions", str(scored)]) == 0
    assert {row["speaker"] for row in csv.DictReader(scored.read_text().splitlines())} == set("ef")


def test_a_parent_with_no_record_is_not_vouched_for(model_dir, backbone_dir, tmp_path, capsys):
    train(tmp_path / "run", corpus(tmp_path / "data"), backbone_dir, *BRIEF, f"timing.init_from={model_dir}")
    card = (tmp_path / "run/model/README.md").read_text()
    assert "no full record" in card and "No speaker of the test split" not in card
    assert main(["evaluate", "--model", str(tmp_path / "run"), "--json"]) == 0
    assert any("no full record" in note for note in json.loads(capsys.readouterr().out)["notes"])


def test_jvnv_keeps_its_actors_when_their_namesakes_are_held_out(backbone_dir, tmp_path, caplog):
    table = corpus(tmp_path / "timing", SPLITS, names=["a", "b", "c", "F2", "F1", "M1"])
    jvnv = f"paralinguistic.data={{corpus: jvnv, dir: {write_jvnv(tmp_path / 'jvnv')}}}"
    rows = stage_rows(load_recipe("small", overrides(table, backbone_dir, jvnv)), ["paralinguistic"])["paralinguistic"]
    assert {split: len(part) for split, part in rows.items()} == {"train": 6, "validation": 2}

    more = corpus(tmp_path / "more", SPLITS, 100, ["F1", *"vwxyz"])
    recipe = load_recipe("small", overrides(table, backbone_dir, f"paralinguistic.data.dir={more}"))
    assert "F1" not in {row.speaker for row in stage_rows(recipe, ["paralinguistic"])["paralinguistic"]["train"]}
    assert "timing holds out these names: F1. If they are other people" in caplog.text
