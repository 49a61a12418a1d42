import io
import json
from contextlib import redirect_stdout

import pytest

from speech import DIALOGUE, LINES
from tiny_runs import altered, quick, unsplit
from valtiming.cli import main
from valtiming.formats.tables import write_table

TIMING_ONLY = ["emotion.enabled=false", "paralinguistic.enabled=false", "timing.branches.paralinguistic=null"]


@pytest.fixture
def command(capsys):
    def run(*arguments):
        assert main(list(map(str, arguments))) == 0
        return json.loads(capsys.readouterr().out)

    return run


@pytest.fixture(scope="module")
def folds(backbone_dir, corpus_dir, tmp_path_factory):
    """A cross-validation's folder, and what `train` printed."""
    folder, settings = tmp_path_factory.mktemp("folds"), [*quick(backbone_dir, corpus_dir), *TIMING_ONLY, "folds=3"]
    with redirect_stdout(io.StringIO()) as printed:
        assert main(["train", "paper", "--output", str(folder), *settings]) == 0
    return folder, printed.getvalue()


def test_a_cross_validations_folder_is_scored_fold_by_fold(command, folds):
    folder, _ = folds
    tables = command("evaluate", "--json", "--predictions", *sorted(folder.glob("fold-*/timing/predictions-test.csv")))
    for option in ("--model", "--predictions"):
        summary = command("evaluate", "--json", option, folder)
        assert (summary["utterances"], summary["counts"]) == (40, tables["counts"])
        assert summary["baselines"] == tables["baselines"]
    assert main(["evaluate", "--model", str(folder), "--split", "train"]) == 1


def test_a_cross_validation_ends_with_the_table_that_evaluate_prints(folds, capsys):
    folder, printed = folds
    assert main(["evaluate", "--predictions", str(folder)]) == 0
    assert printed == capsys.readouterr().out
    auc = json.loads((folder / "metrics.json").read_text())["timing"]["test"]["roc_auc"]
    assert f"{100 * auc['mean']:.2f} ± {100 * auc['deviation']:.2f}" in printed


def test_on_another_corpus_each_clip_counts_once(command, folds, tmp_path):
    rows = [
        {"file_name": str(DIALOGUE), "label": n % 3 == 0} | {key: line[key] for key in ("channel", "start", "end")}
        for n, line in enumerate(LINES)
    ]
    write_table(tmp_path / "talk.csv", rows)
    options = ["--data", tmp_path / "talk.csv", "--split", "all", "--threshold", 0]
    whole = command("evaluate", "--json", "--model", folds[0], folds[0] / "fold-1", *options)
    one = whole["comparison"]
    assert (whole["utterances"], whole["runs"]["count"], one["runs"]) == (len(rows), 3, None)
    assert whole["resampled"] == one["resampled"] == {"unit": "utterances", "count": len(rows)}
    assert whole["intervals"]["v_precision"] == pytest.approx(one["intervals"]["v_precision"])
    assert whole["events"]["counts"] == one["events"]["counts"]
    assert whole["events"]["minutes"] == pytest.approx(one["events"]["minutes"])


@pytest.mark.parametrize(("change", "heard"), [(dict, False), (unsplit, True)])
def test_voices_are_called_heard_only_if_they_were(command, backbone_dir, corpus_dir, tmp_path, change, heard):
    settings = [*quick(backbone_dir, altered(corpus_dir, tmp_path / "labels.csv", change)), "data.split_by=utterance"]
    command("train", "paper", "--output", tmp_path / "run", *settings, *TIMING_ONLY)
    notes = command("evaluate", "--json", "--model", tmp_path / "run")["notes"]
    assert any("voices are in both" in note for note in notes) == heard
