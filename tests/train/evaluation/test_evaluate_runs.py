import json

import pytest

from tiny_runs import altered, quick, unsplit
from valtiming.cli import main

TIMING_ONLY = ["emotion.enabled=false", "paralinguistic.enabled=false", "timing.branches.paralinguistic=null"]


@pytest.fixture
def command(capsys):
    def run(*arguments):
        assert main(list(map(str, arguments))) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_a_cross_validations_folder_is_scored_fold_by_fold(command, backbone_dir, corpus_dir, tmp_path):
    command("train", "paper", "--output", tmp_path, *quick(backbone_dir, corpus_dir), *TIMING_ONLY, "folds=3")
    tables = command(
        "evaluate", "--json", "--predictions", *sorted(tmp_path.glob("fold-*/timing/predictions-test.csv"))
    )
    for option in ("--model", "--predictions"):
        summary = command("evaluate", "--json", option, tmp_path)
        assert (summary["utterances"], summary["counts"]) == (40, tables["counts"])
    assert main(["evaluate", "--model", str(tmp_path), "--split", "train"]) == 1


@pytest.mark.parametrize(("change", "heard"), [(dict, False), (unsplit, True)])
def test_voices_are_called_heard_only_if_they_were(command, backbone_dir, corpus_dir, tmp_path, change, heard):
    settings = [*quick(backbone_dir, altered(corpus_dir, tmp_path / "labels.csv", change)), "data.split_by=utterance"]
    command("train", "paper", "--output", tmp_path / "run", *settings, *TIMING_ONLY)
    notes = command("evaluate", "--json", "--model", tmp_path / "run")["notes"]
    assert any("voices are in both" in note for note in notes) == heard
