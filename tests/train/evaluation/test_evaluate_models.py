import json
import shutil

import pytest

from speech import DIALOGUE, LINES, utterance, write
from tiny_runs import altered, quick, unsplit
from valtiming.cli import main
from valtiming.data_builders import load_corpus
from valtiming.formats.tables import write_table

TIMING_ONLY = ["emotion.enabled=false", "paralinguistic.enabled=false", "timing.branches.paralinguistic=null"]


@pytest.fixture
def evaluate(capsys):
    def run(*arguments):
        capsys.readouterr()
        assert main(["evaluate", "--json", *map(str, arguments)]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def train(backbone, table, output, *more):
    assert main(["train", "paper", "--output", str(output), *quick(backbone, table), *TIMING_ONLY, *more]) == 0
    return output


def speakers(summary):
    return {entry["speaker"] for entry in summary["by_speaker"]}


@pytest.fixture(scope="module")
def table(corpus_dir, tmp_path_factory):
    return altered(corpus_dir, tmp_path_factory.mktemp("unsplit") / "labels.csv", unsplit)


@pytest.fixture(scope="module")
def seed(table):
    """A seed under which the speaker that the default split would test on is trained on."""
    default = set(load_corpus("folder", table)["test"]["speaker"])
    return next(n for n in range(20) if default <= set(load_corpus("folder", table, seed=n)["train"]["speaker"]))


@pytest.fixture(scope="module")
def run(backbone_dir, table, seed, tmp_path_factory):
    return train(backbone_dir, table, tmp_path_factory.mktemp("run"), f"data.seed={seed}")


def test_a_run_is_scored_on_the_rows_that_it_held_out(run, table, evaluate):
    recorded = evaluate("--predictions", run / "timing" / "predictions-test.csv")
    for data in ([], ["--data", table]):
        summary = evaluate("--model", run / "model", *data)
        assert speakers(summary) == speakers(recorded)
        assert summary["counts"] == recorded["counts"]
        assert summary["calibration_error"] == pytest.approx(recorded["calibration_error"], abs=0.01)
    assert {"duration", "prosody"} <= set(summary["baselines"])


def test_the_card_and_every_way_to_evaluate_print_one_table(run, table, tmp_path, capsys):
    card = (run / "model/README.md").read_text()
    published = shutil.copytree(run / "model", tmp_path / run.name)
    for options in (["--model", run], ["--predictions", run], ["--model", published, "--data", table]):
        capsys.readouterr()
        assert main(["evaluate", *map(str, options), "--format", "markdown"]) == 0
        lines = capsys.readouterr().out.replace(f"| {run.name} |", "| This model |").splitlines()
        said = [line for line in lines if line.startswith("|") or "trivial baseline" in line]
        assert {"| Duration only ", "| Prosody only "} <= {line[: line.find("|", 1)] for line in said}
        assert [line for line in said if line not in card] == []


def test_each_corpus_is_scored_by_itself(model_dir, table, corpus_dir, evaluate):
    summary = evaluate("--model", model_dir, "--data", table, "--data", corpus_dir)
    alone = evaluate("--model", model_dir, "--data", corpus_dir)
    assert list(summary["corpora"]) == [str(table), str(corpus_dir)]
    assert summary["corpora"][str(corpus_dir)] | {"split": "test"} == alone


def test_the_table_of_a_corpus_folder_is_never_an_output(corpus_dir, tmp_path, capsys):
    folder = shutil.copytree(corpus_dir, tmp_path / "corpus")
    assert main(["evaluate", "--data", str(folder), "--save-predictions", f"{folder}/metadata.csv", "--overwrite"]) == 1
    assert "is an input" in capsys.readouterr().err


def test_moving_the_corpus_and_splitting_it_anew_lets_no_training_row_in(run, corpus_dir, tmp_path, evaluate):
    moved = shutil.copytree(corpus_dir, tmp_path / "moved")
    all_test = altered(moved, tmp_path / "test.csv", lambda row: {**row, "split": "test"})
    assert speakers(evaluate("--model", run, "--data", all_test)) == speakers(evaluate("--model", run))
    everything = evaluate("--model", run, "--data", all_test, "--split", "all")
    assert everything["utterances"] == 40
    assert "include training rows" in everything["notes"][0]


def test_a_table_of_training_rows_is_refused(run, corpus_dir, table, evaluate, capsys):
    heard = speakers(evaluate("--model", run, "--split", "train"))
    assert len(heard) == 3
    part = altered(corpus_dir, table.with_name("part.csv"), lambda r: unsplit(r) if r["speaker"] in heard else None)
    assert main(["evaluate", "--model", str(run), "--data", str(part)]) == 1
    assert "none of its rows was in the test split" in capsys.readouterr().err


def test_clips_of_one_name_and_length_are_told_apart(backbone_dir, tmp_path, evaluate):
    rows = [{"file_name": f"{n}/take.wav", "label": n % 2} for n in range(20)]
    for n, row in enumerate(rows):
        write(tmp_path / "data" / row["file_name"], utterance(n)[n : n + 8000])
    write_table(tmp_path / "data/metadata.csv", rows)
    run = train(backbone_dir, tmp_path / "data", tmp_path / "run")
    held_out = evaluate("--predictions", run / "timing/predictions-test.csv")["utterances"]
    moved = (tmp_path / "data").rename(tmp_path / "moved")
    assert evaluate("--model", run, "--data", moved)["utterances"] == held_out < 6


def test_a_run_that_left_its_test_split_unscored(backbone_dir, table, seed, run, tmp_path, evaluate):
    unscored = train(backbone_dir, table, tmp_path, f"data.seed={seed}", "score_test=false")
    assert speakers(evaluate("--model", unscored)) == speakers(evaluate("--model", run))


def test_a_model_of_unknown_training_gets_the_default_split_and_a_caution(model_dir, table, evaluate):
    summary = evaluate("--model", model_dir, "--data", table)
    assert speakers(summary) == set(load_corpus("folder", table)["test"]["speaker"])
    assert any("no full record" in note for note in summary["notes"])


def test_two_models_and_a_report_that_holds_voices_only_when_asked(run, model_dir, tmp_path, evaluate):
    page, options = tmp_path / "report.html", ["--model", model_dir, "--compare", run, "--threshold", 0]
    summary = evaluate(*options, "--report", page)
    assert speakers(summary) == speakers(evaluate("--model", run))
    assert summary["comparison"]["differences"]["roc_auc"]["difference"] == pytest.approx(
        summary["roc_auc"] - summary["comparison"]["roc_auc"]
    )
    assert "<audio" not in page.read_text()
    evaluate(*options, "--report", page, "--with-audio", "--overwrite")
    assert page.read_text().count("<audio") == summary["counts"]["fp"] == 4


def test_whole_recordings_are_scored_through_detect(model_dir, tmp_path, evaluate):
    rows = [
        {"file_name": str(DIALOGUE), "label": n % 3 == 0} | {key: line[key] for key in ("channel", "start", "end")}
        for n, line in enumerate(LINES)
    ]
    write_table(tmp_path / "talk.csv", rows)
    summary = evaluate("--model", model_dir, "--data", tmp_path / "talk.csv", "--split", "all", "--threshold", 0)
    assert summary["events"]["recall"] == 1
    assert summary["events"]["counts"]["fp"] == sum(not row["label"] for row in rows)


def test_rows_that_a_model_cannot_take_are_left_out_and_counted(model_dir, tmp_path, evaluate, capsys):
    rows = [{"file_name": write(tmp_path / f"{n}.wav", utterance(n) * bool(n)), "label": n % 2} for n in range(7)]
    write_table(tmp_path / "spoken.csv", [row | {"file_name": str(row["file_name"])} for row in rows])
    summary = evaluate("--model", model_dir, "--data", tmp_path / "spoken.csv", "--split", "all")
    assert summary["utterances"] == 6
    assert "1 rows are left out" in " ".join(summary["notes"])
