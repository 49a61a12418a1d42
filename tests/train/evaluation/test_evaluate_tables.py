import json
import subprocess
import sys

import pytest

from valtiming.cli import main

ROWS = [(f"u{n}", f"s{n % 6}", int(n % 5 < 2), round((n * 37 % 60) / 100 + 0.35 * (n % 5 < 2), 2)) for n in range(60)]


def table(path, rows=ROWS, header="id,speaker,label,probability"):
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return str(path)


@pytest.fixture
def evaluate(capsys):
    def run(*arguments):
        assert main(["evaluate", "--json", "--predictions", *map(str, arguments)]) == 0
        return {**json.loads(capsys.readouterr().out), "name": None}

    return run


def test_a_table_is_scored_without_torch(tmp_path):
    code = "import sys; from valtiming.cli import main; main(sys.argv[1:]); "
    code += "assert not {'torch', 'datasets'} & {*sys.modules}"
    command = [sys.executable, "-c", code, "evaluate", "--predictions", table(tmp_path / "a.csv")]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "60 utterances, 24 labelled validate" in printed
    assert "resampling 6 speakers" in printed
    assert "Always validate" in printed


def test_a_table_as_a_spreadsheet_saves_it(tmp_path, evaluate):
    lines = [
        f"{speaker.upper() if n > 30 else speaker};{['no', 'Yes'][label]};{probability * 100:.1f}%".replace(".", ",")
        for n, (_, speaker, label, probability) in enumerate(ROWS)
    ]
    (tmp_path / "b.csv").write_text("\r\n".join(["\ufeffMy results", "", "Speaker;Label;Probability", *lines, ";;"]))
    assert evaluate(tmp_path / "b.csv") == evaluate(table(tmp_path / "a.csv"))


def test_saved_predictions_keep_their_threshold(tmp_path, evaluate):
    first = evaluate(table(tmp_path / "a.csv"), "--threshold", 0.7, "--save-predictions", tmp_path / "saved.csv")
    assert first["threshold"] == 0.7
    assert evaluate(tmp_path / "saved.csv") == first != evaluate(tmp_path / "a.csv")


@pytest.mark.parametrize(("option", "name"), [("--save-predictions", "saved.csv"), ("--report", "r.html")])
def test_an_earlier_output_is_replaced_only_if_asked(tmp_path, evaluate, option, name):
    (tmp_path / name).write_text("mine")
    assert main(["evaluate", "--predictions", table(tmp_path / "a.csv"), option, str(tmp_path / name)]) == 1
    assert (tmp_path / name).read_text() == "mine"
    evaluate(tmp_path / "a.csv", option, tmp_path / name, "--overwrite")
    assert "s3" in (tmp_path / name).read_text()


@pytest.mark.parametrize("known_by", ["channel", "role"])
def test_knowing_who_speaks_is_no_achievement(tmp_path, evaluate, known_by):
    sides = [(n // 40, n % 2, int(n % 2 == 0 and n % 10 < 6)) for n in range(400)]
    rows = [
        (f"{pair}-{side}", pair, side, label, 1 - side)
        if known_by == "channel"
        else ("ab"[side], "", "", label, 1 - side)
        for pair, side, label in sides
    ]
    summary = evaluate(table(tmp_path / "a.csv", rows, "speaker,pair,channel,label,probability"))
    assert summary["macro_f1"] > 0.75
    assert summary["against_baseline"]["baseline"] == "who_speaks"
    assert summary["against_baseline"]["macro_f1"]["difference"] == 0


def test_only_the_test_rows_of_a_table_with_splits_are_scored(tmp_path, evaluate):
    rows = [(*row, "test" if n < 20 else "train") for n, row in enumerate(ROWS)]
    path = table(tmp_path / "a.csv", rows, "id,speaker,label,probability,split")
    assert [evaluate(path)["utterances"], evaluate(path, "--split", "all")["utterances"]] == [20, 60]


def test_folds_are_pooled(tmp_path, evaluate):
    folds = table(tmp_path / "0.csv", ROWS[:25]), table(tmp_path / "1.csv", ROWS[25:])
    assert evaluate(*folds) == evaluate(table(tmp_path / "a.csv"))


def test_compared_tables_are_paired_by_id(tmp_path, evaluate):
    summary = evaluate(table(tmp_path / "a.csv"), "--compare", table(tmp_path / "b.csv", ROWS[::-1]))
    assert summary["comparison"]["differences"]["roc_auc"] == {
        "difference": 0,
        "interval": pytest.approx([0, 0], abs=1e-9),
        "p_value": 1,
    }


@pytest.mark.parametrize("rows", [[(1, 0.9)], [(0, 0.1), (0, 0.9)], [(1, 1), (1, 0)]], ids=str)
def test_one_class_has_no_roc_auc_and_still_gets_a_report(tmp_path, evaluate, rows):
    summary = evaluate(table(tmp_path / "a.csv", rows, "label,probability"), "--report", tmp_path / "r.html")
    assert summary["roc_auc"] is None
    assert "ROC-AUC is undefined" in (tmp_path / "r.html").read_text()


def test_the_report_stands_alone_and_keeps_names_as_text(tmp_path, evaluate):
    rows = [(name, speaker + "<script>", *rest) for name, speaker, *rest in ROWS]
    counts = evaluate(table(tmp_path / "a.csv", rows), "--report", tmp_path / "r.html")["counts"]
    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page
    assert "s3&lt;script&gt;" in page
    assert page.count("src=") == page.count('src="data:image/svg') == 2
    assert f"{counts['fn']}<small>missed" in page
    surest_false = max((probability, n) for n, (*_, label, probability) in enumerate(ROWS) if not label)[1]
    assert f"a.csv:{surest_false + 2} " in page.split("False validations")[1].split("</tr>")[1]


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        ([*ROWS[:2], ("x", "s", 1, 1.2)], [], "a.csv:4: the probability must be a number from 0 to 1, not '1.2'"),
        ([("x", "s", 1, "nan")], [], "a.csv:2: the probability must be"),
        ([("x", "s", 2, 0.5)], [], "a.csv:2: unknown label '2'"),
        ([("x", "s", "", 0.5)], [], "a.csv:2: no label"),
        ([], [], "a.csv: no rows"),
        (ROWS, ["b.csv"], "b.csv: pooled tables must name different utterances"),
        (ROWS[1:], ["--compare", "b.csv"], "needs the same utterances"),
        ([("x", *ROWS[0][1:]), *ROWS[1:]], ["--compare", "b.csv"], "a.csv:2: the other table does not have"),
        ([("u0", "s0", 0, 0.5), *ROWS[1:]], ["--compare", "b.csv"], "differ in their label"),
        (ROWS, ["--save-predictions", "a.csv"], "is an input"),
        (ROWS, ["--save-predictions", "b.csv"], "add --overwrite"),
        (ROWS, ["--save-predictions", "a.csv", "--overwrite"], "is an input"),
        (ROWS, ["--report", "b.csv"], "end in .html"),
        (ROWS, ["--data", "."], "--data goes with --model"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, monkeypatch, capsys, rows, options, message):
    monkeypatch.chdir(tmp_path)
    table(tmp_path / "a.csv", rows), table(tmp_path / "b.csv")
    before = [path.read_bytes() for path in sorted(tmp_path.iterdir())]
    assert main(["evaluate", "--predictions", "a.csv", *options]) == 1
    assert message in capsys.readouterr().err
    assert [path.read_bytes() for path in sorted(tmp_path.iterdir())] == before
