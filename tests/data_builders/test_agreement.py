import json

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from mini_corpora import write_csv
from valtiming.cli import main
from valtiming.data_builders.answers.kappa import kappa
from valtiming.formats.tables import read_table

WORDS = {"v": "validate", "n": "0", "s": "skip", ".": ""}


def table(path, answers, by="", step=1):
    rows = [("talk.wav", 2 * n, 2 * n + 1, WORDS[answer], by, "=A1") for n, answer in enumerate(answers)]
    return str(write_csv(path, "file_name,start,end,label,labelled_by,text", rows[::step]))


def agree(capsys, *arguments):
    assert main(["data", "agree", *arguments, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_two_people_in_any_row_order_and_folder_with_no_audio(tmp_path, capsys):
    first = table(tmp_path / "a" / "labels.csv", "vvvnnnnnnvs.v", "Aiko")
    second = table(tmp_path / "b" / "labels.csv", "vvnnnnnnvnvv", "Ben", step=-1)
    found = agree(capsys, first, second)
    assert (found["annotators"], found["utterances"], found["agreement"]) == (["Aiko", "Ben"], 10, 0.7)
    assert found["kappa"] == pytest.approx(cohen_kappa_score(list("vvvnnnnnnv"), list("vvnnnnnnvn")))
    assert [row["start"] for row in found["differences"]] == [4, 16, 18]
    assert "only one table, left out: 3" in found["notes"][0]

    assert main(["data", "agree", first, second, "--output", str(tmp_path / "differences.csv")]) == 0
    assert "Aiko and Ben agree on 70.0% of 10 utterances. Cohen's kappa is 0.35 (95%" in capsys.readouterr().out
    row = read_table(tmp_path / "differences.csv").rows[0]
    assert (row["label"], row["opinions"], row["text"]) == ("", "Aiko: validate; Ben: non-validate", "=A1")
    assert row["file_name"].endswith("a/talk.wav")


def test_three_people_get_fleiss_kappa_and_each_pair(tmp_path, capsys):
    tables = [table(tmp_path / f"{n}.csv", answers) for n, answers in enumerate(["vvvnn", "vvnnn", "vnnnn"])]
    found = agree(capsys, *tables)
    observed, chance = (3 + 2 / 3) / 5, 0.4**2 + 0.6**2
    assert (found["method"], found["agreement"]) == ("Fleiss", 0.6)
    assert found["kappa"] == pytest.approx((observed - chance) / (1 - chance))
    assert [pair["agreement"] for pair in found["pairs"]] == [0.8, 0.6, 0.8]
    table(tmp_path / "2.csv", "v")
    assert agree(capsys, *tables)["utterances"] == 5


def test_full_agreement_is_not_certain_and_one_label_has_no_kappa(tmp_path, capsys):
    found = agree(capsys, table(tmp_path / "a.csv", "vnvnvn"), table(tmp_path / "b.csv", "vnvnvn"))
    assert found["kappa"] == found["kappa_interval"][1] == 1 and found["kappa_interval"][0] < 0.5
    found = agree(capsys, table(tmp_path / "a.csv", "nnn"), table(tmp_path / "b.csv", "nnn"))
    assert (found["kappa"], found["agreement"]) == (None, 1)


@pytest.mark.parametrize("people", [2, 4])
def test_the_interval_holds_the_true_kappa_95_times_in_100(people):
    rng, share, slip = np.random.default_rng(0), 0.25, 0.1
    yes = share * (1 - slip) + (1 - share) * slip
    true = 1 - slip * (1 - slip) / (yes * (1 - yes))
    samples = (rng.random((300, 80, 1)) < share) ^ (rng.random((300, 80, people)) < slip)
    held = [low <= true <= high for low, high in (kappa(sample).interval for sample in samples)]
    assert 0.92 <= np.mean(held) <= 0.98


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a.csv", "two tables or more"),
        ("a.csv b.csv ./a.csv", "each once"),
        ("a.csv gone.csv", "gone.csv"),
        ("a.csv b.csv apart.csv", "apart.csv: none of its labelled utterances"),
        ("a.csv b.csv --label-column timing", "no 'timing' column"),
        ("a.csv b.csv --output apart.csv", "--overwrite"),
        ("a.csv b.csv --output b.csv --overwrite", "b.csv"),
        ("a.csv b.csv --output talk.wav --overwrite", "recording"),
        ("a.csv b.csv --output out.xlsx", "saved as .csv"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    for name, answers in {"a": "vn", "b": "vv", "apart": "..v"}.items():
        table(tmp_path / f"{name}.csv", answers)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert main(["data", "agree", *arguments.split()]) == 1
    assert cause in capsys.readouterr().err
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
